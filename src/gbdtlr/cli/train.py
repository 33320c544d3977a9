"""`gbdtlr train`."""

import time
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.logs.options import ReadOptions
from gbdtlr.report.tables import Table
from gbdtlr.training.options import Options

if TYPE_CHECKING:
    from gbdtlr.model.fitted import Fitted

_CROSSES_NAMED = 4


def train(
    logs: shared.Logs,
    output: shared.ModelOutput,
    options: Options,
    *,
    test: Annotated[
        list[str] | None, Option(metavar="LOG", help="A labelled log to evaluate the model on.")
    ] = None,
    threshold: shared.Threshold = None,
    by: shared.By = None,
    report: shared.ReportPath = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    read: ReadOptions,
) -> None:
    """Train a model on a log."""
    started = time.perf_counter()
    from gbdtlr.api.training import run

    asked: Any = {"test": test, "report": report, "by": shared.names(by), "threshold": threshold}
    with terminal.progress() as progress:
        done = run(
            logs, options, read, output=output, threads=threads, client=scheduler, progress=progress, **asked
        )
    model, seconds = done.model, done.finished - started
    notes = terminal.notes(model.summary.notes)
    tested = done.findings if test else None
    figures = {
        "validation": model.summary.validation,
        **({"live": model.live.validation} if model.live else {}),
        "test": tested.evaluation if tested else None,
    }
    if as_json:
        plain = {name: found and found.as_dict() for name, found in figures.items()}
        if tested:
            plain["test"] = tested.evaluation.as_dict() | {"notes": terminal.notes(tested.notes)}
        more = done.findings.slices() if done.findings and (by or report) else {}
        more |= {"report": report} if report else {}
        terminal.show_json(
            {"model": output, "seconds": seconds, **_facts(model), "notes": notes, **plain, **more}
        )
        return
    _show(model, seconds)
    for evaluation in filter(None, figures.values()):
        print()
        terminal.show_evaluation(evaluation)
    if first := next(filter(None, figures.values()), None):
        terminal.show_legend(model, first)
    else:
        print("There are no figures: the model cannot be measured on this log. Use --test.")
    if done.findings:
        terminal.show_segments(done.findings)
        terminal.notes(done.findings.notes)
    terminal.saved(output, report)


def _crosses(model: "Fitted") -> list[str]:
    from gbdtlr.report.values import field_title

    return [field_title(model, field) for field in model.plan.crosses]


def _facts(model: "Fitted") -> dict[str, Any]:
    import msgspec

    from gbdtlr.report.explanation import FactorUse

    return {
        "rows": model.summary.rows,
        "columns": model.roles,
        "crosses": _crosses(model),
        "factors": msgspec.to_builtins(FactorUse.of(model)),
        **({"tracks": model.tracks} if model.live else {}),
        "forests": model.head.forests,
        "trees": model.head.forest.n_trees,
        "convergence": msgspec.to_builtins(model.summary.convergence),
    }


def _show(model: "Fitted", seconds: float) -> None:
    from gbdtlr.report.explanation import FactorUse

    by_role: dict[str, list[str]] = {}
    for name, role in model.roles.items():
        by_role.setdefault(role, []).append(name)
    if crosses := _crosses(model):
        more = len(crosses) - _CROSSES_NAMED
        by_role["crosses"] = crosses[:_CROSSES_NAMED] + [f"and {more} more"] * (more > 0)
    if factors := FactorUse.of(model):
        by_role["factors"] = [str(factors)]
    if model.live:
        by_role["followed live"] = [" x ".join(track) or "all rows" for track in model.tracks]
    print(Table(["", ""], [(role, ", ".join(names)) for role, names in by_role.items()], words=2).text())
    fit, head = model.summary.convergence, model.head
    print(
        f"\nLearned from {model.summary.rows:,} rows in {seconds:.1f} s: {head.forest.n_trees:,} trees in"
        f" {head.forests} forest{'s' * (head.forests > 1)}."
        f" The regression {'converged' if fit.converged else 'did not converge'} in {fit.iterations} steps."
    )

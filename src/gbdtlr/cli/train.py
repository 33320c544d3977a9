"""`gbdtlr train`."""

import json
import time as clock
from typing import TYPE_CHECKING, Annotated, Any

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.report.tables import Table
from gbdtlr.runtime.errors import GbdtlrError, printable, quoted

if TYPE_CHECKING:
    from gbdtlr.model.model import Fitted

_CROSSES_NAMED = 4


def _column(about: str) -> Any:
    return Option(metavar="COL", help=about)


def _columns(about: str) -> Any:
    return Option(metavar="A,B", help=about)


def train(
    logs: shared.Logs,
    label: Annotated[str, _column("The column to predict. Without a header, columns are 1, 2, ...")],
    output: shared.ModelOutput,
    task: Annotated[
        str, Option(metavar="NAME", help="classification, or regression for amounts.")
    ] = "classification",
    positive: Annotated[
        str | None, Option(metavar="VALUE", help="The label of a click, if not 1, yes or true.")
    ] = None,
    time: Annotated[str | None, _column("When each row happened: rows are learned in that order.")] = None,
    time_format: Annotated[
        str | None, Option(metavar="FORMAT", help="A strptime pattern, day-first, month-first...")
    ] = None,
    id: Annotated[str | None, _column("The row id, which predict copies to its output.")] = None,
    weight: Annotated[str | None, _column("Each row's weight.")] = None,
    categorical: Annotated[list[str] | None, _columns("Columns to take as categories only.")] = None,
    numeric: Annotated[list[str] | None, _columns("Columns to take as numbers only.")] = None,
    ignore: Annotated[list[str] | None, _columns("Columns to leave out.")] = None,
    keep: Annotated[list[str] | None, _columns("Columns to use even if they seem useless or a leak.")] = None,
    negatives_kept: Annotated[
        float, Option(metavar="W", help="The share of non-clicks that the log kept.")
    ] = 1.0,
    preset: Annotated[
        str, Option(metavar="NAME", help="default, or classic for the textbook recipe.")
    ] = "default",
    trees: Annotated[
        int | None, Option(metavar="N", help="Trees in each forest. Default: stop early.")
    ] = None,
    leaves: Annotated[int | None, Option(metavar="N", help="The most leaves in a tree.")] = None,
    depth: Annotated[int | None, Option(metavar="N", help="The greatest depth of a tree.")] = None,
    learning_rate: Annotated[float | None, Option(metavar="X", help="The trees' learning rate.")] = None,
    min_leaf_size: Annotated[int | None, Option(metavar="N", help="The fewest rows in a leaf.")] = None,
    subsample: Annotated[
        float | None, Option(metavar="X", help="The share of rows that each tree sees.")
    ] = None,
    feature_fraction: Annotated[
        float | None, Option(metavar="X", help="The share of features that each tree sees.")
    ] = None,
    c: Annotated[
        float | None, Option("--C", "-C", metavar="X", help="The inverse L2 penalty. Default: learned.")
    ] = None,
    lightgbm: Annotated[
        list[str] | None, Option(metavar="NAME=VALUE", help="Another LightGBM parameter.")
    ] = None,
    test: Annotated[
        list[str] | None, Option(metavar="LOG", help="A labelled log to evaluate the model on.")
    ] = None,
    threshold: shared.Threshold = None,
    by: shared.By = None,
    report: shared.ReportPath = None,
    seed: Annotated[int, Option(metavar="N", help="The same seed gives the same model.")] = 0,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    encoding: shared.Encoding = "utf-8",
    separator: shared.Separator = None,
    header: shared.Header = None,
    skip_rows: shared.SkipRows = 0,
    decimal: shared.Decimal = None,
) -> None:
    """Train a model on a log."""
    started = clock.perf_counter()
    from gbdtlr.cluster import executor_for
    from gbdtlr.logs.log import ReadOptions
    from gbdtlr.model import file
    from gbdtlr.model.measuring import evaluate
    from gbdtlr.report import findings, upfront
    from gbdtlr.runtime.atomic import check_output
    from gbdtlr.training import pipeline
    from gbdtlr.training.columns import open_training_log
    from gbdtlr.training.options import Options

    chosen = Options(
        label=label,
        task=task,  # type: ignore[arg-type]
        positive=positive,
        time=time,
        time_format=time_format,
        id=id,
        weight=weight,
        categorical=shared.names(categorical),
        numeric=shared.names(numeric),
        ignore=shared.names(ignore),
        keep=shared.names(keep),
        negatives_kept=negatives_kept,
        preset=preset,
        trees=trees,
        leaves=leaves,
        depth=depth,
        learning_rate=learning_rate,
        min_leaf_size=min_leaf_size,
        subsample=subsample,
        feature_fraction=feature_fraction,
        C=c,
        lightgbm=dict(map(_parameter, lightgbm or [])),
        seed=seed,
    )
    read = ReadOptions(encoding, separator, header, skip_rows, decimal)
    log = open_training_log(logs, chosen, read)
    test_log = open_training_log(test, chosen, read) if test else None
    inputs = log.paths + (test_log.paths if test_log else ())
    check_output(output, inputs)
    if report:
        check_output(report, [output, *inputs])
    if test_log:
        upfront.check_test(log, chosen, test_log)
    segments = upfront.segment_columns(shared.names(by), log, chosen, test_log)
    tested = found = None
    with executor_for(threads, scheduler) as executor, terminal.progress() as progress:
        model, held_out = pipeline.train(log, chosen, executor, progress)
        file.save(model, output)
        seconds = clock.perf_counter() - started
        progress("Measuring", 0, None)
        if test_log and (by or report):
            found = findings.of_log(model, test_log, executor, segments, threshold)
            tested = found.evaluation
        elif test_log:
            tested = evaluate(model, test_log, executor, threshold)[0]
        elif by or report:
            found = findings.of_held_out(model, held_out, segments, threshold)
        if report:
            from gbdtlr.report.report import Report

            Report.of(model, found).save(report)
    for text in model.summary.notes:
        terminal.note(text)
    validation = model.summary.validation
    if as_json:
        figures = {"validation": validation and validation.as_dict(), "test": tested and tested.as_dict()}
        more = (found.slices() if found else {}) | ({"report": report} if report else {})
        terminal.show_json({"model": output, "seconds": seconds, **_facts(model), **figures, **more})
        return
    _show(model, seconds)
    for evaluation in filter(None, (validation, tested)):
        print()
        terminal.show_evaluation(evaluation)
    if validation or tested:
        terminal.show_legend()
    else:
        print("The log is too small to hold rows back, so there are no figures. Use --test.")
    if found:
        terminal.show_segments(found)
    print(f"\nSaved {printable(' and '.join(filter(None, (output, report))))}.")


def _parameter(text: str) -> tuple[str, Any]:
    name, equals, value = text.partition("=")
    if not equals:
        raise GbdtlrError(f"--lightgbm takes NAME=VALUE, not {quoted(text)}.")
    try:
        return name.strip(), json.loads(value)
    except ValueError:
        return name.strip(), value


def _facts(model: "Fitted") -> dict[str, Any]:
    import msgspec

    return {
        "rows": model.summary.rows,
        "columns": model.roles,
        "crosses": [model.field_name(field) for field in model.crosses],
        "forests": model.head.forests,
        "trees": model.head.forest.n_trees,
        "convergence": msgspec.to_builtins(model.summary.convergence),
        "notes": model.summary.notes,
    }


def _show(model: "Fitted", seconds: float) -> None:
    by_role: dict[str, list[str]] = {}
    for name, role in model.roles.items():
        by_role.setdefault(role, []).append(name)
    if model.crosses:
        more = len(model.crosses) - _CROSSES_NAMED
        by_role["crosses"] = [model.field_name(field) for field in model.crosses[:_CROSSES_NAMED]]
        by_role["crosses"] += [f"and {more} more"] * (more > 0)
    print(Table(["", ""], [(role, ", ".join(names)) for role, names in by_role.items()], words=2).text())
    fit, head = model.summary.convergence, model.head
    print(
        f"\nLearned from {model.summary.rows:,} rows in {seconds:.1f} s: {head.forest.n_trees:,} trees in"
        f" {head.forests} forest{'s' * (head.forests > 1)}."
        f" The regression {'converged' if fit.converged else 'did not converge'} in {fit.iterations} steps."
    )

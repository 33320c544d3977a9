"""`gbdtlr backtest`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.logs.options import ReadOptions


def backtest(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    *,
    every: Annotated[
        str | None,
        Option(metavar="DURATION", help="How often a model that is not live is updated. Default: 1d."),
    ] = None,
    group: shared.Group = None,
    output: Annotated[
        str | None, Option("--output", "-o", metavar="FILE", help="Write the scores, as predict does.")
    ] = None,
    report: shared.ReportPath = None,
    threads: shared.Threads = None,
    as_json: shared.Json = False,
    read: ReadOptions,
) -> None:
    """Replay a labelled log as production would have met it."""
    from gbdtlr.api.commands import Opened
    from gbdtlr.report import results

    opened = Opened.of(model_path, logs, read)
    done = opened.backtest(every, group, output, report, threads)
    if as_json:
        written = {name: path for name, path in (("output", output), ("report", report)) if path}
        terminal.show_json(done.as_dict() | {"notes": terminal.notes(done.findings.notes)} | written)
        return
    terminal.show_evaluation(done.findings.evaluation)
    terminal.show_legend(opened.model, done.findings.evaluation)
    print(f"\nIn periods of {results.period_length(done.findings)}:\n{results.periods(done.findings).text()}")
    terminal.notes(done.findings.notes)
    terminal.saved(output, report)

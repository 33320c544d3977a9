"""`gbdtlr evaluate`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.logs.options import ReadOptions
from gbdtlr.runtime.errors import printable


def evaluate(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    *,
    threshold: shared.Threshold = None,
    negatives_kept: Annotated[
        float, Option(metavar="W", help="The share of non-clicks that this log kept.")
    ] = 1.0,
    by: shared.By = None,
    report: shared.ReportPath = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    read: ReadOptions,
) -> None:
    """Measure a model on a labelled log."""
    from gbdtlr.api.commands import Opened

    asked = {"by": shared.names(by), "threshold": threshold, "negatives_kept": negatives_kept}
    found = Opened.of(model_path, logs, read).measure(report, threads, scheduler, **asked)
    if as_json:
        terminal.show_json(found.as_dict() | ({"report": report} if report else {}))
        return
    terminal.show_evaluation(found.evaluation)
    terminal.show_legend()
    terminal.show_confusion(found.evaluation)
    terminal.show_segments(found.findings)
    if report:
        print(f"\nSaved {printable(report)}.")
    terminal.note_gaps(found.gaps, found.evaluation.rows)

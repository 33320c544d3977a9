"""`gbdtlr evaluate`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.logs.options import ReadOptions


def evaluate(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    *,
    threshold: shared.Threshold = None,
    negatives_kept: Annotated[
        float, Option(metavar="W", help="The share of non-clicks that this log kept.")
    ] = 1.0,
    group: shared.Group = None,
    baseline: Annotated[
        str | None, Option(metavar="COL", help="Compare with the predictions logged in this column.")
    ] = None,
    by: shared.By = None,
    report: shared.ReportPath = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    read: ReadOptions,
) -> None:
    """Measure a model on a labelled log."""
    from gbdtlr.api.commands import Asked, Opened

    asked = Asked(
        by=shared.names(by),
        group=group,
        baseline=baseline,
        threshold=threshold,
        negatives_kept=negatives_kept,
    )
    opened = Opened.of(model_path, logs, read)
    found = opened.evaluate(asked, report, threads, scheduler)
    if as_json:
        written = {"report": report} if report else {}
        terminal.show_json(found.as_dict() | {"notes": terminal.notes(found.notes)} | written)
        return
    terminal.show_evaluation(found.evaluation)
    terminal.show_legend(opened.model, found.evaluation)
    terminal.show_confusion(found)
    terminal.show_segments(found)
    terminal.saved(report)
    terminal.note_gaps(found.gaps, found.lines)
    terminal.notes(found.notes)

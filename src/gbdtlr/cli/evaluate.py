"""`gbdtlr evaluate`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal


def evaluate(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    threshold: shared.Threshold = None,
    negatives_kept: Annotated[
        float, Option(metavar="W", help="The share of non-clicks that this log kept.")
    ] = 1.0,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    as_json: shared.Json = False,
    encoding: shared.Encoding = "utf-8",
    separator: shared.Separator = None,
    header: shared.Header = None,
    skip_rows: shared.SkipRows = 0,
    decimal: shared.Decimal = None,
) -> None:
    """Measure a model on a labelled log."""
    from gbdtlr.cluster import executor_for
    from gbdtlr.data.log import ReadOptions
    from gbdtlr.model import logs as scoring
    from gbdtlr.model.file import load

    model = load(model_path)
    log = scoring.open_for(model.schema, logs, ReadOptions(encoding, separator, header, skip_rows, decimal))
    with executor_for(threads, scheduler) as executor:
        evaluation, gaps = scoring.evaluate(model, log, executor, threshold, negatives_kept)
    if as_json:
        terminal.show_json(evaluation.as_dict() | gaps.as_dict(model.schema))
        return
    terminal.show_evaluation(evaluation)
    terminal.show_confusion(evaluation)
    terminal.note_gaps(gaps.as_dict(model.schema), gaps.rows)

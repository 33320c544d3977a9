"""`gbdtlr evaluate`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.runtime.errors import printable


def evaluate(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    threshold: shared.Threshold = None,
    negatives_kept: Annotated[
        float, Option(metavar="W", help="The share of non-clicks that this log kept.")
    ] = 1.0,
    by: shared.By = None,
    report: shared.ReportPath = None,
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
    from gbdtlr.logs.log import ReadOptions
    from gbdtlr.model import measuring as scoring
    from gbdtlr.model.file import load
    from gbdtlr.runtime.atomic import check_output

    model = load(model_path)
    log = scoring.open_for(model.schema, logs, ReadOptions(encoding, separator, header, skip_rows, decimal))
    if report:
        check_output(report, [model_path, *log.paths])
    findings = None
    with executor_for(threads, scheduler) as executor:
        if by or report:
            from gbdtlr.report.findings import of_log

            findings = of_log(model, log, executor, shared.names(by), threshold, negatives_kept)
            evaluation, gaps = findings.evaluation, findings.gaps
        else:
            evaluation, gaps = scoring.evaluate(model, log, executor, threshold, negatives_kept)
    if report:
        from gbdtlr.report.report import Report

        Report.of(model, findings).save(report)
    if as_json:
        more = (findings.slices() if findings else {}) | ({"report": report} if report else {})
        terminal.show_json(evaluation.as_dict() | gaps.as_dict(model.schema) | more)
        return
    terminal.show_evaluation(evaluation)
    terminal.show_legend()
    terminal.show_confusion(evaluation)
    if findings:
        terminal.show_segments(findings)
    if report:
        print(f"\nSaved {printable(report)}.")
    terminal.note_gaps(gaps.as_dict(model.schema), gaps.rows)

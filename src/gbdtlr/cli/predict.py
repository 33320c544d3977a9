"""`gbdtlr predict`."""

import contextlib
import sys
from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal


def predict(
    model_path: shared.ModelPath,
    logs: shared.Logs,
    output: Annotated[
        str | None,
        Option(
            "--output",
            "-o",
            metavar="FILE",
            help=".csv, .tsv (either with .gz) or .parquet; with --scheduler, a folder of such parts."
            " Default: CSV on standard output.",
        ),
    ] = None,
    id: Annotated[
        str | None, Option(metavar="COL", help="The column to copy. Default: the model's row id.")
    ] = None,
    threads: shared.Threads = None,
    scheduler: shared.Scheduler = None,
    as_json: Annotated[
        bool, Option("--json", help="With -o, print the counts of rows and gaps as JSON.")
    ] = False,
    encoding: shared.Encoding = "utf-8",
    separator: shared.Separator = None,
    header: shared.Header = None,
    skip_rows: shared.SkipRows = 0,
    decimal: shared.Decimal = None,
) -> None:
    """Score each row of a log."""
    from gbdtlr.cluster import executor_for
    from gbdtlr.logs.log import ReadOptions
    from gbdtlr.model.file import load
    from gbdtlr.model.measuring import open_for
    from gbdtlr.model.output import write_parts, write_predictions
    from gbdtlr.runtime.atomic import check_output, replacing

    output = None if output == "-" else output
    model = load(model_path)
    log = open_for(model.schema, logs, ReadOptions(encoding, separator, header, skip_rows, decimal))
    if output and not scheduler:
        check_output(output, [model_path, *log.paths])
    with executor_for(threads, scheduler) as executor:
        if output and scheduler:
            written = write_parts(model, log, executor, output, id)
        else:
            with replacing(output) if output else contextlib.nullcontext(sys.stdout.buffer) as stream:
                written = write_predictions(model, log, executor, stream, output or "", id)
                stream.flush()
    rows, gaps = written.gaps.rows, written.gaps.as_dict(model.schema)
    if as_json and output:
        terminal.show_json({"output": output, "rows": rows, "escaped": written.escaped, **gaps})
        return
    terminal.note(f"Scored {rows:,} rows.")
    terminal.note_gaps(gaps, rows)
    if written.escaped:
        terminal.note(
            f"{written.escaped:,} ids would run as formulas in a spreadsheet, so each was escaped with a leading '."
            " Parquet output keeps them exact."
        )

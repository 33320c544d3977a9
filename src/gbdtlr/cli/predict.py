"""`gbdtlr predict`."""

from typing import Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.logs.options import ReadOptions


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
    *,
    read: ReadOptions,
) -> None:
    """Score each row of a log."""
    from gbdtlr.api.commands import Opened

    output, opened = None if output == "-" else output, Opened.of(model_path, logs, read, scoring=True)
    written = opened.predict(output, id, threads, scheduler, parts=bool(scheduler))
    rows, gaps = written.gaps.rows, written.gaps.as_dict(opened.model.schema)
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

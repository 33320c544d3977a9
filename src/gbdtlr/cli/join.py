"""`gbdtlr join`."""

from typing import TYPE_CHECKING, Annotated

from typer import Option

from gbdtlr.cli import options as shared
from gbdtlr.cli import terminal
from gbdtlr.joining.options import JoinOptions
from gbdtlr.logs.options import ReadOptions
from gbdtlr.report.tables import Table, share
from gbdtlr.runtime.durations import spelt_duration

if TYPE_CHECKING:
    from gbdtlr.joining.join import Joined


def join(
    impressions: shared.Logs,
    output: Annotated[
        str, Option("--output", "-o", metavar="LOG", help=".csv, .tsv (either with .gz) or .parquet.")
    ],
    *,
    clicks: Annotated[list[str] | None, Option(metavar="LOG", help="The clicks or conversions.")] = None,
    options: JoinOptions,
    table: Annotated[
        list[str] | None, Option(metavar="FILE:KEY", help="A side table, whose columns are added by key.")
    ] = None,
    threads: shared.Threads = None,
    as_json: shared.Json = False,
    read: ReadOptions,
) -> None:
    """Label impressions with their clicks, and add side tables."""
    from gbdtlr.api.joining import run

    done = run(impressions, clicks or None, table or [], output, options, read, threads)
    terminal.notes(done.notes)
    if as_json:
        terminal.show_json({"output": output, **done.as_dict()})
        return
    _show(done)
    terminal.saved(output)


def _show(done: "Joined") -> None:
    if clicks := done.clicks:
        fates = {
            "counted": clicks.counted,
            "repeated": clicks.repeated,
            "late": clicks.late,
            "early": clicks.early,
            "matched nothing": clicks.unmatched,
        }
        rows = [(fate, f"{count:,}", share(count / clicks.total)) for fate, count in fates.items()]
        print(Table(["clicks", f"{clicks.total:,}", ""], rows).text())
        delays = ", ".join(
            f"{part} within {spelt_duration(delay, dated=done.dated)}"
            for part, delay in clicks.delays.items()
        )
        terminal.say(f"Of the first clicks, late ones included: {delays}.")
        terminal.say(
            f"Wrote {done.rows:,} impressions, {done.clicked:,} of them clicked, and left out"
            f" {done.impressions - done.rows:,} whose window the logs do not cover."
        )
    for name, count in done.tables.items():
        terminal.say(
            f"{share(count / done.impressions)} of {done.impressions:,} impressions found a row in {name}."
        )

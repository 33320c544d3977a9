"""`join`."""

import dataclasses
import os
from collections.abc import Sequence
from typing import Any

from gbdtlr.api.commands import Path, names
from gbdtlr.joining.columns import Columns
from gbdtlr.joining.join import Joined, joined_kind, output_names, write_joined
from gbdtlr.joining.labels import label
from gbdtlr.joining.options import JoinOptions
from gbdtlr.joining.tables import SideTable
from gbdtlr.logs.log import open_log
from gbdtlr.logs.options import ReadOptions
from gbdtlr.logs.writing import Form
from gbdtlr.runtime.atomic import check_output, replacing
from gbdtlr.runtime.errors import GbdtlrError, quoted, warn
from gbdtlr.runtime.executor import LocalExecutor
from gbdtlr.runtime.options import split_off

Table = str | tuple[object, str | Sequence[str]]


def join(
    impressions: object,
    *,
    output: Path,
    clicks: object = None,
    table: Sequence[Table] = (),
    threads: int | None = None,
    **options: Any,
) -> dict[str, Any]:
    """Write a labelled log, and give what `gbdtlr join --json` prints.

    Each log is a path, a glob, a list of paths, or a table in memory. Each of `table` is "FILE:KEY", or a pair
    of a log and its key. The other options are `on`, `time`, `click_time`, `window` and `time_format`, and
    those for text files.
    """
    read = split_off(ReadOptions, options)
    tables = [table] if isinstance(table, str) else table
    done = run(impressions, clicks, tables, output, JoinOptions(**options), read, threads)
    warn(done.notes)
    return done.as_dict()


def run(
    impressions: object,
    clicks: object,
    tables: Sequence[Table],
    output: Path,
    options: JoinOptions,
    read: ReadOptions,
    threads: int | None,
) -> Joined:
    options = dataclasses.replace(options, on=names(options.on))
    options.check(clicks=clicks is not None, tables=bool(tables))
    sources = list(map(_source_and_key, tables))
    needed = [*options.on, *filter(None, [options.time]), *(name for _, on in sources for name in on)]
    shown, came = open_log(impressions, read, known=needed), None
    if clicks is not None:
        came = open_log(clicks, read, known=[*options.on, options.click_time or options.time or ""])
    logs = [open_log(source, read, known=on) for source, on in sources]
    check_output(output, None, [path for log in filter(None, [shown, came, *logs]) for path in log.paths])
    sides = [
        SideTable.of(
            os.fspath(source) if isinstance(source, str | os.PathLike) else f"table{at}", log, on, shown
        )
        for at, ((source, on), log) in enumerate(zip(sources, logs, strict=True), 1)
    ]
    leaks = [shown.require(options.click_time)] if options.click_time and not came else []
    columns = Columns.of(shown, without=leaks)  # a click's time would give the label away
    labelled = bool(came or options.click_time)
    form = Form.of(os.fspath(output), output_names(columns, sides, labelled=labelled))
    with replacing(output, joined_kind(form.names)) as stream, LocalExecutor(threads) as executor:
        labels = label(shown, came, options, executor) if labelled else None
        return write_joined(shown, columns, labels, sides, form, stream, executor)


def _source_and_key(table: Table) -> tuple[object, list[str]]:
    if not isinstance(table, str):
        return table[0], names(table[1])
    path, _, key = table.rpartition(":")
    if not path or not key or "/" in key:
        raise GbdtlrError(f"`--table` takes FILE:KEY, as in users.csv:user_id, not {quoted(table, 300)}.")
    return path, [name.strip() for name in key.split(",")]

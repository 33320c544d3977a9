"""Giving each column its role: first from the log's first rows, then from a sample of all of it."""

from collections import Counter
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Clock, Codec
from gbdtlr.columns.decimals import read_marked
from gbdtlr.columns.kinds import infer_codec, infer_time_format, lost_digits
from gbdtlr.columns.labels import negative_class, spelling
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.times import ORDER
from gbdtlr.logs.chunks import Batch, Share
from gbdtlr.logs.log import Log, open_log
from gbdtlr.logs.options import ReadOptions
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.training.ingest import Ordered, ingest
from gbdtlr.training.job import Job
from gbdtlr.training.leaks import refuse_leak
from gbdtlr.training.options import Options
from gbdtlr.training.recipe import PRESETS

_HEAD_ROWS = 50_000
_HEAD_CELLS = 2_000_000
_ENOUGH_ROWS = 100  # to take distinct values for ids
_UNIQUE, _COUNTER = "no value repeats", "it counts the rows"
# A clock says something of later rows only once the log has gone round it.
_PERIODS: dict[Clock, int] = {"hour of day": 23 * 3600, "weekday": 7 * 86400}


class Roles(NamedTuple):
    schema: Schema
    dropped: dict[str, str]  # column -> why
    notes: list[str]
    kept: frozenset[str]  # the user has named these as inputs


@dataclass(frozen=True, kw_only=True)
class Ingested(Job):
    roles: Roles
    ordered: Ordered


def open_training_log(source: object, options: Options, read: ReadOptions) -> Log:
    roles = [name for name in (options.label, options.time, options.id, options.weight) if name]
    return open_log(source, read, known=[*roles, *options.categorical, *options.numeric, *options.ignore])


def read(job: Job) -> Ingested:
    shares, options = job.log.shares(), job.options
    roles = job.executor.fetch(_infer_roles, shares, *first_roles(job.log, options), options)
    reading = Reading.of(
        job.log, roles.schema, labelled=True, optional=[roles.schema.time, roles.schema.weight]
    )
    ordered = ingest(
        shares, reading, options.seed, job.executor, job.progress, ordinal=PRESETS[options.preset].ordinal
    )
    return Ingested(**vars(job), roles=roles, ordered=ordered)


def first_roles(log: Log, options: Options) -> tuple[Roles, list[str]]:
    """The roles that the user gave, with every other column an input; and the columns to look at."""
    label, time, row_id, weight = (
        log.require(name) if name is not None else None
        for name in (options.label, options.time, options.id, options.weight)
    )
    categorical, numeric, ignored, kept = (
        list(dict.fromkeys(map(log.require, names)))
        for names in (options.categorical, options.numeric, options.ignore, options.keep)
    )
    special = [name for name in (label, time, row_id, weight) if name]
    for name, count in Counter([*special, *categorical, *numeric, *ignored]).items():
        if count > 1:
            raise GbdtlrError(f"Column {quoted(name)} was given two roles. Choose one.")
    inputs = [name for name in log.columns if name not in special and name not in ignored]
    columns = tuple(Codec(name, name in numeric, name in categorical) for name in inputs)
    decimal: Any = log.options.decimal
    schema = Schema(
        columns, log.columns, label or "", options.task, time=time, id=row_id, weight=weight, decimal=decimal
    )
    return Roles(schema, dict.fromkeys(ignored, "ignored"), [], frozenset(kept)), [*inputs, *special]


def _infer_roles(shares: list[Share], roles: Roles, names: list[str], options: Options) -> Roles:
    """Type the inputs, the labels and the times from the first rows."""
    batch, schema, notes = _head(shares, names), roles.schema, []
    head = batch.table
    columns = [
        replace(c, decimal=read_marked(c, batch, schema.decimal)[1])
        if c.role
        else infer_codec(batch, c.name, schema.decimal)
        for c in schema.columns
    ]
    if options.positive is not None:
        positive = spelling(options.positive)
        schema = replace(
            schema, positive=positive, negative=negative_class(head[schema.label], schema.label, positive)
        )
    if time := schema.time:
        form = options.time_format or infer_time_format(head[time], time)
        schema = replace(schema, time_format=form)
        if form != ORDER:
            columns += [Codec(f"{time} ({clock})", True, True, None, form, clock, time) for clock in _PERIODS]
        elif not options.time_format:
            notes.append(
                f"The time column {quoted(schema.time)} holds numbers that are not dates in a known form, so it only"
                " orders the rows. For hour of day and weekday, export dates or pass `--time-format`."
            )
    dropped = dict(roles.dropped)
    for column in [column for column in columns if not column.clock and column.name not in roles.kept]:
        if _counts_rows(head[column.name], column):
            dropped[column.name] = _COUNTER
    if rounded := [name for name in names if name not in dropped and lost_digits(head[name], name)]:
        notes.append(
            f"These columns have lost digits, as long ids do in a spreadsheet or as floats, so distinct ids may"
            f" have merged: {', '.join(map(quoted, rounded))}. Export them as text."
        )
    return _narrowed(roles._replace(schema=schema, notes=notes), columns, dropped)


def screen(roles: Roles, sample: Rows, whole: bool, span: float) -> Roles:
    """Drop what cannot help, and refuse what gives the label away. `whole`: the sample is the whole log."""
    keys, numbers = iter(sample.keys.T), iter(sample.numbers.T)
    columns, dropped = [], dict(roles.dropped)
    for column in roles.schema.columns:
        key, number = next(keys) if column.category else None, next(numbers) if column.number else None
        values = key if key is not None else number
        assert values is not None
        distinct = len(np.unique(values))
        if column.clock:
            if span < _PERIODS[column.clock] or distinct == 1:
                dropped[column.name] = "it has one value" if distinct == 1 else "the log is too short"
        elif column.name not in roles.kept:
            unique = column.category and distinct == sample.size
            ids = unique and sample.size >= _ENOUGH_ROWS
            if distinct == 1 and whole:
                empty = values[0] == MISSING_KEY or np.isnan(values[0])
                dropped[column.name] = "it is empty" if empty else "it has one value"
            elif (ids and not column.number) or (unique and _is_id(column.name)):
                dropped[column.name] = _UNIQUE
            else:
                refuse_leak(column.name, values, number, sample.label, roles.schema.task)
                column = replace(column, category=column.category and not ids)
        columns.append(column)
    return _narrowed(roles, columns, dropped)


def _narrowed(roles: Roles, columns: list[Codec], dropped: dict[str, str]) -> Roles:
    """Without the dropped columns. One that tells rows apart and is called id becomes the row id."""
    schema = replace(roles.schema, columns=tuple(c for c in columns if c.name not in dropped))
    if not schema.columns:
        why = "; ".join(f"{quoted(name)}: {reason}" for name, reason in list(dropped.items())[:5])
        raise GbdtlrError(f"The log has no column to learn from{f' ({why})' if why else ''}.")
    for name, reason in list(dropped.items()):
        if not schema.id and _is_id(name) and reason in (_UNIQUE, _COUNTER):
            schema = replace(schema, id=name)
            del dropped[name]
    return roles._replace(schema=schema, dropped=dropped)


def _is_id(name: str) -> bool:
    return name.lower() == "id"


def _head(shares: list[Share], names: list[str]) -> Batch:
    """The same first rows however the log is cut into files and chunks, while their types agree."""
    wanted, batches = min(_HEAD_ROWS, max(_HEAD_CELLS // len(names), 1000)), list[Batch]()
    for batch in (chunk.read(names) for share in shares for chunk in share.chunks()):
        if batches and batch.table.schema != batches[0].table.schema:
            break
        batches += [Batch(batch.table[:wanted], batch.origins)] if batch.rows else []
        if (wanted := wanted - batch.rows) <= 0:
            break
    if not batches:
        raise GbdtlrError("The log has no rows.")
    return Batch.join(batches)


def _counts_rows(values: pa.Array, column: Codec) -> bool:
    if not (column.number and column.category) or len(values) < _ENOUGH_ROWS:
        return False
    numbers = column.read(values[:2000]).numbers
    return bool(np.isfinite(numbers).all() and (np.diff(numbers) == 1).all())

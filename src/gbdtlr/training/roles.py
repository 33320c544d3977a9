"""Giving each column its role: first from the log's first rows, then from a sample of all of it."""

import dataclasses
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.bag_kinds import find_bag
from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Bag, Clock, Codec
from gbdtlr.columns.decimals import read_marked
from gbdtlr.columns.kinds import Evidence, infer_time_format
from gbdtlr.columns.labels import negative_class, spelling
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.spellings import lost_digits
from gbdtlr.columns.times import DATES, ORDER
from gbdtlr.logs.chunks import Batch, Share, first_rows
from gbdtlr.logs.log import Log, open_log
from gbdtlr.logs.options import ReadOptions
from gbdtlr.logs.request import Layout, fold
from gbdtlr.runtime.arrays import count_distinct
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.training.ingest import ingest
from gbdtlr.training.job import Job
from gbdtlr.training.linking import choose_links
from gbdtlr.training.names import Names
from gbdtlr.training.options import Options
from gbdtlr.training.order import Ordered, Run
from gbdtlr.training.recipe import PRESETS
from gbdtlr.training.surveying import Misjudged, ProvisionalReading, Survey, survey

_ENOUGH_ROWS = 100  # to take distinct values for ids
_BAGS: tuple[Bag, ...] = ("list", "text", "vector")  # each is an option too
_RECURRING = 0.1  # the share of rows whose whole list or text has come before, for it to be a category
_UNIQUE, _COUNTER = "no value repeats", "it counts the rows"
# A clock says something of later rows only once the log has gone round it.
_PERIODS: dict[Clock, int] = {"hour of day": 23 * 3600, "weekday": 7 * 86400}


class Roles(NamedTuple):
    schema: Schema
    dropped: dict[str, str]  # column -> why
    notes: list[str]
    kept: frozenset[str]  # the user has named these as inputs
    directions: dict[str, int]  # of the monotone columns

    def narrowed(self, columns: list[Codec], dropped: dict[str, str]) -> "Roles":
        """Without the dropped columns. One that tells rows apart and is called id becomes the row id."""
        dropped = dict(dropped)
        kept = {codec.name: codec for codec in columns if codec.name not in dropped}
        linked = (
            c for c in kept.values() if not c.link or (c.source in kept and (c.other or c.source) in kept)
        )
        schema = replace(self.schema, columns=tuple(linked))
        if not schema.columns:
            why = "; ".join(f"{quoted(name)}: {reason}" for name, reason in list(dropped.items())[:5])
            raise GbdtlrError(f"The log has no column to learn from{f' ({why})' if why else ''}.")
        for name, reason in list(dropped.items()):
            if not schema.id and _is_id(name) and reason in (_UNIQUE, _COUNTER):
                schema = replace(schema, id=name)
                del dropped[name]
        return self._replace(schema=schema, dropped=dropped)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Ingested(Job):
    roles: Roles
    ordered: Ordered
    rows: int  # as read
    names: Names
    alphabets: dict[str, np.ndarray]


def open_training_log(
    source: object, options: Options, read: ReadOptions, layout: Layout | None = None
) -> Log:
    roles = filter(
        None, (options.label, options.time, options.id, options.weight, options.trials, options.group)
    )
    typed = (name for kind in ("categorical", "numeric", *_BAGS) for name in getattr(options, kind))
    terms = filter(None, [options.position, *options.monotone])
    return open_log(source, read, known=[*roles, *typed, *terms, *options.ignore], layout=layout)


def read(job: Job) -> Ingested:
    """Most logs are typed by their first rows. The others are read again once all have been seen."""
    try:
        return _read(job, None)
    except Misjudged:
        roles, _ = first_roles(job.log, job.options)
    job.progress("Surveying the columns", 0, None)
    inputs = {codec.name for codec in roles.schema.columns}
    log, whole = survey(job.log, (name for name in job.log.columns if name not in inputs), job.executor)
    return _read(dataclasses.replace(job, log=log), whole)


def _read(job: Job, whole: Survey | None) -> Ingested:
    log, options = job.log, job.options
    given, names = first_roles(log, options)
    roles, inferred = job.executor.fetch(_infer_roles, log.shares(names), given, names, options, whole)
    schema, ordinal = roles.schema, PRESETS[options.preset].ordinal
    optional = [schema.time, schema.weight, schema.trials]
    reading = Reading.of(log, schema, labelled=True, optional=optional)
    if whole is None:
        counters = {name: name for name, evidence in inferred.items() if evidence.counts_rows}
        reading = dataclasses.replace(reading, names=reading.names | counters)
        reading = ProvisionalReading(
            **vars(reading), inferred=inferred, known=frozenset(map(fold, log.columns))
        )
    found = ingest(
        log, reading, options.seed, job.executor, job.progress, ordinal=ordinal, force=options.force
    )
    ordered, texts = found.ordered, found.names
    return Ingested(
        **vars(job), roles=roles, ordered=ordered, rows=ordered.rows, names=texts, alphabets=found.alphabets
    )


def first_roles(log: Log, options: Options) -> tuple[Roles, list[str]]:
    """The roles that the user gave, with every other column an input; and the columns to look at."""
    given = {role: getattr(options, role) for role in ("label", "time", "id", "weight", "trials", "group")}
    named: dict[str, Any] = {role: log.require(name) for role, name in given.items() if name is not None}
    categorical, numeric, ignored, kept = (
        list(dict.fromkeys(map(log.require, names)))
        for names in (options.categorical, options.numeric, options.ignore, options.keep)
    )
    bags = [
        (name, kind) for kind in _BAGS for name in dict.fromkeys(map(log.require, getattr(options, kind)))
    ]
    named = {
        role: name for role, name in log.implied.items() if name not in [*ignored, *named.values()]
    } | named
    special = [name for role, name in named.items() if role != "group"]
    directions = {log.require(name): direction for name, direction in options.monotone.items()}
    position = [log.require(options.position)] if options.position else []
    numeric = [*(name for name in numeric if name not in [*position, *directions]), *position, *directions]
    if (group := named.get("group")) and group not in categorical:
        if group == named.get("id"):  # a page view's id may be the row id too
            special.remove(group)
        categorical.append(group)
    for name, count in Counter(
        [*special, *categorical, *numeric, *ignored, *(name for name, _ in bags)]
    ).items():
        if count > 1:
            raise GbdtlrError(f"Column {quoted(name)} was given two roles. Choose one.")
    inputs = [name for name in log.columns if name not in special and name not in ignored]
    columns = tuple(
        Codec(name, name in numeric, name in categorical, bag=dict(bags).get(name)) for name in inputs
    )
    named |= {
        "position": position[0] if position else None,
        "task": options.task,
        "independent": options.independent,
        "decimal": log.options.decimal,
        "layout": log.layout,
    }
    roles = Roles(
        Schema(columns, log.header, **named),
        dict.fromkeys(ignored, "ignored"),
        [],
        frozenset(kept),
        directions,
    )
    return roles, [*inputs, *special]


def _infer_roles(
    shares: list[Share], roles: Roles, names: list[str], options: Options, whole: Survey | None
) -> tuple[Roles, Survey]:
    """The roles, and the evidence for each type that the user has left open."""
    batch, schema, notes, clocks = first_rows(shares, names), roles.schema, [], []
    head = batch.table
    if options.positive is not None:
        positive = spelling(options.positive)
        schema = replace(
            schema, positive=positive, negative=negative_class(head[schema.label], schema.label, positive)
        )
    if time := schema.time:
        form = options.time_format or infer_time_format(head[time], time)
        schema = replace(schema, time_format=form)
        if form != ORDER:
            clocks = [Codec(f"{time} ({clock})", True, True, None, form, clock, time) for clock in _PERIODS]
        elif not options.time_format:
            notes.append(
                f"The time column {quoted(schema.time)} holds numbers that are not dates in a known form, so it only"
                " orders the rows. For hour of day and weekday, export dates or pass `--time-format`."
            )
    inferred = {
        given.name: (whole or {}).get(given.name) or Evidence.of(batch, given.name, schema.decimal)
        for given in schema.columns
        if not given.role
    }
    if PRESETS[options.preset].ordinal:  # the textbook has only numbers and categories
        inferred = {name: dataclasses.replace(e, bag=None) if e.texts else e for name, e in inferred.items()}
    columns = [
        inferred[given.name].codec(given.name, schema.time_format or ORDER)
        if given.name in inferred
        else _completed(given, batch, schema.decimal)
        for given in schema.columns
    ]
    counters = (
        name for name, evidence in inferred.items() if evidence.counts_rows and name not in roles.kept
    )
    dropped = roles.dropped | dict.fromkeys(counters, _COUNTER)
    if rounded := [name for name in names if name not in dropped and lost_digits(head[name], name)]:
        notes.append(
            f"These columns have lost digits, as long ids do in a spreadsheet or as floats, so distinct ids may"
            f" have merged: {', '.join(map(quoted, rounded))}. Export them as text."
        )
    roles = roles._replace(schema=schema, notes=notes).narrowed(columns + clocks, dropped)
    links = {link.name: link for link in choose_links(roles.schema, batch) if link.name not in names}
    return roles.narrowed([*roles.schema.columns, *links.values()], roles.dropped), inferred


def _completed(given: Codec, head: Batch, decimal: str | None) -> Codec:
    """A codec for the role that the user gave. A column of dates is one however they are stored."""
    if given.bag:
        return find_bag(head, given.name, given.bag) or given
    if given.number:
        return replace(given, decimal=read_marked(given, head, decimal)[1])
    evidence = Evidence.of(head, given.name, None, numeric=False)
    return (
        dated if (dated := evidence.codec(given.name)).time_format in DATES else evidence.category(given.name)
    )


def screen(drawn: Run, ordered: Ordered, roles: Roles) -> Roles:
    """Drop what cannot help, judging by a sample of the log."""
    schema, columns, dropped = roles.schema, [], dict(roles.dropped)
    sample = drawn.rows.narrowed(ordered.schema, schema)
    # A row of many trials may be an ad's totals, whose id comes again in the rows to be scored.
    totals = sample.trials.mean() > 2 and not schema.time
    read = {codec.name: numbers if keys is None else keys for codec, keys, numbers in sample.columns(schema)}
    compared = {codec.other for codec in schema.columns}
    for codec in schema.columns:
        values: Any = read.get(codec.name, ())
        distinct = count_distinct(values)
        unique = codec.category and distinct == sample.size
        ids = unique and sample.size >= _ENOUGH_ROWS and not totals
        if codec.link:
            if distinct == 1:
                continue
        elif codec.bag:
            codec = replace(codec, category=1 < distinct < (1 - _RECURRING) * sample.size)
        elif codec.clock:
            if ordered.span < _PERIODS[codec.clock] or distinct == 1:
                dropped[codec.name] = "it has one value" if distinct == 1 else "the log is too short"
        elif codec.name in roles.kept or codec.name == schema.group or codec.name in compared:
            pass
        elif distinct == 1 and sample.size == ordered.rows:
            dropped[codec.name] = (
                "it is empty" if values[0] == MISSING_KEY or np.isnan(values[0]) else "it has one value"
            )
        elif (ids and not codec.number) or (unique and _is_id(codec.name)):
            dropped[codec.name] = _UNIQUE
        elif ids:
            codec = replace(codec, category=False)
        columns.append(codec)
    return roles.narrowed(columns, dropped)


def _is_id(name: str) -> bool:
    return name.lower() == "id"

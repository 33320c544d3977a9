"""Rows given as dicts, spelt out in microseconds as one string of cells parted by NUL."""

import contextlib
import functools
import operator
from collections.abc import Callable, Collection, Sequence
from itertools import chain, cycle
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.json_rows import LISTED, ROUGH, JsonRows, Row
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.spelt_rows import LAYOUTS_KEPT, NO_WHOLES, Own
from gbdtlr.logs.buffers import from_texts
from gbdtlr.logs.chunks import Batch, Origin
from gbdtlr.logs.nested import as_record, flat, parents
from gbdtlr.logs.request import fold
from gbdtlr.logs.texts import spelt_nested
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion
from gbdtlr.runtime.unicode import nfc

_PLAIN = frozenset([str, int, bool, type(None)])  # `%s` spells these as a file would
_FEW_ROWS = 4  # too few to repay the making of a template

__all__ = ["Row", "Speller", "Spelt"]


class Spelt(NamedTuple):
    """Some rows. If only some cells are their `own`, one whole row comes first, which has the others."""

    text: bytes
    own: Own | None = None
    wholes: Ints = NO_WHOLES


class _Layout(NamedTuple):
    """For rows that all have the same names."""

    own: Own
    members: Ints  # where each cell that is spelt is among the names, or -1
    fixed: list[int]  # the cells that are spelt, though the rows do not give them


class Speller:
    """Safe to call from many threads. A `context` holds values that rows share; a row's own value wins."""

    def __init__(self, schema: Schema) -> None:
        self._schema = schema
        self._codecs, self._names = schema.cells, [codec.column for codec in schema.cells]
        self._known, self._pick = frozenset(self._names), _picker(self._names)
        self._verbatim = all(codec.verbatim for codec in self._codecs)
        self._listed = [at for at, codec in enumerate(self._codecs) if codec.bag in ("list", "vector")]
        self._whole = frozenset(map(fold, self._names))
        self._records = {fold(parent) for name in self._names for parent in parents(name)} - self._whole
        self._template = "\0".join(["%s"] * len(self._names))
        self._json_layout = functools.lru_cache(LAYOUTS_KEPT)(
            functools.partial(_json_layout, self._codecs, self._records)
        )

    def one(self, row: Row) -> bytes:
        try:
            values = self._pick(row)
        except (KeyError, TypeError, IndexError):
            values = self._match(row)
        if self._listed:
            values = list(values)
            for at in self._listed:
                if type(values[at]) is list:
                    values[at] = spelt_nested(values[at])
        try:
            text = "\0".join(values if self._verbatim else self._cells(self._codecs, values))
        except TypeError:
            text = self._template % self._cells(self._codecs, values)
        return _encoded(text)

    def many(self, rows: Sequence[Row], context: Row | None) -> Spelt:
        if len(rows) == 1 and not context:
            return Spelt(self.one(rows[0]))
        if len(rows) > _FEW_ROWS or isinstance(rows, JsonRows):
            with contextlib.suppress(LookupError, TypeError):
                return self._alike(rows, context)
        return Spelt(b"\0".join([self.one(self._merged(row, context)) for row in rows]))

    def read(self, rows: Sequence[Row], context: Row | None, where: Callable[[int], str]) -> Rows:
        """Read the rows as a table, which is slower, but can name a fault."""
        cells = []
        for at, row in enumerate(rows):
            try:
                cells.append(list(map(Codec.spell, self._codecs, self._match(self._merged(row, context)))))
            except GbdtlrError as fault:
                raise GbdtlrError(f"{where(at)}: {fault.text}") from None
        columns = dict(zip(self._names, map(from_texts, zip(*cells, strict=True)), strict=True))
        batch = Batch.of(list(columns.values()), list(columns), Origin(len(rows), where))
        return Reading(self._schema, {name: name for name in columns}).rows(batch)

    def _alike(self, rows: Sequence[Row], context: Row | None) -> Spelt:
        """For rows that all hold the same columns, under their exact names; else a LookupError."""
        first = self.one(self._merged(rows[0], context))
        if first.count(0) >= len(self._codecs):
            raise LookupError("A cell holds a NUL.")
        cells = first.split(b"\0")
        spelt = (isinstance(rows, JsonRows) and self._from_json(rows, cells)) or self._from_dicts(rows, cells)
        text, own, wholes = spelt
        if not own or len(own.spelt) == len(cells):
            return Spelt(text)
        return Spelt(b"\0".join([first, text]) if own.spelt else first, own, wholes)

    def _from_json(self, rows: JsonRows, first: list[bytes]) -> Spelt | None:
        if not (layout := self._json_layout(rows.names, rows.traits)):
            return None
        text = rows.spelt(layout.members, b"\0".join([first[at] for at in layout.fixed]))
        return Spelt(text if text.isascii() else _encoded(text.decode()), layout.own, rows.wholes)

    def _from_dicts(self, rows: Sequence[Row], first: list[bytes]) -> Spelt:
        """One call fills a template for all the rows."""
        rows = list(map(self._flat, rows) if self._records else rows)
        # Rows that have nothing but the columns which are picked from them all have the first one's names.
        plain = self._known.issuperset(rows[0]) and set(map(len, rows)) == {len(rows[0])}
        own, _, fixed = _layout(
            self._codecs, _members(self._codecs, rows[0] if plain else set().union(*rows)), {}
        )
        literals = {at: first[at].decode().replace("%", "%%") for at in fixed}
        template = "\0".join([literals.get(at, "%s") for at in own.spelt])
        given = [self._codecs[at] for at in own.spelt if at not in literals]
        values = chain.from_iterable(map(_picker([codec.column for codec in given]), rows)) if given else ()
        return Spelt(_encoded("\0".join([template] * len(rows)) % self._cells(given, list(values))), own)

    def _cells(self, codecs: Sequence[Codec], values: Sequence[Any]) -> tuple[Any, ...]:
        """One row's values, or several rows' end to end, made fit for `%s`."""
        plain = _PLAIN if self._verbatim else frozenset()
        if plain.issuperset(map(type, values)):
            return tuple(values)
        return tuple(
            [
                value if type(value) in plain else codec.spell(value)
                for codec, value in zip(cycle(codecs), values)
            ]
        )

    def _merged(self, row: Row, context: Row | None) -> Row:
        if not context:
            return row
        row, context = self._flat(row), self._flat(context)
        if self._known.issuperset(_checked(row)):  # exact names win over others as it is
            return {**context, **row}
        own = set(map(_folded, row))
        return {**{name: value for name, value in context.items() if _folded(name) not in own}, **row}

    def _flat(self, row: Row) -> Row:
        """With its records' fields beside them. A record may be JSON text, as in a file."""
        if not self._records or self._known.issuperset(_checked(row)):
            return _checked(row)
        parsed = {
            name: as_record(value, name) for name, value in row.items() if _folded(name) in self._records
        }
        return {**row, **flat({**row, **parsed}, self._whole)}

    def _match(self, row: Row) -> list[Any]:
        """The row's values, whatever the case of its names. A field may be absent from a record that is there."""
        row = self._flat(row)
        with contextlib.suppress(KeyError):
            return [row[name] for name in self._names]
        folded = {_folded(name): value for name, value in _checked(row).items()}
        folded = dict.fromkeys(map(fold, self._schema.optional)) | folded
        for name in self._names:
            if fold(name) not in folded and not folded.keys() & self._records.intersection(
                map(fold, parents(name))
            ):
                spare = [str(given) for given, _ in row.items() if given not in self._known]
                raise GbdtlrError(f"The row has no column {quoted(name)}.{suggestion(name, spare)}")
        return [row[name] if name in row else folded.get(fold(name)) for name in self._names]


def _members(cells: Sequence[Codec], names: Collection[str]) -> dict[int, int]:
    """Where among the names each cell that they give is. A KeyError if one is not given exactly."""
    places, given = {name: at for at, name in enumerate(names)}, set(map(_folded, names))
    return {at: places[codec.column] for at, codec in enumerate(cells) if fold(codec.column) in given}


def _layout(cells: Sequence[Codec], given: dict[int, int], wholes: dict[int, int]) -> _Layout:
    """Bags lie row by row, and an age needs its row's time, so those are spelt for each row even if shared."""
    always = {at for at, codec in enumerate(cells) if codec.bag or codec.age or not codec.role}
    spelt = sorted((always | given.keys()) - wholes.keys())
    members = np.array([given.get(at, -1) for at in spelt], np.int64)
    return _Layout(Own(tuple(spelt), tuple(wholes.items())), members, [at for at in spelt if at not in given])


def _json_layout(
    cells: Sequence[Codec], records: set[str], names: tuple[str, ...], traits: bytes
) -> _Layout | None:
    """None unless each value means, as it is written, what it would if Python had read and spelt it."""
    given, wholes = _members(cells, names), {}
    for at, member in given.items():
        codec, listed = cells[at], cells[at].bag in ("list", "vector")
        plain = codec.size or (codec.number and not (codec.category or codec.time_format or codec.decimal))
        if not codec.verbatim or traits[member] & (ROUGH * (not plain) | LISTED * (not listed)):
            return None
        if not (traits[member] or codec.bag or codec.time_format):
            wholes[at] = member
    return _layout(cells, given, wholes) if records.isdisjoint(map(_folded, names)) else None


def _encoded(text: str) -> bytes:
    return text.encode() if text.isascii() else nfc(text).encode(errors="backslashreplace")


def _folded(name: object) -> str:
    return fold(str(name))


def _checked(row: Row) -> Row:
    if not hasattr(row, "items"):
        raise GbdtlrError(f"A row is a dict of column names and values, not a {type(row).__name__}.")
    return row


def _picker(names: Sequence[str]) -> Callable[[Row], Sequence[Any]]:
    pick = operator.itemgetter(*names)
    return pick if len(names) > 1 else lambda row: (pick(row),)

"""Rows given as dicts, spelt out in microseconds as one string of cells parted by NUL."""

import contextlib
import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, cycle
from typing import Any

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.buffers import from_texts
from gbdtlr.logs.chunks import Batch, Origin
from gbdtlr.logs.nested import as_record, flat, parents
from gbdtlr.logs.request import fold
from gbdtlr.logs.texts import spelt_nested
from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion
from gbdtlr.runtime.unicode import nfc

Row = Mapping[str, Any]
_PLAIN = frozenset([str, int, bool, type(None)])  # `%s` spells these as a file would
_FEW_ROWS = 4  # too few to repay the making of a template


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

    def many(self, rows: Sequence[Row], context: Row | None) -> bytes:
        if len(rows) > _FEW_ROWS:
            with contextlib.suppress(KeyError, TypeError, IndexError):
                return self._alike(
                    list(map(self._flat, rows)) if self._records else rows, self._flat(context or {})
                )
        if len(rows) == 1 and not context:
            return self.one(rows[0])
        return b"\0".join([self.one(self._merged(row, context)) for row in rows])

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

    def _alike(self, rows: Sequence[Row], context: Row) -> bytes:
        """For rows that all hold the same columns, under their exact names; else a KeyError.

        The context is spelt once, into a template that one call then fills for all the rows.
        """
        if (position := self._schema.position) and fold(position) not in map(_folded, context):
            context = {**context, position: None}
        # Rows that have nothing but the columns which are picked from them all have the first one's names.
        plain = self._known.issuperset(rows[0]) and set(map(len, rows)) == {len(rows[0])}
        given = set(map(_folded, rows[0] if plain else set().union(*rows))) if context else set()
        own, cells = [], []
        for codec in self._codecs:
            shared = codec.column in context and _folded(codec.column) not in given
            cells.append(codec.spell(context[codec.column]).replace("%", "%%") if shared else "%s")
            own += [] if shared else [codec]
        values = list(chain.from_iterable(map(_picker([codec.column for codec in own]), rows)))
        return _encoded("\0".join(["\0".join(cells)] * len(rows)) % self._cells(own, values))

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
        if self._schema.position:
            folded.setdefault(fold(self._schema.position), None)
        for name in self._names:
            if fold(name) not in folded and not folded.keys() & self._records.intersection(
                map(fold, parents(name))
            ):
                spare = [str(given) for given, _ in row.items() if given not in self._known]
                raise GbdtlrError(f"The row has no column {quoted(name)}.{suggestion(name, spare)}")
        return [row[name] if name in row else folded.get(fold(name)) for name in self._names]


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

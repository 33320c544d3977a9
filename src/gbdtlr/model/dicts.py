"""Scoring rows given as dicts, in microseconds: their cells go to the kernel as one string."""

import contextlib
import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from itertools import chain, cycle
from typing import Any
from unicodedata import normalize

import numpy as np

from gbdtlr.columns.cells import TEXT, read_column
from gbdtlr.columns.schema import Clock, Schema, on_clock
from gbdtlr.columns.times import UnreadableTime, one_to_seconds
from gbdtlr.logs.buffers import from_texts
from gbdtlr.logs.request import fold
from gbdtlr.model.scoring import Scorer, score_text
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion
from gbdtlr.runtime.jit import bound

Row = Mapping[str, Any]
_NOT_COUNTED = np.zeros(0, np.int64)
_PLAIN = frozenset([str, int, bool, type(None)])  # `%s` spells these as a file would
_FLOATS = (float, np.floating)
_FEW_ROWS = 4  # too few to repay the making of a template


class DictScorer:
    """Safe to call from many threads."""

    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self._schema, self._scorer, self._names = schema, scorer, schema.inputs
        self._clocks = tuple(column.clock for column in schema.columns if column.clock)
        self._categories, self._pick = len(schema.categories), _picker(self._names)
        self._known = frozenset(self._names)
        self._template = "\0".join(["%s"] * len(self._names))
        self._kernel = bound(score_text, scorer, b"", np.empty((1, 3)), _NOT_COUNTED)

    def one(self, row: Row) -> float:
        out = np.empty((1, 3))
        if not self._kernel(self._scorer, _encoded(self._text(row)), out, _NOT_COUNTED):
            raise GbdtlrError(self._fault(row))
        return out.item(0)

    def many(
        self, rows: Sequence[Row], context: Row | None = None, unseen: Ints | None = None
    ) -> tuple[Doubles, Ints]:
        """The rows' predictions, and the count of unseen values in each category.

        `context` holds values that the rows share. A row's own value wins over it. The counts are
        added to `unseen[categories]`, if that is given.
        """
        out = np.empty((len(rows), 3))
        if unseen is None:
            unseen = np.zeros(self._categories, np.int64)
        elif len(unseen) != self._categories:  # the kernel checks no bounds
            raise ValueError("`unseen` needs one count for each category.")
        try:
            text = _encoded(self._texts(rows, context))
            if not rows or self._kernel(self._scorer, text, out, unseen):
                return out[:, 0], unseen
        except GbdtlrError:
            pass
        for at, row in enumerate(rows):
            try:
                self.one(self._merged(row, context) if context else row)
            except GbdtlrError as fault:
                raise GbdtlrError(f"rows[{at}]: {fault}") from None
        raise AssertionError("rows that fail together must fail alone")

    def _text(self, row: Row) -> str:
        try:
            values = self._pick(row)
        except (KeyError, TypeError, IndexError):
            values = self._match(row)
        if self._clocks:
            values = (*values[:-1], self._clock_text(values[-1]))
        try:
            return "\0".join(values)
        except TypeError:
            return self._template % _plain(self._names, values)

    def _texts(self, rows: Sequence[Row], context: Row | None) -> str:
        if len(rows) > _FEW_ROWS:
            with contextlib.suppress(KeyError, TypeError, IndexError):
                return self._alike(rows, context or {})
        if context:
            rows = [self._merged(row, context) for row in rows]
        return self._text(rows[0]) if len(rows) == 1 else "\0".join(map(self._text, rows))

    def _alike(self, rows: Sequence[Row], context: Row) -> str:
        """The text of rows that all hold the same columns, under their exact names; else a KeyError.

        The context is spelt once, into a template that one call then fills for all the rows.
        """
        given = set(map(_folded, set().union(*rows))) if context else set()
        own, cells = [], []
        for name in self._names:
            if name in context and _folded(name) not in given:
                spelt = (
                    self._clock_text(context[name]) if self._is_time(name) else _spelt(name, context[name])
                )
                cells.append(spelt.replace("%", "%%"))
            else:
                own.append(name)
                cells.append("%s")
        values = list(chain.from_iterable(map(_picker(own), rows)))
        if self._is_time(own[-1]):
            times = slice(len(own) - 1, None, len(own))
            values[times] = map(self._clock_text, values[times])
        return "\0".join(["\0".join(cells)] * len(rows)) % _plain(own, values)

    def _merged(self, row: Row, context: Row) -> Row:
        if self._known.issuperset(_checked(row)):  # exact names win over others as it is
            return {**context, **row}
        own = set(map(_folded, row))
        return {**{name: value for name, value in context.items() if _folded(name) not in own}, **row}

    def _is_time(self, name: str) -> bool:
        return name == self._schema.time and bool(self._clocks)

    def _clock_text(self, time: object) -> str:
        try:
            return _clock_cells(one_to_seconds(time, self._schema.time_format), self._clocks)
        except UnreadableTime as fault:
            raise GbdtlrError(f"Column {quoted(self._schema.time)}: {fault}") from None

    def _match(self, row: Row) -> list[Any]:
        """The row's values, whatever the case of its names."""
        folded = {_folded(name): value for name, value in _checked(row).items()}
        for name in self._names:
            if fold(name) not in folded:
                spare = [str(given) for given, _ in row.items() if given not in self._names]
                raise GbdtlrError(f"The row has no column {quoted(name)}.{suggestion(name, spare)}")
        return [row[name] if name in row else folded[fold(name)] for name in self._names]

    def _fault(self, row: Row) -> str:
        for column, value in zip(self._schema.columns, self._match(row), strict=False):
            text = _spelt(column.name, value)
            if "\0" in text:
                return f"Column {quoted(column.name)} holds a NUL character."
            if column.number and read_column(from_texts([text]), "", key=False, number=True).kinds[0] == TEXT:
                return f"Column {quoted(column.name)} holds {quoted(value)}, but it is a column of numbers."
        return "The row cannot be read."


def _encoded(text: str) -> bytes:
    return text.encode() if text.isascii() else normalize("NFC", text).encode(errors="backslashreplace")


def _folded(name: object) -> str:
    return fold(str(name))


def _checked(row: Row) -> Row:
    if not hasattr(row, "items"):
        raise GbdtlrError(f"A row is a dict of column names and values, not a {type(row).__name__}.")
    return row


def _picker(names: Sequence[str]) -> Callable[[Row], Sequence[Any]]:
    pick = operator.itemgetter(*names)
    return pick if len(names) > 1 else lambda row: (pick(row),)


@functools.lru_cache(1 << 10)
def _clock_cells(seconds: float, clocks: tuple[Clock, ...]) -> str:
    return "\0".join(
        str(on_clock(clock, int(seconds // 1))) if seconds == seconds else "" for clock in clocks
    )


def _plain(names: Sequence[str], values: Sequence[Any]) -> tuple[Any, ...]:
    """One row's values, or several rows' end to end, made fit for `%s`."""
    if _PLAIN.issuperset(map(type, values)):
        return tuple(values)
    return tuple(
        [value if type(value) in _PLAIN else _spelt(name, value) for name, value in zip(cycle(names), values)]
    )


def _spelt(name: str, value: Any) -> str:
    """A value as a file would hold it."""
    if isinstance(value, _FLOATS):
        return str(int(value)) if value.is_integer() and abs(float(value)) < 2**63 else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise GbdtlrError(f"Column {quoted(name)} holds a {type(value).__name__}, not a number or text.")
    return str(value)

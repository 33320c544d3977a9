"""Scoring rows given as dicts, in microseconds: their cells go to the kernel as one string."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from gbdtlr.data.arrays import from_texts
from gbdtlr.data.request import fold
from gbdtlr.data.times import UnreadableTime, one_to_seconds
from gbdtlr.features.cells import TEXT, read_column
from gbdtlr.features.schema import Schema, on_clock
from gbdtlr.model.scoring import Scorer, score_text
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion
from gbdtlr.runtime.jit import bound

Row = Mapping[str, Any]
_NOT_COUNTED = np.zeros(0, np.int64)


class DictScorer:
    """Safe to call from many threads."""

    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self._schema, self._scorer, self._names = schema, scorer, schema.inputs
        self._clocks = [column.clock for column in schema.columns if column.clock]
        pick = operator.itemgetter(*self._names)
        self._pick: Callable[[Row], Sequence[Any]] = (
            pick if len(self._names) > 1 else lambda row: (pick(row),)
        )
        self._kernel = bound(score_text, scorer, b"", np.empty((1, 3)), _NOT_COUNTED)

    def one(self, row: Row) -> float:
        out = np.empty((1, 3))
        if not self._kernel(
            self._scorer, self._text(row).encode(errors="backslashreplace"), out, _NOT_COUNTED
        ):
            raise GbdtlrError(self._fault(row))
        return out.item(0)

    def many(self, rows: Sequence[Row]) -> tuple[Doubles, Ints]:
        """The rows' predictions, and the count of unseen values in each category."""
        out, unseen = np.empty((len(rows), 3)), np.zeros(len(self._schema.categories), np.int64)
        try:
            text = "\0".join(map(self._text, rows)).encode(errors="backslashreplace")
            if not rows or self._kernel(self._scorer, text, out, unseen):
                return out[:, 0], unseen
        except GbdtlrError:
            pass
        for at, row in enumerate(rows):
            try:
                self.one(row)
            except GbdtlrError as fault:
                raise GbdtlrError(f"rows[{at}]: {fault}") from None
        raise AssertionError("rows that fail together must fail alone")

    def _text(self, row: Row) -> str:
        try:
            values = self._pick(row)
        except (KeyError, TypeError, IndexError):
            values = self._match(row)
        if self._clocks:
            values = (*values[:-1], *self._clock_cells(values[-1]))
        try:
            return "\0".join(values)
        except TypeError:
            return "\0".join(
                [
                    value if type(value) is str else str(value) if type(value) is int else _spelt(name, value)
                    for name, value in zip(self._names + self._clocks, values, strict=False)
                ]
            )

    def _clock_cells(self, time: object) -> list[str]:
        try:
            seconds = one_to_seconds(time, self._schema.time_format)
        except UnreadableTime as fault:
            raise GbdtlrError(f"Column {quoted(self._schema.time)}: {fault}") from None
        return [
            str(on_clock(clock, int(seconds // 1))) if seconds == seconds else "" for clock in self._clocks
        ]

    def _match(self, row: Row) -> list[Any]:
        """The row's values, whatever the case of its names."""
        if not hasattr(row, "items"):
            raise GbdtlrError(f"A row is a dict of column names and values, not a {type(row).__name__}.")
        folded = {fold(str(name)): value for name, value in row.items()}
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


def _spelt(name: str, value: Any) -> str:
    """A value as a file would hold it."""
    if isinstance(value, float | np.floating):
        return str(int(value)) if value.is_integer() and abs(value) < 2**63 else str(value)
    if isinstance(value, bytes):
        return value.decode(errors="backslashreplace")
    if isinstance(value, list | tuple | dict | set | np.ndarray):
        raise GbdtlrError(f"Column {quoted(name)} holds a {type(value).__name__}, not a number or text.")
    return str(value)

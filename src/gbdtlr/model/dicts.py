"""Scoring rows given as dicts, in microseconds: their cells go to the kernel as one string."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gbdtlr.columns.dicts import Row, Speller
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.spelt_rows import RowReader, read_rows
from gbdtlr.model.scoring import CACHED_ROWS, Scorer, Workspace, score
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.box import boxed
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.jit import bound, kernel

_NOT_COUNTED = np.zeros(0, np.int64)


class DictScorer(threading.local):
    """Each thread that uses it runs `__init__` again, and so has room of its own."""

    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self._scorer, self._speller = scorer, Speller(schema)
        reader, self._categories = RowReader.of(schema, CACHED_ROWS), len(schema.categories)
        box, out = boxed((scorer, reader, Workspace.room(scorer, reader.rows))), np.empty((1, 1))
        self._own = bound(_score_text, box, b"", out, _NOT_COUNTED), box, self._speller.one, out

    def one(self, row: Row) -> float:
        run, box, spell, out = self._own
        if not run(box, spell(row), out, _NOT_COUNTED):
            self._as_table([row], None, lambda _: "The row", out, _NOT_COUNTED)
        return out.item(0)

    def many(self, rows: Sequence[Row], context: Row | None, unseen: Ints) -> Doubles:
        """The rows' predictions. Their unseen values are added to `unseen[categories]`, which may be longer."""
        (run, box, _, _), out = self._own, np.empty((len(rows), 1))
        if len(unseen) < self._categories:
            raise ValueError("`unseen` needs a count for each category.")
        before = unseen.copy() if len(rows) > CACHED_ROWS else unseen
        try:
            if not rows or run(box, self._speller.many(rows, context), out, unseen):
                return out.ravel()
        except GbdtlrError:  # it is met again below, where its row is named
            pass
        unseen[:] = before
        self._as_table(rows, context, "rows[{}]".format, out, unseen)
        return out[:, 0]

    def _as_table(
        self,
        given: Sequence[Row],
        context: Row | None,
        where: Callable[[int], str],
        out: Doubles,
        unseen: Ints,
    ) -> None:
        rows = self._speller.read(given, context, where)
        score(
            self._scorer, rows.keys, rows.numbers, rows.bags, Workspace.room(self._scorer, rows), out, unseen
        )


@kernel
def _score_text(box: Any, text: bytes, out: Doubles, unseen: Ints) -> bool:
    """False if a cell needs a closer look."""
    scorer, reader, room = box.value
    rows, start = reader.rows, int(np.int64(0))  # a literal would compile the reader twice
    for first in range(0, len(out), CACHED_ROWS):
        size = min(CACHED_ROWS, len(out) - first)
        start = read_rows(reader, text, start, size, first + size == len(out))
        if start < 0:
            return False
        score(
            scorer, rows.keys[:size], rows.numbers[:size], rows.bags, room, out[first : first + size], unseen
        )
    return True

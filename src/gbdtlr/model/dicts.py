"""Scoring rows given as dicts, in microseconds: their cells go to the kernel as one string."""

import functools
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gbdtlr.columns.dicts import Row, Speller
from gbdtlr.columns.json_rows import JsonRows, scan
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.spelt_rows import NO_WHOLES, RowReader, boxes, put_wholes, read_rows, read_shared
from gbdtlr.model.scoring import CACHED_ROWS, Scorer, Workspace, score
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.box import Box
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.jit import bound, kernel, scanner
from gbdtlr.runtime.unboxing import contents

_NOT_COUNTED = np.zeros(0, np.int64)


class DictScorer(threading.local):
    """Each thread that uses it runs `__init__` again, and so has room of its own."""

    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self._scorer, self._speller, self._schema = scorer, Speller(schema), schema
        reader, self._categories = RowReader.of(schema, CACHED_ROWS), len(schema.categories)
        parts = scorer, reader, Workspace.room(scorer, reader.rows), np.empty((1, 1)), _NOT_COUNTED
        self._box = boxes(schema, parts)
        self._own = bound(_score_row, self._box(None), b""), self._box(None), self._speller.one

    def one(self, row: Row) -> float:
        run, box, spell = self._own
        if (found := run(box, spell(row))) == found:
            return found
        self._as_table([row], None, lambda _: "The row", out := np.empty((1, 1)), _NOT_COUNTED)
        return out.item(0)

    def many(self, rows: Sequence[Row], context: Row | None, unseen: Ints) -> Doubles:
        """The rows' predictions. Their unseen values are added to `unseen[categories]`, which may be longer."""
        if len(unseen) < self._categories:
            raise ValueError("`unseen` needs a count for each category.")
        out = np.empty((len(rows), 1))
        before = unseen.copy() if len(out) > CACHED_ROWS else unseen
        try:
            text, own, wholes = self._speller.many(rows, context)
            if not len(out) or self._score_rows(self._box(own), text, wholes, out, unseen):
                return out.ravel()
        except GbdtlrError:  # it is met again below, where its row is named
            pass
        unseen[:] = before
        self._as_table(rows, context, "rows[{}]".format, out, unseen)
        return out[:, 0]

    def warm_up(self) -> None:
        """Compile all that `many` runs."""
        row = b'{"":0}]'
        JsonRows(row, 0, scan(row, 0), {}, ("",)).spelt(np.zeros(1, np.int64), b"")
        self.many([dict.fromkeys(self._schema.inputs)], None, np.zeros(self._categories, np.int64))

    @functools.cached_property
    def _score_rows(self) -> Callable[[Box, bytes, Ints, Doubles, Ints], bool]:
        return bound(_score_rows, self._box(None), b"", NO_WHOLES, np.empty((1, 1)), _NOT_COUNTED)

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
def _score_row(box: Any, text: bytes) -> float:
    """NaN if a cell needs a closer look. It takes no array, since each would cost a tenth of a microsecond."""
    return _uncounted_row(box, text)


@scanner
def _uncounted_row(box: Any, text: bytes) -> float:
    own, (scorer, reader, room, out, uncounted) = contents(box)
    if read_rows(reader, own, text, 0, 1, True) < 0:
        return np.nan
    score(scorer, reader.rows.keys[:1], reader.rows.numbers[:1], reader.rows.bags, room, out, uncounted)
    return out[0, 0]


@kernel
def _score_rows(box: Any, text: bytes, wholes: Ints, out: Doubles, unseen: Ints) -> bool:
    """False if a cell needs a closer look."""
    return _uncounted_rows(box, text, wholes, out, unseen)


@scanner
def _uncounted_rows(box: Any, text: bytes, wholes: Ints, out: Doubles, unseen: Ints) -> bool:
    own, (scorer, reader, room, _, _) = contents(box)
    rows, start = reader.rows, read_shared(reader, own, text, min(CACHED_ROWS, len(out)))
    for first in range(0, len(out), CACHED_ROWS):
        size = min(CACHED_ROWS, len(out) - first)
        put_wholes(reader, own, wholes[first : first + size])
        start = read_rows(reader, own, text, start, size, first + size == len(out))
        if start < 0:
            return False
        score(
            scorer, rows.keys[:size], rows.numbers[:size], rows.bags, room, out[first : first + size], unseen
        )
    return True

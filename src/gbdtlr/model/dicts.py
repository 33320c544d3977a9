"""Scoring rows given as dicts, in microseconds: their cells go to the kernel as one string."""

import contextlib
import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from gbdtlr.columns.cells import SPARE_BYTES, TEXT
from gbdtlr.columns.codec import Cells, read_cells, records
from gbdtlr.columns.dicts import Row, Speller
from gbdtlr.columns.items import ItemRoom, read_bags
from gbdtlr.columns.links import fill_links, link_records
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.model.scoring import CACHED_ROWS, Scorer, Workspace, score
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.box import boxed
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.jit import bound, kernel, scanner

_CACHED_ITEMS = 1 << 19  # in those rows; more are read as a table is
_NOT_COUNTED = np.zeros(0, np.int64)


class DictScorer(threading.local):
    """Each thread that uses it runs `__init__` again, and so has room of its own."""

    def __init__(self, schema: Schema, scorer: Scorer) -> None:
        self._schema, self._scorer, self._speller = schema, scorer, Speller(schema)
        keys = np.empty((CACHED_ROWS, len(schema.categories)), np.uint64)
        rows = Rows.of(keys, np.empty((CACHED_ROWS, len(schema.numbers)), np.float32))
        read = sum(codec.number for codec in schema.cells)  # the other numbers are links
        cells, bagged = (
            Cells(keys.reshape(-1), np.empty(CACHED_ROWS * read), np.empty(CACHED_ROWS * read, np.uint8)),
            None,
        )
        if schema.bags:
            bagged = ItemRoom.of(CACHED_ROWS, len(schema.bags), _CACHED_ITEMS), link_records(schema)
            rows = rows._replace(bags=bagged[0].bags)
        starts, spare = (
            np.empty(CACHED_ROWS * len(schema.cells) + 1, np.int32),
            np.empty(SPARE_BYTES, np.uint8),
        )
        room = Workspace.room(scorer, rows)
        box, out = (
            boxed((scorer, records(schema.cells), starts, cells, spare, rows, room, bagged)),
            np.empty((1, 1)),
        )
        self._categories = keys.shape[1]
        self._own = bound(_score_text, box, b"", out, _NOT_COUNTED), box, self._speller.one, out

    def one(self, row: Row) -> float:
        run, box, spell, out = self._own
        if not run(box, spell(row), out, _NOT_COUNTED):
            self._as_table([row], None, lambda _: "The row", out, _NOT_COUNTED)
        return out.item(0)

    def many(self, rows: Sequence[Row], context: Row | None, unseen: Ints) -> Doubles:
        """The rows' predictions. Their unseen values are added to `unseen[categories]`."""
        (run, box, _, _), out = self._own, np.empty((len(rows), 1))
        if len(unseen) != self._categories:
            raise ValueError("`unseen` needs one count for each category.")
        before = unseen.copy() if len(rows) > CACHED_ROWS else unseen
        with contextlib.suppress(GbdtlrError):  # it is met again below, where its row is named
            if not rows or run(box, self._speller.many(rows, context), out, unseen):
                return out[:, 0]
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
        rows = Reading(self._schema, {name: name for name in self._schema.inputs}).rows(
            self._speller.batch(given, context, where)
        )
        score(
            self._scorer, rows.keys, rows.numbers, rows.bags, Workspace.room(self._scorer, rows), out, unseen
        )


@kernel
def _score_text(box: Any, text: bytes, out: Doubles, unseen: Ints) -> bool:
    """False if a cell needs a closer look."""
    scorer, codecs, starts, cells, spare, rows, room, bagged = box.value
    end = -1
    for first in range(0, len(out), CACHED_ROWS):
        size = min(CACHED_ROWS, len(out) - first)
        for cell in range(size * len(codecs)):
            starts[cell] = end = end + 1
            while end < len(text) and text[np.uint64(end)]:
                end += 1
        starts[size * len(codecs)] = end + 1
        if first + size == len(out) and end != len(text):  # a cell holds a NUL of its own
            return False
        read_cells(codecs, text, starts[: size * len(codecs) + 1], 1, cells, spare)
        read = len(cells.numbers) // CACHED_ROWS
        for row in range(size):
            for column in range(read):
                if cells.kinds[row * read + column] == TEXT:
                    return False
                rows.numbers[row, column] = cells.numbers[row * read + column]
        if not _read_bags(bagged, codecs, text, starts[: size * len(codecs) + 1], rows, size):
            return False
        score(
            scorer, rows.keys[:size], rows.numbers[:size], rows.bags, room, out[first : first + size], unseen
        )
    return True


@scanner
def _read_bags(bagged: Any, codecs: Any, text: bytes, starts: Any, rows: Rows, size: int) -> bool:
    """For a model without bags, Numba compiles none of this."""
    if bagged is not None:
        room, links = bagged
        if read_bags(codecs, text, starts, 1, room) >= 0:
            return False
        fill_links(links, room.bags, rows.keys[:size], rows.numbers, room.table)
    return True

"""Reading rows that a `Speller` has spelt, within a kernel."""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import SPARE_BYTES, TEXT
from gbdtlr.columns.codec import Cells, read_cells, records
from gbdtlr.columns.doubts import Doubts, in_doubt
from gbdtlr.columns.items import ItemRoom, read_bags
from gbdtlr.columns.links import fill_links, link_records
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Bytes, Records
from gbdtlr.runtime.jit import scanner

_ITEMS_A_ROW, _MORE_ITEMS = 4096, 1 << 16  # that there is room for; rows with more are read as a table is


class RowReader(NamedTuple):
    """Room for reading so many rows at a time."""

    codecs: Records
    doubts: Doubts
    starts: Any  # of the cells
    cells: Cells
    spare: Bytes
    rows: Rows
    bagged: tuple[ItemRoom, Records] | None

    @classmethod
    def of(cls, schema: Schema, size: int) -> "RowReader":
        rows, bagged = Rows.blank(schema, size), None
        read = size * sum(codec.number for codec in schema.cells)  # the other numbers are links
        cells = Cells(rows.keys.reshape(-1), np.empty(read), np.empty(read, np.uint8))
        if schema.bags:
            bagged = (
                ItemRoom.of(size, len(schema.bags), size * _ITEMS_A_ROW + _MORE_ITEMS),
                link_records(schema),
            )
            rows = rows._replace(bags=bagged[0].bags)
        starts = np.empty(size * len(schema.cells) + 1, np.int32)
        codecs, doubts = records(schema.cells), Doubts.of(schema.cells)
        return cls(codecs, doubts, starts, cells, np.empty(SPARE_BYTES, np.uint8), rows, bagged)


@scanner
def read_rows(reader: RowReader, text: bytes, start: int, size: int, last: bool) -> int:
    """Read so many rows into `reader.rows`. Gives where the next starts, or -1 if a cell needs a closer look."""
    starts = reader.starts[: size * len(reader.codecs) + 1]
    for cell in range(len(starts) - 1):
        starts[cell] = start
        while start < len(text) and text[np.uint64(start)]:
            start += 1
        start += 1
    starts[-1] = start
    if start > len(text) + 1 or (last and start <= len(text)):  # a cell holds a NUL of its own
        return -1
    return start if read_parted(reader, text, size) else -1


@scanner
def read_parted(reader: RowReader, text: Any, size: int) -> bool:
    """As `read_rows`, once `reader.starts` says where the cells are. A byte parts each from the next."""
    codecs, doubts, starts, cells, spare, rows, bagged = reader
    starts = starts[: size * len(codecs) + 1]
    if not read_cells(codecs, text, starts, 1, cells, spare) or in_doubt(doubts, codecs, text, starts, spare):
        return False
    read = len(cells.numbers) // len(rows.label)
    for row in range(size):
        for column in range(read):
            if cells.kinds[row * read + column] == TEXT:
                return False
            rows.numbers[row, column] = cells.numbers[row * read + column]
    return _read_bags(bagged, codecs, text, starts, rows, size)


@scanner
def _read_bags(bagged: Any, codecs: Any, text: bytes, starts: Any, rows: Rows, size: int) -> bool:
    """For a model without bags, Numba compiles none of this."""
    if bagged is not None:
        room, links = bagged
        if read_bags(codecs, text, starts, 1, room) >= 0:
            return False
        fill_links(links, room.bags, rows.keys[:size], rows.numbers, room.table)
    return True

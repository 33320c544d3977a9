"""Reading rows that a `Speller` has spelt, within a kernel."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY, SPARE_BYTES, TEXT
from gbdtlr.columns.codec import Cells, Codec, read_cells, records
from gbdtlr.columns.doubts import Doubts, in_doubt
from gbdtlr.columns.items import ItemRoom, read_bags
from gbdtlr.columns.json_rows import NULL
from gbdtlr.columns.links import fill_links, link_records
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Bytes, Ints, Positions, Records
from gbdtlr.runtime.box import Box, boxed
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer
from gbdtlr.runtime.runs import next_nul, repeat_row

_ITEMS_A_ROW, _MORE_ITEMS = 4096, 1 << 16  # that there is room for; rows with more are read as a table is
LAYOUTS_KEPT = 32  # a server's clients write their rows in a few ways


class Own(NamedTuple):
    """Which cells each row has a value of its own for."""

    spelt: tuple[int, ...]
    wholes: tuple[
        tuple[int, int], ...
    ] = ()  # those that come as whole numbers, each with its column among them


NO_WHOLES = np.zeros((0, 0), np.int64)


class Selection(NamedTuple):
    """Some of a row's cells, and the columns of `Rows.keys` and `Rows.numbers` that they fill."""

    codecs: Records
    doubts: Doubts
    keys: Positions
    numbers: Positions
    wholes: Ints  # [cells, 3]: the column of each among the whole numbers, the keys and the numbers, or -1

    @classmethod
    def of(cls, cells: Sequence[Codec], own: Own | None) -> "Selection":
        """None selects them all."""
        own = own or Own(tuple(range(len(cells))))
        fills = np.array([(cell.category, cell.number) for cell in cells], bool)
        places = np.where(fills, fills.cumsum(axis=0) - 1, -1)
        keys, numbers = (read_only(part[part >= 0].astype(np.uint32)) for part in places[list(own.spelt)].T)
        wholes = np.array([(column, *places[at]) for at, column in own.wholes], np.int64).reshape(-1, 3)
        codecs = [cells[at] for at in own.spelt]
        return cls(records(codecs), Doubts.of(codecs), keys, numbers, read_only(wholes))


class RowReader(NamedTuple):
    """Room for reading so many rows at a time."""

    whole: Selection
    starts: Any  # of the cells
    cells: Cells
    spare: Bytes
    rows: Rows
    bagged: tuple[ItemRoom, Records] | None

    @classmethod
    def of(cls, schema: Schema, size: int) -> "RowReader":
        rows, bagged, whole = (
            Rows.blank(schema, size),
            None,
            Selection.of(schema.cells, None),
        )
        numbers = size * len(whole.numbers)
        cells = Cells(
            np.empty(size * len(whole.keys), np.uint64), np.empty(numbers), np.empty(numbers, np.uint8)
        )
        if schema.bags:
            room = ItemRoom.of(size, len(schema.bags), size * _ITEMS_A_ROW + _MORE_ITEMS)
            rows, bagged = rows._replace(bags=room.bags), (room, link_records(schema))
        starts = np.empty(size * len(schema.cells) + 1, np.int32)
        return cls(whole, starts, cells, np.empty(SPARE_BYTES, np.uint8), rows, bagged)


def boxes(schema: Schema, rest: object) -> Callable[[Own | None], Box]:
    """For any cells, a box of their selection and the `rest` of a kernel's arguments."""

    @functools.lru_cache(LAYOUTS_KEPT)
    def box(own: Own | None) -> Box:
        return boxed((Selection.of(schema.cells, own), rest))

    return box


@scanner
def read_shared(reader: RowReader, own: Selection, text: bytes, size: int) -> int:
    """Put what the rows share, if anything, in so many of `reader.rows`. The result is as `read_rows`'s."""
    if len(own.codecs) == len(reader.whole.codecs):
        return 0
    start = read_rows(reader, reader.whole, text, 0, 1, False)
    repeat_row(reader.rows.keys, size)
    repeat_row(reader.rows.numbers, size)
    return start


@scanner
def put_wholes(reader: RowReader, own: Selection, wholes: Ints) -> None:
    """Such a number is its own key, as `cells.cell_key` would find."""
    for cell in range(len(own.wholes)):
        column, key, number = own.wholes[cell]
        for row in range(len(wholes) if key >= 0 else 0):
            reader.rows.keys[row, key] = (
                MISSING_KEY if wholes[row, column] == NULL else np.uint64(wholes[row, column])
            )
        for row in range(len(wholes) if number >= 0 else 0):
            reader.rows.numbers[row, number] = np.nan if wholes[row, column] == NULL else wholes[row, column]


@uncounted_kernel
def read_rows(reader: RowReader, own: Selection, text: bytes, start: int, size: int, last: bool) -> int:
    """Read so many rows into `reader.rows`. Gives where the next starts, or -1 if a cell needs a closer look."""
    data, starts, count = pointer(text), pointer(reader.starts), size * len(own.codecs)
    if not count:
        return start
    for cell in range(count):
        if not 0 <= start <= len(text):
            return -1
        starts[cell], start = start, next_nul(data, start) + 1
    starts[count] = start
    if last and start <= len(text):  # a cell holds a NUL of its own
        return -1
    return start if read_parted(reader, own, text, size) else -1


@scanner
def read_parted(reader: RowReader, own: Selection, text: Any, size: int) -> bool:
    """As `read_rows`, once `reader.starts` says where the cells are. A byte parts each from the next."""
    (_, starts, cells, spare, rows, bagged), codecs = reader, own.codecs
    starts = starts[: size * len(codecs) + 1]
    if not read_cells(codecs, text, starts, 1, cells, spare) or in_doubt(
        own.doubts, codecs, text, starts, spare
    ):
        return False
    keys, numbers, kinds, sound = pointer(cells.keys), pointer(cells.numbers), pointer(cells.kinds), True
    for row in range(size):
        for at in range(len(own.keys)):
            rows.keys[row, own.keys[at]] = keys[row * len(own.keys) + at]
        for at in range(len(own.numbers)):
            rows.numbers[row, own.numbers[at]] = numbers[row * len(own.numbers) + at]
            sound &= kinds[row * len(own.numbers) + at] != TEXT
    return sound and _read_bags(bagged, codecs, text, starts, rows, size)


@scanner
def _read_bags(bagged: Any, codecs: Any, text: bytes, starts: Any, rows: Rows, size: int) -> bool:
    """For a model without bags, Numba compiles none of this."""
    if bagged is not None:
        room, links = bagged
        if read_bags(codecs, text, starts, 1, room) >= 0:
            return False
        fill_links(links, room.bags, rows.keys[:size], rows.numbers, room.table)
    return True

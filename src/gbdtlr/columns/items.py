"""Reading lists, texts and vectors into bags. A list's items and a text's words are keyed as categories are.

A vector's items are its dimensions, from 0, and their values are its numbers.
"""

import json
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.columns import cells, tokens
from gbdtlr.columns.codec import LIST, TEXT_BAG, VECTOR, Codec, category_key, records
from gbdtlr.logs.buffers import blanked, composed, floats, text_view
from gbdtlr.logs.texts import as_text, is_list
from gbdtlr.runtime.arrays import Bytes, Keys, Positions
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import GOLDEN
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer
from gbdtlr.runtime.runs import copy_run, same_runs

MAX_ITEMS, MAX_DIMENSIONS = 100_000, 16_384  # in one cell; a cell of a text file has room for few more
_LARGEST = 1e15  # of a value; sums of squares stay finite as 32-bit floats


class ItemRoom(NamedTuple):
    """Room for reading bags, since the kernel makes no array."""

    bags: Bags
    spans: Any  # [items, 2]: where each lies in the text
    table: Positions  # for `item_slot`
    spare: Bytes

    @classmethod
    def of(cls, rows: int, bags: int, items: int) -> "ItemRoom":
        room = Bags(
            np.zeros((rows, bags + 1), np.int64), np.empty(items, np.uint64), np.empty(items, np.float32)
        )
        spare = np.empty(2 * cells.SPARE_BYTES, np.uint8)
        return cls(room, np.empty((items, 2), np.int64), item_table(), spare)


class Unfit(Exception):
    """Its arguments are the row of a cell that cannot be read, and the remedy."""


def item_table() -> Positions:
    return np.empty(4 * MAX_ITEMS, np.uint32)


def read_items(codec: Codec, column: pa.Array) -> Bags:
    """One bag for each row."""
    if codec.bag == "vector" and (native := _native_vectors(codec, column)):
        return native
    room = _read(codec, column)[0]
    bounds, items, values = room.bags
    size = bounds[-1:, -1].sum()
    return Bags(bounds, items[:size].copy(), values[:size].copy())


def item_texts(codec: Codec, column: pa.Array, chosen: Sequence[int]) -> list[str]:
    """The text of some of the items that `read_items` gives."""
    room, data = _read(codec, column)
    found = []
    for start, stop in room.spans[list(chosen)].tolist():
        text = data[start:stop].tobytes().decode(errors="replace")
        try:
            found.append(json.loads(f'"{text}"') if start and data[start - 1] == ord('"') else text)
        except ValueError:
            found.append(text)
    return [text.strip().lower() if codec.bag == "text" else text.strip() for text in found]


def _read(codec: Codec, column: pa.Array) -> tuple[ItemRoom, Bytes]:
    offsets, data = text_view(composed(blanked(as_text(column, codec.name))))
    room = ItemRoom.of(len(column), 1, int(offsets[-1] - offsets[0]) + 4)  # each item takes a byte or more
    row = read_bags(records([codec]), read_only(data), read_only(offsets), 0, room)
    if row >= 0:
        raise Unfit(row, _remedy(codec))
    return room, data


def _remedy(codec: Codec) -> str:
    if codec.bag == "vector":
        return f"It is a column of vectors, each of {codec.size:,} finite numbers, or empty."
    return f"That is past the limit of {MAX_ITEMS:,} {'words' if codec.bag == 'text' else 'items'} in a cell."


def _native_vectors(codec: Codec, column: pa.Array) -> Bags | None:
    """Arrow's own numbers skip the spelling."""
    if not is_list(column.type) or not pa.types.is_floating(column.type.value_type):
        return None
    sizes = np.nan_to_num(floats(pc.list_value_length(column))).astype(np.int64)
    values, ends = floats(column.flatten()), np.cumsum(sizes)
    bad = (sizes != 0) & (sizes != codec.size)
    bad[np.searchsorted(ends, np.flatnonzero(np.abs(values) > _LARGEST), "right")] = True
    if bad.any():
        raise Unfit(int(bad.argmax()), _remedy(codec))
    items = np.tile(np.arange(codec.size, dtype=np.uint64), len(values) // codec.size)
    return Bags(
        np.column_stack([ends - sizes, ends]), items, np.nan_to_num(values.astype(np.float32), copy=False)
    )


@uncounted_kernel
def read_bags(codecs: Any, data: Any, starts: Any, gap: int, room: ItemRoom) -> int:
    """Read cells that lie as for `read_cells`. Gives the first that cannot be read or has no room, or -1."""
    text, bounds, size = pointer(data), room.bags.bounds, 0
    for row in range((len(starts) - 1) // len(codecs)):
        bounds[row, 0], bag = size, 0
        for column in range(len(codecs)):
            codec, cell = codecs[column], row * len(codecs) + column
            if not codec.bag:
                continue
            start, stop, above = np.int64(starts[cell]), np.int64(starts[cell + 1]) - gap, cell - len(codecs)
            as_long = row > 0 and starts[above + 1] - starts[above] - gap == stop - start
            if as_long and same_runs(text, start, starts[above], stop - start):  # as one user's history is
                size = _copy_bag(room, bounds[row - 1, bag], bounds[row - 1, bag + 1], size)
            else:
                size = _read_bag(codec, text, start, stop, room, size)
            if size < 0:
                return cell
            bag += 1
            bounds[row, bag] = size
    return -1


@scanner
def _copy_bag(room: ItemRoom, start: int, stop: int, size: int) -> int:
    """As `_read_bag`, from items that are already in the room."""
    items, values, spans = pointer(room.bags.items), pointer(room.bags.values), pointer(room.spans)
    if size + stop - start > len(room.spans):
        return -1
    copy_run(spans, 2 * size, spans, 2 * start, 2 * stop)
    copy_run(values, size, values, start, stop)
    return copy_run(items, size, items, start, stop)


@scanner
def _read_bag(codec: Any, text: Any, start: Any, stop: Any, room: ItemRoom, size: int) -> int:
    """Add a cell's items to the `size` that the room has. Gives the new size, or -1."""
    (start, stop), spans = cells.trimmed(text, start, stop), room.spans[: size + MAX_ITEMS + 3]
    if codec.bag == TEXT_BAG:
        end = tokens.find_words(text, start, stop, spans, size)
    else:
        end = tokens.find_items(text, start, stop, codec.separator + 0, spans, size)
    if end == len(spans) or end > size + MAX_ITEMS:
        return -1
    if codec.bag == VECTOR:
        return _read_vector(codec, text, room, size, end)
    return _read_keys(codec, text, start, room, size, end)


@scanner
def _read_vector(codec: Any, text: Any, room: ItemRoom, first: int, end: int) -> int:
    """A missing number within a vector is 0."""
    kind = cells.BLANK
    for at in range(first, end):
        number, kind = cells.cell_number(text, room.spans[at, 0], room.spans[at, 1])
        if kind == cells.TEXT or abs(number) > _LARGEST:
            return -1
        room.bags.items[at], room.bags.values[at] = at - first, number if number == number else 0
    if end - first <= 1 and kind == cells.BLANK:
        return first
    return end if end - first == codec.size else -1


@scanner
def _read_keys(codec: Any, cell: Any, opening: int, room: ItemRoom, first: int, end: int) -> int:
    """Key the spans from `first` to `end`, and keep the first of each key. Gives the new end."""
    (_, items, values), spans, size = room.bags, room.spans, first
    mask = clear_table(room.table, end - first)
    for at in range(first, end):
        text, start, stop, value = cell, spans[at, 0], spans[at, 1], 1.0
        if codec.weighted:
            stop, value = _weight(cell, start, stop)
        spans[size, 0], spans[size, 1] = start, stop
        if codec.bag == LIST:
            quoted = start > opening and cell[start - 1] in (ord('"'), ord("'"))
            if quoted and stop - start <= cells.SPARE_BYTES and tokens.has_escape(cell, start, stop):
                spare = room.spare[cells.SPARE_BYTES :]
                text, start, stop = pointer(spare), 0, tokens.unescaped(cell, start, stop, spare)
            start, stop = cells.trimmed(text, start, stop)
        key = category_key(codec, text, start, stop, room.spare[: cells.SPARE_BYTES])
        slot = item_slot(room.table, mask, items, key)
        if key != cells.MISSING_KEY and value and not room.table[slot]:
            items[size], values[size], room.table[slot] = key, value, size + 1
            size += 1
    return size


@scanner
def _weight(text: Any, start: int, stop: int) -> tuple[int, float]:
    """For `item:0.5`, where the item ends, and its weight."""
    colon = stop - 1
    while colon > start and text[colon] != ord(":"):
        colon -= 1
    number = cells.cell_number(text, colon + 1, stop)[0] if colon > start else np.nan
    return (colon, number) if abs(number) <= _LARGEST else (stop, 1.0)


@scanner
def clear_table(table: Positions, count: int) -> Any:
    """Make a hash table for so many items, whose slots hold a position from 1. Gives its mask."""
    size = 8
    while size < 2 * count:
        size *= 2
    for slot in range(size):
        table[slot] = 0
    return np.uint64(size - 1)


@scanner
def item_slot(table: Positions, mask: Any, items: Keys, key: Any) -> Any:
    """The key's slot, or the empty one where it would go."""
    slot = (key * GOLDEN) >> np.uint64(40) & mask
    while table[slot] and items[np.uint64(table[slot] - 1)] != key:
        slot = (slot + np.uint64(1)) & mask
    return slot

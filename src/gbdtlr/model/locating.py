"""Where the entries of some rows lie in a model's store. The keys are those that `Plan.encode` makes.

The work goes a column at a time, so what all the rows share, such as a request's context, is hashed and looked up once.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.features.index import find, home
from gbdtlr.features.plan import MAX_BINS, Plan, fill_values, item_key, item_keys
from gbdtlr.features.store import Store
from gbdtlr.runtime.arrays import Bytes, Keys, Positions, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import GOLDEN, mix
from gbdtlr.runtime.jit import scanner
from gbdtlr.runtime.memory import pointer, prefetch
from gbdtlr.runtime.runs import copy_run, same_runs
from gbdtlr.trees.vectors import FANOUT, count_below


def bin_entries(plan: Plan, store: Store, unseen: Positions, categories: int) -> Positions:
    """[binnings, bins]: the entry of each bin, in the field that has its number alone. These need no hashing."""
    fields, bins = (
        np.array(plan.own_fields(categories + len(plan.binnings))[categories:], np.int64),
        MAX_BINS + 1,
    )
    keys = item_keys(np.repeat(fields, bins), np.tile(np.arange(bins, dtype=np.uint64), len(fields)))
    return store.locate(keys, np.repeat(unseen[fields], bins)).reshape(-1, bins)


class Located(NamedTuple):
    """The first three are filled in, and the rest is room to work in."""

    indices: Positions  # [rows, fields but the bags]
    items: Positions  # for all the items of the rows' bags
    values: Singles  # and those items' scaled values
    sources: Keys  # [sources * rows]
    keys: Keys  # [fields * rows]
    varies: Bytes  # [sources + fields]: whether the rows differ

    @classmethod
    def room(cls, rows: int, sources: int, fields: int, items: int) -> "Located":
        found = np.empty((rows, fields), np.uint32), np.empty(items, np.uint32), np.empty(items, np.float32)
        keys = np.empty(sources * rows, np.uint64), np.empty(fields * rows, np.uint64)
        return cls(*found, *keys, np.empty(sources + fields, np.uint8))


@scanner
def locate(scorer: Any, keys: Keys, numbers: Singles, bags: Bags, room: Located) -> None:
    if len(keys) == 1:  # so that the loops over rows are compiled away
        _locate_keys(scorer, keys, numbers, np.intp(1), room)
    else:
        _locate_keys(scorer, keys, numbers, len(keys), room)
    fill_values(scorer.scalings, scorer.centres, bags, room.values)
    _locate_items(scorer, bags, room)


@scanner
def _locate_keys(scorer: Any, keys: Keys, numbers: Singles, rows: Any, room: Located) -> None:
    sources, wanted, varies = pointer(room.sources), pointer(room.keys), pointer(room.varies)
    indices, width, categories = pointer(room.indices), room.indices.shape[1], keys.shape[1]
    first, done = _fill_sources(scorer.binnings, keys, numbers, rows, sources, varies), 0
    # In a loop of their own, more of the waits for memory overlap.
    for at in range(_list_keys(scorer.fields[:width], categories, rows, sources, varies, first, wanted)):
        prefetch(scorer.slots, home(wanted[at], len(scorer.slots)))
    for field in range(width):
        record, unseen = scorer.fields[field], scorer.unseen[field]
        if _is_binned(record, categories):
            entries = pointer(scorer.binned[record.sources[0] - categories])
            for row in range(rows):
                indices[row * width + field] = entries[sources[record.sources[0] * rows + row]]
        elif rows > 1 and varies[first + field]:
            for row in range(rows):
                indices[row * width + field] = _entry(scorer, wanted[done + row], unseen)
            done += rows
        else:
            position, done = _entry(scorer, wanted[done], unseen), done + 1
            for row in range(rows):
                indices[row * width + field] = position


@scanner
def _list_keys(
    fields: Any, categories: int, rows: int, sources: Any, varies: Any, first: int, out: Any
) -> int:
    """Each field's key, or its rows' if it varies, which is noted from `varies[first]` on. Gives their number."""
    count = 0
    for field in range(len(fields)):
        record, differ = fields[field], 0
        for at in range(record.order if rows > 1 else 0):
            differ |= varies[record.sources[at]]
        varies[first + field] = differ
        for row in range(0 if _is_binned(record, categories) else rows if differ else 1):
            key = np.uint64(field + 1) * GOLDEN
            for at in range(record.order):
                key = mix(key ^ sources[record.sources[at] * rows + row])
            out[count], count = key | np.uint64(1), count + 1
    return count


@scanner
def _is_binned(field: Any, categories: int) -> bool:
    return field.order == 1 and field.sources[0] >= categories


@scanner
def _fill_sources(binnings: Any, keys: Keys, numbers: Singles, rows: int, sources: Any, varies: Any) -> int:
    """Fill in the categories' keys and the numbers' bins, a column at a time. Gives the number of columns."""
    categories = keys.shape[1]
    for column in range(categories):
        for row in range(rows):
            sources[column * rows + row] = keys[row, column]
    for at in range(len(binnings)):
        edges, column = pointer(binnings[at].edges), binnings[at].number
        for row in range(rows):
            number, below = numbers[row, column], 0
            for edge in range(0, MAX_BINS, FANOUT):
                below += count_below(edges, edge, number)
            sources[(categories + at) * rows + row] = below if number == number else MAX_BINS
    for column in range(categories + len(binnings) if rows > 1 else 0):
        differences = np.uint64(0)
        for row in range(rows):
            differences |= sources[column * rows + row] ^ sources[column * rows]
        varies[column] = differences != 0
    return categories + len(binnings)


@scanner
def _locate_items(scorer: Any, bags: Bags, room: Located) -> None:
    slots, items, positions = scorer.slots, pointer(bags.items), pointer(room.items)
    for bag in range(len(scorer.scalings)):
        field = room.indices.shape[1] + bag
        above = size = 0  # of the row above's items
        for row in range(len(bags.bounds)):
            start, stop = bags.bounds[row, bag], bags.bounds[row, bag + 1]
            if stop - start == size and same_runs(items, start, above, size):
                copy_run(positions, start, positions, above, above + size)
                continue
            above, size = start, stop - start
            for at in range(start, stop):
                prefetch(slots, home(item_key(field, items[at]), len(slots)))
            for at in range(start, stop):
                positions[at] = _entry(scorer, item_key(field, items[at]), np.uint32(field))


@scanner
def _entry(scorer: Any, key: Any, unseen: Any) -> Any:
    position = scorer.slots[find(scorer.slots, key)].position or unseen
    prefetch(scorer.beliefs, np.uint64(2 * position))
    prefetch(scorer.counts, np.uint64(4 * position))
    return position

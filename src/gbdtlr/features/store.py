"""The store of all that is known about each key: one hash index, with named arrays beside it.

A key's *entry* is its row of each array. The first entries are *blanks*, one for each field. A key that
the store lacks is read as its field's blank, and starts as a copy of it. So to keep something new about
keys, a stage only adds an array of blanks under a new name.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr.features.index import KeyIndex, indexed, look_up
from gbdtlr.linear.design import Sparse
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import row_items
from gbdtlr.runtime.jit import kernel

# The columns of the array "counts": the weight of the rows that had the key; the weighted sum of their labels;
# their number, which fades at each eviction; and the key's place, from 1, in its field's order of arrival.
WEIGHT, LABELS, ROWS, CODE_COLUMN = range(4)
MAX_KEYS = 3_000_000
_KEPT = 0.6  # of the limit, by an eviction, so that the next is far off
_GROWTH = 1.25  # of the entries, which cost less to move than to index
_FADING = 0.8  # so that an id that is gone gives way to new ones in the end

Entries = dict[str, Singles]  # name -> [keys, columns]


def take(entries: Entries, positions: Any) -> Entries:
    return {name: array.take(positions, axis=0) for name, array in entries.items()}


def put(entries: Entries, positions: Positions, new: Entries) -> None:
    for name, array in new.items():
        whole = f"V{array.shape[1] * array.itemsize}"  # NumPy copies these in one go
        entries[name].view(whole).put(positions, array.view(whole))


@dataclass(frozen=True, eq=False)
class Store:
    """As a model holds it."""

    slots: Records  # SLOT
    entries: Entries
    admitted: Ints  # [fields]: how many keys each has had

    @classmethod
    def empty(cls, **blanks: Any) -> "Store":
        """Each of the `blanks` is [fields, columns]."""
        fields = len(next(iter(blanks.values())))
        entries = {"counts": np.zeros((fields, 4)), **blanks}
        singles = {name: np.array(array, np.float32) for name, array in entries.items()}
        return cls(indexed(np.zeros(fields, np.uint64)), singles, np.zeros(fields, np.int64))

    def locate(self, keys: Keys, fields: Positions) -> Positions:
        positions = look_up(self.slots, keys)
        return np.where(positions, positions, fields)

    def keys(self) -> Keys:
        """By position. A blank's is zero."""
        keys = np.zeros(len(self.entries["counts"]), np.uint64)
        keys[self.slots["position"]] = self.slots["key"]
        return keys


class GrowingStore:
    """A store while it learns. Past `limit` keys, `evict` drops the least used."""

    def __init__(self, start: Store, limit: int = MAX_KEYS) -> None:
        self._index, self._limit = KeyIndex(0, start.keys()), limit
        self.entries = {name: array.copy() for name, array in start.entries.items()}
        self._admitted = start.admitted.copy()

    def admit(self, keys: Keys, fields: Positions) -> Positions:
        """The keys' positions, new keys included. They hold until the next eviction."""
        positions, new = self._index.admit(keys)
        if len(self._index.keys) > len(self.entries["counts"]):
            self._make_room(int(_GROWTH * len(self._index.keys)))
        fresh = take(self.entries, fields[new])
        fresh["counts"][:, CODE_COLUMN] = _codes(fields[new], self._admitted)
        put(self.entries, positions[new], fresh)
        return positions

    def frozen(self) -> Store:
        self.evict()
        keys = self._index.keys
        entries = {name: array[: len(keys)].copy() for name, array in self.entries.items()}
        return Store(indexed(keys), entries, self._admitted.copy())

    def _make_room(self, size: int) -> None:
        for name, array in self.entries.items():
            self.entries[name] = np.empty((size, array.shape[1]), array.dtype)
            self.entries[name][: len(array)] = array

    def evict(self) -> None:
        keys = self._index.keys
        if len(keys) <= self._limit:
            return
        usage = np.where(keys, self.entries["counts"][: len(keys), ROWS], np.inf)
        dropped = len(keys) - max(int(_KEPT * self._limit), len(self._admitted))
        least = np.partition(usage, dropped)[dropped]
        kept, tied = usage > least, np.flatnonzero(usage == least)
        kept[tied[dropped - np.count_nonzero(usage < least) :]] = True  # of equals, the latest stay
        chosen = np.flatnonzero(kept)
        for array in self.entries.values():
            array[: len(chosen)] = array.take(chosen, axis=0)
        self.entries["counts"][: len(chosen), ROWS] *= _FADING
        self._index = KeyIndex(len(keys), keys[chosen])


@kernel
def _codes(fields: Positions, admitted: Ints) -> Ints:
    codes = np.empty(len(fields), np.int64)
    for at in range(len(fields)):
        admitted[fields[at]] += 1
        codes[at] = admitted[fields[at]]
    return codes


@kernel
def count_keys(x: Sparse, label: Doubles, weight: Doubles, trials: Doubles, keys: int) -> Doubles:
    """[keys, 4]: what some rows add to the counts."""
    counts = np.zeros((keys, 4))
    indices, bags = x
    for row in range(len(label)):
        items = row_items(bags, row)
        for at in range(indices.shape[1] + len(items)):
            key = (
                indices[row, at] if at < indices.shape[1] else bags.items[items.start + at - indices.shape[1]]
            )
            counts[key, WEIGHT] += weight[row]
            counts[key, LABELS] += weight[row] * label[row]
            counts[key, ROWS] += trials[row]
    return counts

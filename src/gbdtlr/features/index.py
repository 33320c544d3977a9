"""The hash index from a key to its position. It is one open-addressed array, and zeros mark an empty slot."""

from typing import Any

import numpy as np

from gbdtlr.runtime.arrays import Ints, Keys, Positions, Records
from gbdtlr.runtime.jit import kernel, scanner
from gbdtlr.runtime.memory import prefetch

SLOT = np.dtype([("key", "<u8"), ("position", "<u4")])
_SLOTS_PER_KEY = 1.6  # fewer would lengthen the search for an unseen key
_GROWTH = 1.6  # more would leave the index of a large store mostly empty, and a cluster copies it
_AHEAD = 16  # look-ups between asking for a cache line and using it


@scanner
def home(key: Any, size: int) -> Any:
    """The slot at which the search for a key starts."""
    return ((key >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)


@scanner
def find(slots: Any, key: Any) -> Any:
    """The key's slot, or the empty one where it would go."""
    slot = home(key, len(slots))
    while slots[slot].key != key and slots[slot].key != 0:
        slot = slot + np.uint64(1) if slot + np.uint64(1) < np.uint64(len(slots)) else np.uint64(0)
    return slot


def indexed(keys: Keys, room: int = 0) -> Records:
    """The slots of distinct keys. Early keys, which are mostly the common ones, are found at the first probe."""
    slots = np.zeros(int(_SLOTS_PER_KEY * max(len(keys), room)) + 1, SLOT)
    _admit(slots, keys, 0)
    return slots


class KeyIndex:
    """An index that grows. A key's position is its place in order of arrival."""

    def __init__(self, room: int, keys: Keys | None = None) -> None:
        self._keys = np.empty(0, np.uint64) if keys is None else keys
        self._count = len(self._keys)
        self._grow(max(room, self._count))

    @property
    def keys(self) -> Keys:
        return self._keys[: self._count]

    def admit(self, keys: Keys) -> tuple[Positions, Ints]:
        """The keys' positions, and where among them each new key first comes."""
        if (count := self._count) + len(keys) > len(self._keys):
            self._grow(int(_GROWTH * count) + len(keys))
        positions, new = _admit(self.slots, keys, count)
        self._count += len(new)
        self.keys[count:] = keys[new]
        return positions, new

    def _grow(self, room: int) -> None:
        keys = self.keys
        self.slots, self._keys = indexed(keys, room), np.empty(room, np.uint64)
        self.keys[:] = keys


@kernel
def _admit(slots: Any, keys: Keys, count: int) -> tuple[Positions, Ints]:
    """A zero among the keys takes a position but no slot."""
    positions, new, added = np.empty(len(keys), np.uint32), np.empty(len(keys), np.int64), 0
    for at in range(len(keys)):
        prefetch(slots, home(keys[min(at + _AHEAD, len(keys) - 1)], len(slots)))
        slot = slots[find(slots, keys[at])]
        if slot.key == 0:
            slot.key, slot.position = keys[at], (count + added) * (keys[at] != 0)
            new[added] = at
            added += 1
        positions[at] = slot.position
    return positions, new[:added]


@kernel
def look_up(slots: Any, keys: Keys) -> Positions:
    """The keys' positions, or 0 for those that are not there."""
    positions = np.empty(len(keys), np.uint32)
    for at in range(len(keys)):
        positions[at] = slots[find(slots, keys[at])].position
    return positions

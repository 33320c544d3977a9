"""The table of all that is known about each key: its history and its weight.

It is one open-addressed array, which the model file stores as it stands. An empty slot is all
zeros, and that is also the right history for a key never seen.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.features.fields import field_key, fill_atoms
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Records, Singles, Slots
from gbdtlr.runtime.jit import kernel, scanner
from gbdtlr.runtime.prefetch import prefetch

ENTRY = np.dtype(
    [
        ("key", "<u8"),
        ("seen", "<f4"),  # the weight of the rows that had the key
        ("clicks", "<f4"),  # the weighted sum of their labels
        ("mean", "<f4"),  # its weight in the linear layer
        ("variance", "<f4"),  # how uncertain that weight is
        ("code", "<f4"),  # its place, from 1, among its field's keys in order of arrival
        ("usage", "<f4"),  # rows that had the key, fading at each pruning
    ]
)
RAW = np.dtype(f"V{ENTRY.itemsize}")  # NumPy copies records field by field, and these in one go
MAX_ENTRIES = 3_000_000
_SLOTS_PER_ENTRY = 1.6
_MUCH_USED = 30  # rows
_AHEAD = 16  # look-ups between asking for a cache line and using it


class Coded(NamedTuple):
    """Rows as positions in their own short list of keys, so that only that list's entries travel."""

    slots: Slots  # [rows, fields]
    keys: Keys  # [distinct], in order of arrival
    fields: Slots  # [distinct]


@scanner
def home(key: Any, size: int) -> Any:
    return ((key >> np.uint64(32)) * np.uint64(size)) >> np.uint64(32)


@scanner
def find(entries: Any, key: Any) -> Any:
    """The key's slot, or the empty one where it would go."""
    slot = home(key, len(entries))
    while entries[slot].key != key and entries[slot].key != 0:
        slot = slot + np.uint64(1) if slot + np.uint64(1) < np.uint64(len(entries)) else np.uint64(0)
    return slot


_LOCAL = np.dtype([("key", "<u8"), ("slot", "<u4"), ("field", "<u4")])


def encode(binnings: Records, fields: Records, keys: Keys, numbers: Singles) -> Coded:
    """Number the distinct keys of some rows."""
    slots = np.empty((len(keys), len(fields)), np.uint32)
    index = np.zeros(4 * (len(keys) + len(fields)), _LOCAL)
    done = count = 0
    while True:
        done, count = _encode(binnings, fields, keys, numbers, index, slots, done, count)
        if done == len(keys):
            return Coded(slots, *_listed(index, count))
        index = _rehashed(index, np.zeros(3 * len(index), _LOCAL))


@kernel
def _encode(
    binnings: Any, fields: Any, keys: Keys, numbers: Singles, index: Any, slots: Slots, start: int, count: int
) -> tuple[int, int]:
    """Carry on from row `start` until the rows end or the index is half full."""
    atoms = np.empty(keys.shape[1] + len(binnings), np.uint64)
    wanted = np.empty(len(fields), np.uint64)
    for row in range(start, len(keys)):
        if 2 * (count + len(fields)) > len(index):
            return row, count
        fill_atoms(binnings, keys, numbers, row, atoms)
        for field in range(len(fields)):
            wanted[field] = field_key(fields, field, atoms)
            prefetch(index, home(wanted[field], len(index)))
        for field in range(len(fields)):
            entry = index[find(index, wanted[field])]
            if entry.key == 0:
                entry.key, entry.slot, entry.field = wanted[field], count, field
                count += 1
            slots[row, field] = entry.slot
    return len(keys), count


@kernel
def _listed(index: Any, count: int) -> tuple[Keys, Slots]:
    keys, fields = np.empty(count, np.uint64), np.empty(count, np.uint32)
    for entry in index:
        if entry.key:
            keys[entry.slot], fields[entry.slot] = entry.key, entry.field
    return keys, fields


@kernel
def _rehashed(entries: Any, out: Any) -> Any:
    for at in range(len(entries)):
        if entries[at].key:
            out[find(out, entries[at].key)] = entries[at]
    return out


@kernel
def _by_usage(entries: Any, out: Any) -> Any:
    """As `_rehashed`, with the much used keys first, so that they are found at the first probe."""
    for much_used in (True, False):
        for at in range(len(entries)):
            if (entries[at].key != 0) & ((entries[at].usage >= _MUCH_USED) == much_used):
                out[find(out, entries[at].key)] = entries[at]
    return out


class Table:
    """The table while it learns. Past `limit` entries, the least used are forgotten."""

    def __init__(
        self,
        priors: Doubles,
        entries: Records | None = None,
        codes: Ints | None = None,
        limit: int = MAX_ENTRIES,
    ) -> None:
        self.entries = np.zeros(1, ENTRY) if entries is None else entries.view(RAW).copy().view(ENTRY)
        self.codes = (
            np.zeros(len(priors), np.int64) if codes is None else codes.copy()
        )  # given so far, by field
        self._priors, self._limit = priors, limit
        self._count = int(np.count_nonzero(self.entries["key"]))

    def admit(self, keys: Keys, fields: Slots) -> Slots:
        """The keys' slots, new keys included. They hold until the next call."""
        if self._count > self._limit:
            self._prune()
        needed = self._count + len(keys)
        if 1.3 * needed >= len(self.entries):
            self._resize(self.entries, max(needed, min(2 * needed, self._limit + len(keys))))
        slots, added = _admit(self.entries, self.codes, self._priors, keys, fields)
        self._count += added
        return slots

    def packed(self) -> Records:
        """The entries at the size at which they are saved."""
        if self._count > self._limit:
            self._prune()
        self._resize(self.entries, self._count)
        return self.entries

    def _resize(self, entries: Records, room: int) -> None:
        self.entries = _by_usage(entries, np.zeros(int(_SLOTS_PER_ENTRY * room) + 1, ENTRY))

    def _prune(self) -> None:
        usage = self.entries["usage"].copy()
        dropped = len(usage) - int(0.6 * self._limit)
        least = np.partition(usage[::7], dropped // 7)[dropped // 7]
        kept = usage > least
        tied = np.flatnonzero((usage == least) & (self.entries["key"] != 0))
        room = max(len(usage) - dropped - int(kept.sum()), 0)
        # Slots follow the hash, so the ties that stay are spread over the table to keep probes short.
        kept[tied[np.linspace(0, len(tied), min(room, len(tied)), endpoint=False, dtype=np.int64)]] = True
        entries = self.entries.compress(kept)
        entries["usage"] *= 0.8  # so that an id that is gone gives way to new ones in the end
        self._count = len(entries)
        self.entries.view(np.uint8)[:] = 0
        _by_usage(entries, self.entries)


@kernel
def look_up(entries: Any, keys: Keys) -> Slots:
    """The keys' slots."""
    slots = np.empty(len(keys), np.uint32)
    for at in range(len(keys)):
        slots[at] = find(entries, keys[at])
    return slots


@kernel
def _admit(entries: Any, codes: Ints, priors: Doubles, keys: Keys, fields: Slots) -> tuple[Slots, int]:
    slots, added = np.empty(len(keys), np.uint32), 0
    for at in range(len(keys)):
        prefetch(entries, home(keys[min(at + _AHEAD, len(keys) - 1)], len(entries)))
        slots[at] = find(entries, keys[at])
        entry = entries[slots[at]]
        if entry.key == 0:
            codes[fields[at]] += 1
            entry.key, entry.variance, entry.code = keys[at], priors[fields[at]], codes[fields[at]]
            added += 1
    return slots, added

"""The state that the kernels change in place, and the making of room in it between their calls.

Room never changes a score. Keys are evicted at a fixed count, so a score does not depend on how the rows
were cut into calls either.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.features.index import find, indexed
from gbdtlr.model.live_stage import BELIEF, CLOCK, IMPRESSION, LEARNED_AT, PRIOR, RECENCY, WEIGHT_COLUMNS
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Records
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.jit import scanner

MAX_KEYS = 3_000_000  # in each of the two tables, at about 100 bytes each
RECENCY_SINK = 1  # all tracks share one blank
_SPARE_KEYS = 1 << 18  # so that the first rows do not have to wait for the tables to grow
_KEPT = 0.7  # of those, by an eviction


class Table(NamedTuple):
    """Its first entries have no key: the blanks, and then a sink, which open impressions' evicted keys point at."""

    slots: Records
    keys: Keys
    entries: Any
    size: Ints  # [1]

    @classmethod
    def of(cls, keys: Keys, entries: Any, room: int) -> "Table":
        return cls(
            indexed(np.array(keys), room), _padded(keys, room), _padded(entries, room), np.array([len(keys)])
        )

    @property
    def used(self) -> tuple[Keys, Any]:
        return self.keys[: self.size[0]], self.entries[: self.size[0]]

    def with_room(self, more: int) -> "Table":
        size = int(self.size[0])
        return (
            self
            if size + more <= len(self.keys)
            else Table.of(*self.used, min(2 * size, MAX_KEYS) + 2 * more)
        )

    def evicted(self, used_at: Doubles, sink: int, pointers: list[Positions]) -> "Table":
        """Without its idlest keys. `pointers` are open impressions' positions, which count as in use, and are moved."""
        (keys, entries), used_at = self.used, used_at[: self.size[0]].copy()
        for own in pointers:
            used_at[own] = np.inf
        newest = np.argsort(used_at[sink + 1 :], kind="stable")[-int(_KEPT * MAX_KEYS) :] + sink + 1
        kept, places = np.append(np.arange(sink + 1), np.sort(newest)), np.full(len(keys), sink, np.uint32)
        places[kept] = np.arange(len(kept))
        for own in pointers:
            own[:] = places[own]
        return Table.of(keys[kept], entries[kept], len(self.keys))


@scanner
def position(table: Table, key: Any, blank: int, admit: bool) -> int:
    """Where a key's entry is. A new key gets one of zeros or, unless it is to be admitted, the blank."""
    slot = table.slots[find(table.slots, key)]
    if slot.key == 0 and admit:
        slot.key, slot.position, table.keys[table.size[0]] = key, table.size[0], key
        table.size[0] += 1
    return np.int64(slot.position) or blank  # type: ignore[return-value]


class Queue(NamedTuple):
    """The open impressions, oldest first, each with where its keys are."""

    impressions: Records
    indices: Positions
    tracked: Positions
    leaves: Any
    bounds: Ints
    items: Positions
    values: Any

    def between(self, start: int, stop: int) -> "Queue":
        bags = Bags(self.bounds, self.items, self.values).take(slice(start, stop))
        return Queue._make([*(part[start:stop] for part in self[:4]), *bags])

    def padded(self, rows: int, items: int) -> "Queue":
        return Queue._make(_padded(part, rows if at < 5 else items) for at, part in enumerate(self))


class State(NamedTuple):
    clock: Records  # [1]
    weights: Table
    recency: Table
    leaves: Doubles
    queue: Queue

    @classmethod
    def of(cls, arrays: dict[str, Any]) -> "State":
        """A copy of a stage's."""
        tables = (
            Table.of(arrays[f"{name}.keys"], arrays[name], len(arrays[name]) * 5 // 4 + _SPARE_KEYS)
            for name in ("weights", "recency")
        )
        queue = Queue._make(np.array(arrays[f"queue.{name}"]) for name in Queue._fields)
        return cls._make([arrays["clock"].copy(), *tables, arrays["leaves"].copy(), queue])

    def arrays(self) -> dict[str, Any]:
        """A copy, as a stage has it."""
        state = self._compacted()
        found = {"clock": state.clock, "leaves": state.leaves} | {
            f"queue.{n}": a for n, a in state.queue._asdict().items()
        }
        for name, table in (("weights", self.weights), ("recency", self.recency)):
            found[f"{name}.keys"], found[name] = table.used
        return {name: array.copy() for name, array in found.items()}

    def with_room(self, rows: int, items: int) -> "State":
        """For so many more rows, which have so many items."""
        state, weights, recency = self._compacted(), self.weights, self.recency
        queue = state.queue.padded(
            2 * (len(state.queue.indices) + rows), 2 * (len(state.queue.items) + items)
        )
        end, fields = state.clock["end"][0], queue.indices.shape[1] + max(queue.bounds.shape[1] - 1, 0)
        if weights.size[0] >= MAX_KEYS:
            pointers = [queue.indices[:end], queue.items[: len(state.queue.items)]]
            weights = weights.evicted(weights.entries[:, LEARNED_AT], fields, pointers)
        if recency.size[0] >= MAX_KEYS:
            recency = recency.evicted(recency.entries["seen_at"], RECENCY_SINK, [queue.tracked[:end]])
        weights, recency = (
            weights.with_room(rows * fields + items),
            recency.with_room(rows * queue.tracked.shape[1]),
        )
        return state._replace(weights=weights, recency=recency, queue=queue)

    def _compacted(self) -> "State":
        clock, first = self.clock.copy(), int(self.clock["open"][0])
        queue = self.queue.between(first, int(clock["end"][0]))
        for name in ("open", "untaught", "unseen", "end"):
            clock[name] = np.maximum(clock[name] - first, 0)
        clock["dropped"] += first
        return self._replace(clock=clock, queue=queue)


def first_arrays(priors: Doubles, bags: int, tracks: int) -> dict[str, Any]:
    """Of a stage that has seen nothing, and has no trees."""
    weights, clock = np.zeros((len(priors) + 1, WEIGHT_COLUMNS)), np.zeros(1, CLOCK)
    weights[:-1, BELIEF + 1] = weights[:-1, PRIOR] = priors
    clock["now"] = clock["leapt_from"] = -np.inf
    widths = {
        "indices": (len(priors) - bags, "u4"),
        "tracked": (tracks, "u4"),
        "leaves": (0, "u2"),
        "bounds": (bags + bool(bags), "i8"),
    }
    return {
        "clock": clock,
        "leaves": np.zeros((1, 2)),
        "weights": weights,
        "weights.keys": np.zeros(len(weights), "u8"),
        "recency": np.zeros(RECENCY_SINK + 1, RECENCY),
        "recency.keys": np.zeros(RECENCY_SINK + 1, "u8"),
        **{f"queue.{name}": np.zeros((0, width), kind) for name, (width, kind) in widths.items()},
        "queue.impressions": np.zeros(0, IMPRESSION),
        "queue.items": np.zeros(0, "u4"),
        "queue.values": np.zeros(0, "f4"),
    }


def _padded(array: Any, rows: int) -> Any:
    room = np.zeros((rows, *array.shape[1:]), array.dtype)
    room[: len(array)] = array
    return room

"""Which impression has which id: the join of clicks to impressions, as they come."""

import hashlib
from collections import Counter, OrderedDict
from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gbdtlr.live.state import State
from gbdtlr.logs.texts import spelt
from gbdtlr.model.live_stage import IMPRESSION, WITHHELD
from gbdtlr.runtime.arrays import Records

_CLOSED_KEPT = 1 << 16  # impressions, by which a late click is told from an unknown one, and a retry is known
_MOST_EARLY = 50_000  # clicks that wait for an impression
# An unknown click also counts as early, if its impression follows.
CLICKS = "counted", "repeated", "late", "unknown"


def id_key(id: object) -> int:
    """Not 0. `7`, `7.0` and `"7"` are one id."""
    text = (str(id) if type(id) in (str, int) else spelt(id) or "").encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1 | 1


class Book:
    """An impression is known by its id's key, and by its number among all that the loop has been shown."""

    def __init__(self, state: State, leap: float) -> None:
        self.counts: Counter[tuple[str, str]] = Counter()  # of clicks and of impressions, by outcome
        self.early = OrderedDict[int, tuple[float, float]]()  # each one's label, and when it came
        self.on_close: Callable[[Records], None] = lambda _: None
        self._leap, self._closed = leap, np.zeros(0, IMPRESSION)
        self.bind(state)
        self._collected = self.first_open
        named = np.flatnonzero(self.open["id"])
        self._numbers = dict(
            zip(self.open["id"][named].tolist(), (named + self.first_open).tolist(), strict=True)
        )

    def bind(self, state: State) -> None:
        """Follow the state to new arrays. `collect` must come before it leaves the old ones."""
        self._queue, self._dropped = state.queue.impressions, int(state.clock["dropped"][0])
        self._labels = self._queue["label"]
        self._open, self._end, self._now = (state.clock[name] for name in ("open", "end", "now"))

    @property
    def first_open(self) -> int:
        return self._dropped + self._open.item(0)

    @property
    def next(self) -> int:
        return self._dropped + self._end.item(0)

    @property
    def open(self) -> Records:
        """A view of the open impressions."""
        return self._queue[self._open.item(0) : self._end.item(0)]

    def is_open(self, key: int) -> bool:
        return key in self._numbers and self._numbers[key] >= self.first_open

    def admit(
        self, keys: Sequence[int], request: int, most_open: int
    ) -> tuple[list[int], dict[int, float], int]:
        """The keys, with 0 for each that is in use or has no room; the earlier scores of retried rows, by row;
        and the number that had no room."""
        admitted, earlier, dropped = list(keys), {}, 0
        room = most_open - self._end.item(0) + self._open.item(0)
        for at, key in enumerate(keys):
            if key in self._numbers:
                if (known := self._find(key))["request"] == request:
                    earlier[at] = float(known["score"])
                if at in earlier or self.is_open(key):
                    admitted[at] = 0
            if admitted[at] and (room := room - 1) < 0:
                admitted[at], dropped = 0, dropped + 1
        return admitted, earlier, dropped

    def early_labels(self, keys: Sequence[int]) -> dict[int, float]:
        """By row: the labels of clicks that have overtaken their impressions, but not by a long way."""
        waiting = ((at, *self.early[key]) for at, key in enumerate(keys) if key in self.early)
        return {at: label for at, label, since in waiting if self._now.item(0) - since <= self._leap}

    def opened(self, keys: Sequence[int], number: int) -> None:
        """The keys that are not 0 have become impressions, from this number on."""
        for key in keys:
            if key:
                self._numbers[key], number = number, number + 1
                if self.early.pop(key, None):
                    self.counts["clicks", "early"] += 1

    def click(self, key: int, label: float) -> str:
        """Give an open impression its label. An unknown click waits, in case its impression is on the way."""
        place = self._numbers.get(key, -1) - self._dropped
        if place >= self._open.item(0):
            outcome = "repeated" if self._labels[place] == label else "counted"
            self._labels[place] = label
        elif key in self._numbers:
            outcome = "late"
        else:
            outcome, self.early[key] = "unknown", (label, self._now.item(0))
            if len(self.early) > _MOST_EARLY:
                self.early.popitem(last=False)
        self.counts["clicks", outcome] += 1
        return outcome

    def withhold(self, keys: Iterable[int] | None = None) -> None:
        """Give up on the labels of these open impressions, or of all."""
        chosen = (
            slice(None)
            if keys is None
            else [self._numbers[key] - self.first_open for key in keys if self.is_open(key)]
        )
        self.open["weight"][chosen], self.open["verdict"][chosen] = 0, WITHHELD

    def collect(self) -> None:
        """Pass the impressions that have closed since the last call to `on_close`, and forget the oldest."""
        closed = self._queue[self._collected - self._dropped : self._open.item(0)]
        if len(closed):
            both, self._collected = np.concatenate([self._closed, closed]), self.first_open
            self._closed, first = both[-_CLOSED_KEPT:].copy(), self._collected - len(both)
            for number, key in enumerate(both["id"][:-_CLOSED_KEPT].tolist(), first):
                if self._numbers.get(key) == number:
                    del self._numbers[key]
            self.on_close(closed[closed["id"] != 0])

    def _find(self, key: int) -> np.void:
        number = self._numbers[key]
        return (
            self._queue[number - self._dropped]
            if number >= self._collected
            else self._closed[number - self._collected]
        )

"""Choosing a column's segments, in bounded memory: its commonest values, or ranges of its numbers."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from gbdtlr.evaluation.moments import Moments
from gbdtlr.evaluation.ranges import Ranges
from gbdtlr.evaluation.sample import even_draws
from gbdtlr.evaluation.slices import Slice
from gbdtlr.evaluation.yardstick import WEIGHT, Yardstick
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, sums

TRACKED = 10_000  # values of a column; past this, the rarest are let go
MOST_SEGMENTS = 1000
_VALUES, _RANGES = 20, 10  # the segments, unless a number of them is asked for
_SAMPLED = 20_000  # numbers, for their quantiles


class Marks(NamedTuple):
    """One column of some rows."""

    keys: Keys
    numbers: Doubles | None  # None unless they are quantities
    texts: Callable[[Ints], list[str | None]]  # of the values in those rows, where they are known


class Breakdown(msgspec.Struct, frozen=True):
    """A column's ranges; or its commonest values, then the rest together."""

    slices: list[Slice]
    exact: bool  # whether the listed values are certainly the commonest
    binned: bool


class Cut(NamedTuple):
    """Which segment each row is in."""

    names: list[str | None]
    keys: Keys  # of the listed values; any other is in the last segment
    ranges: Ranges | None
    exact: bool

    def places(self, keys: Keys, numbers: Doubles) -> Ints:
        if self.ranges:
            return self.ranges.places(numbers)
        if not len(self.keys):
            return np.zeros(len(keys), np.int64)
        order = np.argsort(self.keys)
        nearest = order[np.searchsorted(self.keys[order], keys).clip(max=len(order) - 1)]
        return np.where(self.keys[nearest] == keys, nearest, len(order))

    def breakdown(self, moments: list[Moments], yardstick: Yardstick) -> Breakdown:
        pairs = zip(self.names, moments, strict=True)
        slices = [Slice.of(name, part, yardstick) for name, part in pairs if part.sums[WEIGHT]]
        return Breakdown(slices, self.exact, bool(self.ranges))


class _Numbers(NamedTuple):
    """Those with the lowest draws."""

    draws: Doubles
    values: Doubles
    whole: bool  # whether all were integers, drawn or not

    @classmethod
    def of(cls, draws: Doubles, values: Doubles, whole: bool) -> "_Numbers":
        kept = np.argsort(draws, kind="stable")[:_SAMPLED]
        return cls(draws[kept], values[kept], whole)

    def join(self, other: "_Numbers") -> "_Numbers":
        draws, values = np.append(self.draws, other.draws), np.append(self.values, other.values)
        return self.of(draws, values, self.whole and other.whole)


@dataclass(frozen=True)
class Census:
    """A column's commonest values, in that order. Censuses of separate rows add."""

    keys: Keys
    rows: Doubles
    labels: list[tuple[str | None, float]]  # each one's text, and its number or NaN
    exact: bool
    numbers: _Numbers | None

    @classmethod
    def of(cls, marks: Marks, trials: Doubles) -> "Census":
        values, numbers = np.full(len(trials), np.nan) if marks.numbers is None else marks.numbers, None
        if marks.numbers is not None:
            finite = values[np.isfinite(values)]
            numbers = _Numbers.of(even_draws(len(finite)), finite, bool((finite % 1 == 0).all()))
        first, rows, exact = _commonest(marks.keys, trials)
        labels = list(zip(marks.texts(first), values[first].tolist(), strict=True))
        return cls(marks.keys[first], rows, labels, exact, numbers)

    def __add__(self, other: "Census") -> "Census":
        keys, labels = np.append(self.keys, other.keys), self.labels + other.labels
        first, rows, exact = _commonest(keys, np.append(self.rows, other.rows))
        numbers = self.numbers.join(other.numbers) if self.numbers and other.numbers else None
        return Census(
            keys[first],
            rows,
            [labels[at] for at in first.tolist()],
            exact and self.exact and other.exact,
            numbers,
        )

    def cut(self, count: int | None) -> Cut:
        if self.numbers and sum(number == number for _, number in self.labels) > (count or _VALUES):
            ranges = Ranges.equal(self.numbers.values, count or _RANGES, self.numbers.whole)
            return Cut([*ranges.names()], self.keys[:0], ranges, True)
        shown = [at for at, (text, _) in enumerate(self.labels) if text is not None][: count or _VALUES]
        if self.numbers:
            shown = np.array(shown, int)[
                np.argsort([self.labels[at][1] for at in shown], kind="stable")
            ].tolist()
        return Cut([*(self.labels[at][0] for at in shown), None], self.keys[shown], None, self.exact)


def _commonest(keys: Keys, rows: Doubles) -> tuple[Ints, Doubles, bool]:
    """Where each of the commonest keys first comes, its rows, and whether those are all the keys."""
    _, first, at = np.unique(keys, return_index=True, return_inverse=True)
    rows = sums(at, rows, len(first))
    kept = np.argsort(-rows, kind="stable")[:TRACKED]
    return first[kept], rows[kept], len(first) <= TRACKED

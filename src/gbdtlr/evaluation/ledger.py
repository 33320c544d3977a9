"""A second look at a log's scores, for what cannot be summed a chunk at a time.

A group's rows may lie anywhere in the log, and a column's segments are known only at its end. So each chunk
leaves a few numbers for each row, sorted by group and on disk if need be. A range of the groups' keys is
then one slice of each chunk, and small enough for memory.
"""

import functools
import itertools
import operator
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.evaluation.groups import rank_moments
from gbdtlr.evaluation.moments import Moments
from gbdtlr.evaluation.segments import Cut
from gbdtlr.evaluation.yardstick import Yardstick
from gbdtlr.runtime.arrays import Doubles, Keys
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor, Task, results

LARGEST_GROUP = 2_000_000  # rows, roughly. A group is ranked in memory
_PART_ROWS = 1 << 19
_SAMPLED = 1024  # one row's key in so many, to cut the keys by
_CACHED_ROWS = 1 << 15


class Entries(NamedTuple):
    """What is kept of each row."""

    groups: Keys  # as `Moments` takes them
    label: Doubles
    weight: Doubles
    trials: Doubles
    predictions: Doubles  # [rows, models but the average]
    keys: Keys  # [rows, segmented columns]
    numbers: Doubles  # the same

    def take(self, chosen: Any) -> "Entries":
        return Entries._make(part.take(chosen, axis=0) for part in self)

    def sorted(self) -> "Entries":
        return self.take(np.argsort(self.groups, kind="stable"))


@dataclass(frozen=True)
class Review:
    """The reviews of separate groups add."""

    moments: Moments
    ranks: Moments
    segments: list[list[Moments]]  # for each cut

    @classmethod
    def of(cls, yardstick: Yardstick, cuts: list[Cut], *parts: Entries) -> "Review":
        """The parts must hold all the rows of their groups."""
        whole = Entries._make(map(np.concatenate, zip(*parts, strict=True)))
        order = np.argsort(whole.groups, kind="stable")
        groups = whole.groups[order]
        starts = np.unique(np.searchsorted(groups, groups[_CACHED_ROWS::_CACHED_ROWS]))
        return functools.reduce(
            operator.add, (cls._of(yardstick, cuts, whole.take(some)) for some in np.split(order, starts))
        )

    @classmethod
    def _of(cls, yardstick: Yardstick, cuts: list[Cut], entries: Entries) -> "Review":
        rows = yardstick.observe(entries.label, entries.weight, entries.predictions, entries.trials)
        shared = rows.terms, rows.trials, entries.groups[rows.source]
        columns = zip(cuts, entries.keys.T, entries.numbers.T, strict=True)
        return cls(
            Moments.of(*shared),
            rank_moments(entries.groups, entries.label, entries.weight, entries.predictions),
            [Moments.by(cut.places(*marks)[rows.source], len(cut.names), *shared) for cut, *marks in columns],
        )

    def __add__(self, other: "Review") -> "Review":
        pairs = zip(self.segments, other.segments, strict=True)
        segments = [list(map(operator.add, *pair)) for pair in pairs]
        return Review(self.moments + other.moments, self.ranks + other.ranks, segments)


class Ledger:
    """The entries of a log's chunks. If a `group` column is named, each chunk's are sorted."""

    def __init__(self, executor: Executor, group: str | None) -> None:
        self._executor, self._group = executor, group
        self._chunks, self._sample = list[Task[Entries]](), Counter[int]()

    def add(self, chunk: Task[Entries], sample: list[int]) -> None:
        """`sample` is the chunk's `sampled_groups`."""
        self._chunks.append(chunk)
        self._sample.update(sample)
        if any(key & 1 and self._sample[key] * _SAMPLED > LARGEST_GROUP for key in sample):
            raise GbdtlrError(
                f"One value of {quoted(self._group)} has over {LARGEST_GROUP:,} rows, which is too many for a group."
                " If it stands for an unknown, leave it empty. To measure without groups, pass `--group ''`."
            )

    def review(self, yardstick: Yardstick, cuts: list[Cut]) -> Review:
        tasks = (self._executor.submit(Review.of, yardstick, cuts, *parts) for parts in self._parts())
        return functools.reduce(operator.add, results(self._executor, tasks))

    def _parts(self) -> Iterator[list[Task[Entries]]]:
        if not self._group:
            return ([chunk] for chunk in self._chunks)
        step = _PART_ROWS // _SAMPLED
        edges = [0, *dict.fromkeys(sorted(self._sample.elements())[step::step]), None]
        return (
            [self._executor.part(_between, chunk, low, high) for chunk in self._chunks]
            for low, high in itertools.pairwise(edges)
        )


def sampled_groups(entries: Entries) -> list[int]:
    return entries.groups[_SAMPLED // 2 :: _SAMPLED].tolist()


def _between(entries: Entries, low: int, high: int | None) -> Entries:
    """A copy, since a view would hold its chunk's file open."""
    start, stop = (
        None if key is None else np.searchsorted(entries.groups, np.uint64(key)) for key in (low, high)
    )
    return Entries._make(part[start:stop].copy() for part in entries)

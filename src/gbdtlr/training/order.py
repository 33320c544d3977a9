"""The learning order: by time and, within a second, by a *tie* that shuffles the rows.

The log is held as *runs*, each sorted by itself. Any stretch of the order is then one slice of each run,
so no row is written twice. Rows that share a time and a tie stay together, in samples and in blocks.
A row's place never depends on how the log was cut into files or chunks.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from itertools import pairwise
from typing import Any, NamedTuple, TypeVar

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.executor import Executor, Task, ahead, combined
from gbdtlr.runtime.hashing import GOLDEN, mixed

T = TypeVar("T")
TIES = 1 << 21  # the low bits of a place; the rest tell today's times apart to the second
_BLOCK_ROWS = 1 << 17
_BLOCK_CELLS = 4_000_000
LEAST_BLOCKS = 32
_MOST_SLICES, _GROUPED_RUNS = 128, 32  # that make a block; past that, so many runs are merged first
_EDGE_ROWS = 20_000  # sampled to cut the log into blocks, where no larger sample is at hand


class Run(NamedTuple):
    places: Ints  # rising
    rows: Rows

    @classmethod
    def of(cls, rows: Rows, ties: Ints, origin: float) -> "Run":
        return cls(_time_bits(rows.time - origin) | ties, rows).sorted()

    def sorted(self) -> "Run":
        order = np.argsort(
            self.places
        )  # several times as fast as a stable sort, which only equal places need
        return self.take(
            order if np.diff(self.places[order]).all() else np.argsort(self.places, kind="stable")
        )

    def take(self, chosen: Any) -> "Run":
        return Run(self.places[chosen], self.rows.take(chosen))


class Facts(NamedTuple):
    """Of a run."""

    rows: int
    sums: Doubles  # of the weights, and of the weighted labels
    labels: tuple[float, float]  # least and greatest
    times: tuple[float, float]
    items: int  # in its bags

    @classmethod
    def of(cls, rows: Rows) -> "Facts":
        labels, times = (
            (part.min(initial=np.inf), part.max(initial=-np.inf)) for part in (rows.label, rows.time)
        )
        return cls(
            rows.size,
            np.array([rows.weight.sum(), (rows.weight * rows.label).sum()]),
            labels,
            times,
            len(rows.bags.items),
        )


@dataclass(frozen=True)
class Ordered:
    """A log in learning order. Going through its blocks, or remaking it, frees its runs."""

    runs: list[tuple[Task[Run], Ints]]  # each with bounds on its places
    schema: Schema  # that it was read with
    origin: float  # of the times in its places
    executor: Executor
    rows: int
    average: float
    varied: bool  # whether the labels differ at all
    span: float  # seconds
    width: int  # the cells of a typical row, and the items in its bags
    grouped: bool = False  # whether rows that belong together share a tie
    _samples: dict[int, Task[Run]] = field(default_factory=dict, init=False)

    @classmethod
    def of(
        cls, runs: list[Task[Run]], facts: list[Facts], schema: Schema, origin: float, executor: Executor
    ) -> "Ordered":
        rows, sums, labels, times, items = map(np.array, zip(*facts, strict=True))
        bounded = list(zip(runs, _time_bits(times - origin) | [0, TIES - 1], strict=True))
        weight, clicks = sums.sum(axis=0).tolist()
        return cls(
            bounded,
            schema,
            origin,
            executor,
            int(rows.sum()),
            clicks / weight,
            bool(np.ptp(labels)),
            float(np.ptp(times)),
            len(schema.columns) + int(items.sum() // rows.sum()),
        )

    def gather(self, combine: Callable[..., T], function: Callable[..., T], *args: Any) -> Task[T]:
        """`function(run, *args)` for each run, combined."""
        tasks = self.executor.submit_each(function, [(run, *args) for run, _ in self.runs])
        return combined(self.executor, combine, tasks)

    def sample(self, rows: int = _EDGE_ROWS) -> Task[Run]:
        """About that many rows, drawn evenly, in order."""
        share = rows / self.rows
        while rows not in self._samples:
            drawn, share = self.gather(merge, _draw, share), 4 * share
            # A few large groups can leave it short.
            if self.executor.fetch(_facts, drawn).rows >= min(rows, self.rows) / 4:
                self._samples[rows] = drawn
        return self._samples[rows]

    def edges(self, sample: Task[Run], growth: float = 1) -> Ints:
        """Places that cut the log into blocks of about equal size, none empty, that may yet grow by so much."""
        schema = self.schema
        columns = len(schema.categories) + len(schema.numbers) + self.width - len(schema.columns)
        count = max(LEAST_BLOCKS, int(growth * self.rows) // min(_BLOCK_ROWS, _BLOCK_CELLS // columns) + 1)
        return self.executor.fetch(_edges, sample, count)

    def blocks(self, edges: Ints) -> Iterator[list[Task[Run]]]:
        """For each block, the slices that `merge` makes it from."""
        self._samples.clear()
        return _slices(self.executor, self.runs, edges)

    def remade(self, change: Callable[[Run, int], tuple[Rows, Ints]], edges: Ints | None = None) -> "Ordered":
        """The log after `change` has given new rows and ties for each run, or each block, and its number."""
        self._samples.clear()
        parts = (
            self.blocks(edges)
            if edges is not None
            else ([self.runs.pop(0)[0]] for _ in range(len(self.runs)))
        )
        executor, runs, facts = self.executor, [], []
        started = (executor.keep(_changed, change, at, self.origin, *part) for at, part in enumerate(parts))
        for run in ahead(executor, started):
            runs.append(run)
            facts.append(executor.fetch(_facts, run))
        return replace(Ordered.of(runs, facts, self.schema, self.origin, executor), grouped=self.grouped)


def merge(*runs: Run) -> Run:
    """One run, in order, from several."""
    whole = Run(np.concatenate([run.places for run in runs]), Rows.join([run.rows for run in runs]))
    return whole.take(np.argsort(whole.places, kind="stable"))


def numbered_ties(first_row: int, rows: int, seed: int) -> Ints:
    ties = np.arange(first_row, first_row + rows)
    for factor in (0x1D2C57, 0x0B5AD3, 0x16F4A9):  # each step is one to one, so no two rows of a run tie
        ties = ((ties ^ ties % TIES >> 10) + seed) * factor % TIES
    return ties


def shared_ties(keys: Keys, seed: int) -> Ints:
    """Equal where the keys are."""
    return (mixed(keys + np.array([seed], np.uint64) * GOLDEN) % np.uint64(TIES)).astype(np.int64)


def _time_bits(times: Doubles) -> Ints:
    """Integers in the order of the times, with the low bits clear."""
    bits = (times + 0.0).view(np.int64)
    return (bits ^ ((bits >> 63) & np.iinfo(np.int64).max)) & -TIES


def _slices(executor: Executor, runs: list[tuple[Task[Run], Ints]], edges: Ints) -> Iterator[list[Task[Run]]]:
    """It empties `runs`, so that each is freed after its last block."""
    spans = np.searchsorted(edges, [bounds for _, bounds in runs], "right").reshape(-1, 2) - [1, 0]
    spans, blocks = spans.clip(0, len(edges) - 1), len(edges) - 1
    if blocks > _GROUPED_RUNS and np.diff(spans).sum() > _MOST_SLICES * blocks:
        yield from _regrouped(executor, runs, edges)
        return
    sources: list[list[Task[Run]]] = [[] for _ in range(blocks)]
    for first, stop in spans.tolist():
        run, _ = runs.pop(0)
        for own in sources[first:stop]:
            own.append(run)
    for low, high in pairwise(edges.tolist()):
        yield [executor.part(_between, run, low, high) for run in sources.pop(0)]


def _regrouped(
    executor: Executor, runs: list[tuple[Task[Run], Ints]], edges: Ints
) -> Iterator[list[Task[Run]]]:
    """In a shuffled log each block draws on every run, and their product would soon outgrow the rows."""
    cuts = np.arange(_GROUPED_RUNS + 1) * (len(edges) - 1) // _GROUPED_RUNS
    for (first, last), parts in zip(pairwise(cuts), _slices(executor, runs, edges[cuts]), strict=True):
        bounds, starts = np.array([edges[first], edges[last] - 1]), range(0, len(parts), _GROUPED_RUNS)
        merged = [(executor.keep(merge, *parts[at : at + _GROUPED_RUNS]), bounds) for at in starts]
        yield from _slices(executor, merged, edges[first : last + 1])


def _edges(sample: Run, count: int) -> Ints:
    inner = np.unique(sample.places[np.arange(count) * len(sample.places) // count])[1:]
    return np.array([np.iinfo(np.int64).min, *inner, np.iinfo(np.int64).max])


def _changed(change: Callable[[Run, int], tuple[Rows, Ints]], at: int, origin: float, *parts: Run) -> Run:
    return Run.of(*change(merge(*parts), at), origin)


def _facts(run: Run) -> Facts:
    return Facts.of(run.rows)


def _draw(run: Run, share: float) -> Run:
    return run.take(np.flatnonzero(mixed((run.places & TIES - 1).view(np.uint64)) >> 32 < share * 2**32))


def _between(run: Run, low: int, high: int) -> Run:
    start, stop = np.searchsorted(run.places, [low, high])
    # A view holds its run's file open, and a shuffled block draws on every run.
    return run.take(slice(start, stop) if 8 * (stop - start) > len(run.places) else np.arange(start, stop))

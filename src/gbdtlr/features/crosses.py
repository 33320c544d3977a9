"""Finding the crosses of sources that explain what the single columns leave.

A cross can help in two ways. The *clicks* of a cell can predict its later rows: a candidate is tried
by correcting each row with the shrunken residuals of its cell in earlier blocks, so the gain is
measured on unseen rows. Or its *frequency* can matter, as where a pair that recurs is a habit.
"""

import heapq
from collections.abc import Callable, Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gbdtlr.features.plan import MAX_ORDER, Sources
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Singles
from gbdtlr.runtime.hashing import GOLDEN, mixed
from gbdtlr.runtime.jit import inline, kernel
from gbdtlr.runtime.losses import Loss
from gbdtlr.runtime.threads import over_ranges

_PENALTIES = (1.0, 4.0, 16.0, 64.0)
_GROWING = 5  # a cross is extended if it gains this many times the least
_FREQUENCY_GAIN = 5e-4
_FREQUENCY_CROSSES = 8
_FEW_COLUMNS = 12  # so that all their triples can be tried
_FREQUENCY_PENALTY = 10.0
_BANDS = (1.5 * np.log2(np.maximum(np.arange(1 << 16), 1))).astype(np.uint8)  # of a cell's count

# Takes (cells, edges, slopes, steps), fills in each row's correction, and gives the loss saved and the penalty.
Trial = Callable[[Positions, Ints, Singles, Singles], tuple[float, float]]


class Cross(NamedTuple):
    sources: Sources
    gain: float  # as a share of the loss
    variance: float  # a first guess at that of its weights


class CrossSearch:
    """A greedy search over one sample of rows, in order."""

    def __init__(
        self,
        values: Keys,
        columns: Sequence[int],
        edges: Ints,
        label: Doubles,
        weight: Doubles,
        margins: Doubles,
        loss: Loss,
        threads: int,
    ) -> None:
        """`values` is [rows, sources]; those from the same one of `columns` are never crossed.

        `edges` bound the blocks, and `margins` were predicted out of sample.
        """
        salts = np.arange(1, values.shape[1] + 1, dtype=np.uint64) * GOLDEN
        self._hashes = [
            mixed(column ^ salt).astype(np.uint32) for column, salt in zip(values.T, salts, strict=True)
        ]
        self._columns, self._edges, self._label, self._weight = columns, edges, label, weight
        self._loss, self._threads = loss, threads
        self._total = max(float(np.sum(weight * loss.losses(label, margins))), 1e-12)
        self._move_to(margins)
        self._least_z = 1.0
        self.found: list[Cross] = []

    def by_clicks(self, most: int, least_gain: float, slack: float) -> None:
        """A gain may fall `slack` standard errors short of the best that chance would give some pair."""
        self._least_z = max(np.sqrt(2 * np.log(len(self._columns) ** 2 / 2 + 1)) - slack, 1)
        self._search(_try_clicks, [], most, least_gain)

    def by_frequency(self) -> None:
        """For rows in no order of time, whose keys the trees count over the whole log."""
        known = [
            *((source,) for source in range(len(self._columns))),
            *(cross.sources for cross in self.found),
        ]
        for sources in known:
            self._move_to(self._margins + self._try(_try_frequency, sources)[2])
        # A triple's frequency can matter where none of its pairs' does, and the seed would decide if it is found.
        firsts = sorted(
            {column: source for source, column in reversed(list(enumerate(self._columns)))}.values()
        )
        stems: list[Sources] = list(combinations(firsts, 2)) if len(firsts) <= _FEW_COLUMNS else []
        self._least_z = 0  # a band has paid for being fitted in sample
        self._search(
            _try_frequency,
            [*stems, *(cross.sources for cross in self.found[:4])],
            _FREQUENCY_CROSSES,
            _FREQUENCY_GAIN,
        )

    def _search(self, trial: Trial, stems: list[Sources], most: int, least_gain: float) -> None:
        """Try every pair, and each stem and each good pick with one more source."""
        columns, tried = self._columns, {cross.sources for cross in self.found}
        queue: list[tuple[float, Sources]] = []

        def offer(candidates: Iterable[Sources]) -> None:
            fresh = [
                new for new in candidates if new not in tried and len({columns[a] for a in new}) == len(new)
            ]
            tried.update(fresh)
            for sources, gain in zip(fresh, self._gains(trial, fresh), strict=True):
                if gain > least_gain:
                    heapq.heappush(queue, (-gain, sources))

        def extend(stem: Sources) -> None:
            offer(tuple(sorted((*stem, other))) for other in range(len(columns)) if len(stem) < MAX_ORDER)

        offer(combinations(range(len(columns)), 2))
        for stem in stems:
            extend(stem)
        most += len(self.found)
        while queue and len(self.found) < most:
            sources = heapq.heappop(queue)[1]
            gain, penalty, steps = self._try(trial, sources)
            effects = steps * (self._slopes[:, 0] - 0.5 * self._slopes[:, 1] * steps)
            if gain < max(least_gain, self._least_z * np.sqrt(np.square(effects).sum()) / self._total):
                continue
            if queue and gain < -queue[0][0]:  # earlier picks have taken some of its gain
                heapq.heappush(queue, (-gain, sources))
                continue
            self.found.append(Cross(sources, gain, 0.5 / penalty))
            self._move_to(self._margins + steps)
            if gain > min(_GROWING * least_gain, _FREQUENCY_GAIN):
                extend(sources)

    def _move_to(self, margins: Doubles) -> None:
        self._margins = margins
        self._slopes = np.column_stack(self._loss.slopes(self._label, self._weight, margins)).astype(
            np.float32
        )

    def _try(self, trial: Trial, sources: Sources) -> tuple[float, float, Singles]:
        """A candidate's gain, its penalty, and the correction to each row."""
        cells, steps = self._hashes[sources[0]], np.empty(len(self._label), np.float32)
        for source in sources[1:]:
            cells = cells ^ self._hashes[source]
        saved, penalty = trial(cells, self._edges, self._slopes, steps)
        return saved / self._total, penalty, steps

    def _gains(self, trial: Trial, candidates: list[Sources]) -> list[float]:
        gains = [0.0] * len(candidates)

        def work(start: int, stop: int) -> None:
            gains[start:stop] = [self._try(trial, sources)[0] for sources in candidates[start:stop]]

        over_ranges(work, len(candidates), 8, self._threads)
        return gains


@inline
def _mask(least: int) -> np.uint32:
    """For a table with no probing, in which cells that collide only blur a gain."""
    size = 1024
    while size < least:
        size *= 2
    return np.uint32(size - 1)


@kernel
def _try_clicks(cells: Positions, edges: Ints, slopes: Singles, steps: Singles) -> tuple[float, float]:
    mask = _mask(2 * len(cells))
    table, curvatures = np.zeros((mask + 1, 2), np.float32), np.empty(len(cells), np.float32)
    for block in range(len(edges) - 1):
        for row in range(np.uint32(edges[block]), np.uint32(edges[block + 1])):
            cell = np.uint32(cells[row] & mask)
            steps[row], curvatures[row] = table[cell, 0], table[cell, 1]
        for row in range(np.uint32(edges[block]), np.uint32(edges[block + 1])):
            cell = np.uint32(cells[row] & mask)
            table[cell, 0] += slopes[row, 0]
            table[cell, 1] += slopes[row, 1]
    best, chosen = -np.inf, np.float32(1)
    lanes = np.zeros(256, np.float32)  # separate sums let the loop use vectors
    for at in range(len(_PENALTIES)):
        penalty = np.float32(_PENALTIES[at])
        lanes[:] = 0
        for first in range(0, len(cells), len(lanes)):
            for lane in range(min(len(lanes), len(cells) - first)):
                one = np.uint64(first + lane)
                step = steps[one] / (curvatures[one] + penalty)
                lanes[lane] += step * (slopes[one, 0] - np.float32(0.5) * slopes[one, 1] * step)
        saved = 0.0
        for lane in range(len(lanes)):
            saved += lanes[lane]
        if saved > best:
            best, chosen = saved, penalty
    for row in range(len(cells)):
        steps[row] /= curvatures[row] + chosen
    return best, float(chosen)


@kernel
def _try_frequency(cells: Positions, edges: Ints, slopes: Singles, steps: Singles) -> tuple[float, float]:
    mask = _mask(8 * len(cells))
    counts, sums = np.zeros(mask + 1, np.uint16), np.zeros((_BANDS[-1] + 1, 2))
    for row in range(len(cells)):
        cell = np.uint32(cells[row] & mask)
        counts[cell] += counts[cell] < len(_BANDS) - 1
    for row in range(len(cells)):
        band = _BANDS[counts[np.uint32(cells[row] & mask)]]
        steps[row] = band
        sums[band, 0] += slopes[row, 0]
        sums[band, 1] += slopes[row, 1]
    saved = 0.0
    for band in range(len(sums)):
        step = sums[band, 0] / (sums[band, 1] + _FREQUENCY_PENALTY)
        saved += 0.5 * step * sums[band, 0] - (
            sums[band, 1] > 0
        )  # a band is fitted in sample, and pays for it
        sums[band, 0] = step
    for row in range(len(cells)):
        steps[row] = sums[np.uint32(steps[row]), 0]
    return saved, _FREQUENCY_PENALTY

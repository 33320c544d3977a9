"""Finding the crosses of atoms that explain what the single columns leave.

A candidate is tried by replaying the rows: each is corrected by the shrunken mean residual of the
rows before its block that share its cell. So its gain is measured on rows that it has not seen.
"""

import heapq
from collections.abc import Iterable, Sequence
from itertools import combinations
from typing import NamedTuple

import numpy as np

from gbdtlr.features.fields import MAX_ORDER
from gbdtlr.features.hashing import GOLDEN, mixed
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Singles, Slots
from gbdtlr.runtime.jit import kernel
from gbdtlr.runtime.losses import Loss
from gbdtlr.runtime.threads import over_ranges

_PENALTIES = (1.0, 4.0, 16.0, 64.0)
_LEAST_Z = 1.0  # a weak cross costs little, since its learned penalty can silence it

Atoms = tuple[int, ...]


class Cross(NamedTuple):
    atoms: Atoms
    gain: float  # as a share of the loss
    variance: float  # a first guess at that of its weights


class CrossSearch:
    """A greedy search over one sample of rows, in order."""

    def __init__(
        self,
        atoms: Keys,
        edges: Ints,
        label: Doubles,
        weight: Doubles,
        margins: Doubles,
        loss: Loss,
        threads: int,
    ) -> None:
        """`atoms` is [rows, atoms], `edges` bounds the blocks, and `margins` were predicted out of sample."""
        salts = np.arange(1, atoms.shape[1] + 1, dtype=np.uint64) * GOLDEN
        self._hashes = [
            mixed(column ^ salt).astype(np.uint32) for column, salt in zip(atoms.T, salts, strict=True)
        ]
        self._edges, self._label, self._weight, self._loss, self._threads = (
            edges,
            label,
            weight,
            loss,
            threads,
        )
        self._total = max(float(np.sum(weight * loss.losses(label, margins))), 1e-12)
        self._move_to(margins)

    def run(self, columns: Sequence[int], most: int, least_gain: float) -> list[Cross]:
        """Up to `most` crosses. Atoms from the same one of `columns` are never crossed."""
        tried: set[Atoms] = set()
        queue: list[tuple[float, Atoms]] = []

        def offer(candidates: Iterable[Atoms]) -> None:
            fresh = [
                new for new in candidates if new not in tried and len({columns[a] for a in new}) == len(new)
            ]
            tried.update(fresh)
            for atoms, gain in zip(fresh, self._gains(fresh), strict=True):
                if gain > least_gain:
                    heapq.heappush(queue, (-gain, atoms))

        offer(combinations(range(len(columns)), 2))
        found: list[Cross] = []
        while queue and len(found) < most:
            atoms = heapq.heappop(queue)[1]
            gain, penalty, steps = self._best(atoms)
            effects = steps * (self._slopes[:, 0] - 0.5 * self._slopes[:, 1] * steps)
            if gain < max(least_gain, _LEAST_Z * np.sqrt(np.square(effects).sum()) / self._total):
                continue
            if queue and gain < -queue[0][0]:  # earlier picks have taken some of its gain
                heapq.heappush(queue, (-gain, atoms))
                continue
            found.append(Cross(atoms, gain, 0.5 / penalty))
            self._move_to(self._margins + steps)
            if len(atoms) < MAX_ORDER and gain > 5 * least_gain:
                offer(tuple(sorted((*atoms, other))) for other in range(len(columns)))
        return found

    def _move_to(self, margins: Doubles) -> None:
        self._margins = margins
        self._slopes = np.column_stack(self._loss.slopes(self._label, self._weight, margins)).astype(
            np.float32
        )

    def _replay(self, atoms: Atoms, sums: Singles) -> Doubles:
        cells = self._hashes[atoms[0]] ^ self._hashes[atoms[1]]
        for atom in atoms[2:]:
            cells ^= self._hashes[atom]
        return _replay(cells, self._edges, self._slopes, sums) / self._total

    def _gains(self, candidates: list[Atoms]) -> list[float]:
        gains = [0.0] * len(candidates)

        def work(start: int, stop: int) -> None:
            sums = np.empty((2, len(self._label)), np.float32)
            gains[start:stop] = [self._replay(atoms, sums).max() for atoms in candidates[start:stop]]

        over_ranges(work, len(candidates), 8, self._threads)
        return gains

    def _best(self, atoms: Atoms) -> tuple[float, float, Singles]:
        """A candidate's gain, its best penalty, and the correction to each row."""
        sums = np.empty((2, len(self._label)), np.float32)
        gains = self._replay(atoms, sums)
        penalty = _PENALTIES[gains.argmax()]
        return float(gains.max()), penalty, sums[0] / (sums[1] + penalty)


@kernel
def _replay(cells: Slots, edges: Ints, slopes: Singles, sums: Singles) -> Doubles:
    """The loss saved under each penalty. Fills `sums[2, rows]` with the earlier slopes of each row's cell."""
    size = 1024
    while size < 2 * len(cells):
        size *= 2
    table, mask = np.zeros((size, 2), np.float32), np.uint32(size - 1)  # cells that collide only blur a gain
    for block in range(len(edges) - 1):
        for row in range(np.uint32(edges[block]), np.uint32(edges[block + 1])):
            cell = np.uint32(cells[row] & mask)
            sums[0, row], sums[1, row] = table[cell, 0], table[cell, 1]
        for row in range(np.uint32(edges[block]), np.uint32(edges[block + 1])):
            cell = np.uint32(cells[row] & mask)
            table[cell, 0] += slopes[row, 0]
            table[cell, 1] += slopes[row, 1]
    gains = np.zeros(len(_PENALTIES))
    lanes = np.zeros(256, np.float32)  # separate sums let the loop use vectors
    for at in range(len(_PENALTIES)):
        penalty = np.float32(_PENALTIES[at])
        lanes[:] = 0
        for first in range(0, len(cells), len(lanes)):
            for lane in range(min(len(lanes), len(cells) - first)):
                row = np.uint64(first + lane)
                step = sums[0, row] / (sums[1, row] + penalty)
                lanes[lane] += step * (slopes[row, 0] - np.float32(0.5) * slopes[row, 1] * step)
        for lane in range(len(lanes)):
            gains[at] += lanes[lane]
    return gains

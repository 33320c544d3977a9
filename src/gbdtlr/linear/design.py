"""A one-hot matrix kept as indices, with a few dense columns beside it.

With X the matrix, the solver needs only X v, X' r and X' diag(h) X v. Each costs one pass over the
indices, which take 4 bytes a row and field.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Slots
from gbdtlr.runtime.jit import kernel
from gbdtlr.runtime.threads import over_ranges

_PARTS = 4  # fixed, so that sums are made in the same order on any number of threads
_SMALL = 400_000  # indices that are not worth sharing between threads


@dataclass(frozen=True)
class Design:
    """Columns 0 to k - 1 are `dense[rows, k]`; `slots[rows, fields]` point at the columns after them."""

    dense: Doubles
    slots: Slots
    width: int
    threads: int = 1

    def times(self, vector: Doubles) -> Doubles:
        out = np.empty(len(self.slots))
        self._run(lambda rows, _: _times(self.dense[rows], self.slots[rows], vector, out[rows]))
        return out

    def transposed(self, values: Doubles, power: int = 1) -> Doubles:
        """X' values, or with `power=2` the diagonal of X' diag(values) X."""
        dense = self.dense**power
        return self._sum(lambda rows, out: _spread(dense[rows], self.slots[rows], values[rows], out))

    def hessian_times(self, curvature: Doubles, vector: Doubles) -> Doubles:
        return self._sum(
            lambda rows, out: _both(self.dense[rows], self.slots[rows], curvature[rows], vector, out)
        )

    def information(self, curvature: Doubles, variances: Doubles) -> Doubles:
        """The Hessian's diagonal, less what a row cannot tell apart from its other uncertain weights."""
        return self._sum(lambda rows, out: _information(self.slots[rows], curvature[rows], variances, out))

    @property
    def _step(self) -> int:
        return max(len(self.slots) if self.slots.size < _SMALL else -(-len(self.slots) // _PARTS), 1)

    def _run(self, work: Callable[[slice, int], None]) -> None:
        step = self._step
        over_ranges(
            lambda start, stop: work(slice(start, stop), start // step), len(self.slots), step, self.threads
        )

    def _sum(self, work: Callable[[slice, Doubles], None]) -> Doubles:
        parts = np.zeros((-(-len(self.slots) // self._step), self.width))
        self._run(lambda rows, part: work(rows, parts[part]))
        return parts.sum(axis=0)


@kernel
def _times(dense: Doubles, slots: Slots, vector: Doubles, out: Doubles) -> None:
    for row in range(len(slots)):
        total = 0.0
        for column in range(dense.shape[1]):
            total += dense[row, column] * vector[column]
        for field in range(slots.shape[1]):
            total += vector[slots[row, field]]
        out[row] = total


@kernel
def _spread(dense: Doubles, slots: Slots, values: Doubles, out: Doubles) -> None:
    for row in range(len(slots)):
        value = values[row]
        for column in range(dense.shape[1]):
            out[column] += dense[row, column] * value
        for field in range(slots.shape[1]):
            out[slots[row, field]] += value


@kernel
def _both(dense: Doubles, slots: Slots, curvature: Doubles, vector: Doubles, out: Doubles) -> None:
    values = np.empty(len(slots))
    _times(dense, slots, vector, values)
    for row in range(len(slots)):
        values[row] *= curvature[row]
    _spread(dense, slots, values, out)


@kernel
def _information(slots: Slots, curvature: Doubles, variances: Doubles, out: Doubles) -> None:
    for row in range(len(slots)):
        noise = 1 / curvature[row]
        for field in range(slots.shape[1]):
            noise += variances[slots[row, field]]
        for field in range(slots.shape[1]):
            out[slots[row, field]] += 1 / (noise - variances[slots[row, field]])

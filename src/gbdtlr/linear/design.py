"""A one-hot matrix kept as indices, with a few dense columns beside it.

With X the matrix, the solver needs only X v, X' r and X' diag(h) X v. Each costs one pass over the
indices, which take 4 bytes a row and field.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Positions
from gbdtlr.runtime.bags import Bags, row_items
from gbdtlr.runtime.jit import kernel
from gbdtlr.runtime.threads import over_ranges

_PARTS = 4  # fixed, so that sums are made in the same order on any number of threads
_SMALL = 400_000  # indices that are not worth sharing between threads


class Sparse(NamedTuple):
    """Each row's entries: a one for each field that has one key, then the items of the fields that have many."""

    indices: Any  # [rows, fields that have one key]
    bags: Bags

    @classmethod
    def one_hot(cls, indices: Positions) -> "Sparse":
        return cls(indices, Bags.none(len(indices), np.uint32))

    def take(self, chosen: Any) -> "Sparse":
        return Sparse(self.indices[chosen], self.bags.take(chosen))


@dataclass(frozen=True)
class Design:
    """Columns 0 to k - 1 are `dense[rows, k]`; `sparse` points at the columns after them."""

    dense: Doubles
    sparse: Sparse
    width: int
    threads: int = 1

    def times(self, vector: Doubles) -> Doubles:
        out = np.empty(len(self.dense))
        self._run(lambda rows, x, _: _times(self.dense[rows], x, vector, out[rows]))
        return out

    def transposed(self, values: Doubles, power: int = 1) -> Doubles:
        """X' values, or with `power=2` the diagonal of X' diag(values) X."""
        dense = self.dense**power
        return self._sum(lambda rows, x, out: _spread(dense[rows], x, values[rows], power, out))

    def hessian_times(self, curvature: Doubles, vector: Doubles) -> Doubles:
        return self._sum(lambda rows, x, out: _both(self.dense[rows], x, curvature[rows], vector, out))

    def information(self, curvature: Doubles, variances: Doubles) -> Doubles:
        """The Hessian's diagonal, less what a row cannot tell apart from its other uncertain weights."""
        return self._sum(lambda rows, x, out: _information(x, curvature[rows], variances, out))

    @property
    def _step(self) -> int:
        rows, size = len(self.dense), self.sparse.indices.size + len(self.sparse.bags.items)
        return max(rows if size < _SMALL else -(-rows // _PARTS), 1)

    def _run(self, work: Callable[[slice, Sparse, int], None]) -> None:
        step, (indices, bags) = self._step, self.sparse

        def part(start: int, stop: int) -> None:
            rows = slice(start, stop)
            work(rows, Sparse(indices[rows], bags._replace(bounds=bags.bounds[rows])), start // step)

        over_ranges(part, len(indices), step, self.threads)

    def _sum(self, work: Callable[[slice, Sparse, Doubles], None]) -> Doubles:
        parts = np.zeros((-(-len(self.dense) // self._step), self.width))
        self._run(lambda rows, x, part: work(rows, x, parts[part]))
        return parts.sum(axis=0)


@kernel
def _times(dense: Doubles, x: Sparse, vector: Doubles, out: Doubles) -> None:
    indices, bags = x
    for row in range(len(indices)):
        total = 0.0
        for column in range(dense.shape[1]):
            total += dense[row, column] * vector[column]
        for field in range(indices.shape[1]):
            total += vector[indices[row, field]]
        for at in row_items(bags, row):
            total += vector[bags.items[at]] * bags.values[at]
        out[row] = total


@kernel
def _spread(dense: Doubles, x: Sparse, values: Doubles, power: Any, out: Doubles) -> None:
    indices, bags = x
    for row in range(len(indices)):
        value = values[row]
        for column in range(dense.shape[1]):
            out[column] += dense[row, column] * value
        for field in range(indices.shape[1]):
            out[indices[row, field]] += value
        for at in row_items(bags, row):
            out[bags.items[at]] += value * bags.values[at] * (bags.values[at] if power == 2 else 1)


@kernel
def _both(dense: Doubles, x: Sparse, curvature: Doubles, vector: Doubles, out: Doubles) -> None:
    values = np.empty(len(dense))
    _times(dense, x, vector, values)
    for row in range(len(dense)):
        values[row] *= curvature[row]
    _spread(dense, x, values, np.int64(1), out)


@kernel
def _information(x: Sparse, curvature: Doubles, variances: Doubles, out: Doubles) -> None:
    indices, bags = x
    for row in range(len(indices)):
        noise = 1 / curvature[row]
        for field in range(indices.shape[1]):
            noise += variances[indices[row, field]]
        for at in row_items(bags, row):
            noise += variances[bags.items[at]] * bags.values[at] ** 2
        for field in range(indices.shape[1]):
            out[indices[row, field]] += 1 / (noise - variances[indices[row, field]])
        for at in row_items(bags, row):
            square = bags.values[at] ** 2
            out[bags.items[at]] += square / (noise - variances[bags.items[at]] * square)

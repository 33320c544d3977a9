"""Lists of any length, a fixed number of them to a row: how a field gives a row several keys."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Ints, Singles, sums
from gbdtlr.runtime.jit import scanner, uncounted_kernel


class Bags(NamedTuple):
    """A row's bags lie end to end, and no bag holds an item twice."""

    bounds: Ints  # [rows, bags + 1] in `items`; or [rows, 0], which costs nothing, if there are no bags
    items: Any  # keys, or their positions
    values: Singles  # what each item's weight is multiplied by

    @classmethod
    def none(cls, rows: int, dtype: Any = np.uint64) -> "Bags":
        return cls(np.empty((rows, 0), np.int64), np.empty(0, dtype), np.empty(0, np.float32))

    @classmethod
    def empty(cls, rows: int, bags: int) -> "Bags":
        return cls.none(rows)._replace(bounds=np.zeros((rows, bags + bool(bags)), np.int64))

    @classmethod
    def join(cls, parts: Sequence["Bags"]) -> "Bags":
        """The rows of each in turn."""
        starts = np.cumsum([0, *(len(part.items) for part in parts)])
        shifted = (part._replace(bounds=part.bounds + at) for part, at in zip(parts, starts, strict=False))
        return cls._make(map(np.concatenate, zip(*shifted, strict=True)))

    @classmethod
    def beside(cls, parts: Sequence["Bags"]) -> "Bags":
        """Rows that have the one bag of each part."""
        if len(parts) == 1:
            return parts[0]
        whole = cls.join(parts)
        return whole._gathered(*np.ascontiguousarray(whole.bounds.reshape(len(parts), -1, 2).T))

    @property
    def per_row(self) -> int:
        return max(self.bounds.shape[1] - 1, 0)

    @property
    def sizes(self) -> Ints:
        """[rows, bags]."""
        return np.diff(self.bounds, axis=1)

    def take(self, chosen: Any) -> "Bags":
        """Some rows' bags. Those of a slice are a view."""
        bounds = self.bounds[chosen]
        if not bounds.size:
            # Even an empty view would hold a spilled file open.
            return Bags(bounds.copy(), self.items[:0].copy(), self.values[:0].copy())
        if isinstance(chosen, slice) and chosen.step in (None, 1):
            kept = slice(bounds[0, 0], bounds[-1, -1])
            return Bags(bounds - kept.start, self.items[kept], self.values[kept])
        return self._gathered(bounds[:, :-1], bounds[:, 1:])

    def only(self, bags: Sequence[int]) -> "Bags":
        """Each row with just these of its bags."""
        if not len(bags):
            return Bags.none(len(self.bounds), self.items.dtype)
        chosen = np.array(bags)
        return (
            self
            if len(bags) == self.per_row
            else self._gathered(self.bounds[:, chosen], self.bounds[:, chosen + 1])
        )

    def _gathered(self, starts: Ints, stops: Ints) -> "Bags":
        ends = np.cumsum(stops - starts).reshape(starts.shape)
        bounds = np.column_stack([ends[:, 0] - (stops - starts)[:, 0], ends])
        parts = (np.empty(ends[-1:, -1].sum(), part.dtype) for part in self[1:])
        _gather(self, starts.ravel(), stops.ravel(), out := Bags(bounds, *parts))
        return out

    def sums(self, values: Any) -> Doubles:
        """[rows, bags], of something that each item has."""
        sizes = self.sizes
        return sums(np.repeat(np.arange(sizes.size), sizes.ravel()), values, sizes.size).reshape(sizes.shape)

    def owners(self) -> tuple[Ints, Ints]:
        """Each item's row and bag."""
        sizes = self.sizes
        return np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), max(self.per_row, 1))


@uncounted_kernel
def _gather(bags: Bags, starts: Ints, stops: Ints, out: Bags) -> None:
    size = 0
    for bag in range(len(starts)):
        for at in range(starts[bag], stops[bag]):
            out.items[size], out.values[size] = bags.items[at], bags.values[at]
            size += 1


@scanner
def row_items(bags: Bags, row: int) -> range:
    """Where the items of all of a row's bags lie."""
    width = bags.bounds.shape[1]
    return range(bags.bounds[row, 0] if width else 0, bags.bounds[row, width - 1] if width else 0)

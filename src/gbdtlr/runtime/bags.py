"""Lists of any length, a fixed number of them to a row: how a field gives a row several keys."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Ints, Singles
from gbdtlr.runtime.jit import scanner


class Bags(NamedTuple):
    """A row's bags lie end to end, and no bag holds an item twice."""

    bounds: Ints  # [rows, bags + 1] in `items`; or [rows, 0], which costs nothing, if there are no bags
    items: Any  # keys, or their positions
    values: Singles  # what each item's weight is multiplied by

    @classmethod
    def none(cls, rows: int, dtype: Any = np.uint64) -> "Bags":
        return cls(np.empty((rows, 0), np.int64), np.empty(0, dtype), np.empty(0, np.float32))

    @classmethod
    def join(cls, parts: Sequence["Bags"]) -> "Bags":
        starts = np.cumsum([0, *(len(part.items) for part in parts)])
        shifted = (part._replace(bounds=part.bounds + at) for part, at in zip(parts, starts, strict=False))
        return cls._make(map(np.concatenate, zip(*shifted, strict=True)))

    @property
    def per_row(self) -> int:
        return max(self.bounds.shape[1] - 1, 0)

    def take(self, chosen: Any) -> "Bags":
        """A copy of some rows' bags."""
        bounds = self.bounds[chosen]
        if not bounds.shape[1]:
            return Bags.none(len(bounds), self.items.dtype)
        sizes = bounds[:, -1] - bounds[:, 0]
        shifts = bounds[:, 0] - (np.cumsum(sizes) - sizes)
        kept = np.repeat(shifts, sizes) + np.arange(sizes.sum())
        return Bags(bounds - shifts[:, None], self.items[kept], self.values[kept])

    def owners(self) -> tuple[Ints, Ints]:
        """Each item's row and bag."""
        sizes = np.diff(self.bounds, axis=1)
        return np.divmod(np.repeat(np.arange(sizes.size), sizes.ravel()), max(self.per_row, 1))


@scanner
def row_items(bags: Bags, row: int) -> range:
    """Where the items of all of a row's bags lie."""
    width = bags.bounds.shape[1]
    return range(bags.bounds[row, 0] if width else 0, bags.bounds[row, width - 1] if width else 0)

"""Rows, as one pair of columns sees them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.factors.vectors import MOST_ITEMS
from gbdtlr.features.plan import item_keys
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Singles, sums

FITTED_ITEMS = 6  # of an average row, in a fit, whose time goes with their number


class Ratings(NamedTuple):
    """One for each row or, where the second column is a list, for each of its items."""

    keys: Keys  # [ratings, 2]
    label: Doubles
    weight: Doubles
    pair: int = 0  # its place among the model's
    sizes: Ints | None = None  # [rows]: how many each row gave, for a list

    @classmethod
    def of(cls, rows: Rows, columns: Sequence[int], pair: int, label: Doubles, weight: Doubles) -> "Ratings":
        """`columns` are as in `Plan.paired`."""
        bag, sizes = columns[1] - rows.keys.shape[1], None
        if bag < 0:
            values = rows.keys[:, columns]
        else:
            sizes = rows.bags.sizes[:, bag].clip(0, MOST_ITEMS)
            owners = np.repeat(np.arange(rows.size), sizes)
            items = np.arange(len(owners)) + (rows.bags.bounds[:, bag + 1] - np.cumsum(sizes))[owners]
            values = np.column_stack([rows.keys[owners, columns[0]], rows.bags.items[items]])
            label, weight = label[owners], weight[owners]
        found = cls(values, label, weight, pair, sizes)
        return found._replace(keys=item_keys(found.fields.astype(np.int64), values.ravel()).reshape(-1, 2))

    @classmethod
    def for_fitting(cls, parts: Sequence["Ratings"]) -> "Ratings":
        whole = cls._make(
            [*map(np.concatenate, zip(*(part[:3] for part in parts), strict=True)), parts[0].pair, None]
        )
        step = round(len(whole.keys) / sum(part.rows for part in parts) / FITTED_ITEMS)
        return whole.take(np.arange(0, len(whole.keys), step)) if step > 1 else whole

    @property
    def rows(self) -> int:
        return len(self.keys if self.sizes is None else self.sizes)

    @property
    def fields(self) -> Positions:
        """In the factors' store, of each key in turn."""
        return np.tile(np.arange(2, dtype=np.uint32) + np.uint32(2 * self.pair), len(self.keys))

    def take(self, chosen: Any) -> "Ratings":
        return Ratings(self.keys[chosen], self.label[chosen], self.weight[chosen], self.pair)

    def by_row(self, margins: Doubles) -> Singles:
        if self.sizes is not None:
            margins = sums(np.repeat(np.arange(self.rows), self.sizes), margins, self.rows) / np.sqrt(
                self.sizes.clip(1)
            )
        return margins.astype(np.float32)


def rate(rows: Rows, paired: Ints, label: Doubles, weight: Doubles) -> list[Ratings]:
    """For each of a plan's pairs."""
    return [
        Ratings.of(rows, columns, pair, label, weight)
        for pair, columns in enumerate(paired.reshape(-1, 2).tolist())
    ]

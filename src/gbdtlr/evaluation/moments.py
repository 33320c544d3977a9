"""Ratios of sums, with 95% intervals that hold when rows come in groups.

Every figure but AUC is a ratio of two sums over rows. Its variance follows from the sums of products over
the independent *units*: the groups if there are any, or else the rows (the cluster-robust, or sandwich, estimate).
"""

import math
from dataclasses import dataclass

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.jit import kernel

Interval = tuple[float, float]
Z = 1.96
_MANY_UNITS = 1000  # past this, Student's t is the normal to three digits


@dataclass(frozen=True)
class Moments:
    """Of some terms that each row has. The first is its weight. Moments of separate units add."""

    sums: Doubles  # [terms]
    products: Doubles  # [terms, terms], of each unit's sums
    units: float

    @classmethod
    def of(cls, terms: Doubles, trials: Doubles, groups: Keys | None = None) -> "Moments":
        """`terms` is [terms, rows]. A row that is in no group stands for `trials` independent ones.

        A group's rows are adjacent and share an odd key. An even key is no group.
        """
        return cls.by(np.zeros(len(trials), np.int64), 1, terms, trials, groups)[0]

    @classmethod
    def by(
        cls, places: Ints, count: int, terms: Doubles, trials: Doubles, groups: Keys | None = None
    ) -> list["Moments"]:
        """One for each of `count` slices, given each row's."""
        sums, units = np.zeros((count, len(terms))), np.zeros(count)
        products = np.zeros((count, len(terms), len(terms)))
        keys = np.zeros(len(places), np.uint64) if groups is None else np.array(groups)
        _add_up(
            np.array(places, np.int64),
            np.ascontiguousarray(terms),
            np.array(trials),
            keys,
            sums,
            products,
            units,
        )
        products += np.tril(products, -1).transpose(0, 2, 1)
        return list(map(cls, sums, products, units.tolist()))

    def __add__(self, other: "Moments") -> "Moments":
        return Moments(self.sums + other.sums, self.products + other.products, self.units + other.units)

    def ratio(
        self, top: int, bottom: int = 0, less: int | None = None
    ) -> tuple[float | None, Interval | None]:
        """One term's sum, perhaps less another's, over a third's; and its interval, given two units or more."""
        if not (whole := float(self.sums[bottom])):
            return None, None
        value = float(self.sums[top] - (0 if less is None else self.sums[less])) / whole
        if self.units < 2:
            return value, None
        slopes = np.zeros(len(self.sums))
        slopes[top] = 1
        slopes[bottom] -= value
        if less is not None:
            slopes[less] -= 1
        spread = math.sqrt(max(np.einsum("i,ij,j", slopes, self.products, slopes), 0))
        margin = _quantile(self.units) * spread / abs(whole)
        return value, (value - margin, value + margin)

    def effective(self, term: int = 0) -> float:
        """The number of equal units that a term's sum is worth."""
        squares = float(self.products[term, term])
        return float(self.sums[term]) ** 2 / squares if squares else 0.0


def _quantile(units: float) -> float:
    if units > _MANY_UNITS:
        return Z
    from scipy.special import stdtrit

    return float(stdtrit(units - 1, 0.975)) * math.sqrt(units / (units - 1))


@kernel
def _add_up(
    places: Ints,
    terms: Doubles,
    trials: Doubles,
    groups: Keys,
    sums: Doubles,
    products: Doubles,
    units: Doubles,
) -> None:
    """Only the lower triangle of `products` is filled."""
    running, is_open = np.zeros(sums.shape), np.zeros(len(sums), np.bool_)
    opened, count = np.empty(len(sums), np.int64), 0  # the slices that the present unit has rows in
    for row in range(len(places)):
        if not is_open[places[row]]:
            is_open[places[row]], opened[count] = True, places[row]
            count += 1
        for term in range(len(terms)):
            running[places[row], term] += terms[term, row]
        grouped = groups[row] & np.uint64(1)
        if grouped and row + 1 < len(places) and groups[row + 1] == groups[row]:
            continue
        size = 1.0 if grouped else trials[row]
        for at in range(count):
            place = opened[at]
            units[place] += size * (running[place, 0] > 0)
            for term in range(len(terms)):
                sums[place, term] += running[place, term]
                share = running[place, term] / size
                for other in range(term + 1):
                    products[place, term, other] += share * running[place, other]
            for term in range(len(terms)):
                running[place, term] = 0
            is_open[place] = False
        count = 0

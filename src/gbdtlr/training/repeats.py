"""Telling what it means that rows of a log have the same inputs and time. Such rows form a *cell*.

They may be independent, as is usual in a narrow log; then their labels differ about as often as any two
rows' do. They may be copies of one observation; then their labels agree. Or the log may come from a
GROUP BY, with one row for each label of a cell and the count as its weight; then their labels never agree.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.runtime.arrays import Doubles, Flags, Ints, Keys, count_distinct, sums

_LEAST_SETS = 30  # whose sizes must share a factor before that is more than chance
_LEAST_ROWS = 100  # in a log without its copies; a smaller one is a designed table
_COPIED = 0.5  # agreement beyond chance: real click logs' equal rows reach about 0.3
_PURE = 0.9  # and this much needs a label that the inputs all but fix
_FEW_COPIES = 3  # copying leaves most rows of some label in sets no larger than this
_HARMLESS = 0.02  # the share of a label's rows that can be copies without misleading the trees
_MOST_DRAWS = 10_000  # of one row, to rebalance a log
_LOPSIDED = 2.0  # how much more one label may cluster than the other
_SIGMAS = 4.0
_NARROW = 3  # inputs


class Sets(NamedTuple):
    """The sets of equal rows: one for each label of each cell."""

    hashes: Keys
    cells: Keys
    label: Doubles
    rows: Doubles
    weight: Doubles

    @classmethod
    def of(cls, rows: Rows) -> "Sets":
        """One for each row, until they are merged."""
        cells, hashes = rows.hashes()
        return cls(hashes, cells, rows.label, rows.trials.astype(float), rows.weight)

    def take(self, chosen: Flags | Ints) -> "Sets":
        return Sets._make(part[chosen] for part in self)

    def merged(self) -> tuple["Sets", Ints]:
        """Without equal sets, and where each first came."""
        _, first, at = np.unique(self.hashes, return_index=True, return_inverse=True)
        return self.take(first)._replace(rows=sums(at, self.rows), weight=sums(at, self.weight)), first

    def cell_sums(self, values: Doubles | Flags) -> Doubles:
        """For each set, the sum over its cell."""
        at = np.unique(self.cells, return_inverse=True)[1]
        return sums(at, values)[at]


@dataclass(frozen=True)
class Repeats:
    """What was found. Each pair is for the rows without a click, then with one; amounts use the first."""

    counted: bool = False  # the weights count rows
    units: tuple[float, float] = (1, 1)  # one counted row's weight, or else the copies made of each row
    largest: tuple[float, float] = (0, 0)  # a set up to this size is one observation; its cell stays together

    @property
    def copied(self) -> bool:
        return not self.counted and (max(self.units) > 1 or max(self.largest) > 0)


def diagnose(sets: Sets, clicks: bool, inputs: int, counted: bool = False) -> Repeats:
    """`sets` are merged, and hold whole cells. With `counted`, the weights are known to be counts."""
    strata = [sets.label == 0, sets.label > 0] if clicks else [np.ones(len(sets.label), bool)] * 2
    if counted or _disagree(sets):
        units = _pair([_unit(sets.weight[stratum]) for stratum in strata])
        counts = np.rint(sets.weight / by_label(sets.label, units))
        weighted = counts.max() > 1 and (sets.weight != sets.rows).any()
        if counted or (weighted and not _are_copies(sets, counts, strata, inputs)):
            return Repeats(counted=True, units=units)
        return Repeats(largest=(sets.rows.max(),) * 2)
    units = _pair([_unit(sets.rows[stratum]) if stratum.sum() >= _LEAST_SETS else 1 for stratum in strata])
    sizes = sets.rows / by_label(sets.label, units)
    if sizes.sum() < _LEAST_ROWS:
        return Repeats()
    cells = count_distinct(sets.cells)
    drawn = _pair([_resampled(sizes[stratum], sizes[~stratum], cells) for stratum in strata])
    if (
        clicks
        and min(drawn) == 1 < max(drawn)
        and max(units) == 1
        and not _may_be_habits(sizes, strata, inputs)
    ):
        units = drawn
    elif not _are_copies(sets, sizes, strata, inputs):
        return Repeats(units=units)
    usual = [np.median(own) if len(own := sets.rows[stratum & (sizes > 1)]) else 1 for stratum in strata]
    return Repeats(units=units, largest=_pair([4 * size for size in usual]))  # chance makes some sets larger


def by_label(label: Doubles, pair: tuple[float, float]) -> Doubles:
    return np.where(label > 0, pair[1], pair[0])


def _pair(values: list[float]) -> tuple[float, float]:
    return float(values[0]), float(values[1])


def _unit(values: Doubles) -> float:
    """What they are all multiples of or, if they are not whole, the least."""
    if not len(values):
        return 1
    whole = (values % 1 == 0).all() and values.max() < 2**53
    return np.gcd.reduce(values.astype(np.int64)) if whole else values.min()


def _resampled(sizes: Doubles, others: Doubles, cells: int) -> float:
    """How often each row of one label seems to have been drawn, given the sizes of its sets and the other's.

    Among independent rows, if many cells have none of a label and many have several, more have just one.
    """
    own, other = (np.bincount(part[part < _MOST_DRAWS].astype(int), minlength=3) for part in (sizes, others))
    ones, most = own[1], own[2:].max()
    usual = min(_LOPSIDED * other[2] / max(other[1], 1), 1)  # at most so many sets of two, to each of one
    gap = most - max(usual, 0.6) * ones > _SIGMAS * np.sqrt(most + ones) and cells - len(sizes) > most
    return float(2 + own[2:].argmax()) if gap else 1.0


def _agreement(sets: Sets, sizes: Doubles) -> tuple[Doubles, Doubles, Doubles]:
    """For each set: its part of its cell, or 0 if it is a lone row; and how often a row's label is that of
    another row of the cell, and of the log."""
    totals, at = sets.cell_sums(sizes), np.unique(sets.label, return_inverse=True)[1]
    shares = sums(at, sizes) / sizes.sum()
    return (totals > 1) * sizes / totals, (sizes - 1) / np.maximum(totals - 1, 1), shares[at]


def _disagree(sets: Sets) -> bool:
    """Whether the rows of a cell share a label less often than independent ones would."""
    parts, found, chance = _agreement(sets, sets.rows)
    agreed, expected = float(np.sum(parts * found)), float(np.sum(parts * chance))
    return expected >= 1.5 if not agreed else expected - agreed > max(4 * expected**0.5, 0.1 * expected)


def _may_be_habits(sizes: Doubles, strata: list[Flags], inputs: int) -> bool:
    """A pair of ids that is a habit recurs as a resampled row does. Only resampling ends at even classes."""
    return inputs <= _NARROW and abs(sizes[strata[1]].sum() / sizes.sum() - 0.5) > 0.005


def _are_copies(sets: Sets, sizes: Doubles, strata: list[Flags], inputs: int) -> bool:
    if all(sizes[stratum & (sizes <= _FEW_COPIES)].sum() < 0.5 * sizes[stratum].sum() for stratum in strata):
        return False
    parts, found, chance = _agreement(sets, sizes)
    habits = _may_be_habits(sizes, strata, inputs)
    for stratum in strata:
        expected = np.sum((parts * (1 - chance))[stratum])
        agreement = 1 - np.sum((parts * (1 - found))[stratum]) / max(expected, 1e-9)
        ones, twos, threes = (np.count_nonzero(sizes[stratum] == size) for size in (1, 2, 3))
        # Any mixture of Poisson counts, as independent rows give, has 2 twos^2 <= 3 ones threes.
        regular = 2 * twos**2 > 3.3 * ones * (threes + 2 * threes**0.5 + 2)
        many = expected >= 4 and np.sum(sizes[stratum] - 1) > _HARMLESS * sizes[stratum].sum()
        if many and (agreement > _COPIED if regular else agreement > _PURE and not habits):
            return True
    return False

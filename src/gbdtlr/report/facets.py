"""A sample of measured rows, and the ways to cut it by one column that a reader can repeat."""

import dataclasses
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.times import DURATION
from gbdtlr.evaluation.moments import Moments
from gbdtlr.evaluation.ranges import Edge, Ranges
from gbdtlr.evaluation.yardstick import MODELS
from gbdtlr.model.findings import Findings
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import items_of
from gbdtlr.model.question import is_quantity
from gbdtlr.report.privacy import is_personal, looks_personal
from gbdtlr.report.values import stored_texts, value_texts
from gbdtlr.runtime.arrays import Flags, Keys, Singles, sums
from gbdtlr.runtime.wording import BLANK, TIME_UNITS, counted, short_amount

FEW_VALUES = 12  # that are each shown by themselves, as months are
_COMMON = 0.005  # of the rows; a rarer value may be one person's, whatever its column is called
_SLIP = 64  # seconds that a date may have lost as a 32-bit float
_UNITS = {"year": 365.25 * TIME_UNITS["day"], **TIME_UNITS}
_FIRST_UNIT = re.compile(r" [a-z]+( ago)?(?= to )")  # a range says its unit once, as in `2 to 5 days`


class Part(NamedTuple):
    name: str
    rows: Flags


class Sample:
    """The rows that findings kept, with each group's together."""

    def __init__(self, findings: Findings) -> None:
        kept = findings.sample
        assert kept
        order = np.argsort(kept.groups, kind="stable")
        self.rows, self.predicted, self.groups = (
            kept.rows.take(order),
            kept.predicted[order],
            kept.groups[order],
        )
        self.held_out = findings.held_out
        self.mean = findings.tally.means()[0]  # of all the measured rows' labels
        yardstick = dataclasses.replace(findings.tally.yardstick, models=(MODELS[0], MODELS[-1]))
        rows = self.rows
        self._observed = yardstick.observe(rows.label, rows.weight, self.predicted[:, None], rows.trials)

    def moments(self, chosen: Flags) -> Moments:
        rows = self._observed
        return Moments.by(
            chosen[rows.source].astype(np.int64), 2, rows.terms, rows.trials, self.groups[rows.source]
        )[1]


class Scale(NamedTuple):
    """A column's numbers, in the unit that they are spoken of in."""

    numbers: Any
    spell: Callable[[float], str] = short_amount
    dates: bool = False

    def ranges(self, shares: list[float]) -> Ranges:
        """One for each value if there are few, or else with edges near these quantiles."""
        ranges, distinct = Ranges.of(self.numbers, shares)._replace(spell=self.spell), self._distinct()
        if len(distinct) > FEW_VALUES:
            return ranges
        return ranges._replace(edges=[Edge(float(str(value))) for value in distinct[1:]])

    def _distinct(self) -> Any:
        return np.unique(self.numbers[np.isfinite(self.numbers)])

    def parts(self, shares: list[float], *, spanning: bool = False) -> Iterator[Part]:
        """The ranges in order, with every run of them too if `spanning`; then the missing numbers."""
        ranges, few = self.ranges(shares), len(self._distinct()) <= FEW_VALUES
        places, edges = ranges.places(self.numbers), [None, *ranges.edges, None]
        filled = np.unique(places[~np.isnan(self.numbers)]).tolist()
        runs = itertools.combinations_with_replacement(filled, 2) if spanning else ((at, at) for at in filled)
        for first, last in runs:
            numbers = self.numbers[rows := (first <= places) & (places <= last)]
            name = ranges.name(
                None if first == filled[0] else edges[first], None if last == filled[-1] else edges[last + 1]
            )
            low, high = (float(str(end)) for end in (numbers.min(), numbers.max()))
            if low == high and np.isfinite(low) and (few or len(numbers) > 1):
                name = self.spell(low)
            elif few and filled[0] < first and last < filled[-1]:
                name = f"{self.spell(low)} to {self.spell(high)}"
            elif (first, last) == (filled[0], filled[-1]):
                name = "not missing"
            if self.dates:
                name = name.replace("under", "before").replace("or more", "or later")
            yield Part(_FIRST_UNIT.sub("", name), rows)
        if (missing := np.isnan(self.numbers)).any():
            yield Part(BLANK, missing)


@dataclasses.dataclass(frozen=True)
class Facet:
    """One of a model's columns, on a sample's rows."""

    model: Fitted
    sample: Sample
    codec: Codec
    keys: Keys | None
    numbers: Singles | None

    @classmethod
    def all(cls, model: Fitted, sample: Sample) -> "dict[str, Facet]":
        columns = [*sample.rows.columns(model.schema), *((codec, None, None) for codec in model.schema.bags)]
        return {column[0].name: cls(model, sample, *column) for column in columns}

    @property
    def personal(self) -> bool:
        """A number that was worked out from a list, or has a decimal point, is no one's id."""
        codec = self.codec
        return bool(codec.category or codec.bag) and is_personal(self.model, codec.name)

    def scale(self) -> Scale | None:
        """None unless ranges of the column's numbers mean something."""
        codec, numbers = self.codec, self.numbers
        if numbers is None or self.personal or codec.boolean or codec.clock == "weekday":
            return None
        if codec.link == "holds":
            return Scale(numbers, lambda value: "yes" if value else "no")
        if codec.age or codec.time_format == DURATION:
            typical = np.median(np.abs(known)) if len(known := numbers[np.isfinite(numbers)]) else 0
            unit, size = next((pair for pair in _UNITS.items() if typical >= 2 * pair[1]), ("second", 1))
            return Scale(numbers / np.float32(size), lambda value: counted(value, unit) + " ago" * codec.age)
        if codec.time_format and not codec.clock:
            days = (numbers.astype(np.float64) + _SLIP) // TIME_UNITS["day"]
            return Scale(days, lambda day: str(np.datetime64(int(day), "D")), dates=True)
        return Scale(numbers) if codec.clock or is_quantity(codec) else None

    def values(self, most: int | None = None) -> list[Part]:
        """The commonest values that a page may quote, commonest first. A bag's are its items, which overlap."""
        if self.personal or self.codec.bag == "vector":
            return []
        rows = self.sample.rows
        if self.codec.bag:
            bag = rows.bags.only([self.model.schema.bags.index(self.codec)])
            owners, keys = bag.owners()[0], bag.items
        elif self.keys is not None:
            owners, keys = np.arange(rows.size), self.keys
        else:
            return []
        distinct, first, at = np.unique(keys, return_index=True, return_inverse=True)
        shares = sums(at, rows.trials[owners], len(distinct)) / rows.trials.sum()
        common = np.argsort(-shares, kind="stable")[: round(1 / _COMMON)]
        common = common[(shares[common] >= _COMMON) | (len(distinct) <= FEW_VALUES)]
        named = zip(common, self._texts(distinct[common], first[common]), strict=True)
        shown = [(place, text) for place, text in named if text is not None and not looks_personal(text)]
        return [
            Part(text, np.bincount(owners[at == place], minlength=rows.size) > 0)
            for place, text in shown[:most]
        ]

    def _texts(self, keys: Keys, rows: Any) -> list[str | None]:
        if self.codec.bag:
            return list(map(stored_texts(self.model, items_of(self.codec.name)).get, keys.tolist()))
        return value_texts(self.model, self.codec, keys, None if self.numbers is None else self.numbers[rows])

    @property
    def missing(self) -> Flags:
        assert self.keys is not None
        return self.keys == MISSING_KEY

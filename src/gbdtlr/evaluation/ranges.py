"""Cutting numbers into ranges of about equal size, at round values."""

import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Flags, Ints
from gbdtlr.runtime.wording import BLANK, short_amount

_SLACK = 0.35  # how far an edge may move to be round, as a share of the rows of the smaller range beside it


class Edge(NamedTuple):
    value: float
    over: bool = False  # whether the value itself lies below the edge

    def passed(self, numbers: Any) -> Flags:
        """32-bit numbers meet a 32-bit value, so that 0.7 is not under 0.7."""
        value = numbers.dtype.type(self.value)
        return numbers > value if self.over else numbers >= value


class Ranges(NamedTuple):
    """Range n lies between edges n - 1 and n. One more, the last, holds the missing numbers."""

    edges: list[Edge]
    whole: bool  # whether the numbers are integers
    spell: Callable[[float], str] = short_amount

    @classmethod
    def of(cls, numbers: Any, shares: Sequence[float], whole: bool | None = None) -> "Ranges":
        """With edges near these quantiles. A value that spans one gets a range to itself."""
        ordered = np.sort(numbers[np.isfinite(numbers)])
        whole = bool((ordered % 1 == 0).all()) if whole is None else whole
        gaps, edges = np.diff([0, *shares, 1]), set[Edge]()
        for share, gap in zip(shares if len(ordered) else [], np.minimum(gaps[:-1], gaps[1:]), strict=False):
            low, high = (
                float(str(ordered[int((share + side * gap) * len(ordered))])) for side in (-_SLACK, _SLACK)
            )
            if low < high:
                edges.add(Edge(_roundest(low, high)))
            else:
                edges |= {Edge(low), Edge(low, over=True)}
        if whole:  # over 3 is 4 or more
            edges = {Edge(edge.value + edge.over) for edge in edges}
        return cls(sorted(edges), whole)

    @classmethod
    def equal(cls, numbers: Any, count: int, whole: bool | None = None) -> "Ranges":
        return cls.of(numbers, [at / count for at in range(1, count)], whole)

    def places(self, numbers: Any) -> Ints:
        values = np.array([edge.value for edge in self.edges], numbers.dtype)
        over = np.array([edge.over for edge in self.edges], bool)
        places = np.searchsorted(values[~over], numbers, "right") + np.searchsorted(
            values[over], numbers, "left"
        )
        return np.where(np.isnan(numbers), len(self.edges) + 1, places)

    def names(self) -> list[str]:
        return [*itertools.starmap(self.name, itertools.pairwise([None, *self.edges, None])), BLANK]

    def name(self, low: Edge | None, high: Edge | None) -> str:
        """Of the numbers that pass one edge and not the other."""
        spell = self.spell
        if low is None:
            return (
                "any"
                if high is None
                else ("{} or less" if high.over else "under {}").format(spell(high.value))
            )
        if high is None:
            return ("over {}" if low.over else "{} or more").format(spell(low.value))
        if self.whole:
            high = Edge(high.value - 1, over=True)
        if low.value == high.value:
            return spell(low.value)
        return f"{'over ' * low.over}{spell(low.value)} to {'under ' * (not high.over)}{spell(high.value)}"


def _roundest(low: float, high: float) -> float:
    """A number above `low` and up to `high`: a multiple of the largest step of 1, 2 or 5 that has one there."""
    if low < 0 <= high:
        return 0.0
    top = math.floor(math.log10(max(-low, high)))
    for power, step in itertools.product(range(top, top - 17, -1), (5, 2, 1)):
        size = float(f"{step}e{power}") or high - low
        nearest = round((low / 2 + high / 2) / size)
        for count in (nearest, nearest + 1):
            if low < (value := float(f"{count * step}e{power}")) <= high:
                return value
    return high

"""Rules in the user's own columns: segments whose outcome is far from the overall one.

A third of the sample chooses them, by the model's predictions, with a beam search (subgroup discovery). Each
must add to what the earlier ones say. The other rows' labels then check them, and give all their figures.
"""

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy.sparse import csr_array
from scipy.special import rel_entr

from gbdtlr.evaluation.moments import Interval
from gbdtlr.evaluation.slices import LEAST_UNITS, mean_interval
from gbdtlr.evaluation.yardstick import LABEL, ROWS, WEIGHT, prediction_term
from gbdtlr.report.facets import Facet, Part, Sample
from gbdtlr.report.values import literal
from gbdtlr.runtime.arrays import Doubles, Flags, Ints
from gbdtlr.runtime.wording import BLANK, listed

_MOST_RULES, _MOST_CONDITIONS, _MOST_COLUMNS = 8, 3, 12
_MOST_VALUES, _MOST_LISTED = 24, 4  # of a column that are tried; and that one condition may list
_MOST_CHOOSING = 10_000  # rows
_SMALLEST, _LARGEST = 0.015, 0.5  # a rule's share of the rows
_WORTH_A_CONDITION = 1.25  # times the quality without it
_WORTH_A_RULE = 0.02  # of the first one's quality
_WORTH_KEEPING = 1.25  # times as far from the overall mean, in loss, as the rule is without that condition
_EDGES = [0.03, 0.1, 0.25, 0.5, 0.75, 0.9, 0.97]  # quantiles
_TINY = 1e-9

Rule = tuple[int, ...]  # the places of its conditions, each on a column of its own


class Subgroup(msgspec.Struct, frozen=True):
    """Its figures are of the rows that checked it."""

    conditions: list[str]  # all of them hold
    share: float
    rows: int
    actual: float  # the mean label
    actual_interval: Interval
    predicted: float


class Subgroups(msgspec.Struct, frozen=True):
    held: list[Subgroup]  # highest first
    failed: int  # how many more were chosen, but did not clearly differ when checked
    overall: float  # the mean label of all the measured rows
    chosen_on: int  # rows
    checked_on: int


class _Condition(NamedTuple):
    column: int
    text: str
    rows: Flags


def subgroups(sample: Sample, facets: list[Facet], clicks: bool) -> Subgroups:
    """`facets` are the important columns, the most important first."""
    rows, grouped = sample.rows, sample.groups & np.uint64(1) > 0
    lots = np.where(grouped, (sample.groups >> np.uint64(1)).astype(np.int64), np.arange(rows.size))
    choosing = lots % max(3, -(-rows.size // _MOST_CHOOSING)) == 0
    conditions = [
        _Condition(at, *found)
        for at, facet in enumerate(facets[:_MOST_COLUMNS])
        for found in _conditions(facet, choosing)
        if not found[1].all()
    ]
    held, failed, checked = [], 0, sample.moments(~choosing)
    if conditions and choosing.any() and not choosing.all():
        search = _Search(conditions, rows.weight, sample.predicted, choosing, clicks)
        for chosen, above in search.rules():
            found = sample.moments(np.all([conditions[at].rows for at in chosen], axis=0) & ~choosing)
            interval = mean_interval(found, clicks) if found.effective() >= LEAST_UNITS else None
            if not interval or not (interval[0] > sample.mean if above else interval[1] < sample.mean):
                failed += 1
                continue
            actual, predicted = (found.sums[[LABEL, prediction_term(0)]] / found.sums[WEIGHT]).tolist()
            share, texts = (
                float(found.sums[WEIGHT] / checked.sums[WEIGHT]),
                [conditions[at].text for at in chosen],
            )
            held.append(Subgroup(texts, share, round(found.sums[ROWS]), actual, interval, predicted))
    held.sort(key=lambda rule: -rule.actual)
    return Subgroups(held, failed, sample.mean, round(rows.trials[choosing].sum()), round(checked.sums[ROWS]))


def _conditions(facet: Facet, choosing: Flags) -> Iterator[tuple[str, Flags]]:
    """Simplest first, since the first of equals is taken."""
    name, scale, values = facet.codec.name, facet.scale(), facet.values(_MOST_VALUES)
    values = [Part("missing" if text == BLANK else literal(text), rows) for text, rows in values]
    if facet.codec.bag:
        yield from ((f"{name} has {text}", rows) for text, rows in values)
        yield from ((f"{name} lacks {text}", ~rows) for text, rows in values if rows.mean() > _LARGEST)
        return
    if not (scale and facet.codec.clock):
        yield from ((f"{name} is {text}", rows) for text, rows in values)
    if scale:
        for text, rows in scale.parts(_EDGES, spanning=True):
            yield f"{name} is {'missing' if text == BLANK else text}", rows
        return
    yield from ((f"{name} is not {text}", ~rows) for text, rows in values[:_MOST_LISTED])
    predicted = facet.sample.predicted
    values = [part for part in values if (part.rows & choosing).any()]
    values.sort(key=lambda part: predicted[part.rows & choosing].mean())
    for count in range(2, min(_MOST_LISTED, len(values) - 2) + 1):
        for some in (values[:count], values[::-1][:count]):
            texts = listed([part.name for part in some], "or")
            yield f"{name} is {texts}", np.any([part.rows for part in some], axis=0)


class _Search:
    """On the choosing rows."""

    def __init__(
        self, conditions: list[_Condition], weight: Doubles, predicted: Doubles, choosing: Flags, clicks: bool
    ) -> None:
        self._passes = np.array([condition.rows[choosing] for condition in conditions])
        self._summing = csr_array(self._passes, dtype=float)  # BLAS's threads stall on a busy machine
        self._columns, self._clicks = np.array([condition.column for condition in conditions]), clicks
        self._weight, self._predicted = weight[choosing] / weight[choosing].sum(), predicted[choosing]
        self._overall = float(self._weight @ self._predicted)
        self._expected = np.full(len(self._weight), self._overall)  # by a reader of the rules so far

    def rules(self) -> Iterator[tuple[Rule, bool]]:
        """Each with whether its rows lie above the overall mean."""
        first, said = 0.0, set[tuple[frozenset[int], bool]]()
        for _ in range(2 * _MOST_RULES):
            quality, rule = self._best()
            if len(said) == _MOST_RULES or quality <= _WORTH_A_RULE * (first := first or quality):
                return
            rule = self._widened(rule)
            rows, mean = self._rows(rule), self._mean(rule)
            self._expected[rows] += mean - np.average(self._expected[rows], weights=self._weight[rows])
            rule, above = self._pruned(rule), mean > self._overall
            if (gist := (frozenset(self._columns[list(rule)]), above)) not in said:
                said.add(gist)
                yield rule, above

    def _widened(self, rule: Rule) -> Rule:
        """With any range that stops short only to keep the rule's share down taken to its natural end."""
        for place, own in enumerate(rule):
            rivals = np.flatnonzero(self._columns == self._columns[own])
            wider = rivals[(self._passes[rivals] >= self._passes[own]).all(axis=1)]
            mean, options = self._mean(rule), [(*rule[:place], int(at), *rule[place + 1 :]) for at in wider]
            further = [each for each in options if (self._mean(each) - mean) * (mean - self._overall) >= 0]
            rule = max([rule, *further], key=lambda each: self._rows(each).sum())
        return rule

    def _pruned(self, rule: Rule) -> Rule:
        """Without the conditions that only keep it clear of earlier rules."""
        mean = self._mean(rule)
        for shorter in itertools.combinations(rule, len(rule) - 1) if len(rule) > 1 else ():
            other = self._mean(shorter)
            near, far = self._distance(np.array([other, mean]), self._overall)
            alike = (other > self._overall) == (mean > self._overall) and far < _WORTH_KEEPING * near
            if alike and self._weight[self._rows(shorter)].sum() <= _LARGEST:
                return self._pruned(shorter)
        return rule

    def _mean(self, rule: Rule) -> float:
        return float(np.average(self._predicted, weights=self._rows(rule) * self._weight))

    def _rows(self, rule: Rule) -> Any:
        return self._passes[list(rule)].all(axis=0)

    def _best(self) -> tuple[float, Rule]:
        beam, found, top = [Rule()], Rule(), 0.0
        for _ in range(_MOST_CONDITIONS):
            share, quality = self._extended(beam)
            allowed = np.abs(quality) * (share <= _LARGEST)
            start, added = np.unravel_index(np.argmax(allowed), allowed.shape)
            if allowed[start, added] > _WORTH_A_CONDITION * top:
                top, found = float(allowed[start, added]), (*beam[start], int(added))
            if not (beam := [(*beam[start], added) for start, added in self._leaders(quality)]):
                break
        return top, found

    def _extended(self, beam: list[Rule]) -> tuple[Doubles, Doubles]:
        """[beam, conditions]: each rule's share with one more condition, and its quality, signed as its lean is."""
        weights = np.array([self._rows(rule) for rule in beam]) * self._weight
        share, *totals = (
            (self._summing @ (weights * term).T).T for term in (1, self._predicted, self._expected)
        )
        mean, expected = (total / share.clip(_TINY) for total in totals)
        lean = np.sign(mean - self._overall) * (np.sign(mean - self._overall) == np.sign(mean - expected))
        quality = (
            lean * share * np.minimum(self._distance(mean, self._overall), self._distance(mean, expected))
        )
        fresh = [~np.isin(self._columns, self._columns[list(rule)]) for rule in beam]
        return share, quality * (share >= _SMALLEST) * fresh

    def _distance(self, mean: Doubles, other: Any) -> Doubles:
        """The loss that a row would add, if it were given the other mean."""
        if not self._clicks:
            return np.square(mean - other)
        mean, other = (np.clip(rate, _TINY, 1 - _TINY) for rate in (mean, other))
        return rel_entr(mean, other) + rel_entr(1 - mean, 1 - other)

    def _leaders(self, quality: Doubles) -> Iterator[tuple[int, int]]:
        """The best extension by each column, upward and downward."""
        for column in np.unique(self._columns):
            own: Ints = np.flatnonzero(self._columns == column)
            for signed in (quality[:, own], -quality[:, own]):
                start, added = np.unravel_index(np.argmax(signed), signed.shape)
                if signed[start, added] > 0:
                    yield int(start), int(own[added])

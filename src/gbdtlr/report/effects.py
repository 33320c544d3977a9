"""How each important column's values or ranges move the score, beside what actually happened to their rows."""

import itertools
from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np

from gbdtlr.evaluation.ranges import Ranges
from gbdtlr.evaluation.slices import LEAST_UNITS, is_small
from gbdtlr.evaluation.yardstick import LABEL, ROWS, WEIGHT
from gbdtlr.features import store
from gbdtlr.report.contributions import centred, spread
from gbdtlr.report.facets import FEW_VALUES, Facet, Part
from gbdtlr.runtime.arrays import Doubles, sums
from gbdtlr.runtime.wording import BLANK, short_amount

REST, NEW = "(the rest)", "(no history)"
_MOST_COLUMNS = 12
_IMPORTANT = 0.05  # of the first column's importance
_RANGES = [0.03, 0.12, 0.3, 0.5, 0.7, 0.88, 0.97]  # quantiles; a column often acts at its ends
_HISTORY_RANGES = [0.1, 0.3, 0.5, 0.7, 0.9]
_COVERED = 0.5  # the share of the rows that a category's commonest values must have, to speak for it
_TOLD = 1 / 3  # the share of the variance of its contributions that a column's levels should explain
# A column is shown with another if their pairs of levels explain so many times what it does alone.
_CLEARER = 2
_PAIRS = 2  # that are shown, of those that raise the score and of those that lower it
_CODES = 2  # integers are codes if their values explain so many times what their ranges do

Kind = Literal["ranges", "values", "items", "history"]


class Level(msgspec.Struct, frozen=True):
    value: str
    effect: float  # the column's mean contribution on these rows, less that on all the rows
    rows: int
    actual: float  # their mean label
    small: bool


class Effect(msgspec.Struct, frozen=True):
    """Under `history`, there are too many values to name, so they are taken together by their past mean label."""

    column: str
    kind: Kind
    levels: list[Level]
    # If its own levels tell little of its effect: the columns that it is crossed with, and the pairs of a level
    # of each that matter most, highest first.
    depends_on: list[str]
    pairs: list[Level]


def by_importance(facets: dict[str, Facet], parts: dict[str, Doubles]) -> list[Facet]:
    """`parts` has each column's contribution to each row."""
    sizes = {name: spread(parts[name], facets[name].sample.rows.weight) for name in parts}
    least = _IMPORTANT * max(sizes.values(), default=0)
    return [facets[name] for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] > least]


def effects(facets: dict[str, Facet], important: list[Facet], parts: dict[str, Doubles]) -> list[Effect]:
    """Of the first important columns that have two levels or more."""
    found = (_effect(facet, facets, parts) for facet in important)
    return list(itertools.islice((effect for effect in found if len(effect.levels) > 1), _MOST_COLUMNS))


def _effect(facet: Facet, facets: dict[str, Facet], parts: dict[str, Doubles]) -> Effect:
    name, weight = facet.codec.name, facet.sample.rows.weight
    own = centred(parts[name], weight)
    kind, cut = _cut(facet, own)
    levels = [_level(facet, part, own) for part in cut if part.rows.any()]
    if kind in ("values", "items") and facet.codec.clock != "weekday":
        levels.sort(key=lambda level: (level.value == REST, -level.effect))
    alone = _explained(cut, own, weight)
    if kind == "items" or alone >= _TOLD * _variance(own, weight):
        return Effect(name, kind, levels, [], [])
    partners, pairs = _partners(facet), []
    if len(partners) == 1 and partners[0] in parts and kind != "history":
        other = facets[partners[0]]
        pairs = list(_pairs(name, cut, other, centred(parts[other.codec.name], weight)))
    clear = _explained(pairs, own, weight) > _CLEARER * alone
    return Effect(name, kind, levels, partners, _weightiest(facet, pairs, own) if clear else [])


def _level(facet: Facet, part: Part, own: Doubles) -> Level:
    found = facet.sample.moments(part.rows)
    return Level(
        value=part.name,
        effect=float(np.average(own[part.rows], weights=facet.sample.rows.weight[part.rows])),
        rows=round(found.sums[ROWS]),
        actual=float(found.sums[LABEL] / found.sums[WEIGHT]),
        small=is_small(found, facet.model.objective.clicks),
    )


def _pairs(name: str, cut: list[Part], other: Facet, theirs: Doubles) -> Iterator[Part]:
    """A level of each of two columns, where enough rows have both."""
    kind, second = _cut(other, theirs)
    for one, two in itertools.product(cut, second if kind in ("ranges", "values") else []):
        if REST not in (one.name, two.name) and (rows := one.rows & two.rows).sum() >= LEAST_UNITS:
            yield Part(f"{name} is {one.name} and {other.codec.name} is {two.name}", rows)


def _by_effect(cut: list[Part], own: Doubles, weight: Doubles) -> list[Part]:
    """First those that move the most rows furthest."""
    return sorted(cut, key=lambda part: -_explained([part], own, weight))


def _weightiest(facet: Facet, pairs: list[Part], own: Doubles) -> list[Level]:
    weight = facet.sample.rows.weight
    pairs = _by_effect(pairs, own, weight)
    sides = ([part for part in pairs if side * (weight * own)[part.rows].sum() > 0] for side in (1, -1))
    levels = [_level(facet, part, own) for side in sides for part in side[:_PAIRS]]
    return sorted(levels, key=lambda level: -level.effect)


def _variance(own: Doubles, weight: Doubles) -> float:
    """Of a centred contribution, times the rows' weight."""
    return float(np.sum(weight * np.square(own)))


def _explained(cut: list[Part], own: Doubles, weight: Doubles) -> float:
    """The part of `_variance` that lies between the levels."""
    return sum(
        float(np.sum(weight[rows] * own[rows])) ** 2 / weight[rows].sum() for _, rows in cut if rows.any()
    )


def _partners(facet: Facet) -> list[str]:
    """The other columns of its pair with factors, or else of its strongest cross."""
    model, name = facet.model, facet.codec.name
    crosses = sorted(zip(model.summary.gains, model.plan.crosses, strict=True), reverse=True)
    joint = [*model.pairs, *(model.field_columns(field) for _, field in crosses)]
    return next(([other for other in columns if other != name] for columns in joint if name in columns), [])


def _cut(facet: Facet, own: Doubles) -> tuple[Kind, list[Part]]:
    weight = facet.sample.rows.weight
    if facet.codec.bag:  # the commonest words, such as `and`, are seldom those that matter
        return "items", _by_effect(facet.values(), own, weight)[:FEW_VALUES]
    scale, (kind, cut) = facet.scale(), _as_category(facet)
    if not scale:
        return kind, cut
    ranges = list(scale.parts(_RANGES))
    least = max(
        _CODES * _explained(ranges, own, weight), _TOLD * _variance(own, weight) * (kind == "history")
    )
    return (
        (kind, cut) if not facet.codec.clock and _explained(cut, own, weight) > least else ("ranges", ranges)
    )


def _as_category(facet: Facet) -> tuple[Kind, list[Part]]:
    rows, values = facet.sample.rows, facet.values(FEW_VALUES)
    rest = ~np.any([np.zeros(rows.size, bool), *(part.rows for part in values)], axis=0)
    if 1 - np.average(rest, weights=rows.weight) < _COVERED:
        return "history", [] if facet.keys is None else _by_history(facet)
    if facet.codec.clock and (numbers := facet.numbers) is not None:
        values.sort(key=lambda part: numbers[part.rows][0])
    return "values", [*values, Part(REST, rest)]


def _by_history(facet: Facet) -> list[Part]:
    """Ranges of the mean label that each row's value had in training, smoothed as it is for the trees."""
    model, rows, objective = facet.model, facet.sample.rows, facet.model.objective
    assert facet.keys is not None
    baseline, (keys, at) = objective.baseline(), np.unique(facet.keys, return_inverse=True)
    counts = model.counts(model.own_field(facet.codec), keys)
    weight, labels = counts[:, [store.WEIGHT, store.LABELS]].astype(np.float64).T
    known = weight > 0
    if facet.sample.held_out:  # the final model has learned these rows, and their labels must not place them
        own_labels = objective.weight_scale * rows.weight * objective.target(rows.label)
        own = own_labels + (objective.weight_scale * rows.weight - own_labels) * objective.negatives_kept
        left = weight - sums(at, own, len(keys))
        known, weight, labels = left > 1e-4 * weight, left.clip(0), labels - sums(at, own_labels, len(keys))
    mean = (labels + baseline.smoothing * baseline.average) / (weight + baseline.smoothing)
    if objective.clicks:
        mean = 100 * mean / (mean + (1 - mean) / objective.negatives_kept)
    else:
        mean = objective.average + objective.spread * mean
    numbers = np.where(known[at] & ~facet.missing, mean[at], np.nan)
    ranges = Ranges.of(numbers, _HISTORY_RANGES, whole=False)
    ranges = ranges._replace(spell=lambda value: short_amount(value, 4) + "%" * objective.clicks)
    places = ranges.places(numbers)
    parts = [
        Part(name.replace("to under", "to"), places == place)
        for place, name in enumerate(ranges.names()[:-1])
    ]
    return [*parts, Part(NEW, ~known[at] & ~facet.missing), Part(BLANK, facet.missing)]

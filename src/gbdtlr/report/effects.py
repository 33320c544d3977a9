"""How each important column's values or ranges move the score, beside what actually happened to their rows."""

from collections.abc import Iterator
from typing import Literal

import msgspec
import numpy as np

from gbdtlr.evaluation.metrics import LABEL, ROWS, WEIGHT
from gbdtlr.evaluation.ranges import Ranges
from gbdtlr.evaluation.slices import is_small
from gbdtlr.features import store
from gbdtlr.features.plan import item_keys
from gbdtlr.report.contributions import spread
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
    depends_on: list[str]  # the columns that it is crossed with, if its own levels tell little of its effect


def by_importance(facets: dict[str, Facet], parts: dict[str, Doubles]) -> list[Facet]:
    """`parts` has each column's contribution to each row."""
    sizes = {name: spread(parts[name], facets[name].sample.rows.weight) for name in parts}
    least = _IMPORTANT * max(sizes.values(), default=0)
    return [facets[name] for name in sorted(sizes, key=lambda name: -sizes[name]) if sizes[name] > least]


def effects(facets: list[Facet], parts: dict[str, Doubles]) -> Iterator[Effect]:
    """Of the first columns that have two levels or more."""
    wanted = _MOST_COLUMNS
    for facet in facets:
        sample, own = facet.sample, parts[facet.codec.name]
        weight = sample.rows.weight
        own = own - np.average(own, weights=weight)
        kind, cut = _cut(facet, own)
        levels = []
        for name, rows in (part for part in cut if part.rows.any()):
            found, effect = sample.moments(rows), float(np.average(own[rows], weights=weight[rows]))
            actual, small = (
                float(found.sums[LABEL] / found.sums[WEIGHT]),
                is_small(found, facet.model.objective.clicks),
            )
            levels.append(Level(name, effect, round(found.sums[ROWS]), actual, small))
        if kind in ("values", "items") and facet.codec.clock != "weekday":
            levels.sort(key=lambda level: (level.value == REST, -level.effect))
        if len(levels) > 1:
            told = _explained(cut, own, weight) >= _TOLD * float(weight @ np.square(own))
            yield Effect(facet.codec.name, kind, levels, [] if told or kind == "items" else _partners(facet))
            if not (wanted := wanted - 1):
                return


def _explained(cut: list[Part], own: Doubles, weight: Doubles) -> float:
    return sum(float(weight[rows] @ own[rows]) ** 2 / weight[rows].sum() for _, rows in cut if rows.any())


def _partners(facet: Facet) -> list[str]:
    """The other columns of its pair with factors, or else of its strongest cross."""
    model, name = facet.model, facet.codec.name
    crosses = sorted(zip(model.summary.gains, model.plan.crosses, strict=True), reverse=True)
    joint = [*model.pairs, *(model.field_columns(field) for _, field in crosses)]
    return next(([other for other in columns if other != name] for columns in joint if name in columns), [])


def _cut(facet: Facet, own: Doubles) -> tuple[Kind, list[Part]]:
    weight, values = facet.sample.rows.weight, facet.values(FEW_VALUES)
    if facet.codec.bag:
        return "items", values
    rest = ~np.any([np.zeros(len(own), bool), *(part.rows for part in values)], axis=0)
    covered = 1 - np.average(rest, weights=weight) >= _COVERED

    if scale := facet.scale():
        ranges = list(scale.parts(_RANGES))
        if (
            not covered
            or facet.codec.clock
            or _explained(values, own, weight) <= _CODES * _explained(ranges, own, weight)
        ):
            return "ranges", ranges
    if covered:
        if facet.codec.clock and (numbers := facet.numbers) is not None:
            values.sort(key=lambda part: numbers[part.rows][0])
        return "values", [*values, Part(REST, rest)]
    return "history", [] if facet.keys is None else _by_history(facet)


def _by_history(facet: Facet) -> list[Part]:
    """Ranges of the mean label that each row's value had in training, smoothed as it is for the trees."""
    model, rows, objective = facet.model, facet.sample.rows, facet.model.objective
    assert facet.keys is not None
    categories, baseline = model.schema.categories, objective.baseline()
    keys, at = np.unique(facet.keys, return_inverse=True)
    fields = np.full(len(keys), model.plan.own_fields(len(categories))[categories.index(facet.codec)])
    counts = model.store.entries["counts"][model.store.locate(item_keys(fields, keys), fields.astype("u4"))]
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

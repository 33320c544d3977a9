"""What a model has been used to, and how far a new log's columns lie from it."""

from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.times import ORDER
from gbdtlr.features.plan import Plan
from gbdtlr.model.parts import Profile, Spread
from gbdtlr.runtime.arrays import Doubles, Keys, Singles, count_distinct, sums

FEW_VALUES = 64  # a column with more is compared by its bins, or by its unseen share
LEAST_ROWS = 200  # to tell a distribution by
_ROWS = 50_000
_MOST_SWING = 4.0
_PERIODS = (16, 256)  # an update may cover a long stretch of time or a short one


class Compared(NamedTuple):
    """The source by which a column's distribution is compared."""

    name: str
    source: int
    field: int


def compared_sources(schema: Schema, plan: Plan, admitted: np.ndarray) -> list[Compared]:
    """For each column, its values if they are few, or else its coarsest bins."""
    codecs = schema.categories + [schema.numbers[number] for number in plan.binnings["number"]]
    found: dict[str, Compared] = {}
    for source, (codec, field) in enumerate(zip(codecs, plan.own_fields(len(codecs)), strict=True)):
        if not codec.clock and admitted[field] <= FEW_VALUES:
            found.setdefault(codec.name, Compared(codec.name, source, field))
    return list(found.values())


def spread(numbers: Singles) -> Spread | None:
    sizes = np.abs(numbers[np.isfinite(numbers) & (numbers != 0)])
    return Spread(*np.quantile(sizes, [0.05, 0.5, 0.95]).tolist()) if len(sizes) >= LEAST_ROWS // 4 else None


def make_profile(schema: Schema, plan: Plan, sample: Rows) -> Profile:
    """All but the skill. `sample` is in learning order."""
    rows = sample.take(np.arange(0, sample.size, sample.size // _ROWS + 1))
    spreads = {
        codec.name: spread(numbers) for codec, _, numbers in rows.columns(schema) if numbers is not None
    }
    drifts = {}
    if schema.time and rows.size >= 2 * LEAST_ROWS:
        values = plan.source_values(rows)
        sizes = np.zeros(len(plan.fields))
        sizes[plan.own_fields(values.shape[1])] = [count_distinct(column[:5000]) for column in values.T]
        drifts = {
            found.name: _drift(values[:, found.source]) for found in compared_sources(schema, plan, sizes)
        }
    dated = schema.task == "classification" and schema.time and schema.time_format != ORDER
    known = {name: found for name, found in spreads.items() if found}
    return Profile(drifts=drifts, spreads=known, swing=_swing(sample) if dated else 1.0)


def _swing(sample: Rows) -> float:
    """The second largest, beyond sampling error: one day of the log may itself be broken."""
    day = np.unique(sample.time // 86400, return_inverse=True)[1]
    clicks, events = sums(day, sample.weight * sample.label), sums(day, sample.trials * sample.label)
    with np.errstate(all="ignore"):
        strays = np.abs(
            np.log(clicks / sums(day, sample.weight) / np.average(sample.label, weights=sample.weight))
        )
        strays = np.sort(np.nan_to_num(strays - 2 / np.sqrt(events)))
    return float(np.exp(strays[-2]).clip(1, _MOST_SWING)) if len(strays) > 1 else 1.0


def distance(new: Doubles, old: Doubles) -> float:
    """The share of the rows that would have to change their value to make these shares of the values equal."""
    return float(1 - np.minimum(new, old).sum())


def _drift(values: Keys) -> float:
    """The greatest distance of any period from the whole."""
    at = np.unique(values, return_inverse=True)[1]
    shares, found = np.bincount(at) / len(at), 0.0
    for periods in _PERIODS:
        count = min(periods, len(at) // LEAST_ROWS)
        period = np.arange(len(at)) * count // len(at)
        counts = np.bincount(period * len(shares) + at, minlength=count * len(shares)).reshape(count, -1)
        found = max(
            found, 1 - np.minimum(counts / counts.sum(axis=1, keepdims=True), shares).sum(axis=1).min()
        )
    return float(found)

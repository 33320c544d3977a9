"""Choosing, on a sample, how each bag's values are scaled, and how far its items' weights may go."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.features.plan import SCALING, Encoded, Plan
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Records, Singles, count_distinct
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import mixed
from gbdtlr.training.blending import fit_blend
from gbdtlr.training.prequential import prequential

DIRECTION = 0.5  # the power that gives each bag a length of one
_LEAST_STEP = 0.1  # a smaller change of a power is not worth another fit
_DENSE = 10  # rows for each whole value of a bag
_TEMPERING, _TEMPERED_ROWS = (
    5.0,
    100_000,
)  # the factor between the priors that are tried, and the rows for that
_LEAST_SPREAD = 1e-4  # of directions about their centre, so that rounding is not magnified


def choose_scalings(schema: Schema, bags: Bags, powers: Iterable[float]) -> tuple[Records, Singles]:
    """The scalings, which give a typical bag a length of one, and the centres.

    Embeddings often share most of their direction, which says nothing.
    """
    scalings, centres = [], np.zeros(0, np.float32)
    for at, (codec, power) in enumerate(zip(schema.bags, powers, strict=True)):
        own = bags.only([at])
        lengths = _squares(own)[:, 0]
        spread, centre = float(np.mean(lengths[lengths > 0] ** (1 - 2 * power))) if lengths.any() else 1.0, -1
        if codec.bag == "vector":
            vectors, known = own.values.reshape(-1, codec.size), lengths[own.sizes[:, 0] > 0]
            mean = (vectors / np.sqrt(known, where=known > 0, out=np.ones_like(known))[:, None]).sum(axis=0)
            mean /= max(np.count_nonzero(known), 1)
            spread, centre = max(1 - np.square(mean).sum(), _LEAST_SPREAD), len(centres)
            centres = np.append(centres, mean.astype(np.float32))
        scalings.append((power, max(spread, 1e-12) ** -0.5, centre))
    return np.array(scalings, SCALING), centres


def _squares(bags: Bags) -> Doubles:
    """[rows, bags]: the sum of each one's squared values."""
    return bags.sums(np.square(bags.values, dtype=np.float64))


def better_powers(
    schema: Schema, sample: Rows, plan: Plan, encoded: Encoded, objective: Objective
) -> Doubles | None:
    """Whether items add up or are averaged shows in how a bag's effect grows with its size."""
    tuned = np.array([codec.bag != "vector" for codec in schema.bags], bool)
    tuned[list(dense_bags(schema, sample))] = False
    if not tuned.any():
        return None
    margins, parts = prequential(plan, objective, sample, encoded)
    filled = (lengths := _squares(sample.bags)) > 0

    def centred(values: Doubles) -> Doubles:
        return values - filled * values.sum(axis=0) / filled.sum(axis=0).clip(1)

    growth = centred(parts) * centred(np.log(np.where(filled, lengths, 1)))
    inputs = np.column_stack([margins - objective.base, growth])
    slopes = fit_blend(inputs, *objective.net_targets(sample), objective, centred=False).weights[1:]
    steps = np.where(tuned & (np.abs(slopes) > _LEAST_STEP), slopes, 0)
    return (DIRECTION - steps).clip(0, 1) if steps.any() else None


def dense_bags(schema: Schema, sample: Rows) -> dict[int, int]:
    """The bags whose whole values come again and again, as a film's title does, each with its category."""
    wholes = {at: schema.categories.index(codec) for at, codec in enumerate(schema.bags) if codec.category}
    return {
        at: own for at, own in wholes.items() if _DENSE * count_distinct(sample.keys[:, own]) < sample.size
    }


def tempered(schema: Schema, sample: Rows, plan: Plan, encoded: Encoded, objective: Objective) -> Plan:
    """The plan, with the prior of each dense bag's items lowered to what helps with a new whole value.

    The fit cannot tell a film's own effect from that of its title's words. The whole value gets the rest.
    """
    for bag, category in dense_bags(schema, sample).items():
        order = np.argsort(mixed(sample.keys[:_TEMPERED_ROWS, category].copy()), kind="stable")
        rows, own = sample.take(order), replace(encoded, x=encoded.x.take(order))
        field, whole = plan.bag_fields[bag], plan.own_fields(category + 1)[category]
        (label, weight), least, trial = objective.net_targets(rows), np.inf, plan
        for _ in range(4):
            loss = np.sum(weight * objective.loss.losses(label, prequential(trial, objective, rows, own)[0]))
            if loss >= least:
                break
            least, plan, fields = loss, trial, trial.fields.copy()
            fields["prior"][whole] += fields["prior"][field] * (1 - 1 / _TEMPERING)
            fields["prior"][field] /= _TEMPERING
            trial = replace(plan, fields=fields)
    return plan

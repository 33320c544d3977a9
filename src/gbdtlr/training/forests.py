"""Sampling the blocks and growing the forests on that sample."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from gbdtlr.features.plan import CODE, Plan
from gbdtlr.features.terms import POSITION, TRENDS
from gbdtlr.model.parts import Curve, Objective
from gbdtlr.runtime.arrays import Doubles, Ints, Singles, count_distinct
from gbdtlr.runtime.executor import Task, combined
from gbdtlr.training.blending import fit_blend
from gbdtlr.training.blocks import Sample, sample_sizes
from gbdtlr.training.history import Learned
from gbdtlr.training.permutations import permuted_folds
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.grow import Pool, Split, grow
from gbdtlr.trees.leaves import compile_forest, leaves

_LEAST_ROWS = 60  # with fewer, folds are too small to tell a tree from noise
_BLEND_ROWS = 100_000
_LEAST_SHARE = 0.1  # of the position term, through which a missing position must still work
_SURVEY_ROWS = 10_000
_CURVE_POINTS = 20


@dataclass(frozen=True, kw_only=True)
class Grown(Learned):
    sample: Task[Sample]
    folds: Ints  # [blocks]: the forest that leaves each out, or -1
    forests: list[Forest]
    support: Singles  # [leaves]: each one's share of the rows
    curve: Curve


def blend_factors(run: Learned) -> Learned:
    """Weigh the factors against the linear layer."""
    if not run.fitting:
        return run
    blend, gain = run.executor.fetch(_blend, _blend_sample(run), run.plan, run.objective)
    return replace(run, plan=replace(run.plan, blend=blend), factor_gain=gain)


def _blend(sample: Sample, plan: Plan, objective: Objective) -> tuple[Doubles, float]:
    parts = sample.parts(plan)
    alone, blend = (
        fit_blend(inputs, sample.label, sample.weight, objective, offsets=sample.offsets.sum(axis=1))
        for inputs in (parts[:, :1], parts)
    )
    return blend.weights, float(1 - blend.losses.sum() / alone.losses.sum())


def weigh_position(run: Learned) -> Learned:
    """An earlier ranker put better items higher. So where little is known of an item, its position says more."""
    objective = run.objective
    if all(term.direction for term in objective.terms):
        return run
    shares = run.executor.fetch(_position_share, _blend_sample(run), objective), objective.shares[TRENDS]
    return replace(run, objective=msgspec.structs.replace(objective, shares=shares))


def _position_share(sample: Sample, objective: Objective) -> float:
    inputs = np.column_stack([sample.margins, sample.offsets[:, POSITION]])
    fixed = sample.margins + sample.offsets.sum(axis=1)
    extra = fit_blend(inputs, sample.label, sample.weight, objective, centred=False, offsets=fixed).weights[1]
    return max(1 + float(extra), _LEAST_SHARE)


def _blend_sample(run: Learned) -> Task[Sample]:
    """In time order only the later blocks are like a served model's."""
    blocks = range(0 if run.permuted else run.held_from // 2, run.held_from)
    return _draw(run, {at: min(run.blocks[at].rows, _BLEND_ROWS // len(blocks) + 1) for at in blocks})


def _draw(run: Learned, counts: dict[int, int]) -> Task[Sample]:
    """So many rows of each of these blocks."""
    calls = [(run.blocks[at].block, at, count, run.plan, run.objective) for at, count in counts.items()]
    return combined(run.executor, Sample.join, run.executor.submit_each(Sample.draw, calls))


def grow_forests(run: Learned) -> Grown:
    counts = sample_sizes(np.array([stored.rows for stored in run.blocks]), run.recipe.tree_rows)
    sample = _draw(run, dict(enumerate(counts.tolist())))
    folds = (
        permuted_folds(len(counts))
        if run.permuted
        else _assign_folds(counts, run.recipe.forests, run.held_from)
    )
    run.progress("Growing trees", 0, None)
    forests, support, curve = run.executor.fetch(_grow_and_survey, sample, run.permuted, run, folds)
    return Grown(**vars(run), sample=sample, folds=folds, forests=forests, support=support, curve=curve)


def _grow_and_survey(
    sample: Sample, permuted: list[Sample] | None, run: Learned, folds: Ints
) -> tuple[list[Forest], Singles, Curve]:
    forests = _grow(run, sample, permuted, folds)
    return forests, *_survey(run, forests, sample.thinned(_SURVEY_ROWS), folds)


def _assign_folds(sizes: Ints, forests: int, held_from: int) -> Ints:
    """A fold is a run of blocks: rows that are close in time share too much to test each other."""
    folds = (
        (np.cumsum(sizes) - sizes // 2 - 1) * forests // sizes.sum()
        if forests > 1
        else np.full(len(sizes), -1)
    )
    folds[held_from:] = forests - 1
    return folds


def _grow(run: Learned, sample: Sample, permuted: list[Sample] | None, folds: Ints) -> list[Forest]:
    recipe, features = run.recipe, run.plan.features
    least = _LEAST_ROWS if recipe.stop_early else 2 * recipe.forests + 2
    unjudged = recipe.stop_early and count_distinct(folds) < recipe.forests  # a few large groups fill the log
    if len(sample.label) < least or unjudged or not len(features):
        return [Forest.empty(len(features))] * recipe.forests

    means = run.objective.clicks and run.roles.schema.aggregated  # labels between 0 and 1
    return grow(
        *_pooled(run, sample, permuted, folds),
        recipe.lightgbm | {"objective": "cross_entropy" if means else run.objective.loss.value},
        categorical=[] if recipe.ordinal else np.flatnonzero(features["kind"] == CODE).tolist(),
        directions=recipe.directions,
        trees=recipe.trees,
        threads=run.executor.threads,
        tick=lambda trees: run.progress("Growing trees", trees, None if recipe.stop_early else recipe.trees),
    )


def _pooled(
    run: Learned, sample: Sample, permuted: list[Sample] | None, folds: Ints
) -> tuple[Pool, list[Split]]:
    """In a permuted log each forest has rows of its own, and `sample` gives only the voters."""
    recipe, seeing = run.recipe, run.recipe.forests - run.recipe.blind
    parts = [sample]
    if permuted:
        voting = (folds[sample.block] >= seeing) & (sample.block < run.held_from)
        parts = [*(own.blended(run.plan) for own in permuted), sample.take(voting)]
    rows = Sample.join(*(own._replace(features=own.features[:, :0]) for own in parts))
    part = np.repeat(np.arange(len(parts)), [len(own.label) for own in parts])
    open_to_all, splits = rows.block < run.held_from, []
    for fold in range(recipe.forests):
        left_out, blind = (part == len(parts) - 1) & (folds[rows.block] == fold), fold >= seeing
        training = (part == fold if permuted else ~left_out) & (open_to_all | (not blind))
        voters = left_out & open_to_all & (blind and recipe.stop_early)
        splits.append(Split(np.flatnonzero(training), np.flatnonzero(voters)))
    # The bins are chosen on features that owe nothing to the rows held back.
    source = parts[recipe.forests - 1] if permuted else sample
    open_rows = np.flatnonzero(source.block < run.held_from)
    typical = source.features[open_rows[:: len(open_rows) // recipe.bin_rows + 1]]
    x = [own.features for own in parts if len(own.label)]
    return Pool(x, rows.label, rows.weight, _start(run, rows), typical), splits


def _start(run: Learned, rows: Sample) -> Doubles:
    """What the trees add to."""
    return run.objective.base + run.objective.beside_trees(rows.offsets) + run.recipe.start * rows.margins


def _survey(run: Learned, forests: list[Forest], some: Sample, folds: Ints) -> tuple[Singles, Curve]:
    """Each leaf's share of some rows, and their loss by the number of trees."""
    base, loss = run.objective.base, run.objective.loss
    points = np.unique(
        np.linspace(0, max(forest.n_trees for forest in forests), _CURVE_POINTS + 1).astype(int)
    )
    baseline = some.weight * loss.losses(some.label, np.full(len(some.label), base))
    support, losses, totals = [], np.zeros((2, len(points))), np.zeros(2)
    for fold, forest in enumerate(forests):
        columns = leaves(compile_forest(forest), some.features, 1) + forest.leaf_offsets[:-1]
        support.append(np.bincount(columns.ravel(), minlength=len(forest.leaf_values)) / len(columns))
        values, held = forest.leaf_values[columns], folds[some.block] == fold
        margins = _start(run, some)
        for at, trees in enumerate(points):
            margins = margins + values[:, points[max(at - 1, 0)] : trees].sum(axis=1)
            losses[:, at] += np.bincount(held, some.weight * loss.losses(some.label, margins), 2)
        totals += np.bincount(held, baseline, 2)
    curves: list[list[float]] = [
        (part / total).tolist() if total else [] for part, total in zip(losses, totals, strict=True)
    ]
    return np.concatenate(support).astype(np.float32), Curve(points.tolist(), *curves)

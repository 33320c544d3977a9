"""Sampling the blocks and growing the forests on that sample."""

from dataclasses import dataclass, replace

import msgspec
import numpy as np

from gbdtlr.features.plan import CODE
from gbdtlr.features.terms import POSITION, TRENDS
from gbdtlr.model.parts import Curve
from gbdtlr.runtime.arrays import Doubles, Ints, Singles
from gbdtlr.runtime.executor import results
from gbdtlr.training.blending import fit_blend
from gbdtlr.training.blocks import Sample, sample_sizes
from gbdtlr.training.history import Learned
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.grow import Dataset, grow
from gbdtlr.trees.leaves import compile_forest, leaves

_LEAST_ROWS = 60  # with fewer, folds are too small to tell a tree from noise
_BLEND_ROWS = 100_000
_LEAST_SHARE = 0.1  # of the position term, through which a missing position must still work
_SURVEY_ROWS = 10_000
_CURVE_POINTS = 20


@dataclass(frozen=True, kw_only=True)
class Grown(Learned):
    sample: Sample
    folds: Ints  # [blocks]: the forest that leaves each out, or -1
    forests: list[Forest]
    support: Singles  # [leaves]: each one's share of the rows
    curve: Curve


def blend_factors(run: Learned) -> Learned:
    """Weigh the factors against the linear layer."""
    if not run.fitting:
        return run
    sample = _blend_sample(run)
    parts = sample.parts(run.plan)
    alone, blend = (
        fit_blend(inputs, sample.label, sample.weight, run.objective, offsets=sample.offsets.sum(axis=1))
        for inputs in (parts[:, :1], parts)
    )
    plan = replace(run.plan, blend=blend.weights)
    permuted = run.permuted and (run.permuted[0], [own.blended(plan) for own in run.permuted[1]])
    return replace(
        run, plan=plan, permuted=permuted, factor_gain=float(1 - blend.losses.sum() / alone.losses.sum())
    )


def weigh_position(run: Learned) -> Learned:
    """An earlier ranker put better items higher. So where little is known of an item, its position says more."""
    objective = run.objective
    if all(term.direction for term in objective.terms):
        return run
    sample = _blend_sample(run)
    inputs = np.column_stack([sample.margins, sample.offsets[:, POSITION]])
    fixed = sample.margins + sample.offsets.sum(axis=1)
    extra = fit_blend(inputs, sample.label, sample.weight, objective, centred=False, offsets=fixed).weights[1]
    shares = max(1 + float(extra), _LEAST_SHARE), objective.shares[TRENDS]
    return replace(run, objective=msgspec.structs.replace(objective, shares=shares))


def _blend_sample(run: Learned) -> Sample:
    """In time order only the later blocks are like a served model's."""
    blocks = range(0 if run.permuted else run.held_from // 2, run.held_from)
    return _draw(run, {at: min(run.blocks[at].rows, _BLEND_ROWS // len(blocks) + 1) for at in blocks})


def _draw(run: Learned, counts: dict[int, int]) -> Sample:
    """So many rows of each of these blocks."""
    tasks = (
        run.executor.submit(Sample.draw, run.blocks[at].block, at, count, run.plan, run.objective)
        for at, count in counts.items()
    )
    return Sample.join(list(results(run.executor, tasks)))


def grow_forests(run: Learned) -> Grown:
    counts = sample_sizes(np.array([stored.rows for stored in run.blocks]), run.recipe.tree_rows)
    sample = _draw(run, dict(enumerate(counts.tolist())))
    folds = run.permuted[0] if run.permuted else _assign_folds(counts, run.recipe.forests, run.held_from)
    forests = _grow(run, sample, folds)
    support, curve = _survey(run, forests, sample.thinned(_SURVEY_ROWS), folds)
    return Grown(**vars(run), sample=sample, folds=folds, forests=forests, support=support, curve=curve)


def _assign_folds(sizes: Ints, forests: int, held_from: int) -> Ints:
    """A fold is a run of blocks: rows that are close in time share too much to test each other."""
    folds = (
        (np.cumsum(sizes) - sizes // 2 - 1) * forests // sizes.sum()
        if forests > 1
        else np.full(len(sizes), -1)
    )
    folds[held_from:] = forests - 1
    return folds


def _grow(run: Learned, sample: Sample, folds: Ints) -> list[Forest]:
    recipe, features = run.recipe, run.plan.features
    least = _LEAST_ROWS if recipe.stop_early else 2 * recipe.forests + 2
    unjudged = recipe.stop_early and len(np.unique(folds)) < recipe.forests  # a few large groups fill the log
    if len(sample.label) < least or unjudged or not len(features):
        return [Forest.empty(len(features))] * recipe.forests

    def datasets(fold: int) -> tuple[Dataset, Dataset]:
        left_out, blind = folds[sample.block] == fold, fold >= recipe.forests - recipe.blind
        training = run.permuted[1][fold] if run.permuted else sample.take(~left_out)
        training = training.take(training.block < run.held_from) if blind else training
        voters = left_out & (sample.block < run.held_from) & (blind and recipe.stop_early)
        return dataset(training), dataset(sample.take(voters))

    def dataset(rows: Sample) -> Dataset:
        return Dataset(rows.features, rows.label, rows.weight, _start(run, rows))

    means = run.objective.clicks and run.roles.schema.aggregated  # labels between 0 and 1
    return grow(
        datasets,
        recipe.lightgbm | {"objective": "cross_entropy" if means else run.objective.loss.value},
        features=len(features),
        categorical=[] if recipe.ordinal else np.flatnonzero(features["kind"] == CODE).tolist(),
        directions=recipe.directions,
        forests=recipe.forests,
        trees=recipe.trees,
        threads=run.executor.threads,
        tick=lambda trees: run.progress("Growing trees", trees, None if recipe.stop_early else recipe.trees),
    )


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

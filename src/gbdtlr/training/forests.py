"""Sampling the blocks and growing the forests on that sample."""

from typing import NamedTuple

import numpy as np

from gbdtlr.features.history import CODE
from gbdtlr.model.parts import Curve, Layout, Objective
from gbdtlr.runtime.arrays import Doubles, Flags, Ints, Singles
from gbdtlr.runtime.executor import Executor, results
from gbdtlr.training.history import Block, Stored
from gbdtlr.training.options import Progress, Recipe
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.grow import Sample, grow
from gbdtlr.trees.leaves import compile_forest, leaves

_LEAST_ROWS = 60  # with fewer, folds are too small to tell a tree from noise
_SURVEY_ROWS = 10_000
_CURVE_POINTS = 20


class Drawn(NamedTuple):
    """The trees' sample, in learning order."""

    x: Singles  # [rows, features]
    margins: Doubles
    label: Doubles
    weight: Doubles
    block: Ints
    row: Ints  # within its block

    def take(self, rows: Flags | slice) -> "Drawn":
        return Drawn._make(part[rows] for part in self)

    @classmethod
    def join(cls, parts: list["Drawn"]) -> "Drawn":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))


def sample_sizes(sizes: Ints, rows: int) -> Ints:
    """About `rows` rows. Later blocks give more, since their history is more like a served model's."""
    lean = np.linspace(0.2, 1.8, len(sizes))
    return sizes if sizes.sum() <= rows else np.minimum(sizes, np.ceil(lean / lean.sum() * rows).astype(int))


def draw(blocks: list[Stored], layout: Layout, objective: Objective, rows: int, executor: Executor) -> Drawn:
    counts = sample_sizes(np.array([stored.rows for stored in blocks]), rows)
    tasks = (
        executor.submit(draw_block, stored.block, at, counts[at], layout, objective)
        for at, stored in enumerate(blocks)
    )
    return Drawn.join(list(results(executor, tasks)))


def draw_block(block: Block, at: int, count: int, layout: Layout, objective: Objective) -> Drawn:
    chosen = np.arange(count) * block.rows.size // count
    label, weight = objective.targets(block.rows)
    return Drawn(*block.features(layout, chosen), label[chosen], weight[chosen], np.full(count, at), chosen)


def assign_folds(drawn: Drawn, forests: int, held_from: int) -> Ints:
    """[blocks]: the forest that leaves each block out, or -1. The last forest leaves out the held blocks.

    A fold is a run of blocks: rows that are close in time share too much to test each other.
    """
    sizes = np.bincount(drawn.block)
    folds = (
        (np.cumsum(sizes) - sizes // 2 - 1) * forests // sizes.sum()
        if forests > 1
        else np.full(len(sizes), -1)
    )
    folds[held_from:] = forests - 1
    return folds


def grow_forests(
    drawn: Drawn,
    lessons: list[Drawn] | None,
    folds: Ints,
    held_from: int,
    layout: Layout,
    objective: Objective,
    recipe: Recipe,
    threads: int,
    progress: Progress,
) -> list[Forest]:
    """Each trains on its own of `lessons` or, failing those, on the drawn rows outside its fold."""
    least = _LEAST_ROWS if recipe.stop_early else 2 * recipe.forests + 2
    if len(drawn.label) < least or not len(layout.features):
        return [Forest.empty(len(layout.features))] * recipe.forests

    def samples(fold: int) -> tuple[Sample, Sample]:
        left_out = folds[drawn.block] == fold
        own = lessons[fold] if lessons else drawn.take(~left_out)
        judges = drawn.take(left_out & (drawn.block < held_from) & recipe.stop_early)
        return sample(own), sample(judges)

    def sample(rows: Drawn) -> Sample:
        return Sample(rows.x, rows.label, rows.weight, objective.base + recipe.start * rows.margins)

    return grow(
        samples,
        recipe.lightgbm | {"objective": objective.loss.value},
        features=len(layout.features),
        categorical=[] if recipe.classic else np.flatnonzero(layout.features["kind"] == CODE).tolist(),
        forests=recipe.forests,
        trees=recipe.trees,
        threads=threads,
        tick=lambda trees: progress("Growing trees", trees, None if recipe.stop_early else recipe.trees),
    )


def survey(
    forests: list[Forest], drawn: Drawn, folds: Ints, objective: Objective, start: float
) -> tuple[Singles, Curve]:
    """Each leaf's share of the rows, and the loss by number of trees, from a few thousand rows."""
    some = drawn.take(slice(None, None, len(drawn.label) // _SURVEY_ROWS + 1))
    points = np.unique(
        np.linspace(0, max(forest.n_trees for forest in forests), _CURVE_POINTS + 1).astype(int)
    )
    baseline = some.weight * objective.loss.losses(some.label, np.full(len(some.label), objective.base))
    support, losses, totals = [], np.zeros((2, len(points))), np.zeros((2, 1))
    for fold, forest in enumerate(forests):
        columns = leaves(compile_forest(forest), some.x, 1) + forest.leaf_offsets[:-1]
        support.append(np.bincount(columns.ravel(), minlength=len(forest.leaf_values)) / len(columns))
        values, held = forest.leaf_values[columns], folds[some.block] == fold
        margins = objective.base + start * some.margins
        for at, trees in enumerate(points):
            margins = margins + values[:, points[max(at - 1, 0)] : trees].sum(axis=1)
            losses[:, at] += np.bincount(held, some.weight * objective.loss.losses(some.label, margins), 2)
        totals[:, 0] += np.bincount(held, baseline, 2)
    curves: list[list[float]] = [
        (loss / total).tolist() if total else [] for loss, total in zip(losses, totals[:, 0], strict=True)
    ]
    return np.concatenate(support).astype(np.float32), Curve(points.tolist(), *curves)

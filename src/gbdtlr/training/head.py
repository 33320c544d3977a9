"""The regression on the leaves: fitted in batch on the trees' sample, then online on every other row.

A row teaches only the forest that left it out, so leaf weights are learned out of fold.
"""

import dataclasses
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from gbdtlr.linear.batch import Convergence, Problem, solve
from gbdtlr.linear.design import Design
from gbdtlr.linear.online import forget, learn
from gbdtlr.model.parts import Head, Layout, Objective, Scored
from gbdtlr.runtime.arrays import Doubles, Flags, Ints, Singles, Slots
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.training.forests import Drawn
from gbdtlr.training.history import Block
from gbdtlr.training.options import Recipe
from gbdtlr.trees.forest import Forest, offsets
from gbdtlr.trees.leaves import LeafTable, compile_forest, find_leaves, leaves

_BATCH_CELLS = 3_000_000  # rows times trees
_LEAF_PRIOR = 1e-4  # the variance of a leaf's weight about the tree's own value
_INTERCEPT_PRIOR = 0.02
_SCALE_PRIOR = 0.002  # the variance of the margin's weight about 1
_BLEND, _BLEND_PRIOR = 0.6, 0.2  # the trees' say, and its variance
_MOST_GAIN = 1.25
_FIXED, _FREE = 1e-12, 1e8
_CHUNK = 2048  # rows whose features stay in cache until the trees have read them


class Lesson(NamedTuple):
    """What the head is to do with one block."""

    block: Task[Block]
    forest: int  # whose weights learn
    skipped: Ints  # rows that were in the batch fit
    judges: Sequence[int]  # the forests that score the block before it is learned from, if any


class _Leaves(NamedTuple):
    slots: Slots  # [rows, trees]: leaves, numbered across all the forests
    margins: Doubles
    label: Doubles
    weight: Doubles


def batch_rows(drawn: Drawn, forests: list[Forest], held_from: int, recipe: Recipe) -> Flags:
    """Which rows of the sample the batch fit takes."""
    step = 1 if recipe.classic else len(drawn.label) * forests[0].n_trees // _BATCH_CELLS + 1
    return (drawn.block < held_from) & (np.arange(len(drawn.label)) % step == 0)


def fit_head(
    forests: list[Forest],
    drawn: Drawn,
    fold: Ints,
    support: Singles,
    objective: Objective,
    recipe: Recipe,
    threads: int,
) -> tuple[Head, Convergence]:
    """`fold` is each drawn row's forest. Leaf weights are shrunk toward the trees' own values, rescaled."""
    whole, rows = Forest.concatenate(forests), len(drawn.label)
    bounds, count = offsets([forest.n_trees for forest in forests]), len(whole.leaf_values)
    # Three dense columns come first, and a last column that is held at zero pads the smaller forests.
    slots = np.full((rows, np.diff(bounds).max()), 3 + count, np.uint32)
    for at, forest in enumerate(forests):
        own = np.flatnonzero(fold == at)
        found = leaves(compile_forest(forest), drawn.x[own], threads)
        slots[own, : forest.n_trees] = found + (3 + whole.leaf_offsets[bounds[at] : bounds[at + 1]]).astype(
            np.uint32
        )
    values = np.concatenate([np.zeros(3), whole.leaf_values, [0]])
    trees = Design(np.zeros((rows, 0)), slots, len(values), threads).times(values)
    # The third is what the trees would change of the linear layer's answer, so its weight blends the two.
    change = trees + (recipe.start - 1) * drawn.margins
    design = Design(np.column_stack([np.ones(rows), drawn.margins, change]), slots, len(values), threads)
    centre = np.zeros(len(values))
    prior = _FIXED if "leaf-weights" in recipe.without else recipe.C or _LEAF_PRIOR
    priors = np.array([_FREE, _FIXED, _FIXED, prior, _FIXED])
    weight = drawn.weight
    if not (recipe.classic or recipe.revisit):
        # Later rows count for more: their history is nearer to what the model will be scored with.
        weight = weight * (drawn.block + 0.5) / (drawn.block.max() + 1)
    if not recipe.classic:
        centre[1:3], priors[:3] = (
            (1, _BLEND if whole.n_trees else 0),
            (_INTERCEPT_PRIOR, _SCALE_PRIOR, _BLEND_PRIOR),
        )
    groups, learned = np.array([0, 1, 2, *[3] * count, 4]), np.zeros(len(priors), bool)
    problem = Problem(design, drawn.label, weight, objective.base, objective.loss, centre, groups, learned)
    means, variances, _, convergence = solve(
        problem, priors, evidence_rounds=0, tolerance=1e-10 if recipe.classic else 1e-6
    )
    intercept, slope, scale = means[:3].tolist()
    extra = scale * (_averaging_gain(forests, drawn, recipe.start) - 1) if recipe.revisit else 0
    intercept -= extra * float(np.average(change, weights=weight)) if extra else 0
    scale += extra
    slope += scale * (recipe.start - 1)
    weights = means[3:-1] + scale * whole.leaf_values
    head = Head(
        whole,
        bounds,
        weights,
        variances[3:-1],
        support,
        prior,
        intercept,
        slope,
        recipe.start,
    )
    return head, convergence


def _averaging_gain(forests: list[Forest], drawn: Drawn, start: float) -> float:
    """How much more the forests' mean can be trusted than the lone forest that each row was fitted with.

    The fit shrinks a forest by its noise, and averaging removes the part on which they disagree. In a
    log in time order, most of their error is drift, which they share.
    """
    some = drawn.take(slice(None, None, len(drawn.label) // _CHUNK + 1))
    if not forests[0].n_trees:
        return 1.0
    sums = [forest.raw_score(leaves(compile_forest(forest), some.x, 1))[:, 0] for forest in forests]
    changes = np.array(sums) + (start - 1) * some.margins
    return float(min(np.var(changes, axis=1).mean() / (np.var(np.mean(changes, axis=0)) + 1e-12), _MOST_GAIN))


class HeadPass:
    """Learns leaf weights online from blocks, in turn. Their leaves are found in parallel."""

    def __init__(self, head: Head, layout: Layout, objective: Objective, executor: Executor) -> None:
        self._head, self._layout, self._objective, self._executor = head, layout, objective, executor
        self._beliefs = np.column_stack([head.means, head.variances])

    def run(self, lessons: Iterable[Lesson]) -> Iterator[Scored | None]:
        """For each lesson, its block's scores if it has judges."""
        executor, head, layout, objective = self._executor, self._head, self._layout, self._objective
        tables = [executor.submit(_compiled, head.forest, *pair) for pair in pairwise(head.bounds.tolist())]
        terms = objective.base + head.intercept, head.slope, head.start

        def start(lesson: Lesson) -> tuple[Lesson, dict[int, Task[_Leaves]]]:
            needed = dict.fromkeys([lesson.forest, *lesson.judges])
            return lesson, {
                at: executor.submit(_find, lesson.block, lesson.skipped, tables[at], layout, objective)
                for at in needed
            }

        for lesson, found in ahead(executor, map(start, lessons)):
            judges = [found[at] for at in lesson.judges]
            scored = (
                executor.fetch(
                    _judge, lesson.block, self._beliefs, head.forest.leaf_values, terms, objective, *judges
                )
                if judges
                else None
            )
            self._beliefs = executor.fetch(
                _learn, found[lesson.forest], self._beliefs, terms, objective.clicks, head.prior, layout.drift
            )
            yield scored

    def head(self) -> Head:
        return dataclasses.replace(
            self._head, means=self._beliefs[:, 0].copy(), variances=self._beliefs[:, 1].copy()
        )


def _compiled(forest: Forest, first: int, stop: int) -> tuple[LeafTable, Slots]:
    return compile_forest(forest.between(first, stop)), forest.leaf_offsets[first:stop].astype(np.uint32)


def _find(
    block: Block, skipped: Ints, compiled: tuple[LeafTable, Slots], layout: Layout, objective: Objective
) -> _Leaves:
    table, firsts = compiled
    chosen = np.delete(np.arange(block.rows.size), skipped)
    slots, margins = np.empty((len(chosen), len(firsts)), np.uint32), np.empty(len(chosen))
    for start in range(0, len(chosen), _CHUNK):
        part = slice(start, start + _CHUNK)
        x, margins[part] = block.features(layout, chosen[part])
        find_leaves(table, x, slots[part])
        slots[part] += firsts
    label, weight = objective.targets(block.rows)
    return _Leaves(slots, margins, label[chosen], weight[chosen])


def _judge(
    block: Block,
    beliefs: Doubles,
    values: Doubles,
    terms: tuple[float, float, float],
    objective: Objective,
    *found: _Leaves,
) -> Scored:
    (intercept, slope, start), margins = terms, found[0].margins
    designs = [Design(np.zeros((len(margins), 0)), part.slots, len(values)) for part in found]
    ours, trees = (
        np.mean([design.times(weights) for design in designs], axis=0)
        for weights in (beliefs[:, 0].copy(), values.copy())
    )
    logits = [
        intercept + slope * margins + ours,
        objective.base + margins,
        objective.base + start * margins + trees,
    ]
    return Scored(
        block.rows, objective.predictions(np.column_stack(logits)), block.unseen(block.rows.keys.shape[1])
    )


def _learn(
    found: _Leaves,
    beliefs: Doubles,
    terms: tuple[float, float, float],
    clicks: bool,
    prior: float,
    drift: float,
) -> Doubles:
    beliefs = beliefs.copy()
    forget(beliefs, prior, drift * len(found.label))
    learn(beliefs, found.slots, terms[0] + terms[1] * found.margins, found.label, found.weight, clicks)
    return beliefs

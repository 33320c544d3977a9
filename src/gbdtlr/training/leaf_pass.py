"""The pass that learns leaf weights online, in training and in updates alike."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdtlr.features.plan import Plan
from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import Examples, Learner
from gbdtlr.model.measuring import restored
from gbdtlr.model.parts import Head, Objective, Scored
from gbdtlr.model.scoring import Trace, Trees, Weights, count_unseen, descend, predict
from gbdtlr.runtime.arrays import Doubles, Ints, Positions
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.runtime.jit import read_only
from gbdtlr.training.blocks import Block

_CACHED_ROWS = 2048  # whose features stay in cache until the trees have read them


class Step(NamedTuple):
    """What is to be done with one block."""

    block: Task[Block]
    forest: int  # whose weights learn
    skipped: Ints  # rows that were in the batch fit
    scored_by: (
        range | None
    )  # the forests, that one among them, that score the block before it is learned from


class _Found(NamedTuple):
    leaves: Positions  # [rows, trees]
    margins: Doubles
    offsets: Doubles
    label: Doubles
    weight: Doubles


class LeafPass:
    """Learns from blocks in turn. Their leaves are found in parallel."""

    def __init__(self, head: Head, plan: Plan, objective: Objective, executor: Executor) -> None:
        self.head, self._plan, self._objective, self._executor = head, plan, objective, executor

    def learn(self, steps: Iterable[Step]) -> Iterator[Scored | None]:
        """For each step, its block's scores if they were asked for."""
        executor, plan, objective, head = self._executor, self._plan, self._objective, self.head
        learner, intercept = Learner(objective.clicks, plan.drift), objective.base + head.intercept
        trees = functools.cache(functools.partial(executor.submit, Trees.of, plan, objective, head))

        def start(step: Step) -> tuple[Step, slice, Task[_Found]]:
            forests = step.scored_by or range(step.forest, step.forest + 1)
            own = slice(*(head.bounds[step.forest : step.forest + 2] - head.bounds[forests.start]))
            return step, own, executor.submit(_find, step.block, step.skipped, trees(forests), objective)

        for step, own, found in ahead(executor, map(start, steps)):
            scored, beliefs = None, np.column_stack([self.head.means, self.head.variances])
            if step.scored_by:
                weights = Weights.of(objective, self.head, len(step.scored_by))
                scored = executor.fetch(_score, step.block, found, weights, plan, objective)
            beliefs = executor.fetch(
                _learn, found, own, learner, objective, beliefs, head.prior, intercept, head.slope
            )
            self.head = replace(head, means=beliefs[:, 0].copy(), variances=beliefs[:, 1].copy())
            yield scored


def _find(block: Block, skipped: Ints, trees: Trees, objective: Objective) -> _Found:
    chosen, trees = (
        np.delete(np.arange(block.rows.size), skipped),
        trees._replace(features=read_only(trees.features), blend=read_only(trees.blend)),
    )
    leaves, margins = np.empty((len(chosen), len(trees.first_leaves)), np.uint32), np.empty(len(chosen))
    room, offsets = Trace.room(trees, _CACHED_ROWS), np.empty((len(chosen), 2))
    for start in range(0, len(chosen), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        trace = room._replace(margins=margins[part], offsets=offsets[part], leaves=leaves[part])
        descend(trees, *block.inputs(chosen[part]), trace)
    label, weight = objective.targets(block.rows)
    return _Found(leaves, margins, offsets, label[chosen], weight[chosen])


def _score(block: Block, found: _Found, weights: Weights, plan: Plan, objective: Objective) -> Scored:
    predictions, unseen = np.empty((block.rows.size, 3)), np.zeros(block.rows.keys.shape[1], np.int64)
    predict(weights, found.margins, found.offsets, found.leaves, predictions)
    count_unseen(read_only(plan.fields), read_only(block.entries["counts"]), block.x.indices, unseen)
    return Scored(restored(block.rows, objective.negatives_kept), predictions, unseen)


def _learn(
    found: _Found,
    own: slice,
    learner: Learner,
    objective: Objective,
    beliefs: Doubles,
    prior: float,
    intercept: float,
    slope: float,
) -> Doubles:
    x = Sparse.one_hot(np.ascontiguousarray(found.leaves[:, own]))
    fixed = intercept + slope * found.margins + objective.beside_trees(found.offsets)
    return learner.learn(beliefs, prior, Examples(x, fixed, found.label, found.weight))

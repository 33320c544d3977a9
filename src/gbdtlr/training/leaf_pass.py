"""The pass that learns leaf weights online, in training and in updates alike."""

import functools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdtlr.features.plan import Plan
from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import MEAN, VARIANCE, Examples, Learner
from gbdtlr.model.measuring import restored
from gbdtlr.model.parts import Head, Objective, Scored
from gbdtlr.model.scoring import Trace, Trees, Weights, count_unseen, descend, predict
from gbdtlr.runtime.arrays import Doubles, Ints, Positions
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.runtime.jit import read_only
from gbdtlr.training.blocks import Block, waves

_CACHED_ROWS = 2048  # whose features stay in cache until the trees have read them


class Step(NamedTuple):
    """What is to be done with one block."""

    block: Task[Block]
    forest: int  # whose weights learn
    skipped: Ints  # rows that were in the batch fit


class _Found(NamedTuple):
    leaves: Positions  # [rows, trees]
    margins: Doubles
    offsets: Doubles


class _Learned(NamedTuple):
    beliefs: Doubles  # [leaves, 2]
    rows: int = 0  # that have just been learned from


class _Stack(NamedTuple):
    """What stays the same through the pass."""

    head: Head
    plan: Plan
    objective: Objective

    @property
    def learner(self) -> Learner:
        return Learner(self.objective.clicks, self.plan.drift)

    def beliefs(self) -> _Learned:
        return _Learned(np.column_stack([self.head.means, self.head.variances]))

    def trees(self, forests: range) -> Trees:
        return Trees.of(self.plan, self.objective, self.head, forests)


class LeafPass:
    """Blocks find their leaves in parallel, and learn a wave at a time."""

    def __init__(self, head: Head, plan: Plan, objective: Objective, executor: Executor) -> None:
        self._start, self._executor = head, executor
        self._stack = executor.now(_Stack, head, plan, objective)  # so that it is sent once
        self._beliefs = executor.now(_Stack.beliefs, self._stack)
        self._trees = functools.cache(functools.partial(executor.now, _Stack.trees, self._stack))

    def learn(self, steps: Iterable[Step], count: int) -> Iterator[Step]:
        """Each of that many steps, just before it is learned from."""
        executor = self._executor

        def start(step: Step) -> tuple[Step, Task[Examples]]:
            trees = self._trees(range(step.forest, step.forest + 1))
            return step, executor.submit(_examples, step.block, step.skipped, trees, self._stack)

        for wave in waves(ahead(executor, map(start, steps)), count):
            yield from (step for step, _ in wave)
            executor.wait(before := self._beliefs)  # or a cluster would be handed the whole log at once
            learned = executor.now_each(_learn, [(own, before, self._stack) for _, own in wave])
            self._beliefs = executor.now(_merge, before, self._stack, *learned) if wave[1:] else learned[0]
            del wave  # or it would be held beside the next

    def score(self, block: Task[Block], forests: range, stride: int = 1) -> Task[Scored]:
        """Every so many of a block's rows, by some forests with the weights that they have now."""
        return self._executor.submit(
            _score, block, self._trees(forests), self._beliefs, self._stack, len(forests), stride
        )

    def head(self) -> Head:
        return _with_beliefs(self._start, self._beliefs.result())


def _find(block: Block, chosen: Ints, trees: Trees) -> _Found:
    trees = trees._replace(features=read_only(trees.features), blend=read_only(trees.blend))
    leaves, margins = np.empty((len(chosen), len(trees.first_leaves)), np.uint32), np.empty(len(chosen))
    room, offsets = Trace.room(trees, _CACHED_ROWS), np.empty((len(chosen), 2))
    for start in range(0, len(chosen), _CACHED_ROWS):
        part = slice(start, start + _CACHED_ROWS)
        trace = room._replace(margins=margins[part], offsets=offsets[part], leaves=leaves[part])
        descend(trees, *block.inputs(chosen[part]), trace)
    return _Found(leaves, margins, offsets)


def _examples(block: Block, skipped: Ints, trees: Trees, stack: _Stack) -> Examples:
    head, _, objective = stack
    found = _find(block, chosen := np.delete(np.arange(block.rows.size), skipped), trees)
    fixed = (
        objective.base + head.intercept + head.slope * found.margins + objective.beside_trees(found.offsets)
    )
    label, weight = objective.targets(block.rows)
    return Examples(Sparse.one_hot(found.leaves), fixed, label[chosen], weight[chosen])


def _learn(examples: Examples, before: _Learned, stack: _Stack) -> _Learned:
    return _Learned(stack.learner.learn(before.beliefs, stack.head.prior, examples), len(examples.label))


def _merge(before: _Learned, stack: _Stack, *learned: _Learned) -> _Learned:
    beliefs = learned[0].beliefs
    for after, rows in learned[1:]:
        beliefs = stack.learner.merge(beliefs, before.beliefs, after, stack.head.prior, rows)
    return _Learned(beliefs, sum(rows for _, rows in learned))


def _score(block: Block, trees: Trees, learned: _Learned, stack: _Stack, forests: int, stride: int) -> Scored:
    head, plan, objective = stack
    chosen = np.arange(0, block.rows.size, stride)
    found, rows = _find(block, chosen, trees), block.rows.take(chosen)
    predictions, unseen = np.empty((rows.size, 3)), np.zeros(rows.keys.shape[1], np.int64)
    weights = Weights.of(objective, _with_beliefs(head, learned), forests)
    predict(weights, found.margins, found.offsets, found.leaves, predictions)
    count_unseen(read_only(plan.fields), read_only(block.entries["counts"]), block.x.indices[chosen], unseen)
    return Scored(restored(rows, objective.negatives_kept), predictions, unseen)


def _with_beliefs(head: Head, learned: _Learned) -> Head:
    beliefs = learned.beliefs
    return replace(head, means=beliefs[:, MEAN].copy(), variances=beliefs[:, VARIANCE].copy())

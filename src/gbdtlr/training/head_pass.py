"""The pass that learns leaf weights online, in training and in updates alike."""

import dataclasses
import functools
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from gbdtlr.linear.design import Design
from gbdtlr.linear.online import forget, learn
from gbdtlr.model.parts import Head, Layout, Objective, Scored
from gbdtlr.runtime.arrays import Doubles, Ints, Slots
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.training.history import Block
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.leaves import LeafTable, compile_forest, find_leaves

_CHUNK = 2048  # rows whose features stay in cache until the trees have read them


class Lesson(NamedTuple):
    """What the head is to do with one block."""

    block: Task[Block]
    forest: int  # whose weights learn
    skipped: Ints  # rows that were in the batch fit
    judges: range | None  # the forests, that one among them, that score the block before it is learned from


class _Leaves(NamedTuple):
    slots: Slots  # [rows, trees]: leaves, numbered across all the forests
    margins: Doubles
    label: Doubles
    weight: Doubles


class _Terms(NamedTuple):
    """What stays fixed through the pass."""

    objective: Objective
    intercept: float  # with the average's log odds
    slope: float
    start: float
    prior: float
    drift: float


class HeadPass:
    """Learns from blocks in turn. Their leaves are found in parallel."""

    def __init__(self, head: Head, layout: Layout, objective: Objective, executor: Executor) -> None:
        self._head, self._layout, self._executor = head, layout, executor
        self._terms = _Terms(
            objective, objective.base + head.intercept, head.slope, head.start, head.prior, layout.drift
        )
        self._beliefs = np.column_stack([head.means, head.variances])

    def run(self, lessons: Iterable[Lesson]) -> Iterator[Scored | None]:
        """For each lesson, its block's scores if it has judges."""
        executor, forest, terms, bounds = (
            self._executor,
            self._head.forest,
            self._terms,
            self._head.bounds.tolist(),
        )

        @functools.cache
        def compiled(forests: range) -> Task[tuple[LeafTable, Slots]]:
            return executor.submit(_compiled, forest, bounds[forests.start], bounds[forests.stop])

        def start(lesson: Lesson) -> tuple[Lesson, slice, Task[_Leaves]]:
            forests = lesson.judges or range(lesson.forest, lesson.forest + 1)
            own = slice(*(bounds[lesson.forest + end] - bounds[forests.start] for end in (0, 1)))
            return (
                lesson,
                own,
                executor.submit(
                    _find, lesson.block, lesson.skipped, compiled(forests), self._layout, terms.objective
                ),
            )

        for lesson, own, found in ahead(executor, map(start, lessons)):
            scored = None
            if lesson.judges:
                weights = np.stack([self._beliefs[:, 0], forest.leaf_values]) / len(lesson.judges)
                scored = executor.fetch(_judge, lesson.block, found, weights, terms)
            self._beliefs = executor.fetch(_learn, found, own, self._beliefs, terms)
            yield scored

    def head(self) -> Head:
        means, variances = self._beliefs.T.copy()
        return dataclasses.replace(self._head, means=means, variances=variances)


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


def _judge(block: Block, found: _Leaves, weights: Doubles, terms: _Terms) -> Scored:
    """`weights` is [2, leaves]: in GBDT+LR, and in the trees alone."""
    margins, base = found.margins, terms.objective.base
    ours, trees = map(Design(np.zeros((len(margins), 0)), found.slots, weights.shape[1]).times, weights)
    logits = [
        terms.intercept + terms.slope * margins + ours,
        base + margins,
        base + terms.start * margins + trees,
    ]
    predictions = terms.objective.predictions(np.column_stack(logits))
    return Scored(block.rows, predictions, block.unseen(block.rows.keys.shape[1]))


def _learn(found: _Leaves, own: slice, beliefs: Doubles, terms: _Terms) -> Doubles:
    beliefs, slots = beliefs.copy(), np.ascontiguousarray(found.slots[:, own])
    forget(beliefs, terms.prior, terms.drift * len(slots))
    learn(
        beliefs,
        slots,
        terms.intercept + terms.slope * found.margins,
        found.label,
        found.weight,
        terms.objective.clicks,
    )
    return beliefs

"""The history of a small log whose rows have no order in time, learned in several orders.

Each order starts at another block. Each forest gets an order of its own, so that their errors differ.
It must also be validated in that order: in another, two rows could each be in the other's history, and
the chance likeness of their labels would pass for skill.

Counts of rows hold no labels, so they take in all the other rows, as they will for a row to be scored.
The weights that are saved are the mean over the orders: one pass leans on its last rows, enough to put
calibration out by 3%.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from gbdtlr.factors.table import NO_FACTORS
from gbdtlr.features.store import LABELS, ROWS, WEIGHT, Entries, Store, put, take
from gbdtlr.linear.learner import Learner
from gbdtlr.runtime.arrays import Ints, Singles
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.training.blocks import Block, Sample, Stored, sample_sizes
from gbdtlr.training.factor_pass import cross_fitted
from gbdtlr.training.history import HistoryPass, Learned, Prepared, block, first_store, learn_block, ratings
from gbdtlr.training.planning import Planned

# For the order that starts at each fold, the fold that its forest leaves out. One that comes early leaves
# the forest rows with more history, but the last fold gives the printed figures, and so it comes last.
_LEFT_OUT = (3, 2, 0, 1)


def learn_permuted(run: Planned) -> Learned:
    history, prepared = HistoryPass(run.plan, run.objective, run.executor, first_store(run)), []
    for task in history.prepare(run.ordered, run.edges, run.roles.schema):
        prepared.append(task.result())
        positions = history.admit(task)[0]
        history.store.entries["counts"][positions] += prepared[-1].counts
        run.progress("Learning history", len(prepared), len(run.edges) - 1)
    counted, count, forests = history.store.frozen(), len(prepared), len(_LEFT_OUT)
    sizes, folds = np.array([part.rows.size for part in prepared]), np.arange(count) * forests // count
    factors, margins = NO_FACTORS, [np.zeros((size, 0), np.float32) for size in sizes]
    if run.fitting:
        run.progress("Learning factors", 0, None)
        rated = [ratings(part, run.plan, run.objective) for part in prepared]
        factors, margins = cross_fitted(rated, run.held_from, run.fitting, run.executor.threads)
    passes = _Passes(run, prepared, counted, margins)
    beliefs, samples, left_out = {}, {}, {}

    def work(turn: int, _: int) -> None:
        start, between = divmod(turn, 2)  # an order that starts between two folds only adds to the mean
        fold, first = _LEFT_OUT[start], np.searchsorted(folds, start) + between * count // (2 * forests)
        order, entries, drawn = np.roll(np.arange(count), -first), passes.start(), []
        if not between and fold >= forests - run.recipe.blind:  # nor may the rows held back be in its history
            order = order[np.argsort(order >= run.held_from, kind="stable")]
        wanted = sample_sizes(sizes[order], run.recipe.tree_rows)
        for at, rows, found in zip(order.tolist(), wanted, passes.learn(order, entries), strict=True):
            if not between and folds[at] == fold:
                left_out[at] = found
            elif not between:
                drawn.append(Sample.draw(found, at, rows, run.plan, run.objective))
        beliefs[turn] = entries["beliefs"]
        if not between:
            samples[fold] = Sample.join(drawn)

    over_ranges(work, 2 * forests, 1, run.executor.threads)
    merged = Learner.merge([beliefs[turn] for turn in sorted(beliefs)])
    return Learned(
        **vars(run),
        store=replace(counted, entries=counted.entries | {"beliefs": merged}),
        factors=factors,
        blocks=[Stored(run.executor.keep(Block, *left_out[at]), size) for at, size in enumerate(sizes)],
        permuted=(folds, [samples[fold] for fold in range(forests)]),
    )


class _Passes:
    """The history pass, in memory, over a store that already has the log's keys and counts."""

    def __init__(
        self, run: Planned, prepared: list[Prepared], counted: Store, factors: list[Singles]
    ) -> None:
        self._factors = factors
        self._run, self._prepared, self._counted = run, prepared, counted
        self._positions = [counted.locate(part.encoded.keys, part.encoded.fields) for part in prepared]
        # A row does not count itself, nor the rest of its group, which lies in its block.
        self._own = [part.counts[:, ROWS].copy() if run.ordered.grouped else 1 for part in prepared]
        for part in prepared:
            part.counts[:, ROWS] = 0

    def start(self) -> Entries:
        entries = {name: array.copy() for name, array in self._counted.entries.items()}
        entries["counts"][:, [WEIGHT, LABELS]] = 0
        return entries

    def learn(self, order: Ints, entries: Entries) -> Iterator[Block]:
        run, blanks = self._run, np.arange(len(self._run.plan.fields), dtype=np.uint32)
        for at in order.tolist():
            before = take(entries, self._positions[at])
            put(
                entries, self._positions[at], learn_block(self._prepared[at], before, run.plan, run.objective)
            )
            put(entries, blanks, take(self._counted.entries, blanks))  # evicted keys have written to them
            before["counts"][:, ROWS] = np.maximum(before["counts"][:, ROWS] - self._own[at], 0)
            yield block(self._prepared[at], before, self._factors[at], at >= run.held_from)

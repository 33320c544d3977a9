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
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.factors.table import NO_FACTORS
from gbdtlr.features.store import LABELS, ROWS, WEIGHT, Entries, GrowingStore, Store, put, take
from gbdtlr.runtime.arrays import Ints, Singles
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.training.blocks import Block, Sample, Stored, sample_sizes
from gbdtlr.training.factor_pass import cross_fitted
from gbdtlr.training.history import Learned, Prepared, first_store, prepare_blocks
from gbdtlr.training.keeper import Known
from gbdtlr.training.planning import Planned

# For the order that starts at each fold, the fold that its forest leaves out. One that comes early leaves
# the forest rows with more history, but the last fold gives the printed figures, and so it comes last.
_LEFT_OUT = (3, 2, 0, 1)


class _Permuted(NamedTuple):
    store: Store
    factors: Store
    blocks: list[Block]  # each as it stood in the order of the forest that leaves it out
    sizes: list[int]
    samples: list[Sample]


def permuted_folds(blocks: int) -> Ints:
    """The forest that leaves out each block."""
    return np.arange(blocks) * len(_LEFT_OUT) // blocks


def learn_permuted(run: Planned) -> Learned:
    """Such a log fits in memory, so one machine does it all."""
    executor, prepared = run.executor, []
    for task in prepare_blocks(run):
        prepared.append(task)
        run.progress("Learning history", len(prepared), len(run.edges) - 1)
    whole = executor.now(_learn, run, *prepared)
    store, factors, sizes, samples = (
        executor.now(_part, whole, name) for name in ("store", "factors", "sizes", "samples")
    )
    blocks = [Stored(executor.keep(_block, whole, at), size) for at, size in enumerate(sizes.result())]
    return Learned(**vars(run), store=store, factors=factors, blocks=blocks, permuted=samples)


def _part(whole: _Permuted, name: str) -> Any:
    return getattr(whole, name)


def _block(whole: _Permuted, at: int) -> Block:
    return whole.blocks[at]


def _learn(run: Planned, *prepared: Prepared) -> _Permuted:
    count, forests = len(prepared), len(_LEFT_OUT)
    sizes, folds = np.array([part.rows.size for part in prepared]), permuted_folds(count)
    factors, margins = NO_FACTORS, [np.zeros((size, 0), np.float32) for size in sizes]
    if run.fitting:
        run.progress("Learning factors", 0, None)
        rated = [part.request.ratings for part in prepared]
        factors, margins = cross_fitted(rated, run.held_from, run.fitting, run.executor.threads)
    passes = _Passes(run, prepared, margins)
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
            samples[fold] = Sample.join(*drawn)

    over_ranges(work, 2 * forests, 1, run.executor.threads)
    mean = np.mean([beliefs[turn] for turn in sorted(beliefs)], axis=0)
    return _Permuted(
        replace(passes.counted, entries=passes.counted.entries | {"beliefs": mean}),
        factors,
        [left_out[at] for at in range(count)],
        sizes.tolist(),
        [samples[fold] for fold in range(forests)],
    )


class _Passes:
    """The history pass, in memory, over a store that already has the log's keys and counts."""

    def __init__(self, run: Planned, prepared: tuple[Prepared, ...], factors: list[Singles]) -> None:
        self._run, self._prepared, self._factors = run, prepared, factors
        store = GrowingStore(first_store(run))
        for _, _, request in prepared:
            store.evict()
            positions = store.admit(request.keys, request.fields)
            store.entries["counts"][positions] += request.counts
        self.counted = store.frozen()
        self._positions = [self.counted.locate(request.keys, request.fields) for _, _, request in prepared]

    def start(self) -> Entries:
        entries = {name: array.copy() for name, array in self.counted.entries.items()}
        entries["counts"][:, [WEIGHT, LABELS]] = 0
        return entries

    def learn(self, order: Ints, entries: Entries) -> Iterator[Block]:
        run, blanks = self._run, np.arange(len(self._run.plan.fields), dtype=np.uint32)
        for at in order.tolist():
            part, known = self._prepared[at], Known(take(entries, self._positions[at]), self._factors[at])
            before, counts = known.entries["counts"], known.entries["counts"] + part.request.counts
            counts[:, ROWS] = before[:, ROWS]
            put(
                entries,
                self._positions[at],
                {"counts": counts, "beliefs": part.learn(known, run.plan, run.objective)},
            )
            put(entries, blanks, take(self.counted.entries, blanks))  # evicted keys have written to them
            # A row does not count itself, nor the rest of its group, which lies in its block.
            own = part.request.counts[:, ROWS] if run.ordered.grouped else 1
            before[:, ROWS] = np.maximum(before[:, ROWS] - own, 0)
            yield part.block(known)

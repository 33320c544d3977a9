"""Turning copies into weights, and counts into the independent rows that they stand for."""

from dataclasses import dataclass

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.training.order import TIES, Run, shared_ties
from gbdtlr.training.repeats import Repeats, Sets, by_label

_DEALT_ROWS = 400_000  # counts are dealt out in full up to here, and in larger parts past it
_LEAST_SPLITS, _MOST_SPLITS = 3, 18  # a count goes into up to 2 ** splits parts


def choose_splits(counts: Doubles, share: float) -> tuple[int, float]:
    """For a sample of a log's counts: how often to halve them, and about how many rows that gives."""
    sizes = {
        splits: np.minimum(counts, 2**splits).sum() / share
        for splits in range(_LEAST_SPLITS, _MOST_SPLITS + 1)
    }
    splits = max((splits for splits, rows in sizes.items() if rows <= _DEALT_ROWS), default=_LEAST_SPLITS)
    return splits, float(sizes[splits])


@dataclass(frozen=True)
class Dealer:
    """Its methods are changes for `Ordered.remade`."""

    read: Schema  # of the log's rows
    used: Schema  # the columns that tell cells apart
    repeats: Repeats
    seed: int
    splits: int = 0

    def by_cell(self, run: Run, _: int) -> tuple[Rows, Ints]:
        """Bring each cell's rows together, as the next two need."""
        return run.rows, shared_ties(self._sets(run).cells, self.seed)

    def collapse(self, run: Run, block: int) -> tuple[Rows, Ints]:
        """A set of copies becomes one row, with their weight."""
        sets, first = self._sets(run).merged()
        unit, largest = (by_label(sets.label, pair) for pair in (self.repeats.units, self.repeats.largest))
        parts = np.where(sets.rows <= largest, 1, np.ceil(sets.rows / unit)).astype(np.int64)
        together = sets.cell_sums(sets.rows > largest) == 0
        ties = np.where(
            np.repeat(together, parts),
            np.repeat(shared_ties(sets.cells, self.seed), parts),
            self._random(block).integers(TIES, size=parts.sum()),
        )
        weight = np.repeat(sets.weight / parts, parts)
        return run.rows.take(np.repeat(first, parts))._replace(weight=weight), ties

    def deal_weights(self, run: Run, block: int) -> tuple[Rows, Ints]:
        sets, first = self._sets(run).merged()
        counts = np.maximum(np.rint(sets.weight / by_label(sets.label, self.repeats.units)), 1)
        if self.used.task == "regression":
            return self._deal(
                run.rows.take(first), np.column_stack([counts, 0 * counts]), self.repeats.units, block
            )
        chosen = np.unique(sets.cells, return_index=True)[1]
        pairs = np.column_stack([sets.cell_sums(counts * (sets.label == label))[chosen] for label in (0, 1)])
        return self._deal(run.rows.take(first[chosen]), pairs, self.repeats.units, block)

    def deal_trials(self, run: Run, block: int) -> tuple[Rows, Ints]:
        rows = run.rows
        clicks = np.rint(rows.label * rows.trials)
        return self._deal(
            rows, np.column_stack([rows.trials - clicks, clicks]), (rows.weight / rows.trials)[:, None], block
        )

    def _deal(self, rows: Rows, counts: Doubles, units: object, block: int) -> tuple[Rows, Ints]:
        """`counts` is [rows, 2], without a click and with one, and `units` are the weights of single rows."""
        random, small = self._random(block), counts.sum(axis=1) <= 2**self.splits
        owners, parts = np.flatnonzero(~small), counts[~small].astype(np.int64)
        for _ in range(self.splits):  # each row falls on either side by itself, as independent rows would
            half = random.binomial(parts, 0.5)
            owners, parts = np.tile(owners, 2), np.concatenate([half, parts - half])
            owners, parts = owners[parts.any(axis=1)], parts[parts.any(axis=1)]
        singles, label = np.divmod(
            np.repeat(np.arange(counts.size), (counts * small[:, None]).astype(np.int64).ravel()), 2
        )
        owners, parts = np.append(owners, singles), np.concatenate([parts, np.eye(2, dtype=np.int64)[label]])
        weights, dealt = parts * np.broadcast_to(np.array(units), counts.shape)[owners], rows.take(owners)
        if self.used.task == "classification":
            dealt = dealt._replace(label=weights[:, 1] / weights.sum(axis=1))
        dealt = dealt._replace(weight=weights.sum(axis=1), trials=parts.sum(axis=1).astype(float))
        return dealt, random.integers(TIES, size=dealt.size)

    def _sets(self, run: Run) -> Sets:
        return Sets.of(run.rows.narrowed(self.read, self.used))

    def _random(self, block: int) -> np.random.Generator:
        return np.random.default_rng([self.seed, block])

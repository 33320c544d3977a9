"""Learning the factors, so that each row gets a margin from vectors that never saw its label.

Rows with no order in time are scored by fits on the other folds. Otherwise they are scored in turn and
learned online, and the vectors are fitted afresh to all the rows so far whenever those have doubled.
"""

from collections.abc import Sequence

import numpy as np

from gbdtlr.factors import table
from gbdtlr.factors.fit import MOST_VALUES, Ratings, fit_pair
from gbdtlr.factors.priors import Fitting
from gbdtlr.features.plan import Plan
from gbdtlr.features.store import GrowingStore, Store
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Singles
from gbdtlr.runtime.threads import over_ranges

_FOLDS = 4  # more would cost more time, and fewer would understate the fit to all the rows
_REFITS = 4  # before the rows that are held back
_MOST_CELLS = 40_000_000  # rows times paired columns that are kept for refits; past that, learning is online
_LAST_REFIT = 1.05  # the rows must have grown by this much since the one before


def fit_store(parts: Sequence[Ratings], fitting: Fitting, threads: int) -> Store:
    keys, label, weight = map(np.concatenate, zip(*parts, strict=True))
    pairs = (Ratings(keys[:, at : at + 2], label, weight) for at in range(0, keys.shape[1], 2))
    return table.stored([side for pair in pairs for side in fit_pair(pair, fitting, threads)])


class FactorPass:
    """Goes through blocks in turn. Given a `fitting`, it starts from nothing and refits."""

    def __init__(
        self,
        plan: Plan,
        objective: Objective,
        start: Store,
        fitting: Fitting | None = None,
        held_from: int = 0,
        threads: int = 1,
    ) -> None:
        self._plan, self._objective, self._fitting, self._threads = plan, objective, fitting, threads
        self._store = GrowingStore(start, table.MAX_VECTORS) if len(start.admitted) else None
        self._refits = {-(-held_from // 2**step) for step in range(_REFITS)}
        self._seen, self._fitted = list[Ratings](), 0

    def learn(self, ratings: Ratings) -> Singles:
        """A block's margins."""
        if len(self._seen) in self._refits - {0} or self._is_full():
            self._refit()
        self._seen += [ratings] * bool(self._fitting)
        if self._store is None:
            return np.zeros((len(ratings.keys), ratings.keys.shape[1] // 2), np.float32)
        return table.learn(
            self._store, *ratings, self._objective.base, self._objective.clicks, self._plan.drift
        )

    def finished(self) -> Store:
        if sum(len(part.keys) for part in self._seen) > _LAST_REFIT * self._fitted:
            self._refit()
        return self._store.frozen() if self._store else table.NO_FACTORS

    def _is_full(self) -> bool:
        return sum(part.keys.size for part in self._seen) > _MOST_CELLS

    def _refit(self) -> None:
        if not self._fitting:
            return
        fitted = fit_store(self._seen, self._fitting, self._threads)
        self._store = GrowingStore(fitted, table.MAX_VECTORS)
        self._fitted = sum(len(part.keys) for part in self._seen)
        if self._is_full() or fitted.admitted.max() > MOST_VALUES:
            self._seen, self._fitting = [], None


def cross_fitted(
    blocks: list[Ratings], held_from: int, fitting: Fitting, threads: int
) -> tuple[Store, list[Singles]]:
    """The fit to all the blocks, and each block's margins. Those held back teach no other block's."""
    folds = np.where(np.arange(len(blocks)) < held_from, np.arange(len(blocks)) * _FOLDS // held_from, -1)
    turns, margins, stores = [None, *np.unique(folds).tolist()], {}, []

    def work(turn: int, _: int) -> None:
        fold = turns[turn]
        learned = [
            part for part, own in zip(blocks, folds, strict=True) if fold is None or own not in (fold, -1)
        ]
        store = fit_store(learned, fitting, 1)
        stores.extend([store] * (fold is None))
        for at in np.flatnonzero(folds == fold).tolist():
            positions = table.locate(store, blocks[at].keys)
            margins[at] = table.margins(store.entries["vectors"], positions, fitting.base, fitting.clicks)

    over_ranges(work, len(turns), 1, threads)
    return stores[0], [margins[at] for at in range(len(blocks))]

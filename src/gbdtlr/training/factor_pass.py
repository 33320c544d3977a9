"""Learning the factors, so that each row gets a margin from vectors that never saw its label.

Rows with no order in time are scored by fits on the other folds. Otherwise they are scored in turn and
learned online, and the vectors are fitted afresh to all the rows so far whenever those have doubled.
"""

from collections.abc import Sequence

import numpy as np

from gbdtlr.factors import table
from gbdtlr.factors.fit import MOST_VALUES, fit_pair
from gbdtlr.factors.priors import Fitting
from gbdtlr.factors.ratings import Ratings
from gbdtlr.features.plan import Plan
from gbdtlr.features.store import GrowingStore, Store
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Singles
from gbdtlr.runtime.jit import read_only
from gbdtlr.runtime.threads import over_ranges

_FOLDS = 4  # more would cost more time, and fewer would understate the fit to all the rows
_REFITS = 4  # before the rows that are held back
_MOST_CELLS = 40_000_000  # rows times paired columns that are kept for refits; past that, learning is online
_LAST_REFIT = 1.05  # the rows must have grown by this much since the one before


Rated = list[Ratings]  # one block, for each pair


def fit_store(blocks: Sequence[Rated], fitting: Fitting, threads: int) -> Store:
    pairs = map(Ratings.for_fitting, zip(*blocks, strict=True))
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
        self._seen, self._fitted = list[Rated](), 0

    def learn(self, rated: Rated) -> Singles:
        """A block's margins."""
        if len(self._seen) in self._refits - {0} or self._is_full():
            self._refit()
        if self._fitting:  # read-only, so that a copy of this pass shares them
            self._seen.append([Ratings._make([*map(read_only, own[:3]), *own[3:]]) for own in rated])
        if self._store is None:
            return np.zeros((rated[0].rows, len(rated)), np.float32)
        terms = self._objective.base, self._objective.clicks, self._plan.drift
        return np.column_stack([table.learn(self._store, ratings, *terms) for ratings in rated])

    def finished(self) -> Store:
        if sum(rated[0].rows for rated in self._seen) > _LAST_REFIT * self._fitted:
            self._refit()
        return self._store.frozen() if self._store else table.NO_FACTORS

    def _is_full(self) -> bool:
        return sum(ratings.keys.size for rated in self._seen for ratings in rated) > _MOST_CELLS

    def _refit(self) -> None:
        if not self._fitting:
            return
        fitted = fit_store(self._seen, self._fitting, self._threads)
        self._store = GrowingStore(fitted, table.MAX_VECTORS)
        self._fitted = sum(rated[0].rows for rated in self._seen)
        if self._is_full() or fitted.admitted.max() > MOST_VALUES:
            self._seen, self._fitting = [], None


def cross_fitted(
    blocks: list[Rated], held_from: int, fitting: Fitting, threads: int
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
            vectors, terms = store.entries["vectors"], (fitting.base, fitting.clicks)
            margins[at] = np.column_stack(
                [table.margins(vectors, own, table.locate(store, own), *terms) for own in blocks[at]]
            )

    over_ranges(work, len(turns), 1, threads)
    return stores[0], [margins[at] for at in range(len(blocks))]

"""The factors' store. It is apart from the linear layer's, whose millions of crosses need no vectors.

Its fields are the columns of the pairs, two to a pair.
"""

from collections.abc import Sequence

import numpy as np

from gbdtlr.factors.priors import Side
from gbdtlr.factors.ratings import Ratings
from gbdtlr.factors.vectors import fill_pair_margins, learn_rows
from gbdtlr.features.store import ROWS, GrowingStore, Store
from gbdtlr.linear.learner import drifted
from gbdtlr.runtime.arrays import Positions, Singles
from gbdtlr.runtime.jit import read_only
from gbdtlr.runtime.lanes import LANES

MAX_VECTORS = 1_000_000  # about 290 MB at the greater width
NO_FACTORS = Store.empty(vectors=np.zeros((0, 2 * LANES)))


def stored(sides: Sequence[Side]) -> Store:
    store = GrowingStore(Store.empty(vectors=[side.blank for side in sides]), MAX_VECTORS)
    for field, side in enumerate(sides):
        store.evict()
        positions = store.admit(side.keys, np.full(len(side.keys), field, np.uint32))
        store.entries["vectors"][positions], store.entries["counts"][positions, ROWS] = (
            side.vectors,
            side.rows,
        )
    return store.frozen()


def locate(store: Store, ratings: Ratings) -> Positions:
    return store.locate(ratings.keys.ravel(), ratings.fields).reshape(-1, 2)


def margins(vectors: Singles, ratings: Ratings, positions: Positions, base: float, clicks: bool) -> Singles:
    """[rows], less the average's."""
    out = np.empty(len(positions))
    fill_pair_margins(read_only(vectors), positions, ratings.sizes is not None, base, clicks, out)
    return ratings.by_row(out)


def learn(store: GrowingStore, ratings: Ratings, base: float, clicks: bool, drift: float) -> Singles:
    """The rows' margins, before they were learned from. `drift` is as in `Learner`."""
    store.evict()
    positions = store.admit(ratings.keys.ravel(), fields := ratings.fields).reshape(-1, 2)
    vectors, width = store.entries["vectors"], store.entries["vectors"].shape[1] // 2
    before = margins(vectors, ratings, positions, base, clicks)
    own, first, rows = np.unique(positions, return_index=True, return_counts=True)
    vectors[own, width:] = drifted(vectors[own, width:], vectors[fields[first], width:], drift * ratings.rows)
    store.entries["counts"][own, ROWS] += rows
    learn_rows(vectors, positions, ratings.label, ratings.weight, base, clicks)
    return before

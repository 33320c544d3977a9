"""The factors' store. It is apart from the linear layer's, whose millions of crosses need no vectors.

Its fields are the columns of the pairs, two to a pair.
"""

from collections.abc import Sequence

import numpy as np

from gbdtlr.factors.priors import Side
from gbdtlr.factors.vectors import fill_pair_margins, learn_rows
from gbdtlr.features.plan import item_keys
from gbdtlr.features.store import ROWS, GrowingStore, Store
from gbdtlr.runtime.arrays import Doubles, Keys, Positions, Singles
from gbdtlr.runtime.jit import read_only
from gbdtlr.runtime.lanes import LANES

MAX_VECTORS = 1_000_000  # about 290 MB at the greater width
NO_FACTORS = Store.empty(vectors=np.zeros((0, 2 * LANES)))


def factor_keys(values: Keys) -> Keys:
    """`values` is [rows, fields]."""
    return item_keys(_fields(values).ravel().astype(np.int64), values.ravel()).reshape(values.shape)


def stored(sides: Sequence[Side]) -> Store:
    store = GrowingStore(Store.empty(vectors=[side.blank for side in sides]), MAX_VECTORS)
    for field, side in enumerate(sides):
        positions = store.admit(side.keys, np.full(len(side.keys), field, np.uint32))
        store.entries["vectors"][positions], store.entries["counts"][positions, ROWS] = (
            side.vectors,
            side.rows,
        )
    return store.frozen()


def locate(store: Store, keys: Keys) -> Positions:
    return store.locate(keys.ravel(), _fields(keys).ravel()).reshape(keys.shape)


def margins(vectors: Singles, positions: Positions, base: float, clicks: bool) -> Singles:
    """[rows, pairs], less the average's."""
    out = np.empty((len(positions), positions.shape[1] // 2), np.float32)
    fill_pair_margins(read_only(vectors), positions, base, clicks, out)
    return out


def learn(
    store: GrowingStore, keys: Keys, label: Doubles, weight: Doubles, base: float, clicks: bool, drift: float
) -> Singles:
    """The rows' margins, before they were learned from. `drift` is as in `Learner`."""
    fields = _fields(keys)
    positions = store.admit(keys.ravel(), fields.ravel()).reshape(keys.shape)
    vectors, width = store.entries["vectors"], store.entries["vectors"].shape[1] // 2
    before = margins(vectors, positions, base, clicks)
    own, first, rows = np.unique(positions, return_index=True, return_counts=True)
    priors = vectors[fields.ravel()[first], width:]
    vectors[own, width:] -= np.expm1(-drift * len(keys)) * (priors - vectors[own, width:])
    store.entries["counts"][own, ROWS] += rows
    learn_rows(vectors, positions, label, weight, base, clicks)
    return before


def _fields(keys: Keys) -> Positions:
    return np.broadcast_to(np.arange(keys.shape[1], dtype=np.uint32), keys.shape)

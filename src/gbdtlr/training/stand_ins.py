"""What stands in for a new value, such as a film that has just come out, in a log with no order in time.

Training meets unseen values only as rare ones, and learns what rare ones are like: seldom liked, say. Where
even those are very few, an unseen value is likelier to be new than rare. It is then scored as a typical row's.
"""

from dataclasses import replace

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import STAND_IN, Plan, item_keys
from gbdtlr.features.store import LABELS, ROWS, WEIGHT, GrowingStore, Store
from gbdtlr.linear.learner import MEAN, VARIANCE

_FEW_SINGLES = (
    0.002  # the share of rows whose value no other has, which is that of fresh rows with an unseen one
)
_LEAST_VALUES = 100  # a smaller set seldom gains members


def with_stand_ins(store: Store, plan: Plan, sample: Rows) -> Store:
    """The store, with an entry under `STAND_IN` for each such field."""
    encoded = plan.encode(sample)
    positions = store.locate(encoded.keys, encoded.fields)[encoded.x.indices]
    counts, beliefs = store.entries["counts"], store.entries["beliefs"]
    few = np.mean(counts[positions, ROWS] < 2, axis=0) <= _FEW_SINGLES
    fields = np.flatnonzero(few & (store.admitted[: len(few)] >= _LEAST_VALUES))
    if not len(fields):
        return store
    grown = GrowingStore(store)
    places = grown.admit(item_keys(fields, np.full(len(fields), STAND_IN)), fields.astype(np.uint32))
    for place, own in zip(places, positions.T[fields], strict=True):
        typical = np.median(counts[own], axis=0)
        typical[LABELS] = typical[WEIGHT] * np.mean(counts[own, LABELS] / counts[own, WEIGHT].clip(1e-30))
        grown.entries["counts"][place] = *typical[:3], 0  # it has no code, like any unseen key
        grown.entries["beliefs"][place] = (
            beliefs[own, MEAN].mean(),
            beliefs[own, MEAN].var() + beliefs[own, VARIANCE].mean(),
        )
    return replace(grown.frozen(), admitted=store.admitted)

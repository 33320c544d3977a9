"""Trying the linear layer on a sample: each block is predicted, and then learned from."""

from itertools import pairwise

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import Encoded, Plan
from gbdtlr.linear.learner import MEAN, Examples, Learner
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Ints

DRIFT = 0.01  # the certainty lost over the whole log, so that months of updates still learn
_BLOCKS = 32


def trial_edges(rows: Rows) -> Ints:
    return np.arange(_BLOCKS + 1) * rows.size // _BLOCKS


def prequential(
    plan: Plan, objective: Objective, rows: Rows, encoded: Encoded | None = None
) -> tuple[Doubles, Doubles]:
    """Each row's margin, as the blocks before its own would have predicted it; and each of its bags' part."""
    learner, base = Learner(objective.clicks, DRIFT / rows.size), objective.base
    encoded = encoded or plan.encode(rows)
    (label, weight), priors = objective.net_targets(rows), plan.priors[encoded.fields]
    beliefs, margins, parts = np.column_stack([np.zeros(len(priors)), priors]), [], []
    for part in (slice(*pair) for pair in pairwise(trial_edges(rows))):
        x = encoded.x.take(part)
        margins.append(learner.predict(beliefs, x, base))
        parts.append(x.bags.sums(beliefs[x.bags.items, MEAN] * x.bags.values))
        beliefs = learner.learn(
            beliefs, priors, Examples(x, np.full(len(x.indices), base), label[part], weight[part])
        )
    return np.concatenate(margins), np.concatenate(parts)

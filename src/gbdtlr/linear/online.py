"""Learning weights one row at a time, each at its own rate.

A weight is a Gaussian belief, `[mean, variance]`. A row moves each of its weights in proportion to
that variance, and then shrinks it: assumed-density filtering, as in Graepel et al. 2010. The prior
variance plays the part of the L2 penalty, so one pass comes close to the batch solution.
"""

from itertools import pairwise

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Ints, Slots
from gbdtlr.runtime.jit import inline, kernel, scanner
from gbdtlr.runtime.moderation import moderated

_LONGEST_STEP = 4.0  # in log odds, for a heavy row that comes as a surprise
_MOST_NARROWING = 0.9  # of a margin's variance, by one row


def forget(beliefs: Doubles, priors: Doubles | float, share: float) -> None:
    """Let the world have drifted: each variance regains a share of its way back to the prior."""
    beliefs[:, 1] += -np.expm1(-share) * (priors - beliefs[:, 1])


def replay(
    priors: Doubles,
    drift: float,
    edges: Ints,
    slots: Slots,
    base: float,
    label: Doubles,
    weight: Doubles,
    logistic: bool,
) -> Doubles:
    """Each row's margin, as the blocks of rows before its own would have predicted it."""
    beliefs, found = np.column_stack([np.zeros(len(priors)), priors]), []
    for rows in (slice(*pair) for pair in pairwise(edges)):
        found.append(_predict(beliefs, slots[rows], base, logistic))
        forget(beliefs, priors, drift / (len(edges) - 1))
        learn(beliefs, slots[rows], np.full(len(found[-1]), base), label[rows], weight[rows], logistic)
    return np.concatenate(found)


@kernel
def _predict(beliefs: Doubles, slots: Slots, base: float, logistic: bool) -> Doubles:
    out = np.empty(len(slots))
    for row in range(len(slots)):
        margin, doubt = _sums(beliefs, slots, row)
        out[row] = moderated(base + margin, doubt)[0] if logistic else base + margin
    return out


@kernel
def learn(
    beliefs: Doubles, slots: Slots, offsets: Doubles, label: Doubles, weight: Doubles, logistic: bool
) -> None:
    """Update `beliefs[columns, 2]` from each row of `slots[rows, fields]` in turn."""
    for row in range(len(slots)):
        margin, doubt = _sums(beliefs, slots, row)
        margin += offsets[row]
        if logistic:
            pull, narrowing = _logistic_step(margin, doubt, label[row], weight[row])
        else:
            narrowing = weight[row] / (1 + doubt * weight[row])
            pull = narrowing * (label[row] - margin)
        for field in range(slots.shape[1]):
            slot = slots[row, field]
            mean, variance = beliefs[slot, 0], beliefs[slot, 1]
            beliefs[slot, 0] = mean + variance * pull
            beliefs[slot, 1] = variance - variance * variance * narrowing


@scanner
def _sums(beliefs: Doubles, slots: Slots, row: int) -> tuple[float, float]:
    margin, doubt = 0.0, 0.0
    for field in range(slots.shape[1]):
        margin += beliefs[slots[row, field], 0]
        doubt += beliefs[slots[row, field], 1]
    return margin, doubt


@inline
def _logistic_step(margin: float, doubt: float, label: float, weight: float) -> tuple[float, float]:
    """The slope and curvature of the row's log likelihood, averaged over the doubt in its margin."""
    logit, flattening = moderated(margin, doubt)
    mean = 1 / (1 + np.exp(-logit))
    curvature = flattening * flattening * mean * (1 - mean)
    # Weights count in full, which keeps the predictions calibrated, short of a step that would overshoot.
    rows = weight / max(1, doubt * weight * curvature / _MOST_NARROWING)
    pull = flattening * (label - mean) * rows
    limit = max(flattening, _LONGEST_STEP / doubt)
    return min(max(pull, -limit), limit), rows * curvature

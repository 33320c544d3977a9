"""The one online learner: weights are learned a row at a time, each at its own rate.

A weight is a Gaussian belief, a mean and a variance. A row moves each of its weights in proportion to
that variance, and then shrinks it: assumed-density filtering, as in Graepel et al. 2010. The prior
variance plays the part of the L2 penalty, so one pass comes close to the batch solution.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.linear.design import Sparse
from gbdtlr.linear.moderation import moderated
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.bags import row_items
from gbdtlr.runtime.jit import inline, read_only, scanner, uncounted_kernel

MEAN, VARIANCE = range(2)  # the columns of an array of beliefs
_LONGEST_STEP = 4.0  # in log odds, for a heavy row that comes as a surprise
_MOST_SHRINKAGE = 0.9  # of a margin's variance, by one row
_TINY = 1e-30  # a weight that is held still has no variance
_PER_COMPANION = 10.0  # a weight is taken to go with one more for each gain of this much precision


class Examples(NamedTuple):
    x: Sparse  # positions among the beliefs
    offsets: Doubles  # the part of each margin that is not learned
    label: Doubles
    weight: Doubles


class Learner(NamedTuple):
    """It holds no state: `beliefs[weights, 2]` go in, and new ones come out."""

    logistic: bool  # else the loss is squared
    drift: float  # the share of its way back to the prior that a variance regains with each row

    def predict(self, beliefs: Any, x: Sparse, offset: float) -> Doubles:
        """Each row's margin, averaged over the uncertainty in its weights."""
        fill_margins(read_only(beliefs), x, offset, self.logistic, out := np.empty(len(x.indices)))
        return out

    def learn(self, beliefs: Any, priors: Any, examples: Examples) -> Any:
        """The world drifts for as long as these rows take, and then they are learned in turn."""
        after = beliefs.astype(np.float64)
        after[:, VARIANCE] = drifted(after[:, VARIANCE], priors, self.drift * len(examples.label))
        _learn(after, *examples, self.logistic)
        return after.astype(beliefs.dtype, copy=False)

    def merge(self, beliefs: Any, before: Any, after: Any, priors: Any, rows: int) -> Any:
        """`beliefs`, with what was learned from so many other rows on the way from `before` to `after`.

        Precisions add. But weights that go together each answer the same error, and so did the rows that
        moved `beliefs` meanwhile. So the more that the other rows saw of a weight, the less of that move stays.
        """
        variance, start = (drifted(own[:, VARIANCE], priors, self.drift * rows) for own in (beliefs, before))
        gain = np.maximum(1 - after[:, VARIANCE] / (start + _TINY), 0)
        weight = variance / (after[:, VARIANCE] + variance * gain + _TINY)
        companions = np.maximum(gain / (after[:, VARIANCE] + _TINY) / _PER_COMPANION, 1)
        kept = 1 - np.minimum(companions * weight * gain, 1)
        moves = weight * (after[:, MEAN] - before[:, MEAN]) + kept * (beliefs[:, MEAN] - before[:, MEAN])
        return np.column_stack([before[:, MEAN] + moves, weight * after[:, VARIANCE]]).astype(beliefs.dtype)


def drifted(variances: Any, priors: Any, drift: float) -> Any:
    return variances - np.expm1(-drift) * (priors - variances)


@uncounted_kernel
def fill_margins(beliefs: Any, x: Sparse, offset: float, logistic: bool, out: Doubles) -> None:
    for row in range(len(x.indices)):
        mean, variance = _margin(beliefs, x, row)
        out[row] = moderated(offset + mean, variance)[0] if logistic else offset + mean


@uncounted_kernel
def _learn(
    beliefs: Doubles, x: Sparse, offsets: Doubles, label: Doubles, weight: Doubles, logistic: bool
) -> None:
    for row in range(len(label)):
        learn_row(beliefs, x, row, offsets[row], label[row], weight[row], logistic)


@scanner
def learn_row(
    beliefs: Doubles, x: Sparse, row: int, offset: float, label: float, weight: float, logistic: bool
) -> None:
    mean, variance = _margin(beliefs, x, row)
    if logistic:
        slope, curvature = logistic_step(mean + offset, variance, label, weight)
    else:
        curvature = weight / (1 + variance * weight)
        slope = curvature * (label - (mean + offset))
    for field in range(x.indices.shape[1]):
        _move(beliefs, x.indices[row, field], slope, curvature)
    for at in row_items(x.bags, row):
        value = x.bags.values[at]
        _move(beliefs, x.bags.items[at], slope * value, curvature * value * value)


@scanner
def _move(beliefs: Doubles, at: int, slope: float, curvature: float) -> None:
    mean, variance = beliefs[at, MEAN], beliefs[at, VARIANCE]
    beliefs[at, MEAN] = mean + variance * slope
    beliefs[at, VARIANCE] = variance - variance * variance * curvature


@scanner
def _margin(beliefs: Any, x: Sparse, row: int) -> tuple[float, float]:
    """The mean and variance of the sum of a row's weights."""
    mean, variance = 0.0, 0.0
    for field in range(x.indices.shape[1]):
        mean += beliefs[x.indices[row, field], MEAN]
        variance += beliefs[x.indices[row, field], VARIANCE]
    for at in row_items(x.bags, row):
        value = np.float64(x.bags.values[at])
        mean += beliefs[x.bags.items[at], MEAN] * value
        variance += beliefs[x.bags.items[at], VARIANCE] * value * value
    return mean, variance


@inline
def logistic_step(margin: float, variance: float, label: float, weight: float) -> tuple[float, float]:
    """The slope and curvature of the row's log likelihood, averaged over the variance of its margin."""
    logit, flattening = moderated(margin, variance)
    mean = 1 / (1 + np.exp(-logit))
    curvature = flattening * flattening * mean * (1 - mean)
    # Weights count in full, which keeps the predictions calibrated, short of a step that would overshoot.
    rows = weight / max(1, variance * weight * curvature / _MOST_SHRINKAGE)
    slope = flattening * (label - mean) * rows
    limit = max(flattening, _LONGEST_STEP / variance)
    return min(max(slope, -limit), limit), rows * curvature

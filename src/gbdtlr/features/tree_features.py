"""The trees' features: a row's numbers, and what the store knew of its keys before the row came."""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.features.plan import CODE, FACTORS, INTERCEPT, MARGIN, NUMBER, RATE
from gbdtlr.features.store import CODE_COLUMN, LABELS, ROWS, WEIGHT
from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import fill_margins
from gbdtlr.runtime.arrays import Doubles, Singles
from gbdtlr.runtime.jit import scanner, uncounted_kernel


class Baseline(NamedTuple):
    """What the store's entries are read against."""

    average: float  # the average label, which a rate is smoothed toward
    smoothing: float  # as if that many rows had had the average
    base: float  # the average, as log odds
    clicks: bool  # else amounts


@uncounted_kernel
def fill_features(
    features: Any,
    blend: Doubles,
    baseline: Baseline,
    counts: Singles,
    beliefs: Singles,
    x: Sparse,
    numbers: Singles,
    factors: Singles,
    out: Singles,
    linear: Doubles,
) -> None:
    """Fill `out[rows, features]`, and `linear` with each margin less the average's.

    `x` points at entries, and `factors[rows, pairs]` are the pairs' margins. One that is NaN becomes the
    linear layer's.
    """
    fill_margins(beliefs, x, baseline.base, baseline.clicks, linear)
    indices, bags = x
    for row in range(len(numbers)):
        own = linear[row] - baseline.base
        linear[row] = blend[0] * own
        for pair in range(factors.shape[1]):
            if np.isnan(factors[row, pair]):
                factors[row, pair] = own
            linear[row] += blend[1 + pair] * factors[row, pair]
        unit = 1 / max(counts[indices[row, INTERCEPT], ROWS], np.float32(1))
        for at in range(len(features)):
            kind, source = features[at].kind, features[at].source
            if kind == NUMBER:
                out[row, at] = numbers[row, source]
            elif kind == MARGIN:
                out[row, at] = linear[row]
            elif kind == FACTORS:
                out[row, at] = factors[row, source]
            elif source < indices.shape[1]:
                out[row, at] = _statistic(kind, baseline, counts, indices[row, source], unit)
            else:  # the mean over a bag's items, or NaN if it has none
                bag, total = np.int64(source) - indices.shape[1], 0.0
                for item in range(bags.bounds[row, bag], bags.bounds[row, bag + 1]):
                    total += _statistic(kind, baseline, counts, bags.items[item], unit)
                out[row, at] = total / (bags.bounds[row, bag + 1] - bags.bounds[row, bag])


@scanner
def _statistic(kind: int, baseline: Baseline, counts: Singles, key: int, unit: Any) -> Any:
    if kind == RATE:
        pull = np.float32(baseline.smoothing * baseline.average)
        return (counts[key, LABELS] + pull) / (counts[key, WEIGHT] + np.float32(baseline.smoothing))
    if kind == CODE:  # an unseen key comes after all the others
        return counts[key, CODE_COLUMN] if counts[key, CODE_COLUMN] else np.float32(np.inf)
    # A share, not a count, which would outgrow the trees' thresholds as the model learns.
    return np.float32(counts[key, ROWS] * unit)

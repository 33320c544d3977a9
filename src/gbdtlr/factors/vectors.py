"""Scoring and learning a pair of columns' vectors, a row at a time.

A pair's margin is the dot product of its two values' vectors. The first column's start (bias, 1, ...) and
the second's (1, bias, ...), so the product holds both biases. As in the linear layer each number is a
Gaussian belief: a row of `vectors` has `width` means, then as many variances. A constant's variance is 0.
"""

from typing import Any

import numpy as np

from gbdtlr.linear.learner import logistic_step
from gbdtlr.linear.moderation import moderated
from gbdtlr.runtime.arrays import Doubles, Positions, Singles
from gbdtlr.runtime.jit import scanner, uncounted_kernel
from gbdtlr.runtime.lanes import LANES, lanes, load, save, total

CONSTANTS = 2  # of a vector's numbers are not factors


@scanner
def moments(vectors: Singles, parts: int, left: int, right: int) -> tuple[float, float]:
    """The mean and variance of the product of two rows' vectors, which have so many runs of lanes."""
    mean = variance = lanes(0)
    for part in range(parts):
        a, b = load(vectors, left, part), load(vectors, right, part)
        u, v = load(vectors, left, parts + part), load(vectors, right, parts + part)
        mean, variance = mean + a * b, variance + u * (b * b + v) + v * a * a
    return np.float64(total(mean)), np.float64(total(variance))


@scanner
def slopes(mean: float, variance: float, label: float, weight: float, clicks: bool) -> tuple[float, float]:
    """The slope and curvature of a row's log likelihood."""
    return logistic_step(mean, variance, label, weight) if clicks else (weight * (label - mean), weight)


@uncounted_kernel
def fill_pair_margins(
    vectors: Singles, positions: Positions, base: float, clicks: bool, out: Singles
) -> None:
    """Fill `out[rows, pairs]`, less the average's margin, from `positions[rows, 2 * pairs]`."""
    parts = vectors.shape[1] // (2 * LANES)
    for row in range(len(positions)):
        for pair in range(out.shape[1]):
            mean, variance = moments(vectors, parts, positions[row, 2 * pair], positions[row, 2 * pair + 1])
            out[row, pair] = moderated(base + mean, variance)[0] - base if clicks else mean


@uncounted_kernel
def learn_rows(
    vectors: Singles, positions: Positions, label: Doubles, weight: Doubles, base: float, clicks: bool
) -> None:
    """One online pass, in place."""
    parts = vectors.shape[1] // (2 * LANES)
    for row in range(len(positions)):
        for pair in range(positions.shape[1] // 2):
            left, right = positions[row, 2 * pair], positions[row, 2 * pair + 1]
            mean, variance = moments(vectors, parts, left, right)
            slope, curvature = slopes(base + mean, variance, label[row], weight[row], clicks)
            step, gain = (
                lanes(slope / (1 + curvature * variance)),
                lanes(curvature / (1 + curvature * variance)),
            )
            for part in range(parts):
                a, b = load(vectors, left, part), load(vectors, right, part)
                _move(vectors, left, part, parts, step * b, gain * b * b)
                _move(vectors, right, part, parts, step * a, gain * a * a)


@scanner
def _move(vectors: Singles, key: int, part: int, parts: int, slope: Any, information: Any) -> None:
    variance = load(vectors, key, parts + part)
    save(vectors, key, part, load(vectors, key, part) + variance * slope)
    save(vectors, key, parts + part, variance / (lanes(1) + variance * information))

"""Scoring and learning a pair of columns' vectors, a row at a time.

A pair's margin is the dot product of its two values' vectors. The first column's start (bias, 1, ...) and
the second's (1, bias, ...), so the product holds both biases. As in the linear layer each number is a
Gaussian belief: a row of `vectors` has `width` means, then as many variances. A constant's variance is 0.
A list is paired item by item, and its margin is the sum over them, divided by the root of their number.
"""

from typing import Any

import numpy as np

from gbdtlr.linear.learner import logistic_step
from gbdtlr.linear.moderation import moderated
from gbdtlr.runtime.arrays import Doubles, Positions, Singles
from gbdtlr.runtime.jit import scanner, uncounted_kernel
from gbdtlr.runtime.lanes import LANES, lanes, load, save, total

CONSTANTS = 2  # of a vector's numbers are not factors
MOST_ITEMS = 64  # of a list are paired, from its end, where the newest usually are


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


@scanner
def pair_margin(vectors: Singles, left: Any, right: Any, listed: bool, base: float, clicks: bool) -> float:
    """Less the average's. A list's items are summed, so each gives only what it adds to the two biases."""
    mean, variance = moments(vectors, vectors.shape[1] // (2 * LANES), left, right)
    if listed:
        return mean - vectors[left, 0] - vectors[right, 1]
    return moderated(base + mean, variance)[0] - base if clicks else mean


@uncounted_kernel
def fill_pair_margins(
    vectors: Singles, positions: Positions, listed: bool, base: float, clicks: bool, out: Doubles
) -> None:
    for row in range(len(positions)):
        out[row] = pair_margin(vectors, positions[row, 0], positions[row, 1], listed, base, clicks)


@uncounted_kernel
def learn_rows(
    vectors: Singles, positions: Positions, label: Doubles, weight: Doubles, base: float, clicks: bool
) -> None:
    """One online pass, in place."""
    parts = vectors.shape[1] // (2 * LANES)
    for row in range(len(positions)):
        left, right = positions[row, 0], positions[row, 1]
        mean, variance = moments(vectors, parts, left, right)
        slope, curvature = slopes(base + mean, variance, label[row], weight[row], clicks)
        step, gain = lanes(slope / (1 + curvature * variance)), lanes(curvature / (1 + curvature * variance))
        for part in range(parts):
            a, b = load(vectors, left, part), load(vectors, right, part)
            _move(vectors, left, part, parts, step * b, gain * b * b)
            _move(vectors, right, part, parts, step * a, gain * a * a)


@scanner
def _move(vectors: Singles, key: int, part: int, parts: int, slope: Any, information: Any) -> None:
    variance = load(vectors, key, parts + part)
    save(vectors, key, part, load(vectors, key, part) + variance * slope)
    save(vectors, key, parts + part, variance / (lanes(1) + variance * information))

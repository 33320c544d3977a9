"""What is kept about one value of a track, and what the trees are told of it."""

import math
from typing import Any

import numpy as np

from gbdtlr.model.live_stage import PACES
from gbdtlr.runtime.arrays import Singles
from gbdtlr.runtime.jit import scanner

_QUICK, _STEADY = 0.3, 0.06  # the steps of the two moving averages: about the last 3 labels, and the last 16
_DOUBT = 1.0  # the information that it takes for half of an excess of clicks to be believed


@scanner
def see(entry: Any, now: float, weight: float, rates: Any) -> None:
    """`rates` are the logs of the decay, at each pace, in a unit of time."""
    gap = now - entry.seen_at if entry.rows else 0.0
    for pace in range(PACES):
        decay = math.exp(rates[pace] * gap) if gap else 1.0
        entry.counts[pace] = entry.counts[pace] * decay + weight
        entry.excess[pace] *= decay
        entry.information[pace] *= decay
    entry.seen_at, entry.age, entry.rows = now, entry.age + gap, entry.rows + weight


@scanner
def hear(entry: Any, now: float, label: float, excess: float, information: float, weight: float) -> None:
    """Take in a label, which was `excess` above its prediction."""
    entry.quick += _QUICK * (label - entry.quick) if entry.labelled else label - entry.quick
    entry.steady += _STEADY * (excess - entry.steady)
    for pace in range(PACES):
        entry.excess[pace] += weight * excess
        entry.information[pace] += weight * information
    entry.labelled, entry.last_label = entry.labelled + weight, label
    if label > 0:
        entry.clicked_at, entry.clicks = now, entry.clicks + weight


@scanner
def describe(entry: Any, traffic: Any, now: float, rates: Any, out: Singles, row: int, at: int) -> None:
    """Fill `TRACK_FEATURES` cells of a row, from `at`. What has never happened is NaN.

    A count is also given as a share of all the `traffic`'s, which rises and falls with the time of day.
    """
    gap = now - entry.seen_at if entry.rows else np.nan
    out[row, at], out[row, at + 1], out[row, at + 2] = gap, entry.age + gap, entry.rows
    out[row, at + 3] = now - entry.clicked_at if entry.clicks else np.nan
    out[row, at + 4] = entry.last_label if entry.labelled else np.nan
    out[row, at + 5] = entry.quick if entry.labelled else np.nan
    out[row, at + 6] = entry.clicks / entry.labelled
    out[row, at + 7], out[row, at + 8] = entry.steady, entry.rows / (entry.age + gap)
    for pace in range(PACES):
        decay, place = math.exp(rates[pace] * gap) if entry.rows else 0.0, at + 9 + 3 * pace
        out[row, place] = count = entry.counts[pace] * decay
        out[row, place + 1] = count / traffic[pace]
        out[row, place + 2] = entry.excess[pace] * decay / (entry.information[pace] * decay + _DOUBT)

"""The trees' features: a row's numbers, and what the table knew of its keys before the row came."""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Records, Singles, Slots
from gbdtlr.runtime.jit import kernel
from gbdtlr.runtime.moderation import moderated

# Kinds of feature. `source` is a number's column for NUMBER, and a field for RATE, SHARE and CODE.
# MARGIN is the linear layer's log odds less the average's.
NUMBER, MARGIN, RATE, SHARE, CODE = range(5)
FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4")])


class Past(NamedTuple):
    """What the table's entries are read against."""

    average: float  # the average label, which a rate is smoothed toward
    smoothing: float  # as if that many rows had had the average
    base: float  # the average, as log odds
    clicks: bool  # else amounts, which doubt does not move


@kernel
def fill_features(
    features: Records,
    fields: Any,
    entries: Any,
    past: Past,
    slots: Slots,
    numbers: Singles,
    x: Singles,
    margins: Doubles,
) -> None:
    """Fill `x[rows, features]` and `margins[rows]` from the entries at `slots[rows, fields]`."""
    smoothing, pull = np.float32(past.smoothing), np.float32(past.smoothing * past.average)
    for row in range(len(slots)):
        margin, doubt = 0.0, 0.0
        for field in range(len(fields)):
            entry = entries[slots[row, field]]
            margin += entry.mean
            doubt += entry.variance + np.float32(entry.key == 0) * fields[field].prior
        unit = 1 / max(entries[slots[row, 0]].usage, np.float32(1))  # every row has the intercept's key
        margins[row] = moderated(past.base + margin, doubt)[0] - past.base if past.clicks else margin
        for at in range(len(features)):
            kind, source = features[at]["kind"], features[at]["source"]
            if kind == NUMBER:
                x[row, at] = numbers[row, source]
            elif kind == RATE:
                entry = entries[slots[row, source]]
                x[row, at] = (entry.clicks + pull) / (entry.seen + smoothing)
            elif kind == SHARE:  # not a count, which would outgrow the trees' thresholds as the model learns
                x[row, at] = entries[slots[row, source]].usage * unit
            elif kind == CODE:
                code = entries[slots[row, source]].code
                x[row, at] = code if code else np.inf  # an unseen key comes after all the others
            else:
                x[row, at] = margins[row]


@kernel
def count_keys(slots: Slots, label: Doubles, weight: Doubles, keys: int) -> Doubles:
    """[keys, 3]: the weight, the weighted labels and the number of the rows that have each key."""
    counts = np.zeros((keys, 3))
    for row in range(len(slots)):
        seen, clicks = weight[row], weight[row] * label[row]
        for field in range(slots.shape[1]):
            slot = slots[row, field]
            counts[slot, 0] += seen
            counts[slot, 1] += clicks
            counts[slot, 2] += 1
    return counts

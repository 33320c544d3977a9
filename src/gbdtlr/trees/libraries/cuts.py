"""Turning splits that are more than a threshold into cuts."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbdtlr.trees.forest import offsets


def just_below(values: ArrayLike) -> NDArray[np.float64]:
    """The cuts that make `x <= cut` mean `x < value`."""
    return np.nextafter(np.asarray(values, np.float64), -np.inf)


def category_cuts(codes: ArrayLike) -> NDArray[np.float64]:
    """Cuts that send these distinct codes right. A code covers the values that round down to it."""
    starts = np.asarray(codes, np.float64)
    return just_below(np.setxor1d(starts, starts + 1)) if starts.size else np.array([np.inf])


def bitset_codes(words: ArrayLike) -> NDArray[np.intp]:
    """The bits that are set in a list of 32-bit words."""
    return np.flatnonzero(np.unpackbits(np.array(words, "<u4").view(np.uint8), bitorder="little"))


def pack_cuts(thresholds: ArrayLike, special: Mapping[int, NDArray[np.float64]]) -> dict[str, ArrayLike]:
    """A forest's two cut fields, from a threshold for each node and the full lists of a few."""
    single = np.asarray(thresholds, np.float64)
    counts = np.ones(len(single), np.int64)
    counts[list(special)] = [len(listed) for listed in special.values()]
    bounds, cuts = offsets(counts), np.repeat(single, counts)
    for node, listed in special.items():
        cuts[bounds[node] : bounds[node + 1]] = listed
    return {"cut_offsets": bounds, "cuts": cuts}

"""Names for the array types that pass between stages."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

Keys = NDArray[np.uint64]  # 64 bits, so that distinct ids stay distinct among billions
Positions = NDArray[np.uint32]  # in another array; unsigned indices skip Numba's wrap-around test
Singles = NDArray[np.float32]  # features
Doubles = NDArray[np.float64]  # sums, weights being learned, and scores
Ints = NDArray[np.int64]
Bytes = NDArray[np.uint8]
Flags = NDArray[np.bool_]
Records = NDArray[np.void]


def sums(at: Any, values: Any, size: int = 0) -> Doubles:
    """The sum of the values at each position."""
    return np.bincount(at, values, size).astype(np.float64, copy=False)


def count_distinct(values: Any) -> int:
    """As `len(np.unique(values))`, whose hash table takes several times as long as a sort."""
    ordered = np.sort(values)
    steps = (ordered[1:] != ordered[:-1]) & (ordered[:-1] == ordered[:-1])  # NaNs come last, and count once
    return int(np.count_nonzero(steps)) + bool(len(ordered))

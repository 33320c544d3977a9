"""The one hash function. Saved models hold its results, so it can never change."""

from typing import Any

import numpy as np

from gbdtlr.runtime.arrays import Keys
from gbdtlr.runtime.jit import inline, kernel

GOLDEN = np.uint64(0x9E3779B97F4A7C15)


@inline
def mix(word: Any) -> Any:
    """Scramble a uint64, one to one (the finaliser of SplitMix64)."""
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@kernel
def mixed(words: Keys) -> Keys:
    """`mix` of each word of a vector."""
    out = np.empty(len(words), np.uint64)
    for at in range(len(words)):
        out[at] = mix(words[at])
    return out

"""Reading LightGBM's trees from its text format."""

from collections import defaultdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.trees.forest import Forest, offsets
from gbdtlr.trees.libraries.cuts import bitset_codes, category_cuts, just_below, pack_cuts

if TYPE_CHECKING:
    from lightgbm import Booster

_ZERO = float(np.float32(1e-35))  # LightGBM reads any value this small as zero
_BELOW_ZERO = float(just_below(-_ZERO))
_CATEGORICAL, _DEFAULT_LEFT = 1, 2  # the low bits of decision_type
_MISSING_NONE, _MISSING_ZERO = 0, 1  # its next two bits


def from_lightgbm(booster: "Booster", num_iteration: int | None = None) -> Forest:
    """The trees that `booster.predict` uses, with its leaf numbers.

    A categorical split has its sides swapped: the listed categories go right.
    """
    text = booster.model_to_string(num_iteration=num_iteration).partition("\nend of trees")[0]
    lines = defaultdict(list)
    for line in text.split("\n"):
        key, _, value = line.partition("=")
        lines[key].append(value)
    if "1" in lines["is_linear"]:
        raise GbdtlrError(
            "This LightGBM model has linear_tree=True, so a leaf holds a formula, not a value. "
            "Fit it with linear_tree=False."
        )

    def numbers(key: str, dtype: type[np.generic] = np.int32) -> NDArray[Any]:
        return np.fromstring(" ".join(filter(None, lines[key])), dtype, sep=" ")

    decision, threshold = numbers("decision_type"), numbers("threshold", np.float64)
    categorical, missing = decision & _CATEGORICAL != 0, decision >> 2
    missing_left = np.where(missing == _MISSING_NONE, threshold >= 0, decision & _DEFAULT_LEFT != 0)
    near_zero = (threshold >= -_ZERO) & (threshold < _ZERO)
    threshold[near_zero] = np.where(threshold[near_zero] < 0, _BELOW_ZERO, _ZERO)

    special = {}
    for node in np.flatnonzero((missing == _MISSING_ZERO) & ~categorical).tolist():
        misplaced = missing_left[node] != (threshold[node] >= 0)
        special[node] = np.setxor1d(threshold[node], [_BELOW_ZERO, _ZERO] if misplaced else [])
    # LightGBM numbers a tree's category sets in the order of their nodes.
    sizes = [size for line in lines["cat_boundaries"] for size in np.diff(np.fromstring(line, int, sep=" "))]
    bitsets = np.split(numbers("cat_threshold", np.uint32), offsets(sizes)[1:])[:-1]
    for node, bitset in zip(np.flatnonzero(categorical).tolist(), bitsets, strict=True):
        special[node] = cuts = category_cuts(bitset_codes(bitset))
        cuts[cuts < 0] = -1  # it rounds toward zero, so code 0 starts just above -1

    leaves, outputs = numbers("num_leaves"), int(lines["num_tree_per_iteration"][0])
    averaged_over = max(len(leaves) // outputs, 1) if "average_output" in lines else 1
    left, right = numbers("left_child"), numbers("right_child")
    return Forest.of(
        int(lines["max_feature_idx"][0]) + 1,
        base_score=np.zeros(outputs),  # LightGBM folds it into the first trees' leaves
        tree_output=np.arange(len(leaves)) % outputs,
        leaf_offsets=offsets(leaves),
        leaf_values=numbers("leaf_value", np.float64) / averaged_over,
        feature=numbers("split_feature"),
        gain=np.nan_to_num(numbers("split_gain", np.float32)),
        left=np.where(categorical, right, left),
        right=np.where(categorical, left, right),
        missing_left=missing_left | categorical,
        **pack_cuts(threshold, special),
    )

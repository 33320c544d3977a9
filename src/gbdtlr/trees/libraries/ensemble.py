"""A model read from another library, and the node numbering that its readers share."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbdtlr.trees.forest import Forest, owners
from gbdtlr.trees.libraries.cuts import category_cuts, pack_cuts
from gbdtlr.trees.libraries.inputs import Inputs


class Ensemble(NamedTuple):
    forest: Forest
    inputs: Inputs
    # [leaves, outputs], where each leaf adds to every output. The forest then holds only the last.
    vector_values: NDArray[np.float64] | None = None

    def leaf_values(self) -> NDArray[np.float64]:
        """[leaves, outputs]: what each leaf adds to the raw prediction."""
        if self.vector_values is not None:
            return self.vector_values
        forest = self.forest
        output = forest.tree_output[owners(forest.leaf_offsets)]
        return forest.leaf_values[:, None] * (output[:, None] == np.arange(len(forest.base_score)))


class Nodes(NamedTuple):
    """One tree as scikit-learn and XGBoost keep it: splits and leaves in one numbering."""

    left: NDArray[np.integer]  # not positive at a leaf
    right: NDArray[np.integer]
    feature: ArrayLike
    threshold: ArrayLike  # values up to and including it go left
    missing_left: ArrayLike
    gain: ArrayLike
    value: ArrayLike
    right_categories: Mapping[int, ArrayLike] = {}  # by node, in place of its threshold

    def leaf_ids(self) -> NDArray[np.intp]:
        """The node that is each leaf. Pruning can leave nodes that nothing points to: they are no leaves."""
        is_split = self.left > 0
        reached = np.concatenate([[0], self.left[is_split], self.right[is_split]])
        return np.sort(reached[~is_split[reached]])

    def forest(self, n_features: int, output: int, n_outputs: int) -> Forest:
        splits, leaves = np.flatnonzero(self.left > 0), self.leaf_ids()
        number = np.zeros(len(self.left), np.int64)
        number[splits], number[leaves] = np.arange(len(splits)), ~np.arange(len(leaves))
        special = {
            int(number[node]): category_cuts(codes)
            for node, codes in self.right_categories.items()
            if self.left[node] > 0
        }
        return Forest.of(
            n_features,
            base_score=np.zeros(n_outputs),
            tree_output=[output],
            leaf_offsets=[0, len(leaves)],
            leaf_values=np.take(self.value, leaves),
            feature=np.take(self.feature, splits),
            gain=np.take(self.gain, splits).clip(max=np.finfo(np.float32).max),
            left=number[self.left[splits]],
            right=number[self.right[splits]],
            missing_left=np.take(self.missing_left, splits),
            **pack_cuts(np.take(self.threshold, splits), special),
        )

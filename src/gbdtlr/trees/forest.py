"""The one form that every library's trees take.

Every split is a sorted list of *cuts* on one feature. A value goes left when an even number of the
cuts lie below it. So `x <= t` is the single cut `t`, and a set of category codes is a pair of cuts
round each run of codes. Readers put their library's habits into the cuts, and kernels know one rule.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbdtlr.runtime.errors import GbdtlrError

# Within these, a compiled table can be addressed with 32 bits.
MAX_FEATURES = 2**22
MAX_CUTS = 2**27

DTYPES: dict[str, type[np.generic]] = {
    "base_score": np.float64,
    "tree_output": np.int32,
    "leaf_offsets": np.int64,
    "leaf_values": np.float64,
    "feature": np.int32,
    "gain": np.float32,
    "left": np.int32,
    "right": np.int32,
    "missing_left": np.bool_,
    "cut_offsets": np.int64,
    "cuts": np.float64,
}
_NODE_FIELDS = ("feature", "gain", "left", "right", "missing_left")


def offsets(counts: ArrayLike) -> NDArray[np.int64]:
    """Where each of several runs starts when they are laid end to end, and where the last one stops."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def owners(bounds: NDArray[np.int64]) -> NDArray[np.int64]:
    """For each item, the run that it lies in."""
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


@dataclass(frozen=True, eq=False)
class Forest:
    """Binary trees, end to end. A tree of n leaves has n - 1 nodes, and its root is the first."""

    n_features: int
    base_score: NDArray[np.float64]  # [outputs]: one, or one a class
    tree_output: NDArray[np.int32]  # [trees]: the output that each tree adds to
    leaf_offsets: NDArray[np.int64]  # [trees + 1]: each tree's columns in the one-hot encoding
    leaf_values: NDArray[np.float64]  # [leaves]
    feature: NDArray[np.int32]  # [nodes]
    gain: NDArray[np.float32]  # [nodes]
    left: NDArray[np.int32]  # [nodes]: a later node, counted within the tree, or ~leaf
    right: NDArray[np.int32]  # [nodes]
    missing_left: NDArray[np.bool_]  # [nodes]: where NaN goes
    cut_offsets: NDArray[np.int64]  # [nodes + 1]
    cuts: NDArray[np.float64]

    @classmethod
    def of(cls, n_features: int, **arrays: ArrayLike) -> Self:
        """A forest from array-likes, each cast to its field's type."""
        cast: dict[str, Any] = {name: np.array(arrays[name], dtype) for name, dtype in DTYPES.items()}
        return cls(int(n_features), **cast)

    @classmethod
    def empty(cls, n_features: int) -> Self:
        """No trees, and a score of zero."""
        zeros = {"base_score": [0], "leaf_offsets": [0], "cut_offsets": [0]}
        return cls.of(n_features, **{name: zeros.get(name, []) for name in DTYPES})

    @classmethod
    def concatenate(cls, forests: Sequence["Forest"]) -> Self:
        """The trees of one or more forests, in order. Its raw score is the sum of theirs."""
        if len({(forest.n_features, len(forest.base_score)) for forest in forests}) != 1:
            raise GbdtlrError("Joining forests takes one or more, with the same features and outputs.")
        joined = {"base_score": np.sum([forest.base_score for forest in forests], axis=0)}
        for name in DTYPES.keys() - joined.keys():
            parts = [getattr(forest, name) for forest in forests]
            if name.endswith("_offsets"):
                joined[name] = offsets(np.concatenate([np.diff(part) for part in parts]))
            else:
                joined[name] = np.concatenate(parts)
        return cls.of(forests[0].n_features, **joined)

    def between(self, first: int, stop: int) -> Self:
        """The trees from `first` up to `stop`."""
        nodes = slice(*self.node_offsets[[first, stop]])
        leaves, cuts = self.leaf_offsets[first : stop + 1], self.cut_offsets[nodes.start : nodes.stop + 1]
        return self.of(
            self.n_features,
            base_score=self.base_score,
            tree_output=self.tree_output[first:stop],
            leaf_offsets=leaves - leaves[0],
            leaf_values=self.leaf_values[leaves[0] : leaves[-1]],
            cut_offsets=cuts - cuts[0],
            cuts=self.cuts[cuts[0] : cuts[-1]],
            **{name: getattr(self, name)[nodes] for name in _NODE_FIELDS},
        )

    @property
    def n_trees(self) -> int:
        return len(self.leaf_offsets) - 1

    @property
    def node_offsets(self) -> NDArray[np.int64]:
        """[trees + 1]: where each tree's nodes lie in the node arrays."""
        return self.leaf_offsets - np.arange(self.n_trees + 1)

    def node_cuts(self, node: int) -> NDArray[np.float64]:
        """A node's cuts. Where there is just one, values up to and including it go left."""
        return self.cuts[self.cut_offsets[node] : self.cut_offsets[node + 1]]

    def leaf_paths(self, tree: int) -> list[list[tuple[int, bool]]]:
        """For each leaf of a tree, the (index in the node arrays, went left) steps from the root."""
        first, stop = map(int, self.node_offsets[tree : tree + 2])
        paths: dict[int, list[tuple[int, bool]]] = {0 if stop > first else ~0: []}
        for node in range(first, stop):
            path = paths[node - first]
            paths[int(self.left[node])] = [*path, (node, True)]
            paths[int(self.right[node])] = [*path, (node, False)]
        return [paths[~leaf] for leaf in range(stop - first + 1)]

    def raw_score(self, leaves: NDArray[np.integer[Any]]) -> NDArray[np.float64]:
        """[rows, outputs]: the base score plus the values of the given [rows, trees] leaves."""
        adds_to = self.tree_output[:, None] == np.arange(len(self.base_score))
        return self.base_score + self.leaf_values[leaves + self.leaf_offsets[:-1]] @ adds_to

    def validate(self) -> None:
        """Raise unless these are well-formed trees, which kernels can read without checking bounds."""
        for name, dtype in DTYPES.items():
            array = getattr(self, name)
            _require(isinstance(array, np.ndarray) and array.dtype == dtype and array.ndim == 1, name)
        _require(type(self.n_features) is int and 0 <= self.n_features <= MAX_FEATURES, "n_features")
        _require(_divides(self.leaf_offsets, len(self.leaf_values)), "leaf_offsets")
        nodes = len(self.leaf_values) - self.n_trees
        for name in _NODE_FIELDS:
            _require(len(getattr(self, name)) == nodes, name)
        for name in ("base_score", "leaf_values", "gain"):
            _require(np.isfinite(getattr(self, name)).all(), name)
        outputs = len(self.base_score)
        _require(outputs > 0, "base_score")
        _require(len(self.tree_output) == self.n_trees and _below(self.tree_output, outputs), "tree_output")
        _require(_below(self.feature, self.n_features), "feature")
        _require(len(self.cuts) + self.n_trees <= MAX_CUTS and not np.isnan(self.cuts).any(), "cuts")
        _require(
            len(self.cut_offsets) == nodes + 1 and _divides(self.cut_offsets, len(self.cuts)), "cut_offsets"
        )
        rising = self.cuts[1:] > self.cuts[:-1]
        rising[self.cut_offsets[1:-1] - 1] = True
        _require(rising.all(), "cuts")
        _require(self._children_form_trees(), "left and right")

    def _children_form_trees(self) -> bool:
        """Whether each child is in its parent's tree, comes after it, and has no other parent."""
        tree = owners(self.node_offsets)
        first, stop = self.node_offsets[tree], self.node_offsets[tree + 1]
        child = np.stack([self.left, self.right]).astype(np.int64)
        is_leaf = child < 0
        index = first + np.where(is_leaf, ~child, child)
        inside = np.where(is_leaf, index <= stop, (index > np.arange(len(tree))) & (index < stop))
        slots = np.where(is_leaf, len(tree) + index + tree, index)
        return bool(inside.all() and np.bincount(slots.ravel()).max(initial=0) <= 1)


def _require(holds: object, field: str) -> None:
    if not holds:
        raise GbdtlrError(f"The trees are damaged or too large: see their {field}.")


def _below(values: NDArray[np.int32], stop: int) -> bool:
    return bool(((values >= 0) & (values < stop)).all())


def _divides(bounds: NDArray[np.int64], total: int) -> bool:
    """Whether the bounds divide `total` items into runs, none of them empty."""
    spans = len(bounds) > 0 and bounds[0] == 0 and bounds[-1] == total
    return bool(spans and (bounds[1:] > bounds[:-1]).all())

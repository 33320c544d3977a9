"""The one scorer: keys and numbers -> entries of the store -> features -> leaves -> prediction.

Training measures the rows that it holds back with `descend` and `predict`, over entries of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import TEXT
from gbdtlr.columns.codec import Cells, read_cells
from gbdtlr.features.index import find, home
from gbdtlr.features.plan import Plan, field_keys
from gbdtlr.features.store import ROWS, Store
from gbdtlr.features.tree_features import Baseline, tree_features
from gbdtlr.linear.design import Sparse
from gbdtlr.model.parts import Head, Objective
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.jit import inline, kernel, read_only
from gbdtlr.runtime.losses import LARGEST_LOGIT
from gbdtlr.runtime.prefetch import prefetch
from gbdtlr.trees.leaves import LeafTable, compile_forest, find_leaves

CACHED_ROWS = 128  # whose entries stay in the second cache between look-up and use


class Trees(NamedTuple):
    """Some of a head's forests, as the kernels take them."""

    features: Records
    baseline: Baseline
    table: LeafTable
    first_leaves: Positions  # [trees], among all of the head's

    @classmethod
    def of(cls, plan: Plan, objective: Objective, head: Head, forests: range) -> "Trees":
        first, stop = head.bounds[[forests.start, forests.stop]].tolist()
        table = compile_forest(head.forest.between(first, stop))
        first_leaves = head.forest.leaf_offsets[first:stop].astype(np.uint32)
        return cls(read_only(plan.features), objective.baseline(), table, first_leaves)


class Weights(NamedTuple):
    """The head's regression, as the kernels take it."""

    leaves: Doubles  # [leaves, 2]: in GBDT+LR, and in the trees alone
    terms: tuple[float, ...]  # the head's intercept, slope and start; the base; and the link's two
    clicks: bool

    @classmethod
    def of(cls, objective: Objective, head: Head, forests: int) -> "Weights":
        """For the mean of that many forests."""
        terms = head.intercept, head.slope, head.start, objective.base, *objective.link
        leaves = np.column_stack([head.means, head.forest.leaf_values]) / forests
        return cls(leaves, tuple(map(float, terms)), objective.clicks)


class Scorer(NamedTuple):
    """A whole model, as the kernels take it."""

    binnings: Records
    fields: Records
    slots: Records
    counts: Singles
    beliefs: Singles
    trees: Trees
    weights: Weights

    @classmethod
    def of(cls, plan: Plan, objective: Objective, store: Store, head: Head) -> "Scorer":
        arrays = plan.binnings, plan.fields, store.slots, store.entries["counts"], store.entries["beliefs"]
        trees = Trees.of(plan, objective, head, range(head.forests))
        return cls._make([*map(read_only, arrays), trees, Weights.of(objective, head, head.forests)])


class Trace(NamedTuple):
    """The steps between some rows' entries and their predictions."""

    features: Singles  # [rows, features]
    margins: Doubles  # [rows]: the linear layer's, less the average's
    leaves: Positions  # [rows, trees], among all of the head's


@kernel
def locate(scorer: Scorer, keys: Keys, numbers: Singles, bags: Bags) -> Sparse:
    """Where the rows' entries lie in the store."""
    slots, (wanted, bags) = scorer.slots, field_keys(scorer.binnings, scorer.fields, keys, numbers, bags)
    rows, width = wanted.shape
    indices, items = np.empty((rows, width), np.uint32), np.empty(len(bags.items), np.uint32)
    for row in range(rows):
        for field in range(width):
            prefetch(slots, home(wanted[row, field], len(slots)))
    for row in range(rows):
        for field in range(width):
            indices[row, field] = position = slots[find(slots, wanted[row, field])].position or np.uint32(
                field
            )
            prefetch(scorer.beliefs, np.uint64(2 * position))
            prefetch(scorer.counts, np.uint64(4 * position))
        for bag in range(bags.bounds.shape[1] - 1):
            for at in range(bags.bounds[row, bag], bags.bounds[row, bag + 1]):
                items[at] = slots[find(slots, bags.items[at])].position or np.uint32(width + bag)
    return Sparse(indices, Bags(bags.bounds, items, bags.values))


@kernel
def descend(trees: Trees, counts: Singles, beliefs: Singles, x: Sparse, numbers: Singles) -> Trace:
    features, margins = tree_features(trees.features, trees.baseline, counts, beliefs, x, numbers)
    leaves = np.empty((len(features), len(trees.first_leaves)), np.uint32)
    find_leaves(trees.table, features, leaves)
    for row in range(len(leaves)):
        for tree in range(leaves.shape[1]):
            leaves[row, tree] += trees.first_leaves[tree]
    return Trace(features, margins, leaves)


@kernel
def predict(weights: Weights, margins: Doubles, leaves: Positions, out: Doubles) -> None:
    """Fill `out[rows, models]` with GBDT+LR and, if there is room, the LR alone and the trees alone."""
    intercept, slope, start = weights.terms[:3]
    for row in range(len(margins)):
        ours, trees = 0.0, 0.0
        for tree in range(leaves.shape[1]):
            ours += weights.leaves[leaves[row, tree], 0]
            trees += weights.leaves[leaves[row, tree], 1]
        out[row, 0] = _link(weights.terms, weights.clicks, intercept + slope * margins[row] + ours)
        if out.shape[1] > 1:
            out[row, 1] = _link(weights.terms, weights.clicks, margins[row])
            out[row, 2] = _link(weights.terms, weights.clicks, start * margins[row] + trees)


@inline
def _link(terms: tuple[float, ...], clicks: bool, margin: float) -> float:
    value = terms[4] + terms[5] * (terms[3] + margin)
    return 1 / (1 + math.exp(-min(max(value, -LARGEST_LOGIT), LARGEST_LOGIT))) if clicks else value


@kernel
def count_unseen(fields: Any, counts: Singles, indices: Positions, unseen: Ints) -> None:
    """Add to `unseen[categories]` the rows whose value no earlier row had."""
    for field in range(indices.shape[1]):
        if fields[field].order == 1 and fields[field].sources[0] < len(unseen):
            for row in range(len(indices)):
                unseen[fields[field].sources[0]] += counts[indices[row, field], ROWS] == 0


@kernel
def score(scorer: Scorer, keys: Keys, numbers: Singles, bags: Bags, out: Doubles, unseen: Ints) -> None:
    for first in range(0, len(keys), CACHED_ROWS):
        rows = slice(first, first + CACHED_ROWS)
        x = locate(scorer, keys[rows], numbers[rows], Bags(bags.bounds[rows], bags.items, bags.values))
        _, margins, leaves = descend(scorer.trees, scorer.counts, scorer.beliefs, x, numbers[rows])
        predict(scorer.weights, margins, leaves, out[rows])
        count_unseen(scorer.fields, scorer.counts, x.indices, unseen)


@kernel
def score_text(scorer: Scorer, codecs: Any, text: bytes, out: Doubles, unseen: Ints) -> bool:
    """As `score`, for rows whose cells are spelt out and parted by NUL. False if a cell needs a closer look."""
    rows, data, categories, numerals = len(out), np.frombuffer(text, np.uint8), 0, 0
    for codec in codecs:
        categories, numerals = categories + codec.category, numerals + codec.number
    starts, cells = np.empty(rows * len(codecs) + 2, np.int32), 1
    for at in range(len(data)):
        starts[cells] = at + 1
        cells += (data[at] == 0) & (cells < len(starts) - 1)
    if cells != len(starts) - 2:  # a cell holds a NUL of its own
        return False
    starts[0], starts[cells] = 0, len(data) + 1
    keys, exact = np.empty((rows, categories), np.uint64), np.empty(rows * numerals)
    numbers, kinds = np.empty((rows, numerals), np.float32), np.empty(len(exact), np.uint8)
    read_cells(codecs, data, starts[:-1], 1, Cells(keys.reshape(-1), exact, kinds))
    for at in range(len(exact)):
        if kinds[at] == TEXT:
            return False
        numbers.flat[at] = exact[at]
    bags = Bags(np.empty((rows, 0), np.int64), np.empty(0, np.uint64), np.empty(0, np.float32))
    score(scorer, keys, numbers, bags, out, unseen)
    return True

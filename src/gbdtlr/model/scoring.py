"""The one scorer: keys and numbers -> entries of the store -> features -> leaves -> prediction.

Training measures the rows that it holds back with `descend` and `predict`, over entries of its own.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.rows import Rows
from gbdtlr.factors.vectors import MOST_ITEMS, pair_margin
from gbdtlr.features.index import find
from gbdtlr.features.plan import STAND_IN, Plan, item_key, item_keys
from gbdtlr.features.store import CODE_COLUMN, ROWS, Store
from gbdtlr.features.terms import POSITION, TRENDS, beside_trees, fill_offsets, term_records
from gbdtlr.features.tree_features import Baseline, fill_features
from gbdtlr.linear.design import Sparse
from gbdtlr.model.locating import Located, bin_entries, locate
from gbdtlr.model.parts import Head, Objective
from gbdtlr.runtime.arrays import Doubles, Flags, Ints, Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.jit import inline, read_only, scanner, uncounted_kernel
from gbdtlr.runtime.losses import LARGEST_LOGIT
from gbdtlr.runtime.memory import pointer
from gbdtlr.trees.leaves import LeafTable, compile_forest, find_leaves, scratch_for

CACHED_ROWS = 128  # whose entries stay in the second cache between look-up and use


class Trees(NamedTuple):
    """Some of a head's forests, as the kernels take them."""

    features: Records
    blend: Doubles
    baseline: Baseline
    terms: Records
    table: LeafTable
    first_leaves: Positions  # [trees], among all of the head's

    @classmethod
    def of(cls, plan: Plan, objective: Objective, head: Head, forests: range) -> "Trees":
        first, stop = head.bounds[[forests.start, forests.stop]].tolist()
        table = compile_forest(head.forest.between(first, stop))
        first_leaves = head.forest.leaf_offsets[first:stop].astype(np.uint32)
        linear = read_only(plan.blend), objective.baseline(), term_records(objective.terms)
        return cls(read_only(plan.features), *linear, table, first_leaves)


class Weights(NamedTuple):
    """The head's regression, as the kernels take it."""

    leaves: Doubles  # [leaves, 2]: in GBDT+LR, and in the trees alone
    constants: tuple[float, ...]  # the head's intercept, slope and start; the base; and the link's two
    shares: tuple[float, float]  # of the terms
    clicks: bool

    @classmethod
    def of(cls, objective: Objective, head: Head, forests: int) -> "Weights":
        """For the mean of that many forests."""
        constants = head.intercept, head.slope, head.start, objective.base, *objective.link
        leaves = np.column_stack([head.means, head.forest.leaf_values]) / forests
        return cls(leaves, tuple(map(float, constants)), objective.shares, objective.clicks)


class Scorer(NamedTuple):
    """A whole model, as the kernels take it."""

    binnings: Records
    fields: Records
    scalings: Records
    centres: Singles
    slots: Records
    unseen: Positions  # [fields]: the entry that an unseen key gets
    binned: Positions
    counts: Singles
    beliefs: Singles
    paired: Ints
    factor_slots: Records
    stood_in: Flags  # [paired columns]: whether an unseen value is taken for a new one, of which factors say nothing
    vectors: Singles
    trees: Trees
    weights: Weights

    @classmethod
    def of(
        cls, plan: Plan, objective: Objective, store: Store, factors: Store, head: Head, categories: int
    ) -> "Scorer":
        fields = np.arange(len(plan.fields))
        unseen = store.locate(item_keys(fields, np.full(len(fields), STAND_IN)), fields.astype(np.uint32))
        arrays = (
            plan.binnings,
            plan.fields,
            plan.scalings,
            plan.centres,
            store.slots,
            unseen,
            bin_entries(plan, store, unseen, categories),
            store.entries["counts"],
            store.entries["beliefs"],
        )
        trees = Trees.of(plan, objective, head, range(head.forests))
        own = np.array(plan.own_fields(categories), np.int64)
        stood_in = np.isin(plan.paired, np.flatnonzero(unseen[own] != own))
        latent = plan.paired, factors.slots, stood_in, factors.entries["vectors"]
        return cls._make([*map(read_only, arrays + latent), trees, Weights.of(objective, head, head.forests)])


class Trace(NamedTuple):
    """The steps between some rows' entries and their predictions."""

    features: Singles  # [rows, features]
    margins: Doubles  # [rows]: the linear layer's, less the average's
    offsets: Doubles  # [rows, 2]: of the terms
    leaves: Positions  # [rows, trees], among all of the head's
    scratch: Any

    @classmethod
    def room(cls, trees: Trees, rows: int) -> "Trace":
        features, leaves = (
            np.empty((rows, len(trees.features)), "f4"),
            np.empty((rows, len(trees.first_leaves)), "u4"),
        )
        return cls(features, np.empty(rows), np.empty((rows, 2)), leaves, scratch_for(trees.table))


class Workspace(NamedTuple):
    """Room for scoring some rows at a time, since no kernel here makes an array."""

    located: Located
    factors: Singles  # [rows, pairs]: their margins
    trace: Trace

    @classmethod
    def room(cls, scorer: Scorer, like: Rows, rows: int = CACHED_ROWS) -> "Workspace":
        sources, fields = like.keys.shape[1] + len(scorer.binnings), len(scorer.fields) - like.bags.per_row
        factors = np.empty((rows, len(scorer.paired) // 2), np.float32)
        return cls(
            Located.room(rows, sources, fields, len(like.bags.items)), factors, Trace.room(scorer.trees, rows)
        )


@uncounted_kernel
def fill_factors(scorer: Scorer, keys: Keys, bags: Bags, out: Singles) -> None:
    """Fill `out[rows, pairs]` with the pairs' margins, or NaN where a value is new."""
    slots, baseline = scorer.factor_slots, scorer.trees.baseline
    for row in range(len(keys)):
        for first in range(0, len(scorer.paired), 2):
            left = slots[find(slots, item_key(first, keys[row, scorer.paired[first]]))].position or np.uint32(
                first
            )
            bag = scorer.paired[first + 1] - keys.shape[1]
            start, stop = (bags.bounds[row, bag], bags.bounds[row, bag + 1]) if bag >= 0 else (0, 1)
            start, total = max(start, stop - MOST_ITEMS), 0.0
            for at in range(start, stop):
                value = bags.items[at] if bag >= 0 else keys[row, scorer.paired[first + 1]]
                right = slots[find(slots, item_key(first + 1, value))].position or np.uint32(first + 1)
                total += pair_margin(scorer.vectors, left, right, bag >= 0, baseline.base, baseline.clicks)
                if (left == first and scorer.stood_in[first]) or (
                    right == first + 1 and scorer.stood_in[first + 1]
                ):
                    total = np.nan if bag < 0 else 0
            out[row, first // 2] = total / np.sqrt(max(stop - start, 1))


@uncounted_kernel
def descend(
    trees: Trees,
    counts: Singles,
    beliefs: Singles,
    x: Sparse,
    numbers: Singles,
    factors: Singles,
    trace: Trace,
) -> None:
    """Fill in the trace's first rows."""
    features, margins, offsets, leaves, scratch = trace
    fill_offsets(trees.terms, numbers, offsets)
    fill_features(
        trees.features, trees.blend, trees.baseline, counts, beliefs, x, numbers, factors, features, margins
    )
    find_leaves(trees.table, features[: len(numbers)], leaves, scratch)
    first_leaves = pointer(trees.first_leaves)
    for row in range(len(numbers)):
        own = pointer(leaves[row])
        for tree in range(leaves.shape[1]):
            own[tree] += first_leaves[tree]


@uncounted_kernel
def predict(weights: Weights, margins: Doubles, offsets: Doubles, leaves: Positions, out: Doubles) -> None:
    """Fill `out[rows, models]` with GBDT+LR and, if there is room, the LR alone and the trees alone."""
    intercept, slope, start = weights.constants[:3]
    for row in range(len(out)):
        beside, margin = beside_trees(weights.shares, offsets, row), margins[row]
        ours = beside + _sum_of_leaves(weights.leaves, 0, leaves, row)
        out[row, 0] = link(weights.constants, weights.clicks, intercept + slope * margin + ours)
        if out.shape[1] > 1:
            linear = margin + offsets[row, POSITION] + offsets[row, TRENDS]
            trees = beside + _sum_of_leaves(weights.leaves, 1, leaves, row)
            out[row, 1] = link(weights.constants, weights.clicks, linear)
            out[row, 2] = link(weights.constants, weights.clicks, start * margin + trees)


@scanner
def _sum_of_leaves(values: Doubles, column: int, leaves: Positions, row: int) -> float:
    """In four parts, since each addition to one sum has to wait for the last."""
    own, trees = pointer(leaves[row]), leaves.shape[1]
    a = b = c = d = 0.0
    for tree in range(0, trees - 3, 4):
        a, b = a + values[own[tree], column], b + values[own[tree + 1], column]
        c, d = c + values[own[tree + 2], column], d + values[own[tree + 3], column]
    for tree in range(trees & ~3, trees):
        a += values[own[tree], column]
    return (a + b) + (c + d)


@inline
def link(constants: tuple[float, ...], clicks: bool, margin: float) -> float:
    value = constants[4] + constants[5] * (constants[3] + margin)
    return 1 / (1 + math.exp(-min(max(value, -LARGEST_LOGIT), LARGEST_LOGIT))) if clicks else value


@uncounted_kernel
def count_unseen(fields: Any, counts: Singles, indices: Positions, unseen: Ints) -> None:
    """Add to `unseen[categories]` the rows whose value no earlier row had."""
    for field in range(indices.shape[1] if len(unseen) else 0):
        if fields[field].order == 1 and fields[field].sources[0] < len(unseen):
            total = 0
            for row in range(len(indices)):
                total += min(counts[indices[row, field], ROWS], counts[indices[row, field], CODE_COLUMN]) == 0
            unseen[fields[field].sources[0]] += total


@uncounted_kernel
def count_missing(keys: Keys, numbers: Singles, bags: Bags, gaps: Ints) -> None:
    """Add to the counts that follow the unseen ones in `gaps`, if it has any."""
    categories = keys.shape[1]
    first_number, first_bag = 2 * categories, 2 * categories + numbers.shape[1]
    for row in range(len(keys) if len(gaps) > categories else 0):
        for column in range(categories):
            gaps[categories + column] += keys[row, column] == MISSING_KEY
        for column in range(numbers.shape[1]):
            gaps[first_number + column] += np.isnan(numbers[row, column])
        for bag in range(bags.bounds.shape[1] - 1):
            gaps[first_bag + bag] += bags.bounds[row, bag] == bags.bounds[row, bag + 1]


@uncounted_kernel
def score(
    scorer: Scorer, keys: Keys, numbers: Singles, bags: Bags, room: Workspace, out: Doubles, gaps: Ints
) -> None:
    """`gaps` is empty, or counts each category's unseen values, and then perhaps the missing values of each
    category, number and bag."""
    count_missing(keys, numbers, bags, gaps)
    located, step = room.located, len(room.factors)
    for first in range(0, len(keys), step):
        rows = slice(first, min(first + step, len(keys)))
        own = Bags(bags.bounds[rows], bags.items, bags.values)
        locate(scorer, keys[rows], numbers[rows], own, located)
        x = Sparse(located.indices[: len(out[rows])], Bags(bags.bounds[rows], located.items, located.values))
        if len(scorer.paired):
            fill_factors(scorer, keys[rows], own, room.factors)
        descend(scorer.trees, scorer.counts, scorer.beliefs, x, numbers[rows], room.factors, room.trace)
        predict(scorer.weights, room.trace.margins, room.trace.offsets, room.trace.leaves, out[rows])
        count_unseen(scorer.fields, scorer.counts, x.indices, gaps[: keys.shape[1]])

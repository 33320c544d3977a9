"""The one scoring path: keys and numbers -> table entries -> features -> leaves -> prediction."""

import math
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import BLANK, MISSING_KEY, TEXT, cell_key, cell_number, trimmed
from gbdtlr.columns.schema import Schema
from gbdtlr.features.fields import field_key, fill_atoms
from gbdtlr.features.history import Past, fill_features
from gbdtlr.features.table import find, home
from gbdtlr.model.parts import Head, History, Layout, Objective
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Records, Singles, Slots
from gbdtlr.runtime.jit import kernel, scanner
from gbdtlr.runtime.losses import LARGEST_LOGIT
from gbdtlr.runtime.prefetch import prefetch
from gbdtlr.trees.leaves import LeafTable, compile_forest, find_leaves

_CHUNK = 128  # rows whose entries stay in the second cache between look-up and use


class Scorer(NamedTuple):
    """A model, as the kernels take it."""

    binnings: Records
    fields: Records
    features: Records
    entries: Records
    past: Past
    leaf_table: LeafTable
    leaf_offsets: Ints
    leaf_weights: Doubles  # [leaves, 2]: in GBDT+LR, and in the trees alone
    roles: Ints  # [columns, 2]: whether each is a category, and whether a number
    terms: tuple[float, float, float, float, float]  # intercept, slope, start, and the link's two


class Trace(NamedTuple):
    """The steps between some rows and their scores."""

    slots: Slots  # [rows, fields], in `entries`
    features: Singles  # [rows, features]
    margins: Doubles  # [rows]
    leaves: Slots  # [rows, trees], numbered within each tree


def make_scorer(schema: Schema, objective: Objective, layout: Layout, history: History, head: Head) -> Scorer:
    def fixed(array: Any) -> Any:  # loaded arrays are read-only, and one kernel serves all models
        array = array.view()
        array.flags.writeable = False
        return array

    return Scorer(
        *map(fixed, (layout.binnings, layout.fields, layout.features, history.entries)),  # type: ignore[call-arg]
        objective.past(),
        compile_forest(head.forest),
        fixed(head.forest.leaf_offsets),
        np.column_stack([head.means, head.forest.leaf_values]) / head.forests,
        np.array([(column.category, column.number) for column in schema.columns], np.int64).reshape(-1, 2),
        (float(head.intercept), float(head.slope), float(head.start), *map(float, objective.link)),
    )


@kernel
def trace(scorer: Scorer, keys: Keys, numbers: Singles) -> Trace:
    rows, fields, entries = len(keys), scorer.fields, scorer.entries
    atoms = np.empty(keys.shape[1] + len(scorer.binnings), np.uint64)
    wanted = np.empty((rows, len(fields)), np.uint64)
    for row in range(rows):
        fill_atoms(scorer.binnings, keys, numbers, row, atoms)
        for field in range(len(fields)):
            wanted[row, field] = field_key(fields, field, atoms)
            prefetch(entries, home(wanted[row, field], len(entries)))
    slots = np.empty((rows, len(fields)), np.uint32)
    for row in range(rows):
        for field in range(len(fields)):
            slots[row, field] = find(entries, wanted[row, field])
    x, margins = np.empty((rows, len(scorer.features)), np.float32), np.empty(rows)
    fill_features(scorer.features, fields, entries, scorer.past, slots, numbers, x, margins)
    leaves = np.empty((rows, len(scorer.leaf_offsets) - 1), np.uint32)
    find_leaves(scorer.leaf_table, x, leaves)
    return Trace(slots, x, margins, leaves)


@scanner
def _link(scorer: Scorer, margin: float) -> float:
    value = scorer.terms[3] + scorer.terms[4] * (scorer.past.base + margin)
    return (
        1 / (1 + math.exp(-min(max(value, -LARGEST_LOGIT), LARGEST_LOGIT))) if scorer.past.clicks else value
    )


@kernel
def score(scorer: Scorer, keys: Keys, numbers: Singles, out: Doubles, unseen: Ints) -> None:
    """Fill `out[rows, 3]` as `Scored.predictions`, and add to `unseen[categories]`."""
    intercept, slope, start = scorer.terms[:3]
    offsets, weights, entries = scorer.leaf_offsets, scorer.leaf_weights, scorer.entries
    for first in range(0, len(keys), _CHUNK):
        slots, _, margins, leaves = trace(
            scorer, keys[first : first + _CHUNK], numbers[first : first + _CHUNK]
        )
        for row in range(len(slots)):
            ours, trees = 0.0, 0.0
            for tree in range(leaves.shape[1]):
                leaf = np.uint64(offsets[tree] + leaves[row, tree])
                ours += weights[leaf, 0]
                trees += weights[leaf, 1]
            out[first + row, 0] = _link(scorer, intercept + slope * margins[row] + ours)
            out[first + row, 1] = _link(scorer, margins[row])
            out[first + row, 2] = _link(scorer, start * margins[row] + trees)
            for column in range(len(unseen)):
                unseen[column] += entries[slots[row, column + 1]].key == 0


@kernel
def score_text(scorer: Scorer, text: bytes, out: Doubles, unseen: Ints) -> bool:
    """As `score`, for rows whose cells are spelt out and parted by NUL. False if a cell is bad."""
    roles, rows = scorer.roles, len(out)
    categories = numerals = 0
    for column in range(len(roles)):
        categories += roles[column, 0]
        numerals += roles[column, 1]
    keys, numbers = np.empty((rows, categories), np.uint64), np.empty((rows, numerals), np.float32)
    end = -1
    for row in range(rows):
        key = number = 0
        for column in range(len(roles)):
            begin = end = end + 1
            while end < len(text) and text[end] != 0:
                end += 1
            start, stop = trimmed(text, begin, end)
            blank = False
            if roles[column, 1]:
                numbers[row, number], kind = cell_number(text, start, stop)
                if kind == TEXT:
                    return False
                blank = kind == BLANK
                number += 1
            if roles[column, 0]:
                keys[row, key] = MISSING_KEY if blank else cell_key(text, start, stop)
                key += 1
    if end != len(text):  # a cell held a NUL of its own
        return False
    score(scorer, keys, numbers, out, unseen)
    return True

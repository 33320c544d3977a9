"""Finding the leaf that each row falls in, in each tree of a compiled forest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.jit import inline, kernel
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.trees import table as at
from gbdtlr.trees.table import LeafTable, compile_forest
from gbdtlr.trees.vectors import (
    FANOUT,
    MASK_BITS,
    all_leaves,
    count_below,
    float_words,
    narrow,
    pointer,
    store_leaves,
)

__all__ = ["LeafTable", "compile_forest", "find_leaves", "leaves"]

_BATCH_CELLS = 4096  # a batch's intervals share the first cache with a block's masks
_MIN_BATCH = 128
_TASK_LEAVES = 2**20  # enough work to hide a hand-over between threads

Floats = NDArray[np.floating[Any]]
Leaves = NDArray[np.unsignedinteger[Any]]


def leaves(table: LeafTable, x: Floats, threads: int | None = None) -> Leaves:
    """[rows, trees]: the leaf numbers of [rows, features] values, in the narrowest unsigned type."""
    features, trees, most_leaves = table.words[[at.FEATURES, at.TREES, at.MOST_LEAVES]].tolist()
    if x.ndim != 2 or x.shape[1] != features:
        raise GbdtlrError(f"The trees take rows of {features} features, but the input has shape {x.shape}.")
    out = np.empty((len(x), trees), np.min_scalar_type(most_leaves - 1))
    dtype = np.float32 if x.dtype == np.float32 else np.float64

    def work(start: int, stop: int) -> None:
        rows = np.ascontiguousarray(x[start:stop], dtype)
        rows.flags.writeable = False  # so that read-only input does not compile a second kernel
        find_leaves(table, rows, out[start:stop])

    over_ranges(work, len(x), max(_TASK_LEAVES // (trees + features + 1), 4 * _MIN_BATCH), threads)
    return out


@kernel
def find_leaves(table: LeafTable, x: Floats, out: Leaves) -> None:
    """Fill `out[rows, trees]` with the leaves of `x[rows, features]`. Both are C-contiguous.

    `x` is float32 or float64, and `out` is any unsigned type that holds the leaf numbers.
    """
    columns = table.words[at.COLUMNS] + 1
    batch = max(min(max(_BATCH_CELLS // columns, _MIN_BATCH), len(x)), 1)
    _find_in_batches(table.words, x, out, np.empty(batch * columns, np.int32), batch)


@inline
def _find_in_batches(
    table: NDArray[np.int32], x: Floats, out: Leaves, scratch: NDArray[np.int32], batch: int
) -> None:
    """Holding the arrays as arguments keeps them alive while only pointers to them are in use."""
    words, intervals = pointer(table), pointer(scratch)
    for first in range(0, len(x), batch):
        rows = min(batch, len(x) - first)
        _search(words, pointer(x), x.shape[1], first, rows, intervals)
        if words[at.WIDTH]:
            _and_masks(words, intervals, first, rows, pointer(out))
        else:
            _walk(words, intervals, first, rows, pointer(out))


@inline
def _search(words: Any, x: Any, features: int, first: int, rows: int, intervals: Any) -> None:
    """Fill `intervals[rows, columns]`."""
    columns, size = words[at.COLUMNS], float_words(x)
    for column in range(columns):
        record = at.HEADER_SIZE + column * at.COLUMN_SIZE
        feature, depth = words[record + at.FEATURE], words[record + at.DEPTH]
        root, nan = words[record + at.SEARCH + size - 1], words[record + at.NAN_INTERVAL]
        for row in range(rows):
            value = x[(first + row) * features + feature]
            below, level = count_below(words, root, value), 0
            for _ in range(depth - 1):
                level = level * FANOUT + 1
                below = below * FANOUT + count_below(words, root + (level + below) * FANOUT * size, value)
            intervals[row * columns + column] = nan + (value == value) + below


@inline
def _and_masks(words: Any, intervals: Any, first: int, rows: int, out: Any) -> None:
    trees, columns, width = words[at.TREES], words[at.COLUMNS], words[at.WIDTH]
    block = words[at.BODY] + 0
    for tree in range(0, trees, MASK_BITS // width):
        start, stop = words[block + at.FIRST_COLUMN], words[block + at.STOP_COLUMN]
        lookup = words[block + at.LOOKUP]
        for row in range(rows):
            masks = all_leaves()
            for listed in range(start, stop):
                masks = narrow(masks, words, words[lookup + intervals[row * columns + words[listed]]])
            store_leaves(masks, width, out, (first + row) * trees + tree, trees - tree)
        block += at.BLOCK_SIZE


@inline
def _walk(words: Any, intervals: Any, first: int, rows: int, out: Any) -> None:
    trees, columns = words[at.TREES], words[at.COLUMNS]
    for tree in range(trees):
        for row in range(rows):
            node = words[words[at.BODY] + tree]
            while node >= 0:
                node = _child(words, node, intervals[row * columns + words[node + at.COLUMN]])
            out[(first + row) * trees + tree] = ~node


@inline
def _child(words: Any, node: int, interval: int) -> int:
    first = words[node + at.FIRST_CUT] + 0
    cut, count = first, words[node + at.STOP_CUT] - first
    while count > 1:
        half = count >> 1
        cut += half * (words[cut + half - 1] < interval)
        count -= half
    odd = (cut - first + (words[cut] < interval)) & 1
    return words[
        node + at.LEFT + (odd | (words[node + at.NAN_RIGHT] & (interval == words[node + at.NAN_AT])))
    ]

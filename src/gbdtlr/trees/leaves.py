"""Finding the leaf that each row falls in, in each tree of a compiled forest."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.jit import inline, uncounted_kernel
from gbdtlr.runtime.memory import pointer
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
    store_leaves,
)

__all__ = ["LeafTable", "compile_forest", "find_leaves", "leaves", "scratch_for"]

_BATCH_CELLS = 8192  # a batch's intervals stay in cache while each block passes over them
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
    dtype: type[np.floating[Any]] = np.float32 if x.dtype == np.float32 else np.float64

    def work(start: int, stop: int) -> None:
        rows: Floats = np.ascontiguousarray(x[start:stop], dtype)
        rows.flags.writeable = False  # so that read-only input does not compile a second kernel
        find_leaves(table, rows, out[start:stop], scratch_for(table))

    over_ranges(work, len(x), max(_TASK_LEAVES // (trees + features + 1), 4 * _MIN_BATCH), threads)
    return out


def scratch_for(table: LeafTable) -> NDArray[np.int32]:
    """Room for the intervals of a batch of rows, and two more cells for each column and for each row."""
    return np.empty(max(_BATCH_CELLS, (_MIN_BATCH + 2) * (table.words[at.COLUMNS] + 2)), np.int32)


@uncounted_kernel
def find_leaves(table: LeafTable, x: Floats, out: Leaves, scratch: NDArray[np.int32]) -> None:
    """Fill `out[rows, trees]` with the leaves of `x[rows, features]`. Both are C-contiguous.

    `x` is float32 or float64, and `out` is any unsigned type that holds the leaf numbers. A column that has one
    value in a whole batch, as what candidates share does, is searched and applied once.
    """
    words, columns = pointer(table.words), table.words[at.COLUMNS]
    varies, listed, intervals = pointer(scratch), pointer(scratch[columns:]), pointer(scratch[2 * columns :])
    batch = len(scratch) // (columns + 2) - 2
    for first in range(0, len(x), batch):
        rows = min(batch, len(x) - first)
        if rows == 1:
            _search_row(words, pointer(x), first * x.shape[1], intervals)
        else:
            _search(words, pointer(x), x.shape[1], first, rows, varies, intervals)
        if words[at.WIDTH]:
            _and_masks(words, varies, intervals, listed, first, rows, pointer(out))
        else:
            _walk(words, varies, intervals, first, rows, pointer(out))


@inline
def _search(words: Any, x: Any, features: int, first: int, rows: int, varies: Any, intervals: Any) -> None:
    """Fill `varies[columns]` and `intervals[columns, rows]`, or just the first row of a column that does not vary."""
    for column in range(words[at.COLUMNS]):
        cell, depth, root, nan = _column(words, column, x, first * features)
        varies[column] = _varies(x, cell, features, rows)
        if not varies[column]:
            intervals[column * rows] = nan + _interval(words, root, depth, x, cell)
        elif depth == 1:  # the usual depths are spelt out, so that their loops unroll
            for row in range(rows):
                intervals[column * rows + row] = nan + _interval(words, root, 1, x, cell + row * features)
        elif depth == 2:
            for row in range(rows):
                intervals[column * rows + row] = nan + _interval(words, root, 2, x, cell + row * features)
        else:
            for row in range(rows):
                intervals[column * rows + row] = nan + _interval(words, root, depth, x, cell + row * features)


@inline
def _search_row(words: Any, x: Any, start: int, intervals: Any) -> None:
    """As `_search`, without the cost of setting up a loop over one row."""
    for column in range(words[at.COLUMNS]):
        cell, depth, root, nan = _column(words, column, x, start)
        intervals[column] = nan + _interval(words, root, depth, x, cell)


@inline
def _column(words: Any, column: int, x: Any, start: int) -> tuple[int, int, int, int]:
    """Its cell in the row at `x[start]`, its search tree's depth and root, and its interval for NaN."""
    record = at.HEADER_SIZE + column * at.COLUMN_SIZE
    cell, depth = start + words[record + at.FEATURE], words[record + at.DEPTH]
    return cell, depth, words[record + at.SEARCH + float_words(x) - 1], words[record + at.NAN_INTERVAL]


@inline
def _varies(x: Any, first: int, step: int, rows: int) -> bool:
    """Whether any of so many values, a step apart, differs from the first. One NaN is like another."""
    row, value = 1, x[first]
    while row < rows and (
        x[first + row * step] == value or (np.isnan(value) and np.isnan(x[first + row * step]))
    ):
        row += 1
    return row < rows


@inline
def _interval(words: Any, root: int, depth: int, x: Any, cell: int) -> int:
    """0 for NaN, and otherwise one more than the number of cuts below `x[cell]`."""
    value = x[cell]
    below, level = count_below(words, root, value), 0
    while depth > 1:
        level, depth = level * FANOUT + 1, depth - 1
        below = below * FANOUT + count_below(words, root + (level + below) * FANOUT * float_words(x), value)
    return below + (value == value)


@inline
def _and_masks(words: Any, varies: Any, intervals: Any, listed: Any, first: int, rows: int, out: Any) -> None:
    trees, width = words[at.TREES], words[at.WIDTH]
    block = words[at.BODY]
    for tree in range(0, trees, MASK_BITS // width):
        lookup, shared = words[block + at.LOOKUP], all_leaves()
        columns, start, stop = words, words[block + at.FIRST_COLUMN], words[block + at.STOP_COLUMN]
        if rows > 1:  # apply the columns that do not vary, and list the others
            count = 0
            for place in range(start, stop):
                if varies[words[place]]:
                    listed[count], count = words[place], count + 1
                else:
                    shared = narrow(shared, words, words[lookup + intervals[words[place] * rows]])
            columns, start, stop = listed, 0, count
        for row in range(0, rows - 3, 4):  # four rows share each step's overhead
            a = b = c = d = shared
            for place in range(start, stop):
                cell = columns[place] * rows + row
                a = narrow(a, words, words[lookup + intervals[cell]])
                b = narrow(b, words, words[lookup + intervals[cell + 1]])
                c = narrow(c, words, words[lookup + intervals[cell + 2]])
                d = narrow(d, words, words[lookup + intervals[cell + 3]])
            for ahead in range(4):
                store_leaves(a, width, out, (first + row + ahead) * trees + tree, trees - tree)
                a, b, c = b, c, d
        for row in range(rows & ~3, rows):
            a = shared
            for place in range(start, stop):
                a = narrow(a, words, words[lookup + intervals[columns[place] * rows + row]])
            store_leaves(a, width, out, (first + row) * trees + tree, trees - tree)
        block += at.BLOCK_SIZE


@inline
def _walk(words: Any, varies: Any, intervals: Any, first: int, rows: int, out: Any) -> None:
    """Take all rows down a tree a level at a time, so that no row waits on a load or a branch."""
    trees = words[at.TREES]
    pending = words[at.COLUMNS] * rows  # past the intervals: a (row, node) pair for each row not at a leaf
    for tree in range(trees):
        root = words[words[at.BODY] + tree]
        for row in range(rows):
            intervals[pending + 2 * row], intervals[pending + 2 * row + 1] = row, root
            out[(first + row) * trees + tree] = 0
        stop = pending + 2 * rows * (root >= 0)
        while stop > pending:
            kept = pending
            for pair in range(pending, stop, 2):
                row, node = intervals[pair], intervals[pair + 1]
                column = words[node + at.COLUMN]
                node = _child(words, node, intervals[column * rows + row * varies[column]])
                intervals[kept], intervals[kept + 1] = row, node
                out[(first + row) * trees + tree] = ~node
                kept += 2 * (node >= 0)
            stop = kept


@inline
def _child(words: Any, node: int, interval: int) -> int:
    """The right child if an odd number of the node's cuts lie below the interval, else the left."""
    first = words[node + at.FIRST_CUT]
    cut, count = first, words[node + at.STOP_CUT] - first
    while count > 1:
        half = count >> 1
        cut += half * (words[cut + half - 1] < interval)
        count -= half
    odd = (cut - first + (words[cut] < interval)) & 1
    nan_right = words[node + at.NAN_RIGHT] & (interval == words[node + at.NAN_AT])
    return words[node + at.LEFT + (odd | nan_right)]

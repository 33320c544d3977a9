"""Compiling a forest into the table that the leaf kernels read.

A *column* is a feature that some split uses. Its distinct cuts divide it into *intervals*, numbered
across all columns: NaN first, then from low values to high. A search tree finds a value's interval.

For each interval and tree there is a mask, with a bit for each leaf that a value in that interval
can still reach. The AND of a row's masks, one a column, leaves the bit of the leaf that it falls in
(after QuickScorer, Lucchese et al. 2015). Trees go in *blocks*, whose masks fill one vector. A block
stores masks only where its own trees cut, about one vector a split, so it stays in cache.

Trees too large for a mask are stored as nodes instead, and walked.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from gbdtlr.runtime.jit import kernel
from gbdtlr.trees.forest import Forest, offsets, owners
from gbdtlr.trees.vectors import FANOUT, MASK_BITS, MASK_WIDTHS

# The header. WIDTH is the bits in a mask, or 0 for a walk. BODY is where the blocks or roots start.
FEATURES, TREES, MOST_LEAVES, COLUMNS, WIDTH, BODY, HEADER_SIZE = range(7)
# A column. Their records follow the header. SEARCH is followed by the search tree for float64.
FEATURE, NAN_INTERVAL, DEPTH, SEARCH, _, COLUMN_SIZE = range(6)
# A block: where its list of columns starts and stops, and where its masks are listed by interval.
FIRST_COLUMN, STOP_COLUMN, LOOKUP, BLOCK_SIZE = range(4)
# A node. LEFT and RIGHT are records or ~leaf. A cut is stored as the interval that it closes.
COLUMN, NAN_AT, NAN_RIGHT, FIRST_CUT, STOP_CUT, LEFT, RIGHT, NODE_SIZE = range(8)

_LINE_WORDS = 16
_MASK_WORDS = MASK_BITS // 32
_MAX_MASK_WORDS = 2**26  # blocks times intervals grows faster than the forest: past 256 MB, walk

Ints = NDArray[np.int64]


class LeafTable(NamedTuple):
    """A compiled forest, not for storing. One array, since each that a kernel is passed slows the call."""

    words: NDArray[np.int32]


class _Intervals(NamedTuple):
    features: Ints  # [columns]
    bounds: Ints  # [columns + 1]: each column's intervals
    distinct: list[NDArray[np.float64]]  # [columns]: sorted cuts
    column: Ints  # [nodes]
    closed: Ints  # [cuts]: the interval whose highest value is that cut


class _Packer:
    """Arrays laid end to end as 32-bit words, each starting on a cache line."""

    def __init__(self) -> None:
        self.parts: dict[int, NDArray[Any]] = {}
        self.size = 0

    def add(self, part: NDArray[Any]) -> int:
        """Where the array will start. It can still be filled in until `words` is called."""
        start = self.size
        self.parts[start] = part
        self.size += (part.nbytes // 4 // _LINE_WORDS + 1) * _LINE_WORDS
        return start

    def words(self) -> NDArray[np.int32]:
        room = np.zeros(self.size + _LINE_WORDS, np.int32)
        words = room[-room.ctypes.data // 4 % _LINE_WORDS :][: self.size]
        for start, part in self.parts.items():
            words[start : start + part.nbytes // 4] = part.ravel().view(np.int32)
        return words


def compile_forest(forest: Forest) -> LeafTable:
    """Build the table. A forest from outside must have passed `validate`."""
    intervals, packer = _intervals(forest), _Packer()
    n_columns = len(intervals.features)
    head = np.zeros(HEADER_SIZE + n_columns * COLUMN_SIZE, np.int32)
    packer.add(head)
    columns = head[HEADER_SIZE:].reshape(n_columns, COLUMN_SIZE)
    columns[:, FEATURE], columns[:, NAN_INTERVAL] = intervals.features, intervals.bounds[:-1]
    searches = [_search_tree(cuts) for cuts in intervals.distinct]
    columns[:, DEPTH] = [depth for depth, _ in searches]
    starts = offsets([len(tree) for _, tree in searches])[:-1]
    wide = np.concatenate([[], *(tree for _, tree in searches)])
    columns[:, SEARCH] = packer.add(_round_down(wide)) + starts
    columns[:, SEARCH + 1] = packer.add(wide) + 2 * starts

    most_leaves = int(np.diff(forest.leaf_offsets).max(initial=1))
    width = _mask_width(forest, intervals, most_leaves)
    body = _add_blocks(packer, forest, intervals, width) if width else _add_nodes(packer, forest, intervals)
    head[:HEADER_SIZE] = forest.n_features, forest.n_trees, most_leaves, n_columns, width, body
    return LeafTable(packer.words())


def _intervals(forest: Forest) -> _Intervals:
    used = np.bincount(forest.feature) > 0
    column = (np.cumsum(used) - 1)[forest.feature]
    cut_column = column[owners(forest.cut_offsets)]
    values, rank = np.unique(forest.cuts, return_inverse=True)
    pairs, pair = np.unique(cut_column * len(values) + rank, return_inverse=True)
    pair_column, pair_rank = np.divmod(pairs, max(len(values), 1))
    counts = np.bincount(pair_column)
    distinct = np.split(values[pair_rank], offsets(counts)[1:])[:-1]
    return _Intervals(np.flatnonzero(used), offsets(counts + 2), distinct, column, pair + 2 * cut_column + 1)


def _search_tree(cuts: NDArray[np.float64]) -> tuple[int, NDArray[np.float64]]:
    """Its depth, and its levels from the root down. Each entry is the highest cut beneath it."""
    depth = 1
    while FANOUT**depth <= len(cuts):
        depth += 1
    padded = np.full(FANOUT**depth, np.inf)
    padded[: len(cuts)] = cuts
    upper = [padded[FANOUT**height - 1 :: FANOUT**height] for height in range(depth - 1, 0, -1)]
    return depth, np.concatenate([*upper, padded[: (len(cuts) // FANOUT + 1) * FANOUT]])


def _round_down(cuts: NDArray[np.float64]) -> NDArray[np.float32]:
    """The float32 cuts that divide all float32 values as these do."""
    with np.errstate(over="ignore", under="ignore"):
        nearest = cuts.astype(np.float32)
        return np.where(nearest > cuts, np.nextafter(nearest, np.float32(-np.inf)), nearest)


def _mask_width(forest: Forest, intervals: _Intervals, most_leaves: int) -> int:
    width = next((bits for bits in MASK_WIDTHS if bits >= most_leaves), 0)
    lookups = -(-forest.n_trees * width // MASK_BITS) * int(intervals.bounds[-1])
    vectors = min(lookups, len(forest.cuts) + 2 * len(forest.feature))
    return width if lookups + vectors * _MASK_WORDS <= _MAX_MASK_WORDS else 0


def _add_blocks(packer: _Packer, forest: Forest, intervals: _Intervals, width: int) -> int:
    lanes, n_intervals = MASK_BITS // width, intervals.bounds[-1]
    n_blocks = -(-forest.n_trees // lanes)
    tree = owners(forest.node_offsets)
    block = tree // lanes

    # A *slot* is a block and an interval. A new vector starts at NaN, after it, and after each cut.
    nan_slot = block * n_intervals + intervals.bounds[intervals.column]
    cut_slot = block[owners(forest.cut_offsets)] * n_intervals + intervals.closed
    last_slot = block * n_intervals + intervals.bounds[intervals.column + 1] - 1
    is_start = np.zeros(n_blocks * n_intervals, np.bool_)
    is_start[nan_slot] = is_start[nan_slot + 1] = is_start[cut_slot + 1] = True
    starts = np.flatnonzero(is_start)
    runs = np.diff(starts, prepend=0, append=len(is_start))
    vector = np.repeat(np.arange(-1, len(starts), dtype=np.int32), runs)

    masks = np.full((len(starts), MASK_BITS // 64), -1, np.int64)
    _clear_unreachable(
        masks,
        np.stack([forest.node_offsets[tree], tree % lanes * width, forest.left, forest.right], axis=1),
        np.stack([vector[nan_slot], vector[last_slot], forest.missing_left], axis=1),
        np.array(forest.cut_offsets),
        vector[cut_slot],
    )
    vector *= _MASK_WORDS
    vector += packer.add(masks)

    uses = np.zeros((n_blocks, len(intervals.features)), np.bool_)
    uses[block, intervals.column] = True
    listed = packer.add(np.nonzero(uses)[1].astype(np.int32)) + offsets(uses.sum(axis=1))
    lookup = packer.add(vector) + np.arange(n_blocks) * n_intervals
    return packer.add(np.stack([listed[:-1], listed[1:], lookup], axis=1).astype(np.int32))


@kernel
def _clear_unreachable(
    masks: Ints, nodes: Ints, spans: NDArray[np.int32], cut_offsets: Ints, cut_vector: NDArray[np.int32]
) -> None:
    """In each vector of a node's column, clear the leaves on the side that is not taken.

    A row of `nodes` is (root, the mask's first bit, left, right), and one of `spans` is
    (NaN's vector, the column's last vector, whether NaN goes left).
    """
    for node in range(len(nodes) - 1, -1, -1):  # children first
        root, word, shift = nodes[node, 0], nodes[node, 1] // 64, nodes[node, 1] % 64
        left, right = nodes[node, 2], nodes[node, 3]
        taken = 1 << (shift + ~left) if left < 0 else nodes[root + left, 2]
        other = 1 << (shift + ~right) if right < 0 else nodes[root + right, 2]
        nodes[node, 2] = taken | other  # from here on, the leaves beneath this node
        masks[spans[node, 0], word] &= ~other if spans[node, 2] else ~taken
        cut = cut_offsets[node]
        for vector in range(spans[node, 0] + 1, spans[node, 1] + 1):
            masks[vector, word] &= ~other
            if cut < cut_offsets[node + 1] and vector == cut_vector[cut]:
                taken, other, cut = other, taken, cut + 1


def _add_nodes(packer: _Packer, forest: Forest, intervals: _Intervals) -> int:
    cuts = packer.add(intervals.closed.astype(np.int32)) + forest.cut_offsets
    nodes = np.empty((len(forest.feature), NODE_SIZE), np.int32)
    roots = packer.add(nodes) + forest.node_offsets[:-1] * NODE_SIZE
    root = roots[owners(forest.node_offsets)]
    nodes[:, COLUMN], nodes[:, NAN_AT] = intervals.column, intervals.bounds[intervals.column]
    nodes[:, NAN_RIGHT], nodes[:, FIRST_CUT], nodes[:, STOP_CUT] = ~forest.missing_left, cuts[:-1], cuts[1:]
    for field, child in ((LEFT, forest.left), (RIGHT, forest.right)):
        nodes[:, field] = np.where(child < 0, child, root + child * NODE_SIZE)
    return packer.add(np.where(np.diff(forest.leaf_offsets) > 1, roots, ~0).astype(np.int32))

"""The second half of the loop: the trees' leaves give each row its score, and learn from the labels that are due."""

import numpy as np

from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import MEAN, VARIANCE, learn_row
from gbdtlr.live.parts import Room, Trees
from gbdtlr.live.state import State
from gbdtlr.model.scoring import link
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.jit import scanner, uncounted_kernel
from gbdtlr.trees.leaves import find_leaves

_SHIFT_DRIFT = 1e-6  # the variance that a row adds to the intercept, which so follows the last few thousand

_FORGETTING = (
    1e-3  # as in `Pace`. A leaf's prior is so tight that it can follow any change without much noise.
)


@uncounted_kernel
def finish(trees: Trees, clicks: bool, state: State, room: Room, first: int, out: Doubles) -> None:
    """Score the rows that `follow` has put in the queue from `first` on. Each forest learns from its turn of them."""
    clock, queue, beliefs, forests = state.clock[0], state.queue, state.leaves, len(trees.bounds) - 1
    find_leaves(trees.table, room.features[: len(out)], room.leaves, room.scratch)
    for row in range(len(out)):
        _learn_leaves(trees, clicks, state, room, room.matured[row])
        total, forest = 0.0, (clock.dropped + first + row) % forests
        for tree in range(len(trees.first_leaves)):
            total += beliefs[np.uint64(trees.first_leaves[tree] + room.leaves[row, tree]), MEAN]
        for tree in range(trees.bounds[forest], trees.bounds[forest + 1]):
            queue.leaves[first + row, tree - trees.bounds[forest]] = room.leaves[row, tree]
        queue.impressions[first + row].forest = forest
        margin = (
            trees.constants[0] + trees.constants[1] * room.margins[row] + total / forests + beliefs[-1, MEAN]
        )
        out[row] = queue.impressions[first + row].score = link(trees.constants, clicks, margin)


@scanner
def _learn_leaves(trees: Trees, clicks: bool, state: State, room: Room, stop: int) -> None:
    clock, beliefs, taught = state.clock[0], state.leaves, room.taught
    for at in range(clock.untaught, stop):
        impression = state.queue.impressions[at]
        if impression.forest < 0 or not impression.weight:
            continue
        first, count = (
            trees.bounds[impression.forest],
            trees.bounds[impression.forest + 1] - trees.bounds[impression.forest],
        )
        for tree in range(count):
            taught[0, tree] = leaf = trees.first_leaves[first + tree] + state.queue.leaves[at, tree]
            beliefs[leaf, VARIANCE] += _FORGETTING * (trees.prior - beliefs[leaf, VARIANCE])
        taught[0, count] = len(beliefs) - 1
        beliefs[-1, VARIANCE] += _SHIFT_DRIFT
        offset = trees.constants[3] + trees.constants[0] + trees.constants[1] * impression.margin
        learn_row(
            beliefs,
            Sparse(taught[:, : count + 1], room.no_bags),
            0,
            offset,
            impression.label,
            impression.weight,
            clicks,
        )
    clock.untaught = max(clock.untaught, stop)

"""Going over a small log again, where its rows have no order in time and so any order will do.

The history pass is repeated in *laps* that start at different blocks. Each forest gets a lap of its own,
so that their errors differ. It must also be judged on that lap: on another, two rows could each be in
the other's history, and the chance likeness of their labels would pass for skill.

Counts of rows hold no labels, so they take in all the other rows, as they will for a row to be scored.
The weights that are saved are the laps' mean: one pass leans on its last rows, enough to put
calibration out by 3%.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from gbdtlr.features.history import count_keys
from gbdtlr.features.table import look_up
from gbdtlr.linear.online import learn
from gbdtlr.model.parts import Layout, Objective
from gbdtlr.runtime.arrays import Doubles, Ints, Records, Slots
from gbdtlr.runtime.executor import Executor
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.training.forests import Drawn, draw_block, sample_sizes
from gbdtlr.training.history import Block, Stored
from gbdtlr.training.options import Recipe

# For the lap that starts at each fold, the fold that its forest leaves out. One that comes early leaves
# the forest rows with more history, but the last fold gives the printed figures, and so it comes last.
_LEFT_OUT = (3, 2, 0, 1)
_LEARNED = ("mean", "variance", "seen", "clicks")


class Revisited(NamedTuple):
    blocks: list[Stored]  # each as it stood in the lap of the forest that leaves it out
    folds: Ints  # [blocks]
    lessons: list[Drawn]  # [forests]: the rows that each trains on


def revisit(
    stored: list[Stored],
    entries: Records,
    layout: Layout,
    objective: Objective,
    recipe: Recipe,
    executor: Executor,
) -> Revisited:
    """The weights in `entries` are replaced."""
    laps = _Laps([block.result() for block, _ in stored], entries, objective)
    count, forests = len(stored), len(_LEFT_OUT)
    folds = np.arange(count) * forests // count
    sizes = np.array([rows for _, rows in stored])
    means = np.zeros((2 * forests, len(entries)), np.float32)
    lessons: dict[int, Drawn] = {}
    judged: dict[int, Records] = {}

    def work(lap: int, _: int) -> None:
        start, between = divmod(lap, 2)  # a lap that starts between two folds only adds to the mean
        fold, first = _LEFT_OUT[start], np.searchsorted(folds, start) + between * count // (2 * forests)
        order, state, drawn = np.roll(np.arange(count), -first), laps.start(), []
        for at, rows in zip(
            laps.run(order, state), sample_sizes(sizes[order], recipe.tree_rows), strict=True
        ):
            if between:
                continue
            block = laps.block(at, state)
            if folds[at] == fold:
                judged[at] = block.entries
            else:
                drawn.append(draw_block(block, at, rows, layout, objective))
        means[lap] = state[:, 0]
        if not between:
            lessons[fold] = Drawn.join(drawn)

    over_ranges(work, len(means), 1, executor.threads)
    entries["mean"] = means.mean(axis=0)
    blocks = [
        Stored(executor.keep(_with, block, judged[at]), rows) for at, (block, rows) in enumerate(stored)
    ]
    return Revisited(blocks, folds, [lessons[fold] for fold in range(forests)])


def _with(block: Block, entries: Records) -> Block:
    return block._replace(entries=entries)


class _Laps:
    """The history pass, in memory. A lap's state is [slots of the table, `_LEARNED`]."""

    def __init__(self, blocks: list[Block], entries: Records, objective: Objective) -> None:
        self._blocks, self._entries, self._objective = blocks, entries, objective
        self._places: list[Slots] = [look_up(entries, np.ascontiguousarray(b.entries["key"])) for b in blocks]
        self._targets = [objective.targets(block.rows) for block in blocks]
        self._counts = [
            count_keys(block.slots, *targets, len(block.entries))[:, :2].astype(np.float32)
            for block, targets in zip(blocks, self._targets, strict=True)
        ]
        self._priors = np.zeros(len(entries))
        for block, places, counts in zip(blocks[::-1], self._places[::-1], self._counts[::-1], strict=True):
            self._priors[places] = block.entries["variance"]  # a key's first block holds its prior
            pruned = entries["key"][places] == 0
            self._priors[places[pruned]], counts[pruned] = 0, 0

    def start(self) -> np.ndarray:
        state = np.zeros((len(self._priors), len(_LEARNED)), np.float32)
        state[:, 1] = self._priors
        return state

    def run(self, order: Ints, state: np.ndarray) -> Iterator[int]:
        """Each block's number, just before the state learns from it."""
        for at in order.tolist():
            yield at
            block, known = self._blocks[at], state.take(self._places[at], axis=0)
            beliefs: Doubles = known[:, :2].astype(np.float64)
            offsets = np.full(block.rows.size, self._objective.base)
            label, weight = self._targets[at]
            learn(beliefs, block.slots, offsets, label, weight, self._objective.clicks)
            known[:, :2] = beliefs
            known[:, 2:] += self._counts[at]
            state.view("V16").put(self._places[at], known.view("V16"))

    def block(self, at: int, state: np.ndarray) -> Block:
        entries = self._entries.take(self._places[at])
        for name, values in zip(_LEARNED, state.take(self._places[at], axis=0).T, strict=True):
            entries[name] = values
        entries["usage"] = np.maximum(entries["usage"] - 1, 0)  # a row does not count itself
        return _with(self._blocks[at], entries)

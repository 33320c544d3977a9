"""Making more of a small log whose rows have no order in time, once the history pass has seen it all."""

import numpy as np

from gbdtlr.features.table import look_up
from gbdtlr.linear.online import learn
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Records
from gbdtlr.runtime.executor import Executor
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.training.history import Block, Stored

_LAPS = 8


def revisit(stored: list[Stored], entries: Records, objective: Objective, executor: Executor) -> list[Stored]:
    """The blocks, recounted. The weights in `entries` are steadied in place.

    A shuffled row has on average half the log before it, while a row to be scored has all of it.
    Counts hold no labels, so they can safely take in the later rows too.
    """
    blocks = [block.result() for block, _ in stored]
    places = [look_up(entries, np.ascontiguousarray(block.entries["key"])) for block in blocks]
    _average_laps(blocks, places, entries, objective, executor.threads)
    others = np.maximum(entries["usage"] - 1, 0)  # a row does not count itself
    return [
        Stored(executor.keep(_recounted, block, others[at]), rows)
        for (block, rows), at in zip(stored, places, strict=True)
    ]


def _recounted(block: Block, usage: np.ndarray) -> Block:
    entries = block.entries.copy()
    entries["usage"] = usage
    return block._replace(entries=entries)


def _average_laps(
    blocks: list[Block], places: list[np.ndarray], entries: Records, objective: Objective, threads: int
) -> None:
    """One pass leans on its last rows, enough to put calibration out by 3%. So average passes that end elsewhere."""
    priors = np.zeros(len(entries))
    for block, at in zip(blocks[::-1], places[::-1], strict=True):
        priors[at] = block.entries["variance"]  # a key's first block holds its prior
    priors[entries["key"] == 0] = 0  # keys that were pruned
    slots = [at[block.slots] for block, at in zip(blocks, places, strict=True)]
    means = np.zeros((_LAPS, len(entries)), np.float32)
    means[0] = entries["mean"]

    def work(start: int, lap: int) -> None:
        beliefs = np.column_stack([np.zeros(len(priors)), priors])
        for at in np.roll(np.arange(len(blocks)), lap * len(blocks) // _LAPS):
            offsets = np.full(len(slots[at]), objective.base)
            learn(beliefs, slots[at], offsets, *objective.targets(blocks[at].rows), objective.clicks)
        means[lap] = beliefs[:, 0]

    over_ranges(work, _LAPS - 1, 1, threads)
    entries["mean"] = means.mean(axis=0)

"""Counting each row's keys over the whole log, where the rows have no order in time.

A shuffled row has on average half the log before it, while a row to be scored has all of it. Counts
hold no labels, so they can safely take in the later rows too.
"""

import numpy as np

from gbdtlr.features.table import Table
from gbdtlr.runtime.arrays import Keys, Singles
from gbdtlr.runtime.executor import Executor
from gbdtlr.training.history import Block, Stored


def recounted(blocks: list[Stored], table: Table, executor: Executor) -> list[Stored]:
    return [
        Stored(executor.keep(_recount, block, table.usage(executor.fetch(_keys, block))), rows)
        for block, rows in blocks
    ]


def _keys(block: Block) -> Keys:
    return np.ascontiguousarray(block.entries["key"])


def _recount(block: Block, usage: Singles) -> Block:
    entries = block.entries.copy()
    entries["usage"] = np.maximum(usage - 1, 0)  # a row does not count itself
    return block._replace(entries=entries)

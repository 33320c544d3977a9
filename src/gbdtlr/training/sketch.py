"""Recognising rows that a model has learned from, whatever their order or file."""

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.model.parts import Sketch
from gbdtlr.runtime.arrays import Ints, Keys, Positions
from gbdtlr.runtime.hashing import GOLDEN, mix
from gbdtlr.runtime.jit import kernel

_HASHES = 4096
_DIGESTS = 1000
_LEAST_EVIDENCE = 10  # sampled rows
EMPTY = Sketch(np.zeros(0, np.int64), np.zeros(0, np.int64), np.zeros(0, np.int64))


def sketch_rows(rows: Rows) -> Sketch:
    hashes = _row_hashes(
        rows.keys, rows.numbers.view(np.uint32), rows.label.view(np.uint64), rows.time.view(np.uint64)
    )
    distinct, counts = np.unique(hashes, return_counts=True)
    return Sketch(distinct[:_HASHES].copy(), counts[:_HASHES].copy(), hashes.sum(keepdims=True))


def joined(first: Sketch, second: Sketch, *, same_log: bool) -> Sketch:
    hashes, at = np.unique(np.concatenate([first.hashes, second.hashes]), return_inverse=True)
    counts = np.bincount(at, np.concatenate([first.counts, second.counts])).astype(np.int64)
    digests = np.concatenate([first.digests, second.digests])
    return Sketch(
        hashes[:_HASHES], counts[:_HASHES], digests.sum(keepdims=True) if same_log else digests[-_DIGESTS:]
    )


def repeated_share(learned: Sketch, new: Sketch) -> float:
    """The share of the new rows that were learned before, or 0 where chance can explain it."""
    if np.isin(new.digests, learned.digests).any():
        return 1.0
    sampled = new.hashes <= (learned.hashes[-1] if len(learned.hashes) == _HASHES else np.iinfo(np.int64).max)
    if np.count_nonzero(sampled) < _LEAST_EVIDENCE:
        return 0.0
    share = float(np.isin(new.hashes[sampled], learned.hashes).mean())
    by_chance = float((learned.counts > 1).mean())  # logs with few distinct rows repeat them honestly
    return share if share > 0.1 + 2 * by_chance else 0.0


@kernel
def _row_hashes(keys: Keys, numbers: Positions, label: Keys, time: Keys) -> Ints:
    hashes = np.empty(len(keys), np.int64)
    for row in range(len(keys)):
        total = mix(mix(label[row]) ^ time[row])
        for column in range(keys.shape[1]):
            total += mix(keys[row, column] + np.uint64(column) * GOLDEN)
        for column in range(numbers.shape[1]):
            total += mix(numbers[row, column] - np.uint64(column + 1) * GOLDEN)
        hashes[row] = mix(total)
    return hashes

"""Recognising rows that a model has learned from, whatever their order or file."""

from dataclasses import dataclass

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.hashing import mixed

_HASHES = 4096
_DIGESTS = 1000
_LEAST_EVIDENCE = 10  # sampled rows


@dataclass(frozen=True, eq=False)
class Sketch:
    """A sample of the hashes of some rows. The sketches of a log's parts add up to the log's."""

    hashes: Ints  # the smallest distinct ones, rising
    counts: Ints
    digests: Ints  # one for each of the latest logs

    @classmethod
    def of(cls, rows: Rows, schema: Schema) -> "Sketch":
        hashes = rows.hashes()[1]
        if schema.aggregated:
            hashes = mixed(hashes ^ (rows.weight if schema.counted else rows.trials).view(np.uint64))
        distinct, counts = np.unique(hashes.view(np.int64), return_counts=True)
        counts += schema.aggregated and not schema.time  # each day's totals may honestly be another's
        return cls(
            distinct[:_HASHES].copy(), counts[:_HASHES].copy(), hashes.view(np.int64).sum(keepdims=True)
        )

    def __add__(self, other: "Sketch") -> "Sketch":
        both = self.then(other)
        return Sketch(both.hashes, both.counts, both.digests.sum(keepdims=True))

    def then(self, other: "Sketch") -> "Sketch":
        """With the sketch of a further log."""
        hashes, at = np.unique(np.append(self.hashes, other.hashes), return_inverse=True)
        counts = np.bincount(at, np.append(self.counts, other.counts)).astype(np.int64)
        return Sketch(hashes[:_HASHES], counts[:_HASHES], np.append(self.digests, other.digests)[-_DIGESTS:])

    def share_of(self, new: "Sketch") -> float:
        """The share of the new rows that are among these, or 0 where chance can explain it."""
        if np.isin(new.digests, self.digests).any():
            return 1.0
        sampled = new.hashes <= (self.hashes[-1] if len(self.hashes) == _HASHES else np.iinfo(np.int64).max)
        if np.count_nonzero(sampled) < _LEAST_EVIDENCE:
            return 0.0
        share = float(np.isin(new.hashes[sampled], self.hashes).mean())
        # Logs with few distinct rows repeat them honestly, as often as their own rows recur.
        by_chance = self.counts[self.counts > 1].sum() / max(self.counts.sum(), 1)
        return share if share > 0.1 + 2 * by_chance else 0.0

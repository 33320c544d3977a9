"""A block: a stretch of the learning order, beside what was known of its keys before it came."""

import itertools
from collections.abc import Iterable, Iterator
from typing import NamedTuple, TypeVar

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import FACTORS, MARGIN, Plan
from gbdtlr.features.store import Entries, take
from gbdtlr.features.tree_features import fill_features
from gbdtlr.linear.design import Sparse
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Flags, Ints, Singles
from gbdtlr.runtime.executor import Task
from gbdtlr.runtime.jit import read_only
from gbdtlr.training.order import LEAST_BLOCKS

T = TypeVar("T")
_WAVE_SHARE, _TAPER = 8, 4  # the blocks before a wave, and those from it on, for each of its own
_WIDEST_WAVE = 8  # its blocks are in memory together, and with more the store would be the limit anyway


class Block(NamedTuple):
    rows: Rows  # without their keys, unless they are to be measured
    x: Sparse  # positions in `entries`
    entries: Entries
    factors: Singles  # [rows, pairs]: their margins

    def inputs(self, chosen: Ints) -> tuple[Singles, Singles, Sparse, Singles, Singles]:
        """What the scorer's kernels take for some of the rows."""
        counts, beliefs = (read_only(self.entries[name]) for name in ("counts", "beliefs"))
        return counts, beliefs, self.x.take(chosen), self.rows.numbers[chosen], self.factors[chosen]

    def take(self, chosen: Ints) -> "Block":
        return Block(self.rows.take(chosen), self.x.take(chosen), self.entries, self.factors[chosen])

    def thinned(self, stride: int) -> "Block":
        """Every so many of its rows, with only their keys' entries."""
        if stride == 1:
            return self
        some = self.take(np.arange(0, self.rows.size, stride))
        (indices, bags), used = some.x, np.zeros(len(self.entries["counts"]), bool)
        used[indices] = used[bags.items] = True
        places = np.cumsum(used, dtype=np.uint32) - np.uint32(1)
        x = Sparse(places.take(indices), bags._replace(items=places.take(bags.items)))
        return some._replace(x=x, entries=take(self.entries, np.flatnonzero(used)))


class Stored(NamedTuple):
    block: Task[Block]
    rows: int


class Sample(NamedTuple):
    """Rows for the trees, in learning order."""

    features: Singles  # [rows, features]
    margins: Doubles
    offsets: Doubles  # [rows, 2]: of the terms
    label: Doubles
    weight: Doubles
    block: Ints
    row: Ints  # within its block

    @classmethod
    def draw(cls, block: Block, at: int, count: int, plan: Plan, objective: Objective) -> "Sample":
        """That many evenly spaced rows of block number `at`."""
        chosen = np.arange(count) * block.rows.size // count
        label, weight = objective.targets(block.rows)
        features, margins = np.empty((count, len(plan.features)), np.float32), np.empty(count)
        fill_features(
            read_only(plan.features),
            read_only(plan.blend),
            objective.baseline(),
            *block.inputs(chosen),
            features,
            margins,
        )
        offsets = objective.offsets(block.rows)[chosen]
        return cls(features, margins, offsets, label[chosen], weight[chosen], np.full(count, at), chosen)

    @classmethod
    def join(cls, *parts: "Sample") -> "Sample":
        return cls._make(map(np.concatenate, zip(*parts, strict=True)))

    def take(self, rows: Flags | slice) -> "Sample":
        return Sample._make(part[rows] for part in self)

    def parts(self, plan: Plan) -> Doubles:
        """[rows, 1 + pairs]: the margins to be blended, of rows that were drawn before there was a blend."""
        return np.column_stack([self.margins, self.features[:, plan.features["kind"] == FACTORS]])

    def blended(self, plan: Plan) -> "Sample":
        """Such rows, as they would now be drawn. Their features change in place, alike each time."""
        margins = (self.parts(plan) * plan.blend).sum(axis=1)
        self.features[:, plan.features["kind"] == MARGIN] = margins[:, None]
        return self._replace(margins=margins)

    def thinned(self, rows: int) -> "Sample":
        """At most that many, evenly spaced."""
        return self.take(slice(None, None, len(self.label) // rows + 1))


def waves(blocks: Iterable[T], count: int) -> Iterator[list[T]]:
    """That many blocks, in the groups that learn side by side. The log alone fixes them, and so the model.

    A wave is a small part of what has been learned, so that little changes within it. The last blocks go alone.
    """
    source, start = iter(blocks), 0
    while start < count:
        size = (
            min(start // _WAVE_SHARE, (count - start) // _TAPER, _WIDEST_WAVE) if count > LEAST_BLOCKS else 1
        )
        yield (wave := list(itertools.islice(source, max(size, 1))))
        start += len(wave)
    next(source, None)  # so that a generator runs to its end


def sample_sizes(sizes: Ints, rows: int) -> Ints:
    """About `rows` rows. Later blocks give more, since their history is more like a served model's."""
    lean = np.linspace(0.2, 1.8, len(sizes))
    return sizes if sizes.sum() <= rows else np.minimum(sizes, np.ceil(lean / lean.sum() * rows).astype(int))

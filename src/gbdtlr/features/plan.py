"""The plan: how a row becomes fields for the linear layer and features for the trees.

A *source* is a category, a binned number or a bag; they are numbered in that order. A *field* is a
one-hot group of the linear layer. It crosses up to four sources (none, for the intercept) and gives a
row one key; or it is a bag, and gives a key for each item. Those come last. No two fields share a key.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.features.index import KeyIndex
from gbdtlr.linear.design import Sparse
from gbdtlr.runtime.arrays import Doubles, Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import GOLDEN, mix, mixed
from gbdtlr.runtime.jit import inline, kernel, read_only

MAX_ORDER = 4
MAX_BINS = 32
INTERCEPT = 0  # the field that has no source
# A value's bin is the number of edges below it; NaN has the bin MAX_BINS. Unused edges are infinite.
BINNING = np.dtype([("number", "<u4"), ("edges", "<f4", MAX_BINS)])
# `prior` is the variance of the field's weights.
FIELD = np.dtype([("order", "<u4"), ("sources", "<u4", MAX_ORDER), ("prior", "<f4")])
# Kinds of feature. `source` is a number's column for NUMBER, and a field for RATE, SHARE and CODE.
# MARGIN is the linear layer's log odds less the average's.
NUMBER, MARGIN, RATE, SHARE, CODE = range(5)
FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4")])
_CACHED_KEYS = 1 << 16  # are numbered while they are still in cache

Sources = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Encoded:
    """Rows as positions in their own short list of keys, so that only that list's entries travel."""

    x: Sparse
    keys: Keys  # [distinct], in order of arrival
    fields: Positions  # [distinct]


@dataclass(frozen=True, eq=False)
class Plan:
    binnings: Records  # BINNING
    fields: Records  # FIELD
    features: Records  # FEATURE
    drift: float  # how much of a weight's certainty one more row takes away

    @property
    def priors(self) -> Doubles:
        return self.fields["prior"].astype(np.float64)

    @property
    def crosses(self) -> list[int]:
        """The fields that have several sources."""
        return np.flatnonzero(self.fields["order"] > 1).tolist()

    def sources(self, field: int) -> Sources:
        return tuple(self.fields[field]["sources"][: self.fields[field]["order"]].tolist())

    def own_fields(self, sources: int) -> list[int]:
        """For each of the first so many sources, the field that has it alone."""
        alone = np.flatnonzero(self.fields["order"] == 1)
        found = dict(zip(self.fields["sources"][alone, 0].tolist(), alone.tolist(), strict=True))
        return [found[source] for source in range(sources)]

    def category_keys(self, field: int, values: Keys) -> Keys:
        """The keys that a category's values have in its own field."""
        return mixed(values ^ np.array([field + 1], np.uint64) * GOLDEN) | np.uint64(1)

    def encode(self, rows: Rows) -> Encoded:
        """Number the distinct keys of some rows."""
        width = len(self.fields) - rows.bags.per_row
        index, step = KeyIndex(2 * rows.size + width), _CACHED_KEYS // width + 1
        indices, items, fields = np.empty((rows.size, width), np.uint32), [], []
        for start in range(0, rows.size, step):
            part = rows.take(slice(start, start + step))
            keys, bags = field_keys(
                read_only(self.binnings), read_only(self.fields), part.keys, part.numbers, part.bags
            )
            positions, new = index.admit(keys.ravel())
            indices[start : start + step] = positions.reshape(keys.shape)
            fields.append(new % width)
            positions, new = index.admit(bags.items)
            items.append(positions)
            fields.append(width + bags.owners()[1][new])
        x = Sparse(indices, rows.bags._replace(items=np.concatenate(items)))
        return Encoded(x, index.keys.copy(), np.concatenate(fields).astype(np.uint32))


def quantile_binning(number: int, ordered: Singles, bins: int) -> tuple[int, Singles]:
    """A BINNING record that cuts sorted values, none of them NaN, into about equal bins."""
    edges = np.full(MAX_BINS, np.inf, np.float32)
    if len(ordered):
        cuts = np.unique(ordered[np.arange(1, bins) * (len(ordered) - 1) // bins])
        if cuts[-1] == ordered[-1]:  # a common largest value gets a bin of its own
            cuts = np.unique([*cuts[:-1], ordered[max(np.searchsorted(ordered, cuts[-1]) - 1, 0)]])
        edges[: len(cuts)] = cuts
    return number, edges


def make_fields(crosses: Sequence[Sources], priors: Any) -> Records:
    padded = [(len(sources), [*sources, *[0] * (MAX_ORDER - len(sources))], 0) for sources in crosses]
    fields = np.array(padded, FIELD)
    fields["prior"] = priors
    return fields


@kernel
def source_values(binnings: Any, keys: Keys, numbers: Singles) -> Keys:
    """[rows, sources but the bags]: each row's category keys, then its bins."""
    categories = keys.shape[1]
    values = np.empty((len(keys), categories + len(binnings)), np.uint64)
    for row in range(len(keys)):
        for column in range(categories):
            values[row, column] = keys[row, column]
        for at in range(len(binnings)):
            number, below = numbers[row, binnings[at].number], np.int32(0)
            for edge in range(MAX_BINS):
                below = np.int32(below + (binnings[at].edges[edge] < number))
            values[row, categories + at] = below if number == number else MAX_BINS
    return values


@inline
def _salt(field: int) -> Any:
    return np.uint64(field + 1) * GOLDEN


@kernel
def field_keys(binnings: Any, fields: Any, keys: Keys, numbers: Singles, bags: Bags) -> Sparse:
    """Each row's keys in each field. All are odd, since zero marks an empty slot."""
    values, count = source_values(binnings, keys, numbers), max(bags.bounds.shape[1] - 1, 0)
    out, items = np.empty((len(keys), len(fields) - count), np.uint64), np.empty(len(bags.items), np.uint64)
    for row in range(len(keys)):
        for field in range(out.shape[1]):
            key = _salt(field)
            for at in range(fields[field].order):
                key = mix(key ^ values[row, fields[field].sources[at]])
            out[row, field] = key | np.uint64(1)
        for bag in range(count):
            for at in range(bags.bounds[row, bag], bags.bounds[row, bag + 1]):
                items[at] = mix(_salt(out.shape[1] + bag) ^ bags.items[at]) | np.uint64(1)
    return Sparse(out, Bags(bags.bounds, items, bags.values))

"""The plan: how a row becomes fields for the linear layer and features for the trees.

A *source* is a category, a binned number or a bag; they are numbered in that order. A *field* is a
one-hot group of the linear layer. It crosses up to four sources (none, for the intercept) and gives a
row one key; or it is a bag, and gives a key for each item. Those come last. No two fields share a key.
"""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.features.index import KeyIndex
from gbdtlr.linear.design import Sparse
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import GOLDEN, mix
from gbdtlr.runtime.jit import inline, kernel, read_only, scanner, uncounted_kernel

MAX_ORDER = 4
MAX_BINS = 32
STAND_IN = np.uint64((1 << 63) + 2)  # a field may keep an entry under this value, to be read for unseen ones
INTERCEPT = 0  # the field that has no source
# A value's bin is the number of edges below it; NaN has the bin MAX_BINS. Unused edges are infinite.
BINNING = np.dtype([("number", "<u4"), ("edges", "<f4", MAX_BINS)])
# `prior` is the variance of the field's weights.
FIELD = np.dtype([("order", "<u4"), ("sources", "<u4", MAX_ORDER), ("prior", "<f4")])
# Kinds of feature. `source` is a number's column for NUMBER, and a field for RATE, SHARE and CODE.
# FACTORS is a pair's log odds less the average's, and MARGIN is the blend of those and the linear layer's.
NUMBER, MARGIN, RATE, SHARE, CODE, FACTORS = range(6)
FEATURE = np.dtype([("kind", "<u4"), ("source", "<u4")])
# A bag's values are multiplied by `scale`, and divided by the sum of their squares to the `power`: at 0 its
# items' weights add up, and at 1 they are averaged. A vector then loses its centre, which starts at `centre`.
SCALING = np.dtype([("power", "<f4"), ("scale", "<f4"), ("centre", "<i4")])
_CACHED_KEYS = 1 << 16  # are numbered while they are still in cache

Sources = tuple[int, ...]


@dataclasses.dataclass(frozen=True, eq=False)
class Encoded:
    """Rows as positions in their own short list of keys, so that only that list's entries travel."""

    x: Sparse
    keys: Keys  # [distinct], in order of arrival
    fields: Positions  # [distinct]


@dataclasses.dataclass(frozen=True, eq=False)
class Plan:
    binnings: Records  # BINNING
    fields: Records  # FIELD
    features: Records  # FEATURE
    drift: float  # how much of a weight's certainty one more row takes away
    paired: Ints = dataclasses.field(
        default_factory=lambda: np.zeros(0, np.int64)
    )  # the columns with factors, two to a pair: a category, or past those a list
    blend: Doubles = dataclasses.field(
        default_factory=lambda: np.ones(1)
    )  # the linear layer's weight, then each pair's
    scalings: Records = dataclasses.field(default_factory=lambda: np.zeros(0, SCALING))  # [bags]
    centres: Singles = dataclasses.field(default_factory=lambda: np.zeros(0, np.float32))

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

    def source_values(self, rows: Rows) -> Keys:
        """[rows, sources but the bags]."""
        values = np.empty((rows.size, rows.keys.shape[1] + len(self.binnings)), np.uint64)
        fill_sources(read_only(self.binnings), rows.keys, rows.numbers, values)
        return values

    @property
    def bag_fields(self) -> range:
        return range(len(self.fields) - len(self.scalings), len(self.fields))

    def item_values(self, bags: Bags) -> Singles:
        fill_values(
            read_only(self.scalings), read_only(self.centres), bags, values := np.empty_like(bags.values)
        )
        return values

    def encode(self, rows: Rows) -> Encoded:
        """Number the distinct keys of some rows."""
        width, bags = len(self.fields) - rows.bags.per_row, rows.bags
        index, step = KeyIndex(2 * rows.size + width), _CACHED_KEYS // width + 1
        indices, fields = np.empty((rows.size, width), np.uint32), []
        for start in range(0, rows.size, step):
            keys = np.empty(indices[start : start + step].shape, np.uint64)
            fill_keys(read_only(self.fields), self.source_values(rows.take(slice(start, start + step))), keys)
            positions, new = index.admit(keys.ravel())
            indices[start : start + step] = positions.reshape(keys.shape)
            fields.append(new % width)
        items, owners = np.empty(len(bags.items), np.uint32), width + bags.owners()[1]
        for part in (slice(start, start + _CACHED_KEYS) for start in range(0, len(items), _CACHED_KEYS)):
            items[part], new = index.admit(item_keys(owners[part], bags.items[part]))
            fields.append(owners[part][new])
        x = Sparse(indices, Bags(bags.bounds, items, self.item_values(bags) if bags.per_row else bags.values))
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


@uncounted_kernel
def fill_sources(binnings: Any, keys: Keys, numbers: Singles, out: Keys) -> None:
    """Fill `out[rows, sources but the bags]` with each row's category keys, then its bins."""
    categories = keys.shape[1]
    for row in range(len(keys)):
        for column in range(categories):
            out[row, column] = keys[row, column]
        for at in range(len(binnings)):
            out[row, categories + at] = bin_of(binnings[at].edges, numbers[row, binnings[at].number])


@scanner
def bin_of(edges: Singles, number: Any) -> Any:
    """A binary search with no branch, since the edges rise."""
    below = np.uint64(0)
    for power in range(5):
        step = np.uint64(MAX_BINS >> (power + 1))
        below += step * np.uint64(edges[below + step - np.uint64(1)] < number)
    return np.int32(below + np.uint64(edges[below] < number) if number == number else np.uint64(MAX_BINS))


@uncounted_kernel
def fill_keys(fields: Any, sources: Keys, out: Keys) -> None:
    """Fill `out[rows, fields but the bags]`. Every key is odd, since zero marks an empty slot."""
    for row in range(len(sources)):
        for field in range(out.shape[1]):
            key = np.uint64(field + 1) * GOLDEN
            for at in range(fields[field].order):
                key = mix(key ^ sources[row, fields[field].sources[at]])
            out[row, field] = key | np.uint64(1)


@uncounted_kernel
def fill_values(scalings: Any, centres: Singles, bags: Bags, out: Singles) -> None:
    """Fill `out[items]` with what each item's weight is multiplied by."""
    for row in range(len(bags.bounds)):
        for bag in range(len(scalings)):
            start, stop = bags.bounds[row, bag], bags.bounds[row, bag + 1]
            scaling, squares = scalings[bag], 0.0
            for at in range(start, stop):
                squares += np.float64(bags.values[at]) ** 2
            factor = squares ** -np.float64(scaling.power) if squares else 0.0
            for at in range(start, stop):
                centre = centres[scaling.centre + at - start] if scaling.centre >= 0 and squares else 0
                out[at] = scaling.scale * (factor * bags.values[at] - centre)


@inline
def item_key(field: int, value: Any) -> Any:
    """The key of a value in a field that has one source."""
    return mix(np.uint64(field + 1) * GOLDEN ^ value) | np.uint64(1)


@kernel
def item_keys(fields: Ints, values: Keys) -> Keys:
    keys = np.empty(len(values), np.uint64)
    for at in range(len(values)):
        keys[at] = item_key(fields[at], values[at])
    return keys

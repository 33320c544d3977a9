"""Fields: the one-hot groups of the linear layer.

An *atom* is a category column or a binned number, and a *field* is a cross of up to four atoms.
Field 0 crosses none and is the intercept; fields 1 to C are the C category columns. A row has one
key in each field, and keys of different fields differ.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Keys, Records, Singles
from gbdtlr.runtime.hashing import GOLDEN, mix, mixed
from gbdtlr.runtime.jit import kernel, scanner

MAX_ORDER = 4
MAX_BINS = 32
# A value's bin is the number of edges below it; NaN has the bin MAX_BINS. Unused edges are infinite.
BINNING = np.dtype([("number", "<u4"), ("edges", "<f4", MAX_BINS)])
# Atoms count the categories, then the binnings. `prior` is the variance of the field's weights.
FIELD = np.dtype([("order", "<u4"), ("atoms", "<u4", MAX_ORDER), ("prior", "<f4")])


def quantile_binning(number: int, ordered: Singles, bins: int) -> tuple[int, Singles]:
    """A BINNING record that cuts sorted values, none of them NaN, into about equal bins."""
    edges = np.full(MAX_BINS, np.inf, np.float32)
    if len(ordered):
        cuts = np.unique(ordered[np.arange(1, bins) * (len(ordered) - 1) // bins])
        if cuts[-1] == ordered[-1]:  # a common largest value gets a bin of its own
            cuts = np.unique([*cuts[:-1], ordered[max(np.searchsorted(ordered, cuts[-1]) - 1, 0)]])
        edges[: len(cuts)] = cuts
    return number, edges


def make_fields(crosses: Sequence[Sequence[int]], priors: Doubles) -> Records:
    padded = [(len(atoms), [*atoms, *[0] * (MAX_ORDER - len(atoms))], 0) for atoms in crosses]
    fields = np.array(padded, FIELD)
    fields["prior"] = priors
    return fields


def field_atoms(fields: Records) -> list[tuple[int, ...]]:
    return [tuple(field["atoms"][: field["order"]].tolist()) for field in fields]


@scanner
def fill_atoms(binnings: Any, keys: Keys, numbers: Singles, row: int, atoms: Keys) -> None:
    """Fill `atoms[categories + binnings]` for one row."""
    categories = keys.shape[1]
    for column in range(categories):
        atoms[column] = keys[row, column]
    for at in range(len(binnings)):
        value = numbers[row, binnings[at].number]
        below = np.int32(0)
        for edge in range(MAX_BINS):
            below = np.int32(below + (binnings[at].edges[edge] < value))
        atoms[categories + at] = below if value == value else MAX_BINS


@scanner
def field_key(fields: Any, field: int, atoms: Keys) -> Any:
    """A row's key in one field. It is never zero, which marks an empty slot."""
    key = np.uint64(field + 1) * GOLDEN
    for at in range(fields[field].order):
        key = mix(key ^ atoms[fields[field].atoms[at]])
    return key | np.uint64(1)


def category_keys(field: int, keys: Keys) -> Keys:
    """`field_key` for values of the category column that has this field."""
    return mixed(keys ^ np.array([field + 1], np.uint64) * GOLDEN) | np.uint64(1)


@kernel
def atom_values(binnings: Records, keys: Keys, numbers: Singles) -> Keys:
    """[rows, atoms]: each row's category keys, then its bins."""
    out = np.empty((len(keys), keys.shape[1] + len(binnings)), np.uint64)
    for row in range(len(keys)):
        fill_atoms(binnings, keys, numbers, row, out[row])
    return out

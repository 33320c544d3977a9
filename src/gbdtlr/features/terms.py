"""Terms: numbers that add an effect of their own to the score, and that no field, cross or factor sees.

A position is one, so that it can be left out. So is a number in which the score must be monotone, since the
rest of the linear layer could not promise that. All that is learned of the other columns is net of the terms.
"""

import functools
from typing import Any

import msgspec
import numpy as np

from gbdtlr.features.plan import BINNING, MAX_BINS, bin_of
from gbdtlr.runtime.arrays import Doubles, Records, Singles
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel

POSITION, TRENDS = range(2)  # the columns of an array of offsets; the second sums the monotone terms
_TERM = np.dtype([*BINNING.descr, ("effects", "<f8", MAX_BINS + 1), ("column", "<i8")])


class Term(msgspec.Struct, frozen=True):
    """Effects are in the units of a margin."""

    number: int  # its column among the numbers
    edges: tuple[float, ...]  # as in a binning
    effects: tuple[float, ...]  # of each bin
    missing: float  # the effect of a missing value
    direction: int = 0  # 1 or -1 if it is monotone


@functools.lru_cache(16)
def term_records(terms: tuple[Term, ...]) -> Records:
    """As kernels take them."""
    records = np.zeros(len(terms), _TERM)
    for at, term in enumerate(terms):
        spare = MAX_BINS - len(term.edges)
        effects = *term.effects, *[0] * (spare - 1), term.missing
        records[at] = (
            term.number,
            (*term.edges, *[np.inf] * spare),
            effects,
            TRENDS if term.direction else POSITION,
        )
    return read_only(records)


def term_offsets(terms: tuple[Term, ...], numbers: Singles) -> Doubles:
    """[rows, 2]."""
    out = np.zeros((len(numbers), 2))
    if terms:
        fill_offsets(term_records(terms), numbers, out)
    return out


@uncounted_kernel
def fill_offsets(terms: Any, numbers: Singles, out: Doubles) -> None:
    for row in range(len(numbers)):
        out[row, POSITION] = out[row, TRENDS] = 0
        for at in range(len(terms)):
            term = terms[at]
            out[row, term.column] += term.effects[bin_of(term.edges, numbers[row, term.number])]


@scanner
def beside_trees(shares: tuple[float, float], offsets: Doubles, row: Any) -> Any:
    """What the final score takes of the offsets of a row, or of a slice of rows."""
    return shares[POSITION] * offsets[row, POSITION] + shares[TRENDS] * offsets[row, TRENDS]


@scanner
def net_of(offset: Any, base: float, clicks: bool, label: Any, weight: Any) -> tuple[Any, Any]:
    """A label and weight that teach, with no offset, what these would teach with one. They may be arrays.

    A non-click says more where a click was likelier, and a click says less. Their weights differ by the
    exponential of the offset, which so cancels from the odds.
    """
    if not clicks:
        return label - offset, weight
    usual, chance = 1 / (1 + np.exp(-base)), 1 / (1 + np.exp(-base - offset))
    clicked = label * (1 - chance) / (1 - usual)
    total = clicked + (1 - label) * chance / usual
    return clicked / total, weight * total

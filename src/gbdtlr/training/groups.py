"""Noticing a column whose values mark groups of rows, such as the ads of one page view.

A group's rows say something special about each other, and a row to be scored belongs to a new group.
"""

import re

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Doubles, Keys, count_distinct

# Names that say, in their own words, that a value comes once.
_NAMED = re.compile(
    r"(.*[\W_])?(qid|(req|request|session|page.?view|pv|search|srch|impression|display|auction|slate|visit).?(id|key|uuid))",
    re.IGNORECASE,
).fullmatch
_LEAST_GROUPS = 30
_LARGEST = 200  # rows, on average
_LARGEST_RIVALS = 30  # more rows that share out their clicks are a user's, whose tastes are worth more
_SIGMAS = 4.5
_CONFINED = 0.98  # the share of a value's rows that have one time
_SEARCHED_ROWS = 2000  # among which a column with small groups must show many values


def find_group(schema: Schema, sample: Rows, share: float) -> tuple[str, str] | None:
    """The column with the smallest groups, and what shows them. `sample` is that share of the log's rows."""
    found = []
    for codec, keys in zip(schema.categories, sample.keys.T, strict=True):
        some = keys[:: len(keys) // _SEARCHED_ROWS + 1]
        if (
            codec.clock
            or codec.bag
            or count_distinct(some) < min(len(some), sample.size / share / _LARGEST) / 8
        ):
            continue
        known = keys != MISSING_KEY
        _, at, sizes = np.unique(keys[known], return_inverse=True, return_counts=True)
        size = 1 + (np.median(sizes[at]) - 1) / share if len(at) else 0
        if np.count_nonzero(sizes > 1) < _LEAST_GROUPS or size > _LARGEST:
            continue
        if size <= _LARGEST_RIVALS and _are_rivals(at, sizes, sample.label[known]):
            found.append((len(sizes), codec.name, "its rows compete for the click"))
        elif schema.time and _is_confined(keys[known], sample.time[known]):
            found.append((len(sizes), codec.name, "none of its values comes again at another time"))
        elif not schema.time and _NAMED(codec.name):
            found.append((len(sizes), codec.name, "its name says so"))
    return max(found)[1:] if found else None


def _are_rivals(at: np.ndarray, sizes: np.ndarray, label: Doubles) -> bool:
    """Whether one row's label makes its neighbours' lower, which no effect of the value itself can do."""
    residuals, shared = label - label.mean(), sizes > 1
    products = np.bincount(at, residuals) ** 2 - np.bincount(at, residuals**2)
    terms = products[shared] / (sizes[shared] - 1)
    # A rare click leaves most terms near zero, so their spread is taken from theory.
    return bool(
        terms.sum() < -_SIGMAS * residuals.var() * np.sqrt(np.sum(2 * sizes[shared] / (sizes[shared] - 1)))
    )


def _is_confined(keys: Keys, times: Doubles) -> bool:
    """Whether rows of one value nearly always share their time, where any two rows seldom do."""
    commonest = np.unique(times, return_counts=True)[1].max()
    return recurrence(keys, times) < 1 - _CONFINED and commonest < 0.45 * len(times)


def recurrence(keys: Keys, times: Doubles) -> float:
    """The share of the rows of a known value that come at a new time."""
    order = np.lexsort((times, keys))
    again = np.diff(keys[order]) == 0
    return float(np.count_nonzero(again & (np.diff(times[order]) > 0)) / max(again.sum(), 1))

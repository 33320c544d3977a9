"""Numbers that are worked out from a row's bags: their sizes, and how they meet each other and its categories.

Each is an input like any other number, so it is binned, crossed and seen by the trees.
"""

import typing
from typing import Any

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Link
from gbdtlr.columns.items import clear_table, item_slot
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Keys, Positions, Records, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import GOLDEN, mix
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel

_KINDS = (*typing.get_args(Link), "whole")  # the last is a list's key as a category
_SIZE, _LENGTH, _ITEM, _HOLDS, _SHARES, _OVERLAP, _COSINE, _WHOLE = range(len(_KINDS))
# `other` is an item's key, or a place among the categories or the bags; `out` one among the numbers or categories.
_RECORD = np.dtype([("kind", "u4"), ("bag", "u4"), ("out", "u4"), ("other", "u8")], align=True)


def link_records(schema: Schema) -> Records:
    """By bag, so that each is indexed once."""
    bags, categories = (
        {codec.name: at for at, codec in enumerate(part)} for part in (schema.bags, schema.categories)
    )
    found = [
        (_WHOLE, bags[c.name], categories[c.name], 0) for c in schema.bags if c.bag == "list" and c.category
    ]
    for at, codec in enumerate(schema.numbers):
        if codec.link:
            other = (
                (categories if codec.link == "holds" else bags)[codec.other] if codec.other else codec.item
            )
            found.append((_KINDS.index(codec.link), bags[codec.column], at, other % 2**64))
    return read_only(np.array(sorted(found, key=lambda link: link[1]), _RECORD))


@uncounted_kernel
def fill_links(links: Any, bags: Bags, keys: Keys, numbers: Singles, table: Positions) -> None:
    bounds, items, values = bags
    for row in range(len(keys)):
        indexed, mask = -1, np.uint64(0)
        for link in links:
            start, stop = bounds[row, link.bag], bounds[row, link.bag + 1]
            if link.kind in (_ITEM, _HOLDS, _SHARES, _OVERLAP) and indexed != link.bag:
                indexed, mask = np.int64(link.bag), clear_table(table, stop - start)  # type: ignore[assignment]
                for at in range(start, stop):
                    table[item_slot(table, mask, items, items[at])] = at + 1
            if link.kind == _WHOLE:
                keys[row, link.out] = _whole(items, start, stop)
            elif link.kind == _SIZE:
                numbers[row, link.out] = stop - start
            elif link.kind == _LENGTH:
                numbers[row, link.out] = np.sqrt(_dot(values, start, start, stop - start)) or np.nan
            elif link.kind in (_ITEM, _HOLDS):
                key = link.other if link.kind == _ITEM else keys[row, link.other]
                found = table[item_slot(table, mask, items, key)]
                numbers[row, link.out] = values[found - 1] if found else 0
            else:
                first, last = bounds[row, np.int64(link.other)], bounds[row, np.int64(link.other) + 1]
                if link.kind == _COSINE:
                    numbers[row, link.out] = _cosine(values, start, first, min(stop - start, last - first))
                    continue
                shared = 0.0
                for at in range(first, last):
                    shared += table[item_slot(table, mask, items, items[at])] != 0
                numbers[row, link.out] = shared if link.kind == _SHARES else shared / (stop - start)


@scanner
def _whole(items: Keys, start: int, stop: int) -> Any:
    """The same for the same items, in any order or spelling."""
    key = np.uint64(0)
    for at in range(start, stop):
        key += mix(items[at] + GOLDEN)
    return key if stop > start else MISSING_KEY


@scanner
def _dot(values: Singles, left: int, right: int, size: int) -> float:
    total = 0.0
    for at in range(size):
        total += np.float64(values[np.uint64(left + at)]) * values[np.uint64(right + at)]
    return total


@scanner
def _cosine(values: Singles, left: int, right: int, size: int) -> float:
    return _dot(values, left, right, size) / np.sqrt(
        _dot(values, left, left, size) * _dot(values, right, right, size)
    )

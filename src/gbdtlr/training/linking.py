"""Choosing, on the log's first rows and without their labels, the numbers to work out from its bags."""

import itertools
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec, Link
from gbdtlr.columns.items import item_texts
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.chunks import Batch
from gbdtlr.runtime.arrays import Keys
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import mixed
from gbdtlr.training.names import COMMON_ROWS

_ROWS, _ITEMS = 20_000, 1_000_000  # among which matches are sought
_MOST_COMPARED = 24  # each costs time in every row
_LEAST_MATCHES = 5  # rows
_KINDRED = 0.03  # the share of each column's values that the other also has, if they are of one kind
_COMMON, _MOST_COMMON = 0.02, 24  # an item in that share of the rows gets a number, as do so many at most
_TAG_LIKE = 0.75  # the share of all its items that those must be, as with genres and not with a history
_SHORT_VECTOR = 8  # as a place or a colour is, whose dimensions mean something by themselves


def choose_links(schema: Schema, head: Batch) -> list[Codec]:
    if not schema.bags:
        return []
    head = Batch(head.table[:_ROWS], head.origins)
    numbers = {codec.name for codec in schema.numbers}
    keyed = (c for c in schema.columns if c.bag or (c.category and not c.time_format))
    schema = replace(schema, columns=tuple(replace(codec, number=False) for codec in keyed))
    rows = Reading(schema, {name: name for name in schema.inputs}).rows(head)
    rows = rows.take(slice(np.searchsorted(rows.bags.bounds[:, 0], _ITEMS)))
    bags = {codec: rows.bags.only([at]) for at, codec in enumerate(schema.bags)}
    categories = {c: keys for c, keys in zip(schema.categories, rows.keys.T, strict=True) if not c.bag}
    compared = sorted(_comparisons(bags, categories, numbers), key=lambda found: -found[0])[:_MOST_COMPARED]
    return [link for _, link in compared] + [
        link for codec, own in bags.items() for link in _own(codec, own, head)
    ]


def _link(bag: Codec, kind: Link, name: str, other: Codec | None = None, item: int = 0) -> Codec:
    return Codec(
        name, number=True, source=bag.name, link=kind, other=other.name if other else None, item=item
    )


def _comparisons(
    bags: dict[Codec, Bags], categories: dict[Codec, Keys], numbers: set[str]
) -> Iterator[tuple[float, Codec]]:
    """Each with how alike its two columns' values are."""
    sets = {
        codec: _Occurrences(own.owners()[0], own.items)
        for codec, own in bags.items()
        if codec.bag != "vector"
    }
    for category, keys in categories.items() if sets else ():
        values = _Occurrences(np.flatnonzero(keys != MISSING_KEY), keys[keys != MISSING_KEY])
        for bag, own in sets.items():
            if not (bag.bag == "text" and category.name in numbers) and (likeness := own.likeness(values)):
                yield likeness, _link(bag, "holds", f"{bag.name} holds {category.name}", category)
    for first, second in itertools.combinations(sorted(bags, key=lambda codec: len(bags[codec].items)), 2):
        if first.bag == second.bag == "vector" and first.size == second.size:
            yield 1, _link(first, "cosine", f"similarity of {first.name} and {second.name}", second)
        elif first in sets and second in sets and (likeness := sets[first].likeness(sets[second])):
            if first.bag == "text":
                yield likeness, _link(first, "overlap", f"share of {first.name} in {second.name}", second)
            else:
                yield likeness, _link(first, "shares", f"items of {first.name} in {second.name}", second)


class _Occurrences:
    def __init__(self, rows: np.ndarray, keys: Keys) -> None:
        self.keys, self.counts = np.unique(keys, return_counts=True)
        self.cells = np.sort(mixed(np.ascontiguousarray(keys)) + rows.astype(np.uint64))  # a key in a row

    def likeness(self, other: "_Occurrences") -> float:
        """0 unless they often have a key in the same row, and are of one kind."""
        shares = [
            one.counts[np.isin(one.keys, two.keys, assume_unique=True)].sum() / max(one.counts.sum(), 1)
            for one, two in ((self, other), (other, self))
        ]
        if min(shares) < _KINDRED:
            return 0.0
        return float(sum(shares)) * (
            len(np.intersect1d(self.cells, other.cells, assume_unique=True)) >= _LEAST_MATCHES
        )


def _own(codec: Codec, bags: Bags, head: Batch) -> list[Codec]:
    """What the trees see of one bag, besides its items' history."""
    name = codec.name
    if codec.bag == "vector":
        dimensions = range(codec.size * (codec.size <= _SHORT_VECTOR))
        return [
            _link(codec, "length", f"length of {name}"),
            *(_link(codec, "item", f"{name}[{at}]", item=at) for at in dimensions),
        ]
    size = _link(codec, "size", f"{'words' if codec.bag == 'text' else 'items'} in {name}")
    keys, first, counts = np.unique(bags.items, return_index=True, return_counts=True)
    common = np.argsort(-counts, kind="stable")[: _MOST_COMMON * (codec.bag == "list")]
    common = common[counts[common] >= max(_COMMON * len(bags.bounds), COMMON_ROWS)]
    common = common[: len(common) * (counts[common].sum() >= _TAG_LIKE * counts.sum())]
    texts = item_texts(codec, head.table[name], first[common].tolist())
    return [
        size,
        *(
            _link(codec, "item", f"{name} holds '{text[:80]}'", item=key)
            for text, key in zip(texts, keys[common].tolist(), strict=True)
        ),
    ]

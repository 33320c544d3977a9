"""Finding the columns that a sparse file was made from, so that they can be crossed, counted and paired."""

from typing import Any

import numpy as np

from gbdtlr.logs.features import LABEL, UNNAMED, all_features, space_name
from gbdtlr.logs.request import Layout
from gbdtlr.runtime.arrays import Flags, Ints

_COMMON = 0.2  # the share of the rows that a number or a one-hot group must be in, to be sure of a column
_RARE_NUMBERS, _MOST_COLUMNS = 100, 2000  # less common numbers; and columns of each kind. The rest are items
_MOST_SLOTS = 200
_NEARLY_ALL = 0.97


def find_layout(data: bytes, form: int) -> Layout:
    """From some whole lines."""
    found, indices, values = all_features(np.frombuffer(data, np.uint8), form)
    rows = int(found["row"].max(initial=0)) + 1

    def name(at: int, stop: str) -> str:
        own = data[found["start"][at] : found[stop][at]].decode()
        return f"{space_name(data, int(found['space'][at]))}.{own}"

    numbers = _numbers(found["name_key"], values, rows)
    left = ~np.isin(found["name_key"], found["name_key"][numbers])
    keyed = _keyed(found, left, rows)
    left &= ~np.isin(found["stem_key"], found["stem_key"][keyed])
    indexed = left & (indices >= 0) & (found["space"] == -1) & (found["name_key"] != 0)
    ranges, covered = _ranges(indices[indexed], found["row"][indexed], rows)
    slots = _slots(found, left, rows, indexed.any() and covered.mean() > _NEARLY_ALL)
    if any(space_name(data, int(found["space"][at])) == UNNAMED for at, _ in slots):
        ranges = []
    else:
        left[np.flatnonzero(indexed)[covered]] = False
    left &= ~np.isin(found["space_key"], [found["space_key"][at] for at, _ in slots])
    spaces = found["space"][left][np.sort(np.unique(found["space_key"][left], return_index=True)[1])]
    named = tuple(dict.fromkeys(name(at, "colon") for at in numbers))
    return Layout(
        tuple(dict.fromkeys([LABEL, *(space_name(data, space) for space in spaces.tolist())])),
        named,
        tuple(one for at in keyed if (one := name(at, "cut")) not in named),
        tuple((space_name(data, int(found["space"][at])), count) for at, count in slots),
        tuple(ranges),
    )


def _commonest(first: Ints, counts: Ints, chosen: Flags, most: int) -> Ints:
    return np.sort(first[chosen][np.argsort(-counts[chosen], kind="stable")[:most]])


def _numbers(names: Any, values: Any, rows: int) -> Ints:
    """The first feature of each name whose value varies."""
    valued = np.flatnonzero(np.isin(names, np.unique(names[values != 0])) & (names != 0))
    _, first, at, counts = np.unique(
        names[valued], return_index=True, return_inverse=True, return_counts=True
    )
    varies = np.bincount(at, values[valued] != values[valued][first][at]) > 0
    many = np.count_nonzero(varies & (counts < _COMMON * rows)) > _RARE_NUMBERS  # as counts of words are
    least = _COMMON * rows if many else min(0.001 * rows, 20)
    return valued[_commonest(first, counts, varies & (counts >= least), _MOST_COLUMNS)]


def _keyed(found: Any, left: Flags, rows: int) -> Ints:
    """The first feature of each `name=value`; and of each `name_value` that is common, and once to a row."""
    stemmed = np.flatnonzero(left & (found["stem_key"] != 0) & (found["cut"] > found["start"]))
    own = found[stemmed]
    _, first, at, counts = np.unique(
        own["stem_key"], return_index=True, return_inverse=True, return_counts=True
    )
    in_rows = np.bincount(np.unique(at * rows + own["row"]) // rows, minlength=len(first))
    varies = np.bincount(at, own["name_key"] != own["name_key"][first][at]) > 0
    joined = varies & (in_rows > _NEARLY_ALL * counts) & (counts >= _COMMON * rows)
    return stemmed[_commonest(first, counts, (own["name_key"][first] == 0) | joined, _MOST_COLUMNS)]


def _ranges(indices: Ints, owners: Ints, rows: int) -> tuple[list[tuple[str, int, int]], Flags]:
    """One-hot groups: runs of indices of which no row has two. And whether each feature is in one."""
    if not len(indices):
        return [], np.zeros(0, bool)
    distinct, at = np.unique(indices, return_inverse=True)
    ordered = np.sort(owners.astype(np.int64) * len(distinct) + at)
    row, place = np.divmod(ordered, len(distinct))
    rivals, shared = np.full(len(distinct), -1), (np.diff(row) == 0) & (np.diff(place) > 0)
    np.maximum.at(rivals, place[1:][shared], place[:-1][shared])  # the nearest lower index in any of its rows
    starts = [0]
    for one, rival in enumerate(rivals.tolist()):
        starts += [one] * (rival >= starts[-1])
    group = np.searchsorted(starts, at, "right") - 1
    kept = np.bincount(group) >= _COMMON * rows
    lows, lasts = distinct[starts].tolist(), distinct[np.array([*starts[1:], 0]) - 1].tolist()
    bounds = zip([0, *lows[1:]], [*lows[1:], 2**63 - 1], strict=True)
    names = (f"{UNNAMED}.{low}-{last}" for low, last in zip(lows, lasts, strict=True))
    return [(name, *pair) for name, pair, keep in zip(names, bounds, kept, strict=True) if keep], kept[group]


def _slots(found: Any, left: Flags, rows: int, ranged: bool) -> list[tuple[int, int]]:
    """The first feature and the count of each namespace whose features always come in the same places."""
    slots, chosen = [], np.flatnonzero(left & ~(ranged & (found["space"] == -1)))
    keys, counts = np.unique(found["space_key"][chosen], return_counts=True)
    for key, count in zip(keys, counts.tolist(), strict=True):
        if count % rows or not 1 < count // rows <= _MOST_SLOTS:
            continue
        own = chosen[found["space_key"][chosen] == key].reshape(rows, -1)
        _, first, at = np.unique(found["name_key"][own].ravel(), return_index=True, return_inverse=True)
        stays = first[at] % own.shape[1] == np.arange(own.size) % own.shape[1]
        if (
            (found["row"][own] == np.arange(rows)[:, None]).all()
            and stays.mean() > _NEARLY_ALL
            and len(first) < own.size / 2
        ):
            slots.append((int(own[0, 0]), own.shape[1]))
    return sorted(slots)

"""How well each group's rows are ordered: its AUC, NDCG and reciprocal rank.

Each is its expectation over the orders of tied rows. AUC weighs the rows; the other two count each once.
"""

import numpy as np

from gbdtlr.evaluation.moments import Moments
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.hashing import GOLDEN, mixed
from gbdtlr.runtime.jit import inline, kernel

RANK_METRICS = ("gauc", "ndcg", "mrr")
_FEW_ROWS = 32  # that are sorted by insertion


def rank_term(model: int, metric: str) -> int:
    """Where a model's metric lies in the moments of `rank_moments`."""
    return 1 + len(RANK_METRICS) * model + RANK_METRICS.index(metric)


def group_keys(keys: Keys, known: np.ndarray) -> Keys:
    """Keys as `Moments` takes them, spread evenly: odd for a group, and even for a row that has none."""
    own = np.where(known, keys, np.arange(len(keys), dtype=np.uint64))
    return mixed(own + GOLDEN) & ~np.uint64(1) | known


def rank_moments(groups: Keys, label: Doubles, weight: Doubles, predictions: Doubles) -> Moments:
    """With a unit for each group that `rank_metrics` ranks. The last model scores all rows alike."""
    scores = np.vstack([predictions.T, np.zeros(len(label))])
    found = rank_metrics(groups, label, weight, scores).reshape(-1, len(scores) * len(RANK_METRICS))
    ones = np.ones(len(found))
    return Moments.of(np.vstack([ones, found.T]), ones)


def rank_metrics(groups: Keys, label: Doubles, weight: Doubles, scores: Doubles) -> Doubles:
    """[groups, models, 3], for each group whose labels differ and are not negative.

    A group's rows are adjacent, and `scores` is [models, rows]. Only NDCG means anything for amounts.
    """
    kept = np.flatnonzero((weight > 0) & (groups & np.uint64(1) > 0))
    groups, label = groups[kept], label[kept]
    starts = np.flatnonzero(np.diff(groups, prepend=np.uint64(0)))
    least, most = (extreme.reduceat(label, starts) for extreme in (np.minimum, np.maximum))
    spans = np.column_stack([starts, np.append(starts, len(kept))[1:]])[(least >= 0) & (least < most)]
    out, longest = np.empty((len(spans), len(scores), len(RANK_METRICS))), np.diff(spans).max(initial=0)
    discounts = np.append(0, np.cumsum(1 / np.log2(np.arange(longest) + 2)))
    _rank(spans, label, weight[kept], scores.take(kept, axis=1), discounts, out)
    return out


@kernel
def _rank(
    spans: Ints, label: Doubles, weight: Doubles, scores: Doubles, discounts: Doubles, out: Doubles
) -> None:
    """`discounts[n]` is the sum of those of the first n ranks."""
    room = np.empty(len(discounts), np.int64)
    for group in range(len(spans)):
        order, ideal = _falling(label, spans[group, 0], spans[group, 1], room), 0.0
        for rank in range(len(order)):
            ideal += label[order[rank]] * (discounts[rank + 1] - discounts[rank])
        for model in range(len(scores)):
            order = _falling(scores[model], spans[group, 0], spans[group, 1], room)
            auc, gain, reciprocal = _measure(order, scores[model], label, weight, discounts)
            out[group, model, 0], out[group, model, 1], out[group, model, 2] = auc, gain / ideal, reciprocal


@kernel
def _falling(values: Doubles, start: int, stop: int, room: Ints) -> Ints:
    """The rows from `start` to `stop`, highest value first."""
    if stop - start > _FEW_ROWS:
        rising = np.argsort(values[start:stop], kind="mergesort")
        for rank in range(stop - start):
            room[rank] = start + rising[stop - start - 1 - rank]
        return room[: stop - start]
    for row in range(start, stop):
        rank = row - start
        while rank and values[room[rank - 1]] < values[row]:
            room[rank] = room[rank - 1]
            rank -= 1
        room[rank] = row
    return room[: stop - start]


@inline
def _measure(
    order: Ints, scores: Doubles, label: Doubles, weight: Doubles, discounts: Doubles
) -> tuple[float, float, float]:
    """The AUC, the discounted gain and the reciprocal rank, taking a run of tied rows at a time."""
    ordered = all_clicks = all_others = gain = reciprocal = 0.0
    first = 0
    while first < len(order):
        last, hits, labels, clicks, others = first, 0, 0.0, 0.0, 0.0
        while last < len(order) and (last == first or scores[order[last]] == scores[order[first]]):
            row = order[last]
            last, hits, labels = last + 1, hits + (label[row] > 0), labels + label[row]
            clicks, others = clicks + weight[row] * label[row], others + weight[row] * (1 - label[row])
        ordered += others * (all_clicks + clicks / 2)
        gain += labels * (discounts[last] - discounts[first]) / (last - first)
        if hits and not reciprocal:
            missed = 1.0  # the chance that no click has come yet
            for rank in range(first, last - hits + 1):
                chance = hits / (last - rank)
                reciprocal, missed = reciprocal + missed * chance / (rank + 1), missed * (1 - chance)
        first, all_clicks, all_others = last, all_clicks + clicks, all_others + others
    return ordered / (all_clicks * all_others), gain, reciprocal

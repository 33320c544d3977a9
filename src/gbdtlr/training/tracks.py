"""Finding the columns, and pairs of columns, that a live model should follow.

Each candidate is followed over the latest rows that are not held back, and a small forest is grown on all
their features. The ones that it gains most from are kept.
"""

import functools
import itertools
from collections.abc import Sequence

import numpy as np

from gbdtlr.columns.rows import Rows, joint_keys
from gbdtlr.columns.schema import Schema
from gbdtlr.features.plan import BINNING, FEATURE, Plan, Sources, make_fields
from gbdtlr.live.engine import Follower
from gbdtlr.live.state import first_arrays
from gbdtlr.model.live_stage import TRACK_FEATURES, Pace
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Singles, count_distinct
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.trees.grow import Pool, Split, grow

TRIAL_ROWS = 1_000_000  # that are followed; habits may take weeks to show
_JUDGED_ROWS, _PIECE_ROWS = 60_000, 50_000
_MOST_COLUMNS, _LEAST_VALUES = 6, 12  # a column with fewer values is seen in nearly every instant
_MOST_TRACKS = 8  # each costs time in every row
_FINER = 1.2  # times as many values as another track, for one to be worth trying beside it
_LEAST_GAIN = 0.025  # of the forest's whole gain
_FOREST = {
    "num_leaves": 16,
    "learning_rate": 0.3,
    "min_data_in_leaf": 100,
    "feature_fraction": 0.5,
    "max_bin": 31,
}
_TREES = 25


def candidate_tracks(schema: Schema, rows: Rows, most: int = _MOST_COLUMNS) -> list[Sources]:
    """The categories with the most values that come again, and their pairs; less those that mark the same rows."""
    keys = rows.keys[:: rows.size // _PIECE_ROWS + 1]

    @functools.cache
    def values(*columns: int) -> int:
        return count_distinct(joint_keys(keys, columns))

    plain = (
        at for at, codec in enumerate(schema.categories) if not (codec.time_format or codec.bag == "list")
    )
    chosen: list[int] = []
    for at in sorted(
        (at for at in plain if _LEAST_VALUES <= values(at) < 0.9 * len(keys)), key=values, reverse=True
    ):
        if len(chosen) < most and all(values(wider, at) > _FINER * values(at) for wider in chosen):
            chosen.append(at)
    pairs = (pair for pair in itertools.combinations(chosen, 2) if values(*pair) > _FINER * values(pair[0]))
    return [*((at,) for at in chosen), *pairs]


def choose_tracks(
    schema: Schema, rows: Rows, margins: Doubles, objective: Objective, pace: Pace, seed: int, threads: int
) -> list[Sources]:
    """`rows` are in time order, and `margins` were predicted from earlier ones."""
    candidates: list[Sources] = [(), *candidate_tracks(schema, rows)]
    judged = np.unique(np.linspace(rows.size // 3, rows.size - 1, _JUDGED_ROWS).astype(np.int64))  # once warm
    features = np.empty((len(judged), len(candidates), TRACK_FEATURES), np.float32)

    def work(at: int, _: int) -> None:
        features[:, at] = _followed(candidates[at], rows, judged, objective, pace)

    over_ranges(work, len(candidates), 1, threads)
    label, weight = (part[judged] for part in objective.net_targets(rows))
    x, every = features.reshape(len(judged), -1), np.arange(len(judged))
    (forest,) = grow(
        Pool([x], label, weight, objective.base + margins[judged], x),
        [Split(every, every[:0])],
        _FOREST | {"objective": objective.loss.value, "seed": seed},
        categorical=[],
        directions={},
        trees=_TREES,
        threads=1,
        tick=lambda _: None,
    )
    gains = np.bincount(forest.feature // TRACK_FEATURES, forest.gain, len(candidates))
    best = np.argsort(-gains, kind="stable")[:_MOST_TRACKS]
    return [candidates[at] for at in best.tolist() if gains[at] >= _LEAST_GAIN * gains.sum()]


def _followed(
    track: Sequence[int], rows: Rows, judged: np.ndarray, objective: Objective, pace: Pace
) -> Singles:
    plan = Plan(np.zeros(0, BINNING), make_fields([()], 0.1), np.zeros(0, FEATURE), 0.0)
    arrays = first_arrays(plan.priors, 0, 1) | {
        "tracks": make_fields([tuple(track)], 1),
        "features": plan.features,
    }
    follower, rows, found = (
        Follower(plan, objective, pace, arrays),
        rows._replace(bags=Bags.none(rows.size)),
        [],
    )
    for start in range(0, rows.size, _PIECE_ROWS):
        piece = rows.take(slice(start, start + _PIECE_ROWS))
        features = follower.features(piece, np.zeros((piece.size, 0), np.float32))[0]
        found.append(features[judged[(judged >= start) & (judged < start + piece.size)] - start])
    return np.concatenate(found)

"""What a live model has beyond a frozen one, as plain data. The package `live` runs it.

A *track* is a column, or a pair of columns, whose values are followed: how recently and how often each was
seen, and how its labels ran. The stage has its own weights and trees, so the frozen model is not touched.
"""

from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gbdtlr.evaluation.metrics import Evaluation
from gbdtlr.features.plan import FEATURE, FIELD
from gbdtlr.model.parts import Head

PACES = 3  # half-lives at which a value's rows are counted
# The columns of "weights" after the store's counts. Times are on the clock of `Clock.active`.
BELIEF, PRIOR, LEARNED_AT, WEIGHT_COLUMNS = 4, 6, 7, 8
RECENCY = np.dtype(
    [
        *((name, "<f8") for name in ("seen_at", "clicked_at")),
        # Sums that fade, as they stood when it was last seen: of its rows, of its labels less their
        # predictions, and of those predictions' variances.
        *((name, "<f4", (PACES,)) for name in ("counts", "excess", "information")),
        *((name, "<f4") for name in ("age", "rows", "labelled", "clicks", "last_label")),
        # Moving averages of its labels, and of their excess.
        *((name, "<f4") for name in ("quick", "steady")),
    ]
)
# `margin` is the linear layer's with the terms' share, and `offset` the terms' whole. `forest` is the one that will
# learn from it or -1, and `id` a hash or 0. `request` is a checksum, by which a retry is known.
IMPRESSION = np.dtype(
    [
        *((name, "<f8") for name in ("time", "label", "weight", "margin", "offset", "score")),
        *[("id", "<u8"), ("request", "<u4"), ("forest", "<i2"), ("verdict", "<i2")],
    ]
)
# Verdicts. A label is held, and not learned, while the feed is in doubt. An impression is withheld from the log
# too if the feed was broken, or its time was not believed.
SOUND, HELD, WITHHELD = range(3)
FEED_STATES = "sound", "stopped", "flooding"  # by the clock's `fault`
# `active` stands still in a pause, and `traffic` counts all the rows at each pace. Then come places in the queue
# of impressions: the first that has not taught the fields, the first that has not taught the leaves, the first of
# this instant, and the end. `dropped` counts those that have left the queue. The latest `doubts` instants, of
# `doubted` impressions, lay far from `now`. The rest is for `live.guards`: `reported` and `usual` are the
# long-run share of rows with a click or an amount, and their mean label; `level` is the recent mean prediction.
CLOCK = np.dtype(
    [
        *((name, "<f8") for name in ("now", "active", "doubted_at", "leapt_from")),
        *((name, "<f8") for name in ("most_evidence", "reported", "usual", "level", "largest")),
        ("traffic", "<f8", (PACES,)),
        ("evidence", "<f8", (2,)),
        *((name, "<i8") for name in ("open", "untaught", "unseen", "end", "dropped")),
        *((name, "<i8") for name in ("doubts", "doubted", "fault", "withheld")),
    ]
)
# Each array's type and dimensions. A name ends in "keys" for each row of the array that it starts like.
ARRAYS: dict[str, tuple[Any, int]] = {
    "tracks": (FIELD, 1),
    "features": (FEATURE, 1),  # of the trees, before the tracks' own
    "clock": (CLOCK, 1),
    "weights": ("<f8", 2),
    "weights.keys": ("<u8", 1),
    "recency": (RECENCY, 1),
    "recency.keys": ("<u8", 1),
    "leaves": ("<f8", 2),  # beliefs; then an intercept's
    "queue.impressions": (IMPRESSION, 1),
    "queue.indices": ("<u4", 2),  # in "weights"
    "queue.tracked": ("<u4", 2),  # in "recency"
    "queue.leaves": ("<u2", 2),  # within each tree of its forest
    "queue.bounds": ("<i8", 2),
    "queue.items": ("<u4", 1),
    "queue.values": ("<f4", 1),
}
TRACK_FEATURES = 9 + 3 * PACES


class Pace(msgspec.Struct, frozen=True):
    """In seconds, or in the time column's own units if it holds no dates."""

    delay: float  # from a row to its label
    longest_gap: float  # between rows; a longer one is a pause
    half_lives: tuple[float, float, float]
    patience: float | None = None  # the evidence, in nats, at which the click feed counts as broken
    forgetting: float = (
        1e-3  # the share of its way back to its prior that a field's variance regains with a label
    )


@dataclass(frozen=True, eq=False)
class LiveStage:
    pace: Pace
    head: Head
    arrays: dict[str, Any]
    validation: Evaluation | None

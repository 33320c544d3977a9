"""Running the loop over rows in arrays."""

import dataclasses
from typing import Any

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import Plan
from gbdtlr.features.terms import term_records
from gbdtlr.live import state as limits
from gbdtlr.live.leaves import finish
from gbdtlr.live.loop import follow
from gbdtlr.live.parts import Room, Setup, Traffic, Trees, some
from gbdtlr.live.state import State
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.live_stage import TRACK_FEATURES, LiveStage, Pace
from gbdtlr.model.parts import Objective
from gbdtlr.model.scoring import CACHED_ROWS, Weights, fill_factors
from gbdtlr.runtime.arrays import Doubles, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.jit import read_only, uncounted_kernel
from gbdtlr.trees.leaves import compile_forest, scratch_for

_ROOM_ROWS, _ROOM_ITEMS = 4096, 1 << 16  # that room is made for at a time


class Follower:
    """The loop without trees, from which they are trained."""

    def __init__(self, plan: Plan, objective: Objective, pace: Pace, arrays: dict[str, Any]) -> None:
        self._objective, self._fixed = objective, {name: arrays[name] for name in ("tracks", "features")}
        parts = plan.binnings, plan.fields, plan.scalings, plan.centres, *self._fixed.values(), plan.blend
        rates = -np.log(2) / np.array(pace.half_lives)
        self.setup = Setup._make(
            [
                *map(read_only, parts),
                objective.baseline(),
                term_records(objective.terms),
                objective.shares,
                rates,
                float(pace.delay),
                float(pace.longest_gap),
                float(max(2 * pace.longest_gap, pace.delay, min(pace.half_lives))),
                float(pace.patience or np.inf),
                float(pace.forgetting),
                float(objective.target(0.0)),
                limits.MAX_KEYS,
            ]
        )
        self.state = State.of(arrays)
        if pace.patience is None:
            self.state.clock["fault"] = 0

    def arrays(self) -> dict[str, Any]:
        arrays = self._fixed | self.state.arrays()
        if self.setup.patience == np.inf:  # the labels were known to be sound
            arrays["clock"]["evidence"] = 0
        return arrays

    def features(self, rows: Rows, factors: Singles) -> tuple[Singles, Doubles]:
        """Show rows, and give their features and margins."""
        traffic, room, done = self.traffic(rows, factors), self.room(rows), 0
        features, margins = np.empty((rows.size, room.features.shape[1]), np.float32), np.empty(rows.size)
        while (
            done := _follow_rows(self.setup, self.state, traffic, room, done, features, margins)
        ) < rows.size:
            self.make_room(rows.bags.take(slice(done, done + _ROOM_ROWS)))
        return features, margins

    def make_room(self, bags: Bags) -> None:
        self.state = self.state.with_room(_ROOM_ROWS, max(len(bags.items), _ROOM_ITEMS * bool(bags.per_row)))

    def traffic(self, rows: Rows, factors: Singles) -> Traffic:
        return Traffic(rows.keys, rows.numbers, rows.bags, factors, rows.time, *self._objective.targets(rows))

    def room(self, like: Rows, trees: Trees | None = None) -> Room:
        setup, queue = self.setup, self.state.queue

        def array(width: int, dtype: str) -> Any:
            return np.empty((CACHED_ROWS, width), dtype)

        return Room(
            array(like.keys.shape[1] + len(setup.binnings), "u8"),
            array(queue.indices.shape[1], "u8"),
            array(len(setup.tracks), "u8"),
            np.empty_like(like.bags.values),
            array(len(setup.features) + TRACK_FEATURES * len(setup.tracks), "f4"),
            np.empty(CACHED_ROWS),
            array(2, "f8"),
            np.empty(CACHED_ROWS, np.int64),
            array(len(trees.first_leaves) if trees else 0, "u4"),
            scratch_for(trees.table) if trees else np.empty(0, np.int32),
            np.empty((1, queue.leaves.shape[1] + 1), np.uint32),
            Bags.none(1, np.uint32),
        )


class Engine(Follower):
    """The whole loop, on a copy of a live model's state. It is for one thread at a time."""

    def __init__(self, model: Fitted, *, trusting: bool = False) -> None:
        """A `trusting` loop takes every label for sound."""
        self.model, self.stage = model, stage_of(model)
        pace = replace(self.stage.pace, patience=None) if trusting else self.stage.pace
        super().__init__(model.plan, model.objective, pace, self.stage.arrays)
        head = self.stage.head
        constants = Weights.of(model.objective, head, head.forests).constants
        first_leaves = np.array(head.forest.leaf_offsets[:-1])
        self.trees = Trees(
            compile_forest(head.forest), first_leaves, np.array(head.bounds), constants, float(head.prior)
        )

    @property
    def now(self) -> float:
        return float(self.state.clock["now"][0])

    def run(self, rows: Rows) -> Doubles:
        """Score and show rows that are in time order. Each label is used only once its delay has passed."""
        factors, out, done = np.empty((rows.size, len(self.model.pairs)), np.float32), np.empty(rows.size), 0
        fill_factors(self.model.scorer, rows.keys, rows.bags, factors)
        traffic, room = self.traffic(rows, factors), self.room(rows, self.trees)
        while (
            done := score_rows(self.setup, self.trees, self.state, traffic, room, done, True, out)
        ) < rows.size:
            self.make_room(rows.bags.take(slice(done, done + _ROOM_ROWS)))
        return out

    def snapshot(self) -> Fitted:
        return dataclasses.replace(self.model, live=dataclasses.replace(self.stage, arrays=self.arrays()))


def stage_of(model: Fitted) -> LiveStage:
    if model.live is None:
        raise GbdtlrError(
            "This is not a live model. Train one with `--live`, which takes the delay of the labels."
        )
    return model.live


@uncounted_kernel
def _follow_rows(
    setup: Setup, state: State, traffic: Traffic, room: Room, start: int, features: Singles, margins: Doubles
) -> int:
    while start < len(margins):
        stop = min(start + CACHED_ROWS, len(margins))
        done = follow(setup, state, some(traffic, start, stop), room, True)
        for row in range(done):
            margins[start + row] = room.margins[row]
            for at in range(features.shape[1]):
                features[start + row, at] = room.features[row, at]
        if (start := start + done) < stop:
            break
    return start


@uncounted_kernel
def score_rows(
    setup: Setup,
    trees: Trees,
    state: State,
    traffic: Traffic,
    room: Room,
    start: int,
    shown: bool,
    out: Doubles,
) -> int:
    """Fill `out` from `start`, and give the row at which the state needs room, or the number of rows."""
    while start < len(out):
        first, stop = state.clock[0].end, min(start + CACHED_ROWS, len(out))
        done = follow(setup, state, some(traffic, start, stop), room, shown)
        finish(trees, setup.baseline.clicks, state, room, first, out[start : start + done])
        if (start := start + done) < stop:
            break
    return start

"""Training a live model's stage: the log goes through the live loop, and forests are grown on what that gives."""

from dataclasses import replace
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.evaluation.metrics import Evaluation
from gbdtlr.features.plan import CODE, FEATURE, NUMBER, RATE, Plan, make_fields
from gbdtlr.linear.design import Sparse
from gbdtlr.live.engine import Follower
from gbdtlr.live.guards import patience_after
from gbdtlr.live.state import first_arrays
from gbdtlr.model.live_stage import TRACK_FEATURES, LiveStage, Pace
from gbdtlr.model.measuring import tally, total
from gbdtlr.model.parts import Objective, Scored
from gbdtlr.runtime.arrays import Doubles, Ints, Records, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.executor import Task, combined
from gbdtlr.training.blocks import Block, Sample, Stored
from gbdtlr.training.forests import grow_forests
from gbdtlr.training.forgetting import choose_forgetting, is_steady
from gbdtlr.training.head import fit_head
from gbdtlr.training.history import Learned
from gbdtlr.training.late_labels import label_delay
from gbdtlr.training.recipe import live_recipe
from gbdtlr.training.tracks import TRIAL_ROWS, choose_tracks

_HALF_LIVES = 1 / 3000, 1 / 200, 1 / 15  # as shares of the log's span
_SHIFT_VARIANCE = 1e-3
_MOST_CELLS = 15_000_000  # of the rows that the tracks are chosen on


class _Followed(NamedTuple):
    follower: Follower
    last: list[Block]  # the block that it has just made, if any


def fit_live_stage(run: Learned) -> LiveStage:
    """The run's blocks have kept their keys."""
    run.progress("Choosing what to follow", 0, None)
    pace, features = _pace(run), run.plan.features.copy()
    features["kind"][features["kind"] == CODE] = RATE  # the loop gives out no codes
    tracks, pace = run.executor.fetch(_choose, run, pace, *_trial_blocks(run))
    arrays = first_arrays(run.plan.priors, len(run.plan.scalings), len(tracks))
    arrays |= {"tracks": tracks, "features": features}
    executor, blocks = run.executor, []
    followed = executor.now(_start, run.plan, run.objective, pace, arrays)
    for stored in run.blocks:
        executor.wait(followed)
        followed = executor.now(_follow, executor.owned(followed), stored.block)
        blocks.append(Stored(executor.keep(Block._make, executor.now(_last_block, followed)), stored.rows))
        run.progress("Following the traffic", len(blocks), len(run.blocks))
    width = len(features) + TRACK_FEATURES * len(tracks)
    plan = Plan(
        run.plan.binnings[:0],
        make_fields([()], 1),
        np.array([(NUMBER, at) for at in range(width)], FEATURE),
        run.plan.drift,
    )
    recipe = live_recipe(run.recipe, run.options, steady=is_steady(pace))
    objective = msgspec.structs.replace(run.objective, terms=())  # the loop's margins have them
    stacked = fit_head(
        grow_forests(replace(run, plan=plan, blocks=blocks, recipe=recipe, objective=objective))
    )
    head, arrays = stacked.head, executor.fetch(_arrays, followed)
    arrays["leaves"] = np.vstack([np.column_stack([head.means, head.variances]), (0, _SHIFT_VARIANCE)])
    arrays["queue.leaves"] = np.zeros((len(arrays["queue.indices"]), np.diff(head.bounds).max()), np.uint16)
    validation = executor.fetch(_validate, run.objective, *stacked.held_out)
    return LiveStage(
        msgspec.structs.replace(pace, patience=patience_after(arrays["clock"])), head, arrays, validation
    )


def _validate(objective: Objective, *held_out: Scored) -> Evaluation | None:
    if (
        not held_out
        or not (measured := total(tally(objective.yardstick(), part) for part in held_out)).measurable
    ):
        return None
    return measured.evaluation("the latest rows, each scored live from what was known at its time")


def _pace(run: Learned) -> Pace:
    tasks = run.executor.submit_each(_instants, [(stored.block,) for stored in run.blocks])
    instants = combined(run.executor, _distinct, tasks).result()
    gaps = np.diff(instants)
    # The longest that is usual, as a night is: gaps past it make up under a twentieth of the span.
    longest = np.sort(gaps)[
        np.searchsorted(np.cumsum(np.sort(gaps)), 0.95 * gaps.sum()).clip(0, len(gaps) - 1)
    ]
    short, middle, long = (float(share * np.minimum(gaps, longest).sum()) for share in _HALF_LIVES)
    return Pace(
        label_delay(run.options.live, run.roles.schema, run.ordered.span),
        float(longest),
        (short, middle, long),
    )


def _instants(block: Block) -> Doubles:
    return np.unique(block.rows.time)


def _distinct(*parts: Doubles) -> Doubles:
    return np.unique(np.concatenate(parts))


def _trial_blocks(run: Learned) -> list[Task[Block]]:
    """The last ones before those held back."""
    earlier, wanted = (
        run.blocks[: run.held_from],
        min(TRIAL_ROWS, _MOST_CELLS // len(run.roles.schema.columns)),
    )
    count = np.searchsorted(np.cumsum([stored.rows for stored in reversed(earlier)]), wanted) + 1
    return [stored.block for stored in earlier[-count:]]


def _choose(run: Learned, pace: Pace, *blocks: Block) -> tuple[Records, Pace]:
    """The tracks, and how fast to forget."""
    plan, objective, threads = run.plan, run.objective, run.executor.threads
    timed = [block.take(_in_time(block)) for block in blocks]
    margins = np.concatenate([Sample.draw(own, 0, own.rows.size, plan, objective).margins for own in timed])
    rows = Rows.join([own.rows._replace(bags=Bags.none(own.rows.size)) for own in timed])
    tracks = choose_tracks(run.roles.schema, rows, margins, objective, pace, run.options.seed, threads)
    forgetting = choose_forgetting([(own.rows, own.factors) for own in timed], plan, objective, pace, threads)
    return make_fields(tracks, 1), msgspec.structs.replace(pace, forgetting=forgetting)


def _in_time(block: Block) -> Ints:
    """The learning order shuffles the rows of each second."""
    return np.argsort(block.rows.time, kind="stable")


def _start(plan: Plan, objective: Objective, pace: Pace, arrays: dict[str, Any]) -> _Followed:
    return _Followed(Follower(plan, objective, pace, arrays), [])


def _follow(before: _Followed, block: Block) -> _Followed:
    rows = block.rows.take(order := _in_time(block))
    return _Followed(
        before.follower, [_as_block(rows, *before.follower.features(rows, block.factors[order]))]
    )


def _last_block(followed: _Followed) -> Block:
    return followed.last[0]


def _arrays(followed: _Followed) -> dict[str, Any]:
    return followed.follower.arrays()


def _as_block(rows: Rows, features: Singles, margins: Doubles) -> Block:
    """A block whose numbers are these features, and in which each row's one weight is its margin."""
    rows = rows._replace(keys=rows.keys[:, :0].copy(), numbers=features, bags=Bags.none(rows.size))
    beliefs = np.column_stack([margins, np.zeros(rows.size)]).astype(np.float32)
    x = Sparse.one_hot(np.arange(rows.size, dtype=np.uint32)[:, None])
    return Block(
        rows, x, {"counts": np.zeros((rows.size, 4), np.float32), "beliefs": beliefs}, features[:, :0].copy()
    )

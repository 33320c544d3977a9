"""Choosing how fast a live model's weights forget. Quick ones follow the news, but are noisy where nothing changes."""

import msgspec
import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import Plan
from gbdtlr.live.engine import Follower
from gbdtlr.live.state import first_arrays
from gbdtlr.model.live_stage import Pace
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Singles
from gbdtlr.runtime.threads import over_ranges

_RATES = (1e-3, 1e-4, 1e-5)  # a common value's weight then remembers some hundreds of rows, or some thousands
_LEAST_GAIN = 0.001  # of the loss, for a slower rate: the future may change more than the log did


def is_steady(pace: Pace) -> bool:
    """Whether the log changes so little that its weights do better to forget slowly."""
    return pace.forgetting < _RATES[0]


def choose_forgetting(
    blocks: list[tuple[Rows, Singles]], plan: Plan, objective: Objective, pace: Pace, threads: int
) -> float:
    """By the linear layer's loss on the later half of some blocks, each in time order and with its factors' margins."""
    losses = np.zeros(len(_RATES))

    def work(at: int, _: int) -> None:
        arrays = first_arrays(plan.priors, len(plan.scalings), 0) | {
            "tracks": plan.fields[:0],
            "features": plan.features[:0],
        }
        follower = Follower(plan, objective, msgspec.structs.replace(pace, forgetting=_RATES[at]), arrays)
        for number, (rows, factors) in enumerate(blocks):
            (label, weight), margins = objective.targets(rows), follower.features(rows, factors)[1]
            losses[at] += np.sum(weight * objective.loss.losses(label, objective.base + margins)) * (
                2 * number + 1 >= len(blocks)
            )

    over_ranges(work, len(_RATES), 1, threads)
    return _RATES[int(np.argmax(losses <= losses.min() * (1 + _LEAST_GAIN)))]

"""What the loop does not take on trust: a time far from its own, and a click feed that has stopped or floods.

The feed is watched by two cumulative sums (Page's CUSUM) of the evidence that the odds of a click have fallen or
risen by a large factor. They see a label only when its window has closed, so a backtest judges as a server does.
"""

import math
from typing import Any

import numpy as np

from gbdtlr.model.live_stage import HELD, SOUND, WITHHELD
from gbdtlr.runtime.arrays import Records
from gbdtlr.runtime.jit import scanner

# Instants in a row, or their impressions, before a far time is believed.
_MOST_DOUBTS, _MOST_DOUBTED = 3, 1000
# Factors on the odds. Evidence grows below about 0.4 of the expected clicks, or above 2.5 times.
_FAULTS = 0.1, 5.0
_HELD_FROM = 0.25  # of the patience: from there, labels are passed over while the evidence comes in
# In nats. A sound feed of independent clicks gives the least about once in e^30 clicks, and the most is some 300 lost.
_PATIENCE = 30.0, 300.0
_WILD = 10  # times the largest amount
_USUAL_CLICKS = 500  # that the long-run averages span: the ten or so that raise a doubt hardly move them
_GOLDEN = (math.sqrt(5) - 1) / 2  # the fractions of its multiples are evenly spread


@scanner
def is_believed(clock: Any, impressions: Records, leap: float, time: float, shown: bool) -> bool:
    """A time far ahead may be a mistake, which must not close every window. After a pause, more follow it.

    If the clock has been fooled all the same, it goes back once the rows keep coming from where it leapt.
    """
    ahead = time - clock.now > leap and clock.now > -np.inf
    back = clock.now - time > max(leap, time - clock.leapt_from)
    if ahead or back:
        clock.doubts += not clock.doubts or time > clock.doubted_at
        clock.doubted_at = time
        if clock.doubts <= _MOST_DOUBTS and clock.doubted < _MOST_DOUBTED:
            clock.doubted += shown
            return False
        doubted = max(clock.end - clock.doubted, 0)
        for at in range(clock.open if back else doubted, clock.end):  # their windows are only now opening
            impressions[at].time = time
            impressions[at].verdict = SOUND if at >= doubted else WITHHELD
        clock.leapt_from, clock.now = (-np.inf, time) if back else (clock.now, clock.now)
    clock.doubts = clock.doubted = 0
    return True


@scanner
def judge_feed(clock: Any, patience: float, expected: float, clicked: bool) -> int:
    """The verdict on a label. It rests on earlier ones alone, so those that are learned stay a fair sample."""
    held = max(clock.evidence[0], clock.evidence[1]) > _HELD_FROM * patience
    verdict = WITHHELD if clock.fault else HELD if held else SOUND
    for side in range(len(_FAULTS)):
        step = clicked * math.log(_FAULTS[side]) - math.log1p(expected * (_FAULTS[side] - 1))
        clock.evidence[side] = evidence = min(max(clock.evidence[side] + step, 0.0), patience)
        clock.most_evidence = max(clock.most_evidence, evidence)
        if evidence == patience:
            clock.fault = side + 1
        elif evidence == 0 and clock.fault == side + 1:
            clock.fault = 0
    return verdict


@scanner
def is_wild(clock: Any, patience: float, label: float) -> bool:
    """Whether an amount is far beyond all of those that were known to be sound. One could swamp every weight."""
    if patience == np.inf:
        clock.largest = max(clock.largest, abs(label))
    return abs(label) > _WILD * clock.largest


@scanner
def note_label(clock: Any, number: int, label: float, reported: bool) -> None:
    """Keep up the long-run averages of the sound labels."""
    step = max(clock.reported / _USUAL_CLICKS, 1 / (number + 1))
    clock.reported += step * (reported - clock.reported)
    clock.usual += step * (label - clock.usual)


@scanner
def stand_in(clock: Any, number: int, expected: float, clicks: bool) -> tuple[float, float]:
    """What to learn in place of a label in doubt: the prediction, brought to the long-run level; and a draw from it.

    The regression is quick to follow the labels, so the few bad ones that raised the doubt have already moved
    it. If it only stood still, it would keep that error for the whole pause.
    """
    if not clicks:
        amount = expected + clock.usual - clock.level
        return amount, amount
    chance = min(expected * clock.usual / clock.level, 1.0)
    return chance, 1.0 * (number * _GOLDEN % 1 < chance)


def patience_after(clock: Records) -> float:
    """Twice the most evidence that the training log gave, since real clicks come in bursts."""
    return float(np.clip(2 * clock["most_evidence"][0], *_PATIENCE))

"""Figures for some of a log's rows, and the periods of its time."""

import datetime
import itertools
import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import msgspec
import numpy as np

from gbdtlr.evaluation.metrics import estimate
from gbdtlr.evaluation.moments import Interval, Moments, Z
from gbdtlr.evaluation.yardstick import (
    FROZEN,
    LABEL,
    ROWS,
    WEIGHT,
    Observed,
    Yardstick,
    entropy,
    gain,
    loss_term,
    prediction_term,
)
from gbdtlr.runtime.arrays import Doubles

LEAST_UNITS, LEAST_EVENTS = 30, 10  # with fewer rows or groups, or fewer of either class, a slice is small
_PERIODS = 48
_FEW_PERIODS, _PERIOD_ROWS = 12, 500  # a small log gets fewer periods, or they would show only noise
_WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600)  # seconds; each divides the next
_DAY = 86400
_YEAR_ONE = -719162 * _DAY  # some logs mark an unknown time so, and its period starts earlier still


class Slice(msgspec.Struct, frozen=True, omit_defaults=True, kw_only=True):
    """GBDT+LR on some of the rows. Of a small slice's intervals, only the click rate's would hold."""

    value: str | None  # None for all the values that are not listed
    rows: int
    small: bool = False
    actual: float  # the mean label
    actual_interval: Interval | None = None
    predicted: float
    calibration: float | None = None
    calibration_interval: Interval | None = None
    ne: float | None = None
    ne_interval: Interval | None = None
    own_ne: float | None = None  # against these rows' own click rate instead of the training rate
    rmse: float | None = None
    rmse_interval: Interval | None = None
    frozen: float | None = None  # in a backtest, the NE or RMSE of the model left frozen
    baseline: float | None = None  # or that of a logged score
    gain: float | None = None  # the share of that one's loss that GBDT+LR saves
    gain_interval: Interval | None = None

    @classmethod
    def of(
        cls, value: str | None, moments: Moments, yardstick: Yardstick, *, intervals: bool = True
    ) -> "Slice":
        weight, clicks, rival = float(moments.sums[WEIGHT]), yardstick.clicks, yardstick.rival
        actual, predicted, loss = (moments.sums[[LABEL, prediction_term(0), loss_term(0)]] / weight).tolist()
        found = estimate("ne" if clicks else "rmse", yardstick.error(moments, 0))
        if clicks:
            found |= estimate("calibration", moments.ratio(prediction_term(0), LABEL))
            found["own_ne"] = loss / entropy(actual) if 0 < actual < 1 else None
        if rival:
            name = "frozen" if yardstick.models[rival] == FROZEN else "baseline"
            found |= {name: yardstick.error(moments, rival)[0]} | estimate("gain", gain(moments, rival))
        small = is_small(moments, clicks)
        if small or not intervals:
            found = {name: figure for name, figure in found.items() if not name.endswith("_interval")}
        if intervals:
            found["actual_interval"] = mean_interval(moments, clicks)
        rows = round(moments.sums[ROWS])
        return cls(value=value, rows=rows, small=small, actual=actual, predicted=predicted, **found)


def is_small(moments: Moments, clicks: bool) -> bool:
    units, rate = moments.effective(), moments.sums[LABEL] / moments.sums[WEIGHT]
    events = moments.effective(LABEL) if rate < 0.5 else moments.sums[ROWS] * (1 - rate)
    return bool(units < LEAST_UNITS - 0.5 or (clicks and events < LEAST_EVENTS - 0.5))


def mean_interval(moments: Moments, clicks: bool) -> Interval | None:
    """Of the label. A click rate's is Wilson's, which stays honest with few clicks or none."""
    rate, interval = moments.ratio(LABEL)
    if rate is None or not interval or not clicks:
        return interval
    rate, variance = min(rate, 1), ((interval[1] - interval[0]) / (2 * Z)) ** 2
    rows = rate * (1 - rate) / variance if variance and 0 < rate < 1 else moments.effective()
    middle, reach = rate + Z**2 / (2 * rows), Z * math.sqrt(rate * (1 - rate) / rows + (Z / (2 * rows)) ** 2)
    low, high = ((middle + side * reach) / (1 + Z**2 / rows) for side in (-1, 1))
    return max(low, 0.0), min(high, 1.0)


def _widths() -> Iterator[float]:
    return itertools.chain(_WIDTHS, (_DAY * 2.0**power for power in itertools.count()))


def _width(times: Doubles, least: float) -> float:
    low, high = (times.min(), times.max()) if len(times) else (0, 0)
    return next(width for width in _widths() if width >= least and high // width - low // width < _PERIODS)


@dataclass(frozen=True)
class Periods:
    """Equal stretches of time, which widen as the log's span grows."""

    width: float
    moments: dict[float, Moments]  # by start

    @classmethod
    def of(cls, times: Doubles, rows: Observed) -> "Periods":
        times = times[rows.source]
        width = _width(times[np.isfinite(times)], 1)
        starts, places = np.unique(np.floor(times / width) * width, return_inverse=True)
        pairs = zip(starts.tolist(), Moments.by(places, len(starts), rows.terms, rows.trials), strict=True)
        return cls(width, {start: part for start, part in pairs if math.isfinite(start)})

    @classmethod
    def _joined(cls, parts: Iterable[tuple[float, Moments]], least: float) -> "Periods":
        parts = sorted(parts, key=lambda part: part[0])
        joined = cls(_width(np.array([start for start, _ in parts]), least), {})
        for start, part in parts:
            start -= start % joined.width
            joined.moments[start] = joined.moments[start] + part if start in joined.moments else part
        return joined

    def __add__(self, other: "Periods") -> "Periods":
        return self._joined([*self.moments.items(), *other.moments.items()], max(self.width, other.width))

    def thinned(self) -> "Periods":
        rows = sum(part.sums[ROWS] for part in self.moments.values())
        if len(self.moments) <= max(_FEW_PERIODS, rows / _PERIOD_ROWS):
            return self
        return self._joined(self.moments.items(), 1.5 * self.width).thinned()

    def slices(self, yardstick: Yardstick, dated: bool) -> list[Slice]:
        """Each is named by its start: an ISO time, or a plain number if the column only orders the rows."""
        epoch = datetime.datetime(1970, 1, 1)
        return [
            Slice.of(
                str(epoch + datetime.timedelta(seconds=max(start, _YEAR_ONE))) if dated else f"{start:.0f}",
                part,
                yardstick,
                intervals=False,  # a group may span periods, and these sums take rows as the units
            )
            for start, part in self.moments.items()
            if part.sums[WEIGHT]
        ]

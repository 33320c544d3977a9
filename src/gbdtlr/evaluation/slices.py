"""Figures over time and by segment, from sums that merge and stay small whatever the log."""

import datetime
import itertools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gbdtlr.evaluation.metrics import Yardstick, entropy
from gbdtlr.runtime.arrays import Doubles, Ints, Keys

TRACKED = 10_000  # values of a column; past this, the rarest are let go
_SHOWN = 20
_PERIODS = 48
_FEW_PERIODS, _PERIOD_ROWS = 12, 500  # a small log gets fewer periods, or they would show only noise
_WIDTHS = (1, 5, 15, 60, 300, 900, 3600, 3 * 3600, 6 * 3600, 12 * 3600)  # seconds; each divides the next
_DAY = 86400
_YEAR_ONE = -719162 * _DAY  # some logs mark an unknown time so, and its period starts earlier still


class Slice(msgspec.Struct, frozen=True, omit_defaults=True):
    """GBDT+LR on some of the rows."""

    value: str | None  # None for all the values that are not listed
    rows: int
    actual: float  # the mean label
    predicted: float
    calibration: float | None = None
    ne: float | None = None
    own_ne: float | None = None  # against these rows' own click rate instead of the training rate
    rmse: float | None = None
    frozen: float | None = None  # in a backtest, the NE or RMSE of the model left frozen

    @classmethod
    def of(cls, value: str | None, sums: Doubles, yardstick: Yardstick) -> "Slice":
        rows, (actual, predicted, loss) = int(sums[0]), (sums[2:] / sums[1]).tolist()
        if not yardstick.clicks:
            return cls(value, rows, actual, predicted, rmse=math.sqrt(loss))
        own = loss / entropy(actual) if 0 < actual < 1 else None
        return cls(
            value,
            rows,
            actual,
            predicted,
            predicted / actual if actual else None,
            loss / yardstick.entropy,
            own,
        )


class Breakdown(msgspec.Struct, frozen=True):
    """A column's commonest values, then the rest together."""

    slices: list[Slice]
    exact: bool  # if not, some rows of a listed value may be counted with the rest


def row_sums(yardstick: Yardstick, label: Doubles, weight: Doubles, predicted: Doubles) -> Doubles:
    """[5, rows]: one, the weight, and the weighted label, prediction and loss."""
    weighted = (weight * part for part in (1, label, predicted, yardstick.losses(label, predicted)))
    return np.stack([np.ones(len(label)), *weighted])


def _grouped(keys: Any, sums: Doubles) -> tuple[Ints, Doubles]:
    """Where each distinct key first comes, and its sums, in the order of the keys."""
    _, first, at = np.unique(keys, return_index=True, return_inverse=True)
    return first, np.array([np.bincount(at, part, len(first)) for part in sums], float)


@dataclass(frozen=True)
class Segments:
    keys: Keys
    texts: list[str | None]  # None where a value's text is not known
    sums: Doubles  # [5, keys]
    rest: Doubles  # [5]: of the values that were let go

    @classmethod
    def of(
        cls, keys: Keys, sums: Doubles, texts: Callable[[Ints], list[str | None]], rest: Any = 0
    ) -> "Segments":
        """`texts` gives the values at some positions."""
        first, sums = _grouped(keys, sums)
        kept, dropped = np.split(np.argsort(-sums[0], kind="stable"), [TRACKED])
        return cls(keys[first[kept]], texts(first[kept]), sums[:, kept], rest + sums[:, dropped].sum(axis=1))

    def __add__(self, other: "Segments") -> "Segments":
        keys, texts = np.append(self.keys, other.keys), self.texts + other.texts
        sums = np.hstack([self.sums, other.sums])
        return Segments.of(
            keys, sums, lambda chosen: [texts[at] for at in chosen.tolist()], self.rest + other.rest
        )

    def breakdown(self, yardstick: Yardstick) -> Breakdown:
        shown = [at for at, text in enumerate(self.texts) if text is not None and self.sums[1, at]][:_SHOWN]
        slices = [Slice.of(self.texts[at], self.sums[:, at], yardstick) for at in shown]
        rest = self.rest + np.delete(self.sums, shown, axis=1).sum(axis=1)
        return Breakdown(slices + ([Slice.of(None, rest, yardstick)] if rest[1] else []), not self.rest[0])


def _widths() -> Iterator[float]:
    return itertools.chain(_WIDTHS, (_DAY * 2.0**power for power in itertools.count()))


@dataclass(frozen=True)
class Periods:
    """Equal stretches of time, which widen as the log's span grows."""

    width: float
    starts: Doubles
    sums: Doubles  # [5, starts]

    @classmethod
    def of(cls, times: Doubles, sums: Doubles, least: float = 1) -> "Periods":
        known = np.isfinite(times)
        times, sums = times[known], sums[:, known]
        low, high = (times.min(), times.max()) if len(times) else (0, 0)
        width = next(w for w in _widths() if w >= least and high // w - low // w < _PERIODS)
        starts = np.floor(times / width) * width
        first, sums = _grouped(starts, sums)
        return cls(width, starts[first], sums)

    def __add__(self, other: "Periods") -> "Periods":
        starts, sums = np.append(self.starts, other.starts), np.hstack([self.sums, other.sums])
        return Periods.of(starts, sums, max(self.width, other.width))

    def slices(self, yardstick: Yardstick, dated: bool) -> list[Slice]:
        """Each is named by its start: an ISO time, or a plain number if the column only orders the rows."""
        if len(self.starts) > max(_FEW_PERIODS, self.sums[0].sum() / _PERIOD_ROWS):
            return Periods.of(self.starts, self.sums, 1.5 * self.width).slices(yardstick, dated)
        epoch = datetime.datetime(1970, 1, 1)
        return [
            Slice.of(
                str(epoch + datetime.timedelta(seconds=max(start, _YEAR_ONE))) if dated else f"{start:.0f}",
                sums,
                yardstick,
            )
            for start, sums in zip(self.starts.tolist(), self.sums.T, strict=True)
            if sums[1]
        ]

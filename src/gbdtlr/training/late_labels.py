"""Labels that come late, as conversions do: their stated delay, and noticing that the newest rows lack theirs."""

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.times import ORDER
from gbdtlr.runtime.durations import duration, spelt_duration
from gbdtlr.runtime.errors import GbdtlrError, quoted

_PERIODS = (5, 10, 20, 40)  # the log is cut into that many, since the delay could be of any length
_SETTLED = 0.7  # the share of the log that the last period is set against
_FALL = 0.65  # of the usual rate; a day's cycle or a slow trend stays above this
_BELOW_LOWEST = 0.85  # of the rate of the lowest earlier period
_SIGMAS = 5.0


def refuse_late_labels(schema: Schema, sample: Rows) -> None:
    """`sample` is in time order."""
    if sample.label.min() < 0 or sample.time[0] == sample.time[-1]:
        return
    for count in _PERIODS:
        period = np.arange(sample.size) * count // sample.size
        weights = np.bincount(period, sample.weight, count)
        if not weights.all():
            return
        rates, settled = np.bincount(period, sample.weight * sample.label) / weights, int(_SETTLED * count)
        usual, early = rates[:settled].mean(), period < settled
        noise = (
            np.sqrt(np.sum(np.square(sample.weight * (sample.label - usual))[early]) / settled) / weights[-1]
        )
        if rates[-1] < min(_FALL * usual, usual - _SIGMAS * noise, _BELOW_LOWEST * rates[:settled].min()):
            raise GbdtlrError(
                f"In the newest {1 / count:.1%} of the rows, {quoted(schema.label)} averages {rates[-1]:.3g}, against"
                f" {usual:.3g} earlier. If labels come late, as conversions do, those rows still lack theirs, and the"
                " model would predict too low. Leave out the rows whose outcome is still open, as gbdtlr join does."
                " If the fall is real, pass `--force`."
            )


def label_delay(asked: object, schema: Schema, span: float) -> float:
    dated = schema.time_format != ORDER
    delay = duration(asked, "--live", dated=dated)
    if span <= 2 * delay:
        raise GbdtlrError(
            f"The log spans {spelt_duration(span, dated=dated)}. For `--live` it must span more than twice the delay,"
            " to show what is known when."
        )
    return delay

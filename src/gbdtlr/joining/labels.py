"""Labelling each impression: clicked, not clicked, or not yet known."""

from typing import NamedTuple

import numpy as np

from gbdtlr.columns.times import ORDER
from gbdtlr.joining.attribution import Attribution, Clicks, attribution
from gbdtlr.joining.keys import Keyed, key_codecs, time_format
from gbdtlr.joining.options import JoinOptions
from gbdtlr.logs.chunks import Chunk
from gbdtlr.logs.log import Log
from gbdtlr.runtime.arrays import Doubles, Flags, Keys
from gbdtlr.runtime.durations import duration
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor, results

ALMOST_NOTHING = 0.02  # the share of its rows below which a join has failed
_SILENCE = 20  # clicks that were to be expected and did not come, which show that the click log has a gap
_STRAY = 0.001  # the share of a log's times that may be far in the future, by mistake


class Labels(NamedTuple):
    clicked: Flags  # [impressions]
    known: Flags  # whether the logs cover its whole window
    clicks: Clicks
    dated: bool
    notes: list[str]


def label(impressions: Log, clicks: Log | None, options: JoinOptions, executor: Executor) -> Labels:
    """Without `clicks`, each impression has its own click's time, and its row's number is its key."""
    time, click_time = options.time or "", options.click_time or options.time or ""
    form = options.time_format or time_format(impressions, time)
    source, window = clicks or impressions, duration(options.window, "--window", dated=form != ORDER)
    if source.find(click_time) is None and not options.click_time:
        raise GbdtlrError(
            f"The click log has no column {quoted(click_time)}. Name its time with `--click-time`."
        )
    click_form = options.time_format or time_format(source, click_time, form)
    if (form == ORDER) != (click_form == ORDER):
        raise GbdtlrError("Only one of the two times is a date in a known form. Pass `--time-format`.")
    codecs = key_codecs(options.on, impressions, clicks) if clicks else []
    with attribution(executor.threads) as found:
        shown = _load(found, "shown", impressions, Keyed.of(impressions, codecs, time, form), executor)
        came = _load(found, "clicks", source, Keyed.of(source, codecs, click_time, click_form), executor)
        rows, counts = found.match(window)
    _refuse_failure(counts)
    clicked = np.zeros(len(shown), bool)
    clicked[rows] = True
    if clicks:
        start, end, notes = _covered(shown, came, clicked, window)
    else:
        start, end, notes = -np.inf, max(_end(shown), _end(came)), []
    return Labels(clicked, (shown >= start) & (shown + window <= end), counts, form != ORDER, notes)


def _load(found: Attribution, table: str, log: Log, keyed: Keyed, executor: Executor) -> Doubles:
    """Gives the times. A log with no key of its own is keyed by row, from 1 since 0 is no key."""
    by_row, rows, parts = not keyed.reading.schema.columns, 0, [np.zeros(0)]
    tasks = executor.read(keyed.reading.shares(log), _read, keyed, by_row and table == "clicks")
    for keys, times in results(executor, tasks):
        if by_row:
            keys = np.arange(rows + 1, rows + 1 + len(keys), dtype=np.uint64)
        timed = ~np.isnan(times)
        found.add(table, rows, keys[timed], times[timed])
        parts.append(times[timed])
        rows += len(keys)
    return np.concatenate(parts)


def _read(chunk: Chunk, keyed: Keyed, optional: bool) -> tuple[Keys, Doubles]:
    names = keyed.reading.names
    keys, times = keyed.read(batch := chunk.read(list(names.values())))
    if not optional:
        batch.refuse(names[keyed.reading.schema.time or ""], np.isnan(times), "Every row needs a time.")
    return keys, times


def _refuse_failure(clicks: Clicks) -> None:
    if clicks.counted + clicks.repeated > ALMOST_NOTHING * clicks.total:
        return
    causes = {
        "match no impression. Do both logs spell the `--on` columns alike, and cover the same days?": clicks.unmatched,
        "come before their impression. Are both times in one zone?": clicks.early,
        "come after the `--window`. Is it too short, or are the times in different zones?": clicks.late,
    }
    cause = max(causes, key=causes.__getitem__)
    raise GbdtlrError(
        f"Of {clicks.total:,} clicks, {causes[cause]:,} {cause}" if clicks.total else "There are no clicks."
    )


def _end(times: Doubles) -> float:
    """The last time, but for a few that lie further past the rest than the whole log is long."""
    first, last = np.quantile(times[:: len(times) // 1_000_000 + 1], [_STRAY, 1 - _STRAY], method="nearest")
    return float(times.max(where=times <= last + (last - first), initial=last))


def _covered(shown: Doubles, came: Doubles, clicked: Flags, window: float) -> tuple[float, float, list[str]]:
    """From when to when both logs run. A click log that starts late or stops early must not give zeros."""
    first, last = came.min(), _end(came)
    rate = clicked.sum() / max(np.count_nonzero((shown >= first - window) & (shown <= last)), 1)
    late_start = rate * np.count_nonzero(shown < shown[clicked].min()) > _SILENCE
    early_stop = rate * np.count_nonzero(shown > last) > _SILENCE
    gaps = {"starts well after": late_start, "stops well before": early_stop}
    notes = [
        f"The click log {how} the impressions, so those that it does not cover were left out."
        for how in gaps
        if gaps[how]
    ]
    return first if late_start else -np.inf, last if early_stop else max(_end(shown), last), notes

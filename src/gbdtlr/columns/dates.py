"""One time, written as text, as seconds since 1970 (UTC where no zone is given).

A format is one of `FORMATS` or a strptime pattern. It settles only what a value leaves open: what a bare
number means, and whether 01/02 is day first. An unambiguous date is read under any format but `ORDER`.
"""

import contextlib
import datetime as dt
import math
import re

import numpy as np
from numpy.typing import NDArray

ORDER = "order"
TICKS = {"seconds": 1.0, "milliseconds": 1e3, "microseconds": 1e6, "nanoseconds": 1e9}
_COMPACT = ("yyyymmdd", "yymmddhh", "yyyymmddhh", "yyyymmddhhmm", "yyyymmddhhmmss")
GUESSED = (*_COMPACT, "epoch")  # six digits are too often a plain count to be taken for yymmdd
COUNTS = ("epoch", *TICKS, ORDER)
FORMATS = ("iso", "day-first", "month-first", "yymmdd", *_COMPACT, *COUNTS)
_EARLIEST, _LATEST = 3e8, 4.2e9  # 1979 to 2103: narrow enough for a count's size to show its unit

is_number = re.compile(r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:e[+-]?[0-9]+)?").fullmatch
_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(\d{1,4}|[a-z]{3,9})[-/., 年]+(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月]+(\d{1,4})日?"
    r"(?:[t ,:_]+(\d{1,2})(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?)? *([ap]m)?)?"
    r" *(?:z|utc|gmt)? *(?:([+-])(\d\d):?(\d\d)?)?",
    re.ASCII,
)


def parse(text: str, time_format: str) -> float | None:
    """The seconds of trimmed, lower-case text, or None if it is no time."""
    if "%" in time_format:
        with contextlib.suppress(ValueError, re.error):
            return _stamp(dt.datetime.strptime(text.upper(), time_format))
    if time_format != ORDER and not is_number(text):
        with contextlib.suppress(ValueError, OverflowError):
            return _from_date(text, time_format)
    if not is_number(text):
        return None
    seconds = _from_number(text, time_format)
    # A number of another length may be plainly in another format; one of the same length is just wrong.
    if seconds is None and time_format != ORDER and not _is_compact(text, time_format):
        return next((_from_number(text, form) for form in GUESSED if fits(text, form)), None)
    return seconds


def fits(number: str, time_format: str) -> bool:
    """Whether the number, in that format, is a time that a log might hold."""
    return _EARLIEST <= (_from_number(number, time_format) or 0) <= _LATEST


def from_counts(counts: NDArray[np.float64], time_format: str) -> NDArray[np.float64]:
    """Seconds for a format in `COUNTS`; NaN where there are none. Under "epoch" the size gives the unit."""
    if time_format == "epoch":
        seconds = counts / np.array(list(TICKS.values()))[np.searchsorted((1e11, 1e14, 1e17), counts)]
        return np.where((seconds >= _EARLIEST) & (seconds <= _LATEST), seconds, np.nan)
    return np.where(np.isfinite(counts), counts / TICKS.get(time_format, 1.0), np.nan)


def _is_compact(text: str, time_format: str) -> bool:
    return time_format.startswith("yy") and len(text) == len(time_format) and text.isdecimal()


def _from_number(text: str, time_format: str) -> float | None:
    if time_format in COUNTS:
        seconds = float(from_counts(np.array(float(text)), time_format))
        return None if math.isnan(seconds) else seconds
    if _is_compact(text, time_format):
        digits = text if time_format.startswith("yyyy") else "20" + text
        month, day, hour, minute, second = (int(digits[i : i + 2] or 0) for i in range(4, 14, 2))
        with contextlib.suppress(ValueError):
            return _stamp(dt.datetime(int(digits[:4]), month, day, hour, minute, second))
    return None


def _from_date(text: str, time_format: str) -> float:
    found = _DATE.fullmatch(text)
    if not found:
        return _stamp(dt.datetime.fromisoformat(text.upper()))
    first, middle, last, hour, minute, second, half, sign, zone_hours, zone_minutes = found.groups("")
    if first.isalpha():
        month, day, year = first, middle, last
    elif len(first) == 4:
        year, month, day = first, middle, last
    elif middle.isalpha() or time_format == "day-first":
        day, month, year = first, middle, last
    elif time_format == "month-first":
        month, day, year = first, middle, last
    elif len(last) == 4 and (int(first) == int(middle) or max(int(first), int(middle)) > 12):
        month, day, year = *sorted((first, middle), key=int), last
    else:
        raise ValueError("the order of day and month is unknown")
    fraction, whole = math.modf(float(second.replace(",", ".") or 0))
    if len(year) not in (2, 4) or whole > 60 or (half and int(hour) > 12):
        raise ValueError("no such time")
    moment = dt.datetime(
        int(year) + (0 if len(year) == 4 else 2000 if int(year) < 69 else 1900),
        _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month),
        int(day),
        int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0),
        int(minute or 0),
    )
    zone = (int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60) * (-1 if sign == "-" else 1)
    return _stamp(moment) - zone + whole + fraction


def _stamp(moment: dt.datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)).timestamp()

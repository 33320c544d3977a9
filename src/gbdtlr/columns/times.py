"""The text of a time as seconds since 1970 (UTC where no zone is given), or NaN if it is no time.

A format settles only what a value leaves open: what a bare number means, and whether 01/02 is day first.
An unambiguous date is read under any format but `ORDER`.
"""

from typing import Any

import numpy as np

from gbdtlr.columns.cells import byte_at
from gbdtlr.runtime.jit import inline, scanner

ORDER, DURATION = "order", "duration"
DATES = ("iso", "day-first", "month-first")
# Six digits are too often a plain count to be taken for yymmdd.
GUESSED = (
    "yyyymmdd",
    "yymmddhh",
    "yyyymmddhh",
    "yyyymmddhhmm",
    "yyyymmddhhmmss",
    "yyyymmddhhmmssfff",
    "epoch",
)
FORMATS = (
    *DATES,
    "yymmdd",
    *GUESSED,
    "seconds",
    "milliseconds",
    "microseconds",
    "nanoseconds",
    ORDER,
    DURATION,
)
EARLIEST, LATEST = 3e8, 4.2e9  # 1979 to 2103: narrow enough for a count's size to show its unit

_DAY_FIRST, _MONTH_FIRST, _COMPACT, _EPOCH, _ORDER = map(
    FORMATS.index, ("day-first", "month-first", "yymmdd", "epoch", ORDER)
)
_DURATION = FORMATS.index(DURATION)
_DIGITS = np.array([len(name) for name in FORMATS])
_YEAR_DIGITS = np.array([name.count("y") for name in FORMATS])
_TENS = 10 ** np.arange(19)


def _packed(words: str) -> Any:
    return np.array([int.from_bytes(word.encode()) for word in words.split()])


_MONTHS = _packed("jan feb mar apr may jun jul aug sep oct nov dec")
_IDLE = _packed("mon tue wed thu fri sat sun st nd rd th t z utc gmt")
_AM, _PM, _DAY = _packed("am pm day")
_PUNCTUATION = np.frombuffer(" +-/.,:_年月日\u00a0\u202f".encode(), np.uint8).copy()


@inline
def on_clock(weekday: bool, seconds: Any) -> Any:
    """The weekday (Monday is 0) or the hour of day."""
    period, first, count = (86400, 3, 7) if weekday else (3600, 0, 24)  # 1970 began on a Thursday
    periods = np.floor(seconds / period) + first
    return periods - count * np.floor(periods / count)


@scanner
def number_seconds(number: float, form: int) -> float:
    """`form` is a position in `FORMATS`. A number of another length may plainly be in another format."""
    seconds = _in_format(number, form)
    if _COMPACT <= form < _EPOCH and _TENS[_DIGITS[form] - 1] <= number < _TENS[_DIGITS[form]]:
        return seconds
    for other in range(_COMPACT + 1, _EPOCH + 1 if seconds != seconds else 0):
        if EARLIEST <= _in_format(number, other) <= LATEST:
            return _in_format(number, other)
    return seconds


@inline
def _in_format(number: float, form: int) -> float:
    if form < _COMPACT or not np.isfinite(number):
        return np.nan
    if form > _EPOCH:
        return number if form >= _ORDER else number / _TENS[3 * (form - _EPOCH - 1)]
    if form == _EPOCH:
        seconds = number / _TENS[3 * ((number > 1e11) + (number > 1e14) + (number > 1e17))]
        return seconds if EARLIEST <= seconds <= LATEST else np.nan
    if number != np.floor(number) or not _TENS[_DIGITS[form] - 2] <= number < _TENS[_DIGITS[form]]:
        return np.nan
    whole, thousandths = divmod(int(number) * _TENS[13 + _YEAR_DIGITS[form] - _DIGITS[form]], 1000)
    date, clock = divmod(whole, 1_000_000)
    year = date // 10_000 + 2000 * (_YEAR_DIGITS[form] == 2)
    return _seconds(year, date // 100 % 100, date % 100, clock) + thousandths / 1000


@inline
def _seconds(year: int, month: int, day: int, clock: int) -> float:
    """`clock` is hhmmss. Years are counted from March here, which puts a leap day last."""
    leap = year % 4 == 0 and (year % 100 != 0 or year % 400 == 0)
    last = 28 + leap if month == 2 else 30 + (month + month // 8) % 2
    hour, minute, second = clock // 10_000, clock // 100 % 100, clock % 100
    if not (
        year > 0 and 1 <= month <= 12 and 1 <= day <= last and hour < 24 and minute < 60 and second <= 60
    ):
        return np.nan
    year -= month < 3
    days = 365 * year + year // 4 - year // 100 + year // 400 + (153 * ((month + 9) % 12) + 2) // 5 + day
    return float((days - 719_469) * 86400 + hour * 3600 + minute * 60 + second)


@scanner
def _place(value: int, values: Any) -> int:
    """From 1, or 0 if it is not among them."""
    for at in range(len(values)):
        if values[at] == value:
            return at + 1
    return 0


@scanner
def _token(data: Any, at: int, stop: int) -> tuple[int, int, bool]:
    """The end and value of a run of digits, or of letters (whose first three count), and which it is."""
    start, value, word = at, 0, byte_at(data, at) > 57
    while at < stop and (97 <= byte_at(data, at) | 32 <= 122 if word else 48 <= byte_at(data, at) <= 57):
        if at - start < (3 if word else 18):
            value = value * 256 + (byte_at(data, at) | 32) if word else value * 10 + byte_at(data, at) - 48
        at += 1
    return at, value, word


@scanner
def _duration(data: Any, at: int, stop: int) -> float:
    """As Python and pandas write one: `2 days, 3:04:05.6`, where either half may be absent."""
    sign, days, seconds, parts, dated = 1 - 2 * (byte_at(data, at) == ord("-")), 0.0, 0.0, 0, False
    while at < stop:
        end, value, word = _token(data, at, stop)
        if end > at and word:
            if value != _DAY or parts != 1:
                return np.nan
            sign, days, seconds, parts, dated = 1, sign * seconds, 0.0, 0, True
        elif end > at:
            mark = byte_at(data, at - 1) if parts else ord(":")
            if parts > 3 or mark != (ord(":") if parts < 3 else ord(".")):
                return np.nan
            seconds = seconds * 60 + value if parts < 3 else seconds + value / _TENS[min(end - at, 18)]
            parts += 1
        at = max(end, at + 1)
    return 86400 * days + sign * seconds if parts >= 3 or (dated and not parts) else np.nan


@scanner
def date_seconds(data: Any, at: int, stop: int, form: int) -> float:
    """Three parts of a date, then perhaps up to three of a clock with a fraction, am or pm, and a zone."""
    if form == _DURATION:
        return _duration(data, at, stop)
    parts = first = middle = last = first_width = last_width = named = 0
    clock = half = zone = sign = mark = 0
    fraction = 0.0
    while at < stop:
        end, value, word = _token(data, at, stop)
        width, at = end - at, max(end, at + 1)
        month = _place(value, _MONTHS) if word and parts < 2 else 0
        if not width:
            mark = byte_at(data, end)
            if not _place(mark, _PUNCTUATION):
                return np.nan
            sign = ord(",") - mark if parts >= 3 and mark in (ord("+"), ord("-")) else sign
        elif word and not month:
            half = value if value in (_AM, _PM) else half
            if value != half and not _place(value, _IDLE):
                return np.nan
        elif parts == 0 and width == 8 and not word:
            parts, first, middle, last, first_width = 3, value // 10_000, value // 100 % 100, value % 100, 4
        elif parts < 3:
            parts, named = parts + 1, parts + 1 if word else named
            first, middle, last, last_width = middle, last, month if word else value, width
            first_width = width if parts == 1 and not word else first_width
        elif sign and width in (2, 4) and parts < 9:
            minutes = value if parts == 8 else 60 * value if width == 2 else value // 100 * 60 + value % 100
            zone, parts = zone + 60 * sign * minutes, 9 if parts == 8 or width == 4 else 8
        elif parts == 6 and mark in (ord("."), ord(",")):
            fraction, parts = value / _TENS[min(width, 18)], 7
        elif not sign and (width <= 2 or width % 2 == 0) and parts + (width + 1) // 2 <= 6:
            parts += (width + 1) // 2
            clock += value * _TENS[2 * (6 - parts)]
        else:
            return np.nan
    if parts < 3 or form == _ORDER or (half and clock >= 130_000):
        return np.nan
    clock = clock % 120_000 + 120_000 * (half == _PM) if half else clock
    if first_width == 4:
        return _seconds(first, middle, last, clock) - zone + fraction
    settled = named or form in (_DAY_FIRST, _MONTH_FIRST)
    if not (
        last_width in (2, 4) if settled else last_width == 4 and (first == middle or max(first, middle) > 12)
    ):
        return np.nan
    day_first = named == 2 if named else form == _DAY_FIRST if settled else first > 12
    month, day = (middle, first) if day_first else (first, middle)
    year = last if last_width == 4 else last + (2000 if last < 69 else 1900)
    return _seconds(year, month, day, clock) - zone + fraction

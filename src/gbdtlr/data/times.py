"""Times in their many spellings, as seconds since 1970 (UTC where no zone is given).

A format is one of the names in `FORMATS` or a strptime pattern. It settles only what a value leaves open:
what a bare number means, and whether 01/02 is day first. Unambiguous dates are read under any format.
"""

import contextlib
import datetime as dt
import functools
import math
import re
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gbdtlr.data.arrays import from_numpy, view
from gbdtlr.data.request import MISSING
from gbdtlr.runtime.errors import GbdtlrError, quoted

ORDER = "order"
_TICKS = {"s": 1.0, "ms": 1e3, "us": 1e6, "ns": 1e9}
_EPOCHS = dict(zip(("seconds", "milliseconds", "microseconds", "nanoseconds"), _TICKS.values(), strict=True))
_COMPACT = {
    "yyyymmdd": 8,
    "yymmddhh": 8,
    "yyyymmddhh": 10,
    "yyyymmddhhmm": 12,
    "yyyymmddhhmmss": 14,
    "yymmdd": 6,
}
FORMATS = ("iso", "day-first", "month-first", *_COMPACT, *_EPOCHS, ORDER)
_EARLIEST, _LATEST = 3e8, 4.2e9  # 1979 to 2103: narrow enough for a count's size to show its unit

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_NUMBER = r"[+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]+)?"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,? +)?"
    r"(\d{1,4}|[a-z]{3,9})[-/., 年]+(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., 月]+(\d{1,4})日?"
    r"(?:[t ,:_]+(\d{1,2})(?::(\d\d)(?::(\d\d(?:[.,]\d+)?))?)? *([ap]m)?)?"
    r" *(?:z|utc|gmt)? *(?:([+-])(\d\d):?(\d\d)?)?",
    re.ASCII,
)


class UnreadableTime(GbdtlrError):
    """A value that is no time in the given format. `row` is its position in the column."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def infer_time_format(column: pa.Array, name: str) -> str:
    """The format of a sample of a column. Values that fit none are left for `to_seconds` to report."""
    column = _decoded(column)
    if _is_native(column.type):
        return "iso"
    distinct = pc.unique(column)
    spread = distinct.take(from_numpy(np.arange(0, len(distinct), len(distinct) // 2000 + 1)))
    texts = [text for text in map(_spelling, spread.to_pylist()) if text not in MISSING]
    if not texts:
        raise GbdtlrError(f"The time column {quoted(name)} is empty.")
    numbers = [text for text in texts if re.fullmatch(_NUMBER, text)]
    if 2 * len(numbers) > len(texts):
        return _number_format(numbers)
    read = {form: [_or_none(text, form) for text in texts] for form in ("iso", "day-first", "month-first")}
    failures = {form: values.count(None) for form, values in read.items()}
    best = min(failures, key=failures.__getitem__)
    if failures[best] == len(texts):
        raise GbdtlrError(
            f"The time column {quoted(name)} holds {quoted(texts[0])}, which is no date or number that can be"
            " recognised. Pass --time-format with a strptime pattern, such as '%d/%m/%Y %H:%M'."
        )
    if best == "day-first" and failures[best] == failures["month-first"]:
        example = next(t for t, iso, day in zip(texts, read["iso"], read[best], strict=True) if iso != day)
        raise GbdtlrError(
            f"The time column {quoted(name)} holds dates such as {quoted(example)}, which can be read in two"
            " ways. Pass --time-format day-first or --time-format month-first."
        )
    return best


def to_seconds(column: pa.Array, time_format: str) -> NDArray[np.float64]:
    """Each row's seconds since 1970 (its own number under `ORDER`), NaN where it is missing."""
    _check(time_format)
    column = _decoded(column)
    if not len(column):
        return np.empty(0)
    if _is_native(column.type) and time_format != ORDER:
        return _native(column)
    # Arrow converts many distinct values at once; a few are quicker to parse one by one and spread.
    varied = len(column) > 256 and len(pc.unique(column[:1024])) > 32
    if varied and (seconds := _in_bulk(column, time_format)) is not None:
        return seconds
    coded = pc.dictionary_encode(column, null_encoding="encode")
    codes = view(coded.indices, np.int32)
    if len(coded.dictionary) > 256 and (seconds := _in_bulk(coded.dictionary, time_format)) is not None:
        return seconds[codes]
    seconds = np.empty(len(coded.dictionary))
    for code, value in enumerate(coded.dictionary.to_pylist()):
        try:
            seconds[code] = one_to_seconds(value, time_format)
        except UnreadableTime as fault:
            raise UnreadableTime(str(fault), int(np.argmax(codes == code))) from None
    return seconds.take(codes)


def one_to_seconds(value: object, time_format: str) -> float:
    """As `to_seconds`, for one Python value."""
    try:
        return _remembered(value, time_format)
    except TypeError:  # unhashable
        return _remembered(str(value), time_format)


@functools.lru_cache(1 << 14, typed=True)
def _remembered(value: Any, time_format: str) -> float:
    _check(time_format)
    text = _spelling(value)
    if text in MISSING:
        return math.nan
    seconds = _or_none(text, time_format)
    if seconds is None:
        raise UnreadableTime(
            f"{quoted(value)} is not a time in the format {quoted(time_format)}."
            " Mend the value, or name the format with --time-format."
        )
    return seconds


def _check(time_format: str) -> None:
    if time_format not in FORMATS and "%" not in time_format:
        raise GbdtlrError(
            f"--time-format takes a strptime pattern or one of {', '.join(FORMATS)}; not {quoted(time_format)}."
        )


def _spelling(value: object) -> str:
    """Any value as lower-case text, in which 14102100.0 is 14102100."""
    text = "" if value is None else str(value).strip().lower()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _or_none(text: str, time_format: str) -> float | None:
    if "%" in time_format:
        with contextlib.suppress(ValueError, re.error):
            return _stamp(dt.datetime.strptime(text, time_format))
    with contextlib.suppress(ValueError, OverflowError):
        if re.fullmatch(_NUMBER, text):
            # A number that is not in the format may still be plainly in another.
            for form in (time_format, *(() if time_format == ORDER else _plain_formats(text, time_format))):
                if (seconds := _from_number(text, form)) is not None:
                    return seconds
        elif time_format != ORDER:
            return _from_date(text, time_format)
    return None


def _plain_formats(text: str, time_format: str) -> list[str]:
    """Formats of another length than `time_format`: a bad value of the same length is just bad."""
    return (
        []
        if _COMPACT.get(time_format) == len(text)
        else [_number_format([text])]
        if len(text) > 7 and _number_format([text]) != ORDER
        else []
    )


def _number_format(texts: list[str]) -> str:
    """The first format that nearly all the numbers fit. Six digits are too often a plain count to guess."""

    def fits(text: str, form: str) -> bool:
        seconds = _from_number(text, form)
        return seconds is not None and _EARLIEST <= seconds <= _LATEST

    for form in (*list(_COMPACT)[:-1], *_EPOCHS):
        if sum(fits(text, form) for text in texts) >= 0.9 * len(texts):
            return form
    return ORDER


def _from_number(text: str, time_format: str) -> float | None:
    if time_format == ORDER or time_format in _EPOCHS:
        number = float(text) / _EPOCHS.get(time_format, 1.0)
        limit = math.inf if time_format == ORDER else 10 * _LATEST
        return number if abs(number) < limit else None
    if len(text) != _COMPACT.get(time_format) or not text.isdecimal():
        return None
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
    elif len(last) == 4 and (first == middle or max(int(first), int(middle)) > 12):
        month, day, year = *sorted((first, middle), key=int), last
    else:
        raise ValueError("the order of day and month is unknown")
    moment = dt.datetime(
        int(year) + (0 if len(year) > 2 else 2000 if int(year) < 69 else 1900),
        _MONTHS.index(month[:3]) + 1 if month.isalpha() else int(month),
        int(day),
        int(hour) % 12 + 12 * (half == "pm") if half else int(hour or 0),
        int(minute or 0),
    )
    zone = (int(zone_hours or 0) * 3600 + int(zone_minutes or 0) * 60) * (-1 if sign == "-" else 1)
    return _stamp(moment) - zone + float(second.replace(",", ".") or 0)


def _stamp(moment: dt.datetime) -> float:
    return (moment if moment.tzinfo else moment.replace(tzinfo=dt.UTC)).timestamp()


def _decoded(column: pa.Array) -> pa.Array:
    if pa.types.is_dictionary(column.type):
        return _decoded(column.dictionary).take(column.indices)
    if pa.types.is_nested(column.type):
        raise UnreadableTime(f"A column of type {column.type} does not hold times.")
    plain = (
        pa.types.is_string_view(column.type) or pa.types.is_null(column.type) or column.type == pa.binary()
    )
    return column.cast(pa.string()) if plain else column


def _is_native(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _floats(column: pa.Array, dtype: type) -> NDArray[np.float64]:
    values = view(column, dtype).astype(np.float64)
    if column.null_count:
        values[view(column.is_null().cast(pa.uint8()), np.bool_)] = np.nan
    return values


def _native(column: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    # Whole seconds and the fraction are added as `_from_date` adds them, so that both agree to the bit.
    ticks = int(_TICKS[column.type.unit])
    whole, fraction = np.divmod(view(column, np.int64), ticks)
    return whole + fraction / ticks + 0 * _floats(column, np.int64)


def _in_bulk(column: pa.Array, time_format: str) -> NDArray[np.float64] | None:
    """The column converted by Arrow, or None if some value needs a closer look."""
    is_text = pa.types.is_string(column.type) or pa.types.is_large_string(column.type)
    if is_text:
        blank = pc.invert(pc.binary_length(column).cast(pa.bool_()))
        if blank.true_count:
            column = pc.if_else(blank, pa.nulls(len(column), column.type), column)
    kinds = []
    if time_format == ORDER or time_format in _EPOCHS:
        kinds = [pa.float64()]
    elif is_text and "%" not in time_format:
        kinds = [pa.timestamp("ns"), pa.timestamp("ns", "UTC")]
    for kind in kinds:
        with contextlib.suppress(pa.ArrowException):
            column[:16].cast(kind, safe=False)  # a cast that fails is slow, so try a few values first
            converted = column.cast(kind, safe=False)
            if kind != pa.float64():
                return _native(converted)
            seconds = _floats(converted, np.float64) / _EPOCHS.get(time_format, 1.0)
            if not (np.abs(seconds) >= (np.inf if time_format == ORDER else 10 * _LATEST)).any():
                return seconds
    return None

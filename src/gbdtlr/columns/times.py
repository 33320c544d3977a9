"""Time columns: finding their format, and turning them into seconds since 1970."""

import contextlib
import functools
import math
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from gbdtlr.columns.dates import COUNTS, FORMATS, GUESSED, ORDER, fits, from_counts, is_number, parse
from gbdtlr.logs.buffers import from_numpy, view
from gbdtlr.logs.request import MISSING
from gbdtlr.runtime.errors import GbdtlrError, quoted

__all__ = ["FORMATS", "ORDER", "UnreadableTime", "infer_time_format", "one_to_seconds", "to_seconds"]

_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
_SAMPLE = 2000  # distinct values
_LONGEST = 100
_FEW = 256  # values that are quicker to parse one by one
_SPLIT_DATE = r"^(\d\d)[-/.](\d\d)[-/.](\d{4})"
_TO_ISO = {
    "iso": (r"^(\d{4})[/.](\d\d)[/.]", r"\1-\2-"),
    "day-first": (_SPLIT_DATE, r"\3-\2-\1"),
    "month-first": (_SPLIT_DATE, r"\3-\1-\2"),
    "yymmddhh": (r"^(\d\d)(\d\d)(\d\d)(\d\d)$", r"20\1-\2-\3T\4"),
    "yyyymmddhhmm": (r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3T\4:\5"),
    "yyyymmddhhmmss": (r"^(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)$", r"\1-\2-\3T\4:\5:\6"),
}


class UnreadableTime(GbdtlrError):
    """A value that is no time in the given format. `row` is its position in the column."""

    def __init__(self, message: str, row: int = 0) -> None:
        super().__init__(message)
        self.row = row


def infer_time_format(column: pa.Array, name: str) -> str:
    """The format of a sample of a column. A few misfits are left for `to_seconds` to report."""
    column = _decoded(column)
    if _is_native(column.type):
        return "iso"
    distinct = pc.unique(column)
    spread = distinct.take(from_numpy(np.arange(0, len(distinct), len(distinct) // _SAMPLE + 1)))
    texts = [text for text in map(_spelling, spread.to_pylist()) if text not in MISSING]
    if not texts:
        raise GbdtlrError(f"The time column {quoted(name)} is empty.")
    numbers = list(filter(is_number, texts))
    if 2 * len(numbers) >= len(texts):
        enough = min(0.9 * len(numbers), max(1, len(numbers) - 1))
        return next((form for form in GUESSED if sum(fits(n, form) for n in numbers) >= enough), ORDER)
    read = {form: [parse(text, form) for text in texts] for form in ("iso", "day-first", "month-first")}
    failures = {form: values.count(None) for form, values in read.items()}
    if min(failures.values()) == len(texts):
        raise GbdtlrError(
            f"The time column {quoted(name)} holds {quoted(texts[0])}, which is not a known form of date."
            " Pass --time-format with a strptime pattern, such as '%d/%m/%Y %H:%M'."
        )
    day_first, month_first = read["day-first"], read["month-first"]
    if day_first == month_first:
        return "iso"
    if failures["day-first"] == failures["month-first"]:
        example = next(text for text, a, b in zip(texts, day_first, month_first, strict=True) if a != b)
        raise GbdtlrError(
            f"The time column {quoted(name)} holds dates such as {quoted(example)}, which can be read in two"
            " ways. Pass --time-format day-first or --time-format month-first."
        )
    return min(("day-first", "month-first"), key=failures.__getitem__)


def to_seconds(column: pa.Array, time_format: str) -> NDArray[np.float64]:
    """Each row's seconds since 1970 (its own number under `ORDER`), NaN where it is missing."""
    _check(time_format)
    column = _decoded(column)
    if not len(column):
        return np.empty(0)
    if _is_native(column.type):
        return _native(column)
    varied = len(pc.unique(column[:1024])) > _FEW
    if varied and (seconds := _in_bulk(column, time_format)) is not None:
        return seconds
    coded = pc.dictionary_encode(column, null_encoding="encode")
    codes = view(coded.indices, np.int32)
    if len(coded.dictionary) > _FEW and (seconds := _in_bulk(coded.dictionary, time_format)) is not None:
        return seconds.take(codes)
    seconds = np.empty(len(coded.dictionary))
    for code, value in enumerate(coded.dictionary.to_pylist()):
        try:
            seconds[code] = one_to_seconds(value, time_format)
        except UnreadableTime as fault:
            raise UnreadableTime(str(fault), int(np.argmax(codes == code))) from None
    return seconds.take(codes)


def one_to_seconds(value: object, time_format: str) -> float:
    """As `to_seconds`, for one Python value."""
    if type(value) is str and len(value) > _LONGEST:  # a server must not be made to remember long texts
        return _remembered.__wrapped__(value, time_format)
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
    seconds = parse(text, "iso" if hasattr(value, "isoformat") else time_format)
    if seconds is None:
        raise UnreadableTime(
            f"{quoted(value)} is not a time in the format {quoted(time_format)}."
            " Mend the value, or name the format with --time-format when training."
        )
    return seconds


def _check(time_format: str) -> None:
    if time_format not in FORMATS and "%" not in time_format:
        raise GbdtlrError(
            f"--time-format takes a strptime pattern or one of {', '.join(FORMATS)},"
            f" not {quoted(time_format)}."
        )


def _spelling(value: object) -> str:
    """Any value as lower-case text, in which 14102100.0 is 14102100."""
    text = "" if value is None else str(float(value) if isinstance(value, np.floating) else value)
    text = text.strip().lower()
    return text[:-2] if text.endswith(".0") and text[:-2].isdecimal() else text


def _decoded(column: pa.Array) -> pa.Array:
    kind = column.type
    if pa.types.is_dictionary(kind):
        return _decoded(column.dictionary).take(column.indices)
    if pa.types.is_nested(kind):
        raise UnreadableTime(f"A column of type {quoted(kind)} does not hold times.")
    textual = kind in (pa.string_view(), pa.large_string(), pa.binary(), pa.null())
    return column.cast(pa.string()) if textual else column


def _is_native(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _blanked(values: NDArray[np.float64], column: pa.Array) -> NDArray[np.float64]:
    """The values, with NaN at the column's nulls."""
    if not column.null_count:
        return values
    return np.where(view(column.is_null().cast(pa.uint8()), np.bool_), np.nan, values)


def _native(column: pa.Array) -> NDArray[np.float64]:
    if pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("ms"))
    ticks = _TICKS[column.type.unit]
    whole, fraction = np.divmod(view(column, np.int64), ticks)  # nanoseconds do not fit a float exactly
    return _blanked(whole + fraction / ticks, column)


def _in_bulk(column: pa.Array, time_format: str) -> NDArray[np.float64] | None:
    """The column converted by Arrow, or None if some value needs a closer look."""
    if column.type == pa.string():
        filled = pc.binary_length(column).cast(pa.bool_())
        if filled.false_count:
            column = pc.if_else(filled, column, pa.nulls(len(column), pa.string()))
    if time_format in COUNTS:
        with contextlib.suppress(pa.ArrowException):
            column[:16].cast(pa.float64(), safe=False)  # a cast that fails is slow, so try a few values first
            counts = _blanked(view(column.cast(pa.float64(), safe=False), np.float64), column)
            seconds = from_counts(counts, time_format)
            return seconds if np.array_equal(np.isnan(seconds), np.isnan(counts)) else None
    if time_format == ORDER or "%" in time_format:
        return None
    for rewrite in (None, *filter(None, [_TO_ISO.get(time_format)])):
        for kind in (pa.timestamp("ns"), pa.timestamp("ns", "UTC")):
            with contextlib.suppress(pa.ArrowException):
                _stamps(column[:16], rewrite, kind)
                return _native(_stamps(column, rewrite, kind))
    return None


def _stamps(column: pa.Array, rewrite: tuple[str, str] | None, kind: pa.DataType) -> pa.Array:
    text = column.cast(pa.string())
    return (pc.replace_substring_regex(text, *rewrite) if rewrite else text).cast(kind)

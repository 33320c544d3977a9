"""What a cell means: its key as a category, and its value as a number.

`1005`, `"1005"`, `1005.0` and `1.005e+03` share a key, and true and false are 1 and 0. Any other text
is hashed as it stands, less surrounding spaces, so `00001005` and `12345e67` are ids of their own.
"""

from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gbdtlr.logs.buffers import composed, from_texts, text_view, view
from gbdtlr.logs.frames import spelt
from gbdtlr.logs.request import MISSING
from gbdtlr.runtime.arrays import Bytes, Doubles, Keys
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.hashing import GOLDEN, mix
from gbdtlr.runtime.jit import kernel, scanner

# Kinds of cell. An ID_LIKE one reads as a number but is spelt like an id: 007, 12345e67, or 16 digits.
BLANK, INTEGER, DECIMAL, ID_LIKE, TEXT = range(5)
# A whole number's key is the number itself, so this one lies outside the 18 digits that they take.
MISSING_KEY = np.uint64(1 << 63)
_INTEGER_LIMIT = 10**18
_LOWER = np.uint64(0x2020202020202020)


def _words(texts: Any, case: int = 0) -> Keys:
    return np.array([int.from_bytes(text.encode()) | case for text in texts], np.uint64)


_MISSING_NUMBERS = _words(MISSING, int(_LOWER))
# Fewer spellings are safe to merge in a category: those that data frames read or write as missing.
_MISSING_CATEGORIES = _words(
    ["NA", "N/A", "n/a", "#N/A", "<NA>", "NaN", "nan", "NaT", "NULL", "null", "None", "\\N"]
)
_TRUE, _FALSE, _INF, _INFINITY = _words(["true", "false", "inf", "infinity"], int(_LOWER))
_POWERS = 10.0 ** np.arange(309)
(_NO_BREAK_SPACE,) = _words("\u00a0")
_WIDE_SPACES = _words("\u2007\u2009\u200b\u202f\u3000\ufeff")  # three bytes each
_SPELT_IN_PYTHON = (
    pa.types.is_floating,
    pa.types.is_temporal,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


class Cells(NamedTuple):
    """One column, read. Only what was asked for is filled in."""

    keys: Keys
    numbers: Doubles  # NaN where blank or text
    kinds: Bytes


def read_column(column: pa.Array, name: str, *, key: bool, number: bool) -> Cells:
    """Read an Arrow array of any flat type."""
    kind, rows = column.type, len(column)
    if pa.types.is_dictionary(kind):
        values = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
        codes = view(column.indices, f"i{kind.index_type.bit_width // 8}").astype(np.int64)
        codes = np.where(_nulls(column), len(values) - 1, codes % (1 << min(kind.index_type.bit_width, 62)))
        known = read_column(values, name, key=key, number=number)
        return Cells._make(part[codes] if len(part) else part for part in known)
    cells = Cells(np.empty(rows * key, np.uint64), np.empty(rows * number), np.empty(rows * number, np.uint8))
    native = pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)
    if not (native and _read_native(column, cells)):
        offsets, data = text_view(composed(as_text(column, name)))
        offsets.flags.writeable = data.flags.writeable = False
        _read_texts(data, offsets, *cells)
    if column.null_count:
        blank = _nulls(column)
        if key:
            cells.keys[blank] = MISSING_KEY
        if number:
            cells.numbers[blank], cells.kinds[blank] = np.nan, BLANK
    return cells


def as_text(column: pa.Array, name: str) -> pa.Array:
    """The column as strings. Floats, times and bytes are spelt as they would be in a dict."""
    kind = column.type
    try:
        if pa.types.is_dictionary(kind):
            return as_text(column.dictionary, name).take(column.indices)
        if isinstance(kind, pa.BaseExtensionType):  # a UUID, say
            return from_texts(list(map(spelt, column.to_pylist())))
        if any(test(kind) for test in _SPELT_IN_PYTHON):
            coded = column.dictionary_encode()
            known = coded.dictionary
            values = view(known, f"f{kind.byte_width}") if pa.types.is_floating(kind) else known.to_pylist()
            return from_texts(list(map(spelt, values))).take(coded.indices)
        return column if kind == pa.string() else column.cast(pa.string())
    except (pa.ArrowException, OverflowError, ValueError):
        raise GbdtlrError(
            f"Column {quoted(name)} has the type {quoted(column.type)}, which is neither numbers nor text."
            " Convert it, or leave it out with --ignore."
        ) from None


def _nulls(column: pa.Array) -> Any:
    return view(column.is_null().cast(pa.uint8()), np.bool_)


def _read_native(column: pa.Array, cells: Cells) -> bool:
    """Fill in the cells from binary numbers, unless some key has to come from their text."""
    numbers = view(column.cast(pa.float64(), safe=False), np.float64)
    if column.null_count:
        numbers = np.where(_nulls(column), np.nan, numbers)
    blank, size = np.isnan(numbers), np.abs(numbers)
    whole = numbers == np.rint(numbers)
    if len(cells.keys):
        if not (blank | (whole & (size < _INTEGER_LIMIT))).all():
            return False
        cells.keys[:] = view(column.cast(pa.int64(), safe=False), np.uint64)
        cells.keys[blank] = MISSING_KEY
    if len(cells.numbers):
        cells.numbers[:] = numbers
        cells.kinds[:] = DECIMAL - whole
        cells.kinds[whole & (size >= 1e15) & (size < 2e19)] = ID_LIKE
        cells.kinds[blank] = BLANK
    return True


@kernel
def _read_texts(data: Bytes, offsets: Any, keys: Keys, numbers: Doubles, kinds: Bytes) -> None:
    for row in range(len(offsets) - 1):
        start, stop = trimmed(data, np.int64(offsets[row]), np.int64(offsets[row + 1]))
        blank = False
        if len(numbers):
            numbers[row], kinds[row] = cell_number(data, start, stop)
            blank = kinds[row] == BLANK
        if len(keys):
            keys[row] = MISSING_KEY if blank else cell_key(data, start, stop)


@scanner
def _byte(data: Any, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@scanner
def trimmed(data: Any, start: Any, stop: Any) -> tuple[int, int]:
    """A cell's bounds, less spaces and control characters at its ends."""
    while start < stop and not 32 < _byte(data, start) < 128:
        width = 1 if _byte(data, start) <= 32 else 2 if _byte(data, start) == 0xC2 else 3
        if start + width > stop or not _is_space(_word(data, start, start + width)):
            break
        start += width
    while start < stop and not 32 < _byte(data, stop - 1) < 128:
        width = 1 if _byte(data, stop - 1) <= 32 else 2 if _byte(data, stop - 1) == 0xA0 else 3
        if stop - width < start or not _is_space(_word(data, stop - width, stop)):
            break
        stop -= width
    return start, stop


@scanner
def _is_space(word: Any) -> bool:
    return (word <= np.uint64(32)) | (word == _NO_BREAK_SPACE) | _among(word, _WIDE_SPACES)


@scanner
def _among(word: Any, words: Keys) -> bool:
    found = False
    for at in range(len(words)):
        found |= words[at] == word
    return found


@scanner
def _word(data: Any, start: int, stop: int) -> Any:
    word = np.uint64(0)
    for at in range(start, stop):
        word = (word << np.uint64(8)) | np.uint64(_byte(data, at))
    return word


@scanner
def cell_key(data: Any, start: int, stop: int) -> Any:
    """The key of trimmed text."""
    if start == stop:
        return MISSING_KEY
    first = start + (_byte(data, start) == 45)
    value, others = 0, 0
    for at in range(first, stop):
        digit = _byte(data, at) - 48
        value = value * 10 + digit
        others += (digit < 0) | (digit > 9)
    if others == 1:  # 1005.0
        point = stop - 1
        while _byte(data, point) == 48:
            point -= 1
        if _byte(data, point) == 46 and first < point < stop - 1:
            stop, value, others = point, 0, 0
            for at in range(first, stop):
                value = value * 10 + _byte(data, at) - 48
    if others == 0 and 0 < stop - first <= 18 and (_byte(data, first) != 48 or stop - first == 1):
        return np.uint64(value if first == start else -value)
    if stop - start > 4 and _byte(data, stop - 3) == 43:  # R writes 100000 as 1e+05
        number, kind = cell_number(data, start, stop)
        if kind == INTEGER and abs(number) < 1e15:
            return np.uint64(np.int64(number))
    key = np.uint64(stop - start) * GOLDEN
    word = np.uint64(0)
    for at in range(start, stop, 8):
        word = _word(data, at, min(at + 8, stop))
        key = mix(key ^ word)
    if stop - start <= 5:
        if word | _LOWER == _TRUE or word | _LOWER == _FALSE:
            return np.uint64(word | _LOWER == _TRUE)
        if _among(word, _MISSING_CATEGORIES):
            return MISSING_KEY
    return key


@scanner
def cell_number(data: Any, start: int, stop: int) -> tuple[float, int]:
    """The value and kind of trimmed text."""
    if start == stop:
        return np.nan, BLANK
    sign = -1.0 if _byte(data, start) == 45 else 1.0
    first = at = start + ((_byte(data, start) == 45) | (_byte(data, start) == 43))
    mantissa, exponent, digits, point = 0, 0, 0, -1
    while at < stop:
        digit = _byte(data, at) - 48
        if 0 <= digit <= 9:
            if mantissa < _INTEGER_LIMIT // 10:
                mantissa = mantissa * 10 + digit
                exponent -= point >= 0
            else:
                exponent += point < 0
            digits += 1
        elif digit == -2 and point < 0:
            point = at
        else:
            break
        at += 1
    if digits == 0:
        return _named_number(data, start, first, stop, sign)
    id_like = _byte(data, first) == 48 and (at if point < 0 else point) - first > 1
    if at < stop:
        if _byte(data, at) | 32 != 101 or at + 1 == stop:
            return np.nan, TEXT
        mark = _byte(data, at + 1)
        signed = mark == 43 or mark == 45
        power = 0 if at + 1 + signed < stop else -1
        for after in range(at + 1 + signed, stop):
            digit = _byte(data, after) - 48
            power = min(power * 10 + digit, 9999) if power >= 0 and 0 <= digit <= 9 else -1
        if power < 0:
            return np.nan, TEXT
        exponent += -power if mark == 45 else power
        id_like |= point < 0 and not signed
    value = float(mantissa)
    if exponent:
        scale = _POWERS[min(abs(exponent), 308)]
        value = value * scale if exponent > 0 else value / scale
    whole = value == np.floor(value)
    if id_like or (whole and 1e15 <= value < 2e19):
        return sign * value, ID_LIKE
    return sign * value, INTEGER if whole else DECIMAL


@scanner
def _named_number(data: Any, start: int, first: int, stop: int, sign: float) -> tuple[float, int]:
    if stop - first <= 8:
        word, unsigned = _word(data, start, stop) | _LOWER, _word(data, first, stop) | _LOWER
        if word in (_TRUE, _FALSE):
            return 1.0 if word == _TRUE else 0.0, INTEGER
        if unsigned in (_INF, _INFINITY):
            return sign * np.inf, INTEGER
        if _among(word, _MISSING_NUMBERS) or (stop - first == 3 and _among(unsigned, _MISSING_NUMBERS)):
            return np.nan, BLANK
    return np.nan, TEXT

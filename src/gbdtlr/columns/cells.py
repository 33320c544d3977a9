"""What the text of a cell means: its key as a category, and its value as a number.

`1005`, `"1005"`, `1005.0` and `1.005e+03` share a key, and true and false are 1 and 0. Any other text
is hashed as it stands, less surrounding spaces, so `00001005` and `12345e67` are ids of their own.
"""

from typing import Any

import numpy as np

from gbdtlr.logs.request import MISSING
from gbdtlr.runtime.arrays import Bytes, Keys
from gbdtlr.runtime.hashing import GOLDEN, mix
from gbdtlr.runtime.jit import scanner

# Kinds of cell. An ID_LIKE one reads as a number but is spelt like an id: 007, 12345e67, or 16 digits.
BLANK, INTEGER, DECIMAL, ID_LIKE, TEXT = range(5)
# A whole number's key is the number itself, so this one lies outside the 18 digits that they take.
MISSING_KEY = np.uint64(1 << 63)
INTEGER_LIMIT = 10**18
_EXACT_DIGITS = 15  # a whole number with more is taken for an id
_ONES, _LOWER = np.uint64(0x0101010101010101), np.uint64(0x2020202020202020)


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
(_ZERO,) = _words(["0E-"])
_MINUS, _APOSTROPHE = _words("\u2212\u2019")
SPARE_BYTES = 1024  # for a cell that is respelt: a number with separators, or words in lower case
YES, NO = ("true", "yes", "y", "t"), ("false", "no", "n", "f")
_YES, _NO, (_NA,) = _words(YES, int(_LOWER)), _words(NO, int(_LOWER)), _words(["NA"])
NA_KEY = np.uint64((1 << 63) + 1)  # of NA, where that is not missing
_CASED = 0x2000  # the alphabets that have cases lie below this character


def _lowered(code: int) -> int:
    lower = chr(code).lower().replace("ς", "σ")
    return ord(lower) if len(lower) == 1 and len(lower.encode()) == len(chr(code).encode()) else code


_LOWERED = np.array(list(map(_lowered, range(_CASED))), np.uint16)


@scanner
def byte_at(data: Any, at: int) -> int:
    return np.int64(data[np.uint64(at)])  # type: ignore[return-value]


@scanner
def trimmed(data: Any, start: Any, stop: Any) -> tuple[int, int]:
    """A cell's bounds, less spaces and control characters at its ends."""
    while start < stop and not 32 < byte_at(data, start) < 128:
        width = 1 if byte_at(data, start) <= 32 else 2 if byte_at(data, start) == 0xC2 else 3
        if start + width > stop or not _is_space(_word(data, start, start + width)):
            break
        start += width
    while start < stop and not 32 < byte_at(data, stop - 1) < 128:
        width = 1 if byte_at(data, stop - 1) <= 32 else 2 if byte_at(data, stop - 1) == 0xA0 else 3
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
        word = (word << np.uint64(8)) | np.uint64(byte_at(data, at))
    return word


@scanner
def _whole_word(data: Any, start: int) -> Any:
    """`_word` of eight bytes, in a form that LLVM turns into one load."""
    word = np.uint64(0)
    for at in range(8):
        word |= np.uint64(byte_at(data, start + at)) << np.uint64(56 - 8 * at)
    return word


@scanner
def short_cell(data: Any, start: int, stop: int) -> tuple[Any, int]:
    """The key and kind of a plain whole number or id of up to eight bytes, as most cells are; else BLANK.

    It only saves time: all the bytes are tested at once, where the other scanners take them in turn.
    """
    size = stop - start
    if not 0 < size <= 8 <= stop:
        return MISSING_KEY, BLANK
    ones = _ONES >> np.uint64(64 - 8 * size)  # in the lowest bit of each of its bytes
    word, tops = _whole_word(data, stop - 8) & ones * np.uint64(0xFF), ones * np.uint64(0x80)
    digits = word - ones * np.uint64(ord("0"))
    if (word | digits) & tops:  # a space, a sign, a point, or a letter outside ASCII
        return MISSING_KEY, BLANK
    if (digits + ones * np.uint64(0x80 - 10)) & tops:  # a shorter word may mean true, or missing
        return mix(np.uint64(size) * GOLDEN ^ word), TEXT if size > 5 else BLANK
    for width, mask in ((8, 0x00FF00FF00FF00FF), (16, 0x0000FFFF0000FFFF), (32, 0xFFFFFFFF)):
        high, low = digits >> np.uint64(width) & np.uint64(mask), digits & np.uint64(mask)
        digits = high * np.uint64(10 if width == 8 else 100 if width == 16 else 10_000) + low
    return digits, INTEGER if size == 1 or byte_at(data, start) != ord("0") else BLANK


@scanner
def cell_key(data: Any, start: int, stop: int) -> Any:
    """The key of trimmed text."""
    if start == stop:
        return MISSING_KEY
    first = start + (byte_at(data, start) == 45)
    value, others = 0, 0
    for at in range(first, stop):
        digit = byte_at(data, at) - 48
        value = value * 10 + digit
        others += (digit < 0) | (digit > 9)
    if others == 1:  # 1005.0
        point = stop - 1
        while byte_at(data, point) == 48:
            point -= 1
        if byte_at(data, point) == 46 and first < point < stop - 1:
            stop, value, others = point, 0, 0
            for at in range(first, stop):
                value = value * 10 + byte_at(data, at) - 48
    if others == 0 and 0 < stop - first <= 18 and (byte_at(data, first) != 48 or stop - first == 1):
        return np.uint64(value if first == start else -value)
    # R writes 100000 as 1e+05, and a decimal type writes 0 as 0E-10.
    if stop - start > 3 and (
        _word(data, start, start + 3) == _ZERO or (stop - start > 4 and byte_at(data, stop - 3) == 43)
    ):
        number, kind = cell_number(data, start, stop)
        if kind == INTEGER and abs(number) < 1e15:
            return np.uint64(np.int64(number))
    key, at = np.uint64(stop - start) * GOLDEN, start
    while stop - at >= 8:
        key, at = mix(key ^ _whole_word(data, at)), at + 8
    word = _word(data, at, stop)
    key = mix(key ^ word) if at < stop else key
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
    sign = -1.0 if byte_at(data, start) == 45 else 1.0
    first = at = start + ((byte_at(data, start) == 45) | (byte_at(data, start) == 43))
    mantissa, end = 0, min(stop, first + _EXACT_DIGITS)
    while at < end and 48 <= byte_at(data, at) <= 57:
        mantissa, at = mantissa * 10 + byte_at(data, at) - 48, at + 1
    exponent, digits, point = 0, at - first, -1
    if at == stop and digits and (byte_at(data, first) != 48 or digits == 1):  # as most numbers are
        return sign * mantissa, INTEGER
    while at < stop:
        digit = byte_at(data, at) - 48
        if 0 <= digit <= 9:
            if mantissa < INTEGER_LIMIT // 10:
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
    id_like = byte_at(data, first) == 48 and (at if point < 0 else point) - first > 1
    if at < stop:
        if byte_at(data, at) | 32 != 101 or at + 1 == stop:
            return np.nan, TEXT
        mark = byte_at(data, at + 1)
        signed = mark == 43 or mark == 45
        power = 0 if at + 1 + signed < stop else -1
        for after in range(at + 1 + signed, stop):
            digit = byte_at(data, after) - 48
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


@scanner
def plain_number(data: Any, start: int, stop: int, mark: int, out: Bytes) -> int:
    """Copy a cell to `out` without its thousands separators and with a decimal point. Gives the length.

    `mark` is the cell's decimal mark. A cell whose separators do not fit that mark comes out as no number.
    """
    size = digits = groups = 0
    sound, whole, lakhs = True, True, False  # lakhs are grouped as 12,34,567.5
    while start < stop:
        lead = byte_at(data, start)
        end = min(start + 1 + (lead >= 0xC0) + (lead >= 0xE0), stop)
        character, start = _word(data, start, end), end
        separates = lead in (ord("."), ord(","), ord("'")) or character == _APOSTROPHE or _is_space(character)
        if 48 <= lead <= 57:
            digits += 1
        elif separates and lead != mark:
            sound &= whole and (2 <= digits <= 3 if groups else 1 <= digits <= 3 and out[size - digits] != 48)
            lakhs |= groups > 0 and digits == 2
            groups, digits = groups + 1, 0
            continue
        elif whole and (size or lead == mark):
            sound &= not groups or digits == 3
            whole = False
        out[size] = ord(".") if lead == mark else ord("-") if character == _MINUS else lead
        size += 1
    if not sound or (whole and groups and (digits != 3 or lakhs)):
        out[0], size = ord("!"), 1
    return size


@scanner
def is_plain(whole: float, length: int) -> bool:
    """Whether a whole number takes up all of its cell with its digits, and so is its own key."""
    return length < 16 and (length == 1 or _POWERS[length - 1] <= whole < _POWERS[length])


@scanner
def yes_or_no(data: Any, start: int, stop: int) -> float:
    """1, 0, or NaN for other text."""
    word = _word(data, start, min(stop, start + 8)) | _LOWER
    return 1.0 if _among(word, _YES) else 0.0 if _among(word, _NO) else np.nan


@scanner
def has_figures(data: Any, start: int, stop: int) -> bool:
    """Whether it has a digit other than 0, and so is more likely a spoilt value than a mark for none."""
    found = False
    for at in range(start, stop):
        found |= ord("1") <= byte_at(data, at) <= ord("9")
    return found


@scanner
def is_na(data: Any, start: int, stop: int) -> bool:
    return stop - start == 2 and _word(data, start, stop) == _NA


@scanner
def plain_words(data: Any, start: int, stop: int, out: Bytes) -> int:
    """Copy trimmed text to `out` in lower case, with one plain space between words. Gives the length."""
    size = 0
    while start < stop:
        lead = byte_at(data, start)
        width = min(1 + (lead >= 0xC0) + (lead >= 0xE0), stop - start)
        code = lead if width == 1 else lead & (0x3F >> (width - 1))
        for at in range(1, width):
            code = code << 6 | byte_at(data, start + at) & 0x3F
        if lead <= 32 or (width > 1 and _is_space(_word(data, start, start + width))):
            out[size] = 32
            size += size > 0 and out[size - 1] != 32
        else:
            if code < _CASED and (lead < 0x80 or 0xC0 <= lead < 0xF0):
                code = int(_LOWERED[code])
            for at in range(width - 1, 0, -1):
                out[size + at], code = 0x80 | code & 0x3F, code >> 6
            out[size] = code if width == 1 else lead & ~(0x3F >> (width - 1)) | code
            size += width
        start += width
    return size

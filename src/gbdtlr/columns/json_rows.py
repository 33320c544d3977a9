"""Rows in JSON, spelt without a Python object for each value, which would cost more than scoring them.

A program writes all its rows alike, so the text between their values is the first row's. That is checked here, and
so is each value, which leaves a full parser only the first row to check. Rows that differ are all left to it.
"""

import functools
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gbdtlr.columns.cells import byte_at
from gbdtlr.columns.tokens import unescaped
from gbdtlr.runtime.arrays import Bytes, Ints
from gbdtlr.runtime.jit import kernel, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer
from gbdtlr.runtime.runs import copy_run, next_nul, same_runs

Row = Mapping[str, Any]
# Traits of a value: a string with escapes; a number that Python would spell otherwise, as it would 2.50; a list.
# Any but a null or a short whole number is also TEXTUAL. Those two need no spelling.
ESCAPED, ROUGH, LISTED, TEXTUAL = 1, 2, 4, 8
NULL = -(1 << 63)  # among the whole numbers
_LONGEST_ROW = 1 << 16  # bytes of the first, whose names may be remembered
_MOST_DIGITS = 40  # before a number's point. With two in its exponent, no float overflows
_EXACT_DIGITS = 15  # a decimal that has no more is spelt the same after a trip through a float
_QUOTE, _BACKSLASH, _COMMA, _MINUS, _POINT, _ZERO, _NINE = b'"\\,-.09'
_WORDS = np.frombuffer(b"true\0\0false\0null\0\0", np.uint8).reshape(3, -1)


class Scan(NamedTuple):
    """An array of rows. Their *members* are their values, those within records included, in order."""

    spans: Any  # [rows * members, 2]: where each starts and stops
    wholes: Ints  # [rows * members]: the values of those that are not textual
    traits: Bytes  # [members]: that any row's has
    first_stop: int  # where the first row ends
    stop: int  # where the array's closing bracket is; 0 if the rows are not alike


class JsonRows(Sequence[Row]):
    """The rows that `scan` found from `text[start]` on. Past the first, dicts are made only if they are asked for."""

    def __init__(self, text: bytes, start: int, found: Scan, first: Row, names: tuple[str, ...]) -> None:
        self.names, self.traits = names, found.traits.tobytes()  # of the members
        self.wholes = found.wholes.reshape(-1, len(names))
        self._text, self._start, self._found, self._first = text, start, found, first

    def spelt(self, members: Ints, fixed: bytes) -> bytes:
        """Cells parted by NUL: in each row, those members' values. A member of -1 is the next `fixed` cell."""
        return _spell(self._text, self._found.spans, self._found.traits, members, fixed).tobytes()

    def __len__(self) -> int:
        return len(self.wholes)

    def __getitem__(self, at: Any) -> Any:
        return self._first if at == 0 else self._dicts[at]

    def __iter__(self) -> Iterator[Row]:
        return iter(self._dicts)

    @functools.cached_property
    def _dicts(self) -> list[Row]:
        return msgspec.json.decode(b"[%b]" % self._text[self._start : self._found.stop])


def scan(text: bytes, start: int) -> Scan:
    """The array whose first row opens at `text[start]`. Its strings' UTF-8 and escapes are not checked."""
    return Scan(*_scan(text, start))


@kernel
def _scan(text: bytes, start: int) -> tuple[Any, Ints, Bytes, int, int]:
    data, spans = pointer(text), np.empty((len(text) // 2 + 1, 2), np.int32)  # a colon and a digit at least
    members, first_stop = _find_members(data, start, spans)
    traits, wholes = np.zeros(members, np.uint8), np.empty(len(spans), np.int64)
    count, stop = _follow_rows(text, start, first_stop, pointer(spans), pointer(wholes), traits)
    return spans[:count], wholes[:count], traits, first_stop, stop


@scanner
def _find_members(data: Any, start: int, spans: Any) -> tuple[int, int]:
    """Fill in the first row's spans. Gives their number, or 0 if it has an empty record; and where the row stops."""
    at, members, depth, empty = start, 0, 0, False
    while 0 <= at < start + _LONGEST_ROW and data[at] and (depth or at == start):
        mark = byte_at(data, at)
        if mark == ord("}") and empty:
            break
        depth += (mark == ord("{")) - (mark == ord("}"))
        empty = mark == ord("{")
        at = _value(data, at)[0] if mark == _QUOTE else at + 1
        at = _past_spaces(data, at) if depth and at > 0 else at
        if mark == ord(":") and data[at] != ord("{"):
            spans[members, 0] = at
            spans[members, 1] = at = _value(data, at)[0]
            members += 1
    return 0 if depth else members, at


@scanner
def _follow_rows(
    text: bytes, start: int, first_stop: int, spans: Any, wholes: Any, traits: Bytes
) -> tuple[int, int]:
    """Fill in the spans of all the rows. Gives their number, and where the array stops."""
    data, at, count, members = pointer(text), start, 0, len(traits)
    while members:
        gap = start  # where the first row has the text that comes next
        for member in range(members + 1):
            size = (spans[2 * member] if member < members else first_stop) - gap
            if at + size > len(text) or not same_runs(data, at, gap, size):
                return 0, 0
            at += size
            if member < members:
                spans[2 * count] = at
                if _MINUS <= data[at] <= _NINE:
                    at, found, wholes[count] = _number(data, at)
                else:
                    wholes[count], (at, found) = NULL, _value(data, at)
                if at < 0:
                    return 0, 0
                spans[2 * count + 1], count, gap = at, count + 1, spans[2 * member + 1]
                traits[member] |= found
        at = _past_spaces(data, at)
        if data[at] != _COMMA:
            return count, at if data[at] == ord("]") else 0
        at = _past_spaces(data, at + 1)
    return 0, 0


@uncounted_kernel
def _value(data: Any, at: int) -> tuple[int, int]:
    """Where a scalar or a list of them stops, or -1; and its traits. No loop passes the NUL that ends the text."""
    traits = LISTED | TEXTUAL if data[at] == ord("[") else 0
    if traits:
        at = _past_spaces(data, at + 1)
        if data[at] == ord("]"):
            return at + 1, traits
    while True:
        if _MINUS <= data[at] <= _NINE:
            at, found, _ = _number(data, at)
        else:
            at, found = _string(data, at) if data[at] == _QUOTE else _word(data, at)
        if not traits or at < 0:
            return at, found
        at, traits = _past_spaces(data, at), traits | found
        if data[at] != _COMMA:  # escapes are left in a list, so its text could not be composed
            return at + 1 if data[at] == ord("]") and not traits & ESCAPED else -1, traits
        at = _past_spaces(data, at + 1)


@scanner
def _string(data: Any, at: int) -> tuple[int, int]:
    at, traits = at + 1, TEXTUAL
    while data[at] != _QUOTE:
        if data[at] == _BACKSLASH:
            at, traits = at + 1, ESCAPED | TEXTUAL
        if data[at] < 32:
            return -1, 0
        at += 1
    return at + 1, traits


@scanner
def _number(data: Any, start: int) -> tuple[int, int, int]:
    """As `_value`, and the number if it is not textual."""
    first = point = start + (data[start] == _MINUS)
    whole = 0
    while _ZERO <= data[point] <= _NINE:
        whole, point = 10 * whole + data[point] - _ZERO, point + 1
    if not 0 < point - first <= (1 if data[first] == _ZERO else _MOST_DIGITS):
        return -1, 0, 0
    if data[point] != _POINT and data[point] | 32 != ord("e"):
        if first > start and not whole:  # Python has 0 for -0
            return point, TEXTUAL | ROUGH, 0
        return point, TEXTUAL if point - first > _EXACT_DIGITS else 0, -whole if first > start else whole
    at, rough = point, True
    if data[at] == _POINT:
        at = _past_digits(data, at + 1)
        tiny = data[first] == _ZERO and _past_zeros(data, point + 1) > point + 4  # Python has 1e-05
        padded = data[at - 1] == _ZERO and (
            at > point + 2 or (first > start and not whole)
        )  # `_fill` drops a ".0"
        rough = at - first > _EXACT_DIGITS + 1 or tiny or padded
    if at == point + 1:
        return -1, 0, 0
    if data[at] | 32 == ord("e"):
        power = at + 1 + (data[at + 1] == _MINUS or data[at + 1] == ord("+"))
        at, rough = _past_digits(data, power), True
        at = at if 0 < at - power <= 2 else -1
    return at, TEXTUAL | ROUGH * rough, 0


@scanner
def _word(data: Any, at: int) -> tuple[int, int]:
    word, size = (data[at] == ord("f")) + 2 * (data[at] == ord("n")), 0
    while _WORDS[word, size] and _WORDS[word, size] == data[at + size]:
        size += 1
    return -1 if _WORDS[word, size] else at + size, 0 if data[at] == ord("n") else TEXTUAL


@scanner
def _past_digits(data: Any, at: int) -> int:
    while _ZERO <= data[at] <= _NINE:
        at += 1
    return at


@scanner
def _past_zeros(data: Any, at: int) -> int:
    while data[at] == _ZERO:
        at += 1
    return at


@scanner
def _past_spaces(data: Any, at: int) -> int:
    while data[at] <= 32 and (data[at] == 32 or data[at] == 10 or data[at] == 13 or data[at] == 9):
        at += 1
    return at


@kernel
def _spell(text: bytes, spans: Any, traits: Bytes, members: Ints, fixed: bytes) -> Bytes:
    rows = len(spans) // len(traits)
    size = rows * (len(members) + len(fixed))
    for member in members:
        for at in range(member, len(spans) if member >= 0 else 0, len(traits)):
            size += spans[at, 1] - spans[at, 0]
    out = np.empty(size, np.uint8)
    return out[: _fill(pointer(text), pointer(spans), traits, members, pointer(fixed), rows, out) - 1]


@scanner
def _fill(data: Any, spans: Any, traits: Bytes, members: Ints, fixed: Any, rows: int, out: Bytes) -> int:
    size, cells = 0, pointer(out)
    for row in range(rows):
        next_fixed = 0
        for member in members:
            if member < 0:
                stop = next_nul(fixed, next_fixed)
                size, next_fixed = copy_run(cells, size, fixed, next_fixed, stop), stop + 1
            else:
                place = 2 * (row * len(traits) + member)
                start, stop = spans[place] + 0, spans[place + 1] + 0
                if data[start] == _QUOTE:
                    start, stop = start + 1, stop - 1
                elif data[start] == ord("n"):
                    stop = start
                elif data[stop - 2] == _POINT and data[stop - 1] == _ZERO:
                    stop -= 2
                if traits[member] & ESCAPED:
                    size += unescaped(data, start, stop, out[size:])
                else:
                    size = copy_run(cells, size, data, start, stop)
            cells[size], size = 0, size + 1
    return size

"""What Python does for a time with a `strptime` pattern before the kernels see it: respelling it as ISO.

A pattern becomes *steps*, each with *choices* of text that are tried longest first, as `strptime` tries them.
The choices are found by asking `strptime`, whose rules vary with the locale and with Python's version.
"""

import contextlib
import datetime as dt
import itertools
import re
import time
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import byte_at
from gbdtlr.columns.codec import LONGEST_TIME, Codec
from gbdtlr.columns.times import date_seconds
from gbdtlr.export.status import BAD_CELL
from gbdtlr.runtime.arrays import Bytes, Ints, Records
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer

# The parts of a time. The first six are in the order of `struct_time`, and HALF is 12 after noon.
_YEAR, _MONTH, _DAY, _HOUR, _MINUTE, _SECOND, _FRACTION, _ZONE, _HALF, _IDLE, _PARTS = range(11)
_NUMBERS = dict(y=_YEAR, m=_MONTH, d=_DAY, H=_HOUR, I=_HOUR, M=_MINUTE, S=_SECOND, w=_IDLE, u=_IDLE)  # noqa: C408
_DIRECTIVES = "YymbBdHIpMSfzZaAwu"
_DIGIT, _SPACES = 0xFE, 0xFF  # in a choice: any digit, and a run of spaces. UTF-8 has neither byte
_UNKNOWN = 1 << 30  # the value of a choice that only Python can read
_CHOICE = np.dtype([("text", "u1", 27), ("size", "u1"), ("value", "i4")])  # its value multiplies its digits
_STEP = np.dtype([("first", "i4"), ("stop", "i4"), ("part", "i4")])  # among the choices
_ISO = np.frombuffer(b"0000-00-00T00:00:00.000000+0000", np.uint8).copy()
_ISO_ENDS = np.array([4, 7, 10, 13, 16, 19, 26, 31])  # of each part's digits
_ISO_SIGN = 26


class Patterns(NamedTuple):
    bounds: Ints  # [cells + 1]: each cell's steps; most have none
    steps: Records
    choices: Records
    trail: Ints  # [steps + 1, 3]: room for where each step starts, its choice and its value
    parts: Ints  # room

    @classmethod
    def of(cls, codecs: Sequence[Codec]) -> "Patterns":
        own = [_steps(codec) if codec.pattern else [] for codec in codecs]
        steps, choices = [], list[tuple[list[int], int, int]]()
        for part, values in itertools.chain(*own):
            steps.append((len(choices), len(choices) + len(values), part))
            for text in sorted(values, key=len, reverse=True):
                choices.append((list(text.ljust(_CHOICE["text"].itemsize, b"\0")), len(text), values[text]))
        tables = np.cumsum([0, *map(len, own)]), np.array(steps, _STEP), np.array(choices, _CHOICE)
        room = np.empty((len(steps) + 1, 3), np.int64), np.empty(_PARTS, np.int64)
        return cls._make([*map(read_only, tables), *room])


def _steps(codec: Codec) -> list[tuple[int, dict[bytes, int]]]:
    """Each step's part, and the value of each of its choices."""
    steps, tokens = list[tuple[int, dict[bytes, int]]](), re.findall(r"(?s)%.?|\s+|.", codec.pattern or "")
    for token in tokens:
        if token[0] == "%" and token[1:] in set(_DIRECTIVES):
            part, choices = _directive(token[1], twelve_hours="%I" in tokens)
            fits = tokens.count(token) == 1 and (part == _IDLE or part not in dict(steps))
        elif token.isspace():
            part, choices, fits = _IDLE, {bytes([_SPACES]): 0}, True
        else:
            part, choices = _IDLE, {token[-1].encode(errors="replace").upper(): 0}
            fits = token == "%%" or (token[0] != "%" and _is_plain(token))
        if not fits:
            raise GbdtlrError(
                f"Column {quoted(codec.column)} has the time pattern {quoted(codec.pattern)}, whose {quoted(token)}"
                f" cannot be exported. A pattern may have one of each part, from %{' %'.join(_DIRECTIVES)}."
            )
        steps.append((part, choices))
    return steps


def _is_plain(letter: str) -> bool:
    """Whether it matches itself, and nothing in ASCII but itself, when `strptime` meets it in upper case."""
    matches = re.fullmatch(re.escape(letter), letter.upper(), re.IGNORECASE)
    return letter.isascii() or bool(matches and not letter.isdecimal() and not letter.upper().isascii())


def _directive(letter: str, *, twelve_hours: bool) -> tuple[int, dict[bytes, int]]:
    if letter in _NUMBERS:
        texts = map("".join, itertools.product(["", " ", *"0123456789"], "0123456789"))
        read = _accepted(letter, list(texts))
        part = _NUMBERS[letter]
        return part, {text.encode(): 0 if part == _IDLE else found[part] for text, found in read.items()}
    if letter == "Y":
        return _YEAR, {_digits("####"): 1}
    if letter == "f":
        return _FRACTION, {_digits("#" * width): 10 ** (6 - width) for width in range(1, 7)}
    if letter == "z":
        return _ZONE, _zones()
    if letter == "Z":
        return _IDLE, {text.upper().encode(): 0 for text in _accepted("Z", ["UTC", "GMT", *time.tzname])}
    moments = [
        dt.datetime(2001, month, day, hour) for month in range(1, 13) for day, hour in ((1, 0), (2, 12))
    ]
    part = _MONTH if letter in "bB" else _HALF if letter == "p" and twelve_hours else _IDLE
    return part, {
        t.strftime(f"%{letter}").upper().encode(): t.hour if letter == "p" else t.month for t in moments
    }


def _zones() -> dict[bytes, int]:
    """As hhmm. Seconds, and the shorter forms that later Pythons take, are not read."""
    zones = {b"Z": 0}
    for mark, sign in (("+", 1), ("-", -1)):
        zones |= {_digits(mark + form): sign for form in ("##:##", "####")}
        zones |= {_digits(mark + form): _UNKNOWN for form in ("##:####", "##:##:##", "######", "####:##")}
    return zones | {_digits(text.replace("0", "#")): _UNKNOWN for text in _accepted("z", ["", "+00", "-00"])}


def _digits(text: str) -> bytes:
    return text.encode().replace(b"#", bytes([_DIGIT]))


def _accepted(letter: str, texts: list[str]) -> dict[str, time.struct_time]:
    found = {}
    for text in texts:
        with contextlib.suppress(ValueError):  # a day without a year draws a warning
            year = ("", "") if letter == "y" else ("2001", "%Y")
            found[text] = time.strptime(f"{year[0]}|{text}|", f"{year[1]}|%{letter}|")
    return found


@uncounted_kernel
def respell(patterns: Patterns, cell: int, text: Bytes, start: int, stop: int) -> int:
    """Write `text[start:stop]` as ISO if it fits its pattern. Gives where it stops, or the negative of a status."""
    misfit = stop  # `strptime` takes other scripts' digits and spaces, so only ASCII surely does not fit
    for at in range(start, stop):
        misfit = -BAD_CELL if byte_at(text, at) > 127 else misfit
    steps, parts = patterns.steps[patterns.bounds[cell] : patterns.bounds[cell + 1]], patterns.parts
    first, last = _after_spaces(text, start, stop), stop
    while last > first and _is_space(byte_at(text, last - 1)):
        last -= 1
    if stop - start >= LONGEST_TIME or _match(patterns, steps, text, first, last) != last:
        return misfit
    for part in range(_PARTS):
        parts[part] = 1900 if part == _YEAR else part in (_MONTH, _DAY)
    for step in range(len(steps)):
        parts[steps[step].part] = patterns.trail[step, 2]
    west, parts[_ZONE], parts[_HOUR] = parts[_ZONE] < 0, abs(parts[_ZONE]), parts[_HOUR] + parts[_HALF]
    if parts[_ZONE] >= 2400 or parts[_ZONE] % 100 >= 60 or stop + len(_ISO) >= len(text):
        return -BAD_CELL
    _write_iso(parts, west, text, stop)
    if parts[_SECOND] > 59 or np.isnan(date_seconds(pointer(text), stop, stop + len(_ISO), 0)):
        return misfit
    for at in range(len(_ISO)):
        text[start + at] = text[stop + at]
    return start + len(_ISO)


@scanner
def _match(patterns: Patterns, steps: Any, text: Bytes, start: int, stop: int) -> int:
    """Where the first way through the steps ends, or -1. The trail then has its values."""
    trail, step = patterns.trail, 0
    trail[0, 0], trail[0, 1] = start, 0
    while 0 <= step < len(steps):
        choice = steps[step].first + trail[step, 1]
        if choice == steps[step].stop:
            step -= 1
            continue
        trail[step, 1] += 1
        end, trail[step, 2] = _take(patterns.choices[choice], text, trail[step, 0], stop)
        if end >= 0:
            step += 1
            trail[step, 0], trail[step, 1] = end, 0
    return trail[step, 0] if step > 0 else -1


@scanner
def _take(choice: Any, text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """Where a choice that starts here ends, or -1, and its value."""
    digits = -1
    for place in range(choice.size):
        byte, wanted = byte_at(text, at) if at < stop else 0, choice.text[place]
        if wanted == _SPACES and _is_space(byte):
            at = _after_spaces(text, at, stop)
        elif wanted == _DIGIT and ord("0") <= byte <= ord("9"):
            digits, at = max(digits, 0) * 10 + byte - ord("0"), at + 1
        elif wanted < _DIGIT and at < stop and wanted == byte - 32 * (ord("a") <= byte <= ord("z")):
            at += 1
        else:
            return -1, 0
    return at, choice.value * (1 if digits < 0 or choice.value == _UNKNOWN else digits)


@scanner
def _write_iso(parts: Ints, west: bool, text: Bytes, start: int) -> None:
    for at in range(len(_ISO)):
        text[start + at] = ord("-") if west and at == _ISO_SIGN else _ISO[at]
    for part in range(len(_ISO_ENDS)):
        value, at = parts[part], start + _ISO_ENDS[part]
        while value:
            text[at - 1], value, at = ord("0") + value % 10, value // 10, at - 1


@scanner
def _after_spaces(text: Bytes, at: int, stop: int) -> int:
    while at < stop and _is_space(byte_at(text, at)):
        at += 1
    return at


@scanner
def _is_space(byte: int) -> bool:
    return 9 <= byte <= 13 or 28 <= byte <= 32

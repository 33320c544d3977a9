"""Where the items of a list, and the words of a text, lie in its cell.

Each finder writes (start, stop) pairs to `spans` from position `at`, and gives the position after the last.
It stops short when `spans` is full, so a full one means that there may be more.
"""

from typing import Any

import numpy as np

from gbdtlr.columns.cells import byte_at
from gbdtlr.runtime.arrays import Bytes
from gbdtlr.runtime.jit import scanner

ANY_MARK = 0  # as a separator: any of those that numbers are parted by
_GAP, _LETTER, _SIGN = range(3)  # a sign is a character of a script that is written without spaces
# Where each run of characters starts, and its kind. Saved models depend on these, so they are not Unicode's
# own tables, which change with Python.
_RUNS = {
    **{0: _GAP, 48: _LETTER, 58: _GAP, 65: _LETTER, 91: _GAP, 97: _LETTER, 123: _GAP, 0xC0: _LETTER},
    **{0x60C: _GAP, 0x620: _LETTER, 0x964: _GAP, 0x966: _LETTER},  # Arabic and Indic punctuation
    **{0xE00: _SIGN, 0x10A0: _LETTER, 0x1780: _SIGN, 0x1800: _LETTER},  # Thai to Burmese, and Khmer
    **{0x2000: _GAP, 0x2600: _SIGN, 0x27C0: _GAP, 0x2C00: _LETTER, 0x2E00: _GAP},  # symbols; emoji
    **{0x3040: _SIGN, 0x30FB: _GAP, 0x30FC: _SIGN},  # Chinese, Japanese and Korean
    **{0xFB00: _LETTER, 0xFE00: _GAP},
    **{0xFF10: _LETTER, 0xFF1A: _GAP, 0xFF21: _LETTER, 0xFF3B: _GAP, 0xFF41: _LETTER, 0xFF5B: _GAP},
    **{0xFF66: _SIGN, 0xFFE0: _GAP},  # past here, one kind stands for all
}
_KINDS = np.repeat(np.array(list(_RUNS.values()), np.uint8), np.diff([*_RUNS, 0x10000]))
_ESCAPES = np.arange(256, dtype=np.uint8)
_ESCAPES[list(b"bfnrt")] = list(b"\b\f\n\r\t")


@scanner
def is_bracketed(text: Any, start: int, stop: int) -> bool:
    """As JSON, Python and NumPy write a list, or PostgreSQL does, in braces."""
    first = byte_at(text, start) if stop - start > 1 else 0
    return first in (ord("["), ord("{")) and byte_at(text, stop - 1) == first + 2


@scanner
def find_items(text: Any, start: int, stop: int, mark: int, spans: Any, at: int) -> int:
    """In brackets, commas part the items too, and quotes are not part of them."""
    bracketed = is_bracketed(text, start, stop)
    start, stop = start + bracketed, stop - bracketed
    while start < stop and at < len(spans):
        first, end = byte_at(text, start), start + 1
        if first <= 32 or _parts(first, mark, bracketed):
            start = end
            continue
        if bracketed and first in (ord('"'), ord("'")):
            start += 1
            while end < stop and byte_at(text, end) != first:
                end += 1 + (byte_at(text, end) == ord("\\"))
        else:
            while end < stop and not _parts(byte_at(text, end), mark, bracketed):
                end += 1
        spans[at, 0], spans[at, 1] = start, min(end, stop)
        start, at = end + 1, at + 1
    return at


@scanner
def _parts(byte: int, mark: int, bracketed: bool) -> bool:
    if mark == ANY_MARK and (byte <= 32 or byte in (ord(","), ord(";"), ord("|"))):
        return True
    return byte == mark or (bracketed and byte in (ord(","), ord("["), ord("]")))


@scanner
def find_words(text: Any, start: int, stop: int, spans: Any, at: int) -> int:
    """Runs of letters and digits. In a script without spaces, each character and each pair of neighbours."""
    word, before = start, _GAP
    while start <= stop and at < len(spans) - 2:
        kind, width = _character(text, start, stop) if start < stop else (_GAP, 1)
        if before == _LETTER and kind != _LETTER:
            spans[at, 0], spans[at, 1], at = word, start, at + 1
        if kind == _SIGN and before == _SIGN:
            spans[at, 0], spans[at, 1], at = word, start + width, at + 1
        if kind == _SIGN:
            spans[at, 0], spans[at, 1], at = start, start + width, at + 1
        word = word if kind == before == _LETTER else start
        start, before = start + width, kind
    return at if start > stop else len(spans)


@scanner
def _character(text: Any, start: int, stop: int) -> tuple[int, int]:
    """Its kind, and its width in bytes."""
    lead = byte_at(text, start)
    if lead < 0xC0:
        return np.int64(_KINDS[lead]), 1  # type: ignore[return-value]
    width = min(2 + (lead >= 0xE0) + (lead >= 0xF0), stop - start)
    code = lead & (0x7F >> width)
    for at in range(1, width):
        code = code << 6 | byte_at(text, start + at) & 0x3F
    return np.int64(_KINDS[code]) if code < len(_KINDS) else _SIGN, width  # type: ignore[return-value]


@scanner
def has_escape(text: Any, start: int, stop: int) -> bool:
    found = False
    for at in range(start, stop):
        found |= byte_at(text, at) == ord("\\")
    return found


@scanner
def unescaped(text: Any, start: int, stop: int, out: Bytes) -> int:
    """Copy the inside of a JSON string to `out`, which is no shorter, as UTF-8. Gives the length."""
    size = 0
    while start < stop:
        byte, start = byte_at(text, start), start + 1
        if byte != ord("\\") or start == stop:
            out[size], size = byte, size + 1
        elif byte_at(text, start) != ord("u") or start + 5 > stop:
            out[size], size, start = _ESCAPES[byte_at(text, start)], size + 1, start + 1
        else:
            code, start = _hex(text, start + 1), start + 5
            if code >> 10 == 0x36 and start + 6 <= stop:  # the first half of a surrogate pair
                code, start = 0x10000 + ((code & 0x3FF) << 10 | _hex(text, start + 2) & 0x3FF), start + 6
            size = encoded(code, out, size)
    return size


@scanner
def encoded(code: Any, out: Bytes, start: int) -> int:
    """Write a character as UTF-8. Gives where it ends."""
    more = (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)
    for at in range(more, 0, -1):
        out[start + at], code = 0x80 | code & 0x3F, code >> 6
    out[start] = code | (0xFF80 >> more & 0xFF if more else 0)
    return start + more + 1


@scanner
def _hex(text: Any, start: int) -> int:
    code = 0
    for at in range(start, start + 4):
        code = code << 4 | (byte_at(text, at) + 9 * (byte_at(text, at) >> 6)) & 15
    return code

"""What Python does for text before the kernels see it: checking its UTF-8, and putting it in Unicode's NFC.

The tables are drawn from `unicodedata`, so a library composes as the Python that exported it does.
"""

import functools
import re
import unicodedata
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import byte_at
from gbdtlr.columns.tokens import encoded
from gbdtlr.export.status import BAD_UTF8, TOO_LONG
from gbdtlr.runtime.arrays import Bytes, Ints, Positions, Records
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel
from gbdtlr.runtime.unicode import LONGEST_RUN

_CODES = 0x30000  # no later character decomposes or combines, so the last of these stands for them
_CODE_BITS = 21
# `order` is the combining class. A `restless` character may change, move, or join the one before it.
_CHARACTER = np.dtype([("order", "u1"), ("restless", "?"), ("wordless", "?")])


class Composer(NamedTuple):
    characters: Records  # by code
    wholes: Ints  # the characters that decompose, in order
    parts: Positions  # [wholes, 4]: into what; 0 pads
    pairs: Ints  # the pairs that compose, in order, each as one number
    joined: Positions  # [pairs]: into what


@functools.cache
def composer() -> Composer:
    nfc, nfd = (functools.partial(unicodedata.normalize, form) for form in ("NFC", "NFD"))
    every = list(map(chr, range(_CODES)))
    split = {whole: parts for whole in every if (parts := nfd(whole)) != whole}
    pairs = {(nfc(parts[:-1]), parts[-1]): whole for whole, parts in split.items() if nfc(parts) == whole}
    seconds, wordless = {second for _, second in pairs}, re.compile(r"[^\w\x00-\x7f]").match
    characters = np.zeros(_CODES, _CHARACTER)
    characters["order"] = list(map(unicodedata.combining, every))
    characters["restless"] = [nfc(c) != c or split.get(c, c)[0] in seconds for c in every]
    characters["restless"] |= characters["order"] > 0
    characters["wordless"] = [bool(wordless(c)) for c in every]
    tables = (
        characters,
        np.array(list(map(ord, split))),
        np.array([list(map(ord, parts.ljust(4, "\0"))) for parts in split.values()], np.uint32),
        np.array([ord(first) << _CODE_BITS | ord(second) for first, second in sorted(pairs)]),
        np.array([ord(pairs[pair]) for pair in sorted(pairs)], np.uint32),
    )
    return Composer._make(map(read_only, tables))


@uncounted_kernel
def compose(tables: Composer, text: Bytes, start: int, stop: int, codes: Positions) -> int:
    """Compose `text[start:stop]` in place. Gives where it then stops, or the negative of a status."""
    at, restless, run, longest = start, False, 0, 0
    while at < stop:
        code, at = _decoded(text, at, stop)
        if code < 0:
            return -BAD_UTF8
        character = tables.characters[min(code, _CODES - 1)]
        restless, run = restless | character.restless, (run + 1) * character.wordless
        longest = max(longest, run)
    if not restless:
        return stop
    size = _decompose(tables, text, start, stop, codes) if longest < LONGEST_RUN else -1
    if size < 0:
        return -TOO_LONG
    for at in range(_recompose(tables, codes, size)):
        if start + 4 >= len(text):
            return -TOO_LONG
        start = encoded(np.int64(codes[at]), text, start)
    return start


@scanner
def _decoded(text: Bytes, at: int, stop: int) -> tuple[int, int]:
    """A character's code, or -1 if it is not strict UTF-8, and where the next starts."""
    lead = byte_at(text, at)
    if lead < 0x80:
        return lead, at + 1
    more = 1 + (lead >= 0xE0) + (lead >= 0xF0)
    if not 0xC2 <= lead <= 0xF4 or at + more >= stop:
        return -1, stop
    code, sound = lead & (0x3F >> more), True
    for after in range(at + 1, at + more + 1):
        code, sound = code << 6 | byte_at(text, after) & 0x3F, sound and byte_at(text, after) >> 6 == 2
    shortest = more == 1 + (code >= 0x800) + (code >= 0x10000)
    return code if sound and shortest and code <= 0x10FFFF and code >> 11 != 0x1B else -1, at + more + 1


@scanner
def _decompose(tables: Composer, text: Bytes, at: int, stop: int, codes: Positions) -> int:
    """Fill `codes` with the text's parts, each run of marks in order. Gives their number, or -1 for no room."""
    size = 0
    while at < stop:
        if size + tables.parts.shape[1] > len(codes):
            return -1
        code, at = _decoded(text, at, stop)
        whole = _place(tables.wholes, code)
        for part in range(tables.parts.shape[1] if whole >= 0 else 1):
            code = np.int64(tables.parts[whole, part]) if whole >= 0 else code  # type: ignore[assignment]
            if code:
                place = size
                while place and 0 < _order(tables, code) < _order(tables, codes[place - 1]):
                    codes[place], place = codes[place - 1], place - 1
                codes[place], size = code, size + 1
    return size


@scanner
def _recompose(tables: Composer, codes: Positions, count: int) -> int:
    """Join each part to the last base character, unless a mark between blocks it. Gives the number left."""
    size, base = 0, -1
    for at in range(count):
        code, pair = np.int64(codes[at]), -1
        if base >= 0 and (base == size - 1 or _order(tables, codes[size - 1]) < _order(tables, code)):
            pair = _place(tables.pairs, np.int64(codes[base]) << _CODE_BITS | code)
        if pair >= 0:
            codes[base] = tables.joined[pair]
        else:
            base = base if _order(tables, code) else size
            codes[size], size = code, size + 1
    return size


@scanner
def _order(tables: Composer, code: Any) -> int:
    return tables.characters[min(code + 0, _CODES - 1)].order


@scanner
def _place(rising: Ints, value: Any) -> int:
    """Or -1."""
    low, count = 0, len(rising)
    while count > 1:
        low, count = low + (count >> 1) * (rising[low + (count >> 1)] <= value), count - (count >> 1)
    return low if rising[low] == value else -1

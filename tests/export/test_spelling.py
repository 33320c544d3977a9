"""The library's twins of `strptime` and of Unicode's NFC, against Python's own."""

import datetime as dt
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdtlr import GbdtlrError
from gbdtlr.columns.codec import Codec
from gbdtlr.export.composing import compose, composer
from gbdtlr.export.patterns import Patterns, respell
from gbdtlr.export.status import BAD_CELL, BAD_UTF8

PATTERNS = [
    "%d/%b/%Y:%H:%M:%S %z",
    "%Y-%d-%m",
    "%y%m%d%H%M",
    "%a, %d %B %Y %I:%M %p %Z",
    "%Y-%m-%dT%H:%M:%S.%f%z",
    "%Y年%m月%d日 %H时",
    "%I%%%S %w",
]
RESTLESS = "aeoAs\u0300\u0301\u0307\u0323\u0328\u0344\u0345\u1e69\u212b\u0958\u0f73\u1100\u1161\u11a8\uac00\u0bc6\u0bbe"


def in_place(change, cell):
    """What a kernel leaves of a cell, or its status."""
    text = np.zeros(4 * len(cell) + 100, np.uint8)
    text[1 : 1 + len(cell)] = list(cell)
    stop = change(text, 1, 1 + len(cell))
    return text[1:stop].tobytes().decode() if stop > 0 else -stop


def composed(cell):
    return in_place(lambda *place: compose(composer(), *place, np.empty(2 * len(cell) + 4, np.uint32)), cell)


@settings(max_examples=300)
@given(st.text(RESTLESS, max_size=12) | st.text(max_size=12))
def test_composing(text):
    assert composed(text.encode()) == unicodedata.normalize("NFC", text)


def test_composing_every_character_and_its_parts():
    text = "a".join(chr(code) for code in range(1, 0x110000) if code >> 11 != 0x1B)
    for form in (text, unicodedata.normalize("NFD", text)):
        assert (composed(form.encode()) == unicodedata.normalize("NFC", text)) is True


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from(b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xe0\xed\xef\xf0\xf4\xf5"), max_size=4).map(
        bytes
    )
)
def test_only_strict_utf8_is_taken(cell):
    assert (composed(cell) == BAD_UTF8) == (cell.decode(errors="ignore").encode() != cell)


@pytest.mark.parametrize("pattern", PATTERNS)
def test_times_are_respelt_as_strptime_reads_them(pattern):
    codec, draw, fitted = Codec("at", time_format=pattern), np.random.default_rng(0), 0
    patterns = Patterns.of([codec])
    for turn in range(2000):
        zone = dt.timezone(dt.timedelta(minutes=int(draw.integers(-900, 900)) * ("%z" in pattern)))
        letters = list(dt.datetime.fromtimestamp(draw.uniform(0, 3e9), zone).strftime(pattern))
        for _ in range(turn % 3):
            letters[draw.integers(len(letters))] = draw.choice([*"0123569 :-zp٣", "", "", "  ", "00"])
        cell = "".join(letters)
        found, expected = (
            in_place(lambda *place: respell(patterns, 0, *place), cell.encode()),
            codec.spell(cell),
        )
        if found == BAD_CELL:
            assert turn % 3 and (not cell.isascii() or "%z" in pattern)
        elif expected == cell:
            assert found == cell or dt.datetime.fromisoformat(found) == dt.datetime.fromisoformat(cell)
        else:
            moment, fitted = dt.datetime.fromisoformat(expected), fitted + 1
            assert dt.datetime.fromisoformat(found) == moment.replace(tzinfo=moment.tzinfo or dt.UTC), cell
    assert fitted > 600


@pytest.mark.parametrize(("pattern", "part"), [("%Y %j", "%j"), ("%c", "%c"), ("%m %b", "%b"), ("%Y%", "%")])
def test_other_patterns_are_refused(pattern, part):
    with pytest.raises(GbdtlrError, match=f"'at' has the time pattern .* whose '{part}' cannot be exported"):
        Patterns.of([Codec("at", time_format=pattern)])

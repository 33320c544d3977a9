import math
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdtlr import GbdtlrError
from gbdtlr.columns.cells import BLANK, DECIMAL, ID_LIKE, INTEGER, MISSING_KEY, TEXT
from gbdtlr.columns.codec import Codec
from gbdtlr.logs.request import MISSING

SPACES = " \t\r\n\0\u00a0\u202f\u3000\ufeff"
FIGURES = st.text("0123456789.-+eE", max_size=8) | st.floats().map(repr) | st.integers().map(str)


def keys(values, kind=None):
    return Codec("x", number=False, category=True).read(pa.array(values, kind)).keys.tolist()


def slow_number(text):
    """The number that Python reads, or None for text."""
    if text.lower() in MISSING:
        return math.nan
    try:
        return float(text)
    except ValueError:
        return None


@settings(max_examples=200)
@given(st.lists(FIGURES, min_size=1))
def test_numbers_are_those_that_python_reads(texts):
    cells = Codec("x", number=True, category=False).read(pa.array(texts))
    for text, number, kind in zip(texts, cells.numbers, cells.kinds, strict=True):
        expected = slow_number(text)
        assert (kind == TEXT) == (expected is None), text
        if expected is not None:
            # Features are float32, so sizes beyond its range need not be exact.
            np.testing.assert_allclose(*np.clip([number, expected], -1e50, 1e50), rtol=1e-15, atol=1e-50)


@settings(max_examples=200)
@given(st.lists(st.text("0159.-abeé", min_size=1, max_size=24) | st.integers().map(str), min_size=1))
def test_two_texts_share_a_key_only_if_they_are_one_integer(texts):
    def meaning(text):
        whole = re.fullmatch(r"(-?(?:0|[1-9]\d{0,17}))(\.0+)?", text)
        return int(whole[1]) if whole else re.sub(r"^(-?\d+)\.0+$", r"\1", text)

    pairs = set(zip(map(meaning, texts), keys(texts), strict=True))
    assert len(pairs) == len({meant for meant, _ in pairs}) == len({key for _, key in pairs})
    assert all(key == meant % 2**64 for meant, key in pairs if isinstance(meant, int))


@given(st.integers(-(2**63), 2**64 - 1), st.floats())
def test_binary_numbers_have_the_keys_of_their_text(whole, number):
    assert keys([whole], pa.int64() if whole < 0 else pa.uint64()) == keys([str(whole)])
    assert keys([number]) == keys(
        [str(int(number) if number.is_integer() and abs(number) < 2**63 else number)]
    )


@given(st.text(SPACES), st.sampled_from(["12", "à", "广告", "a b", "¡", "ࠠ", ""]), st.text(SPACES))
def test_surrounding_spaces_do_not_count(before, text, after):
    cells = Codec("x", number=True, category=True).read(pa.array([before + text + after, text]))
    assert cells.keys[0] == cells.keys[1] and cells.kinds[0] == cells.kinds[1]
    assert (cells.keys[0] == MISSING_KEY) == (not text)


def test_one_integer_in_many_spellings():
    assert keys(["100000", "100000.0", " 100000 ", "1e+05", "1.0E+05"]) == [100000] * 5
    assert keys(["true", "TRUE", "False"]) == keys([True, True, False]) == [1, 1, 0]


def test_keys_never_change():
    """Saved models depend on them."""
    assert keys(["1fbe01fe", "广告", "10000169349117863715"]) == [
        4264868739733931095,
        12994683790915107050,
        515832016354548813,
    ]


@pytest.mark.parametrize(
    ("kind", "texts"),
    [
        (BLANK, ["", "NA", "n/a", "NULL", "nan", "-nan", "-", "?", "\\N", None]),
        (INTEGER, ["0", "-7", "+7", "7.0", "1e+3", "true", "-inf"]),
        (DECIMAL, ["0.5", ".5", "1e-3", "-1.25E+0"]),
        (ID_LIKE, ["007", "12345e67", "1234567890123456"]),
        (TEXT, ["x", "1 2", "1e", "1.2.3", "--1", "0x1f", "12%", "１２"]),
    ],
)
def test_kinds(kind, texts):
    assert Codec("x", number=True, category=False).read(pa.array(texts)).kinds.tolist() == [kind] * len(texts)


@pytest.mark.parametrize(
    "kind",
    [
        *(pa.int8(), pa.uint64(), pa.float32(), pa.float16(), pa.decimal128(22, 2)),
        *(pa.large_string(), pa.string_view(), pa.dictionary(pa.uint8(), pa.string())),
    ],
    ids=str,
)
def test_every_type_reads_alike_from_a_slice(kind):
    texts = pa.array(["9", "3", None, "100", "3"])
    cells = Codec("x", number=True, category=True).read(texts.cast(kind)[1:])
    assert cells.keys.tolist() == [3, MISSING_KEY, 100, 3]
    np.testing.assert_array_equal(cells.numbers, [3, np.nan, 100, 3])


def test_a_column_of_whole_records_is_named():
    with pytest.raises(GbdtlrError, match=r"'x' has the type.*ignore="):
        keys([{"a": 1}, {"a": 2}])


@settings(max_examples=200)
@given(
    st.lists(st.text("0019aefEtruNL:/.-é\x7f", max_size=9) | st.integers(0, 10**9).map(str), min_size=2),
    st.booleans(),
)
def test_short_cells_are_read_as_they_would_be_a_byte_at_a_time(texts, number):
    codec = Codec("x", number=number, category=True)
    quick, slow = (codec.read(pa.array([f"{text}{space}" for text in texts])) for space in ("", " "))
    for found, expected in zip(quick, slow, strict=True):
        np.testing.assert_array_equal(found, expected)

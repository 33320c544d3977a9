import datetime as dt

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbdtlr
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.kinds import infer_time_format
from gbdtlr.columns.times import ORDER
from gbdtlr.runtime.errors import GbdtlrError

START = dt.datetime(2014, 10, 21, tzinfo=dt.UTC)
INDIA = dt.timezone(dt.timedelta(hours=5, minutes=30))
SPELLINGS = [
    ("iso", lambda t: t),
    ("iso", lambda t: t.replace(tzinfo=None)),
    ("iso", lambda t: t.astimezone(INDIA).isoformat()),
    ("iso", lambda t: f"{t:%Y-%m-%d %H:%M:%S}"),
    ("iso", lambda t: f"{t:%Y-%m-%dT%H:%M:%S.000Z}"),
    ("iso", lambda t: f"{t:%Y/%m/%d %H:%M}"),
    ("iso", lambda t: f"{t:%b %d, %Y %I:%M %p}"),
    ("iso", lambda t: f"{t:%d/%b/%Y:%H:%M:%S +0000}"),
    ("day-first", lambda t: f"{t:%d.%m.%Y %H:%M}"),
    ("month-first", lambda t: f"{t:%m/%d/%Y %H:%M}"),
    ("yymmddhh", lambda t: f"{t:%y%m%d%H}"),
    ("yymmddhh", lambda t: float(f"{t:%y%m%d%H}")),
    ("yyyymmddhh", lambda t: int(f"{t:%Y%m%d%H}")),
    ("yyyymmddhhmmss", lambda t: f"{t:%Y%m%d%H%M%S}"),
    ("epoch", lambda t: str(int(t.timestamp()))),
    ("epoch", lambda t: t.timestamp() * 1000),
    ("epoch", lambda t: int(t.timestamp()) * 10**9),
]


def to_seconds(column, time_format):
    return Codec("t", number=True, time_format=time_format).read(column).numbers


def one_to_seconds(value, time_format):
    """As a dict's value is read."""
    return to_seconds(pa.array([Codec("t", time_format=time_format).spell(value)]), time_format)[0]


@pytest.mark.parametrize("count", [3, 600])
@pytest.mark.parametrize(("time_format", "spell"), SPELLINGS)
def test_spellings(time_format, spell, count):
    moments = [START + dt.timedelta(hours=hour) for hour in range(count)]
    values, expected = [*map(spell, moments), None], [*(t.timestamp() for t in moments), np.nan]
    column = pa.array(values)
    assert infer_time_format(column, "t") == time_format
    np.testing.assert_array_equal(to_seconds(column, time_format), expected)
    np.testing.assert_array_equal(to_seconds(column.dictionary_encode()[1:], time_format), expected[1:])
    np.testing.assert_array_equal([one_to_seconds(value, time_format) for value in values], expected)


@pytest.mark.parametrize("time_format", ["iso", "yymmddhh", "epoch", "day-first", "%d %m %Y"])
@pytest.mark.parametrize("value", ["2014-10-21", "21 Oct 2014", " 14102100.0", 1413849600000, START.date()])
def test_unambiguous_values_are_read_under_any_format(time_format, value):
    assert to_seconds(pa.array([value]), time_format)[0] == START.timestamp()


def test_plain_numbers_only_give_an_order():
    column = pa.array(["1", "2", "", "NA", "10.5"])
    assert infer_time_format(column, "day") == ORDER
    np.testing.assert_array_equal(to_seconds(column, ORDER), [1, 2, np.nan, np.nan, 10.5])


def test_a_stated_unit_is_taken_at_its_word():
    assert one_to_seconds(1_700_000_000, "milliseconds") == 1_700_000


def test_ambiguous_dates_ask():
    with pytest.raises(GbdtlrError, match=r"'01/02/2024'.*time_format="):
        infer_time_format(pa.array(["01/01/2024", "01/02/2024"]), "t")
    assert np.isnan(one_to_seconds("01/02/2024", "iso"))
    assert one_to_seconds("01/02/2024", "%d/%m/%Y") == one_to_seconds("2024-02-01", "iso")


@pytest.mark.parametrize("count", [3, 600])
@pytest.mark.parametrize(("time_format", "bad"), [("yymmddhh", "14133100"), ("epoch", "7"), (ORDER, "inf")])
def test_a_bad_value_names_its_row(time_format, bad, count):
    values = [f"{START + dt.timedelta(hours=hour):%y%m%d%H}" for hour in range(count)]
    table = {"t": [*values, bad, bad], "x": [1] * count + [2, 2], "click": [0] * count + [1, 0]}
    with pytest.raises(GbdtlrError, match=f"row {count + 1}: column 't' holds '{bad}'"):
        gbdtlr.train(table, "click", time="t", time_format=time_format)


@settings(max_examples=300)
@given(
    st.datetimes(dt.datetime(1000, 1, 1)),
    st.integers(-12 * 60, 14 * 60),
    st.sampled_from(
        [
            "%Y-%m-%dT%H:%M:%S.%f%z",
            "%Y%m%dT%H%M%S%z",
            "%a, %d %b %Y %H:%M:%S %z",
            "%B %d, %Y %I:%M:%S %p",
            "%Y年%m月%d日 %H:%M",
            "%d-%b-%Y",
        ]
    ),
)
def test_dates_are_those_that_python_reads(moment, minutes, pattern):
    text = moment.replace(tzinfo=dt.timezone(dt.timedelta(minutes=minutes))).strftime(pattern)
    read = dt.datetime.strptime(text, pattern)
    expected = read.replace(tzinfo=read.tzinfo or dt.UTC).timestamp()
    assert one_to_seconds(text, "iso") == pytest.approx(expected, abs=1e-4, rel=0)


@pytest.mark.parametrize(
    "text",
    [
        "2023-02-29",
        "2024-04-31",
        "2024-13-01",
        "2024-01-01 24:00",
        "2024-01",
        "1.2.3",
        "2024-01-01 EST",
        "Oct 2014",
    ],
)
def test_what_is_no_time(text):
    assert np.isnan(one_to_seconds(text, "iso"))


def test_unknown_formats_are_refused():
    with pytest.raises(GbdtlrError, match="time_format="):
        infer_time_format(pa.array(["soon"]), "t")
    with pytest.raises(GbdtlrError, match="day-first"):
        one_to_seconds("1", "dayfirst")

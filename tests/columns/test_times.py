import datetime as dt
import pickle

import numpy as np
import pyarrow as pa
import pytest

from gbdtlr.columns.times import ORDER, UnreadableTime, infer_time_format, one_to_seconds, to_seconds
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
    with pytest.raises(GbdtlrError, match=r"'01/02/2024'.*--time-format"):
        infer_time_format(pa.array(["01/01/2024", "01/02/2024"]), "t")
    with pytest.raises(UnreadableTime):
        one_to_seconds("01/02/2024", "iso")
    assert one_to_seconds("01/02/2024", "%d/%m/%Y") == one_to_seconds("2024-02-01", "iso")


@pytest.mark.parametrize("count", [3, 600])
@pytest.mark.parametrize(("time_format", "bad"), [("yymmddhh", "14133100"), ("epoch", "7"), (ORDER, "inf")])
def test_a_bad_value_names_its_row(time_format, bad, count):
    values = [f"{START + dt.timedelta(hours=hour):%y%m%d%H}" for hour in range(count)]
    with pytest.raises(UnreadableTime, match=bad) as caught:
        to_seconds(pa.array([*values, bad, bad]), time_format)
    assert pickle.loads(pickle.dumps(caught.value)).row == count


def test_unknown_formats_are_refused():
    with pytest.raises(GbdtlrError, match="--time-format"):
        infer_time_format(pa.array(["soon"]), "t")
    with pytest.raises(GbdtlrError, match="day-first"):
        one_to_seconds("1", "dayfirst")

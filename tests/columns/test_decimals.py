"""Decimal commas and thousands separators: the number that was meant, or a question."""

import numpy as np
import pytest

import gbdtlr
from gbdtlr import GbdtlrError
from gbdtlr.columns.decimals import read_marked
from gbdtlr.columns.kinds import Evidence
from gbdtlr.logs.log import open_log


@pytest.fixture
def numbers(write):
    """A column's numbers as training reads them, or None for a category."""

    def numbers(values, separator, decimal=None):
        log = open_log(write(f"click{separator}x\n" + "".join(f"1{separator}{value}\n" for value in values)))
        batch = next(log.chunks()).read(["x"])
        codec = Evidence.of(batch, "x", decimal).codec("x")
        return (
            read_marked(codec, batch, decimal)[0].numbers if codec.number and not codec.time_format else None
        )

    return numbers


@pytest.mark.parametrize(
    ("values", "separator", "decimal", "expected"),
    [
        (["1,5", "2", "NA"], ";", None, [1.5, 2, np.nan]),
        (["1,5", "1.234"], "\t", ",", [1.5, 1234]),
        (["1.234,5", "-7,25"], "\t", None, [1234.5, -7.25]),
        (['"1,234.5"', "7"], ",", None, [1234.5, 7]),
        (["1,234,567", "1,234"], "\t", None, [1234567, 1234]),
        (["12,34,567.5", "1,234"], "\t", None, [1234567.5, 1234]),
        (["1 234", "12\u00a0345", "1'234"], ",", None, [1234, 12345, 1234]),
        (["\u22121.5", "2"], ",", None, [-1.5, 2]),
        (["1,234", "5"], "\t", ".", [1234, 5]),
        (["1.234", "2.500"], ",", None, [1.234, 2.5]),
        (["1.234", "2.5"], ";", None, [1.234, 2.5]),
        (["1,5e3", "0,125"], ";", None, [1500, 0.125]),
        (["12,7", "3"], "\t", ".", None),
        (["12,7,33", "1,5"], ";", None, None),
        (["101,202,303", "404"], "\t", None, None),
        (["192.168.100.200"], ";", ",", None),
        (["21.10.2014"], ";", ",", None),
    ],
)
def test_marked_numbers(numbers, values, separator, decimal, expected):
    np.testing.assert_array_equal(numbers(values, separator, decimal), expected)


@pytest.mark.parametrize(("value", "separator"), [("1,5", "\t"), ("1,234", "\t"), ("1.234", ";")])
def test_ambiguous_numbers_ask(numbers, value, separator):
    with pytest.raises(GbdtlrError, match=r"line 302, column 'x'.*decimal="):
        numbers(["7"] * 300 + [value], separator)


def test_the_model_keeps_the_mark(click_table, write):
    table = click_table()
    rows = zip(table["click"], table["price"], strict=True)
    log = write("click;price\n" + "".join(f"{click};{price // 1 + 1:.0f}.500\n" for click, price in rows))
    model = gbdtlr.train(log, "click", decimal=",", trees=5)
    high = model.predict_one({"price": 40_500})
    assert model.predict(write("price;x\n40.500;a\n", "new.csv")).tolist() == [high]
    assert model.predict_one({"price": "40.500"}) == model.predict({"price": ["40.500"]})[0] == high
    low = model.predict_one({"price": 40})
    assert model.predict_one({"price": 40.125}) == model.predict_one({"price": "40.5"}) == low < high
    assert model.predict(write('{"price": 40.125}', "new.jsonl")).tolist() == [low]


def test_a_file_shows_its_own_mark(small_model, write):
    european = write("site;banner;price;other\nnews;1.005;30,125;0,5\n")
    assert small_model.predict(european)[0] == small_model.predict_one(
        {"site": "news", "banner": 1005, "price": 30.125}
    )

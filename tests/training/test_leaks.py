import numpy as np
import pytest

import gbdtlr
from gbdtlr import GbdtlrError

LEAKS = {
    "a copy": lambda click, at: click,
    "a word": lambda click, at: "landed" if click else "left",
    "a time filled after a click": lambda click, at: f"10:{at}" if click else None,
    "a dwell time": lambda click, at: at / 7 + 1 if click else 0.0,
    "a sale after some clicks": lambda click, at: int(click and at % 4 == 0),
    "a reason filled without a click": lambda click, at: None if click else f"r{at}",
    "a score": lambda click, at: click + at / 1e4,
    "integers that never repeat": lambda click, at: click * 10**6 + 3 * at,
}
STRONG = {
    "right 97 times in 100": lambda click, at: click ^ (at % 33 == 0),
    "a rare category of clicks": lambda click, at: "vip" if click and at % 10 == 0 else f"c{at % 5}",
    "a flag on a few clicks": lambda click, at: int(click and at % 50 == 0),
    "robots never click": lambda click, at: int(not click and at % 2),
}


def with_column(table, make):
    return table | {"after": [make(click, at) for at, click in enumerate(table["click"])]}


@pytest.mark.parametrize("leak", LEAKS)
def test_a_leak_is_named_unless_kept(click_table, leak):
    table = with_column(click_table(1000), LEAKS[leak])
    with pytest.raises(GbdtlrError, match=r"'after' gives the label away.*ignore='after'.*keep='after'"):
        gbdtlr.train(table, "click")
    assert "dropped" not in gbdtlr.train(table, "click", keep="after", trees=2).roles["after"]


@pytest.mark.parametrize("strong", STRONG)
def test_a_strong_column_is_used(click_table, strong):
    table = with_column(click_table(1000), STRONG[strong])
    assert "category" in gbdtlr.train(table, "click", trees=2).roles["after"]


def test_a_sparse_column_at_a_low_click_rate_is_used():
    random = np.random.default_rng(0)
    table = {"flag": random.random(20_000) < 0.01, "click": random.random(20_000) < 0.002}
    assert "category" in gbdtlr.train(table, "click", trees=2).roles["flag"]


def test_an_amount_in_other_units(click_table):
    table = click_table()
    with pytest.raises(GbdtlrError, match="'cents' gives the label away"):
        gbdtlr.train(table | {"cents": np.multiply(table["price"], 100)}, "price", task="regression")

import numpy as np
import pytest

import gbdtlr
from gbdtlr import GbdtlrError


def relabelled(table, no, yes):
    return table | {"click": [yes if click else no for click in table["click"]]}


@pytest.mark.parametrize(
    ("no", "yes", "positive"),
    [
        (-1, 1, None),
        ("No", " YES ", None),
        (False, True, None),
        ("0.0", "1.0", None),
        (0.0, 1.0, None),
        (1, 2, 2),
        (1.0, 2.0, "2"),
        ("view", "Click", "click"),
        (1, 0, 0),
    ],
)
def test_spellings_give_one_model(click_table, small_model, small_log, no, yes, positive):
    table = relabelled(click_table(), no, yes)
    model = gbdtlr.train(table, "click", id="id", trees=10, positive=positive)
    np.testing.assert_array_equal(model.predict(table), small_model.predict(table))
    assert model.evaluate(table) == small_model.evaluate(small_log)


@pytest.mark.parametrize(
    ("no", "yes", "positive", "message"),
    [
        (1, 2, None, r"row \d+: column 'click' holds '2'.*positive="),
        ("view", "click", None, "positive="),
        (0, 0.5, None, "task='regression'"),
        (None, 1, None, "is empty. Every row needs a label"),
        (float("nan"), 1.0, None, "Every row needs a label"),
        ("NA", "click", "click", "Every row needs a label"),
        (0, 0, None, "one class"),
        (1, 1, None, "one class"),
        ("view", "click", "clik", r"holds 'click'.*\(positive=\) is 'clik'"),
    ],
)
def test_other_labels_are_refused(click_table, no, yes, positive, message):
    with pytest.raises(GbdtlrError, match=message):
        gbdtlr.train(relabelled(click_table(), no, yes), "click", positive=positive)


def test_zero_and_minus_one_together_are_three_classes(click_table):
    table = click_table()
    table["click"][7] = -1
    with pytest.raises(GbdtlrError, match="row 8: column 'click' holds '-1'"):
        gbdtlr.train(table, "click")


def test_a_third_class_after_a_long_run_of_clicks():
    table = {"site": np.arange(60_003) % 7, "event": ["click"] * 60_000 + ["view", "view", "oops"]}
    with pytest.raises(GbdtlrError, match="row 60003: column 'event' holds 'oops'"):
        gbdtlr.train(table, "event", positive="click")


@pytest.mark.parametrize("bad", [-1, None, "heavy", float("inf")])
def test_bad_weights(click_table, bad):
    with pytest.raises(GbdtlrError, match=r"row 500: column 'w'.*A weight is a number"):
        gbdtlr.train(click_table() | {"w": [1] * 499 + [bad]}, "click", weight="w")


def test_vanishing_weights_are_zero(click_table):
    with pytest.raises(GbdtlrError, match="no rows with a weight above zero"):
        gbdtlr.train(click_table() | {"w": [1e-300] * 500}, "click", weight="w")


@pytest.mark.parametrize("bad", [None, "much", float("inf")])
def test_bad_amounts(click_table, bad):
    table = click_table()
    table["price"][2] = bad
    with pytest.raises(GbdtlrError, match=r"row 3: column 'price'.*finite number"):
        gbdtlr.train(table, "price", task="regression")

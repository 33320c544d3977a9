"""`--by`, `--baseline`, and the notes on a log whose labels are unlike the model's."""

import functools
import operator
import re

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.stats import binomtest
from sklearn import metrics as sk

import gbdtlr
from gbdtlr.evaluation.ranges import Ranges
from gbdtlr.evaluation.segments import TRACKED, Census, Marks
from gbdtlr.runtime.wording import amount


@pytest.fixture(scope="module")
def log(click_table):
    log = pd.DataFrame(click_table(3000, 1))
    return log.assign(old=(0.2 + 0.1 * (log.price > 25)).round(2))


def holds(name, number):
    """Whether a number is in a range, by its name as a person would read it."""
    name = name.replace(",", "")
    if found := re.fullmatch(r"(\S+) or (more|less)", name):
        return (operator.ge if found[2] == "more" else operator.le)(number, float(found[1]))
    if found := re.fullmatch(r"(over|under) (\S+)", name):
        return (operator.gt if found[1] == "over" else operator.lt)(number, float(found[2]))
    if found := re.fullmatch(r"(over )?(\S+) to (under )?(\S+)", name):
        low, high = float(found[2]), float(found[4])
        return (low < number or (low == number and not found[1])) and (
            number < high or (number == high and not found[3])
        )
    return np.isnan(number) if name == "(missing)" else name == "any" or number == float(name)


@given(
    arrays(float, st.integers(0, 60), elements=st.integers(-50, 5000) | st.sampled_from([np.nan, np.inf, 0])),
    st.sampled_from([1, 100, 10**7]),
    st.integers(1, 12),
)
def test_each_number_is_in_the_one_range_that_names_it(numbers, scale, count):
    ranges = Ranges.equal(numbers := numbers / scale, count)
    for number, place in zip(numbers, ranges.places(numbers), strict=True):
        names = ranges.names()
        assert [
            name for name in names if holds(name, number) and not (name == "any" and np.isnan(number))
        ] == [names[place]]


def test_numbers_are_binned_at_round_values(small_model, log):
    found = small_model.evaluate(log, by="price:5")["by"]["price"]
    assert found["binned"] and len(found["slices"]) == 5
    for part in found["slices"]:
        rows = log[[holds(part["value"], price) for price in log.price]]
        assert "." not in part["value"] and 300 < len(rows) < 900
        assert (part["rows"], part["ne"]) == (len(rows), pytest.approx(small_model.evaluate(rows)["ne"]))
        wilson = binomtest(rows.click.sum(), len(rows)).proportion_ci(method="wilson")
        assert part["actual_interval"] == pytest.approx(tuple(wilson), abs=5e-4)
        assert part["ne_interval"] == pytest.approx(small_model.evaluate(rows)["ne_interval"])


def test_ids_are_listed_and_small_segments_are_marked(small_model, log):
    log = log.assign(
        **{"shop_id": np.arange(len(log)) ** 0.5 // 1, "a:2": log.site, "age": np.arange(len(log)) % 70}
    )
    found = small_model.evaluate(log, by=["shop_id:60", "site:2", "a:2", "age", "banner"])["by"]
    assert [len(found[name]["slices"]) for name in ("site", "a:2", "age")] == [3, 5, 10]
    assert [part["value"] for part in found["banner"]["slices"]] == ["1005", "1006", "1007"]
    common, *_, rare = found["shop_id"]["slices"]
    assert (common["value"], rare["rows"], rare["small"], "small" in common) == ("53", 1, True, False)
    assert "ne_interval" in common and "ne_interval" not in rare
    with pytest.raises(gbdtlr.GbdtlrError, match="from 1 to 1,000 segments"):
        small_model.evaluate(log, by="site:0")


def test_a_column_of_endless_values_takes_bounded_memory():
    def block(number):
        keys = np.append(np.arange(30_000) + 30_000 * number + 1, np.zeros(100)).astype(np.uint64)
        return Census.of(Marks(keys, None, lambda at: list(map(str, keys[at]))), np.ones(len(keys)))

    summed = functools.reduce(operator.add, map(block, range(5)))
    assert len(summed.keys) == len(summed.labels) == TRACKED
    assert summed.cut(1).names == ["0", None] and not summed.exact


def test_a_logged_score_is_compared_row_by_row(small_model, log):
    found, ours = small_model.evaluate(log, baseline="OLD", by="site"), small_model.predict(log)
    old = found["models"]["old"]
    assert list(found["models"]) == ["GBDT+LR", "LR alone", "trees alone", "old", "average"]
    assert (old["log_loss"], old["auc"]) == pytest.approx(
        (sk.log_loss(log.click, log.old), sk.roc_auc_score(log.click, log.old))
    )
    assert 0 < old["gain_interval"][0] < 1 - found["log_loss"] / old["log_loss"] < old["gain_interval"][1]
    for part in found["by"]["site"]["slices"]:
        at = log.site == part["value"]
        losses = [sk.log_loss(log.click[at], scores[at]) for scores in (ours, log.old)]
        assert part["gain"] == pytest.approx(1 - losses[0] / losses[1])
        assert part["baseline"] == pytest.approx(part["ne"] * losses[1] / losses[0])
    same = small_model.evaluate(log.assign(average=ours), baseline="average")["models"]["average (logged)"]
    assert same["gain_interval"] == pytest.approx((0, 0), abs=1e-7)


@pytest.mark.parametrize("value", [None, 1.5, "high"])
def test_a_logged_score_must_be_a_probability(small_model, log, value):
    with pytest.raises(gbdtlr.GbdtlrError, match=r"row 8.*'old'.*from 0 to 1"):
        small_model.evaluate(
            log.assign(old=log.old.astype(str).mask(log.index == 7, value and str(value))), baseline="old"
        )


def test_a_down_sampled_log_is_explained(log, cli, tmp_path, recwarn):
    log = log.drop(columns="old").assign(time=1_700_000_000 + 100 * log.index)
    thin = log[(log.click == 1) | (log.index % 5 == 0)]
    model = gbdtlr.train(thin[:600], "click", time="time", negatives_kept=0.2, trees=3, threads=1)
    model.save(tmp_path / "model")
    thin[600:].to_csv(tmp_path / "thin.csv", index=False)
    assert "looks down-sampled" in (err := cli("evaluate", tmp_path / "model", tmp_path / "thin.csv").err)
    assert "--negatives-kept 0.2." in err
    mended = model.evaluate(thin[600:], negatives_kept=0.2)
    assert not mended["notes"] and not model.evaluate(log)["notes"]
    assert model.backtest(thin[600:])["models"]["left frozen"]["ne"] == pytest.approx(mended["ne"])
    with pytest.warns(gbdtlr.GbdtlrWarning, match="looks like whole traffic"):
        model.evaluate(log, negatives_kept=0.2)


def test_amounts_have_no_exponent():
    assert list(map(amount, (1234567.8, 0.0000123456, 1992, 0))) == [
        "1,234,568",
        "0.000012346",
        "1,992.0",
        "0",
    ]

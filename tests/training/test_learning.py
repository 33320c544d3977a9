"""What the default pipeline must learn, and what it must not."""

import lightgbm
import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import gbdtlr
from gbdtlr.features.store import LABELS, WEIGHT


def clicks(rng, logits):
    return (rng.logistic(size=len(logits)) < logits).astype(int)


def ad_log(rows, seed=0, base=-1.5):
    """Integer-coded ids, a count, and an effect that only the pair of site and ad shows."""
    world, rng = np.random.default_rng(99), np.random.default_rng(seed)
    site, ad, user = rng.integers(30, size=rows), rng.integers(30, size=rows), rng.integers(400, size=rows)
    views = rng.geometric(0.05, rows)
    logits = (
        base
        + world.normal(size=(30, 30))[site, ad]
        + world.normal(0, 0.6, 400)[user]
        + 0.4 * np.log(views / 14)
    )
    return pd.DataFrame({"site": site, "ad": ad, "user": user, "views": views, "click": clicks(rng, logits)})


@pytest.fixture(scope="module")
def logs():
    return ad_log(20_000), ad_log(20_000, seed=1)


@pytest.fixture(scope="module")
def fitted(logs):
    return gbdtlr.train(logs[0], "click")


def test_it_finds_the_cross_and_beats_lightgbm(logs, fitted):
    train, test = logs
    assert set(fitted._fitted.field_columns(fitted._fitted.plan.crosses[0])) == {"site", "ad"}
    data = lightgbm.Dataset(
        train.drop(columns="click"), train.click, categorical_feature=["site", "ad", "user"]
    )
    peer = lightgbm.train({"objective": "binary", "verbosity": -1, "num_threads": 1}, data)
    found = fitted.evaluate(test)
    assert found["log_loss"] < 0.98 * log_loss(test.click, peer.predict(test.drop(columns="click")))
    assert found["calibration"] == pytest.approx(1, abs=0.04)
    assert fitted._fitted.summary.convergence.converged
    assert np.diff(fitted._fitted.head.forest.leaf_offsets).max() <= 64  # or scoring would walk the trees


def test_the_printed_figure_foretells_the_test_figure(logs, fitted):
    printed, tested = fitted.validation, fitted.evaluate(logs[1])
    low, high = printed["ne_interval"]
    assert low < printed["ne"] < high < low + 0.1
    skill = [found["ne"] / found["models"]["average"]["ne"] for found in (printed, tested)]
    assert skill[0] == pytest.approx(skill[1], abs=0.03)


def test_the_model_has_learned_from_every_row(logs, fitted):
    assert fitted._fitted.store.entries["counts"][:, WEIGHT].max() == len(logs[0])
    assert fitted._fitted.store.entries["counts"][:, LABELS].max() == logs[0].click.sum()


def test_a_log_sorted_by_label_does_as_well(logs, fitted):
    by_label = gbdtlr.train(logs[0].sort_values("click"), "click")
    assert by_label.evaluate(logs[1])["ne"] == pytest.approx(fitted.evaluate(logs[1])["ne"], abs=0.005)


@pytest.mark.parametrize("ids", [10**12, 5000, 50])
@pytest.mark.parametrize("time", [None, "second"])
def test_shuffled_labels_teach_nothing(ids, time):
    rng = np.random.default_rng(3)
    columns = {name: [f"u{value:x}" for value in rng.integers(ids, size=24_000)] for name in "abc"}
    log = pd.DataFrame(columns | {"second": np.arange(24_000) // 7, "click": rng.random(24_000) < 0.3})
    model = gbdtlr.train(log[:12_000], "click", time=time, keep=list("abc"))
    assert model.validation["ne"] == pytest.approx(1, abs=0.03)
    assert model.validation["ne"] / model.validation["models"]["average"]["ne"] == pytest.approx(1, abs=0.004)
    tested = model.evaluate(log[12_000:])
    assert tested["ne"] / tested["models"]["average"]["ne"] == pytest.approx(1, abs=0.004)


def test_a_pair_that_recurs_is_noticed():
    """Clicked pairs are habits, and the others are drawn at random, as in logs with sampled negatives."""
    rng = np.random.default_rng(0)
    habits = rng.integers(1000, size=(3000, 2))
    pairs = np.concatenate([habits[rng.integers(3000, size=8000)], rng.integers(1000, size=(16_000, 2))])
    log = pd.DataFrame({"user": pairs[:, 0], "item": pairs[:, 1], "click": np.arange(24_000) < 8000}).sample(
        frac=1, random_state=0
    )
    assert gbdtlr.train(log[:20_000], "click").evaluate(log[20_000:])["ne"] < 0.35


def test_two_hundred_clicks_in_a_hundred_thousand_rows():
    train, test = ad_log(100_000, base=-7.1), ad_log(300_000, seed=1, base=-7.1)
    assert 170 < train.click.sum() < 230
    found = gbdtlr.train(train, "click").evaluate(test)
    assert found["log_loss"] < found["models"]["average"]["log_loss"]
    # So few clicks fix the rate only to about 14%, so the model is held to its training rate.
    assert found["calibration"] == pytest.approx(found["models"]["average"]["calibration"], rel=0.12)


@pytest.mark.parametrize(("rows", "bound"), [(300, 0.9), (6000, 0.74)])
def test_purely_numeric_rows(rows, bound):
    rng = np.random.default_rng(0)
    x = rng.normal(size=(rows + 5000, 8))
    log = pd.DataFrame(x).assign(
        click=clicks(rng, 1.5 * x[:, 0] + 1.5 * x[:, 1] * (x[:, 2] > 0) - np.abs(x[:, 3]))
    )
    assert gbdtlr.train(log[:rows], "click").evaluate(log[rows:])["ne"] < bound


def test_down_sampling_is_corrected_once_by_either_means():
    full, test = ad_log(80_000, base=-3.5), ad_log(80_000, seed=1, base=-3.5)
    kept = full[(full.click == 1) | (np.random.default_rng(0).random(len(full)) < 0.1)]
    plain, corrected = gbdtlr.train(kept, "click"), gbdtlr.train(kept, "click", negatives_kept=0.1)
    p = plain.predict(test)
    np.testing.assert_allclose(corrected.predict(test), p / (p + (1 - p) / 0.1))
    weighted = gbdtlr.train(kept.assign(w=np.where(kept.click, 1, 10)), "click", weight="w")
    for model in (corrected, weighted):
        assert model.evaluate(test)["calibration"] == pytest.approx(1, abs=0.07)
        assert model.validation["calibration"] == pytest.approx(1, abs=0.15)
    assert weighted.evaluate(test)["ne"] < corrected.evaluate(test)["ne"] + 0.02


def test_weights_count_only_in_proportion_and_zero_removes_a_row(logs, fitted):
    train, test = logs
    ignored = test.assign(click=1 - test.click, w=0)
    model = gbdtlr.train(pd.concat([train.assign(w=128), ignored]), "click", weight="w")
    assert np.abs(model.predict(test) - fitted.predict(test)).mean() < 0.01


def test_time_orders_an_unsorted_log_and_gives_the_hour():
    rng = np.random.default_rng(0)
    seconds = 1_700_006_400 + rng.permutation(20_000) * 60
    log = ad_log(20_000).assign(when=pd.to_datetime(seconds, unit="s").astype(str))
    log["click"] = clicks(rng, np.where(seconds // 3600 % 24 < 6, 1.0, -2.0))
    model = gbdtlr.train(log, "click", time="when")
    assert model.roles["when"] == "time"
    assert model.roles["when (hour of day)"] == model.roles["when (weekday)"] == "number and category"
    assert "latest" in model.validation["method"]
    row = log.iloc[0].to_dict()
    assert (
        model.predict_one(row | {"when": "2024-03-01 03:00"})
        > 0.6
        > 0.2
        > model.predict_one(row | {"when": "2024-03-01 15:00"})
    )
    in_order = gbdtlr.train(log.sort_values("when"), "click", time="when")
    np.testing.assert_array_equal(in_order.predict(log), model.predict(log))


def test_regression_on_wide_ids_is_no_worse_than_lightgbm():
    world, rng = np.random.default_rng(1), np.random.default_rng(2)
    user, video = (rng.zipf(1.2, 40_000) % size for size in (5000, 2000))
    length = rng.uniform(10, 300, 40_000)
    taste = world.normal(0, 0.4, 5000)[user] + world.normal(0, 0.4, 2000)[video]
    watched = np.sqrt(length) * 5 * np.exp(taste) + rng.normal(0, 15, 40_000)
    x = pd.DataFrame({"user": user, "video": video, "length": length})
    data = lightgbm.Dataset(x[:30_000], watched[:30_000], categorical_feature=["user", "video"])
    peer = lightgbm.train({"objective": "regression", "verbosity": -1, "num_threads": 1}, data)
    ours = gbdtlr.GBDTLRRegressor().fit(x[:30_000], watched[:30_000])
    errors = [np.sqrt(np.mean((model.predict(x[30_000:]) - watched[30_000:]) ** 2)) for model in (ours, peer)]
    assert errors[0] <= errors[1]

"""Logs whose rows are copies, counts or groups give the model, and the figures, of the plain rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbdtlr

pytestmark = pytest.mark.filterwarnings("ignore::gbdtlr.GbdtlrWarning")


def loss(model, fresh):
    return model.evaluate(fresh)["log_loss"]


def mean_loss(log, fresh, **options):
    return np.mean([loss(gbdtlr.train(log, "click", seed=seed, **options), fresh) for seed in range(2)])


def assert_honest(model, fresh, slack=0.02):
    """The printed interval reaches the fresh rows', and the model is no worse than the average."""
    printed, found = model.validation, model.evaluate(fresh)
    assert printed["ne_interval"][0] - slack < found["ne_interval"][1]
    assert printed["ne_interval"][1] + slack > found["ne_interval"][0]
    assert found["ne"] < found["models"]["average"]["ne"] + 0.002


def as_counts(log):
    return log.groupby(list(log.columns), as_index=False).size().rename(columns={"size": "n"})


def as_trials(log):
    inputs = [name for name in log.columns if name != "click"]
    return log.groupby(inputs, as_index=False).agg(click=("click", "sum"), n=("click", "size"))


@pytest.mark.parametrize("narrow", [False, True])
@pytest.mark.parametrize("resampled", [False, True])
def test_copied_clicks_give_what_a_weight_gives(traffic, narrow, resampled):
    log, fresh = traffic(8000, narrow=narrow), traffic(20_000, 1, narrow)
    clicks, others = log[log.click == 1], log[log.click == 0]
    extra = clicks.sample(len(others) - len(clicks), replace=True, random_state=0) if resampled else None
    copied = pd.concat([log, extra] if resampled else [log, clicks, clicks, clicks])
    factor = copied.click.sum() / len(clicks)
    weighted, fresh = (part.assign(w=np.where(part.click, factor, 1)) for part in (log, fresh))
    model, twin = gbdtlr.train(copied, "click"), gbdtlr.train(weighted, "click", weight="w")
    losses = [
        np.average(-np.log(np.where(fresh.click, p, 1 - p)), weights=fresh.w)
        for p in (model.predict(fresh), twin.predict(fresh))
    ]
    assert losses[0] == pytest.approx(losses[1], rel=0.02)
    assert model.validation["log_loss"] == pytest.approx(losses[0], rel=0.08)


def test_rows_logged_twice_give_an_honest_figure(traffic):
    log = traffic(10_000)
    with pytest.warns(gbdtlr.GbdtlrWarning, match="3,000 rows are copies.*independent=True"):
        model = gbdtlr.train(pd.concat([log, log.sample(3000, random_state=0)]), "click")
    assert_honest(model, traffic(20_000, 1))


@pytest.mark.parametrize("narrow", [False, True])
def test_independent_rows_are_left_alone(traffic, narrow):
    log = traffic(6000, narrow=narrow)
    scores = [gbdtlr.train(log, "click", independent=told).predict(log) for told in (False, True)]
    np.testing.assert_array_equal(*scores)


def test_the_same_file_twice_is_refused(traffic, tmp_path):
    paths = [tmp_path / "day1.csv", tmp_path / "day1.csv.gz"]
    for path in paths:
        traffic(2000).to_csv(path, index=False)
    with pytest.raises(gbdtlr.GbdtlrError, match=r"day1\.csv and .*day1\.csv\.gz hold the same rows.*force"):
        gbdtlr.train(paths, "click")
    with pytest.raises(gbdtlr.GbdtlrError, match="listed twice"):
        gbdtlr.train([paths[0]] * 2, "click")
    assert_honest(gbdtlr.train(paths, "click", force=True), traffic(20_000, 1))


@pytest.mark.parametrize("columns", [["ad", "site", "position"], ["user", "ad", "site", "position"]])
@pytest.mark.parametrize("narrow", [False, True])
def test_counts_give_what_their_raw_rows_give(traffic, columns, narrow):
    log, fresh = (traffic(40_000, seed, narrow)[[*columns, "click"]] for seed in (0, 1))
    raw = mean_loss(log, fresh)
    assert mean_loss(as_counts(log), fresh, weight="n") == pytest.approx(raw, rel=0.005)
    assert mean_loss(as_trials(log), fresh, trials="n") == pytest.approx(raw, rel=0.005)


def test_counts_of_billions_are_learned_without_being_spelt_out(traffic):
    cells = as_trials(traffic(200_000, narrow=True)[["ad", "site", "click"]])
    rates = cells.click / cells.n
    model = gbdtlr.train(cells.assign(click=cells.click * 10**6, n=cells.n * 10**6), "click", trials="n")
    np.testing.assert_allclose(model.predict(cells), rates, rtol=0.05)


def test_trials_are_measured_and_updated_as_their_raw_rows_are(traffic, cli, tmp_path):
    old, new = (traffic(20_000, seed, narrow=True) for seed in (0, 1))
    for name, log in (("old.csv", old), ("new.csv", new)):
        as_trials(log).to_csv(tmp_path / name, index=False)
    options = ["--label", "click", "--trials", "n", "--test", tmp_path / "new.csv", "--by", "site"]
    assert "Measured on 20,000 rows" in cli("train", tmp_path / "old.csv", *options, "-o", tmp_path / "m").out
    model = gbdtlr.load(tmp_path / "m")
    counted, raw = (model.evaluate(log, by="site") for log in (as_trials(new), new))
    for key in ("rows", "ne", "ne_interval", "auc", "calibration"):
        assert counted[key] == pytest.approx(raw[key])
    for left, right in zip(counted["by"]["site"], raw["by"]["site"], strict=True):
        assert left == pytest.approx(right)
    assert model.update(as_trials(new)).validation["rows"] == 20_000


@pytest.mark.parametrize(
    ("clicks", "trials", "message"), [(5, 3, "more than the row's 'n'"), (0.5, 3, "whole"), (0, -1, "whole")]
)
def test_impossible_counts_are_refused(traffic, clicks, trials, message):
    log = as_trials(traffic(2000, narrow=True)).astype({"click": float})
    log.loc[7, ["click", "n"]] = clicks, trials
    with pytest.raises(gbdtlr.GbdtlrError, match=f"row 8.*{message}"):
        gbdtlr.train(log, "click", trials="n")


@pytest.mark.parametrize("narrow", [False, True])
def test_an_importance_weight_is_one_observation(traffic, narrow):
    log = traffic(60_000, narrow=narrow, base=-3.5)
    kept = log[(log.click == 1) | (np.arange(len(log)) % 10 == 0)]
    model = gbdtlr.train(kept.assign(w=np.where(kept.click, 1, 10)), "click", weight="w")
    assert model.roles["w"] == "weight"
    assert model.validation["rows"] < 0.2 * len(kept)
    assert_honest(model, traffic(60_000, 1, narrow, base=-3.5))


@pytest.mark.parametrize("seconds", [None, 86400, 3600])
def test_a_page_views_id_is_recognised_as_a_group(page_views, seconds):
    log, fresh = page_views(3000), page_views(3000, 1)
    if seconds:
        for at, part in enumerate((log, fresh)):
            part["when"] = (
                1_700_000_000 + (np.arange(len(part)) // 5 * 200 + at * 600_000) // seconds * seconds
            )
    model = gbdtlr.train(log, "click", time=seconds and "when")
    assert model.roles["token"] == "group"
    assert_honest(model, fresh)
    assert model.update(fresh).validation["ne"] == pytest.approx(model.evaluate(fresh)["ne"], abs=0.02)


def test_a_named_group_keeps_its_rows_from_teaching_each_other(page_views):
    log, fresh = (part.assign(moment=part.token + "x") for part in (page_views(2000), page_views(3000, 1)))
    model = gbdtlr.train(log, "click", group="token", independent=True)
    assert model.roles["token"] == "group"
    assert_honest(model, fresh.drop(columns="token"))


@pytest.mark.parametrize("label", [0, 1])
def test_one_huge_weight_does_not_ruin_the_model(traffic, label):
    log = traffic(20_000).assign(w=1.0)
    log.loc[log.index[log.click == label][9], "w"] = 1e6
    with pytest.warns(gbdtlr.GbdtlrWarning, match="would outweigh"):
        found = gbdtlr.train(log, "click", weight="w").evaluate(traffic(20_000, 1))
    assert found["ne"] < 0.97 * found["models"]["average"]["ne"]
    assert found["calibration"] == pytest.approx(1, abs=0.12)


@settings(max_examples=12)
@given(
    seed=st.integers(0, 1000),
    shape=st.sampled_from(["wide", "narrow", "views"]),
    twice=st.sampled_from([0, 0.1, 0.5, 1]),
    form=st.sampled_from(["rows", "counts", "trials", "weights"]),
    days=st.sampled_from([0, 3, 40]),
)
def test_the_printed_figure_holds_on_fresh_rows(traffic, page_views, seed, shape, twice, form, days):
    def make(seed, first_day):
        log = page_views(1200, seed) if shape == "views" else traffic(6000, seed, shape == "narrow")
        return log.assign(day=first_day + np.arange(len(log)) // 5 * days // 1200) if days else log

    log, fresh, options = make(seed, 0), make(seed + 1, days), {"time": "day" if days else None}
    if form in ("rows", "weights"):
        log = pd.concat([log, log.sample(frac=twice, random_state=seed)])
    if form == "weights":
        log, options["weight"] = log.assign(n=1 + log.position % 3), "n"
    elif form == "counts":
        log, options["weight"] = as_counts(log), "n"
    elif form == "trials":
        log, options["trials"] = as_trials(log), "n"
    assert_honest(gbdtlr.train(log, "click", seed=seed, **options), fresh, slack=0.03)

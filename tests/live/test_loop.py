"""A live model uses what was known at each moment, and nothing else."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbdtlr
from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import BINNING, FEATURE, Plan, make_fields
from gbdtlr.live.engine import Follower
from gbdtlr.live.state import first_arrays
from gbdtlr.model.live_stage import Pace
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.losses import Loss


@given(
    st.lists(st.tuples(st.integers(0, 20), st.integers(0, 2), st.booleans()), min_size=1, max_size=30),
    st.integers(0, 4),
)
def test_features_are_those_of_a_plain_loop(events, delay):
    events.sort(key=lambda event: event[0])
    time, key, label = np.array(events, float).T.copy()
    plan = Plan(np.zeros(0, BINNING), make_fields([()], 0.1), np.zeros(0, FEATURE), 0.0)
    arrays = first_arrays(plan.priors, 0, 1) | {"tracks": make_fields([(0,)], 1), "features": plan.features}
    rows = Rows.of(key.astype(np.uint64)[:, None], np.zeros((len(key), 0), "f4"))._replace(
        time=time, label=label
    )
    follower = Follower(plan, Objective(Loss.LOG, 0.5), Pace(delay, 99, (2, 5, 9)), arrays)
    for at, found in enumerate(follower.features(rows, rows.numbers)[0]):
        seen = (key == key[at]) & (time < time[at])
        ages, known = time[at] - time[seen], label[seen & (time + delay <= time[at])]
        expected = [
            *(ages[[-1, 0]] if len(ages) else [np.nan] * 2),
            len(ages),
            *([known[-1], known.mean()] if len(known) else [np.nan] * 2),
        ]
        np.testing.assert_allclose(
            found[[0, 1, 2, 4, 6, 9]], [*expected, (0.5 ** (ages / 2)).sum()], rtol=1e-5
        )


@given(st.integers(0, 1499), st.integers(0, 99))
def test_labels_that_were_not_yet_known_change_no_score(feed, live_model, at, seed):
    log = feed[1][:1500]
    log = log.assign(time=log.time + 86400 * (log.index >= at - 6) * (seed % 2))  # perhaps just after a pause
    unknown = log.time + 60 > log.time[at]
    changed = log.assign(
        click=log.click.mask(unknown, np.random.default_rng(seed).integers(2, size=len(log)))
    )
    before, after = (live_model.backtest(own)["scores"] for own in (log, changed))
    np.testing.assert_array_equal(before[log.time <= log.time[at]], after[log.time <= log.time[at]])
    assert at > 1300 or not np.array_equal(before, after)


def test_it_finds_what_to_follow_and_beats_the_frozen_model(feed, live_model):
    assert {frozenset(["story"]), frozenset(["reader", "story"])} <= set(
        map(frozenset, live_model.explain().tracks)
    )
    found = live_model.backtest(feed[1])
    assert found["ne"] < 0.88 * found["models"]["left frozen"]["ne"] and abs(found["calibration"] - 1) < 0.04
    assert live_model.validation["live"]["ne"] == pytest.approx(found["ne"], abs=0.06)


def test_plain_predict_is_that_of_a_model_that_is_not_live(feed, live_model):
    with pytest.warns(gbdtlr.GbdtlrWarning, match="live="):
        frozen = gbdtlr.train(feed[0], "click", time="time")
    np.testing.assert_array_equal(live_model.predict(feed[1]), frozen.predict(feed[1]))
    with pytest.raises(gbdtlr.GbdtlrError, match="not a live model"):
        frozen.live()


@pytest.mark.parametrize("most_keys", [3_000_000, 900])
def test_live_and_backtest_agree_across_a_snapshot(feed, live_model, play, tmp_path, monkeypatch, most_keys):
    monkeypatch.setattr("gbdtlr.live.state.MAX_KEYS", most_keys)
    log, live = feed[1], live_model.live()
    first = play(live, log[:3001].assign(click=log.click[:3001].mask(log.index[:3001] == 3000, 0)))
    live.snapshot().save(tmp_path / "snapshot")
    later = gbdtlr.load(tmp_path / "snapshot").live()
    assert later.click(3000)
    expected = live_model.backtest(log.assign(click=log.click.mask(log.index == 3000, 1)))["scores"]
    np.testing.assert_allclose([*first, *play(later, log[3001:])], expected, rtol=1e-9)
    assert len(later.snapshot()._fitted.live.arrays["recency"]) < most_keys + 10


def test_scoring_without_an_id_shows_nothing(feed, live_model, play):
    log, live, scores = feed[1][:600], live_model.live(), []
    for at, row in enumerate(log.to_dict("records")):
        live.predict_one(row | {"story": f"new{at}", "tags": ["x"] * 3})
        scores += [live.predict_one(row), *play(live, log[at : at + 1])]
    np.testing.assert_allclose(scores, live_model.backtest(log)["scores"].repeat(2), rtol=1e-9)


def test_clicks_count_once_and_only_while_open(feed, live_model):
    live, row = live_model.live(), feed[1].iloc[0].to_dict()
    live.predict_one(row, id=7)
    with pytest.raises(gbdtlr.GbdtlrError, match="already open"):
        live.predict_one(row, id="7")
    assert live.click("7") and live.click(7.0) and not live.click(8)
    live.predict_one(row | {"time": row["time"] + 60}, id=8)
    assert not live.click(7)
    for time, message in ((None, "no time in 'time'"), ("soon", "not a time")):
        with pytest.raises(gbdtlr.GbdtlrError, match=message):
            live.predict_one(row | {"time": time})


def test_a_pause_of_a_day_does_no_lasting_harm(feed, live_model):
    log = feed[1]
    paused = log.assign(time=log.time + 86400 * (log.index >= 1500))
    usual, found = (pd.Series(live_model.backtest(own)["scores"])[2100:] for own in (log, paused))
    losses = [-np.log(scores.where(log.click == 1, 1 - scores)).mean() for scores in (usual, found)]
    assert losses[1] < 1.01 * losses[0]


def test_one_row_dated_next_year_closes_no_window(feed, live_model, play):
    log, live = feed[1][:900], live_model.live()
    first = play(live, log[:300])
    live.predict_one(log.iloc[299].to_dict() | {"time": log.time[299] + 3e7})
    np.testing.assert_allclose(
        [*first, *play(live, log[300:])], live_model.backtest(log)["scores"], rtol=1e-9
    )


def test_an_update_carries_the_loop_on(feed, live_model):
    later = live_model.update(feed[1][:3000], force=True).backtest(feed[1][3000:])["scores"]
    assert np.abs(later - live_model.backtest(feed[1])["scores"][3000:]).mean() < 0.005


def test_a_regression_can_be_live(feed):
    train, test = (part.assign(click=3.0 * part.click) for part in feed)
    model = gbdtlr.train(train, "click", time="time", live="0s", task="regression")
    found, live = model.backtest(test), model.live()
    assert found["rmse"] < 0.95 * found["models"]["left frozen"]["rmse"]
    for at, row in enumerate(test[:200].to_dict("records")):
        assert live.predict_one(row, id=at) == pytest.approx(found["scores"][at], rel=1e-9)
        live.click(at, row["click"]) if row["click"] else None


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": None}, "needs time="),
        ({"live": "soon"}, "such as 0s"),
        ({"live": 60}, "such as 0s"),
        ({"live": "2d"}, "twice the delay"),
        ({"negatives_kept": 0.5}, "every impression"),
    ],
)
def test_what_cannot_be_live_is_refused(feed, options, message):
    with pytest.raises(gbdtlr.GbdtlrError, match=message):
        gbdtlr.train(feed[0], "click", **{"time": "time", "live": "1m"} | options)

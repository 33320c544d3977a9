"""`backtest`, as users run it."""

import json

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import log_loss

import gbdtlr

pytestmark = pytest.mark.filterwarnings("ignore::gbdtlr.GbdtlrWarning")


def test_the_command_gives_figures_scores_and_a_report(feed, live_model, cli, tmp_path):
    log = feed[1].sample(frac=1, random_state=0)
    log[:2000].to_parquet(tmp_path / "a.parquet")
    log[2000:].to_parquet(tmp_path / "b.parquet")
    live_model.save(tmp_path / "model")
    command = "backtest", tmp_path / "model", tmp_path / "*.parquet"
    found = json.loads(
        cli(*command, "-o", tmp_path / "scores.csv", "--report", tmp_path / "page.html", "--json").out
    )
    scores = pd.read_csv(tmp_path / "scores.csv").click
    assert found["log_loss"] == pytest.approx(log_loss(log.click, scores))
    assert np.abs(scores - live_model.backtest(feed[1])["scores"][log.index]).mean() < 0.005
    assert found["models"]["left frozen"]["ne"] == pytest.approx(live_model.evaluate(log)["ne"])
    periods = pd.DataFrame(found["over_time"])
    assert np.average(periods.frozen, weights=periods.rows) == pytest.approx(
        found["models"]["left frozen"]["ne"]
    )
    assert "left frozen" in cli(*command).out and "itself left frozen" in (tmp_path / "page.html").read_text()


def test_a_model_that_is_not_live_is_updated_each_period(feed):
    model, log = gbdtlr.train(feed[0], "click", time="time"), feed[1]
    found, period = model.backtest(log, every="30m"), log.time // 1800
    first, second = (period == period[0] + at for at in (0, 1))
    np.testing.assert_array_equal(found["scores"][first], model.predict(log[first]))
    updated = model.update(log[first], force=True).predict(log[second])
    np.testing.assert_allclose(found["scores"][second], updated, atol=0.02)
    assert found["ne"] < found["models"]["left frozen"]["ne"]
    with pytest.raises(gbdtlr.GbdtlrError, match="2,000 updates"):
        model.backtest(log, every="1s")


def test_what_cannot_be_replayed_is_refused(feed, live_model, small_model, small_log):
    for model, log, options, message in (
        (live_model, feed[0], {}, "know their future"),
        (live_model, feed[1], {"every": "1h"}, "row by row"),
        (live_model, feed[1].assign(time=feed[1].time.mask(feed[1].index == 4)), {}, "row 5.*needs a time"),
        (small_model, small_log, {}, "without time="),
    ):
        with pytest.raises(gbdtlr.GbdtlrError, match=message):
            model.backtest(log, **options)


def test_weights_forget_slowly_only_where_nothing_changes():
    random, rows = np.random.default_rng(0), 20_000
    values = random.integers(8, size=(rows, 12))
    odds = random.normal(0, 0.4, (8, 12))[values, np.arange(12)].sum(axis=1)
    log = (
        pd.DataFrame(values).add_prefix("c").assign(click=random.logistic(size=rows) < odds, step=range(rows))
    )
    steady = gbdtlr.train(log, "click", time="step", time_format="order", live=0, trees=5)._fitted
    assert steady.live.pace.forgetting < 1e-3
    assert steady.live.validation.as_dict()["ne"] < 1.005 * steady.summary.validation.as_dict()["ne"]
    swung = log.assign(click=random.logistic(size=rows) < odds * np.sin(log.step / 300))
    assert (
        gbdtlr.train(
            swung, "click", time="step", time_format="order", live=0, trees=5
        )._fitted.live.pace.forgetting
        == 1e-3
    )

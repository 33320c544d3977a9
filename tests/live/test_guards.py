"""A broken click feed or clock does the model no lasting harm."""

import numpy as np
import pytest

import gbdtlr


@pytest.mark.parametrize("label", [0, 1])
def test_a_feed_that_stops_or_floods_does_not_bend_the_scores(feed, live_model, label):
    """After an hour with no labels, all nine stories are unknown. Their luck evens out only over several cuts."""
    log, ratios = feed[1], []
    usual = live_model.backtest(log)["scores"]
    for stop in range(2400, 5400, 600):
        broken = log.assign(click=log.click.mask((log.index >= stop - 1800) & (log.index < stop), label))
        after = slice(stop, stop + 600)
        ratios.append(live_model.backtest(broken)["scores"][after].sum() / usual[after].sum())
    assert np.mean(ratios) == pytest.approx(1, abs=0.1)
    assert ratios == pytest.approx([1] * 5, abs=0.25)


def test_a_sound_feed_is_all_learned(feed, live_model, play):
    live = live_model.live()
    play(live, feed[1])
    live._session.book.collect()
    assert (live._session.book._closed["weight"] > 0).mean() > 0.99


def test_a_clock_that_was_fooled_comes_back(feed, live_model, play):
    log, live = feed[1][:2400], live_model.live()
    play(live, log[:600])
    play(live, log[600:630].assign(time=log.time + 3e7))
    scores = play(live, log[630:])
    row = log.iloc[-1].to_dict()
    live.predict_one(row | {"time": row["time"] + 60})
    assert not live.click(2399)  # so windows close by the true times again
    usual = live_model.backtest(log)["scores"]
    losses = [
        -np.log(np.where(log.click[-900:], own[-900:], 1 - own[-900:])).mean() for own in (usual, scores)
    ]
    assert losses[1] < 1.03 * losses[0]


def test_a_backtest_says_that_learning_paused(feed, live_model):
    with pytest.warns(gbdtlr.GbdtlrWarning, match="Learning was paused for"):
        live_model.backtest(feed[1].assign(click=0 * feed[1].click + (feed[1].index < 900)))


def test_a_wild_amount_is_not_learned(feed):
    train, test = (part.assign(click=3.0 * part.click) for part in (feed[0][-4000:], feed[1][:900]))
    model = gbdtlr.train(train, "click", time="time", live="0s", task="regression", trees=5)
    wild = test.assign(click=test.click.mask(test.index == 30, 1e12))
    usual, found = (model.backtest(own)["scores"] for own in (test, wild))
    assert np.abs(found - usual).mean() < 0.05

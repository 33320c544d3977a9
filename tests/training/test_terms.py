"""`--position` and `--monotone`."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder

import gbdtlr
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.monotone import ordered


def ranked(pages, seed):
    """Pages of eight items, which an earlier ranker has put nearly in order; and each row's true relevance."""
    relevance, random = np.random.default_rng(1).normal(0, 0.8, 300), np.random.default_rng(seed)
    items = random.integers(300, size=(pages, 8))
    items = np.take_along_axis(
        items, np.argsort(random.normal(0, 0.6, items.shape) - relevance[items]), 1
    ).ravel()
    log = pd.DataFrame({"item": [f"i{at}" for at in items], "Slot": np.tile(np.arange(1, 9), pages)})
    odds = relevance[items] - 0.9 * np.log(log.Slot) - 1.3
    log["time"] = 1_750_000_000 + (seed * 10**5 + np.arange(len(log)) // 8) * 10
    return log.assign(click=1 * (odds > random.logistic(size=len(log)))), relevance[items]


@pytest.fixture(scope="module")
def pages():
    return ranked(6000, 0)[0], *ranked(6000, 1)


@pytest.fixture(scope="module")
def placed(pages):
    return gbdtlr.train(pages[0].drop(columns="time"), "click", position="slot")


def test_without_its_position_a_row_is_scored_by_relevance(pages, placed):
    train, test, relevance = pages
    encoder, scores = OneHotEncoder().fit(train[["item", "Slot"]]), placed.predict(test[["item"]])
    oracle = LogisticRegression(max_iter=500).fit(encoder.transform(train[["item", "Slot"]]), train.click)
    theirs = oracle.decision_function(encoder.transform(test[["item"]].assign(Slot=1)))
    assert spearmanr(scores, relevance)[0] >= spearmanr(theirs, relevance)[0]
    assert scores.sum() == pytest.approx(test.click.sum(), rel=0.05)
    assert placed.evaluate(test)["calibration"] == pytest.approx(1, abs=0.05)


def test_position_is_a_term_of_its_own(pages, placed):
    some = pages[1][:300]
    odds = np.array([logit(placed.predict(some.assign(Slot=slot))) for slot in (1, 2, 8, 99, None)])
    np.testing.assert_allclose(np.ptp(odds - odds[0], axis=1), 0, atol=1e-9)
    assert odds[0, 0] > odds[1, 0] > odds[2, 0] == odds[3, 0] and odds[0, 0] > odds[4, 0] > odds[2, 0]
    assert placed.roles["Slot"] == "position"


def test_every_way_in_may_leave_the_position_out(pages, placed, tmp_path, cli):
    some, counts = pages[1][:9], np.zeros(9, np.int64)
    bare, average = some[["item"]].to_dict("records"), placed.predict(some.assign(Slot=None))
    np.testing.assert_array_equal([placed.predict_one(row) for row in bare], average)
    many = placed._fitted.dicts.many
    np.testing.assert_array_equal(many(bare, None, counts), average)
    np.testing.assert_array_equal(many(bare, {"SLOT": 2}, counts), placed.predict(some.assign(Slot=2)))
    mixed = many([bare[0] | {"slot": 1}, *bare[1:]], None, counts)
    np.testing.assert_array_equal(mixed, [placed.predict(some)[0], *average[1:]])
    placed.save(tmp_path / "model")
    some[["item"]].to_csv(tmp_path / "bare.csv", index=False)
    assert cli("predict", tmp_path / "model", tmp_path / "bare.csv", "-o", tmp_path / "out.csv").code == 0
    np.testing.assert_allclose(pd.read_csv(tmp_path / "out.csv").iloc[:, -1], average, rtol=1e-6)
    with pytest.raises(gbdtlr.GbdtlrError, match="Slot"):
        placed.update(pages[1].drop(columns="Slot"))


def test_a_live_model_takes_a_position(pages, play):
    train, test, relevance = pages
    model = gbdtlr.train(train, "click", time="time", position="Slot", live="1m")
    found, live = model.backtest(test), model.live()
    assert (
        found["calibration"] == pytest.approx(1, abs=0.03) and found["ne"] < 1.01 * model.evaluate(test)["ne"]
    )
    np.testing.assert_allclose(play(live, test[:800]), found["scores"][:800], rtol=1e-9)
    bare = test[:3000].drop(columns="Slot").assign(time=test.time[799]).to_dict("records")
    assert spearmanr([live.predict_one(row) for row in bare], relevance[:3000])[0] > 0.8


def priced(rows, seed, amounts=False):
    """The truth is not monotone, so only the constraint can make the score so. Users have tastes, for factors."""
    world, random = np.random.default_rng(3), np.random.default_rng(seed)
    log = pd.DataFrame({name: random.integers(150, size=rows) for name in ("user", "item")})
    log["price"], log["bid"] = random.gamma(2, 5, rows).round(1), random.integers(6, size=rows)
    odds = np.einsum("ij,ij->i", *(world.normal(size=(150, 2))[log[name]] for name in ("user", "item")))
    odds += np.sin(log.price) - 0.1 * log.price * (log.user % 2) + 0.3 * log.bid - (log.bid == 3)
    log["time"], log["price"] = (
        1_750_000_000 + seed * 10**6 + 9 * log.index,
        log.price.mask(log.index % 50 == 0),
    )
    return log.assign(
        click=odds + random.normal(size=rows) if amounts else 1 * (odds > random.logistic(size=rows))
    )


@pytest.fixture(scope="module")
def constrained(play):
    """Ways to score a frame: fresh, updated, regression and live."""
    options, log = {"monotone": "price:down,bid:up", "lightgbm": {"path_smooth": 30}}, priced(15_000, 0)
    fresh = gbdtlr.train(log.drop(columns="time"), "click", **options)
    assert fresh._fitted.pairs and fresh._fitted.head.forest.n_trees
    amounts = gbdtlr.train(priced(5000, 0, True), "click", task="regression", time="time", **options)
    live = gbdtlr.train(log, "click", time="time", live="0s", **options).live()
    play(live, later := priced(3000, 1))

    def score_live(frame):
        return [live.predict_one(row) for row in frame.assign(time=later.time.max()).to_dict("records")]

    return fresh.predict, fresh.update(later, force=True).predict, amounts.predict, score_live


@given(st.integers(0, 160), st.integers(0, 160), st.floats(0, 40) | st.none(), st.integers(0, 5) | st.none())
def test_no_step_goes_against_the_constraint(constrained, user, item, price, bid):
    row = {"user": user, "item": item, "price": price, "bid": bid}
    prices, bids = np.array([-1e9, *np.arange(0, 60, 0.25), 1e30]), np.arange(-1, 8, 0.5)
    for score in constrained:
        falling, rising = (score(pd.DataFrame(row | swept)) for swept in ({"price": prices}, {"bid": bids}))
        assert np.diff(falling).max() <= 0 <= np.diff(rising).min()
        assert falling[0] > falling[-1] and rising[0] < rising[-1]


def test_a_true_constraint_costs_nothing():
    random = np.random.default_rng(0)
    log = pd.DataFrame({"price": random.gamma(2, 5, 30_000), "kind": random.choice(list("abc"), 30_000)})
    chance = expit(0.5 - 0.2 * log.price * (log.kind != "a"))
    x, y = log, random.random(len(log)) < chance
    free, held = (
        gbdtlr.GBDTLRClassifier(monotone=monotone).fit(x[:15_000], y[:15_000]).predict_proba(x[15_000:])[:, 1]
        for monotone in (None, {0: "down"})
    )
    losses = [-np.log(np.where(y[15_000:], scores, 1 - scores)).mean() for scores in (free, held)]
    assert losses[1] < 1.01 * losses[0]


def test_one_missing_value_is_not_taken_for_a_trend(click_table):
    log = pd.DataFrame(click_table()).drop(columns="id")
    log.loc[log.click.idxmax(), "price"] = None
    model = gbdtlr.train(log, "click", monotone="price:up")
    assert model.predict(log.assign(price=np.nan)).mean() == pytest.approx(log.click.mean(), abs=0.1)


def test_trees_that_go_the_wrong_way_are_mended():
    nodes = {"feature": [0, 1], "gain": [0, 0], "left": [1, ~0], "right": [~2, ~1], "missing_left": [0, 0]}
    cuts = {"cut_offsets": [0, 1, 2], "cuts": [0, 0]}
    forest = Forest.of(
        2, base_score=[0], tree_output=[0], leaf_offsets=[0, 3], leaf_values=[5, 1, 3], **nodes, **cuts
    )
    assert ordered(forest, {0: 1}).leaf_values.tolist() == [4, 1, 4]
    assert ordered(forest, {0: -1, 1: -1}).leaf_values.tolist() == [5, 2, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"monotone": "price"}, "price:down"),
        ({"monotone": ["price:up", "price:down"]}, "one way for each"),
        ({"monotone": {"site": "up"}}, "column of numbers"),
        ({"monotone": "prize:up"}, "Did you mean 'price'"),
        ({"monotone": "banner:up", "position": "banner"}, "two roles"),
        ({"position": "banner", "categorical": "banner"}, "two roles"),
        ({"position": "banner", "preset": "classic"}, "only trees"),
        ({"lightgbm": {"mc": [1, 0]}}, "use monotone="),
        ({"lightgbm": {"interaction_constraints": "[0,99]"}}, "goes by feature"),
        ({"lightgbm": {"max_bin": "63 monotone_constraints=1"}}, "takes one value"),
        ({"monotone": "price:up", "lightgbm": {"zero_as_missing": True}}, "cannot hold"),
    ],
)
def test_what_cannot_hold_is_refused(small_log, options, message):
    with pytest.raises(gbdtlr.GbdtlrError, match=message):
        gbdtlr.train(small_log, "click", **options)

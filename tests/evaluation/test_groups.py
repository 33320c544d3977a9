import itertools
import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics as sk

import gbdtlr
from gbdtlr.evaluation import ledger
from gbdtlr.evaluation.groups import group_keys, rank_metrics
from gbdtlr.logs.log import open_log
from gbdtlr.model.measuring import evaluate
from gbdtlr.model.question import Asked
from gbdtlr.runtime.executor import LocalExecutor


def reciprocal_rank(label, scores):
    """The mean over every way to place the clicks among the rows that tie with the best one."""
    best = scores[label > 0].max()
    places = itertools.combinations(range((scores == best).sum()), (label[scores == best] > 0).sum())
    return np.mean([1 / ((scores > best).sum() + chosen[0] + 1) for chosen in places])


def by_scikit_learn(label, scores, weight=None):
    auc = sk.roc_auc_score(label, scores, sample_weight=weight)
    return auc, sk.ndcg_score([label], [scores]), reciprocal_rank(label, scores)


def pages(count, seed=0):
    """Page views of 1 to 8 ads, whose mood makes their clicks alike. `old` is a weaker model's score."""
    random = np.random.default_rng(seed)
    page = np.repeat(np.arange(count), random.integers(1, 9, count))
    ad, price = random.integers(12, size=len(page)), random.gamma(2, 10, len(page)).round(2)
    odds = np.sin(ad) - price / 25 + random.normal(0, 1.5, count)[page]
    return pd.DataFrame(
        {
            "time": 1_700_000_000 + 10**6 * seed + 10 * page,
            "page": [f"p{seed}-{number}" for number in page],
            "ad": [f"a{number}" for number in ad],
            "price": price,
            "old": (1 / (1 + np.exp(0.6 - 0.3 * np.sin(ad)))).round(2),
            "click": 1 * (odds > random.logistic(size=len(page))),
        }
    )


@pytest.fixture(scope="module")
def model():
    return gbdtlr.train(pages(1500), "click", group="page", time="time", ignore="old", trees=5, threads=1)


@pytest.fixture(scope="module")
def log():
    return pages(150, 1).sample(frac=1, random_state=0, ignore_index=True)


def expected(log, scores):
    groups = (group for _, group in log.assign(score=scores).groupby("page") if group.click.nunique() > 1)
    return np.array([by_scikit_learn(group.click.to_numpy(), group.score.to_numpy()) for group in groups])


@given(st.integers(0, 2**32))
def test_each_group_matches_scikit_learn(seed):
    random = np.random.default_rng(seed)
    sizes = [*random.integers(1, 9, 4), 45]
    page = np.repeat(np.arange(len(sizes), dtype=np.uint64), sizes)
    label, weight = 1.0 * (random.random(len(page)) < 0.3), random.integers(0, 4, len(page)) / 2
    scores = random.integers(2 * np.repeat(sizes, sizes) // 3 + 1) / 50  # full of ties
    found = rank_metrics(group_keys(page, np.ones(len(page), bool)), label, weight, scores[None])
    groups = [(page == number) & (weight > 0) for number in range(len(sizes))]
    wanted = [by_scikit_learn(label[at], scores[at], weight[at]) for at in groups if len(set(label[at])) > 1]
    np.testing.assert_allclose(found[:, 0], np.reshape(wanted, (-1, 3)))


def test_a_log_s_figures_are_plain_means_over_its_groups(model, log):
    found, ours, old = (
        model.evaluate(log, baseline="old"),
        *(expected(log, s) for s in (model.predict(log), log.old)),
    )
    assert found["groups"] == {"column": "page", "count": 150, "ranked": len(ours)}
    for at, metric in enumerate(("gauc", "ndcg", "mrr")):
        lead = (ours - old)[:, at]
        assert found[metric] == pytest.approx(ours[:, at].mean())
        assert found["models"]["old"][metric] == pytest.approx(old[:, at].mean())
        low, high = found["models"]["old"][f"{metric}_gain_interval"]
        assert (low + high) / 2 == pytest.approx(lead.mean())
        assert (high - low) / 2 == pytest.approx(1.99 * lead.std(ddof=1) / len(lead) ** 0.5, rel=0.01)
    assert found["models"]["average"]["gauc"] == 0.5
    assert "gauc" not in model.evaluate(log, group="") and "gauc" not in model.evaluate(
        log.drop(columns="page")
    )


def test_groups_that_span_chunks_and_spill_give_the_same_figures(model, log, monkeypatch):
    asked = Asked(by=["ad", "price:3"], baseline="old")
    with LocalExecutor(1) as executor:
        whole = evaluate(model._fitted, open_log(log), executor, asked).as_dict()
    for name, value in (("_PART_ROWS", 128), ("_SAMPLED", 4), ("_CACHED_ROWS", 50)):
        monkeypatch.setattr(ledger, name, value)
    with LocalExecutor(2, memory=0) as executor:
        split = evaluate(model._fitted, open_log(log, chunk_rows=100), executor, asked).as_dict()
    for found in (whole, split):
        found["by"]["price"] = len(found["by"]["price"]["slices"])
    rounded = (
        json.loads(json.dumps(found), parse_float=lambda text: round(float(text), 9))
        for found in (whole, split)
    )
    assert next(rounded) == next(rounded)
    monkeypatch.setattr(ledger, "LARGEST_GROUP", 300)
    with pytest.raises(gbdtlr.GbdtlrError, match=r"over 300 rows.*group=''"):
        model.evaluate(log.assign(page="unknown"))


def test_copies_of_a_group_s_rows_do_not_narrow_the_intervals(model, log):
    once, thrice = (model.evaluate(pd.concat([log] * copies), by="ad", baseline="old") for copies in (1, 3))
    assert thrice["ne_interval"] == pytest.approx(once["ne_interval"])
    assert thrice["models"]["old"]["gain_interval"] == pytest.approx(once["models"]["old"]["gain_interval"])
    for one, other in zip(*(found["by"]["ad"]["slices"] for found in (once, thrice)), strict=True):
        assert one["actual_interval"] == pytest.approx(other["actual_interval"])


def test_intervals_are_as_wide_as_the_spread_between_logs(model):
    log = pages(20_000, 2)
    found = [model.evaluate(part) for _, part in log.groupby(log.time // 2000)]
    for name in ("ne", "gauc", "ndcg", "mrr"):
        width = np.mean([np.ptp(each[f"{name}_interval"]) for each in found])
        assert width == pytest.approx(2 * 1.96 * np.std([each[name] for each in found]), rel=0.2)


def test_rows_without_a_group_are_not_ranked(model, log):
    blanked = log.assign(page=log.page.mask(log.page.str.endswith("7")))
    found, known = model.evaluate(blanked), model.evaluate(blanked.dropna())
    assert found["gauc"] == pytest.approx(known["gauc"]) and found["rows"] == len(log)
    assert found["groups"]["count"] == known["groups"]["count"] + blanked.page.isna().sum()
    assert model.evaluate(log.assign(page=None))["gauc"] is None


def test_training_ranks_the_groups_that_it_held_back(model):
    found, fresh = model.validation, model.evaluate(pages(3000, 3))
    held = pages(1500).tail(found["rows"]).groupby("page").click.nunique()
    assert found["groups"] == {"column": "page", "count": len(held), "ranked": (held > 1).sum()}
    assert found["gauc_interval"][0] < fresh["gauc"] < found["gauc_interval"][1]


def test_a_backtest_ranks_its_replayed_scores(model, log):
    found = model.backtest(log, every="10m")
    assert [found[key] for key in ("gauc", "ndcg", "mrr")] == pytest.approx(
        expected(log, found["scores"]).mean(0)
    )
    assert found["models"]["left frozen"]["gauc"] == pytest.approx(model.evaluate(log)["gauc"])


def test_amounts_are_the_gains_of_ndcg(log):
    log = log.assign(click=log.click * log.price)
    model = gbdtlr.train(log[["click", "ad", "price"]], "click", task="regression", trees=3, threads=1)
    groups = [
        group
        for _, group in log.assign(score=model.predict(log)).groupby("page")
        if group.click.nunique() > 1
    ]
    found = model.evaluate(log, group="page")
    assert found["ndcg"] == pytest.approx(np.mean([sk.ndcg_score([g.click], [g.score]) for g in groups]))
    assert "gauc" not in found


def test_the_commands_print_the_figures(model, log, cli, tmp_path):
    model.save(path := tmp_path / "model")
    log.rename(columns={"page": "view"}).to_csv(csv := tmp_path / "log.csv", index=False)
    for command in (["evaluate", "--baseline", "old", "--by", "price:4"], ["backtest"]):
        shown = cli(*command, path, csv, "--group", "view").out
        found = json.loads(cli(*command, path, csv, "--group", "view", "--json").out)
        assert all(f"{found[key]:.4f} ±" in shown for key in ("gauc", "ndcg", "mrr"))
        assert "groups of view as the unit" in " ".join(shown.split())
        assert max(map(len, shown.splitlines())) <= 100

"""Latent factors, through the pipeline."""

import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import gbdtlr
from gbdtlr.columns.rows import Rows
from gbdtlr.factors import table
from gbdtlr.factors.priors import Fitting
from gbdtlr.factors.ratings import Ratings
from gbdtlr.training import factor_pass, recipe
from gbdtlr.training.factor_pass import FactorPass, cross_fitted

pytestmark = pytest.mark.filterwarnings("ignore::gbdtlr.GbdtlrWarning")


@pytest.fixture(scope="module")
def model(tastes):
    return gbdtlr.train(tastes(40_000), "click")


@pytest.mark.parametrize("path", ["permuted", "timed", "streamed", "full", "amounts", "weights", "trials"])
def test_factors_learn_pairs_that_were_never_seen(tastes, path, monkeypatch):
    log, fresh, options = (
        tastes(40_000, amounts=path == "amounts"),
        tastes(10_000, 1, amounts=path == "amounts"),
        {},
    )
    if path in ("timed", "full"):
        log, options = log.assign(step=range(len(log))), {"time": "step"}
        monkeypatch.setattr(factor_pass, "_MOST_CELLS", 45_000 if path == "full" else 10**9)
    elif path == "streamed":
        monkeypatch.setattr(recipe, "_PERMUTED_CELLS", 0)
    elif path == "amounts":
        options = {"task": "regression"}
    elif path == "weights":
        log, options = log.assign(w=100 * (1 + log.slot)), {"weight": "w"}
    elif path == "trials":
        log = log.groupby(["user", "item", "slot"], as_index=False).agg(
            click=("click", "sum"), n=("click", "size")
        )
        options = {"trials": "n"}
    model = gbdtlr.train(log, "click", **options)
    monkeypatch.setitem(recipe.PRESETS, "default", replace(recipe.PRESETS["default"], sweeps=0))
    figure = "rmse" if path == "amounts" else "ne"
    ours, plain = (each.evaluate(fresh)[figure] for each in (model, gbdtlr.train(log, "click", **options)))
    assert sorted(model.explain().factors.pairs[0]) == ["item", "user"]
    assert ours < 0.88 * plain
    assert model.validation[figure] == pytest.approx(ours, rel=0.07)


def test_where_they_do_not_pay_there_are_none(traffic):
    assert gbdtlr.train(traffic(30_000), "click").explain().factors is None


@pytest.mark.parametrize("timed", [False, True])
def test_shuffled_labels_teach_factors_nothing(tastes, timed, monkeypatch):
    monkeypatch.setattr("gbdtlr.training.factor_choice._LEAST_GAIN", 0)  # so that they are kept
    log, fresh = (
        part.assign(click=np.random.default_rng(0).permutation(part.click), step=range(len(part)))
        for part in (tastes(30_000), tastes(20_000, 1))
    )
    model = gbdtlr.train(log, "click", time="step" if timed else None)
    assert model.explain().factors
    assert [model.validation["ne"], model.evaluate(fresh)["ne"]] == pytest.approx([1, 1], abs=0.012)


@pytest.mark.parametrize("at", [0, 4, 9, 11])
def test_a_label_never_reaches_its_own_margin(tastes, model, at):
    log, fitted = tastes(6000), model._fitted
    read = Rows.of(log[["user", "item"]].to_numpy(np.uint64), np.zeros((6000, 0), np.float32))
    fitting = Fitting(16, 6, fitted.objective.base, True, 0)

    def margins(label):
        blocks = [
            [Ratings.of(read, [0, 1], 0, label, read.weight).take(rows)]
            for rows in np.split(np.arange(6000), 12)
        ]
        in_turn = FactorPass(fitted.plan, fitted.objective, table.NO_FACTORS, fitting, 10)
        return cross_fitted(blocks, 10, fitting, 2)[1], list(map(in_turn.learn, blocks))

    label = log.click.to_numpy(float)
    flipped = np.where(np.arange(6000) == 500 * at, 1 - label, label)
    folds, turns = (
        list(map(np.array_equal, *pair)) for pair in zip(margins(label), margins(flipped), strict=True)
    )
    assert folds[at] and all(folds) == (at >= 10)  # rows held back teach no fold
    assert all(turns[: at + 1]) and (at == 11 or not turns[-1])


def test_an_update_gives_a_new_user_a_vector(tastes, model):
    day, fresh = (
        part[part.user < 40].assign(user=lambda rows: rows.user + 9000)
        for part in (tastes(60_000, 1), tastes(30_000, 2))
    )
    before, after = (each.evaluate(fresh)["ne"] for each in (model, model.update(day, force=True)))
    assert before < 1.02  # an unseen id falls back on the other columns
    assert after < 0.87 * before


def test_every_interface_gives_the_same_score(tastes, model, tmp_path):
    rows = tastes(300, 1).assign(user=lambda rows: rows.user.where(rows.user > 50, -1))
    model.save(tmp_path / "m")
    expected = model.predict(rows)
    assert_array_equal(gbdtlr.load(tmp_path / "m").predict(rows), expected)
    assert_array_equal(list(map(model.predict_one, rows.to_dict("records"))), expected)
    for row in range(10):
        found = model.explain(rows, row=row)
        assert found.score == pytest.approx(np.log(expected[row] / (1 - expected[row])), abs=1e-6)
    assert "factors of" in model.report(rows).html()


def test_train_names_the_columns_and_their_gain(tastes, cli, tmp_path):
    tastes(30_000).to_csv(path := tmp_path / "log.csv", index=False)
    command = ["train", path, "--label", "click", "--trees", 3, "-o", tmp_path / "m"]
    found = json.loads(cli(*command, "--json", "--threads", 1).out)["factors"]
    alone = (tmp_path / "m").read_bytes()
    assert (
        f"{' x '.join(found['pairs'][0])}: {found['rank']} for each value, which save {found['gain']:.1%}"
        in cli(*command).out
    )
    assert (tmp_path / "m").read_bytes() == alone

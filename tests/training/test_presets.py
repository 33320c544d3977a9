import numpy as np
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn.linear_model import LogisticRegression

import gbdtlr
from gbdtlr.columns.reading import Reading
from gbdtlr.logs.log import open_log
from gbdtlr.logs.synthetic import synthetic_log


@pytest.fixture(scope="module")
def table():
    return pa.Table.from_batches([batch for batch, _ in synthetic_log(4000)]).drop_columns(["id", "hour"])


def traced(model, table):
    log = open_log(table)
    (rows,) = Reading.of(log, model._fitted.schema, labelled=False).all_rows(log)
    return model._fitted.trace(rows)[1]


def test_classic_regression_equals_scikit_learn_on_the_one_hot_matrix(table):
    model = gbdtlr.train(table, "click", preset="classic")
    forest = model._fitted.head.forest
    assert (forest.n_trees, model._fitted.head.forests, np.diff(forest.leaf_offsets).max()) == (100, 1, 64)
    matrix = np.zeros((len(table), len(forest.leaf_values)), np.float32)
    np.put_along_axis(matrix, traced(model, table).leaves, 1, axis=1)
    matrix = sparse.csr_matrix(matrix, dtype=float)
    oracle = LogisticRegression(C=0.05, solver="newton-cg", tol=1e-9).fit(matrix, table["click"].to_numpy())
    np.testing.assert_allclose(model.predict(table), oracle.predict_proba(matrix)[:, 1], atol=1e-4)
    assert model.validation["ne"] > model.evaluate(table)["ne"]  # the figures come from rows held back


def test_classic_codes_follow_the_order_of_the_text():
    words = np.random.default_rng(0).choice(["pear", "apple", "fig", "date"], 200)
    table = pa.table({"word": words, "click": np.arange(200) % 3 == 0})
    model = gbdtlr.train(table, "click", preset="classic")
    assert (traced(model, table).features[:, 0] == np.unique(words, return_inverse=True)[1] + 1).all()


def test_the_users_settings_reach_the_trees_and_the_regression(table):
    model = gbdtlr.train(
        table, "click", trees=7, leaves=50, depth=2, C=1e-6, subsample=0.5, learning_rate=0.3
    )
    assert np.diff(model._fitted.head.bounds).tolist() == [7] * 4
    assert np.diff(model._fitted.head.forest.leaf_offsets).max() == 4
    assert model._fitted.head.prior == pytest.approx(1e-6)
    for options in ({"min_leaf_size": 1000}, {"lightgbm": {"min_child_samples": 1000}}):
        assert (
            np.diff(gbdtlr.train(table, "click", trees=3, **options)._fitted.head.forest.leaf_offsets).max()
            <= 3
        )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lightgbm": {"max_bins_": 3}}, "Did you mean 'max_bins'"),
        ({"lightgbm": {"is_unbalance": True}}, "bend the probabilities"),
        ({"lightgbm": {"max_bin": -4}}, "LightGBM refused"),
        ({"trees": 0}, "trees= takes a whole number"),
        ({"preset": "best"}, "preset= takes default or classic"),
        ({"negatives_kept": 2}, "negatives_kept="),
    ],
)
def test_a_bad_setting_is_named(table, options, message):
    with pytest.raises(gbdtlr.GbdtlrError, match=message):
        gbdtlr.train(table, "click", **options)

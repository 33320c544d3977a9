import pickle

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from scipy.sparse import csr_array
from sklearn.metrics import log_loss, r2_score
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils.estimator_checks import parametrize_with_checks

import gbdtlr
from gbdtlr import GBDTLRClassifier, GBDTLRRegressor

FORMS = {
    "numpy": lambda table: pd.DataFrame(table).to_numpy(),
    "pandas": pd.DataFrame,
    "polars": pl.DataFrame,
    "arrow": pa.table,
}


@pytest.fixture
def data(click_table):
    table = click_table()
    return {name: table[name] for name in ("site", "banner", "price")}, np.array(table["click"])


@parametrize_with_checks(
    [GBDTLRClassifier(n_estimators=20), GBDTLRRegressor(n_estimators=20)],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "A weighted row is one observation, not several."
        for form in ("dense", "sparse")
    },
)
def test_conventions(estimator, check):
    check(estimator)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("kind", [GBDTLRClassifier, GBDTLRRegressor])
def test_grid_search_gives_one_result_on_any_table(data, kind, form):
    table, y = data
    pipeline = make_pipeline(FunctionTransformer(), kind(n_estimators=3))
    name = f"{kind.__name__.lower()}__num_leaves"
    search = GridSearchCV(pipeline, {name: [2, 4]}, cv=2, error_score="raise").fit(FORMS[form](table), y)
    alone = kind(n_estimators=3, num_leaves=search.best_params_[name]).fit(pd.DataFrame(table), y)
    np.testing.assert_array_equal(search.predict(FORMS[form](table)), alone.predict(pd.DataFrame(table)))


def test_weights_set_the_rate(data):
    X, y = pd.DataFrame(data[0]), data[1]
    weight = np.where(y, 1, 5)
    predicted = GBDTLRClassifier().fit(X, y, weight).predict_proba(X)[:, 1]
    assert np.average(predicted, weights=weight) == pytest.approx(np.average(y, weights=weight), rel=0.15)


@pytest.mark.parametrize("kind", [GBDTLRClassifier, GBDTLRRegressor])
def test_partial_fit_learns_a_new_category(data, kind):
    X, y = pd.DataFrame(data[0]), data[1]
    estimator = kind(n_estimators=5).partial_fit(X, y)
    new = X[:100].assign(site="new")
    before = estimator.model_.predict(new).mean()
    estimator.partial_fit(pd.concat([X, new]), [*y, *[1] * 100])
    assert estimator.model_.predict(new).mean() > before + 0.1


def test_pickle_and_save_keep_the_scores(data, tmp_path):
    X, y = pd.DataFrame(data[0]), np.where(data[1], "yes", "no")
    estimator = GBDTLRClassifier(n_estimators=5).fit(X, y)
    expected = estimator.predict_proba(X)
    estimator.model_.save(tmp_path / "m")
    np.testing.assert_array_equal(pickle.loads(pickle.dumps(estimator)).predict_proba(X), expected)
    np.testing.assert_array_equal(gbdtlr.load(tmp_path / "m").predict(X), expected[:, 1])
    np.testing.assert_array_equal(estimator.predict_proba(X[X.columns[::-1]]), expected)


def test_no_column_is_refused(data):
    y = data[1]
    X = pd.DataFrame(data[0] | {"Unnamed: 0": range(500), "leak": y, "empty": None, "constant": 1})
    assert (GBDTLRClassifier(n_estimators=5).fit(X, y).predict(X) == y).all()
    assert r2_score(y, GBDTLRRegressor(n_estimators=5).fit(X, y).predict(X)) > 0.95


def test_columns_by_position(data):
    X = pd.DataFrame(data[0] | {"when": pd.date_range("2024-01-01", periods=500, freq="h")})
    roles = GBDTLRClassifier(n_estimators=2, categorical=[1], time=3).fit(X, data[1]).model_.roles
    assert (roles["banner"], roles["when"]) == ("category", "time")


@pytest.mark.parametrize("size", [100, 7])
def test_small_batches_end_near_one_fit(click_table, size):
    log, fresh = (
        pd.DataFrame(click_table(rows, rows)).drop(columns="id") for rows in (14 * size + 600, 9000)
    )
    y, truth, estimator = log.pop("click"), fresh.pop("click"), GBDTLRClassifier()
    for start in range(0, len(log), size):
        estimator.partial_fit(log[start : start + size], y[start : start + size], classes=[0, 1])
    streamed, whole = (
        log_loss(truth, each.predict_proba(fresh)) for each in (estimator, GBDTLRClassifier().fit(log, y))
    )
    assert streamed < 1.015 * whole
    assert estimator.model_._fitted.summary.rows == len(log)


def test_a_first_batch_may_have_no_click_and_columns_may_fill_later(data):
    X, y = pd.DataFrame(data[0]), data[1]
    estimator = GBDTLRClassifier().partial_fit(X[:50].assign(site=np.nan), [0] * 50, classes=[0, 1])
    assert 0 < estimator.predict_proba(X[:50].assign(site=np.nan))[:, 1].mean() < 0.05
    estimator.partial_fit(X[:5], [0] * 5).partial_fit(X[X.columns[::-1]], y)
    assert estimator.model_.roles["site"] == "category"
    with pytest.raises(ValueError, match="one class"):
        GBDTLRClassifier().partial_fit(X[:50], [0] * 50)


def test_single_rows_teach_every_forest(data):
    X, y = pd.DataFrame(data[0]), data[1]
    estimator = GBDTLRClassifier(n_estimators=3).fit(X, y)
    before = estimator.model_._fitted.head
    for row in range(4):
        estimator.partial_fit(X[row : row + 1], y[row : row + 1])
    moved = estimator.model_._fitted.head.means != before.means
    assert np.add.reduceat(moved, before.forest.leaf_offsets[before.bounds[:-1]]).all()


def test_importances_follow_the_columns_of_x():
    random = np.random.default_rng(0)
    price, weak, site = random.normal(size=3000), random.normal(size=3000), random.integers(8, size=3000)
    X = pa.table(
        {
            "id": [f"u{number}" for number in random.integers(1500, size=3000)],
            "ad": pa.StructArray.from_arrays([pa.array(price), pa.array(site)], ["price", "site"]),
            "weak": weak,
            "constant": np.ones(3000),
        }
    )
    y = 2 * price + np.sin(site) + 0.7 * weak > random.logistic(size=3000)
    found = GBDTLRClassifier(n_estimators=5, n_jobs=1).fit(X, y).feature_importances_
    assert found.sum() == pytest.approx(1) and np.argsort(-found)[:2].tolist() == [1, 2]
    assert found[[0, 3]].max() < 0.03


def test_a_pickle_has_the_importances_and_not_the_rows_behind_them():
    X = pd.DataFrame({"size": np.arange(40.0), "note": [f"secret {at:x}" for at in range(40)]})
    fitted = GBDTLRRegressor(n_estimators=5, n_jobs=1, categorical=["note"]).fit(X, X["size"])
    pickled = pickle.dumps(fitted)
    assert b"secret 1f" not in pickled
    assert pickle.loads(pickled).feature_importances_.tolist() == fitted.feature_importances_.tolist()


def test_importances_reach_each_column_of_a_sparse_matrix():
    random = np.random.default_rng(0)
    one_hot, flags = np.eye(20)[random.integers(20, size=3000)], random.random((3000, 40)) < 0.05
    X = np.hstack([one_hot, random.normal(size=(3000, 1)), flags])
    y = 4 * X[:, 7] + X[:, 20] + 4 * X[:, 45] + random.normal(0, 0.3, 3000)
    found = GBDTLRRegressor(n_estimators=5, n_jobs=1).fit(csr_array(X), y).feature_importances_
    assert found.shape == (61,) and set(np.argsort(-found)[:3]) == {7, 20, 45}

import pickle
from dataclasses import replace

import lightgbm
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import xgboost
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone, is_classifier
from sklearn.datasets import make_classification
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import confusion_matrix, roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.pipeline import make_pipeline
from sklearn.utils import get_tags
from sklearn.utils.estimator_checks import check_estimator
from threadpoolctl import threadpool_limits

from gbdtlr.estimators.leaf_encoder import LeafEncoder
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.trees.libraries.readers import Reader, reader_for

LGBM = {"n_estimators": 6, "min_child_samples": 2, "verbose": -1, "n_jobs": 1}
XGB = {"n_estimators": 6, "n_jobs": 1, "enable_categorical": True}
CATEGORY_MODELS = [
    lightgbm.LGBMRegressor(**LGBM, min_data_per_group=2),
    xgboost.XGBRegressor(**XGB),
    ensemble.HistGradientBoostingRegressor(max_iter=6, min_samples_leaf=2),
]
MODELS = [
    *CATEGORY_MODELS,
    lightgbm.LGBMClassifier(**LGBM, class_weight="balanced"),
    xgboost.XGBClassifier(**XGB),
    xgboost.XGBClassifier(**XGB, booster="dart", rate_drop=0.5, missing=0.0),
    xgboost.XGBRegressor(n_estimators=6, n_jobs=1, tree_method="exact", gamma=3, objective="count:poisson"),
    xgboost.XGBRFRegressor(**XGB),
    ensemble.HistGradientBoostingClassifier(max_iter=6, min_samples_leaf=2),
    ensemble.GradientBoostingClassifier(n_estimators=6),
    ensemble.GradientBoostingRegressor(n_estimators=30, n_iter_no_change=1, tol=0.05, random_state=0),
    ensemble.RandomForestClassifier(4, random_state=0),
    ensemble.RandomForestRegressor(4, random_state=0),
    ensemble.ExtraTreesRegressor(4, random_state=0),
]
if "categorical_features" in ensemble.RandomForestRegressor().get_params():  # since scikit-learn 1.10
    FOREST = {"n_estimators": 4, "categorical_features": "from_dtype", "random_state": 0}
    CATEGORY_MODELS += [ensemble.RandomForestRegressor(**FOREST), ensemble.ExtraTreesRegressor(**FOREST)]
OLD_XGBOOST = tuple(map(int, xgboost.__version__.split(".")[:2])) < (3, 1)  # which stores no categories


def each(models):
    return pytest.mark.parametrize("model", models, ids=lambda model: type(model).__name__)


@pytest.fixture(autouse=True, scope="module")
def one_thread():
    with threadpool_limits(1):
        yield


def numbers(seed=0, classes=2, rows=300):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(rows, 3)), rng.integers(-2, 3, rows)])
    score = x[:, 0] * x[:, 1] + x[:, 3] + rng.normal(size=rows)
    return x, score.argsort().argsort() * classes // rows


def frame(seed=0, sites=tuple("abcdefg"), rows=300):
    rng = np.random.default_rng(seed)
    site, slot = rng.choice([*sites, None], rows), rng.choice([5, 70, 9, 1005], rows)
    x = pd.DataFrame(
        {"bid price": rng.normal(size=rows), "site": pd.Categorical(site), "slot": pd.Categorical(slot)}
    )
    return x, x["bid price"] + 2 * x["site"].isin(sites[::2]) + (slot == 70)


def own_answers(model, x):
    """The library's raw prediction, and for each tree something that tells its leaves apart."""
    if isinstance(model, lightgbm.LGBMModel):
        return model.predict(x, raw_score=True), model.predict(x, pred_leaf=True)
    if isinstance(model, xgboost.XGBModel):
        matrix = xgboost.DMatrix(
            x, missing=model.missing, enable_categorical=True
        )  # `apply` once refused those
        rounds = 0, getattr(model, "best_iteration", -1) + 1
        nodes = model.get_booster().predict(matrix, pred_leaf=True, iteration_range=rounds)
        return model.predict(x, output_margin=True), nodes
    if hasattr(model, "_predictors"):
        coded, known = model._preprocess_X(x, reset=False), model._bin_mapper.make_known_categories_bitsets()
        columns = []
        for predictor in pickle.loads(pickle.dumps([tree for trees in model._predictors for tree in trees])):
            predictor.nodes["value"] = np.arange(len(predictor.nodes))
            columns.append(predictor.predict(coded, *known, 1))
        return model._raw_predict(x), np.column_stack(columns)
    raw = next(name for name in ("decision_function", "predict_proba", "predict") if hasattr(model, name))
    return getattr(model, raw)(x), model.apply(x)


def assert_exact(encoder, x):
    found = encoder.apply(x)
    raw, nodes = (np.reshape(answer, (len(found), -1)) for answer in own_answers(encoder.estimator_, x))
    assert found.shape == nodes.shape
    for ours, theirs in zip(found.T, nodes.T, strict=True):
        assert (np.unique(ours, return_inverse=True)[1] == np.unique(theirs, return_inverse=True)[1]).all()
    assert encoder.base_score_ + encoder.transform(x) @ encoder.leaf_values_ == pytest.approx(raw, abs=1e-5)


@each(MODELS)
@settings(max_examples=5)
@given(seed=st.integers(0, 999), classes=st.sampled_from([3, 2]), nan_in_training=st.booleans())
def test_leaves_and_scores_are_the_librarys_own(model, seed, classes, nan_in_training):
    x, y = numbers(seed, classes if is_classifier(model) else 9)
    rng, allow_nan = np.random.default_rng(seed), get_tags(model).input_tags.allow_nan
    x[rng.random(x.shape) < 0.1 * (nan_in_training and allow_nan)] = np.nan
    encoder = LeafEncoder(model).fit(x, y)

    forest, probes = encoder.forest_, np.tile(x, (3, 1))
    for feature in np.unique(forest.feature):
        cuts = forest.cuts[forest.feature == feature].clip(-9, 9)
        near = [np.nextafter(c, c * np.float32(k)) for c in (cuts, np.float32(cuts)) for k in (0, 1, 2)]
        probes[len(x) :, feature] = rng.choice(np.concatenate(near), 2 * len(x))
    probes[rng.random(probes.shape) < 0.05 * allow_nan] = np.nan
    assert_exact(encoder, probes)
    assert_exact(encoder, probes.astype(np.float32))


@each(CATEGORY_MODELS)
@pytest.mark.parametrize("fitted", [False, True])
@settings(max_examples=3)
@given(seed=st.integers(0, 999))
def test_categories_and_columns_are_matched_by_value_and_name(model, fitted, seed):
    x, y = frame(seed)
    encoder = LeafEncoder(clone(model).fit(x, y)) if fitted else LeafEncoder(model).fit(x, y)
    if fitted and isinstance(model, xgboost.XGBModel) and OLD_XGBOOST:
        with pytest.raises(GbdtlrError, match="the model lists none"):
            encoder.apply(x)
        return
    assert_exact(encoder, x)
    expected = encoder.apply(x)
    other = x.assign(site=x["site"].cat.reorder_categories(list("gfedcba")), extra="text").iloc[:, ::-1]
    assert (encoder.apply(other) == expected).all()
    unseen = x.assign(site=x["site"].cat.add_categories("new").fillna("new"))
    assert (encoder.apply(unseen) == expected).all()
    with pytest.raises(GbdtlrError, match=r"no column 'site'\. Did you mean 'sites'"):
        encoder.apply(x.rename(columns={"site": "sites"}))


@each(CATEGORY_MODELS)
def test_any_frame_gives_the_same_leaves(model):
    x, y = frame(sites=("北京", "上海", "é", "a"))
    encoder = LeafEncoder(model).fit(x, y)
    assert_exact(encoder, x)
    plain = x.astype({"slot": float})
    for other in (plain, pa.table(plain), pl.from_pandas(plain), x.astype({"bid price": "Float64"})):
        assert (encoder.apply(other) == encoder.apply(x)).all()
    assert list(encoder.feature_names_in_) == list(x)
    with pytest.raises(GbdtlrError, match=r"'bid.price' must hold numbers"):
        encoder.apply(x.assign(**{"bid price": "high"}))


def test_category_codes_in_arrays():
    x, y = numbers(classes=9)
    x[:, 3] = 3 * (x[:, 3] + 2)
    probes = x.copy()
    probes[::2, 3] = np.resize([np.nan, -1, -0.5, 0.5, 1, 3.5, 99], len(x) // 2)
    for model in (
        xgboost.XGBRegressor(**XGB, feature_types=["q", "q", "q", "c"]),
        ensemble.HistGradientBoostingRegressor(max_iter=6, categorical_features=[3]),
    ):
        assert_exact(LeafEncoder(model).fit(x, y), probes)


@each([model for model in MODELS if get_tags(model).input_tags.sparse])
def test_sparse_and_integer_input(model):
    x, y = numbers()
    matrix = sparse.csr_matrix(np.column_stack([np.zeros(len(x)), x]))
    assert_exact(LeafEncoder(model).fit(matrix, y), matrix)
    large = (x * 20).astype(np.int64) + 2**26  # float32 cannot hold these
    assert_exact(LeafEncoder(model).fit(large.astype(float), y), large)


@pytest.mark.filterwarnings("ignore:.*eval_set")
@each([lightgbm.LGBMClassifier(**LGBM), xgboost.XGBClassifier(**XGB)])
def test_early_stopping_keeps_the_trees_that_predict_uses(model):
    model = clone(model).set_params(n_estimators=50, learning_rate=0.8, early_stopping_rounds=3)
    encoder = LeafEncoder(model).fit(*numbers(classes=3), eval_set=[numbers(1, classes=3)])
    assert encoder.forest_.n_trees < 30
    assert_exact(encoder, numbers(2)[0])


def test_fitted_models_are_taken_as_they_are():
    x, y = numbers()
    for model, booster in ((MODELS[0], lambda m: m.booster_), (MODELS[1], lambda m: m.get_booster())):
        model = clone(model).fit(x, y)
        expected = LeafEncoder(model).apply(x)
        for encoder in (LeafEncoder(model), clone(LeafEncoder(FrozenEstimator(model)))):
            assert (encoder.fit(*numbers(1)).apply(x) == expected).all()
        assert (LeafEncoder(booster(model)).fit().apply(x) == expected).all()


def test_there_is_one_named_column_for_each_real_leaf():
    x, y = numbers()
    encoder = LeafEncoder(ensemble.GradientBoostingClassifier(n_estimators=5)).fit(x, y)
    width = sum(tree.get_n_leaves() for tree in encoder.estimator_.estimators_.ravel())
    assert encoder.transform(x[:1]).shape == (1, width)
    assert encoder.transform(x).sum(axis=0).min() > 0
    names = encoder.get_feature_names_out()[encoder.transform(x[:1]).indices]
    assert list(names) == [f"tree{tree}_leaf{leaf}" for tree, leaf in enumerate(encoder.apply(x)[0])]
    assert encoder.apply(x).dtype == np.uint8


@pytest.mark.parametrize(
    ("model", "reason"),
    [
        (LogisticRegression(), "LogisticRegression cannot be read"),
        (lightgbm.LGBMRegressor(**LGBM, linear_tree=True), "linear_tree"),
        (xgboost.XGBRegressor(n_estimators=2, n_jobs=1, booster="gblinear"), "gblinear"),
        (xgboost.XGBClassifier(**XGB, multi_strategy="multi_output_tree"), "vector in each leaf"),
        (ensemble.GradientBoostingRegressor(n_estimators=2, init=LinearRegression()), "init"),
    ],
)
def test_what_cannot_be_read_exactly_is_refused(model, reason):
    with pytest.raises(GbdtlrError, match=reason):
        LeafEncoder(model).fit(*numbers(classes=3))


def scaled(ensemble):
    return replace(ensemble.forest, leaf_values=ensemble.forest.leaf_values * 1.01)


def mirrored(ensemble):
    return replace(ensemble.forest, missing_left=~ensemble.forest.missing_left)


@each(CATEGORY_MODELS[:3])
@pytest.mark.parametrize("misread", [scaled, mirrored])
def test_trees_that_were_misread_are_refused(model, misread, monkeypatch):
    read, ask = reader_for(model)
    wrong = Reader(lambda *args: read(*args)._replace(forest=misread(read(*args))), ask)
    monkeypatch.setattr("gbdtlr.estimators.leaf_encoder.reader_for", lambda _: wrong)
    for encoder in (LeafEncoder(model), LeafEncoder(clone(model).fit(*numbers()))):
        with pytest.raises(GbdtlrError, match="leaves or margins differ"):
            encoder.fit(*numbers())
        assert not hasattr(encoder, "forest_")


def test_input_that_was_misread_is_refused(monkeypatch):
    monkeypatch.setattr("gbdtlr.trees.libraries.inputs._codes", lambda column, _: column.cat.codes + 1)
    with pytest.raises(GbdtlrError, match="leaves or margins differ"):
        LeafEncoder(MODELS[0]).fit(*frame())


@pytest.mark.parametrize(
    ("model", "target"),
    [
        (lightgbm.LGBMClassifier(**LGBM, boosting_type="rf", subsample=0.5, subsample_freq=1), lambda y: y),
        (lightgbm.LGBMRegressor(**LGBM, boosting_type="dart", zero_as_missing=True), lambda y: y),
        (lightgbm.LGBMRegressor(**LGBM), np.ones_like),
        (xgboost.XGBRegressor(**XGB | {"n_estimators": 300}), lambda y: 1e7 + 1e3 * y),
        (xgboost.XGBRegressor(**XGB), lambda y: np.column_stack([y, -y])),
        (xgboost.XGBClassifier(**XGB, objective="multi:softmax"), lambda y: y),
        (ensemble.HistGradientBoostingRegressor(max_iter=3, loss="poisson"), lambda y: y),
        (ensemble.RandomForestClassifier(3), lambda y: np.column_stack([y, y % 2])),
        (ensemble.RandomForestRegressor(3, monotonic_cst=[0, 0, 0, 1]), lambda y: y),
        (ensemble.RandomForestRegressor(3, criterion="absolute_error"), lambda y: y),
    ],
)
def test_unusual_models_pass_the_check(model, target):
    x, y = numbers(classes=3)
    encoder = LeafEncoder(model).fit(x, target(y))
    assert encoder.apply(x).shape == (len(x), encoder.forest_.n_trees)


@pytest.mark.skipif(len(CATEGORY_MODELS) == 3, reason="forests take categories since scikit-learn 1.10")
@pytest.mark.parametrize(("kind", "values"), [("RandomForestClassifier", 200), ("ExtraTreesClassifier", 900)])
def test_forests_with_many_categories_in_an_array(kind, values):
    x, y = numbers(rows=2000)
    x[:, 1] = 3 * np.random.default_rng(0).integers(values, size=len(x))
    x[::9, 1] = np.nan
    model = getattr(ensemble, kind)(3, categorical_features=[1, 3]).fit(x[:1500], y[:1500])
    assert_exact(LeafEncoder(model).fit(), x)


@pytest.mark.skipif(OLD_XGBOOST, reason="it stores no categories")
def test_category_names_that_xgboost_cut_short_are_refused():
    with pytest.raises(GbdtlrError, match="not ASCII"):
        LeafEncoder(xgboost.XGBRegressor(**XGB).fit(*frame(sites=("北京", "上海")))).fit()


@pytest.mark.filterwarnings("ignore")
@each(
    [
        ensemble.GradientBoostingClassifier(n_estimators=2, random_state=0),
        ensemble.RandomForestRegressor(2, random_state=0),
        ensemble.HistGradientBoostingClassifier(max_iter=2),
        lightgbm.LGBMClassifier(**LGBM),
    ]
)
def test_scikit_learn_checks(model):
    check_estimator(LeafEncoder(model))


def test_the_textbook_pipeline():
    x, y = make_classification(1000, 20, n_informative=15, n_redundant=5, random_state=42)
    x_train, x_test, y_train, y_test = train_test_split(x, y, test_size=0.3, random_state=42)
    trees = ensemble.GradientBoostingClassifier(n_estimators=100, max_depth=4, random_state=42)
    pipeline = make_pipeline(LeafEncoder(trees), LogisticRegression(max_iter=1000)).fit(x_train, y_train)
    assert confusion_matrix(y_test, pipeline.predict(x_test)).tolist() == [[144, 16], [9, 131]]
    assert roc_auc_score(y_test, pipeline.predict_proba(x_test)[:, 1]) == pytest.approx(0.964, abs=1e-3)

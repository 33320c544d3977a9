"""Choosing the reader for a library's model."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.trees.libraries.agreement import Answers
from gbdtlr.trees.libraries.ensemble import Ensemble
from gbdtlr.trees.libraries.from_lightgbm import from_lightgbm
from gbdtlr.trees.libraries.from_sklearn import (
    ask_gradient_boosting,
    ask_hist_gradient_boosting,
    ask_random_forest,
    read_gradient_boosting,
    read_hist_gradient_boosting,
    read_random_forest,
)
from gbdtlr.trees.libraries.from_xgboost import ask_xgboost, read_xgboost
from gbdtlr.trees.libraries.inputs import Inputs, pandas_categories


class Reader(NamedTuple):
    # A fitted model, given the data that it was fitted on if that is known.
    read: Callable[[Any, Any], Ensemble]
    ask: Callable[[Any, Any], Answers]  # a fitted model, about some rows


def _read_lightgbm(model: Any, fitted_on: Any) -> Ensemble:
    booster = getattr(model, "booster_", model)
    forest, names = from_lightgbm(booster), booster.feature_name()
    unnamed = names == [f"Column_{at}" for at in range(len(names))]
    inputs = Inputs(
        forest.n_features,
        None if unnamed else names,
        integer_dtype=np.float32,
        categories=pandas_categories(fitted_on),
        unplaced_categories=booster.pandas_categorical or (),
    )
    return Ensemble(forest, inputs)


def _ask_lightgbm(model: Any, x: Any) -> Answers:
    booster = getattr(model, "booster_", model)
    margins, nodes = model.predict(x, raw_score=True), model.predict(x, pred_leaf=True)
    if "\naverage_output\n" in booster.model_to_string(num_iteration=1):  # its raw score is the sum
        margins = margins / (nodes.size // margins.size)
    return Answers(margins, nodes)


_LIGHTGBM, _XGBOOST = Reader(_read_lightgbm, _ask_lightgbm), Reader(read_xgboost, ask_xgboost)
_FOREST = Reader(lambda model, _: read_random_forest(model), ask_random_forest)
# By name, so that no library is imported only to rule it out.
_READERS = {
    "lightgbm.LGBMModel": _LIGHTGBM,
    "lightgbm.Booster": _LIGHTGBM,
    "xgboost.XGBModel": _XGBOOST,
    "xgboost.Booster": _XGBOOST,
    "sklearn.BaseGradientBoosting": Reader(
        lambda model, _: read_gradient_boosting(model), ask_gradient_boosting
    ),
    "sklearn.BaseHistGradientBoosting": Reader(
        lambda model, _: read_hist_gradient_boosting(model), ask_hist_gradient_boosting
    ),
    "sklearn.ForestClassifier": _FOREST,
    "sklearn.ForestRegressor": _FOREST,
}


def reader_for(model: Any) -> Reader:
    """The reader of a model, fitted or not."""
    for kind in type(model).__mro__:
        if reader := _READERS.get(f"{kind.__module__.partition('.')[0]}.{kind.__name__}"):
            return reader
    raise GbdtlrError(
        f"The trees of a {type(model).__name__} cannot be read. Use LightGBM, XGBoost, or scikit-learn's "
        "GradientBoosting, HistGradientBoosting, RandomForest or ExtraTrees."
    )

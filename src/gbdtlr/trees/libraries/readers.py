"""Choosing the reader for a library's model."""

from collections.abc import Callable
from typing import Any

import numpy as np

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.trees.libraries.ensemble import Ensemble
from gbdtlr.trees.libraries.from_lightgbm import from_lightgbm
from gbdtlr.trees.libraries.from_sklearn import (
    read_gradient_boosting,
    read_hist_gradient_boosting,
    read_random_forest,
)
from gbdtlr.trees.libraries.from_xgboost import read_xgboost
from gbdtlr.trees.libraries.inputs import Inputs, pandas_categories

# A reader takes the fitted model, and the data that it was fitted on if that is known.
Reader = Callable[[Any, Any], Ensemble]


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


# By name, so that no library is imported only to rule it out.
_READERS: dict[str, Reader] = {
    "lightgbm.LGBMModel": _read_lightgbm,
    "lightgbm.Booster": _read_lightgbm,
    "xgboost.XGBModel": read_xgboost,
    "xgboost.Booster": read_xgboost,
    "sklearn.BaseGradientBoosting": lambda model, _: read_gradient_boosting(model),
    "sklearn.BaseHistGradientBoosting": lambda model, _: read_hist_gradient_boosting(model),
    "sklearn.ForestClassifier": lambda model, _: read_random_forest(model),
    "sklearn.ForestRegressor": lambda model, _: read_random_forest(model),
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

"""Reading XGBoost's trees from its JSON format."""

import json
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.libraries.agreement import Answers
from gbdtlr.trees.libraries.cuts import just_below
from gbdtlr.trees.libraries.ensemble import Ensemble, Nodes
from gbdtlr.trees.libraries.inputs import Inputs, pandas_categories


def read_xgboost(model: Any, fitted_on: Any = None) -> Ensemble:
    """The trees that `model.predict` uses: an estimator stops at its best round, a Booster does not."""
    import xgboost

    booster, rounds, missing = _settings(model)
    method = json.loads(booster.save_raw("json"))["learner"]["gradient_booster"]
    if method["name"] == "gblinear":
        raise GbdtlrError("This XGBoost model has booster='gblinear', so it has no trees.")
    stored = method.get("gbtree", method)["model"]
    used = stored["trees"][: stored["iteration_indptr"][rounds]]
    if not used:
        raise GbdtlrError("This XGBoost model has no trees. Fit it for one round or more.")
    # DART's weights lie beside the trees since version 3.4, and a level above them before it.
    weights = stored.get("weight_drop") or method.get("weight_drop") or [1.0] * len(used)
    trees = [_nodes(tree, weight) for tree, weight in zip(used, weights, strict=False)]

    # It stores the base score before a link that each objective defines, so ask for one row's margin.
    features = booster.num_features()
    blank = xgboost.DMatrix(np.full((1, features), np.nan), nthread=1)
    margin = booster.predict(blank, output_margin=True, validate_features=False, iteration_range=(0, rounds))
    base_score = margin.ravel().astype(np.float64)
    forests = []
    for tree, output in zip(trees, stored["tree_info"], strict=False):
        base_score[output] -= _value_when_all_missing(tree)
        forests.append(tree.forest(features, output, len(base_score)))

    inputs = Inputs(
        features,
        booster.feature_names,
        dtype=np.float32,
        missing=missing,
        absent=np.nan,
        categories=pandas_categories(fitted_on) or _stored_categories(stored),
    )
    return Ensemble(replace(Forest.concatenate(forests), base_score=base_score), inputs)


def ask_xgboost(model: Any, x: Any) -> Answers:
    import xgboost

    booster, rounds, missing = _settings(model)
    matrix = xgboost.DMatrix(x, missing=missing, enable_categorical=True, nthread=1)
    return Answers(
        model.predict(matrix if model is booster else x, output_margin=True, validate_features=False),
        booster.predict(matrix, pred_leaf=True, validate_features=False, iteration_range=(0, rounds)),
    )


def _settings(model: Any) -> tuple[Any, int, float]:
    """Its Booster, the rounds that it predicts with, and the value that it takes for missing."""
    if not hasattr(model, "get_booster"):
        return model, model.num_boosted_rounds(), np.nan
    booster = model.get_booster()
    rounds = getattr(booster, "best_iteration", booster.num_boosted_rounds() - 1) + 1
    return booster, rounds, np.nan if model.missing is None else model.missing


def _nodes(tree: dict[str, Any], weight: float) -> Nodes:
    if int(tree["tree_param"]["size_leaf_vector"]) > 1:
        raise GbdtlrError(
            "This XGBoost model has a vector in each leaf. Fit it with multi_strategy='one_output_per_tree'."
        )
    conditions = np.array(tree["split_conditions"], np.float32).astype(np.float64)  # at a leaf, its value
    sets = zip(tree["categories_nodes"], tree["categories_segments"], tree["categories_sizes"], strict=True)
    return Nodes(
        left=np.array(tree["left_children"]),
        right=np.array(tree["right_children"]),
        feature=tree["split_indices"],
        threshold=just_below(conditions),
        missing_left=tree["default_left"],
        gain=tree["loss_changes"],
        value=conditions * weight,
        right_categories={node: tree["categories"][start : start + size] for node, start, size in sets},
    )


def _value_when_all_missing(tree: Nodes) -> float:
    child, node = np.where(tree.missing_left, tree.left, tree.right), 0
    while tree.left[node] > 0:
        node = child[node]
    return float(np.take(tree.value, node))


def _stored_categories(stored: dict[str, Any]) -> dict[int, list[Any]]:
    """The categories of the frame that it was fitted on. It keeps them since version 3.1."""
    categories = {}
    for feature, column in enumerate(stored.get("cats", {}).get("enc", [])):
        values = column["values"]
        if column.get("offsets"):
            if min(values, default=0) < 0:
                raise GbdtlrError(
                    "XGBoost cuts short the names of categories that are not ASCII, so this fitted model's "
                    "cannot be matched. Pass it unfitted, with a pandas frame, or use integer categories."
                )
            values = [bytes(values[start:stop]).decode() for start, stop in pairwise(column["offsets"])]
        if values:
            categories[feature] = values
    return categories

"""Reading scikit-learn's tree ensembles."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.private import hist_gradient_boosting
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.leaves import compile_forest, leaves
from gbdtlr.trees.libraries.cuts import bitset_codes
from gbdtlr.trees.libraries.ensemble import Ensemble, Nodes
from gbdtlr.trees.libraries.inputs import Inputs


def read_gradient_boosting(model: Any) -> Ensemble:
    if model.init not in (None, "zero"):
        raise GbdtlrError(
            "This model starts from the predictions of its own `init` estimator, which its trees "
            "do not hold. Fit it with init=None."
        )
    features, outputs = model.n_features_in_, model.estimators_.shape[1]
    trees = [
        _nodes(stage.tree_, model.learning_rate).forest(features, output, outputs)
        for (_, output), stage in np.ndenumerate(model.estimators_)
    ]
    forest, blank = Forest.concatenate(trees), np.zeros((1, features), np.float32)
    with warnings.catch_warnings(action="ignore"):  # that the row has no column names
        raw = getattr(model, "decision_function", model.predict)(blank)
    forest = replace(
        forest, base_score=np.ravel(raw - forest.raw_score(leaves(compile_forest(forest), blank)))
    )
    return Ensemble(forest, _inputs(model, dtype=np.float32))


def read_random_forest(model: Any) -> Ensemble:
    """Its raw prediction is `predict_proba`, or a regressor's `predict`."""
    trees, values, share = [], [], 1 / len(model.estimators_)
    for member in model.estimators_:
        nodes = _nodes(member.tree_, share)
        values.append(member.tree_.value.reshape(len(nodes.left), -1)[nodes.leaf_ids()] * share)
        outputs = values[0].shape[1]
        trees.append(nodes.forest(model.n_features_in_, outputs - 1, outputs))
    return Ensemble(Forest.concatenate(trees), _inputs(model, dtype=np.float32), np.concatenate(values))


def read_hist_gradient_boosting(model: Any) -> Ensemble:
    features, outputs = model.n_features_in_, model.n_trees_per_iteration_
    original, categories = np.arange(features), {}
    rounds, base_score, known = hist_gradient_boosting(model)
    if len(known):  # it moves the categories to the front, and codes them
        original = np.argsort(~model.is_categorical_, kind="stable")
        categories = {int(at): values.tolist() for at, values in zip(original, known, strict=False)}
    trees = [
        _hist_nodes(predictor, original).forest(features, output, outputs)
        for iteration in rounds
        for output, predictor in enumerate(iteration)
    ]
    forest = replace(Forest.concatenate(trees), base_score=base_score)
    return Ensemble(forest, _inputs(model, categories=categories))


def _inputs(model: Any, **habits: Any) -> Inputs:
    names = getattr(model, "feature_names_in_", None)
    return Inputs(model.n_features_in_, None if names is None else list(names), by_value=True, **habits)


def _nodes(tree: Any, scale: float) -> Nodes:
    left, right = tree.children_left, tree.children_right
    loss = tree.impurity * tree.weighted_n_node_samples
    gain = loss - loss[left] - loss[right]
    value = tree.value[:, -1, -1] * scale
    return Nodes(left, right, tree.feature, tree.threshold, tree.missing_go_to_left, gain, value)


def _hist_nodes(predictor: Any, original: Any) -> Nodes:
    nodes = predictor.nodes
    swapped = nodes["is_categorical"] == 1  # it lists the categories that go left
    return Nodes(
        left=np.where(swapped, nodes["right"], nodes["left"]),
        right=np.where(swapped, nodes["left"], nodes["right"]),
        feature=original[nodes["feature_idx"]],
        threshold=nodes["num_threshold"],
        missing_left=nodes["missing_go_to_left"] != swapped,
        gain=nodes["gain"],
        value=nodes["value"],
        right_categories={
            node: bitset_codes(predictor.raw_left_cat_bitsets[nodes["bitset_idx"][node]])
            for node in np.flatnonzero(swapped).tolist()
        },
    )

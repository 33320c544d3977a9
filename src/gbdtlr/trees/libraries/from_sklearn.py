"""Reading scikit-learn's tree ensembles."""

import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import get_tags

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.private import category_splits, forest_categories, hist_gradient_boosting, hist_margins
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.leaves import compile_forest, leaves
from gbdtlr.trees.libraries.agreement import Answers
from gbdtlr.trees.libraries.cuts import bitset_codes
from gbdtlr.trees.libraries.ensemble import Ensemble, Nodes
from gbdtlr.trees.libraries.inputs import Inputs

_BITSET = 1  # a tree's `split_kind` for a listed set of categories; the next is a hashed one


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
    return Ensemble(forest, _inputs(model, dtype=np.float32, takes_nan=False))


def ask_gradient_boosting(model: Any, x: Any) -> Answers:
    return Answers(getattr(model, "decision_function", model.predict)(x), model.apply(x))


def read_random_forest(model: Any) -> Ensemble:
    """Its raw prediction is `predict_proba`, or a regressor's `predict`."""
    trees, values, share = [], [], 1 / len(model.estimators_)
    categories = {}
    if getattr(model, "is_categorical_", None) is not None:  # since version 1.10
        listed = zip(np.flatnonzero(model.is_categorical_), forest_categories(model), strict=True)
        categories = {int(at): known.tolist() for at, known in listed}
    for member in model.estimators_:
        nodes = _nodes(member.tree_, share)
        if categories:
            nodes = nodes._replace(right_categories=_right_categories(member.tree_))
        values.append(member.tree_.value.reshape(len(nodes.left), -1)[nodes.leaf_ids()] * share)
        outputs = values[0].shape[1]
        trees.append(nodes.forest(model.n_features_in_, outputs - 1, outputs))
    takes_nan = get_tags(model).input_tags.allow_nan and model.monotonic_cst is None
    inputs = _inputs(model, dtype=np.float32, categories=categories, takes_nan=takes_nan)
    return Ensemble(Forest.concatenate(trees), inputs, np.concatenate(values))


def ask_random_forest(model: Any, x: Any) -> Answers:
    means = getattr(model, "predict_proba", model.predict)(x)
    if isinstance(means, list):  # of several labels, for each of which a tree has room for the most classes
        width = max(model.n_classes_)
        means = np.hstack([np.pad(own, [(0, 0), (0, width - own.shape[1])]) for own in means])
    return Answers(means, model.apply(x))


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


def ask_hist_gradient_boosting(model: Any, x: Any) -> Answers:
    return Answers(hist_margins(model, x), None)


def _inputs(model: Any, **habits: Any) -> Inputs:
    names = getattr(model, "feature_names_in_", None)
    return Inputs(model.n_features_in_, None if names is None else list(names), by_value=True, **habits)


def _nodes(tree: Any, scale: float) -> Nodes:
    left, right = tree.children_left, tree.children_right
    loss = tree.impurity * tree.weighted_n_node_samples
    gain = loss - loss[left] - loss[right]
    value = tree.value[:, -1, -1] * scale
    return Nodes(left, right, tree.feature, tree.threshold, tree.missing_go_to_left, gain, value)


def _right_categories(tree: Any) -> dict[int, NDArray[np.uint32]]:
    """For each split on categories, the codes that go right, of those that can reach it."""
    words, counts = category_splits(tree)
    reaching = {0: {at: np.arange(count, dtype=np.uint32) for at, count in enumerate(counts) if count >= 0}}
    found = {}
    for node in np.flatnonzero(tree.children_left > 0).tolist():  # a parent comes before its children
        left = right = reaching.pop(node)
        if (feature := tree.feature[node]) in left:
            codes = left[feature]
            if tree.split_kind[node] == _BITSET:
                goes_left = np.isin(codes, bitset_codes(words[node]))
            else:
                goes_left = _mixed(codes ^ words[node, 0]) % 2 == 1
            found[node] = codes[~goes_left]
            left, right = left | {feature: codes[goes_left]}, right | {feature: found[node]}
        reaching[tree.children_left[node]], reaching[tree.children_right[node]] = left, right
    return found


def _mixed(words: NDArray[np.uint32]) -> NDArray[np.uint32]:
    """Chris Wellons's lowbias32 hash, with which extra trees deal categories to the two sides."""
    for shift, factor in ((16, 0x7FEB352D), (15, 0x846CA68B), (16, 1)):
        words = (words ^ (words >> np.uint32(shift))) * np.uint32(factor)
    return words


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

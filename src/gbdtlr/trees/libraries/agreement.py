"""Checking what was read against the library's own answers. A new release can store its trees differently."""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gbdtlr.trees.forest import owners
from gbdtlr.trees.libraries.ensemble import Ensemble

SAMPLE_ROWS = 256
_MOST_CELLS = 2**22  # of the probes, which are dense however wide the model is
_LARGEST = 1e30  # a cut can be infinite, and libraries refuse such values
_MISSING_SHARE = 0.1


class Answers(NamedTuple):
    """What a library says of some rows."""

    margins: ArrayLike  # [rows, outputs]
    nodes: ArrayLike | None  # [rows, trees]: its own number for each leaf, if it tells


def probes(ensemble: Ensemble) -> NDArray[Any]:
    """Rows whose values lie on and just above the cuts, since a fitted model comes without its data."""
    forest, inputs, random = ensemble.forest, ensemble.inputs, np.random.default_rng(0)
    rows = int(np.clip(_MOST_CELLS // forest.n_features, 2, SAMPLE_ROWS))
    feature = forest.feature[owners(forest.cut_offsets)]
    used, counts = np.unique(feature, return_counts=True)
    picks = counts.cumsum() - counts + random.integers(counts, size=(rows, len(used)))
    values = forest.cuts[feature.argsort()[picks]].clip(-_LARGEST, _LARGEST).astype(inputs.dtype)
    values = np.nextafter(values, np.where(random.random(values.shape) < 0.5, values, np.inf))
    values[random.random(values.shape) < _MISSING_SHARE * inputs.takes_nan] = np.nan
    named = inputs.categories if inputs.by_value else {}
    x = np.zeros((rows, forest.n_features), object if named else inputs.dtype)
    x[:, used] = values
    for at, categories in named.items():
        x[:, at] = random.choice(np.array(categories, object), rows)
    return x


def differing_rows(ensemble: Ensemble, leaves: NDArray[Any], own: Answers) -> NDArray[np.bool_]:
    """Where these [rows, trees] leaves, or the margins that they add up to, are not the library's."""
    forest, rows = ensemble.forest, len(leaves)
    columns = leaves + forest.leaf_offsets[:-1]
    vectors = ensemble.vector_values
    margins = forest.raw_score(leaves) if vectors is None else vectors[columns].sum(axis=1)
    own_margins = np.reshape(own.margins, (rows, -1))
    nodes = leaves if own.nodes is None else np.reshape(own.nodes, (rows, -1))
    if own_margins.shape != margins.shape or nodes.shape != leaves.shape:
        return np.ones(rows, np.bool_)
    # XGBoost adds in float32, which rounds once for each tree and a few times for the base score.
    largest = np.abs(margins).max() + np.abs(forest.leaf_values[columns]).sum(axis=1).max()
    tolerance = (forest.n_trees + 8) * np.finfo(np.float32).eps * largest
    close = np.abs(margins - own_margins) <= tolerance
    return ~close.all(axis=1) | (_ranks(leaves) != _ranks(nodes)).any(axis=1)


def _ranks(numbers: NDArray[Any]) -> NDArray[np.intp]:
    """Each value's place among the distinct ones of its column. Libraries number nodes, and we number leaves."""
    return np.column_stack([np.unique(column, return_inverse=True)[1] for column in numbers.T])

"""What must hold of a loaded model, since kernels check no bounds."""

import numpy as np

from gbdtlr.evaluation.metrics import MODELS
from gbdtlr.features.fields import MAX_ORDER
from gbdtlr.features.history import CODE, NUMBER
from gbdtlr.features.table import ENTRY
from gbdtlr.model.model import Fitted
from gbdtlr.runtime.errors import GbdtlrError

_MAX_WIDTH = 100_000  # columns, fields or features
_MAX_TREES = 100_000
_LARGEST = 1e100
_CACHED_ENTRIES = 8192  # checked together, so that the table is read from memory once


def check(model: Fitted) -> None:
    """Raise unless every shape and index is in range, and every weight is finite."""
    schema, objective, layout, history, head = (
        model.schema,
        model.objective,
        model.layout,
        model.history,
        model.head,
    )
    categories, numbers, fields = len(schema.categories), len(schema.numbers), layout.fields
    derived = [column.clock is not None for column in schema.columns]
    _require(schema.inputs and derived == sorted(derived) and (schema.time or not any(derived)), "columns")
    _require(
        max(len(derived), len(fields), len(layout.binnings), len(layout.features)) <= _MAX_WIDTH, "width"
    )
    _require(objective.clicks == (schema.task == "classification"), "task")
    _require(0 < objective.average < 1 or not objective.clicks, "click rate")
    _require(
        min(objective.spread, objective.weight_scale, objective.negatives_kept, head.prior) > 0, "scales"
    )
    _require(layout.drift >= 0 and objective.negatives_kept <= 1, "scales")

    _require((layout.binnings["number"] < numbers).all(), "binnings")
    _require(len(fields) > categories and len(history.codes) == len(fields), "fields")
    _require(history.codes.min() >= 0 and history.codes.max() < 2**48, "fields")
    used = np.arange(MAX_ORDER) < fields["order"][:, None]
    _require((fields["order"] <= MAX_ORDER).all() and (fields["prior"] > 0).all(), "fields")
    _require((fields["atoms"][used] < categories + len(layout.binnings)).all(), "fields")
    kind, source = layout.features["kind"], layout.features["source"]
    _require(((kind <= CODE) & (source < np.where(kind == NUMBER, numbers, len(fields)))).all(), "features")

    entries = history.entries
    _require(np.count_nonzero(entries["key"]) < 0.9 * len(entries), "table")  # a search ends at an empty slot
    for start in range(0, len(entries), _CACHED_ENTRIES):
        part = entries[start : start + _CACHED_ENTRIES]
        _require(all(np.isfinite(part[name]).all() for name in ENTRY.names or () if name != "key"), "table")
        _require(part["variance"].min() >= 0, "table")

    forest = head.forest
    forest.validate()
    _require(forest.n_trees <= _MAX_TREES and len(forest.base_score) == 1, "trees")
    bounds = head.bounds
    _require(len(bounds) > 1 and bounds[0] == 0 and bounds[-1] == forest.n_trees, "forests")
    _require((bounds[1:] >= bounds[:-1]).all(), "forests")
    _require(len(head.means) == len(head.variances) == len(head.support) == len(forest.leaf_values), "leaves")
    with np.errstate(all="ignore"):
        weights = (head.means, head.variances, forest.leaf_values, fields["prior"])
        terms = (head.intercept, head.slope, head.start, objective.average, objective.spread)
        _require(all((np.abs(part, dtype=float) < _LARGEST).all() for part in (*weights, *terms)), "weights")

    _require(len(model.sketch.hashes) == len(model.sketch.counts), "sketch")
    _require(len(model.summary.unseen) in (0, categories), "summary")
    validation = model.summary.validation
    _require(validation is None or tuple(validation.models) == MODELS, "summary")
    _require(len(model.summary.gains) == np.count_nonzero(fields["order"] > 1), "summary")


def _require(holds: object, part: str) -> None:
    if not holds:
        raise GbdtlrError(f"see its {part}")

"""What a model predicts, in the log's own words; and what to say of a log whose labels are unlike the model's."""

import math
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.evaluation.metrics import Tally
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.texts import as_text
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.errors import quoted
from gbdtlr.runtime.wording import abridged, short_amount

_CLEAR = math.log(1.3)  # a shift in log odds that is worth a remark
_SIGMAS = 3


class Outcome(NamedTuple):
    name: str  # as `y = yes`, or the label's name for an amount
    opposite: str  # as `y = no`
    measure: str  # its mean, in words

    @classmethod
    def of(cls, model: Fitted, classes: dict[int, str] | None = None) -> "Outcome":
        """An older model has not kept its labels' spelling, which `classes` then gives."""
        schema, label = model.schema, model.schema.label
        if not model.objective.clicks:
            return cls(label, "", f"mean of {label}")
        if schema.trials:
            return cls(label, f"no {label}", f"share of {schema.trials} with {label}")
        known = (classes or {}) | model.summary.names.get(label, {})
        positive = known.get(1, schema.positive or "1")
        negative = known.get(0, schema.negative)
        name, opposite = (
            f"{label} = {positive}",
            f"{label} = {negative}" if negative else f"{label} ≠ {positive}",
        )
        return cls(name, opposite, f"share of rows with {name}")


def class_names(batch: Batch, rows: Rows, schema: Schema) -> dict[int, str]:
    """How the rows spell a click (1) and its absence (0)."""
    if schema.task != "classification" or schema.trials:
        return {}
    column = batch.table[schema.label]
    return {
        label: abridged(as_text(column.slice(int(found[0]), 1), schema.label)[0].as_py())
        for label in (0, 1)
        if len(found := np.flatnonzero(rows.label == label))
    }


def label_notes(model: Fitted, outcome: Outcome, tally: Tally, negatives_kept: float) -> list[str]:
    """Why the figures look as they do, if the labels explain it."""
    if not model.objective.clicks:
        return []
    (rate, _, rows), usual = tally.means(), tally.yardstick.average
    if not 0 < rate < 1:
        return [
            f"{'Every' if rate else 'No'} row has {outcome.name}, where {_percent(usual)} did in training. AUC needs"
            " both outcomes, and NE only shows how far the predictions are from that one."
            " Were the labels left out, or have they yet to arrive?"
        ]
    shift = math.log(rate / (1 - rate) * (1 - usual) / usual)
    if abs(shift) < max(_CLEAR, _SIGMAS / math.sqrt(rows * rate * (1 - rate))):
        return []
    kept, schema = model.objective.negatives_kept, model.schema
    rates = f"Here {_percent(rate)} of the rows have {outcome.name}, and the model expects {_percent(usual)}."
    if negatives_kept == 1 and kept != 1 and abs(shift + math.log(kept)) < abs(shift):
        return [
            f"{rates} The log looks down-sampled as the training log was, while the predictions are for the whole"
            f" traffic, so NE and calibration are far off. Evaluate it with `--negatives-kept {kept:.15g}`."
        ]
    if negatives_kept != 1 and abs(shift - math.log(negatives_kept)) < abs(shift):
        return [
            f"{rates} That is with each non-click standing for {short_amount(1 / negatives_kept, 3)}, but the log"
            " looks like whole traffic, so NE and calibration are far off. Evaluate it with `--negatives-kept 1`."
        ]
    if abs(shift) < 3 * _CLEAR:
        return []
    cause = f"lack the weights in {quoted(schema.weight)}" if schema.weight else "come from other traffic"
    return [
        f"{rates} NE is against the training rate, so much of it reflects that gap. The log may {cause},"
        " or be down-sampled: see `--negatives-kept`."
    ]


def _percent(rate: float) -> str:
    return f"{short_amount(100 * rate, 3)}%"

"""Metrics, from tallies that merge, so that a log of any size takes bounded memory."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gbdtlr.evaluation.groups import RANK_METRICS, rank_term
from gbdtlr.evaluation.moments import Interval, Moments
from gbdtlr.evaluation.ranking import Ranking
from gbdtlr.evaluation.yardstick import (
    LABEL,
    MODELS,
    ROWS,
    WEIGHT,
    Yardstick,
    gain,
    loss_term,
    prediction_term,
)
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError

_LEAST_EVENTS = 5


class Figures(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one model did. A figure that does not apply, or that the rows cannot give, is None."""

    log_loss: float | None = None
    ne: float | None = None
    ne_interval: Interval | None = None  # 95%
    auc: float | None = None
    calibration: float | None = None
    rmse: float | None = None
    rmse_interval: Interval | None = None
    mae: float | None = None
    r2: float | None = None
    # The share of this model's loss that GBDT+LR saves. Paired by row, its interval is far tighter than NE's.
    gain: float | None = None
    gain_interval: Interval | None = None
    # Means over the groups, and how far GBDT+LR's are above this model's, paired by group.
    gauc: float | None = None
    gauc_interval: Interval | None = None
    gauc_gain: float | None = None
    gauc_gain_interval: Interval | None = None
    ndcg: float | None = None
    ndcg_interval: Interval | None = None
    ndcg_gain: float | None = None
    ndcg_gain_interval: Interval | None = None
    mrr: float | None = None
    mrr_interval: Interval | None = None
    mrr_gain: float | None = None
    mrr_gain_interval: Interval | None = None


class Groups(msgspec.Struct, frozen=True):
    """The groups of some rows, which are then the unit of every interval."""

    column: str
    count: int  # a row that has no value counts as one
    ranked: int  # those whose labels differ


class Confusion(msgspec.Struct, frozen=True):
    """A row is called a click where its probability is at least the threshold."""

    threshold: float
    confusion_matrix: tuple[tuple[float, float], tuple[float, float]]  # [actual][called], weighted
    precision: float
    recall: float
    f1: float
    accuracy: float

    @classmethod
    def of(cls, threshold: float, tn: float, fp: float, fn: float, tp: float) -> "Confusion":
        shares = ((tp, tp + fp), (tp, tp + fn), (2 * tp, 2 * tp + fp + fn), (tp + tn, tp + tn + fp + fn))
        return cls(
            threshold, ((tn, fp), (fn, tp)), *(part / whole if whole else 0.0 for part, whole in shares)
        )

    def swapped(self) -> "Confusion":
        """The same calls, with the figures of the other class."""
        (tn, fp), (fn, tp) = self.confusion_matrix
        return self.of(self.threshold, tp, fn, fp, tn)


class Evaluation(msgspec.Struct, frozen=True, omit_defaults=True):
    """The figures of each model on some rows, and how those rows were chosen."""

    rows: int
    method: str
    models: dict[str, Figures]
    confusion: Confusion | None
    groups: Groups | None = None

    @property
    def figures(self) -> Figures:
        return self.models[MODELS[0]]

    @property
    def skill(self) -> float | None:
        """From 0 for chance to 1 for a perfect model: twice the AUC less one, or R2."""
        return self.figures.r2 if self.figures.auc is None else 2 * self.figures.auc - 1

    def as_dict(self) -> dict[str, Any]:
        """Plain data, with GBDT+LR's own figures at the top level."""
        own = msgspec.to_builtins(self.figures) | msgspec.to_builtins(self.confusion or {})
        undefined = dict.fromkeys(("auc", "calibration") if self.confusion else ("r2",))
        if self.groups:
            undefined |= dict.fromkeys(rank_metrics_for(bool(self.confusion)))
            own["groups"] = msgspec.to_builtins(self.groups)
        models = msgspec.to_builtins(self.models)
        return {"rows": self.rows, **undefined, **own, "method": self.method, "models": models}


def rank_metrics_for(clicks: bool) -> tuple[str, ...]:
    return RANK_METRICS if clicks else ("ndcg",)


@dataclass(frozen=True)
class Tally:
    """Sums over rows, for each of the yardstick's models. Tallies of separate rows add."""

    yardstick: Yardstick
    moments: Moments
    calls: Doubles  # the weight of tn, fp, fn and tp
    errors: Doubles  # [models]: absolute, weighted
    rankings: Sequence[Ranking]  # [models], for clicks

    @classmethod
    def of(
        cls,
        yardstick: Yardstick,
        label: Doubles,
        weight: Doubles,
        predictions: Doubles,
        trials: Doubles | None = None,
    ) -> "Tally":
        """`predictions` has a column for each model but the average. A row may be the mean of several `trials`."""
        rows = yardstick.observe(
            label, weight, predictions, np.ones(len(label)) if trials is None else trials
        )
        weight, clicks = rows.terms[WEIGHT], rows.terms[LABEL]
        return cls(
            yardstick,
            Moments.of(rows.terms, rows.trials),
            np.bincount(2 * (rows.label > 0) + (rows.scores[0] >= yardstick.threshold), weight, 4).astype(
                float
            ),
            np.array([np.einsum("i,i", weight, np.abs(rows.label - scores)) for scores in rows.scores]),
            [Ranking.of(scores, clicks, weight - clicks) for scores in rows.scores if yardstick.clicks],
        )

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(self.rankings, other.rankings, strict=True)
        rankings = [Ranking.of(*map(np.concatenate, zip(*pair, strict=True)), runs=True) for pair in pairs]
        return Tally(
            self.yardstick,
            self.moments + other.moments,
            self.calls + other.calls,
            self.errors + other.errors,
            rankings,
        )

    @property
    def rows(self) -> int:
        return round(self.moments.sums[ROWS])

    def means(self) -> tuple[float, float, float]:
        """The mean label, GBDT+LR's mean prediction, and the number of equal rows that the weights are worth."""
        weight, labels, predicted = self.moments.sums[[WEIGHT, LABEL, prediction_term(0)]].tolist()
        return labels / weight, predicted / weight, self.moments.effective()

    @property
    def measurable(self) -> bool:
        """Whether the rows hold enough of each class for figures and intervals to mean anything."""
        rate, _, rows = self.means()
        return rows * (min(rate, 1 - rate) if self.yardstick.clicks else 1) > _LEAST_EVENTS - 0.5

    def evaluation(self, method: str, grouped: "Grouped | None" = None) -> Evaluation:
        if not self.moments.sums[WEIGHT]:
            raise GbdtlrError(
                "The log has no rows with a weight above zero." if self.rows else "The log has no rows."
            )
        yardstick, moments = self.yardstick, grouped.moments if grouped else self.moments
        models = {
            name: Figures(**self._figures(moments, at), **(grouped.figures(yardstick, at) if grouped else {}))
            for at, name in enumerate(yardstick.models)
        }
        return Evaluation(
            self.rows,
            method,
            models,
            Confusion.of(yardstick.threshold, *self.calls.tolist()) if yardstick.clicks else None,
            Groups(grouped.column, round(moments.units), round(grouped.ranks.units)) if grouped else None,
        )

    def _figures(self, moments: Moments, model: int) -> dict[str, Any]:
        yardstick, (weight, labels) = self.yardstick, moments.sums[[WEIGHT, LABEL]].tolist()
        loss, error = float(moments.sums[loss_term(model)]) / weight, yardstick.error(moments, model)
        if yardstick.clicks:
            calibration = moments.ratio(prediction_term(model), LABEL)[0]
            own = {"log_loss": loss, "auc": self.rankings[model].auc(), "calibration": calibration}
        else:
            squares = float(moments.sums[loss_term(len(yardstick.models) - 1)])
            variance = squares / weight - (labels / weight - yardstick.average) ** 2
            own = {
                "mae": float(self.errors[model]) / weight,
                "r2": 1 - loss / variance if variance > 0 else None,
            }
        return (
            own
            | estimate("ne" if yardstick.clicks else "rmse", error)
            | estimate("gain", gain(moments, model))
        )


class Grouped(NamedTuple):
    """What a tally cannot know until each group's rows have been brought together."""

    column: str
    moments: Moments  # the tally's, with groups as the units
    ranks: Moments

    def figures(self, yardstick: Yardstick, model: int) -> dict[str, Any]:
        found = dict[str, Any]()
        for metric in rank_metrics_for(yardstick.clicks):
            found |= estimate(metric, self.ranks.ratio(rank_term(model, metric)))
            if model:
                found |= estimate(
                    f"{metric}_gain", self.ranks.ratio(rank_term(0, metric), less=rank_term(model, metric))
                )
        return found


def estimate(name: str, found: tuple[float | None, Interval | None]) -> dict[str, Any]:
    """A figure and its interval, under their names."""
    return {name: found[0], f"{name}_interval": found[1]}

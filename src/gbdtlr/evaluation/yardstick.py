"""What predictions are measured against, and the terms that each row adds to the sums behind the figures."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr.evaluation.moments import Interval, Moments
from gbdtlr.runtime.arrays import Doubles, Ints

MODELS = ("GBDT+LR", "LR alone", "trees alone", "average")
FROZEN = "left frozen"  # a backtest's second model
WEIGHT, LABEL, ROWS = range(3)  # a row's first terms. Each model's loss and prediction follow


def loss_term(model: int) -> int:
    return ROWS + 1 + 2 * model


def prediction_term(model: int) -> int:
    return loss_term(model) + 1


def entropy(rate: float) -> float:
    """The log loss of always predicting the true click rate."""
    return -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate)) if 0 < rate < 1 else 0.0


class Observed(NamedTuple):
    """Rows whose labels are whole: one that is a mean of clicks has become its clicks and the rest."""

    source: Ints  # the row that each came from
    label: Doubles
    scores: list[Doubles]  # [models]
    terms: Doubles  # [terms, rows], weighted

    @property
    def trials(self) -> Doubles:
        return self.terms[ROWS]


@dataclass(frozen=True)
class Yardstick:
    """What predictions are measured against."""

    clicks: bool  # else amounts
    average: float  # of the training labels
    threshold: float
    models: tuple[str, ...] = MODELS  # ours, any others, and the average

    @property
    def entropy(self) -> float:
        return entropy(self.average)

    @property
    def rival(self) -> int | None:
        """The model that is none of `MODELS`: a logged score, or ours left frozen."""
        return next((at for at, name in enumerate(self.models) if name not in MODELS), None)

    def losses(self, label: Doubles, predicted: Doubles) -> Doubles:
        """Each row's log loss, or squared error."""
        if not self.clicks:
            return np.square(label - predicted)
        losses, mixed = -np.log(np.where(label > 0, predicted, 1 - predicted)), (label > 0) & (label < 1)
        losses[mixed] = label[mixed] * losses[mixed] - (1 - label[mixed]) * np.log1p(-predicted[mixed])
        return losses

    def observe(self, label: Doubles, weight: Doubles, predictions: Doubles, trials: Doubles) -> Observed:
        """`predictions` has a column for each model but the average."""
        source = np.arange(len(label))
        if self.clicks and (mixed := label % 1 > 0).any():
            source = np.repeat(source, 1 + mixed)
            rest, shares = np.diff(source, prepend=-1) == 0, np.where(mixed, label, 1)[source]
            shares[rest] = 1 - shares[rest]
            label, predictions = np.ceil(label)[source] * ~rest, predictions[source]
            weight, trials = shares * weight[source], shares * trials[source]
        scores = [*predictions.T, np.full(len(label), self.average)]
        terms = np.empty((loss_term(len(scores)), len(label)))
        terms[WEIGHT], terms[LABEL], terms[ROWS] = weight, weight * label, trials
        for model, predicted in enumerate(scores):
            terms[loss_term(model)] = weight * self.losses(label, predicted)
            terms[prediction_term(model)] = weight * predicted
        return Observed(source, label, scores, terms)

    def error(self, moments: Moments, model: int) -> tuple[float | None, Interval | None]:
        """A model's NE, or its RMSE."""

        def scaled(loss: float) -> float:
            return max(loss, 0) / self.entropy if self.clicks else math.sqrt(max(loss, 0))

        loss, interval = moments.ratio(loss_term(model))
        return loss and scaled(loss), interval and (scaled(interval[0]), scaled(interval[1]))


def gain(moments: Moments, model: int) -> tuple[float | None, Interval | None]:
    """The share of a model's loss that GBDT+LR saves."""
    return moments.ratio(loss_term(model), loss_term(model), less=loss_term(0)) if model else (None, None)

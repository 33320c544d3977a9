"""Metrics, from tallies that merge, so that a log of any size takes bounded memory."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError

MODELS = ("GBDT+LR", "LR alone", "trees alone", "average")
_EXACT_SCORES = 1 << 18
_LOGIT_STEP = 2.0**-12  # past that many distinct scores, log odds are rounded to this
_Z = 1.96
_LEAST_EVENTS = 5


class Figures(msgspec.Struct, frozen=True, omit_defaults=True):
    """How one model did. A figure that does not apply, or that the rows cannot give, is None."""

    log_loss: float | None = None
    ne: float | None = None
    ne_interval: tuple[float, float] | None = None  # 95%
    auc: float | None = None
    calibration: float | None = None
    rmse: float | None = None
    rmse_interval: tuple[float, float] | None = None
    mae: float | None = None
    r2: float | None = None
    # The share of this model's loss that GBDT+LR saves. Paired by row, its interval is far tighter than NE's.
    gain: float | None = None
    gain_interval: tuple[float, float] | None = None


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


class Evaluation(msgspec.Struct, frozen=True):
    """The figures of each model on some rows, and how those rows were chosen."""

    rows: int
    method: str
    models: dict[str, Figures]
    confusion: Confusion | None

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
        models = msgspec.to_builtins(self.models)
        return {"rows": self.rows, **undefined, **own, "method": self.method, "models": models}


class Ranking(NamedTuple):
    """Distinct scores, rising, with the weight of the clicks and of the other rows at each."""

    scores: Doubles
    clicks: Doubles
    others: Doubles

    @classmethod
    def of(cls, scores: Doubles, clicks: Doubles, others: Doubles, *, runs: bool = False) -> "Ranking":
        """With `runs`, the scores are a few rising runs, which a stable sort merges in one pass."""
        order = np.argsort(scores, kind="stable" if runs else None)
        ranking = cls(scores[order], clicks[order], others[order])._merged()
        if len(ranking.scores) > _EXACT_SCORES:
            logits = np.rint(np.log(ranking.scores / (1 - ranking.scores)) / _LOGIT_STEP) * _LOGIT_STEP
            ranking = ranking._replace(scores=1 / (1 + np.exp(-logits)))._merged()
        return ranking

    def _merged(self) -> "Ranking":
        firsts = np.flatnonzero(np.diff(self.scores, prepend=-np.inf))
        if len(firsts) == len(self.scores):
            return self
        return Ranking(self.scores[firsts], *(np.add.reduceat(part, firsts) for part in self[1:]))

    def auc(self) -> float | None:
        pairs = self.clicks.sum() * self.others.sum()
        return (
            float(np.sum(self.clicks * (np.cumsum(self.others) - self.others / 2)) / pairs) if pairs else None
        )

    def curves(self) -> tuple[Doubles, Doubles, Doubles]:
        """The false positive rate, recall and precision as the threshold falls. It needs both classes."""
        weighed = self.clicks + self.others > 0
        clicks, others = (np.cumsum(part[weighed][::-1]) for part in (self.clicks, self.others))
        return others / others[-1], clicks / clicks[-1], clicks / (clicks + others)

    def average_precision(self) -> float:
        _, recall, precision = self.curves()
        return float(np.sum(np.diff(recall, prepend=0) * precision))

    def quantiles(self, count: int) -> tuple[Doubles, Doubles]:
        """The mean score and mean label of equally heavy groups, highest first. Ties are split pro rata."""
        weight = self.clicks + self.others
        passed, *sums = (
            np.cumsum(np.append(0, part[::-1])) for part in (weight, weight * self.scores, self.clicks)
        )
        edges = np.linspace(0, passed[-1], count + 1)
        scores, labels = (np.diff(np.interp(edges, passed, part)) / edges[1] for part in sums)
        return scores, labels


def entropy(rate: float) -> float:
    """The log loss of always predicting the true click rate."""
    return -(rate * math.log(rate) + (1 - rate) * math.log1p(-rate)) if 0 < rate < 1 else 0.0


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

    def losses(self, label: Doubles, predicted: Doubles) -> Doubles:
        """Each row's log loss, or squared error."""
        if not self.clicks:
            return np.square(label - predicted)
        losses, mixed = -np.log(np.where(label > 0, predicted, 1 - predicted)), (label > 0) & (label < 1)
        losses[mixed] = label[mixed] * losses[mixed] - (1 - label[mixed]) * np.log1p(-predicted[mixed])
        return losses


@dataclass(frozen=True)
class Tally:
    """Sums over rows, for each of the yardstick's models. Tallies of separate rows add."""

    yardstick: Yardstick
    rows: int
    totals: Doubles  # of w, w^2, w y, and then tn, fp, fn, tp
    sums: Doubles  # [models, 6]: of w loss, w^2 loss, w^2 loss^2, w prediction, w |error|, w^2 loss ours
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
        trials = np.ones(len(label)) if trials is None else trials
        rows = round(trials.sum())
        if yardstick.clicks and len(
            mixed := np.flatnonzero(label % 1)
        ):  # each becomes its clicks and the rest
            shares = np.append(np.where(label % 1, label, 1), 1 - label[mixed])
            chosen, label = np.append(np.arange(len(label)), mixed), np.append(np.ceil(label), 0 * mixed)
            weight, trials, predictions = (
                shares * weight[chosen],
                shares * trials[chosen],
                predictions[chosen],
            )
        columns = [*predictions.T, np.full(len(label), yardstick.average)]
        clicks, sums, unit = weight * label, [], weight / trials
        losses = [yardstick.losses(label, predicted) for predicted in columns]
        for predicted, loss in zip(columns, losses, strict=True):
            crossed = unit * loss
            parts = (loss, crossed, crossed * loss, predicted, np.abs(label - predicted), crossed * losses[0])
            sums.append([np.einsum("i,i", weight, part) for part in parts])
        cells = np.bincount(2 * (label > 0) + (columns[0] >= yardstick.threshold), weight, 4)
        totals = np.array([weight.sum(), (weight * unit).sum(), clicks.sum(), *cells])
        rankings = [Ranking.of(scores, clicks, weight - clicks) for scores in columns if yardstick.clicks]
        return cls(yardstick, rows, totals, np.array(sums), rankings)

    def __add__(self, other: "Tally") -> "Tally":
        pairs = zip(self.rankings, other.rankings, strict=True)
        rankings = [Ranking.of(*map(np.concatenate, zip(*pair, strict=True)), runs=True) for pair in pairs]
        return Tally(
            self.yardstick,
            self.rows + other.rows,
            self.totals + other.totals,
            self.sums + other.sums,
            rankings,
        )

    def means(self) -> tuple[float, float, float]:
        """The mean label, GBDT+LR's mean prediction, and the number of equal rows that the weights are worth."""
        weight, squares, labels = self.totals[:3].tolist()
        return labels / weight, float(self.sums[0, 3]) / weight, weight * weight / squares

    @property
    def measurable(self) -> bool:
        """Whether the rows hold enough of each class for figures and intervals to mean anything."""
        rate, _, rows = self.means()
        return rows * (min(rate, 1 - rate) if self.yardstick.clicks else 1) > _LEAST_EVENTS - 0.5

    def evaluation(self, method: str) -> Evaluation:
        if not self.totals[0]:
            raise GbdtlrError(
                "The log has no rows with a weight above zero." if self.rows else "The log has no rows."
            )
        confusion = (
            Confusion.of(self.yardstick.threshold, *self.totals[3:].tolist())
            if self.yardstick.clicks
            else None
        )
        return Evaluation(
            self.rows,
            method,
            {name: self._figures(at) for at, name in enumerate(self.yardstick.models)},
            confusion,
        )

    def _gain(self, model: int) -> dict[str, Any]:
        (ours, our_squares), (theirs, squares, products) = self.sums[0, [0, 2]], self.sums[model, [0, 2, 5]]
        if not model or not theirs:
            return {}
        ratio = float(ours / theirs)
        margin = (
            _Z * math.sqrt(max(our_squares - 2 * ratio * products + ratio**2 * squares, 0)) / float(theirs)
        )
        return {"gain": 1 - ratio, "gain_interval": (1 - ratio - margin, 1 - ratio + margin)}

    def _figures(self, model: int) -> Figures:
        weight, squares, labels = self.totals[:3].tolist()
        losses, crossed, squared, predicted, errors = self.sums[model, :5].tolist()
        loss = losses / weight
        margin = _Z * math.sqrt(max(squared - 2 * loss * crossed + loss * loss * squares, 0)) / weight
        low, high = max(loss - margin, 0.0), loss + margin
        if self.yardstick.clicks:
            unit = self.yardstick.entropy
            return Figures(
                log_loss=loss,
                ne=loss / unit,
                ne_interval=(low / unit, high / unit),
                auc=self.rankings[model].auc(),
                calibration=predicted / labels if labels else None,
                **self._gain(model),
            )
        variance = float(self.sums[-1, 0]) / weight - (labels / weight - self.yardstick.average) ** 2
        return Figures(
            rmse=math.sqrt(loss),
            rmse_interval=(math.sqrt(low), math.sqrt(high)),
            mae=errors / weight,
            r2=1 - loss / variance if variance > 0 else None,
            **self._gain(model),
        )

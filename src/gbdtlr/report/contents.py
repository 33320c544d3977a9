"""What a report holds, computed once for the page and for JSON."""

from dataclasses import dataclass
from typing import Any, Self

import msgspec
import numpy as np

from gbdtlr.evaluation.metrics import Evaluation
from gbdtlr.evaluation.ranking import Ranking
from gbdtlr.model.findings import Findings
from gbdtlr.model.fitted import Fitted
from gbdtlr.report.contributions import Attribution, spread
from gbdtlr.report.effects import Effect, by_importance, effects
from gbdtlr.report.explanation import Explanation, explain
from gbdtlr.report.facets import Facet, Sample
from gbdtlr.report.subgroups import Subgroups, subgroups
from gbdtlr.report.titles import Titles
from gbdtlr.runtime.arrays import Doubles

_POINTS = 150  # along each axis of a curve


class Curves(msgspec.Struct, frozen=True):
    """Points of one model's ROC and precision-recall curves."""

    false_positive_rate: list[float]
    recall: list[float]
    precision: list[float]
    average_precision: float

    @classmethod
    def of(cls, ranking: Ranking) -> "Curves":
        rates, recall, precision = ranking.curves()
        marks = np.linspace(0, 1, _POINTS + 1)
        kept = np.union1d(np.searchsorted(rates, marks), np.searchsorted(recall, marks))
        return cls(
            rates[kept].tolist(), recall[kept].tolist(), precision[kept].tolist(), ranking.average_precision()
        )


class Decile(msgspec.Struct, frozen=True):
    """A tenth of the rows by weight, counted from the highest predictions."""

    predicted: float
    actual: float
    lift: float | None  # its click rate over that of all the rows


@dataclass(frozen=True, repr=False)
class Contents:
    model: Fitted
    findings: Findings | None
    titles: Titles
    explanation: Explanation
    curves: dict[str, Curves]
    deciles: list[Decile]
    effects: list[Effect]
    rules: Subgroups | None

    @classmethod
    def of(cls, model: Fitted, findings: Findings | None, titles: Titles) -> Self:
        if not findings:
            return cls(model, None, titles, explain(Attribution(model)), {}, [], [], None)
        assert findings.sample
        rankings, rows, curves = findings.tally.rankings, findings.sample.rows, {}
        if findings.evaluation.figures.auc is not None:
            curves = {
                name: Curves.of(ranking)
                for name, ranking in zip(findings.tally.yardstick.models[:-1], rankings, strict=False)
            }
        amounts = rows.weight * rows.label
        ranking = (
            rankings[0] if rankings else Ranking.of(findings.sample.predicted, amounts, rows.weight - amounts)
        )
        predicted, actual = ranking.quantiles(10)
        lifts = (actual / actual.mean()).tolist() if curves else [None] * len(actual)
        deciles = list(map(Decile, predicted.tolist(), actual.tolist(), lifts))
        explanation, found, rules = _learned(model, Sample(findings))
        return cls(model, findings, titles, explanation, curves, deciles, found, rules)

    @property
    def evaluation(self) -> Evaluation | None:
        return self.findings.evaluation if self.findings else self.model.summary.validation

    def as_dict(self) -> dict[str, Any]:
        """Plain data: the keys of `evaluate`, and the rest of the page's figures."""
        own = {"deciles": self.deciles, "curves": self.curves, "loss_by_trees": self.model.summary.curve}
        learned = {"effects": self.effects, "rules": self.rules, "explanation": self.explanation}
        found = self.evaluation.as_dict() if self.evaluation else {}
        if self.findings:
            found |= self.findings.as_dict()
        return found | msgspec.to_builtins(own | learned)


def _learned(model: Fitted, sample: Sample) -> tuple[Explanation, list[Effect], Subgroups | None]:
    attribution, clicks = Attribution(model), model.objective.clicks
    contributions, parts = attribution.by_codec(sample.rows), dict[str, Doubles]()
    worded = {codec.name for codec in model.schema.bags if codec.bag != "vector"}
    for codec, own in zip(model.schema.columns, contributions.T, strict=True):
        name = codec.column if codec.link == "item" and codec.column in worded else codec.name
        parts[name] = parts.get(name, 0) + own  # the trees' flag for a common item goes with its list
    important = by_importance(facets := Facet.all(model, sample), parts)
    return (
        explain(attribution, spread(attribution.to_columns(contributions), sample.rows.weight)),
        effects(facets, important, parts),
        subgroups(sample, important, clicks) if 0 < sample.mean < 1 or not clicks else None,
    )

"""A report: the figures, computed once, and the ways to get them out."""

import html
import os
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gbdtlr.evaluation.metrics import MODELS, Evaluation, Ranking
from gbdtlr.model.model import Fitted
from gbdtlr.report.explanation import Explanation, explain
from gbdtlr.report.findings import Findings
from gbdtlr.runtime.atomic import replacing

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
class Report:
    """What a model learned and, given rows, how it does on them. A notebook shows it as the page."""

    model: Fitted
    findings: Findings | None
    explanation: Explanation
    curves: dict[str, Curves]
    deciles: list[Decile]

    @classmethod
    def of(cls, model: Fitted, findings: Findings | None) -> "Report":
        if not findings:
            return cls(model, None, explain(model), {}, [])
        rankings, rows, curves = findings.tally.rankings, findings.sample.rows, {}
        if findings.evaluation.figures.auc is not None:
            curves = {name: Curves.of(ranking) for name, ranking in zip(MODELS[:-1], rankings, strict=False)}
        amounts = rows.weight * rows.label
        ranking = (
            rankings[0] if rankings else Ranking.of(findings.sample.predicted, amounts, rows.weight - amounts)
        )
        predicted, actual = ranking.quantiles(10)
        lifts = (actual / actual.mean()).tolist() if curves else [None] * len(actual)
        deciles = list(map(Decile, predicted.tolist(), actual.tolist(), lifts))
        return cls(model, findings, explain(model, rows), curves, deciles)

    @property
    def evaluation(self) -> Evaluation | None:
        return self.findings.evaluation if self.findings else self.model.summary.validation

    def as_dict(self) -> dict[str, Any]:
        """Plain data: the keys of `evaluate`, and the rest of the page's figures."""
        own = {"deciles": self.deciles, "curves": self.curves, "loss_by_trees": self.model.summary.curve}
        found = self.evaluation.as_dict() if self.evaluation else {}
        if self.findings:
            found |= self.findings.gaps.as_dict(self.model.schema) | self.findings.slices()
        return found | msgspec.to_builtins(own | {"explanation": self.explanation})

    def html(self) -> str:
        """One page that fetches nothing and runs no script."""
        from gbdtlr.report.page import render

        return render(self)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the page. A failure leaves any earlier file whole."""
        page = self.html().encode()
        with replacing(path) as stream:
            stream.write(page)

    def _repr_html_(self) -> str:
        # A frame keeps the page's styles and the notebook's apart.
        style = "width:100%;height:48rem;border:0"
        return f'<iframe sandbox title="gbdtlr report" style="{style}" srcdoc="{html.escape(self.html())}"></iframe>'

    def __repr__(self) -> str:
        return f"<gbdtlr report on {self.model.schema.label!r}: see .save(path), .html() and .as_dict()>"

"""What a model learned, and why it gave one row its score."""

from typing import Any

import msgspec
import numpy as np

from gbdtlr.columns.cells import as_text
from gbdtlr.columns.rows import Reading, Rows
from gbdtlr.logs.log import Log
from gbdtlr.model.model import Fitted
from gbdtlr.report import tables
from gbdtlr.report.contributions import Attribution
from gbdtlr.report.findings import SAMPLE_ROWS
from gbdtlr.report.rules import Rule, strongest
from gbdtlr.runtime.errors import GbdtlrError

RULES = 10


class _Printed(msgspec.Struct, frozen=True):
    def as_dict(self) -> dict[str, Any]:
        return msgspec.to_builtins(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))


class ColumnUse(msgspec.Struct, frozen=True):
    name: str
    role: str
    values: int | None  # distinct ones seen, for a category
    weight_spread: float  # the standard deviation that training allowed its weights, with its crosses'
    tree_gain: float  # its share of the trees' gain; the rest is on the linear layer's own output
    importance: float | None  # the mean distance of its contribution from the mean; it needs rows


class CrossUse(msgspec.Struct, frozen=True):
    columns: list[str]
    gain: float  # the share of the loss that it saved in the search
    values: int


class Explanation(_Printed, frozen=True):
    """The columns, strongest first, the crosses and the strongest leaves."""

    clicks: bool
    columns: list[ColumnUse]
    crosses: list[CrossUse]
    rules: list[Rule]

    def __str__(self) -> str:
        parts = [tables.columns(self), tables.crosses(self), tables.rules(self)]
        return "\n\n".join(part.text() for part in parts if part.rows)


class Contribution(msgspec.Struct, frozen=True):
    column: str
    value: str | None
    contribution: float


class RowExplanation(_Printed, frozen=True):
    """The baseline and the contributions add up to `score`: the log odds, or for a regression the amount."""

    clicks: bool
    baseline: float
    contributions: list[Contribution]  # largest first
    score: float
    prediction: float

    def __str__(self) -> str:
        return tables.contributions(self).text()


def explain(model: Fitted, rows: Rows | None = None, rules: int = RULES) -> Explanation:
    attribution, forest, codes = Attribution(model), model.head.forest, model.history.codes.tolist()
    gains = np.bincount(forest.feature, forest.gain, forest.n_features)
    shares = gains @ attribution.features / (gains.sum() or 1)
    spreads = model.objective.link[1] * np.sqrt(model.layout.priors @ attribution.fields)
    importance = None
    if rows and rows.weight.any():
        parts = attribution.of(rows)
        importance = np.average(np.abs(parts - np.average(parts, 0, rows.weight)), 0, rows.weight)
    values, roles = {c.name: codes[at] for at, c in enumerate(model.schema.categories, 1)}, model.roles
    columns = [
        ColumnUse(
            name,
            roles[name],
            values.get(name),
            float(spreads[at]),
            float(shares[at]),
            None if importance is None else float(importance[at]),
        )
        for at, name in enumerate(attribution.columns)
    ]
    columns.sort(key=lambda column: -(column.weight_spread if importance is None else column.importance or 0))
    pairs = zip(model.crosses, model.summary.gains, strict=True)
    crosses = [CrossUse(model.field_columns(field), gain, codes[field]) for field, gain in pairs]
    crosses.sort(key=lambda cross: -cross.gain)
    return Explanation(model.objective.clicks, columns, crosses, strongest(model, rules))


def explain_log(model: Fitted, log: Log, rules: int = RULES) -> Explanation:
    """With the columns' importance on the log's first rows, which need no labels."""
    reading, parts, wanted = Reading.of(log, model.schema, labelled=False), [], SAMPLE_ROWS
    for chunk in (chunk for share in log.shares() for chunk in share.chunks()):
        rows = reading.rows(reading.batch(chunk))
        parts.append(rows.take(np.arange(min(rows.size, wanted))))
        if not (wanted := wanted - parts[-1].size):
            break
    if wanted == SAMPLE_ROWS:
        raise GbdtlrError("The log has no rows.")
    return explain(model, Rows.join(parts), rules)


def explain_row(model: Fitted, log: Log, row: int) -> RowExplanation:
    """`row` counts from 0."""
    reading, passed = Reading.of(log, model.schema, labelled=False), 0
    if row < 0:
        raise GbdtlrError(f"Rows count from 0, so there is no row {row}.")
    for chunk in (chunk for share in log.shares() for chunk in share.chunks()):
        batch = reading.batch(chunk)
        if row < passed + batch.rows:
            break
        passed += batch.rows
    else:
        raise GbdtlrError(f"The log has only {passed:,} rows.")
    attribution, rows = Attribution(model), reading.rows(batch).take([row - passed])
    parts = attribution.of(rows)[0]
    found = [
        Contribution(name, as_text(batch.table[name].slice(row - passed, 1), name)[0].as_py(), part)
        for name, part in zip(attribution.columns, parts.tolist(), strict=True)
    ]
    return RowExplanation(
        model.objective.clicks,
        attribution.baseline,
        sorted(found, key=lambda part: -abs(part.contribution)),
        attribution.baseline + float(parts.sum()),
        float(model.score(rows).predictions[0, 0]),
    )

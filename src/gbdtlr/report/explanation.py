"""What a model learned, and why it gave one row its score."""

import math
import re
from dataclasses import replace
from typing import Any

import msgspec
import numpy as np

from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.evaluation.sample import FEWEST_ROWS as SAMPLE_ROWS
from gbdtlr.logs.log import Log
from gbdtlr.logs.texts import as_text
from gbdtlr.model.fitted import Fitted
from gbdtlr.report.contributions import Attribution, spread
from gbdtlr.report.items import ItemUse, row_items, strongest_items
from gbdtlr.report.rules import Rule, strongest
from gbdtlr.report.tables import Table, cell, share
from gbdtlr.report.values import field_title
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.wording import BLANK, abridged, amount, short_amount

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
    name: str  # which tells a number's ranges from its values
    columns: list[str]
    gain: float  # the share of the loss that it saved in the search
    values: int


class FactorUse(msgspec.Struct, frozen=True):
    pairs: list[list[str]]
    rank: int
    gain: float  # the share of the linear layer's loss that they saved, on rows that neither had learned from

    @classmethod
    def of(cls, model: Fitted) -> "FactorUse | None":
        return cls(model.pairs, model.rank, model.summary.factor_gain) if model.pairs else None

    def __str__(self) -> str:
        pairs = ", ".join(map(" x ".join, self.pairs))
        return f"{pairs}: {self.rank} for each value, which save {self.gain:.1%} of the LR's loss"


class Explanation(_Printed, frozen=True):
    """The columns, strongest first, the crosses and the strongest leaves."""

    clicks: bool
    columns: list[ColumnUse]
    crosses: list[CrossUse]
    rules: list[Rule]
    factors: FactorUse | None
    items: list[ItemUse]
    tracks: list[list[str]] | None  # what a live model follows. All else is of its frozen part

    def __str__(self) -> str:
        parts = [
            self.column_table(),
            self.cross_table(),
            item_table(self.items, self.clicks),
            self.rule_table(),
        ]
        if self.tracks is not None:
            note = "The tables above are of the frozen model, which `predict` uses."
            parts.append(
                Table(
                    ["followed live"], [[" x ".join(track) or "all rows"] for track in self.tracks], note=note
                )
            )
        return "\n\n".join(part.text() for part in parts if part.rows)

    def column_table(self) -> Table:
        measured = self.columns[0].importance is not None
        rows = [
            [c.name, c.role, cell(c.values, ","), f"{c.weight_spread:.3f}", share(c.tree_gain)]
            + [cell(c.importance, ".3f")] * measured
            for c in self.columns
        ]
        note = "Weight spread is the size of the column's weights in the LR. " + (
            "Importance is how far the column moves a typical row's score."
            if measured
            else "Give a log to measure importance."
        )
        return Table(
            ["column", "role", "values", "weight spread", "tree gain", *["importance"] * measured],
            rows,
            2,
            note,
        )

    def cross_table(self) -> Table:
        rows = [[cross.name, f"{cross.values:,}", f"{cross.gain:.2%}"] for cross in self.crosses]
        if factors := self.factors:
            pairs = ", ".join(map(" x ".join, factors.pairs))
            rows.insert(0, [f"{factors.rank} factors of {pairs}", "", f"{factors.gain:.2%}"])
        return Table(["cross", "values", "loss saved"], rows)

    def rule_table(self) -> Table:
        rows = [
            [" and ".join(r.conditions), share(r.support), _change(r.effect, self.clicks)] for r in self.rules
        ]
        note = (
            "These are single leaves, short ones first. A score sums a leaf of every tree, so each effect is"
            " small. For segments in the log's own terms, see a report's rules."
            " A missing number counts as 0 unless the leaf says otherwise."
        )
        if any(re.search(r"[ {]#\d", row[0]) for row in rows):
            note += " #7 is the value with code 7, too rare to have its text stored."
        return Table(["leaf", "of rows", "odds" if self.clicks else "effect"], rows, note=note)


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
    items: list[ItemUse]

    def __str__(self) -> str:
        items = item_table(
            self.items, self.clicks, "Each effect is what the row would lose without that one."
        )
        return "\n\n".join(part.text() for part in (self.table(), items) if part.rows)

    def table(self) -> Table:
        clicks = self.clicks

        def signed(value: float) -> str:
            """To the same place in every line, as a sum is set out."""
            places = len(amount(max(abs(self.score), abs(self.baseline))).partition(".")[2])
            return f"{value:+,.{4 if clicks else places}f}"

        rows = [
            [part.column, abridged(part.value or BLANK), signed(part.contribution)]
            + [_change(part.contribution, clicks)] * clicks
            for part in self.contributions
        ]
        first, last = (
            [name, "", signed(value), *[""] * clicks]
            for name, value in (("baseline", self.baseline), ("total", self.score))
        )
        note = f"The prediction is {short_amount(self.prediction, 6)}. The baseline is the part that every row shares."
        return Table(
            ["column", "value", *(["log odds", "odds"] if clicks else ["amount"])],
            [first, *rows, last],
            2,
            note,
        )


def item_table(
    items: list[ItemUse], clicks: bool, note: str = "Each effect is the LR's, for that item or word alone."
) -> Table:
    rows = [[item.column, abridged(item.item), _change(item.effect, clicks)] for item in items]
    return Table(["column", "item or word", "odds" if clicks else "effect"], rows, 2, note)


def _change(value: float, clicks: bool) -> str:
    return f"x{math.exp(value):.3f}" if clicks else amount(value, 4, "+")


def explain(attribution: Attribution, importance: Doubles | None = None, rules: int = RULES) -> Explanation:
    """`importance` is that of each of the schema's inputs."""
    model, forest, codes = (
        attribution.model,
        attribution.model.head.forest,
        attribution.model.store.admitted.tolist(),
    )
    gains = np.bincount(forest.feature, forest.gain, forest.n_features).astype(float)
    shares = attribution.feature_shares(gains) / (gains.sum() or 1)
    spreads = model.objective.link[1] * np.sqrt(attribution.field_shares(model.plan.priors))
    categories, roles = model.schema.categories, model.roles
    values = {
        c.name: codes[at] for c, at in zip(categories, model.plan.own_fields(len(categories)), strict=True)
    }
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
    pairs = zip(model.plan.crosses, model.summary.gains, strict=True)
    crosses = [
        CrossUse(field_title(model, field), model.field_columns(field), gain, codes[field])
        for field, gain in pairs
    ]
    crosses.sort(key=lambda cross: -cross.gain)
    return Explanation(
        model.objective.clicks,
        columns,
        crosses,
        strongest(model, rules) if rules else [],
        FactorUse.of(model),
        strongest_items(model),
        model.tracks if model.live else None,
    )


def explain_log(model: Fitted, log: Log | None, rules: int = RULES) -> Explanation:
    """Given a log, with the columns' importance on its first rows, which need no labels."""
    attribution, rows = Attribution(model), None if log is None else first_rows(model, log)
    return explain(attribution, None if rows is None else spread(attribution.of(rows), rows.weight), rules)


def first_rows(model: Fitted, log: Log) -> Rows:
    reading, parts, wanted = Reading.of(log, model.schema, labelled=False), [], SAMPLE_ROWS
    for rows in reading.all_rows(log):
        parts.append(rows.take(np.arange(min(rows.size, wanted))))
        if not (wanted := wanted - parts[-1].size):
            break
    if wanted == SAMPLE_ROWS:
        raise GbdtlrError("The log has no rows.")
    return Rows.join(parts)


def explain_row(model: Fitted, log: Log, row: int) -> RowExplanation:
    """`row` counts from 0."""
    reading, passed = Reading.of(log, model.schema, labelled=False), 0
    if row < 0:
        raise GbdtlrError(f"Rows count from 0, so there is no row {row}.")
    for chunk in log.chunks():
        batch = reading.batch(chunk)
        if row < passed + batch.rows:
            break
        passed += batch.rows
    else:
        raise GbdtlrError(f"The log has only {passed:,} rows.")
    attribution, rows = Attribution(model), reading.rows(batch).take([row - passed])
    parts = attribution.of(rows)[0]
    cells = batch.table.slice(row - passed, 1)
    texts = {
        name: as_text(cells[name], name)[0].as_py() for name in reading.names
    }  # a position may be absent
    found = [
        Contribution(name, texts.get(name), part)
        for name, part in zip(attribution.columns, parts.tolist(), strict=True)
    ]
    return RowExplanation(
        model.objective.clicks,
        attribution.baseline,
        sorted(found, key=lambda part: -abs(part.contribution)),
        attribution.baseline + float(parts.sum()),
        float(model.score(rows).predictions[0, 0]),
        row_items(model, rows, replace(batch, table=cells)),
    )

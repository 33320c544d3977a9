"""An evaluation's results as tables and sentences, for the terminal and the page alike."""

import math
from typing import Any

from gbdtlr.columns.times import ORDER
from gbdtlr.evaluation.metrics import Confusion, Evaluation, Figures, rank_metrics_for
from gbdtlr.evaluation.segments import Breakdown
from gbdtlr.evaluation.slices import LEAST_EVENTS, LEAST_UNITS, Slice
from gbdtlr.evaluation.yardstick import FROZEN, MODELS
from gbdtlr.features.plan import MARGIN
from gbdtlr.model.findings import Findings
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.outcome import Outcome
from gbdtlr.report.privacy import FEWEST_QUOTED, is_personal, looks_personal
from gbdtlr.report.tables import Table, cell, share, span, with_margin
from gbdtlr.runtime.wording import BLANK, TIME_UNITS, counted, listed, short_amount

Columns = dict[str, tuple[str, str]]  # heading -> a figure's name and its form
_GAIN: Columns = {"GBDT+LR's gain": ("gain", ".2%")}
_CLICKS: Columns = {
    "log loss": ("log_loss", ".4f"),
    "NE": ("ne", ".4f"),
    "AUC": ("auc", ".4f"),
    "calibration": ("calibration", ".4f"),
}
_AMOUNTS: Columns = {"RMSE": ("rmse", "amount"), "MAE": ("mae", "amount"), "R2": ("r2", ".4f")}


def _cells(found: Any, columns: Columns) -> list[str]:
    return [
        with_margin(getattr(found, name), getattr(found, f"{name}_interval", None), form)
        for name, form in columns.values()
    ]


def figures(models: dict[str, Figures], clicks: bool) -> Table:
    columns = _CLICKS if clicks else _AMOUNTS
    if any(found.gain is not None for found in models.values()):
        columns = columns | _GAIN
    rows = [[name, *_cells(found, columns)] for name, found in models.items()]
    return Table(["", *columns], rows, minor=["log loss", "calibration", "MAE"])


def ranks(evaluation: Evaluation, models: dict[str, Figures]) -> Table:
    """Of rows that have groups."""
    assert evaluation.groups
    groups, metrics = evaluation.groups, rank_metrics_for(clicks := bool(evaluation.confusion))
    columns = {metric.upper(): (metric, ".4f") for metric in metrics}
    columns[f"GBDT+LR's lead in {metrics[0].upper()}"] = f"{metrics[0]}_gain", "+.4f"
    which = "have both outcomes" if clicks else "have differing amounts, none negative"
    some = f"{groups.ranked:,} of " * (groups.ranked < groups.count)
    note = f"Means over the {some}{groups.count:,} groups of {groups.column} that {which}. "
    note += "1 is a perfect order, and the average's is a random one."
    if not groups.ranked:
        return Table([], [], note=f"No groups of {groups.column} {which}, so there is no order to measure.")
    rows = [[name, *_cells(found, columns)] for name, found in models.items()]
    return Table(["", *columns], rows, note=note, minor=["MRR"])


def legend(model: Fitted, evaluation: Evaluation) -> str:
    """What the intervals and the other models are."""
    unit = f", with groups of {evaluation.groups.column} as the unit" if evaluation.groups else ""
    meanings = {
        MODELS[
            1
        ]: "LR alone is the regression on the columns and crosses, with any latent factors, and without trees.",
        MODELS[2]: trees_alone(model),
        FROZEN: "Left frozen is the same model, learning nothing.",
        MODELS[3]: "The average gives every row the training mean.",
    }
    return " ".join(
        [
            f"± is a 95% interval{unit}. The gain is the share of that model's loss that GBDT+LR saves.",
            *(
                meanings.get(name, f"{name} is the score that was logged.")
                for name in list(evaluation.models)[1:]
            ),
        ]
    )


def trees_alone(model: Fitted) -> str:
    if not is_stacked(model):
        return "Trees alone are the trees' own sum, with no LR."
    return "Trees alone are boosted from the LR's estimate, so they include it, and lack only the LR on their leaves."


def is_stacked(model: Fitted) -> bool:
    """Whether the trees include the LR."""
    return bool(model.head.start or (model.plan.features["kind"] == MARGIN).any())


def verdict(model: Fitted, evaluation: Evaluation, *, ranking: bool = False) -> str:
    """What the paired intervals say of GBDT+LR beside each of the others: in loss, or in `ranking` each group."""
    if evaluation.confusion and evaluation.figures.auc is None:
        return "All these rows have one outcome, so they cannot judge the model."
    spoken = {
        MODELS[3]: "the average",
        MODELS[1]: "the LR alone",
        MODELS[2]: "the trees boosted from the LR" if is_stacked(model) else "the trees alone",
        FROZEN: "itself left frozen",
    }
    spoken = {
        name: f"the logged {name}" for name in list(evaluation.models)[1:] if name not in spoken
    } | spoken
    interval = f"{rank_metrics_for(bool(evaluation.confusion))[0]}_" * ranking + "gain_interval"
    found: dict[str, list[str]] = {"beats": [], "is level with": [], "trails": []}
    for name in (name for name in spoken if name in evaluation.models):
        low, high = getattr(evaluation.models[name], interval) or (0, 0)
        found["beats" if low > 0 else "trails" if high < 0 else "is level with"].append(spoken[name])
    return f"GBDT+LR {', and '.join(f'{verb} {listed(names)}' for verb, names in found.items() if names)}."


def confusion(found: Confusion, outcome: Outcome) -> Table:
    names = outcome.opposite, outcome.name
    rows = [
        [name, *(f"{count:,.0f}" for count in counts)]
        for name, counts in zip(names, found.confusion_matrix, strict=True)
    ]
    return Table(["actual", *(f"called {name}" for name in names)], rows)


def classes(found: Confusion, outcome: Outcome) -> Table:
    rows = [
        [
            name,
            *(f"{value:.3f}" for value in (c.precision, c.recall, c.f1)),
            f"{sum(c.confusion_matrix[1]):,.0f}",
        ]
        for name, c in zip((outcome.opposite, outcome.name), (found.swapped(), found), strict=True)
    ]
    return Table(["", "precision", "recall", "F1", "support"], rows)


def segments(name: str, found: Breakdown, findings: Findings) -> Table:
    table = _slices(name, found.slices, findings)
    unsure = " The column has too many values to track, so a common one may be among the rest."
    return table._replace(note=table.note + unsure * (not found.exact))


def page_segments(model: Fitted, name: str, found: Breakdown, findings: Findings) -> Table:
    """With people numbered, and not named."""
    table, whole = segments(name, found, findings), all(part.value is not None for part in found.slices)
    personal = not found.binned and is_personal(model, name, len(found.slices) if whole else math.inf)
    hidden = [
        part.value not in (None, BLANK)
        and (personal or looks_personal(part.value or "") or (not whole and part.rows < FEWEST_QUOTED))
        for part in found.slices
    ]
    rows = [[f"(hidden {at + 1})" if hidden[at] else row[0], *row[1:]] for at, row in enumerate(table.rows)]
    note = (
        " Values that may pick out a person are hidden here. The terminal and JSON have them, in this order."
    )
    return table._replace(rows=rows, note=table.note + note * any(hidden))


def periods(findings: Findings) -> Table:
    table, period = _slices("from", findings.over_time, findings), findings.period or 0
    if findings.question.schema.time_format == ORDER:
        return table
    shown = len(
        "2024-01-31" + " 12:00" * (period < TIME_UNITS["day"]) + ":00" * (period < TIME_UNITS["minute"])
    )
    return table._replace(rows=[[start[:shown], *cells] for start, *cells in table.rows])


def period_length(findings: Findings) -> str:
    period = findings.period or 0
    if findings.question.schema.time_format == ORDER:
        return short_amount(period)
    unit, size = next(pair for pair in TIME_UNITS.items() if period % pair[1] == 0)
    return counted(period / size, unit)


def _slices(heading: str, slices: list[Slice], findings: Findings) -> Table:
    yardstick = findings.question.yardstick
    mean, error, form = ("rate", "NE", ".3f") if yardstick.clicks else ("amount", "RMSE", "amount")
    columns: Columns = {"predicted": ("predicted", mean), error: (error.lower(), form)}
    notes = [f"Actual is the {findings.outcome.measure}."]
    if rival := yardstick.rival and yardstick.models[yardstick.rival]:
        columns |= {
            f"{error} of {rival}": ("frozen" if rival == FROZEN else "baseline", form),
            "gain": ("gain", ".1%"),
        }
        notes.append(f"The gain is over {'the model ' * (rival == FROZEN)}{rival}, as a share of its loss.")
    elif yardstick.clicks:
        columns |= {"own NE": ("own_ne", form)}
        notes.append("Own NE is against those rows' own rate, so it can be compared between them.")
    if yardstick.clicks and not (rival and rival != FROZEN):
        columns = {"predicted": columns["predicted"], "calibration": ("calibration", ".2f")} | columns
    spans = any(part.actual_interval for part in slices)
    if any(part.small for part in slices):
        unit = "groups" if findings.question.group and spans else "rows"
        few = f", or under {LEAST_EVENTS} of either outcome" * yardstick.clicks
        notes.append(f"* is too small to rely on: under {LEAST_UNITS} {unit}{few}.")
    rows = [
        [
            "(the rest)" if part.value is None else part.value,
            f"{'* ' * part.small}{part.rows:,}",
            cell(part.actual, mean),
            *[span(part.actual_interval, mean)] * spans,
            *_cells(part, columns),
        ]
        for part in slices
    ]
    minor = ["95% interval", "calibration", "own NE", f"{error} of {rival}", *[error] * bool(spans or rival)]
    return Table(
        [heading, "rows", "actual", *["95% interval"] * spans, *columns], rows, 1, " ".join(notes), minor
    )


def roles(model: Fitted, findings: Findings | None) -> Table:
    """Every column of the training log, with its gaps in the measured rows."""
    if not findings:
        return Table(["column", "role"], list(model.roles.items()), words=2)
    shares = {
        codec.name: [
            share(findings.gaps[kind].get(codec.name, 0) / findings.lines) if applies else ""
            for kind, applies in (("missing", codec.category or codec.number), ("unseen", codec.category))
        ]
        for codec in model.schema.columns
    }
    rows = [[name, role, *shares.get(name, ["", ""])] for name, role in model.roles.items()]
    return Table(["column", "role", "missing", "unseen"], rows, words=2)

"""What a model learned, as the page's tables and sentences."""

import math
from typing import NamedTuple

import numpy as np

from gbdtlr.evaluation.slices import LEAST_UNITS
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.outcome import Outcome
from gbdtlr.report.effects import NEW, REST, Effect, Level
from gbdtlr.report.explanation import Explanation, item_table
from gbdtlr.report.privacy import is_personal, looks_personal
from gbdtlr.report.subgroups import Subgroups
from gbdtlr.report.tables import Table, cell, share, span
from gbdtlr.runtime.wording import BLANK, amount, counted, listed

_TREND = 0.85  # how well the effects must correlate with the ranges' order, to be said to rise or fall
_FEWEST_STEPS = 4
_NOTABLE = 0.02  # an item's effect, in log odds or in standard deviations of the amount
_NEARLY, _MOST_NAMED = 0.8, 4  # a level with that much of the largest effect is named beside it


class Bar(NamedTuple):
    """One row of an effect's plot. Its ends are shares of the plot's width."""

    level: Level
    start: float
    width: float
    cut: bool  # whether it runs off the scale
    effect: str
    actual: str


def reach(effects: list[Effect]) -> tuple[float, float]:
    """The ends of the scale that all the plots share. A rare level's bar may run off it."""
    levels = [level for effect in effects for level in (*effect.levels, *effect.pairs)]
    sizes = [0, *(level.effect for level in _common(levels))]
    return min(sizes), max(sizes) if max(sizes) > min(sizes) else 1


def _common(levels: list[Level]) -> list[Level]:
    common = [level for level in levels if level.rows >= LEAST_UNITS]
    return common if len(common) > 1 else levels


def bar(level: Level, ends: tuple[float, float], clicks: bool) -> Bar:
    start, stop = np.interp(sorted([0, level.effect]), ends, (0, 1)).tolist()
    actual = cell(level.actual, "rate") if clicks else amount(level.actual, 4)
    cut = not ends[0] <= level.effect <= ends[1]
    return Bar(level, start, stop - start, cut, _moved(level.effect, clicks), actual)


def _moved(effect: float, clicks: bool) -> str:
    return f"×{amount(math.exp(effect), 3 if effect >= 0 else 2)}" if clicks else amount(effect, 3, "+")


def sentence(effect: Effect, clicks: bool) -> str:
    """A column's direction, if it has one, and where it moves the score most."""
    if effect.pairs:
        return _joint(effect, clicks)
    named = [level for level in effect.levels if level.value not in (REST, NEW)]
    named = named if len(named) > 1 else effect.levels
    cause = f"the value's past {'rate' if clicks else 'mean'}" if effect.kind == "history" else effect.column
    levels, subject = _common(named), "The odds" if clicks else "The prediction"
    ordered = [level for level in levels if level.value not in (BLANK, NEW)]
    if effect.kind in ("ranges", "history") and abs(trend := _trend(ordered)) > _TREND:
        steady = (np.diff([level.effect for level in ordered]) * trend >= 0).all()
        verb = "mostly " * (not steady) + ("rise" if trend > 0 else "fall") + "s" * (not clicks)
        ends = (pick(ordered, key=lambda level: trend * level.effect) for pick in (min, max))
        start, end = (f"{_moved(level.effect, clicks)} where it is {level.value}" for level in ends)
        said = f"{subject} {verb} with {cause}, from {start} to {end}."
    else:
        verb = "has" if effect.kind == "items" else "is"
        high, low = (_extremes(effect, levels, side, clicks) for side in (1, -1))
        said = f"{subject} {'are' if clicks else 'is'} highest where {cause} {verb} {high},"
        said += f" and lowest where it {verb} {low}."
        rare = any(pick(named, key=lambda level: level.effect) not in levels for pick in (min, max))
        if rare or effect.kind == "items" or effect.levels[-1].value == REST:
            said = f"Rare values aside, t{said[1:]}"
    return said + (
        f" Much of its effect depends on {listed(effect.depends_on)}." if effect.depends_on else ""
    )


def _joint(effect: Effect, clicks: bool) -> str:
    ends = (("raises", effect.pairs[0], 1), ("lowers", effect.pairs[-1], -1))
    moves = (
        f"{verb} {'the odds' if clicks else 'the prediction'} where {level.value} ({_moved(level.effect, clicks)})"
        for verb, level, side in ends
        if side * level.effect > 0
    )
    return f"Its effect depends on {effect.depends_on[0]}: it {', and '.join(moves)}."


def _trend(levels: list[Level]) -> float:
    if len(levels) < _FEWEST_STEPS:
        return 0.0
    rows = [level.rows + 1 for level in levels]
    (first, both), (_, second) = np.cov(
        range(len(levels)), [level.effect for level in levels], aweights=rows, ddof=0
    )
    return float(both / math.sqrt(first * second)) if second > 0 else 0.0


def _extremes(effect: Effect, levels: list[Level], side: int, clicks: bool) -> str:
    """The highest levels or, for a negative `side`, the lowest."""
    top, *others = sorted(levels, key=lambda level: -side * level.effect)
    near = [level for level in others if side * level.effect > _NEARLY * side * top.effect > 0]
    near = near if len(near) < _MOST_NAMED else []
    if effect.kind in ("ranges", "history") or not near:
        return listed([f"{level.value} ({_moved(level.effect, clicks)})" for level in (top, *near[:1])], "or")
    sizes = " to ".join(dict.fromkeys(_moved(level.effect, clicks) for level in (top, near[-1])))
    return f"{listed([level.value for level in (top, *near)], 'or')} ({sizes})"


def rules(found: Subgroups, outcome: Outcome, clicks: bool) -> Table:
    form, overall = "rate" if clicks else "amount", found.overall
    rows = [
        [
            " and ".join(rule.conditions),
            share(rule.share),
            cell(rule.actual, form),
            span(rule.actual_interval, form),
            f"×{rule.actual / overall:.2f}" if clicks else amount(rule.actual - overall, 3, "+"),
            cell(rule.predicted, form),
        ]
        for rule in found.held
    ]
    note = (
        f"Actual is the {outcome.measure}, which is {cell(overall, form)} overall. The rules were chosen on"
        f" {counted(found.chosen_on, 'row')}, and every figure is of {found.checked_on:,} others. They may overlap."
    )
    if found.failed:
        note += f" Left out: {counted(found.failed, 'rule')} that those rows did not bear out."
    headings = ["rows where", "share", "actual", "95% interval", "against overall", "predicted"]
    return Table(headings, rows, note=note, minor=["95% interval"])


def items(model: Fitted, found: Explanation) -> Table:
    shown = [
        item
        for item in found.items
        if abs(item.effect) >= _NOTABLE * model.objective.link[1]
        and not (is_personal(model, item.column) or looks_personal(item.item))
    ]
    rows = [[item.column, item.item, _moved(item.effect, found.clicks)] for item in shown]
    return item_table([], found.clicks)._replace(rows=rows)

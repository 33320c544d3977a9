"""The figures on the rows that training holds back."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.evaluation.ledger import Review
from gbdtlr.evaluation.metrics import Evaluation, Grouped
from gbdtlr.model.measuring import entries, tally, total
from gbdtlr.model.parts import Scored
from gbdtlr.model.question import known_groups
from gbdtlr.runtime.arrays import Keys
from gbdtlr.runtime.executor import Task
from gbdtlr.training.live_hint import live_note
from gbdtlr.training.order import Run, merge
from gbdtlr.training.planning import Planned


def held_groups(run: Planned) -> list[Task[Keys]]:
    """The groups of each held block's rows, if there are any. Learning drops them unless they are an input."""
    if not (group := run.roles.schema.group):
        return []
    ordered = dataclasses.replace(run.ordered, runs=list(run.ordered.runs))  # its blocks would free them
    column = [codec.name for codec in ordered.schema.categories].index(group)
    return [
        run.executor.submit(_groups, column, *parts) for parts in ordered.blocks(run.edges[run.held_from :])
    ]


def _groups(column: int, *parts: Run) -> Keys:
    return known_groups(merge(*parts).rows.keys[:, column])


class Validated(NamedTuple):
    figures: Evaluation | None
    notes: list[str]
    unseen: list[float]  # for each category, the share of the rows whose value was new


def validate(run: Planned, held_out: list[Task[Scored]], groups: list[Task[Keys]]) -> Validated:
    return run.executor.fetch(_validate, run, len(held_out), *held_out, *groups)


def _validate(run: Planned, blocks: int, *values: Any) -> Validated:
    held_out, groups = list(values[:blocks]), list(values[blocks:])
    figures, notes = _figures(run, held_out, groups)
    notes += live_note(run.roles.schema, run.objective, held_out) if run.options.live is None else []
    unseen = np.mean([part.unseen / part.rows.size for part in held_out], axis=0).tolist() if held_out else []
    return Validated(figures, notes, unseen)


def _figures(run: Planned, held_out: list[Scored], groups: list[Keys]) -> tuple[Evaluation | None, list[str]]:
    """Or a note on why there are none."""
    if not held_out:
        return None, ["The log is too small to hold rows back, so the model cannot be measured on it."]
    yardstick, grouped = run.objective.yardstick(), None
    measured = total(tally(yardstick, part) for part in held_out)
    if not measured.measurable:
        lack = "clicks" if measured.means()[0] < 0.5 else "rows without a click"
        return None, [f"The rows held back have too few {lack}, so the model cannot be measured on them."]
    if group := run.roles.schema.group:
        review = Review.of(
            yardstick, [], *(entries(*pair, []) for pair in zip(held_out, groups, strict=True))
        )
        grouped = Grouped(group, review.moments, review.ranks)
    which = "the latest rows" if run.roles.schema.time else f"{'groups' if group else 'rows'} drawn at random"
    method = f"{which}, each scored by history, trees and weights that had not seen it"
    return measured.evaluation(method, grouped), []

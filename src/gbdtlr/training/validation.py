"""The figures on the rows that training holds back."""

import dataclasses

from gbdtlr.evaluation.ledger import Review
from gbdtlr.evaluation.metrics import Evaluation, Grouped
from gbdtlr.model.measuring import entries, tally, total
from gbdtlr.model.parts import Scored
from gbdtlr.model.question import known_groups
from gbdtlr.runtime.arrays import Keys
from gbdtlr.runtime.executor import results
from gbdtlr.training.order import Run, merge
from gbdtlr.training.planning import Planned


def held_groups(run: Planned) -> list[Keys]:
    """The groups of each held block's rows, if there are any. Learning drops them unless they are an input."""
    if not (group := run.roles.schema.group):
        return []
    ordered = dataclasses.replace(
        run.ordered, runs=list(run.ordered.runs)
    )  # going through its blocks frees them
    column = [codec.name for codec in ordered.schema.categories].index(group)
    blocks = ordered.blocks(run.edges[run.held_from :])
    return list(results(run.executor, (run.executor.submit(_groups, column, *parts) for parts in blocks)))


def _groups(column: int, *parts: Run) -> Keys:
    return known_groups(merge(*parts).rows.keys[:, column])


def validate(
    run: Planned, held_out: list[Scored], groups: list[Keys], method: str
) -> tuple[Evaluation | None, list[str]]:
    """The figures, or a note on why there are none."""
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
    return measured.evaluation(method, grouped), []

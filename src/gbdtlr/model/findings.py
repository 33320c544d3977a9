"""What was found on labelled rows: those of a log, of a replay, or that training held back."""

from dataclasses import dataclass
from typing import Any

import msgspec

from gbdtlr.evaluation.metrics import Evaluation, Tally
from gbdtlr.evaluation.sample import Reservoir
from gbdtlr.evaluation.segments import Breakdown
from gbdtlr.evaluation.slices import Slice
from gbdtlr.model.outcome import Outcome
from gbdtlr.model.question import Question


@dataclass(frozen=True)
class Findings:
    question: Question
    outcome: Outcome
    evaluation: Evaluation
    tally: Tally
    lines: int  # the rows of the log, however many trials each stands for
    gaps: dict[str, dict[str, int]]  # how many of those had a missing, infinite or unseen value, by column
    notes: list[str]
    by: dict[str, Breakdown]
    over_time: list[Slice]
    period: float | None  # their length, in seconds or the time column's own units
    sample: Reservoir | None  # if the question was detailed
    held_out: bool = False  # whether training held the rows back

    def slices(self) -> dict[str, Any]:
        return msgspec.to_builtins({"over_time": self.over_time, "period": self.period, "by": self.by})

    def as_dict(self) -> dict[str, Any]:
        found = self.evaluation.as_dict() | self.gaps | {"notes": self.notes}
        return found | (self.slices() if self.by or self.sample or self.question.timed else {})

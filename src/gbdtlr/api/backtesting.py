"""A backtest: a replay's scores, measured beside those of the model left frozen."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.evaluation.yardstick import FROZEN, MODELS
from gbdtlr.logs.log import Log
from gbdtlr.model.findings import Findings
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import Measured, conclude, measure
from gbdtlr.model.question import Asked, Question
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.executor import Executor, Task
from gbdtlr.training.replay import Stretch, Timeline, player

_MODELS = (MODELS[0], FROZEN, MODELS[-1])


class Backtest(NamedTuple):
    findings: Findings
    scores: Doubles  # in the log's order

    def as_dict(self) -> dict[str, Any]:
        return self.findings.as_dict()


def backtest(model: Fitted, log: Log, every: object, asked: Asked, executor: Executor) -> Backtest:
    """The log is learned from, so it must be down-sampled as the training log was, and is measured as such."""
    question, reading = Question.of(model, log, asked)
    question = dataclasses.replace(
        question,
        yardstick=dataclasses.replace(question.yardstick, models=_MODELS),
        negatives_kept=model.objective.negatives_kept,
        timed=True,
    )
    timeline = Timeline(log, reading, question, executor)
    (play, how, notes), scores = player(model, timeline, every, executor), np.empty(timeline.rows)

    def measured() -> Iterator[Task[Measured]]:
        for stretch in timeline.stretches():
            scores[stretch.numbers] = own = play(stretch.rows)
            yield executor.submit(_measure, model, question, stretch, own)

    found = conclude(model, question, measured(), executor, how)
    return Backtest(dataclasses.replace(found, notes=found.notes + notes()), scores)


def _measure(model: Fitted, question: Question, stretch: Stretch, scores: Doubles) -> Measured:
    scored = model.score(stretch.rows, threads=1)
    predictions = np.column_stack([scores, scored.predictions[:, 0]])
    return measure(question, scored._replace(predictions=predictions), stretch.groups, [])

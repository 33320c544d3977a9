"""A backtest: a replay's scores, measured beside those of the model left frozen."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.rows import Rows
from gbdtlr.evaluation.metrics import MODELS
from gbdtlr.evaluation.slices import Periods, row_sums
from gbdtlr.logs.log import Log
from gbdtlr.model.fitted import Fitted
from gbdtlr.report.findings import Findings, Sums
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.executor import Executor, Task, results
from gbdtlr.training.replay import Timeline, player

_MODELS = (MODELS[0], "left frozen", MODELS[-1])


class Backtest(NamedTuple):
    findings: Findings
    scores: Doubles  # in the log's order

    def as_dict(self) -> dict[str, Any]:
        return self.findings.evaluation.as_dict() | {"over_time": self.findings.slices()["over_time"]}


def backtest(model: Fitted, log: Log, every: object, executor: Executor) -> Backtest:
    timeline = Timeline(model, log, executor)
    (play, how), scores = player(model, timeline, every, executor), np.empty(timeline.rows)

    def measured() -> Iterator[Task[tuple[Sums, Periods]]]:
        for rows, numbers in timeline.stretches():
            scores[numbers] = own = play(rows)
            yield executor.submit(_measure, model, rows, own)

    parts = results(executor, measured())
    sums, frozen = next(parts)
    for more, periods in parts:
        sums, frozen = sums + more, frozen + periods
    learned = model.sketch.share_of(sums.measured.sketch)
    found = sums.findings(
        model.schema, f"{how}, but {sums.measured.method(model)}" if learned else how, timed=True
    )
    before = dataclasses.replace(sums, periods=frozen).findings(model.schema, "", timed=True).over_time
    pairs = zip(found.over_time, before, strict=True)
    over_time = [replace(own, frozen=other.rmse if other.ne is None else other.ne) for own, other in pairs]
    return Backtest(dataclasses.replace(found, over_time=over_time), scores)


def _measure(model: Fitted, rows: Rows, scores: Doubles) -> tuple[Sums, Periods]:
    scored, yardstick = (
        model.score(rows, threads=1),
        dataclasses.replace(model.objective.yardstick(), models=_MODELS),
    )
    predictions = np.column_stack([scores, scored.predictions[:, 0]])
    own, frozen = (row_sums(yardstick, rows.label, rows.weight, column) for column in predictions.T)
    return Sums.of(model.schema, yardstick, scored._replace(predictions=predictions), own, {}), Periods.of(
        rows.time, frozen
    )

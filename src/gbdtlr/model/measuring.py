"""Scoring and evaluating whole logs, a chunk at a time."""

import functools
import operator
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.evaluation.metrics import Evaluation, Tally, Yardstick
from gbdtlr.logs.chunks import Batch, Chunk
from gbdtlr.logs.log import Log
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import Scored
from gbdtlr.model.sketch import Sketch
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor, results

T = TypeVar("T")
_LEAST_UNSEEN, _UNUSUAL = 20, 0.3  # rows, and their share beyond the usual


@dataclass(frozen=True)
class Gaps:
    """How many rows had, in each of the schema's columns, a value that was missing, infinite or unseen."""

    rows: int
    counts: np.ndarray  # [columns, 3]

    @classmethod
    def of(cls, schema: Schema, scored: Scored) -> "Gaps":
        counts = np.zeros((len(schema.columns), 3), np.int64)
        category = np.array([column.category for column in schema.columns], bool)
        number = np.array([column.number for column in schema.columns], bool)
        counts[category, 0] = _count(scored.rows.keys == MISSING_KEY)
        counts[number, 0] = _count(np.isnan(scored.rows.numbers))
        counts[number, 1] = _count(np.isinf(scored.rows.numbers))
        counts[category, 2] = scored.unseen
        counts[[bool(column.link) for column in schema.columns]] = 0
        return cls(scored.rows.size, counts)

    def __add__(self, other: "Gaps") -> "Gaps":
        return Gaps(self.rows + other.rows, self.counts + other.counts)

    def as_dict(self, schema: Schema) -> dict[str, dict[str, int]]:
        """For each kind of gap, the columns that had any."""
        return {
            kind: {column.name: count for column, count in zip(schema.columns, counts, strict=True) if count}
            for kind, counts in zip(("missing", "infinite", "unseen"), self.counts.T.tolist(), strict=True)
        }


def _count(flags: np.ndarray) -> np.ndarray | int:
    return flags.sum(axis=0, dtype=np.int32) if flags.any() else 0


def predictions(model: Fitted, log: Log, threads: int | None = None) -> tuple[Doubles, Ints]:
    """Each row's prediction, and each category's number of unseen values."""
    reading = Reading.of(log, model.schema, labelled=False)
    parts = [model.score(rows, threads)[1:] for rows in reading.all_rows(log)]
    if not sum(len(scores) for scores, _ in parts):
        raise GbdtlrError("The log has no rows.")
    return np.concatenate([scores[:, 0] for scores, _ in parts]), total(unseen for _, unseen in parts)


def unseen_notes(model: Fitted, unseen: Ints, rows: int) -> list[str]:
    """A note on each column whose values are unseen far more often than in validation."""
    return [
        f"In column {quoted(codec.name)}, {count / rows:.0%} of the values are unseen, where {usual:.0%} is usual."
        " Have the ids changed their form?"
        for codec, count, usual in zip(model.schema.categories, unseen, model.summary.unseen, strict=False)
        if count >= _LEAST_UNSEEN and count / rows > usual + _UNUSUAL and not codec.time_format
    ]


def evaluate(
    model: Fitted, log: Log, executor: Executor, threshold: float | None = None, negatives_kept: float = 1.0
) -> tuple[Evaluation, Gaps]:
    """The model's figures on a labelled log."""
    measure = functools.partial(Measured.of, model.schema, yardstick_at(model, threshold))
    measured = summed(model, log, labelled_reading(model, log), executor, negatives_kept, measure)
    return measured.tally.evaluation(measured.method(model)), measured.gaps


def labelled_reading(model: Fitted, log: Log) -> Reading:
    schema = model.schema
    return Reading.of(log, schema, labelled=True, optional=[schema.weight, schema.trials, schema.time])


def yardstick_at(model: Fitted, threshold: float | None) -> Yardstick:
    if threshold is not None and not 0 <= threshold <= 1:
        raise GbdtlrError(f"`--threshold` is a probability from 0 to 1, not {threshold}.")
    return model.objective.yardstick(threshold)


@dataclass(frozen=True)
class Measured:
    tally: Tally
    gaps: Gaps
    sketch: Sketch

    @classmethod
    def of(cls, schema: Schema, yardstick: Yardstick, scored: Scored, _: Batch | None = None) -> "Measured":
        return cls(tally(yardstick, scored), Gaps.of(schema, scored), Sketch.of(scored.rows, schema))

    def __add__(self, other: "Measured") -> "Measured":
        return Measured(self.tally + other.tally, self.gaps + other.gaps, self.sketch + other.sketch)

    def method(self, model: Fitted) -> str:
        """What the rows of a log are to the model."""
        if share := model.sketch.share_of(self.sketch):
            return (
                f"the model has already learned from about {share:.0%} of them, so these figures flatter it"
            )
        return "rows of a separate log"


def summed(
    model: Fitted,
    log: Log,
    reading: Reading,
    executor: Executor,
    negatives_kept: float,
    measure: Callable[[Scored, Batch], T],
) -> T:
    """The sum of `measure` over a labelled log's scored chunks. It and its results must pickle."""
    tasks = executor.read(reading.shares(log), _measure, model, reading, negatives_kept, measure)
    return total(results(executor, tasks))


def _measure(
    chunk: Chunk,
    model: Fitted,
    reading: Reading,
    negatives_kept: float,
    measure: Callable[[Scored, Batch], T],
) -> T:
    batch = reading.batch(chunk)
    return measure(model.score(restored(reading.rows(batch), negatives_kept), threads=1), batch)


def restored(rows: Rows, negatives_kept: float) -> Rows:
    """The rows of a down-sampled log, with each negative standing for those that were left out."""
    if not 0 < negatives_kept < np.inf:
        raise GbdtlrError(f"`--negatives-kept` is a share above 0, not {negatives_kept}.")
    if negatives_kept == 1:
        return rows
    growth = rows.label + (1 - rows.label) / negatives_kept
    return rows._replace(label=rows.label / growth, weight=rows.weight * growth)


def tally(yardstick: Yardstick, scored: Scored) -> Tally:
    return Tally.of(yardstick, scored.rows.label, scored.rows.weight, scored.predictions, scored.rows.trials)


def total(parts: Iterable[T]) -> T:
    """The sum of the results of a log's chunks."""
    parts = iter(parts)
    first = next(parts, None)
    if first is None:
        raise GbdtlrError("The log has no rows.")
    return functools.reduce(operator.add, parts, first)

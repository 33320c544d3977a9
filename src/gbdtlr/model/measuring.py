"""Scoring and evaluating whole logs, a chunk at a time."""

import functools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import TypeVar

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.times import ORDER
from gbdtlr.evaluation.ledger import Entries, Ledger, sampled_groups
from gbdtlr.evaluation.metrics import Grouped, Tally
from gbdtlr.evaluation.sample import Reservoir
from gbdtlr.evaluation.segments import Census, Marks
from gbdtlr.evaluation.slices import Periods
from gbdtlr.evaluation.yardstick import Yardstick
from gbdtlr.logs.chunks import Chunk
from gbdtlr.logs.log import Log
from gbdtlr.model.findings import Findings
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.outcome import Outcome, class_names, label_notes
from gbdtlr.model.parts import Scored
from gbdtlr.model.question import Asked, Question
from gbdtlr.model.sketch import Sketch
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor, Task, ahead

T = TypeVar("T")
SEPARATE = "rows of a separate log"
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


@dataclass(frozen=True)
class Sums:
    """Of some rows. Those of separate rows add."""

    tally: Tally
    gaps: Gaps
    sketch: Sketch
    censuses: list[Census]
    periods: Periods | None
    sample: Reservoir | None
    classes: dict[int, str]

    def __add__(self, other: "Sums") -> "Sums":
        return Sums(
            self.tally + other.tally,
            self.gaps + other.gaps,
            self.sketch + other.sketch,
            list(map(operator.add, self.censuses, other.censuses)),
            self.periods and other.periods and self.periods + other.periods,
            self.sample and other.sample and self.sample + other.sample,
            other.classes | self.classes,
        )


Measured = tuple[Sums, Entries | None]


def evaluate(model: Fitted, log: Log, executor: Executor, asked: Asked | None = None) -> Findings:
    """The model's figures on a labelled log."""
    question, reading = Question.of(model, log, asked or Asked())
    return conclude(
        model, question, executor.read(reading.shares(log), _measure, model, reading, question), executor
    )


def _measure(chunk: Chunk, model: Fitted, reading: Reading, question: Question) -> Measured:
    batch = reading.batch(chunk)
    scored = model.score(rows := reading.rows(batch), threads=1)
    if question.baseline is not None:
        logged = question.baselines(batch, reading.decimal)
        scored = scored._replace(predictions=np.column_stack([scored.predictions, logged]))
    marks = [question.marks(name, batch, reading.decimal) for name in question.by]
    return measure(question, scored, question.groups(batch), marks, class_names(batch, rows, model.schema))


def measure(
    question: Question,
    scored: Scored,
    groups: Keys,
    marks: list[Marks],
    classes: dict[int, str] | None = None,
) -> Measured:
    """Of one chunk, whose rows are as the log has them."""
    sketch, yardstick = Sketch.of(scored.rows, question.schema), question.yardstick
    scored = scored._replace(rows=(rows := restored(scored.rows, question.negatives_kept)))
    observed = rows.label, rows.weight, scored.predictions, rows.trials
    sums = Sums(
        tally(yardstick, scored),
        Gaps.of(question.schema, scored),
        sketch,
        [Census.of(column, rows.trials * (rows.weight > 0)) for column in marks],
        Periods.of(rows.time, yardstick.observe(*observed)) if question.timed else None,
        Reservoir.of(rows, scored.predictions[:, 0], groups) if question.detailed else None,
        classes or {},
    )
    if not (question.group or question.by):
        return sums, None
    found = entries(scored, groups, marks)
    return sums, found.sorted() if question.group else found


def entries(scored: Scored, groups: Keys, marks: list[Marks]) -> Entries:
    rows, shape = scored.rows, (scored.rows.size, len(marks))
    keys, numbers = np.empty(shape, np.uint64), np.empty(shape)
    for at, column in enumerate(marks):
        keys[:, at], numbers[:, at] = column.keys, np.nan if column.numbers is None else column.numbers
    return Entries(groups, rows.label, rows.weight, rows.trials, scored.predictions, keys, numbers)


def conclude(
    model: Fitted,
    question: Question,
    chunks: Iterable[Task[Measured]],
    executor: Executor,
    how: str = "",
    *,
    held_out: bool = False,
) -> Findings:
    """`how` says how the rows were scored, unless the model simply met them in a log."""
    ledger, yardstick = Ledger(executor, question.group), question.yardstick

    def parts() -> Iterator[Sums]:
        for chunk in ahead(executor, chunks):
            sums, sample = executor.fetch(_summary, chunk)
            if sample is not None:
                ledger.add(executor.keep(_entries, chunk), sample)
            yield sums

    sums, grouped, by = total(parts()), None, {}
    if question.group or question.by:
        cuts = list(map(Census.cut, sums.censuses, question.by.values()))
        review = ledger.review(yardstick, cuts)
        grouped = Grouped(question.group, review.moments, review.ranks) if question.group else None
        by = {
            name: cut.breakdown(moments, yardstick)
            for name, cut, moments in zip(question.by, cuts, review.segments, strict=True)
        }
    method = how or SEPARATE
    if not held_out and (share := model.sketch.share_of(sums.sketch)):
        learned = f"the model has already learned from about {share:.0%} of them, so these figures flatter it"
        method = f"{how}, but {learned}" if how else learned
    evaluation, periods = sums.tally.evaluation(method, grouped), sums.periods and sums.periods.thinned()
    outcome = Outcome.of(model, sums.classes)
    return Findings(
        question,
        outcome,
        evaluation,
        sums.tally,
        sums.gaps.rows,
        sums.gaps.as_dict(model.schema),
        []
        if held_out
        else label_notes(model, outcome, sums.tally, question.negatives_kept) + question.notes(),
        by,
        periods.slices(yardstick, model.schema.time_format != ORDER) if periods else [],
        periods.width if periods else None,
        sums.sample,
        held_out,
    )


def _summary(measured: Measured) -> tuple[Sums, list[int] | None]:
    return measured[0], measured[1] and sampled_groups(measured[1])


def _entries(measured: Measured) -> Entries:
    assert measured[1]
    return measured[1]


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

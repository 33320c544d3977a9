"""One pass over labelled rows that gathers all that a report shows of them, in bounded memory."""

import dataclasses
import functools
import logging
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import msgspec
import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.times import ORDER
from gbdtlr.evaluation.metrics import Evaluation, Tally, Yardstick
from gbdtlr.evaluation.slices import Breakdown, Periods, Segments, Slice, row_sums
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.log import Log
from gbdtlr.logs.texts import as_text
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import Gaps, Measured, labelled_reading, summed, total, yardstick_at
from gbdtlr.model.parts import Scored
from gbdtlr.report.tables import BLANK
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import quoted, with_flags
from gbdtlr.runtime.executor import Executor

SAMPLE_ROWS = 10_000
_GOLDEN = (5**0.5 - 1) / 2  # its multiples, modulo one, spread evenly and follow no period of the log
_LONGEST = 80  # characters of a segment's value


@dataclass(frozen=True)
class Reservoir:
    """The rows with the lowest draws."""

    draws: Doubles
    rows: Rows
    predicted: Doubles

    @classmethod
    def of(cls, draws: Doubles, rows: Rows, predicted: Doubles) -> "Reservoir":
        chosen = np.argsort(draws, kind="stable")[:SAMPLE_ROWS]
        chosen = chosen[rows.weight[chosen] > 0]
        return cls(draws[chosen], rows.take(chosen), predicted[chosen])

    def __add__(self, other: "Reservoir") -> "Reservoir":
        rows = Rows.join([self.rows, other.rows])
        return Reservoir.of(
            np.append(self.draws, other.draws), rows, np.append(self.predicted, other.predicted)
        )


@dataclass(frozen=True)
class Findings:
    evaluation: Evaluation
    tally: Tally
    gaps: Gaps
    over_time: list[Slice]
    by: dict[str, Breakdown]
    sample: Reservoir
    held_out: bool = False  # whether training held the rows back

    def slices(self) -> dict[str, Any]:
        return msgspec.to_builtins({"over_time": self.over_time, "by": self.by})


@dataclass(frozen=True)
class Sums:
    measured: Measured
    sample: Reservoir
    periods: Periods
    segments: dict[str, Segments]

    @classmethod
    def of(
        cls,
        schema: Schema,
        yardstick: Yardstick,
        scored: Scored,
        sums: Doubles,
        segments: dict[str, Segments],
    ) -> "Sums":
        rows = scored.rows
        draws = np.where(rows.weight > 0, np.arange(1, rows.size + 1) * _GOLDEN % 1, np.inf)
        sample = Reservoir.of(draws, rows, scored.predictions[:, 0])
        return cls(Measured.of(schema, yardstick, scored), sample, Periods.of(rows.time, sums), segments)

    def __add__(self, other: "Sums") -> "Sums":
        segments = {name: part + other.segments[name] for name, part in self.segments.items()}
        return Sums(
            self.measured + other.measured, self.sample + other.sample, self.periods + other.periods, segments
        )

    def findings(self, schema: Schema, method: str, timed: bool) -> Findings:
        tally = self.measured.tally
        return Findings(
            tally.evaluation(method),
            tally,
            self.measured.gaps,
            self.periods.slices(tally.yardstick, schema.time_format != ORDER) if timed else [],
            {name: part.breakdown(tally.yardstick) for name, part in self.segments.items()},
            self.sample,
        )


def of_log(
    model: Fitted,
    log: Log,
    executor: Executor,
    by: Sequence[str] = (),
    threshold: float | None = None,
    negatives_kept: float = 1.0,
) -> Findings:
    """`by` names any of the log's columns, whether or not the model uses them."""
    schema = model.schema
    reading = labelled_reading(model, log)
    own = {theirs: name for name, theirs in reading.names.items()}
    wanted = {own.get(theirs, theirs): theirs for theirs in map(log.require, by)}
    reading = dataclasses.replace(reading, names=reading.names | wanted)
    measure = functools.partial(_of_block, schema, yardstick_at(model, threshold), list(wanted))
    sums = summed(model, log, reading, executor, negatives_kept, measure)
    return sums.findings(schema, sums.measured.method(model), schema.time in reading.names)


def _of_block(schema: Schema, yardstick: Yardstick, by: list[str], scored: Scored, batch: Batch) -> Sums:
    sums = row_sums(yardstick, scored.rows.label, scored.rows.weight, scored.predictions[:, 0])

    def segments(name: str) -> Segments:
        column = batch.table[name]
        keys = Codec(name, category=True).read(column).keys

        def texts(chosen: Ints) -> list[str | None]:
            pairs = zip(
                as_text(column.take(from_numpy(chosen)), name).to_pylist(),
                keys[chosen] == MISSING_KEY,
                strict=True,
            )
            return [BLANK if blank else text.strip()[:_LONGEST] for text, blank in pairs]

        return Segments.of(keys, sums, texts)

    return Sums.of(schema, yardstick, scored, sums, {name: segments(name) for name in by})


def of_held_out(
    model: Fitted, held_out: list[Scored], by: Sequence[str] = (), threshold: float | None = None
) -> Findings | None:
    """On the rows that training held back, if any. They have only the columns that the model uses."""
    if not model.summary.validation:
        return None
    schema, yardstick = model.schema, yardstick_at(model, threshold)
    used = [
        name
        for name in by
        if any(column.name == name and (column.number or column.category) for column in schema.columns)
    ]
    for name in sorted(set(by) - set(used)):  # training dropped it
        logging.getLogger("gbdtlr").warning(with_flags(not_held(name)))

    def measure(scored: Scored) -> Sums:
        sums = row_sums(yardstick, scored.rows.label, scored.rows.weight, scored.predictions[:, 0])
        segments = {name: _stored_segments(model, name, scored.rows, sums) for name in used}
        return Sums.of(schema, yardstick, scored, sums, segments)

    found = total(map(measure, held_out)).findings(schema, model.summary.validation.method, bool(schema.time))
    return dataclasses.replace(found, held_out=True)


def not_held(name: str) -> str:
    return f"The rows held back keep only the model's inputs, so `--by {quoted(name)}` needs a separate log to measure."


def _stored_segments(model: Fitted, name: str, rows: Rows, sums: Doubles) -> Segments:
    """Segments from keys and numbers, with such text as the model kept."""
    schema = model.schema
    column = next(column for column in schema.columns if column.name == name)
    numbers = rows.numbers[:, schema.numbers.index(column)] if column.number else None
    if column.category:
        keys = rows.keys[:, schema.categories.index(column)]
    else:
        keys = Codec(name, category=True).read(from_numpy(rows.numbers[:, schema.numbers.index(column)])).keys

    def text(row: int) -> str | None:
        if keys[row] == MISSING_KEY:
            return BLANK
        if numbers is None or np.isnan(numbers[row]):
            return model.summary.names.get(name, {}).get(int(keys[row]))
        whole = keys[row].astype(np.int64)  # an integer's key is the integer, with all its digits
        if column.category and column.time_format and not column.clock:
            return np.datetime_as_string(whole.astype("M8[s]"), unit="auto")
        return str(whole if np.float32(whole) == numbers[row] else numbers[row])

    return Segments.of(keys, sums, lambda chosen: list(map(text, chosen.tolist())))

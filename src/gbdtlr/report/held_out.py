"""Findings on the rows that training held back. They have only the columns that the model uses."""

import logging

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.rows import Rows
from gbdtlr.evaluation.segments import Marks
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.model.findings import Findings
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import conclude, measure
from gbdtlr.model.question import Asked, Question, is_quantity, no_groups, yardstick_at
from gbdtlr.report.values import value_texts
from gbdtlr.runtime.errors import quoted, with_flags
from gbdtlr.runtime.executor import LocalExecutor
from gbdtlr.training.pipeline import Trained


def of_held_out(trained: Trained, by: dict[str, int | None], asked: Asked) -> Findings | None:
    """None if too few rows were held back."""
    model, schema = trained.model, trained.model.schema
    if not model.summary.validation:
        return None
    used = {codec.name for codec in schema.columns if codec.number or codec.category}
    for name in sorted(by.keys() - used):  # training dropped it
        logging.getLogger("gbdtlr").warning(with_flags(not_held(name)))
    by = {name: count for name, count in by.items() if name in used}
    yardstick = yardstick_at(model, asked.threshold)
    question = Question(schema, yardstick, by, schema.group, detailed=asked.detailed, timed=bool(schema.time))
    groups = trained.groups or [no_groups(part.rows.size) for part in trained.held_out]
    with LocalExecutor(1) as executor:  # the rows are here already
        chunks = (
            executor.submit(measure, question, part, own, [_marks(model, name, part.rows) for name in by])
            for part, own in zip(trained.held_out, groups, strict=True)
        )
        return conclude(model, question, chunks, executor, model.summary.validation.method, held_out=True)


def not_held(name: str) -> str:
    return f"The rows held back keep only the model's inputs, so `--by {quoted(name)}` needs a separate log to measure."


def _marks(model: Fitted, name: str, rows: Rows) -> Marks:
    codec, keys, singles = next(column for column in rows.columns(model.schema) if column[0].name == name)
    # By way of text, so that a 32-bit 0.7 is not under 0.7.
    numbers = None if singles is None else singles.astype(str).astype(np.float64)
    if keys is None:
        assert numbers is not None
        keys = np.where(
            np.isnan(numbers), MISSING_KEY, Codec(name, category=True).read(from_numpy(numbers)).keys
        )
    return Marks(
        keys,
        numbers if is_quantity(codec) or codec.age else None,
        lambda chosen: value_texts(model, codec, keys[chosen], None if singles is None else singles[chosen]),
    )

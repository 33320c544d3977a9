"""A batch of a log as arrays: a key for each category and a float for each number."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gbdtlr.columns.cells import TEXT, read_column
from gbdtlr.columns.labels import read_labels, read_weights, refuse
from gbdtlr.columns.schema import Schema, on_clock
from gbdtlr.columns.times import UnreadableTime, to_seconds
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch, Chunk
from gbdtlr.logs.log import Log
from gbdtlr.runtime.arrays import Doubles, Keys, Singles
from gbdtlr.runtime.errors import GbdtlrError, quoted

NOT_A_NUMBER = (
    "It is a column of numbers, which are written plainly, as in -1234.5, or left empty."
    " Mend the value, or train with --categorical naming the column."
)


class Rows(NamedTuple):
    """Rows of a log. What was not read is zero, or one for a weight."""

    keys: Keys  # [rows, categories]
    numbers: Singles  # [rows, numbers]
    label: Doubles
    weight: Doubles
    time: Doubles  # seconds

    @property
    def size(self) -> int:
        return len(self.label)

    def take(self, chosen: Any) -> "Rows":
        """A copy of the rows at these positions."""
        return Rows._make(part.take(chosen, axis=0) for part in self)

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        return parts[0] if len(parts) == 1 else cls(*map(np.concatenate, zip(*parts, strict=True)))


@dataclass(frozen=True)
class Reading:
    """A schema matched to a log: which of its columns to read, and what the log calls them."""

    schema: Schema
    names: dict[str, str]  # the schema's name -> the log's
    labelled: bool

    @classmethod
    def of(
        cls, log: Log, schema: Schema, *, labelled: bool, optional: Sequence[str | None] = ()
    ) -> "Reading":
        """The inputs, the label if asked for, and those of the optional columns that the log has."""
        needed = [*schema.inputs, *[schema.label] * labelled]
        present = [name for name in optional if name and log.find(name)]
        return cls(schema, {name: log.require(name) for name in needed + present}, labelled)

    def batch(self, chunk: Chunk) -> Batch:
        """The chunk's columns, under the schema's names."""
        batch = chunk.read(list(self.names.values()))
        return Batch(batch.table.rename_columns(list(self.names)) if self.names else batch.table, batch.where)

    def rows(self, batch: Batch) -> Rows:
        schema, size = self.schema, batch.rows
        read = dict(zip(self.names, batch.table.columns, strict=True))
        time = _times(batch, read[schema.time], schema) if schema.time in read else np.zeros(size)
        keys = np.empty((len(schema.categories), size), np.uint64)
        numbers = np.empty((len(schema.numbers), size), np.float32)
        key_columns, number_columns = iter(keys), iter(numbers)
        for column in schema.columns:
            values = from_numpy(on_clock(column.clock, time)) if column.clock else read[column.name]
            cells = read_column(values, column.name, key=column.category, number=column.number)
            if column.category:
                next(key_columns)[:] = cells.keys
            if column.number:
                refuse(batch, values, column.name, cells.kinds == TEXT, NOT_A_NUMBER)
                with np.errstate(over="ignore"):
                    next(number_columns)[:] = cells.numbers
        label = read_labels(batch, read[schema.label], schema) if self.labelled else np.zeros(size)
        weight = np.ones(size)
        if self.labelled and schema.weight and schema.weight in read:
            weight = read_weights(batch, read[schema.weight], schema.weight)
        return Rows(np.ascontiguousarray(keys.T), np.ascontiguousarray(numbers.T), label, weight, time)


def _times(batch: Batch, column: pa.Array, schema: Schema) -> Doubles:
    try:
        return to_seconds(column, schema.time_format)
    except UnreadableTime as fault:
        raise GbdtlrError(f"{batch.where(fault.row)}: column {quoted(schema.time)}: {fault}") from None

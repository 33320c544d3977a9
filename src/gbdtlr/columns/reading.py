"""A schema matched to a log, which turns the log's chunks into rows."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gbdtlr.columns.cells import TEXT
from gbdtlr.columns.codec import Cells, Codec
from gbdtlr.columns.decimals import read_marked
from gbdtlr.columns.items import Unfit, item_table, read_items
from gbdtlr.columns.labels import read_clicks
from gbdtlr.columns.links import fill_links, link_records
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.columns.spellings import lost_digits
from gbdtlr.logs.chunks import Batch, Chunk, Share
from gbdtlr.logs.log import Log
from gbdtlr.runtime.arrays import Doubles, Keys, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.errors import quoted

_LARGEST = 1e30  # squares and sums of labels and weights stay finite
_MOST_TRIALS = 1e12
_NOT_A_NUMBER = (
    "It is a column of numbers, which are written plainly, as in -1234.5, or left empty."
    " Mend the value, or train with `--categorical` naming the column."
)


@dataclass(frozen=True)
class Reading:
    schema: Schema
    names: dict[str, str]  # the columns to read: the schema's name -> the log's
    labelled: bool = False
    decimal: str | None = None  # the mark that the user stated for this log

    @classmethod
    def of(
        cls, log: Log, schema: Schema, *, labelled: bool, optional: Sequence[str | None] = ()
    ) -> "Reading":
        """The inputs, the label if asked for, and those of the optional columns that the log has."""
        needed = [name for name in schema.inputs if name not in schema.optional or log.find(name)]
        needed += [schema.label] * labelled
        present = [name for name in optional if name and log.find(name)]
        return cls(
            schema, {name: log.require(name) for name in needed + present}, labelled, log.options.decimal
        )

    def shares(self, log: Log) -> list[Share]:
        return log.shares(self.names.values())

    def batch(self, chunk: Chunk) -> Batch:
        """The chunk's columns, under the schema's names."""
        batch = chunk.read(list(self.names.values()))
        return replace(batch, table=batch.table.rename_columns(list(self.names))) if self.names else batch

    def all_rows(self, log: Log) -> Iterator[Rows]:
        return (self.rows(self.batch(chunk)) for chunk in log.chunks(self.names.values()))

    def rows(self, batch: Batch) -> Rows:
        schema, time = self.schema, np.zeros(batch.rows)
        if schema.time in self.names:
            time = self._cells(batch, Codec(schema.time, number=True, time_format=schema.time_format)).numbers
        rows = Rows.of(*self._inputs(batch, time))._replace(time=time)
        if schema.bags:
            rows = rows._replace(bags=Bags.beside([_bags(batch, codec) for codec in schema.bags]))
            fill_links(link_records(schema), rows.bags, rows.keys, rows.numbers, item_table())
        if self.labelled and schema.trials in self.names:
            clicks, trials = self._counts(batch, schema.trials)
            rows = rows._replace(label=clicks / trials.clip(1), weight=trials, trials=trials.clip(1))
        elif self.labelled:
            rows = rows._replace(label=self._labels(batch))
        if self.labelled and schema.weight in self.names:
            rows = rows._replace(weight=rows.weight * self._weights(batch, schema.weight))
        return rows

    def _inputs(self, batch: Batch, time: Doubles) -> tuple[Keys, Singles]:
        """The keys and numbers, but for those that `fill_links` works out."""
        keys = np.empty((len(self.schema.categories), batch.rows), np.uint64)
        numbers = np.empty((len(self.schema.numbers), batch.rows), np.float32)
        key_columns, number_columns = iter(keys), iter(numbers)
        for codec in self.schema.columns:
            if codec.bag == "list" and codec.category:
                next(key_columns)
            elif codec.name == self.schema.position and codec.name not in self.names:
                next(number_columns)[:] = np.nan
            elif codec.category or (codec.number and not codec.link):
                cells = self._cells(batch, codec)
                if codec.category:
                    next(key_columns)[:] = cells.keys
                if codec.number:
                    with np.errstate(over="ignore"):
                        next(number_columns)[:] = time - cells.numbers if codec.age else cells.numbers
        return np.ascontiguousarray(keys.T), np.ascontiguousarray(numbers.T)

    def _read(self, batch: Batch, codec: Codec) -> Cells:
        return read_marked(codec, batch, self.decimal)[0]

    def _cells(self, batch: Batch, codec: Codec) -> Cells:
        if codec.exact and _has_lost(codec, batch.table[codec.column]):
            raise codec.rounded()
        cells, remedy = self._read(batch, codec), _NOT_A_NUMBER
        if codec.time_format:
            remedy = (
                f"That is not a time in the format {quoted(codec.time_format)}."
                " Mend the value, or name the format with `--time-format` when training."
            )
        batch.refuse(codec.column, cells.kinds == TEXT, remedy)
        return cells

    def _amounts(self, batch: Batch, name: str) -> Doubles:
        codec = Codec(name, number=True, decimal=self.schema.decimal)
        return read_marked(codec, batch, self.decimal)[0].numbers

    def _labels(self, batch: Batch) -> Doubles:
        if self.schema.task == "classification":
            return read_clicks(batch, self.schema)
        labels = self._amounts(batch, self.schema.label)
        batch.refuse(self.schema.label, ~(np.abs(labels) < _LARGEST), "A label must be a finite number.")
        return labels

    def _counts(self, batch: Batch, name: str) -> tuple[Doubles, Doubles]:
        """Each row's clicks and trials."""
        clicks, trials = (self._amounts(batch, column) for column in (self.schema.label, name))
        for column, counts in ((self.schema.label, clicks), (name, trials)):
            whole = (counts >= 0) & (counts <= _MOST_TRIALS) & (counts == np.rint(counts))
            batch.refuse(
                column, ~whole, "With `--trials`, clicks and trials are whole numbers from 0 to 1e12."
            )
        batch.refuse(self.schema.label, clicks > trials, f"That is more than the row's {quoted(name)}.")
        return clicks, trials

    def _weights(self, batch: Batch, name: str) -> Doubles:
        weights = self._amounts(batch, name)
        batch.refuse(name, ~((weights >= 0) & (weights < _LARGEST)), "A weight is a number, 0 or more.")
        weights[weights < 1 / _LARGEST] = 0  # their squares would vanish, and leave 0 / 0
        return weights


def _bags(batch: Batch, codec: Codec) -> Bags:
    try:
        return read_items(codec, batch.table[codec.name])
    except Unfit as fault:
        raise batch.fault(codec.name, *fault.args) from None


def _has_lost(codec: Codec, column: pa.Array) -> bool:
    if codec.exact == "digits":
        return lost_digits(column, codec.column)
    return (
        pa.types.is_integer(column.type) or pa.types.is_floating(column.type)
    ) and column.null_count < len(column)

"""Tables in memory, as Arrow. Neither pandas nor Polars is imported: they are known by their methods."""

import contextlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr.logs.buffers import from_numpy, from_texts
from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.nested import holds_records, parents, unpacked
from gbdtlr.logs.request import Names, Request, check_width, fold
from gbdtlr.logs.texts import NESTED, spelt, spelt_nested
from gbdtlr.runtime.errors import GbdtlrError, quoted

_SOURCE = "The table"


@dataclass(frozen=True)
class Frame:
    """A run of a table's rows."""

    table: pa.Table
    names: Names
    chunk_rows: int
    first_row: int = 0

    @classmethod
    def open(cls, source: Any, request: Request) -> "Frame":
        table = as_table(source, request)
        if not table.num_rows:
            raise GbdtlrError(f"{_SOURCE} has no rows.")
        table = _flattened(table, request)
        return cls(table, Names(table.column_names, _SOURCE), request.chunk_rows)

    def __reduce__(self) -> tuple[Any, ...]:
        # A pickled slice, or any column of string views, would carry the buffers of the whole table.
        columns = [
            column.cast(pa.large_string()) if column.type == pa.string_view() else column
            for column in self.table.columns
        ]
        own = pa.table([pa.concat_arrays(column.chunks) for column in columns], self.table.column_names)
        return Frame, (own, self.names, self.chunk_rows, self.first_row)

    def split(self, rows: int) -> list["Frame"]:
        return [
            replace(self, table=self.table.slice(start, rows), first_row=self.first_row + start)
            for start in range(0, self.table.num_rows, rows)
        ]

    def parts(self) -> Iterator[Part]:
        for frame in self.split(self.chunk_rows):
            yield Part(frame._read, 1.0, self.names)

    def _read(self, columns: Sequence[str]) -> Batch:
        chosen = self.table.select(self.names.positions(columns)).columns
        arrays = [column.chunk(0) if column.num_chunks == 1 else column.combine_chunks() for column in chosen]
        origin = Origin(self.table.num_rows, lambda row: f"row {self.first_row + row + 1}")
        return Batch.of(arrays, columns, origin)


def _flattened(table: pa.Table, request: Request) -> pa.Table:
    """With its records' fields in their place, and blanks for those that the caller knows and no row has."""
    names, columns = list[str](), list[Any]()
    present = set(map(fold, table.column_names))
    absent = [known for known in request.dotted if fold(known) not in present]
    for name, column in zip(table.column_names, table.columns, strict=True):
        own = {name: column}
        asked = [known for known in absent if name in parents(known)]
        if fold(name) not in request.whole and (asked or holds_records(column)):
            batch = Batch.of(
                [column.combine_chunks()], [name], Origin(len(table), lambda row: f"row {row + 1}")
            )
            own = unpacked(batch, [name], request.whole)
            had = set(map(fold, own))
            own |= {known: pa.nulls(len(table), pa.string()) for known in asked if fold(known) not in had}
        names += own
        columns += own.values()
    return table if names == table.column_names else pa.table(columns, names)


def as_table(source: Any, request: Request) -> pa.Table:
    """Any table in memory, as Arrow."""
    if isinstance(source, pa.Table):
        return source
    if isinstance(source, pa.RecordBatch):
        return pa.Table.from_batches([source])
    if isinstance(source, Mapping) or (hasattr(source, "iloc") and hasattr(source, "columns")):
        pairs = list(source.items())
    elif hasattr(source, "__arrow_c_stream__"):
        try:
            return pa.RecordBatchReader.from_stream(source).read_all()
        except pa.ArrowException as fault:
            raise GbdtlrError(
                f"Cannot read a {type(source).__name__} as a table: {quoted(fault, 200)}"
            ) from fault
    elif isinstance(source, Sequence) and all(isinstance(row, Mapping) for row in source):
        keys = dict.fromkeys(key for row in source for key in row)
        check_width(len(keys), _SOURCE)
        pairs = [(key, [row.get(key) for row in source]) for key in keys]
    elif isinstance(source, np.ndarray) and source.dtype.names:
        pairs = [(name, source[name]) for name in source.dtype.names]
    else:
        array = np.asanyarray(source) if hasattr(source, "__array__") else np.array(source, object)
        if array.ndim != 2:
            raise GbdtlrError(
                "Expected paths, a data frame, a dict of columns, a list of dicts or a 2-D array, not"
                f" a {type(source).__name__} of shape {array.shape}."
            )
        array = np.asarray(array) if isinstance(array, np.matrix) else array
        pairs = list(zip(_array_names(array.shape[1], request), array.T, strict=True))
    check_width(len(pairs), _SOURCE)
    columns = [_column(name, values) for name, values in pairs]
    for (name, _), column in zip(pairs, columns, strict=True):
        if len(column) != len(columns[0]):
            raise GbdtlrError(
                f"Column {quoted(name)} has {len(column)} values,"
                f" but {quoted(pairs[0][0])} has {len(columns[0])}."
            )
    return pa.Table.from_arrays(columns, names=[str(name) for name, _ in pairs])


def _array_names(width: int, request: Request) -> list[str]:
    if request.optional and not request.positional:
        raise GbdtlrError(
            "An array has no column names, but the model was trained on named columns. Pass a data frame,"
            " or a dict of columns."
        )
    return request.numbered(width, "The array")


def _column(name: object, values: Any) -> pa.Array | pa.ChunkedArray:
    if isinstance(values, pa.Array | pa.ChunkedArray):
        return values
    if (
        isinstance(values, str | bytes | Mapping)
        or not hasattr(values, "__len__")
        or getattr(values, "ndim", 1) != 1
    ):
        raise GbdtlrError(f"Column {quoted(name)} is not a list of values. For one row, pass [row].")
    if (
        type(values) is np.ndarray
        and values.dtype.kind in "iuf"
        and values.dtype.isnative
        and values.itemsize <= 8
    ):
        return from_numpy(values)
    if hasattr(values, "__arrow_c_stream__") and not hasattr(values, "iloc"):
        return pa.chunked_array(values)
    with contextlib.suppress(pa.ArrowException, OverflowError, TypeError, ValueError):
        column = pa.array(values, from_pandas=True)
        if not isinstance(getattr(column.type, "value_type", column.type), pa.ExtensionType):
            return column
    # Mixed types, and pandas's periods and intervals.
    return from_texts([spelt_nested(one) if isinstance(one, NESTED) else spelt(one) for one in values])

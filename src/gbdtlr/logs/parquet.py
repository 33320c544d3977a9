"""Parquet files, read by row groups."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.files import File
from gbdtlr.logs.nested import holds_records, is_record_type, parents
from gbdtlr.logs.request import Names, Request
from gbdtlr.runtime.errors import GbdtlrError, quoted

_LONGEST_REPEATED = 1 << 14  # bytes a row, on average; a file of a few bytes can hold gigabytes of such text


@dataclass(frozen=True)
class Parquet:
    """Some row groups of a file."""

    file: File
    request: Request
    names: Names
    groups: tuple[tuple[int, int, int], ...]  # number, rows and bytes of each
    records: tuple[str, ...]  # the columns that hold them
    first_row: int = 0

    @classmethod
    def open(cls, file: File, request: Request) -> "Parquet | None":
        """The whole file, or None if it has no rows."""
        with file.raw(0) as stream:
            stored = pq.ParquetFile(stream)
            names, groups = (
                stored.schema_arrow.names,
                map(stored.metadata.row_group, range(stored.num_row_groups)),
            )
            sizes = tuple(
                (at, one.num_rows, one.total_byte_size) for at, one in enumerate(groups) if one.num_rows
            )
            records = _records(stored)
        return cls(file, request, Names(names, file.name), sizes, records) if sizes else None

    def split(self, size: int) -> list["Parquet"]:
        spans, start, held, row = [], 0, 0, self.first_row
        for stop, (_, rows, stored) in enumerate(self.groups, 1):
            held += max(stored, rows * len(self.names.all) * 4)  # encoded sizes understate the work
            if held >= size or stop == len(self.groups):
                spans.append(replace(self, groups=self.groups[start:stop], first_row=row))
                start, held, row = stop, 0, row + sum(group[1] for group in self.groups[start:stop])
        return spans

    def parts(self) -> Iterator[Part]:
        """Pages are decoded here, in order, which keeps a huge row group out of memory."""
        request, row, numbers = self.request, self.first_row, [group[0] for group in self.groups]
        widest = max(stored // rows for _, rows, stored in self.groups) + 1
        step = min(request.chunk_rows, 4 * request.chunk_bytes // widest + 1)
        with self.file.raw(0) as stream:
            stored = pq.ParquetFile(stream)
            asked = self.names.offered if request.wanted is None else request.wanted
            wanted = {self.names.find(one) for name in asked for one in (name, *parents(name))}
            schema = pa.schema(
                field for at, field in enumerate(stored.schema_arrow) if at in wanted or not at
            )
            stored = pq.ParquetFile(
                stream,
                metadata=stored.metadata,
                read_dictionary=_repeated_texts(stored, schema, numbers),
                buffer_size=1 << 16,
                pre_buffer=self.file.system is not None,  # which joins a store's requests
                page_checksum_verification=True,
            )
            for coded in stored.iter_batches(step, numbers, schema.names, use_threads=False):
                for table in self._pieces(coded):
                    fill = table.num_rows / (step if len(table) == len(coded) else len(table))
                    yield Part(
                        functools.partial(self._read, table, schema, row), fill, self.names, table.schema
                    )
                    row += table.num_rows

    def _pieces(self, coded: pa.RecordBatch) -> Iterator[pa.RecordBatch]:
        """The rows in pieces whose size is bounded once their repeated texts are spelt out."""
        size, limit = 0, 4 * self.request.chunk_bytes
        for name, column in zip(coded.column_names, coded.columns, strict=True):
            if pa.types.is_dictionary(column.type) and _is_text(column.type.value_type):
                size += (own := pc.sum(pc.binary_length(column.dictionary).take(column.indices)).as_py() or 0)
                if own > max(limit, _LONGEST_REPEATED * len(column)):
                    raise GbdtlrError(
                        f"{self.file.name}: column {quoted(name)} repeats texts of {own // len(column):,} bytes a"
                        f" row; the limit is {_LONGEST_REPEATED:,}. Leave it out with `--ignore`."
                    )
        step = len(coded) // (size // limit + 1) + 1
        return (coded[start : start + step] for start in range(0, len(coded), step))

    def _read(self, table: pa.RecordBatch, schema: pa.Schema, first: int, columns: Sequence[str]) -> Batch:
        positions = Names(schema.names, self.file.name).positions(columns)
        packed = [
            name for name, at in zip(columns, positions, strict=True) if table[at].type != schema[at].type
        ]
        origin = Origin(
            len(table), lambda row: f"{self.file.name}, row {first + row + 1}", packed=tuple(packed)
        )
        return Batch.of(table.select(positions).columns, columns, origin)


def _records(stored: pq.ParquetFile) -> tuple[str, ...]:
    """By their type, or as JSON text, which is looked at only where the greatest value opens with a brace."""
    group = stored.metadata.row_group(0) if stored.num_row_groups else None
    chunks = [group.column(at) for at in range(group.num_columns)] if group else []
    greatest = {
        chunk.path_in_schema: chunk.statistics.max_raw
        for chunk in chunks
        if chunk.physical_type == "BYTE_ARRAY" and chunk.is_stats_set
    }
    texts = [name for name, value in greatest.items() if (value or b"").lstrip(b"[").startswith(b"{")]
    head = next(stored.iter_batches(1000, [0], texts), None) if texts else None
    held = {name for name in head.column_names if holds_records(head[name])} if head else set()
    return tuple(
        field.name for field in stored.schema_arrow if is_record_type(field.type) or field.name in held
    )


def _is_text(kind: pa.DataType) -> bool:
    return kind in (pa.string(), pa.large_string(), pa.binary(), pa.large_binary())


def _repeated_texts(stored: pq.ParquetFile, schema: pa.Schema, groups: list[int]) -> list[str]:
    """The columns whose values may be stored once, and so be far larger than the file says."""
    texts = {field.name for field in schema if _is_text(field.type) or field.type == pa.string_view()}
    rows = (stored.metadata.row_group(group) for group in groups)
    chunks = (group.column(at) for group in rows for at in range(group.num_columns))
    return sorted(texts & {chunk.path_in_schema for chunk in chunks if chunk.has_dictionary_page})

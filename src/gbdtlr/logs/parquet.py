"""Parquet files, read by row groups."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import pyarrow as pa
import pyarrow.parquet as pq

from gbdtlr.logs.buffers import from_texts
from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.files import File
from gbdtlr.logs.request import Names, Request


@dataclass(frozen=True)
class Parquet:
    """Some row groups of a file. The key=value folders above it add text columns."""

    file: File
    request: Request
    names: Names
    groups: tuple[tuple[int, int, int], ...]  # number, rows and bytes of each
    first_row: int = 0

    @classmethod
    def open(cls, file: File, request: Request) -> "Parquet | None":
        """The whole file, or None if it has no rows."""
        with file.raw() as stream:
            stored = pq.ParquetFile(stream)
            names = stored.schema_arrow.names
            groups = map(stored.metadata.row_group, range(stored.num_row_groups))
            sizes = tuple(
                (i, group.num_rows, group.total_byte_size) for i, group in enumerate(groups) if group.num_rows
            )
        file = replace(file, keys=tuple(pair for pair in file.keys if pair[0] not in names))
        return cls(file, request, Names([*names, *dict(file.keys)], file.name), sizes) if sizes else None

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
        row, step = self.first_row, self.request.chunk_rows
        with self.file.raw() as stream:
            stored = pq.ParquetFile(
                stream, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True
            )
            for table in stored.iter_batches(step, [group[0] for group in self.groups], use_threads=False):
                for key, value in dict(self.file.keys).items():
                    text = from_texts([None if value == "__HIVE_DEFAULT_PARTITION__" else value])[0]
                    table = table.append_column(key, pa.repeat(text, table.num_rows))
                yield Part(functools.partial(self._read, table, row), table.num_rows / step, table.schema)
                row += table.num_rows

    def _read(self, table: pa.RecordBatch, first: int, columns: Sequence[str]) -> Batch:
        origin = Origin(
            table.num_rows,
            lambda row: f"{self.file.name}, row {first + row + 1}",
            self.file.name * self.request.several,
        )
        return Batch.of(table.select(self.names.positions(columns)).columns, columns, origin)

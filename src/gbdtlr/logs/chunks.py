"""Units of reading: a share is cut into chunks, and a chunk is parsed into a batch."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Protocol

import pyarrow as pa


@dataclass(frozen=True)
class Batch:
    """Rows of the requested columns. `where(row)` names a row's place in its source, for errors."""

    table: pa.RecordBatch
    where: Callable[[int], str]

    @property
    def rows(self) -> int:
        return self.table.num_rows


@dataclass(frozen=True)
class Part:
    """Whole rows of one file or frame, not yet parsed."""

    read: Callable[[Sequence[str]], Batch]
    fill: float  # as a share of a full chunk
    schema: pa.Schema | None = None  # None for text; only parts of one schema can share a chunk


class Span(Protocol):
    """A picklable stretch of one file or frame."""

    def parts(self) -> Iterator[Part]: ...


@dataclass(frozen=True)
class Chunk:
    """About 16 MB of text or 100,000 rows. Different chunks can be read at once, on any threads."""

    parts: tuple[Part, ...]

    def read(self, columns: Sequence[str]) -> Batch:
        """Parse and validate the rows, giving exactly these columns in this order."""
        batches = [part.read(columns) for part in self.parts]
        if len(batches) == 1:
            return batches[0]
        places = [(batch.rows, batch.where) for batch in batches]

        def where(row: int) -> str:
            for rows, place in places:
                if row < rows:
                    return place(row)
                row -= rows
            raise IndexError(row)

        return Batch(pa.concat_batches([batch.table for batch in batches]), where)


@dataclass(frozen=True)
class Share:
    """A picklable piece of a log that a worker can read on its own, any number of times."""

    spans: tuple[Span, ...]

    def chunks(self) -> Iterator[Chunk]:
        """Do the sequential work (I/O, decompression, cutting at row ends), joining small parts."""
        held: list[Part] = []
        fill = 0.0
        for part in (part for span in self.spans for part in span.parts()):
            if held and (fill + part.fill > 1.25 or part.schema != held[0].schema):
                yield Chunk(tuple(held))
                held, fill = [], 0.0
            held.append(part)
            fill += part.fill
            if fill > 0.75:
                yield Chunk(tuple(held))
                held, fill = [], 0.0
        if held:
            yield Chunk(tuple(held))


def named(arrays: Sequence[pa.Array], names: Sequence[str], rows: int) -> pa.RecordBatch:
    """The arrays under the caller's names, with the row count kept even if there are none."""
    if not arrays:
        return pa.RecordBatch.from_arrays([pa.nulls(rows)], names=[""]).select([])
    return pa.RecordBatch.from_arrays(arrays, names=list(names))

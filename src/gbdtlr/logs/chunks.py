"""Units of reading: a share is cut into chunks, and a chunk is parsed into a batch."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import pyarrow as pa

from gbdtlr.logs.buffers import byte_size
from gbdtlr.logs.request import Names
from gbdtlr.runtime.arrays import Flags
from gbdtlr.runtime.errors import GbdtlrError, quoted

_HEAD_ROWS, _HEAD_CELLS, _HEAD_BYTES = 50_000, 2_000_000, 64 << 20


class Origin(NamedTuple):
    """Where a run of rows came from, and what that shows of how its numbers are written."""

    rows: int
    where: Callable[[int], str]  # names a row's place, for errors
    file: str = ""  # its name, in a log of several files
    columns: tuple[str, ...] = ()  # all that these rows have, read or not
    packed: tuple[str, ...] = ()  # those that are dictionaries only to save room, and not as categories
    decimal: str | None = None  # the decimal mark, if the format fixes it
    semicolons: bool = False  # the separator of locales that write decimal commas
    sparse: bool = False  # a cell may hold several features, as in `a|b:0.5`
    first_rows: Mapping[str, Sequence[str]] = {}  # a text file's first cells, by folded column name


@dataclass(frozen=True)
class Batch:
    """Rows of the requested columns."""

    table: pa.RecordBatch
    origins: tuple[Origin, ...]

    @classmethod
    def of(cls, arrays: Sequence[pa.Array], names: Sequence[str], origin: Origin) -> "Batch":
        if not arrays:  # the row count is kept even so
            return cls(pa.RecordBatch.from_arrays([pa.nulls(origin.rows)], names=[""]).select([]), (origin,))
        return cls(pa.RecordBatch.from_arrays(arrays, names=list(names)), (origin,))

    @classmethod
    def join(cls, batches: Sequence["Batch"]) -> "Batch":
        if len(batches) == 1:
            return batches[0]
        origins = tuple(origin for batch in batches for origin in batch.origins)
        return cls(pa.concat_batches([batch.table for batch in batches]), origins)

    @property
    def rows(self) -> int:
        return self.table.num_rows

    def typed(self, name: str) -> pa.Array:
        """A column in the type that its owner gave it."""
        return self.table[name].dictionary_decode() if name in self.origins[0].packed else self.table[name]

    def where(self, row: int) -> str:
        for origin in self.origins:
            if row < origin.rows:
                break
            row -= origin.rows
        return origin.where(row)

    def refuse(self, name: str, bad: Flags, remedy: str) -> None:
        """Raise for the first bad row of a column, if there is one."""
        if bad.any():
            raise self.fault(name, int(bad.argmax()), remedy)

    def fault(self, name: str, row: int, remedy: str) -> GbdtlrError:
        value = self.table[name][row].as_py()
        found = "is empty" if value is None or not str(value).strip() else f"holds {quoted(value)}"
        return GbdtlrError(f"{self.where(row)}: column {quoted(name)} {found}. {remedy}")


@dataclass(frozen=True)
class Part:
    """Whole rows of one file or frame, not yet parsed."""

    read: Callable[[Sequence[str]], Batch]
    fill: float  # as a share of a full chunk
    names: Names | None  # of its columns; None if it can give any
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
        return Batch.join([part.read(columns) for part in self.parts])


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


def first_rows(shares: list[Share], names: list[str]) -> Batch:
    """The same first rows however the log is cut into files and chunks, while their types agree."""
    wanted, batches = min(_HEAD_ROWS, max(_HEAD_CELLS // len(names), 1000)), list[Batch]()
    size = 0
    for batch in (chunk.read(names) for share in shares for chunk in share.chunks()):
        if batches and batch.table.schema != batches[0].table.schema:
            break
        batches += [Batch(batch.table[:wanted], batch.origins)] if batch.rows else []
        size += sum(byte_size(batch.typed(name)) for name in batch.table.column_names)
        if (wanted := wanted - batch.rows) <= 0 or size > _HEAD_BYTES:
            break
    if not batches:
        raise GbdtlrError("The log has no rows.")
    return Batch.join(batches)

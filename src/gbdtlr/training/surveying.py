"""Typing the columns from the log's first rows, and from all of them where the first rows have misled."""

from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from gbdtlr.columns.cells import BLANK, DECIMAL, ID_LIKE, MISSING_KEY, TEXT
from gbdtlr.columns.codec import Cells, Codec
from gbdtlr.columns.kinds import FRACTIONS, Evidence, blank_signs
from gbdtlr.columns.reading import Reading
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch, Chunk
from gbdtlr.logs.log import Log
from gbdtlr.logs.request import fold
from gbdtlr.logs.texts import as_text, is_list
from gbdtlr.runtime.executor import Executor, results

Survey = dict[str, Evidence]


class Misjudged(Exception):
    """A later part of the log does not fit what its first rows showed."""


@dataclass(frozen=True)
class ProvisionalReading(Reading):
    """It raises `Misjudged` at the first sign that the whole log would be typed otherwise."""

    inferred: Survey = field(default_factory=dict)  # of the columns whose type the user has left open
    known: frozenset[str] = frozenset()  # the log's columns, folded

    def batch(self, chunk: Chunk) -> Batch:
        batch = super().batch(chunk)
        if any(fold(name) not in self.known for origin in batch.origins for name in origin.columns if name):
            raise Misjudged
        for name, first in self.inferred.items():
            if first.counts_rows and "unordered" in Evidence.of(batch, name, self.decimal).signs:
                raise Misjudged
        return batch

    def _read(self, batch: Batch, codec: Codec) -> Cells:
        first, column = self.inferred.get(codec.name), batch.table[codec.column]
        if (
            first
            and not first.kinds[BLANK + 1 :].any()
            and not (codec.time_format or codec.bag)
            and _is_typed(batch.typed(codec.column))
        ):
            raise Misjudged
        cells = super()._read(batch, codec)
        if (
            first
            and not codec.bag
            and (_misfits(codec, cells) if codec.number else _gains_a_kind(first, column, cells))
        ):
            raise Misjudged
        return cells


def _is_typed(column: pa.Array) -> bool:
    return pa.types.is_temporal(column.type) or pa.types.is_dictionary(column.type) or is_list(column.type)


def _misfits(codec: Codec, cells: Cells) -> bool:
    if cells.kinds.max(initial=0) < DECIMAL:
        return False
    kinds = np.bincount(cells.kinds, minlength=TEXT + 1)
    return bool(
        kinds[TEXT] or (codec.category and (kinds[ID_LIKE] or kinds[DECIMAL] > FRACTIONS * kinds.sum()))
    )


def _gains_a_kind(first: Evidence, column: pa.Array, cells: Cells) -> bool:
    """Whether a category that had one word comes to hold numbers, or gains a second way to be missing."""
    if len(first.texts) == 1 and not first.numbers and (Codec("", True).read(column).kinds % TEXT).any():
        return True
    if not first.texts or {"NA", "empty"} <= first.signs:
        return False
    blanks = as_text(column, "").take(from_numpy(np.flatnonzero(cells.keys == MISSING_KEY)))
    return {"NA", "empty"} <= first.signs | blank_signs(blanks.unique())


def survey(log: Log, passed_over: Iterable[str], executor: Executor) -> tuple[Log, Survey]:
    """The log with the columns of all its files, and what all their cells show."""
    found, skipped = dict[str, Evidence](), set(map(fold, passed_over))
    tasks = executor.read(log.shares(), _survey, log.columns, skipped, log.options.decimal)
    for part in results(executor, tasks):
        log = log.widened(part)
        for name, evidence in part.items():
            found[log.require(name)] = found.get(log.require(name), Evidence()) + evidence
    return log, found


def _survey(chunk: Chunk, known: tuple[str, ...], skipped: set[str], decimal: str | None) -> Survey:
    own = (name for origin in chunk.read([]).origins for name in origin.columns if name)
    folded = set(map(fold, known))
    names = {fold(name): name for name in own if fold(name) not in folded}
    batch = chunk.read([name for name in (*known, *names.values()) if fold(name) not in skipped])
    return {name: Evidence.of(batch, name, decimal) for name in batch.table.column_names}

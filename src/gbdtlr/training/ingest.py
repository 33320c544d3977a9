"""Reading a log once and putting its rows in learning order: by time, and shuffled within a second.

Each block of the input becomes a *piece*, sorted by itself. Any stretch of the order is then one
slice of each piece, so no row is written twice. A row's place depends only on its time, its number
in the log and the seed, never on how the log was cut into files or blocks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.labels import refuse
from gbdtlr.columns.rows import Reading, Rows
from gbdtlr.logs.log import Chunk, Share
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.executor import Executor, Task, ahead, results
from gbdtlr.runtime.hashing import mixed
from gbdtlr.training.names import Names, Texts, alphabets, joined_names
from gbdtlr.training.options import Progress

_TIE = (1 << 21) - 1  # the low bits of a place; the rest tell today's times apart to the second
_BLOCK_ROWS = 1 << 17
_BLOCK_CELLS = 4_000_000
_LEAST_BLOCKS = 32


class Piece(NamedTuple):
    places: Ints  # rising
    rows: Rows


class _Facts(NamedTuple):
    rows: int
    sums: Doubles  # of the weights, and of the weighted labels
    labels: tuple[float, float]  # least and greatest
    times: tuple[float, float]
    texts: Texts


@dataclass(frozen=True)
class Ordered:
    """A log that has been read. `blocks` takes its pieces, so that each is freed once it has been used."""

    pieces: list[tuple[Task[Piece], Ints]]  # each with bounds on its places
    rows: int
    average: float
    varied: bool  # whether the labels differ at all
    span: float  # seconds
    names: Names
    alphabets: dict[str, Keys]  # if ordinal codes were asked for

    def sample(self, executor: Executor, rows: int) -> Piece:
        """About that many rows, drawn evenly, in order."""
        tasks = (executor.submit(_draw, piece, rows / self.rows) for piece, _ in self.pieces)
        return merge(*results(executor, tasks))

    def edges(self, sample: Piece) -> Ints:
        """Places that cut the log into blocks of about equal size, none empty."""
        columns = sample.rows.keys.shape[1] + sample.rows.numbers.shape[1]
        count = max(_LEAST_BLOCKS, self.rows // min(_BLOCK_ROWS, _BLOCK_CELLS // columns) + 1)
        inner = np.unique(sample.places[np.arange(count) * len(sample.places) // count])[1:]
        return np.array([np.iinfo(np.int64).min, *inner, np.iinfo(np.int64).max])

    def blocks(self, executor: Executor, edges: Ints) -> Iterator[list[Task[Piece]]]:
        """For each block, the slices that `merge` makes it from."""
        for low, high in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            self.pieces[:] = [(piece, bounds) for piece, bounds in self.pieces if bounds[1] >= low]
            yield [
                executor.part(_between, piece, low, high) for piece, bounds in self.pieces if bounds[0] < high
            ]
        self.pieces.clear()


def ingest(
    shares: list[Share],
    reading: Reading,
    seed: int,
    executor: Executor,
    progress: Progress,
    *,
    ordinal: bool = False,
) -> Ordered:
    pieces, facts, rows = [], [], 0
    for parsed in ahead(executor, executor.read(shares, _parse, reading, ordinal)):
        found = executor.fetch(_facts, parsed)
        if found.rows:
            bounds = _time_bits(np.array(found.times)) | [0, _TIE]
            pieces.append((executor.keep(_sort, parsed, rows, seed), bounds))
            facts.append(found)
            rows += found.rows
            progress("Reading", rows, None)
    if not rows:
        raise GbdtlrError(
            "The log has no rows with a weight above zero."
            if reading.schema.weight
            else "The log has no rows."
        )
    weight, clicks = np.sum([found.sums for found in facts], axis=0).tolist()
    texts = [found.texts for found in facts]
    varied, span = (
        bool(np.ptp([found.labels for found in facts])),
        float(np.ptp([found.times for found in facts])),
    )
    names = joined_names([part.common for part in texts])
    return Ordered(pieces, rows, clicks / weight, varied, span, names, alphabets(texts))


def merge(*pieces: Piece) -> Piece:
    """One piece, in order, from several."""
    places = np.concatenate([piece.places for piece in pieces])
    order = np.argsort(places, kind="stable")
    return Piece(places[order], Rows.join([piece.rows for piece in pieces]).take(order))


def _parse(chunk: Chunk, reading: Reading, ordinal: bool) -> tuple[Rows, _Facts]:
    batch, schema = reading.batch(chunk), reading.schema
    rows = reading.rows(batch)
    if schema.time in reading.names:
        refuse(batch, batch.table[schema.time], schema.time, np.isnan(rows.time), "Every row needs a time.")
    texts = Texts.of(batch, rows, schema, every=ordinal)
    if not rows.weight.all():
        rows = rows.take(np.flatnonzero(rows.weight))
    labels, times = (
        (part.min(initial=np.inf), part.max(initial=-np.inf)) for part in (rows.label, rows.time)
    )
    return rows, _Facts(
        rows.size, np.array([rows.weight.sum(), (rows.weight * rows.label).sum()]), labels, times, texts
    )


def _facts(parsed: tuple[Rows, _Facts]) -> _Facts:
    return parsed[1]


def _time_bits(times: Doubles) -> Ints:
    """Integers in the order of the times, with the low bits clear."""
    bits = (times + 0.0).view(np.int64)
    return (bits ^ ((bits >> 63) & np.iinfo(np.int64).max)) & ~_TIE


def _sort(parsed: tuple[Rows, _Facts], first_row: int, seed: int) -> Piece:
    rows = parsed[0]
    ties = np.arange(first_row, first_row + rows.size)
    for factor in (0x1D2C57, 0x0B5AD3, 0x16F4A9):  # each step is one to one, so no two rows of a piece tie
        ties = ((ties ^ (ties & _TIE) >> 10) + seed) * factor & _TIE
    places = _time_bits(rows.time) | ties
    order = np.argsort(places)
    return Piece(places[order], rows.take(order))


def _draw(piece: Piece, share: float) -> Piece:
    chosen = np.flatnonzero(mixed((piece.places & _TIE).view(np.uint64)) >> 32 < share * 2**32)
    return Piece(piece.places[chosen], piece.rows.take(chosen))


def _between(piece: Piece, low: int, high: int) -> Piece:
    part = slice(*np.searchsorted(piece.places, [low, high]))
    # A view holds its piece's file open, and a shuffled block draws on every piece.
    own = np.asarray if 8 * (part.stop - part.start) > len(piece.places) else np.copy
    return Piece(own(piece.places[part]), Rows._make(own(array[part]) for array in piece.rows))

"""Reading a log once and putting its rows in learning order: by time, and shuffled within a second.

Each chunk of the input becomes a *run*, sorted by itself. Any stretch of the order is then one
slice of each run, so no row is written twice. A row's place depends only on its time, its number
in the log and the seed, never on how the log was cut into files or chunks.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.chunks import Chunk, Share
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.executor import Executor, Task, ahead, results
from gbdtlr.runtime.hashing import mixed
from gbdtlr.training.job import Progress
from gbdtlr.training.names import Names, Texts, alphabets, joined_names

_TIE = (1 << 21) - 1  # the low bits of a place; the rest tell today's times apart to the second
_BLOCK_ROWS = 1 << 17
_BLOCK_CELLS = 4_000_000
_LEAST_BLOCKS = 32


class Run(NamedTuple):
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
    """A log that has been read. `blocks` takes its runs, so that each is freed once it has been used."""

    runs: list[tuple[Task[Run], Ints]]  # each with bounds on its places
    schema: Schema  # that it was read with
    rows: int
    average: float
    varied: bool  # whether the labels differ at all
    span: float  # seconds
    names: Names
    alphabets: dict[str, Keys]  # if ordinal codes were asked for

    def sample(self, executor: Executor, rows: int) -> Run:
        """About that many rows, drawn evenly, in order."""
        tasks = (executor.submit(_draw, run, rows / self.rows) for run, _ in self.runs)
        return merge(*results(executor, tasks))

    def edges(self, sample: Run) -> Ints:
        """Places that cut the log into blocks of about equal size, none empty."""
        columns = sample.rows.keys.shape[1] + sample.rows.numbers.shape[1]
        count = max(_LEAST_BLOCKS, self.rows // min(_BLOCK_ROWS, _BLOCK_CELLS // columns) + 1)
        inner = np.unique(sample.places[np.arange(count) * len(sample.places) // count])[1:]
        return np.array([np.iinfo(np.int64).min, *inner, np.iinfo(np.int64).max])

    def blocks(self, executor: Executor, edges: Ints) -> Iterator[list[Task[Run]]]:
        """For each block, the slices that `merge` makes it from."""
        for low, high in zip(edges[:-1].tolist(), edges[1:].tolist(), strict=True):
            self.runs[:] = [(run, bounds) for run, bounds in self.runs if bounds[1] >= low]
            yield [executor.part(_between, run, low, high) for run, bounds in self.runs if bounds[0] < high]
        self.runs.clear()


def ingest(
    shares: list[Share],
    reading: Reading,
    seed: int,
    executor: Executor,
    progress: Progress,
    *,
    ordinal: bool = False,
) -> Ordered:
    runs, facts, rows = [], [], 0
    for parsed in ahead(executor, executor.read(shares, _parse, reading, ordinal)):
        found = executor.fetch(_facts, parsed)
        if found.rows:
            bounds = _time_bits(np.array(found.times)) | [0, _TIE]
            runs.append((executor.keep(_sort, parsed, rows, seed), bounds))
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
    return Ordered(runs, reading.schema, rows, clicks / weight, varied, span, names, alphabets(texts))


def merge(*runs: Run) -> Run:
    """One run, in order, from several."""
    places = np.concatenate([run.places for run in runs])
    order = np.argsort(places, kind="stable")
    return Run(places[order], Rows.join([run.rows for run in runs]).take(order))


def _parse(chunk: Chunk, reading: Reading, ordinal: bool) -> tuple[Rows, _Facts]:
    batch, schema = reading.batch(chunk), reading.schema
    rows = reading.rows(batch)
    if schema.time in reading.names:
        batch.refuse(schema.time, np.isnan(rows.time), "Every row needs a time.")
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


def _sort(parsed: tuple[Rows, _Facts], first_row: int, seed: int) -> Run:
    rows = parsed[0]
    ties = np.arange(first_row, first_row + rows.size)
    for factor in (0x1D2C57, 0x0B5AD3, 0x16F4A9):  # each step is one to one, so no two rows of a run tie
        ties = ((ties ^ (ties & _TIE) >> 10) + seed) * factor & _TIE
    places = _time_bits(rows.time) | ties
    order = np.argsort(places)
    return Run(places[order], rows.take(order))


def _draw(run: Run, share: float) -> Run:
    chosen = np.flatnonzero(mixed((run.places & _TIE).view(np.uint64)) >> 32 < share * 2**32)
    return Run(run.places[chosen], run.rows.take(chosen))


def _between(run: Run, low: int, high: int) -> Run:
    part = slice(*np.searchsorted(run.places, [low, high]))
    # A view holds its run's file open, and a shuffled block draws on every run.
    chosen = part if 8 * (part.stop - part.start) > len(run.places) else np.arange(part.start, part.stop)
    return Run(run.places[chosen], run.rows.take(chosen))

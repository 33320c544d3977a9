"""Reading a log once, into runs that are each in learning order."""

from collections import Counter
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.times import ORDER
from gbdtlr.logs.chunks import Batch, Chunk
from gbdtlr.logs.log import Log
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.executor import Executor, ahead
from gbdtlr.training.job import Progress
from gbdtlr.training.names import Names, Texts, alphabets, joined_names
from gbdtlr.training.order import Facts, Ordered, Run, numbered_ties

_LEAST_FILE_ROWS = 20  # smaller files can be equal by chance


class Read(NamedTuple):
    """A log that has been read."""

    ordered: Ordered
    names: Names
    alphabets: dict[str, np.ndarray]  # if ordinal codes were asked for
    columns: list[str]  # of all its files


class _Found(NamedTuple):
    facts: Facts
    first_time: float
    texts: Texts
    files: list[tuple[str, int, int]]  # a name, its rows here, and the sum of their hashes
    columns: list[str]


def ingest(
    log: Log,
    reading: Reading,
    seed: int,
    executor: Executor,
    progress: Progress,
    *,
    ordinal: bool,
    force: bool,
) -> Read:
    if log.repeated and not force:
        raise GbdtlrError(f"{log.repeated} is listed twice. Leave one out, or pass `--force`.")
    runs, found, names, rows, origin = [], [], Names(), 0, 0.0
    for parsed in ahead(executor, executor.read(reading.shares(log), _parse, reading, ordinal)):
        if (part := executor.fetch(_found, parsed)).facts.rows:
            # Far from zero, a place cannot tell neighbours apart.
            if not rows and reading.schema.time_format == ORDER:
                origin = part.first_time
            runs.append(executor.keep(_sort, parsed, rows, seed, origin))
            names = joined_names([names, part.texts.common])
            found.append(part._replace(texts=part.texts._replace(common={})))
            rows += part.facts.rows
            progress("Reading", rows, None)
    pa.default_memory_pool().release_unused()  # no later stage uses Arrow
    if not rows:
        weighed = reading.schema.weight or reading.schema.trials
        raise GbdtlrError(
            "The log has no rows with a weight above zero." if weighed else "The log has no rows."
        )
    if not force:
        _refuse_equal_files(found)
    texts = [part.texts for part in found]
    ordered = Ordered.of(runs, [part.facts for part in found], reading.schema, origin, executor)
    columns = list(dict.fromkeys(name for part in found for name in part.columns))
    return Read(ordered, names, alphabets(texts, reading.schema), columns)


def _refuse_equal_files(found: list[_Found]) -> None:
    rows, sums, first = Counter[str](), Counter[str](), dict[tuple[int, int], str]()
    for name, count, digest in (file for part in found for file in part.files):
        rows[name] += count
        sums[name] += digest
    for name, count in rows.items():
        other = first.setdefault((count, sums[name] % 2**64), name)
        if count >= _LEAST_FILE_ROWS and other != name:
            raise GbdtlrError(f"{other} and {name} hold the same rows. Leave one out, or pass `--force`.")


def _parse(chunk: Chunk, reading: Reading, ordinal: bool) -> tuple[Rows, _Found]:
    batch, schema = reading.batch(chunk), reading.schema
    rows = reading.rows(batch)
    if schema.time in reading.names:
        batch.refuse(schema.time, np.isnan(rows.time), "Every row needs a time.")
    texts, files = Texts.of(batch, rows, schema, every=ordinal), _digests(batch, rows)
    if not rows.weight.all():
        rows = rows.take(np.flatnonzero(rows.weight))
    columns = list(dict.fromkeys(name for origin in batch.origins for name in origin.columns))
    return rows, _Found(Facts.of(rows), float(rows.time[:1].sum()), texts, files, columns)


def _digests(batch: Batch, rows: Rows) -> list[tuple[str, int, int]]:
    if not any(origin.file for origin in batch.origins):
        return []
    parts = np.split(rows.hashes()[1], np.cumsum([origin.rows for origin in batch.origins]))
    return [
        (origin.file, origin.rows, int(part.sum()))
        for origin, part in zip(batch.origins, parts, strict=False)
    ]


def _found(parsed: tuple[Rows, _Found]) -> _Found:
    return parsed[1]


def _sort(parsed: tuple[Rows, _Found], first_row: int, seed: int, origin: float) -> Run:
    return Run.of(parsed[0], numbered_ties(first_row, parsed[0].size, seed), origin)

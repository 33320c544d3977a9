"""Writing a log's predictions as CSV or Parquet, a chunk at a time: to one stream, or as a folder of parts."""

import contextlib
import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs

from gbdtlr.columns.cells import DECIMAL
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.reading import Reading
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch, Chunk
from gbdtlr.logs.files import cause, is_uri, shown
from gbdtlr.logs.log import Log, open_log
from gbdtlr.logs.texts import as_text
from gbdtlr.logs.writing import Form, writer
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import Gaps, total
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.atomic import Kind
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.executor import Executor, Task, results


@dataclass(frozen=True)
class Written:
    gaps: Gaps
    escaped: int  # ids that a spreadsheet would have run as formulas

    def __add__(self, other: "Written") -> "Written":
        return Written(self.gaps + other.gaps, self.escaped + other.escaped)


def scores_kind(model: Fitted) -> Kind:
    """A file of scores has a column of fractions, perhaps after one of ids."""

    def holds(path: Path) -> bool:
        with contextlib.suppress(GbdtlrError):
            log = open_log(path, chunk_bytes=1 << 16, chunk_rows=1000)
            *ids, scores = log.columns
            if len(ids) < 2:
                cells = Codec(scores, number=True).read(next(log.chunks()).read([scores]).table[scores])
                return bool((cells.kinds == DECIMAL).any())
        return False

    return Kind("a file of scores", holds)


def write_predictions(
    model: Fitted, log: Log, executor: Executor, stream: BinaryIO, file_name: str, row_id: str | None = None
) -> Written:
    """The row id, where the log has one, then the prediction under the label's name."""
    reading, form = _prepare(model, log, file_name, row_id)
    with writer(stream, form) as write:

        def parts() -> Iterator[Written]:
            for part, written in results(
                executor, executor.read(reading.shares(log), _predict, model, reading, form)
            ):
                if written.gaps.rows:
                    write(part)
                    yield written

        return total(parts())


def write_scores(model: Fitted, log: Log, scores: Doubles, stream: BinaryIO, file_name: str) -> None:
    """As `write_predictions`, for scores that are already known."""
    reading, form = _prepare(model, log, file_name, None)
    reading, done = replace(reading, names={name: reading.names[name] for name in form.names[:-1]}), 0
    with writer(stream, form) as write:
        for batch in map(reading.batch, log.chunks(reading.names.values())):
            write(_laid_out(batch, scores[done : done + batch.rows], form)[0])
            done += batch.rows


def write_parts(
    model: Fitted, log: Log, executor: Executor, folder: str, row_id: str | None = None
) -> Written:
    """As `write_predictions`, but each chunk's task writes its own file, in a new or empty folder or URI.

    The parts' names sort in the log's order, and `_SUCCESS` follows the last. An error removes them all.
    """
    with _new_folder(folder) as (system, path):
        reading, form = _prepare(model, log, path, row_id)
        started: deque[Task[Written]] = deque()
        done: list[Written] = []
        try:
            for at, scored in enumerate(executor.read(reading.shares(log), _predict, model, reading, form)):
                name = f"{path}/part-{at:06}{form.suffix}"
                started.append(executor.submit(_write_part, scored, form, system, name))
                if len(started) > executor.width:
                    done.append(started.popleft().result())
            while started:
                done.append(started.popleft().result())
        finally:
            for task in started:  # a part that is still being written would outlive the clean-up
                with contextlib.suppress(Exception):
                    task.result()
        done = [written for written in done if written.gaps.rows]
        if len(system.get_file_info(pyarrow.fs.FileSelector(path))) < len(done):
            raise GbdtlrError(
                f"Parts are missing from {shown(folder)}. Do all the workers share that folder?"
            )
        return total(done)


@contextlib.contextmanager
def _new_folder(folder: str) -> Iterator[tuple[pyarrow.fs.FileSystem, str]]:
    """The folder's file system and full path. After an error it is as it was before."""
    try:
        system, path = pyarrow.fs.FileSystem.from_uri(
            folder if is_uri(folder) else Path(folder).expanduser().resolve().as_uri()
        )
        path = path.rstrip("/")
        kind = system.get_file_info(path).type
        new = kind == pyarrow.fs.FileType.NotFound
        if not new and (
            kind == pyarrow.fs.FileType.File or system.get_file_info(pyarrow.fs.FileSelector(path))
        ):
            raise GbdtlrError(f"The output {shown(folder)} exists. Parts go to a new or empty folder.")
        system.create_dir(path, recursive=is_uri(folder))
        try:
            yield system, path
            system.open_output_stream(f"{path}/_SUCCESS").close()
        except BaseException:
            with contextlib.suppress(OSError):
                (system.delete_dir if new else system.delete_dir_contents)(path)
            raise
    except (OSError, pa.ArrowException) as fault:
        raise GbdtlrError(f"Cannot write {shown(folder)}: {cause(fault)}.") from fault


def _write_part(scored: tuple[Any, Written], form: Form, system: pyarrow.fs.FileSystem, path: str) -> Written:
    """A task that is run again writes the same bytes under the same name."""
    part, written = scored
    if written.gaps.rows:
        with writer(contents := io.BytesIO(), form) as write:
            write(part)
        try:
            with system.open_output_stream(path, compression=None) as stream:
                stream.write(contents.getvalue())
        except OSError as fault:
            raise GbdtlrError(f"Cannot write {shown(path)}: {cause(fault)}.") from fault
    return written


def _prepare(model: Fitted, log: Log, name: str, row_id: str | None) -> tuple[Reading, Form]:
    row_id = log.require(row_id) if row_id else model.schema.id
    reading = Reading.of(log, model.schema, labelled=False, optional=[row_id])
    return reading, Form.of(
        name, [row_id, model.schema.label] if row_id in reading.names else [model.schema.label]
    )


def _predict(chunk: Chunk, model: Fitted, reading: Reading, form: Form) -> tuple[Any, Written]:
    batch = reading.batch(chunk)
    scored = model.score(reading.rows(batch), threads=1)
    part, escaped = _laid_out(batch, scored.predictions[:, 0], form)
    return part, Written(Gaps.of(model.schema, scored), escaped)


def _laid_out(batch: Batch, scores: Doubles, form: Form) -> tuple[Any, int]:
    ids = (batch.table[name] for name in form.names[:-1])
    texts = [
        own if pa.types.is_integer(own.type) else pc.ascii_trim_whitespace(as_text(own, form.names[0]))
        for own in ids
    ]
    return form.part([*texts, from_numpy(scores)])

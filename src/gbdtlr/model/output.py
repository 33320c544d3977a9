"""Writing a log's predictions as CSV or Parquet, a chunk at a time: to one stream, or as a folder of parts."""

import contextlib
import gzip
import io
from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.fs

from gbdtlr.columns.cells import DECIMAL
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.reading import Reading
from gbdtlr.logs.buffers import from_numpy, from_texts, text_view
from gbdtlr.logs.chunks import Chunk
from gbdtlr.logs.files import cause, is_uri, shown
from gbdtlr.logs.log import Log, open_log
from gbdtlr.logs.texts import as_text
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import Gaps, total
from gbdtlr.runtime.atomic import Kind
from gbdtlr.runtime.errors import GbdtlrError, printable
from gbdtlr.runtime.executor import Executor, Task, results

_FORMULA, _NUMBER = r"(?s)^([=@]|[+-].)", r"^[+-]\d*\.?\d+$"
_PLAIN = np.ones(256, bool)
_PLAIN[list(b'",\t\r\n=@+-')] = False


@dataclass(frozen=True)
class Written:
    gaps: Gaps
    escaped: int  # ids that a spreadsheet would have run as formulas

    def __add__(self, other: "Written") -> "Written":
        return Written(self.gaps + other.gaps, self.escaped + other.escaped)


class Form(NamedTuple):
    """How the predictions are laid out."""

    id: str | None
    label: str
    separator: str | None  # None for Parquet
    zipped: bool

    @classmethod
    def of(cls, file_name: str, row_id: str | None, label: str) -> "Form":
        name = file_name.lower().removesuffix(".gz")
        separator = None if name.endswith((".parquet", ".pq")) else "\t" if name.endswith(".tsv") else ","
        return cls(row_id, label, separator, file_name.lower().endswith(".gz"))

    @property
    def names(self) -> list[str]:
        return [self.id, self.label] if self.id else [self.label]

    @property
    def suffix(self) -> str:
        if self.separator is None:
            return ".parquet"
        return (".tsv" if self.separator == "\t" else ".csv") + ".gz" * self.zipped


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
    with _writer(stream, form) as write:

        def parts() -> Iterator[Written]:
            for part, written in results(
                executor, executor.read(reading.shares(log), _predict, model, reading, form)
            ):
                if written.gaps.rows:
                    write(part)
                    yield written

        return total(parts())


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
        with _writer(contents := io.BytesIO(), form) as write:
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
    return reading, Form.of(name, row_id if row_id in reading.names else None, model.schema.label)


def _predict(chunk: Chunk, model: Fitted, reading: Reading, form: Form) -> tuple[Any, Written]:
    batch = reading.batch(chunk)
    scored = model.score(reading.rows(batch), threads=1)
    columns, escaped = [from_numpy(scored.predictions[:, 0])], 0
    if form.id:
        columns.insert(0, pc.ascii_trim_whitespace(as_text(batch.table[form.id], form.id)))
    gaps = Gaps.of(model.schema, scored)
    if form.separator is None:
        if form.id and pa.types.is_integer(batch.table[form.id].type):
            columns[0] = batch.table[form.id]
        return pa.RecordBatch.from_arrays(columns, names=form.names), Written(gaps, 0)
    if form.id:
        columns[0], escaped = _cells(columns[0])
    return _lines([column.cast(pa.string()) for column in columns], form), Written(gaps, escaped)


def _cells(texts: pa.Array) -> tuple[pa.Array, int]:
    """Texts as CSV cells, quoted only where they must be; and how many were formulas."""
    offsets, data = text_view(texts)
    if _PLAIN[data[offsets[0] :]].all():
        return texts, 0
    formulas = pc.and_not(*(pc.match_substring_regex(texts, pattern) for pattern in (_FORMULA, _NUMBER)))
    texts = pc.if_else(formulas, pc.replace_substring_regex(texts, r"(?s)^(.*)$", r"'\1"), texts)
    texts = pc.replace_substring(texts, '"', '""')
    return pc.replace_substring_regex(texts, r'(?s)^(.*[",\t\r\n].*)$', r'"\1"'), formulas.true_count


def _lines(columns: list[pa.Array], form: Form) -> bytes:
    separator, newline, nothing = from_texts([form.separator, "\n", ""])
    cells = [part for column in columns for part in (column, separator)]
    lines = pc.binary_join_element_wise(*cells[:-1], newline, nothing, null_handling="replace")
    text = text_view(lines)[1].tobytes()
    return gzip.compress(text, 1, mtime=0) if form.zipped else text  # gzip members can be laid end to end


@contextlib.contextmanager
def _writer(stream: BinaryIO, form: Form) -> Iterator[Any]:
    """A function that writes one part. Nothing is written before the first."""
    with contextlib.ExitStack() as stack:
        parquet: Any = None
        started = False

        def send(data: bytes) -> None:
            if stream.isatty() and not form.zipped:
                data = "\n".join(map(printable, data.decode().split("\n"))).encode()
            stream.write(data)

        def write(part: Any) -> None:
            nonlocal parquet, started
            if form.separator is None:
                import pyarrow.parquet as pq

                parquet = parquet or stack.enter_context(pq.ParquetWriter(stream, part.schema))
                try:
                    parquet.write_batch(part.cast(parquet.schema))
                except pa.ArrowInvalid:
                    raise GbdtlrError(
                        "The input files hold their ids in different types. Write a CSV."
                    ) from None
                return
            if not started:
                send(_lines([_cells(from_texts([name]))[0] for name in form.names], form))
                started = True
            send(part)

        yield write

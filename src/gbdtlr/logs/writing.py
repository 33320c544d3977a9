"""Writing tables as CSV, TSV or Parquet. Parts are laid out on any thread, and then written in turn."""

import contextlib
import gzip
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.logs.buffers import from_texts, text_view
from gbdtlr.logs.formulas import escaped
from gbdtlr.logs.texts import as_text
from gbdtlr.runtime.errors import GbdtlrError, printable

_PLAIN = np.ones(256, bool)
_PLAIN[list(b'",\t\r\n=@+-')] = False


class Form(NamedTuple):
    """How a file is laid out, going by its name."""

    names: list[str]
    separator: str | None  # None for Parquet
    zipped: bool

    @classmethod
    def of(cls, file_name: str, names: list[str]) -> "Form":
        name = file_name.lower().removesuffix(".gz")
        separator = None if name.endswith((".parquet", ".pq")) else "\t" if name.endswith(".tsv") else ","
        return cls(names, separator, file_name.lower().endswith(".gz"))

    @property
    def suffix(self) -> str:
        if self.separator is None:
            return ".parquet"
        return (".tsv" if self.separator == "\t" else ".csv") + ".gz" * self.zipped

    def part(self, columns: list[pa.Array]) -> tuple[Any, int]:
        """Some rows as `writer` takes them, and the number of cells that were escaped."""
        if self.separator is None:
            return pa.RecordBatch.from_arrays(columns, names=self.names), 0
        cells, counts = zip(*map(_cells, columns, self.names), strict=True)
        separator, newline, nothing = from_texts([self.separator, "\n", ""])
        parts = [part for column in cells for part in (column, separator)]
        lines = pc.binary_join_element_wise(*parts[:-1], newline, nothing, null_handling="replace")
        text = text_view(lines)[1].tobytes()
        return gzip.compress(text, 1, mtime=0) if self.zipped else text, sum(
            counts
        )  # members can lie end to end


def _cells(column: pa.Array, name: str) -> tuple[pa.Array, int]:
    """As CSV cells, quoted only where they must be; and how many were formulas."""
    if column.type == pa.float64() or pa.types.is_integer(column.type) or pa.types.is_timestamp(column.type):
        return column.cast(pa.string()), 0
    offsets, data = text_view(texts := as_text(column, name))
    if _PLAIN[data[offsets[0] :]].all():
        return texts, 0
    texts, count = escaped(texts)
    return pc.replace_substring_regex(
        pc.replace_substring(texts, '"', '""'), r'(?s)^(.*[",\t\r\n].*)$', r'"\1"'
    ), count


@contextlib.contextmanager
def writer(stream: BinaryIO, form: Form) -> Iterator[Callable[[Any], None]]:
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
                        "The input files hold a column in different types. Write a CSV."
                    ) from None
                return
            if not started:
                send(form.part([from_texts([name]) for name in form.names])[0])
                started = True
            send(part)

        yield write

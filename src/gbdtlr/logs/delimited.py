"""Parsing CSV and its kin with Arrow, and catching what Arrow would let through."""

import contextlib
import functools
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.csv

from gbdtlr.logs.buffers import from_numpy, from_texts, text_view
from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.dialect import Dialect, folded
from gbdtlr.logs.files import File
from gbdtlr.logs.formulas import unescaped
from gbdtlr.logs.lines import Bytes, Lines, cut, last_line_end, row_ranges
from gbdtlr.logs.nested import are_records
from gbdtlr.logs.request import MAX_ROW_BYTES, Names, Request, fold
from gbdtlr.logs.syntax import OpenQuote
from gbdtlr.runtime.errors import GbdtlrError, quoted

_COLUMN_BYTES = 8192  # in one of Arrow's blocks, which has a cost for each column
_TOTAL = "(?:grand |sub)?totals?|sum|summe|gesamt|totale?|合计|总计|合計|итого"
_TOTALS = re.compile(rf'(?i)[\s",;|]*({_TOTAL})\s*:?(?:[\s",;|][-+\d.,%e\s";|]*)?')


@dataclass(frozen=True)
class Delimited:
    """A delimited file, or a range of its bytes that holds whole rows."""

    file: File
    request: Request
    dialect: Dialect
    start: int
    stop: int | None = None

    @property
    def names(self) -> Names:
        return self.dialect.names

    @property
    def records(self) -> list[str]:
        """The columns that may hold them."""
        return [
            name for name in self.names.offered if are_records(self.dialect.first_rows.get(fold(name), ()))
        ]

    def split(self, size: int) -> list["Delimited"]:
        """Ranges of about `size` bytes, cut only where a row is certain to end."""
        ranges = row_ranges(self.file, self.start, size, self.dialect.syntax.some_row_end)
        return [replace(self, start=start, stop=stop) for start, stop in ranges]

    def parts(self) -> Iterator[Part]:
        for lines in cut(self.file, self.request, self.start, self.stop, self.dialect.syntax.last_row_end):
            yield Part(
                functools.partial(self._read, lines), len(lines.data) / self.request.chunk_bytes, self.names
            )

    def _read(self, lines: Lines, columns: Sequence[str]) -> Batch:
        dialect, positions = self.dialect, self.names.positions(columns)
        lines.check_lengths()
        if lines.last:
            lines = self._ended(lines)
        data, parsed = dialect.syntax.standard(lines.data), sorted({*positions, *dialect.unused}) or [0]
        walked = functools.cache(lambda: self._walk(lines, dialect.syntax.without_strays(data)))
        table = self._parse(data, parsed)
        if table is None or not dialect.syntax.is_sound(data, len(table)) or _has_overlong_cell(table):
            walked()
            table = self._parse(data := dialect.syntax.without_strays(data), parsed, "skip")
        suspects = list(self._suspects(table)) if table else []
        if suspects and len(parsed) < len(self.names.all):
            table = self._parse(data, list(range(len(self.names.all))), "skip")
            suspects = list(self._suspects(table)) if table else []
        if table is None:
            raise GbdtlrError(f"{lines.where(0)}: the rows from here on cannot be told apart.")
        if any(len(set(cells)) > 1 and not self._is_filler(cells) for _, cells in suspects):
            walked()  # it may be the header in another order
        if fillers := [row for row, cells in suspects if self._is_filler(cells)]:
            table = table.take(from_numpy(np.delete(np.arange(len(table)), fillers)))

        def where(row: int) -> str:
            return lines.where(walked()[row])

        origin = Origin(
            len(table), where, semicolons=dialect.syntax.separator == ";", first_rows=dialect.first_rows
        )
        for position in dialect.unused:
            for row, value in enumerate(table[str(position)].to_pylist()):
                if value.strip():
                    raise GbdtlrError(
                        f"{where(row)}, column {position + 1}: {quoted(value)} stands in a column that has no"
                        " name and was empty until here. Name the column in a header."
                    )
        return Batch.of(unescaped([table[str(position)] for position in positions], data), columns, origin)

    def _parse(self, data: Bytes, positions: list[int], uneven: str | None = None) -> pa.RecordBatch | None:
        """None if the text is not UTF-8, or if a row is uneven and is not to be skipped."""
        names, has_quotes = [str(position) for position in positions], b'"' in data
        with contextlib.suppress(pa.ArrowInvalid):
            table = pyarrow.csv.read_csv(
                pa.py_buffer(data or b"\n"),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(data) + 1
                    if has_quotes
                    else max(MAX_ROW_BYTES, _COLUMN_BYTES * len(names)),
                    column_names=list(map(str, range(self.dialect.syntax.width))),
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=self.dialect.syntax.mark,
                    quote_char='"' if has_quotes else False,
                    invalid_row_handler=uneven and (lambda _: uneven),
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(names, pa.string()),
                    include_columns=names,
                    check_utf8=not data.isascii(),
                ),
            )
            batches = table.to_batches() or [pa.record_batch([from_texts([])] * len(names), names)]
            return batches[0] if len(batches) == 1 else pa.concat_batches(batches)
        return None

    def _walk(self, lines: Lines, data: Bytes) -> list[int]:
        """The line of each row, found slowly. It names any fault."""
        lines.check_encoding()
        starts, header = [], sorted(self.dialect.header)
        try:
            for line, cells in self.dialect.syntax.rows(lines, data):
                if self._is_filler(cells):
                    continue
                if len(cells) != self.dialect.syntax.width:
                    raise self._uneven(lines, line, len(cells))
                if header and sorted(folded(cells)) == header:
                    raise GbdtlrError(
                        f"{lines.where(line)}: the header comes again with its columns in another order."
                        " Pass the files that were joined here separately."
                    )
                starts.append(line)
        except OpenQuote as fault:
            raise GbdtlrError(
                f"{lines.where(fault.args[0])}, {self._column(fault.args[1])}: a quote opens here and is never"
                ' closed. Close it, and write a quote inside a quoted cell as "".'
            ) from None
        return starts

    def _is_filler(self, cells: list[str]) -> bool:
        """Whether these trimmed cells are the header again, or blank and no row."""
        if any(cells):
            return folded(cells) == self.dialect.header
        return not self.request.every_row or len(cells) != self.dialect.syntax.width

    def _suspects(self, table: pa.RecordBatch) -> Iterator[tuple[int, list[str]]]:
        """The rows that hold only blanks and headings. Each cell's first byte clears most of the others."""
        initials = [form.encode()[0] for name in self.dialect.header if name for form in (name, name.upper())]
        plausible, rows = (
            np.isin(np.arange(256), [*range(33), ord('"'), 0xC2, 0xE3, 0xEF, *initials]),
            np.arange(len(table)),
        )
        for offsets, data in map(text_view, table.columns):
            if len(data) and len(rows):
                rows = rows[
                    plausible[data.take(offsets[rows], mode="clip")] | (offsets[rows + 1] == offsets[rows])
                ]
        columns = (map(str.strip, column.to_pylist()) for column in table.take(from_numpy(rows)).columns)
        found = zip(rows.tolist(), map(list, zip(*columns, strict=True)), strict=True)
        return ((row, cells) for row, cells in found if set(folded(cells)) <= set(self.dialect.header))

    def _ended(self, lines: Lines) -> Lines:
        """The file's last lines, less blank ones that can be no rows. A row of totals is refused."""
        labelled = not self.request.every_row or any(
            self.names.find(name) is not None for name in self.request.optional
        )
        tail = max(0, len(lines.data) - MAX_ROW_BYTES)
        stop = tail + len(lines.data[tail:].rstrip(b" \t\r\n" + self.dialect.syntax.separator.encode()))
        start = last_line_end(lines.data, 0, stop)
        found = _TOTALS.fullmatch(lines.data[start:stop].decode(errors="replace"))
        if (
            found
            and lines.offset + start > self.dialect.start
            and lines.data.find(found[1].encode(), 0, start) < 0
        ):
            place = lines.where(len(lines.data[:start].splitlines()))
            raise GbdtlrError(f"{place}: {quoted(found[1])} starts a row of totals. Remove that row.")
        end = re.compile(rb"\r\n?|\n|\Z").search(lines.data, stop)
        return (
            replace(lines, data=lines.data[: end.end() * bool(stop)])
            if labelled and end and end.end() < len(lines.data)
            else lines
        )

    def _column(self, position: int) -> str:
        name = self.names.all[position] if position < len(self.names.all) else ""
        return f"column {quoted(name) if name else position + 1}"

    def _uneven(self, lines: Lines, line: int, cells: int) -> GbdtlrError:
        width, separator = self.dialect.syntax.width, quoted(self.dialect.syntax.separator)
        fault = (
            f"the row ends before {self._column(cells)}. Mend or remove the line"
            if cells < width
            else f"the row goes on past {self._column(width - 1)}. Put quotes around cells that hold {separator}"
        )
        hint = "; if the file opens with a title, pass `--skip-rows`" * (
            lines.offset + line == self.dialect.start
        )
        return GbdtlrError(f"{lines.where(line)}: expected {width} cells, found {cells}: {fault}{hint}.")


def _has_overlong_cell(table: pa.RecordBatch) -> bool:
    texts = map(text_view, table.columns)
    return any(
        len(data) > MAX_ROW_BYTES and np.diff(offsets).max() > MAX_ROW_BYTES for offsets, data in texts
    )

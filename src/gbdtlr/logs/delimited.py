"""Parsing CSV and its kin with Arrow, and catching what Arrow would let through."""

import functools
import itertools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
from numpy.typing import NDArray

from gbdtlr.logs.buffers import from_numpy, from_texts, text_view
from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.dialect import Dialect, unclosed
from gbdtlr.logs.files import File
from gbdtlr.logs.lines import Lines, cut, overlong, seekable
from gbdtlr.logs.request import MAX_ROW_BYTES, Names, Request, fold
from gbdtlr.logs.syntax import last_line_end
from gbdtlr.runtime.errors import GbdtlrError, quoted

_TOTAL = re.compile(
    r"((grand |sub)?totals?|sum|summe|gesamt|totale?|合计|总计|合計|итого)\s*:?", re.IGNORECASE
)
_FIGURE = re.compile(r"[-+0-9.,%eE\s]*")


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

    def split(self, size: int) -> list["Delimited"]:
        """Ranges of about `size` bytes, cut only where a row is certain to end."""
        if not seekable(self.file, self.request):
            return [self]
        starts = [self.start]
        with self.file.raw() as stream:
            while (offset := starts[-1] + size) < self.file.size:
                stream.seek(offset)
                end = self.dialect.syntax.some_row_end(stream.read(MAX_ROW_BYTES + 2))
                if not end or offset + end > self.file.size - size // 4:
                    break
                starts.append(offset + end)
        stops: list[int | None] = [*starts[1:], None]
        return [replace(self, start=start, stop=stop) for start, stop in zip(starts, stops, strict=True)]

    def parts(self) -> Iterator[Part]:
        for lines in cut(self.file, self.request, self.start, self.stop, self.dialect.syntax.last_row_end):
            yield Part(functools.partial(self._read, lines), len(lines.data) / self.request.chunk_bytes)

    def _read(self, lines: Lines, columns: Sequence[str]) -> Batch:
        dialect = self.dialect
        positions = self.names.positions(columns)
        lines.check_line_lengths()
        parsed = sorted({*positions, *dialect.unused}) or [0]
        table = self._parse(lines, parsed)
        if len(suspects := self._suspects(table)):
            if len(parsed) < len(self.names.all):
                parsed = list(range(len(self.names.all)))
                table = self._parse(lines, parsed)
                suspects = self._suspects(table)
            table = self._without_fillers(lines, table, suspects)
        where = functools.partial(self._where, lines)
        if lines.last:
            self._check_totals(lines)
        by_position = dict(zip(parsed, table.columns, strict=True))
        for position in dialect.unused:
            _check_empty(by_position[position], position, where)
        semicolons = dialect.syntax.separator == ";"
        origin = Origin(
            table.num_rows,
            where,
            self.file.name * self.request.several,
            semicolons=semicolons,
            first_rows=dialect.first_rows,
        )
        return Batch.of([by_position[position] for position in positions], columns, origin)

    def _parse(self, lines: Lines, positions: list[int]) -> pa.RecordBatch:
        syntax = self.dialect.syntax
        has_quotes = b'"' in lines.data
        wanted = [str(position) for position in positions]

        def on_uneven(row: pyarrow.csv.InvalidRow) -> str:
            return "skip" if self.dialect.is_filler(syntax.cells(row.text.encode())) else "error"

        def read(handler: object) -> pa.Table:
            return pyarrow.csv.read_csv(
                pa.py_buffer(syntax.unpadded(lines.data)),
                pyarrow.csv.ReadOptions(
                    use_threads=False,
                    block_size=len(lines.data) + 1 if has_quotes else MAX_ROW_BYTES,
                    column_names=[str(position) for position in range(len(self.names.all))],
                ),
                pyarrow.csv.ParseOptions(
                    delimiter=syntax.separator,
                    quote_char='"' if has_quotes else False,
                    invalid_row_handler=handler,
                ),
                pyarrow.csv.ConvertOptions(
                    column_types=dict.fromkeys(wanted, pa.string()), include_columns=wanted
                ),
            )

        try:
            table = read(None)
        except pa.ArrowInvalid:
            lines.check_encoding()  # first, since Arrow decodes each row that it hands to the handler
            try:
                table = read(on_uneven)
            except pa.ArrowInvalid as fault:
                raise self._explain(lines) or GbdtlrError(f"{self.file.name}: {quoted(fault, 200)}") from None
        if has_quotes:
            self._check_quotes(lines, table)
        batches = table.to_batches() or [pa.record_batch([from_texts([])] * len(wanted), names=wanted)]
        return batches[0] if len(batches) == 1 else pa.concat_batches(batches)

    def _check_quotes(self, lines: Lines, table: pa.Table) -> None:
        """An open quote swallows lines, so a row for each line proves cheaply that there is none."""
        syntax = self.dialect.syntax
        if lines.filled_lines() == table.num_rows and syntax.last_row_end(lines.data) == len(lines.data):
            return
        if syntax.open_quote(lines.data) is not None and (error := self._explain(lines)):
            raise error
        if any((pc.max(pc.binary_length(column)).as_py() or 0) > MAX_ROW_BYTES for column in table.columns):
            raise overlong(lines, max(syntax.rows(lines.data), key=lambda row: max(map(len, row[1])))[0])

    def _suspects(self, table: pa.RecordBatch) -> NDArray[np.intp]:
        """The rows that may be blank or a header, judged by each cell's first byte alone."""
        initials = [form.encode()[0] for name in self.dialect.header if name for form in (name, name.upper())]
        plausible = np.ones(256, bool)
        plausible[ord("#") : 128] = plausible[ord("!")] = False
        plausible[initials] = True
        rows = np.arange(table.num_rows)
        for column in table.columns:
            if not len(rows):
                break
            offsets, data = text_view(column)
            if len(data):
                starts = offsets[rows]
                rows = rows[plausible[data.take(starts, mode="clip")] | (offsets[rows + 1] == starts)]
        return rows

    def _without_fillers(
        self, lines: Lines, table: pa.RecordBatch, suspects: NDArray[np.intp]
    ) -> pa.RecordBatch:
        keep = np.ones(table.num_rows, bool)
        header = sorted(self.dialect.header)
        cells = (map(str.strip, column.to_pylist()) for column in table.take(from_numpy(suspects)).columns)
        for row, values in zip(suspects, zip(*cells, strict=True), strict=True):
            if self.dialect.is_filler(list(values)):
                keep[row] = False
            elif sorted(fold(value) for value in values if value) == header:
                raise GbdtlrError(
                    f"{self._where(lines, int(keep[:row].sum()))}: the header comes again with its columns in"
                    " another order. Pass the files that were joined here separately."
                )
        return table if keep.all() else table.take(from_numpy(np.flatnonzero(keep)))

    def _check_totals(self, lines: Lines) -> None:
        """Refuse a last row of figures behind a word such as "Total" that no earlier row holds."""
        tail = max(0, len(lines.data) - MAX_ROW_BYTES)
        stop = tail + len(lines.data[tail:].rstrip(b" \t\r\n" + self.dialect.syntax.separator.encode()))
        start = last_line_end(lines.data, 0, stop)
        word, *figures = [cell for cell in self.dialect.syntax.cells(lines.data[start:stop]) if cell] or [""]
        if (
            _TOTAL.fullmatch(word)
            and all(map(_FIGURE.fullmatch, figures))
            and lines.offset + start > self.dialect.start
            and lines.data.find(word.encode(), 0, start) < 0
        ):
            raise GbdtlrError(
                f"{lines.where(start)}: {quoted(word)} starts a row of totals. Remove that row."
            )

    def _rows(self, lines: Lines) -> Iterator[tuple[int, list[str]]]:
        return (row for row in self.dialect.syntax.rows(lines.data) if not self.dialect.is_filler(row[1]))

    def _where(self, lines: Lines, row: int) -> str:
        return lines.where(next(itertools.islice(self._rows(lines), row, None))[0])

    def _column(self, position: int) -> str:
        name = self.names.all[position] if position < len(self.names.all) else ""
        return f"column {quoted(name) if name else position + 1}"

    def _explain(self, lines: Lines) -> GbdtlrError | None:
        """The first uneven row or open quote."""
        syntax, width = self.dialect.syntax, len(self.names.all)
        quote = syntax.open_quote(lines.data)
        sound = lines if quote is None else replace(lines, data=lines.data[:quote])
        for position, cells in self._rows(sound):
            if len(cells) != width:
                if lines.last and _TOTAL.fullmatch(cells[0]):
                    self._check_totals(lines)
                fault = (
                    f"the row ends before {self._column(len(cells))}. Mend or remove the line"
                    if len(cells) < width
                    else f"the row goes on past {self._column(width - 1)}."
                    f" Put quotes around cells that hold {quoted(syntax.separator)}"
                )
                near_top = lines.offset + position == self.dialect.start
                hint = "; if the file opens with a title, pass `--skip-rows`" if near_top else ""
                return GbdtlrError(
                    f"{lines.where(position)}: expected {width} cells, found {len(cells)}: {fault}{hint}."
                )
        if quote is None:
            return None
        before = syntax.cells(sound.data[syntax.last_row_end(sound.data) :])
        return unclosed(lines, quote, f", {self._column(len(before) - 1)}")


def _check_empty(column: pa.Array, position: int, where: Callable[[int], str]) -> None:
    for row, value in enumerate(column.to_pylist() if len(text_view(column)[1]) else ()):
        if value.strip():
            raise GbdtlrError(
                f"{where(row)}, column {position + 1}: {quoted(value)} stands in a column that has no name"
                " and was empty until here. Name the column in a header."
            )

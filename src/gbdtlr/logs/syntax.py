"""Delimited text. Arrow parses it in bulk, and Python's `csv` reads first rows and places faults.

Both take RFC 4180. What is left to do here is to respell other styles as that, and to find where rows end.
"""

import csv
import re
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gbdtlr.logs.lines import Bytes, Lines, last_line_end
from gbdtlr.logs.request import MAX_ROW_BYTES

csv.field_size_limit(max(csv.field_size_limit(), MAX_ROW_BYTES))
_END = rb"(?:\r\n?+|\n)"
_QUOTED, _ESCAPED = rb'"(?:[^"]++|"")*+"', rb'"(?:[^"\\]++|\\.)*+"'  # the second is Spark's
_SELDOM_QUOTED = ("\t", "\x01", "::")
_TAIL_BYTES = 1 << 14  # in which a row's end is sought, before the search starts from the top


@dataclass(frozen=True)
class Syntax:
    separator: str
    width: int = 1  # cells in a row, once that is known

    @property
    def mark(self) -> str:
        """The separator of standard text, which is one character."""
        return self.separator if len(self.separator) == 1 else "\x1f"

    def standard(self, data: Bytes) -> Bytes:
        """The same lines without long separators, backslash escapes or spaces around quoted cells."""
        if _escapes(data) and self._pattern(b"(?:(?:ESCAPED|PLAIN)(?:SEP|END))*+").fullmatch(data):
            data = re.sub(_ESCAPED, lambda cell: re.sub(rb'\\(")|\\(\\)', rb"\1\1\2", cell[0]), data)
        if self.mark != self.separator:
            found = self._pattern(b"(?:\\A|(?<=SEP)|(?<=[\r\n]))QUOTED(?=SEP|END)|(SEP)")
            plain = data.replace(self.separator.encode(), b"\x1f")
            data = found.sub(lambda part: b"\x1f" if part[1] else part[0], data) if b'"' in data else plain
        if self.separator != " " and b'"' in data and b" " in data and (b' "' in data or b'" ' in data):
            edge = b"[^%b\r\n]" % re.escape(self.mark.encode())
            data = re.sub(rb"(?<!%b) *+(%b)(?: ++(?!%b))?" % (edge, _QUOTED, edge), rb"\1", data)
        return data

    def without_strays(self, data: Bytes) -> Bytes:
        """Standard text, in which a quote is plain text if it would join lines that are each a whole row."""
        if self.separator not in _SELDOM_QUOTED or self.width < 2:
            return data
        mark, own = self.mark.encode(), Syntax(self.mark, self.width)
        rows = own._pattern(b"((?!LINE)(?=FULL(?:END)++(?:FULL|\\Z))[^\r\n]*+)(END)|CELL(?:SEP CELL)*+END")

        def respelt(row: re.Match[bytes]) -> bytes:
            cells = row[1] and row[1].replace(b'"', b'""').replace(mark, b'"%b"' % mark)
            return b'"%b"%b' % (cells, row[2]) if cells else row[0]

        return rows.sub(respelt, data)

    def is_sound(self, data: Bytes, rows: int) -> bool:
        """Whether standard text that gave so many rows has no stray quote. One row a line proves it cheaply."""
        if b'"' not in data:
            return True
        own, last = Syntax(self.mark), last_line_end(data, 0, len(data) - 2)
        if np.count_nonzero(np.frombuffer(data, np.uint8) == data[-1]) == rows:
            return bool(own._pattern(b"LINE").match(data, last))
        closed = own._pattern(b"(?:LINE|(?:(?:QUOTED|PLAIN)(?:SEP|(?=END)))++END)*+").fullmatch(data)
        return bool(closed) and self.without_strays(data) == data

    def rows(self, lines: Lines, data: Bytes) -> Iterator[tuple[int, list[str]]]:
        """The line, from 0, and the trimmed cells of each row of the lines' standard text."""
        texts = [line.decode(errors="replace") for line in data.splitlines(keepends=True)] + ["\n"]
        reader, line = csv.reader(texts, delimiter=self.mark), 0
        try:
            for cells in reader:
                if reader.line_num > line + 1:  # an open quote may be "closed" by the next cell's
                    next(csv.reader(texts[line : reader.line_num], delimiter=self.mark, strict=True))
                if cells:
                    yield line, [cell.strip() for cell in cells]
                line = reader.line_num
        except csv.Error as fault:
            column = len(next(csv.reader([texts[line].rstrip()[:MAX_ROW_BYTES]], delimiter=self.mark))) - 1
            raise lines.overlong(line) if "limit" in str(fault) else OpenQuote(line, column) from None

    def last_row_end(self, data: Bytes) -> int:
        """The position after the last whole row of data that starts at a row's start."""
        if b'"' not in data:
            return last_line_end(data)
        start = self.some_row_end(data, max(0, len(data) - _TAIL_BYTES))
        full = b"FULL END(?=FULL)|" * (self.separator in _SELDOM_QUOTED and self.width > 1)
        row = b"CELL(?:SEP CELL)*+END"
        if _escapes(data):  # a row that reads both ways is taken as Spark's, unless that finds no end
            row = b"(?:(?:ESCAPED|PLAIN)(?:SEP|(?=END)))++END|%b(?=(?s:.){%d})" % (row, _TAIL_BYTES // 4)
        rows = self._pattern(b"(?:%b%b)*+" % (full, row))
        return found.end() if (found := rows.match(data, start)) else start

    def some_row_end(self, data: Bytes, start: int = 0) -> int:
        """A row's end in bytes from mid-file that are longer than any cell, or 0 if none is certain.

        No quote is open after a lone one that follows an ordinary character, whatever came before.
        """
        if b'"' not in data:
            return last_line_end(data)
        found = self._pattern(rb'(?!SEP)[^\r\n"\\\x20:]"(?!")TEXT(?:SEP CELL)*+END').finditer(data, start)
        return next((row.end() for row in found if b'\\"' not in row[0]), 0)

    def _pattern(self, pattern: bytes) -> re.Pattern[bytes]:
        mark = re.escape(self.separator.encode()).replace(b"\\ ", rb"\x20")
        for name, part in {
            b"LINE": rb'(?:(?:"(?:[^"\r\n]++|"")*+"TEXT|(?!")TEXT)SEP?)*+END',  # every quote is closed on it
            b"FULL": rb"(?:TEXT SEP){%d}TEXT(?=END)" % (self.width - 1),  # a whole row, if quotes are text
            b"CELL": rb'(?:\x20*+QUOTED|(?!"))TEXT',
            b"PLAIN": rb'(?!")TEXT',
            b"TEXT": rb"[^%b\r\n]*+" % mark if self.mark == self.separator else rb"(?:(?!SEP)[^\r\n])*+",
            **{b"QUOTED": _QUOTED, b"ESCAPED": _ESCAPED, b"END": _END, b"SEP": b"(?:%b)" % mark, b" ": b""},
        }.items():
            pattern = pattern.replace(name, part)
        return re.compile(pattern)


def _escapes(data: Bytes) -> bool:
    return b"\\" in data and b'\\"' in data  # a search for one byte is far quicker


class OpenQuote(Exception):
    """Its arguments are the line and the column, from 0, at which a quote opens that is never closed."""

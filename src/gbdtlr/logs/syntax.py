"""The grammar of delimited text, as Arrow parses it: where rows end and what their cells are.

Arrow does the bulk parsing. These patterns find safe places to cut, read a file's first rows, and
explain a failure.
"""

import re
from collections.abc import Iterator

Bytes = bytes | bytearray
_END = rb"(?:\r\n|\n|\r)"
_QUOTED = rb'"(?:[^"]++|"")*+"'
_TAIL_BYTES = 1 << 14


def count_lines(data: Bytes, stop: int | None = None) -> int:
    return data.count(b"\n", 0, stop) + data.count(b"\r", 0, stop) - data.count(b"\r\n", 0, stop)


def last_line_end(data: Bytes, start: int = 0, stop: int | None = None) -> int:
    """The position after the last line break in the range, or 0."""
    newline = data.rfind(b"\n", start, stop)
    return max(newline, data.rfind(b"\r", max(newline, start), stop)) + 1


class Syntax:
    """Rows with one separator. If `padded`, spaces may stand before a cell's opening quote."""

    def __init__(self, separator: str, padded: bool) -> None:
        self.separator, self.padded = separator, padded
        mark, pad = re.escape(separator.encode()), b" *+" if padded else b""
        rest = rb"[^%b\r\n]*+" % mark
        cell = rb'(?:%b%b|(?!%b"))%b' % (pad, _QUOTED, pad, rest)
        others = rb"(?:%b%b)*+%b" % (mark, cell, _END)
        self._row = re.compile(cell + others)
        self._rows = re.compile(rb"(?:%b%b)*+" % (cell, others))
        self._cell = re.compile(rb"(?:%b(%b))?(%b)[%b\r\n]" % (pad, _QUOTED, rest, mark))
        # A lone quote after an ordinary character closes a cell or is plain text. Either way no quote
        # is open after it, whatever came before, so the end of its row can be found from there.
        self._anchor = re.compile(rb'[^%b\r\n" ]"(?!")%b%b' % (mark, rest, others))
        # A quote that was left open is "closed" by the next cell's opening quote, with text after it.
        sound = rb'(?:%b(?:%b(?= *+[%b\r\n])|"(?:[^"\r\n]++|"")*+")|(?!%b"))%b' % (
            pad,
            _QUOTED,
            mark,
            pad,
            rest,
        )
        self._sound = re.compile(rb"(?:%b[%b\r\n])*+" % (sound, mark))

    def rows(self, data: Bytes, start: int = 0) -> Iterator[tuple[int, list[str]]]:
        """Each row's position and trimmed cells, up to the first row that does not end."""
        while row := self._row.match(data, start):
            yield start, self.cells(row.group())
            start = row.end()

    def cells(self, row: Bytes) -> list[str]:
        if b'"' not in row:
            return [cell.strip() for cell in row.decode(errors="replace").split(self.separator)]
        found = self._cell.findall(row.rstrip(b"\r\n") + b"\n")
        return [
            (quote[1:-1].replace(b'""', b'"') + rest).decode(errors="replace").strip()
            for quote, rest in found
        ]

    def last_row_end(self, data: Bytes) -> int:
        """The position after the last whole row of data that starts at a row's start."""
        if b'"' not in data:
            return last_line_end(data)
        anchor = self._anchor.search(data, max(0, len(data) - _TAIL_BYTES))
        return _reach(self._rows, data, anchor.end() if anchor else 0)

    def some_row_end(self, window: bytes) -> int:
        """A row's end in bytes from mid-file that are longer than any cell, or 0 if none is certain."""
        if b'"' not in window:
            return last_line_end(window)
        anchor = self._anchor.search(window)
        return anchor.end() if anchor else 0

    def open_quote(self, data: Bytes) -> int | None:
        """The position of the first cell whose quote is never properly closed."""
        reach = _reach(self._sound, data, 0)
        return reach if reach < len(data) else None

    def unpadded(self, data: Bytes) -> Bytes:
        """The same rows without the spaces before opening quotes, which Arrow would take for text."""
        if not self.padded:
            return data
        return re.sub(rb"(?<![^%b\r\n]) *+(%b)" % (re.escape(self.separator.encode()), _QUOTED), rb"\1", data)


def _reach(pattern: re.Pattern[bytes], data: Bytes, start: int) -> int:
    found = pattern.match(data, start)
    return found.end() if found else start

"""Cutting a text file into runs of whole rows, and naming a place in it."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from gbdtlr.logs.files import File
from gbdtlr.logs.request import MAX_ROW_BYTES, Request
from gbdtlr.logs.syntax import Bytes, count_lines, last_line_end
from gbdtlr.runtime.errors import GbdtlrError

_STEP = 1 << 20


@dataclass(frozen=True)
class Lines:
    """Lines of a file as UTF-8, ending in a line break."""

    file: File
    encoding: str
    data: Bytes
    offset: int  # of the first byte in the file's text
    last: bool  # whether the file ends here

    def where(self, position: int) -> str:
        """The file and line of a byte. It reads the file again, which keeps counting off the hot path."""
        line, left, previous = 1, self.offset + position, b""
        with self.file.text(self.encoding) as stream:
            while left and (data := stream.read(min(left, _STEP))):
                line += count_lines(data) - (previous + data[:1] == b"\r\n")
                left, previous = left - len(data), data[-1:]
        return f"{self.file.name}, line {line}"

    def filled_lines(self) -> int:
        """The number of lines that are not empty, counted in pieces that fit the cache."""
        data, lines, returns = np.frombuffer(self.data, np.uint8), 0, b"\r" in self.data
        for start in range(0, len(data), _STEP // 4):
            piece = data[start : start + _STEP // 4 + 1]
            breaks = (piece == ord("\n")) | (piece == ord("\r")) if returns else piece == ord("\n")
            lines += int(np.count_nonzero(breaks[1:] > breaks[:-1]))
        return lines

    def check_encoding(self) -> None:
        try:
            self.data.decode()
        except UnicodeDecodeError as fault:
            raise GbdtlrError(
                f"{self.where(fault.start)}: the text is not UTF-8. Name its encoding, as in"
                " `--encoding gbk`, `--encoding cp1252` or `--encoding utf-16`."
            ) from None

    def check_line_lengths(self) -> None:
        start = 0
        while start + MAX_ROW_BYTES < len(self.data):
            end = last_line_end(self.data, start, start + MAX_ROW_BYTES)
            if not end:
                raise overlong(self, start)
            start = end


def read_head(file: File, request: Request) -> tuple[Lines, int]:
    """The first lines of a file, and the position after its byte-order mark and skipped lines."""
    encoding, skip = request.options.encoding, request.options.skip_rows
    data, last = b"", False
    with file.text(encoding) as stream:
        while not last and len(data) < 4 * MAX_ROW_BYTES and count_lines(data) < 200 + skip:
            more = stream.read(1 << 16)
            data, last = data + more, not more
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise GbdtlrError(f"{file.name} is not UTF-8 text. Try `--encoding utf-16`.")
    if b"\0\0" in data[:1024] or data[:1024].count(0) > 8:
        raise GbdtlrError(
            f"{file.name} is a binary file, not CSV, JSON Lines or Parquet. Export it as one of those;"
            " if it is text, name its `--encoding`."
        )
    Lines(file, encoding, data, 0, last).check_line_lengths()
    head = Lines(file, encoding, data + b"\n" if last else data[: last_line_end(data)], 0, last)
    lines = head.data.splitlines(keepends=True)[:skip] if skip else []
    if len(lines) < skip and not last:
        raise GbdtlrError(
            f"`--skip-rows {skip}` passes over more than the limit of {4 * MAX_ROW_BYTES:,} bytes."
        )
    start = sum(map(len, lines)) or (len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0)
    return head, start


def cut(
    file: File, request: Request, start: int, stop: int | None, row_end: Callable[[Bytes], int]
) -> Iterator[Lines]:
    """Lines from `start` to `stop` (None for the end), both of which are row boundaries."""
    encoding = request.options.encoding
    step = min(request.chunk_bytes, 8 * file.size + 1024)  # small files are not worth a full buffer
    carried = bytearray()
    with file.text(encoding) as stream:
        if seekable(file, request):
            stream.seek(start)
        else:
            stream.read(start)
        while True:
            wanted = max(step, len(carried))
            if stop is not None:
                wanted = min(wanted, stop - start - len(carried))
            filled = len(carried)
            data = bytearray(filled + wanted)
            data[:filled] = carried
            while filled < len(data) and (count := stream.readinto(memoryview(data)[filled:])):
                filled += count
            ended = filled < len(data) or start + filled == stop
            del data[filled:]
            if ended:
                data += b"\n"
                yield Lines(file, encoding, data, start, stop is None)
                return
            end = row_end(data)
            if filled - end > MAX_ROW_BYTES:
                raise overlong(Lines(file, encoding, data, start, False), end)
            carried = data[end:]
            del data[end:]
            if end:
                yield Lines(file, encoding, data, start, False)
            start += end


def overlong(lines: Lines, position: int) -> GbdtlrError:
    return GbdtlrError(
        f"{lines.where(position)}: the row is over the limit of {MAX_ROW_BYTES:,} bytes."
        " If it should be shorter, look for a quote that is never closed."
    )


def seekable(file: File, request: Request) -> bool:
    """Whether positions in the text are positions in the stored file."""
    return file.packing is None and file.member is None and request.options.encoding == "utf-8"

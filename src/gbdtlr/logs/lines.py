"""Cutting a text file into runs of whole rows, and naming a place in it."""

import codecs
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from gbdtlr.logs.files import BULK, File
from gbdtlr.logs.request import MAX_ROW_BYTES, Request
from gbdtlr.runtime.errors import GbdtlrError

Bytes = bytes | bytearray
HEAD_LINES = 200  # show how a file is laid out


def count_lines(data: Bytes, stop: int | None = None) -> int:
    return data.count(b"\n", 0, stop) + data.count(b"\r", 0, stop) - data.count(b"\r\n", 0, stop)


def last_line_end(data: Bytes, start: int = 0, stop: int | None = None) -> int:
    """The position after the last line break in the range, or 0."""
    newline = data.rfind(b"\n", start, stop)
    return max(newline, data.rfind(b"\r", max(newline, start), stop)) + 1


@dataclass(frozen=True)
class Lines:
    """Lines of a file as UTF-8, ending in a line break."""

    file: File
    data: Bytes
    offset: int  # of the first byte in the file's text
    last: bool  # whether the file ends here

    def where(self, line: int) -> str:
        """The file and number of one of these lines. It reads the file again, to keep counting off the hot path."""
        left, previous = self.offset, b""
        with self.file.text(BULK) as stream:
            while left and (data := stream.read(min(left, BULK))):
                line += count_lines(data) - (previous + data[:1] == b"\r\n")
                left, previous = left - len(data), data[-1:]
        line -= previous + self.data[:1] == b"\r\n"
        return f"{self.file.name}, line {line + 1}"

    def after(self, count: int) -> "Lines":
        start = sum(map(len, self.data.splitlines(keepends=True)[:count]))
        return Lines(self.file, self.data[start:], self.offset + start, self.last)

    def check_encoding(self) -> None:
        try:
            self.data.decode()
        except UnicodeDecodeError as fault:
            raise GbdtlrError(
                f"{self.where(count_lines(self.data, fault.start))}: the text is not UTF-8. Name its encoding,"
                " as in `--encoding gbk`, `--encoding cp1252` or `--encoding utf-16`."
            ) from None

    def check_lengths(self, start: int = 0) -> None:
        while start + MAX_ROW_BYTES < len(self.data):
            if not (end := last_line_end(self.data, start, start + MAX_ROW_BYTES)):
                raise self.overlong(count_lines(self.data, start))
            start = end

    def overlong(self, line: int) -> GbdtlrError:
        return GbdtlrError(
            f"{self.where(line)}: the row is over the limit of {MAX_ROW_BYTES:,} bytes."
            " If it should be shorter, look for a quote that is never closed."
        )


def read_head(file: File, skip: int) -> Lines:
    """The first lines of a file, after its byte-order mark and the lines to skip."""
    data, last = b"", False
    with file.text() as stream:
        while not last and len(data) < 4 * MAX_ROW_BYTES and count_lines(data) < HEAD_LINES + skip:
            data, last = data + (more := stream.read(1 << 16)), not more
    file.check_text(data)
    Lines(file, data, 0, last).check_lengths()
    if count_lines(data) < skip and not last:
        raise GbdtlrError(
            f"`--skip-rows {skip}` passes over more than the limit of {4 * MAX_ROW_BYTES:,} bytes."
        )
    start = len(codecs.BOM_UTF8) * data.startswith(codecs.BOM_UTF8)
    return Lines(
        file, data[start:] + b"\n" if last else data[start : last_line_end(data)], start, last
    ).after(skip)


def row_ranges(
    file: File, start: int, size: int, row_end: Callable[[Bytes], int]
) -> list[tuple[int, int | None]]:
    """Ranges of about `size` bytes. `row_end` finds a row's end in bytes from mid-file, or gives 0."""
    starts = [start]
    while file.seekable and (offset := starts[-1] + size) < file.size:
        with file.raw() as stream:
            stream.seek(offset)
            end = row_end(stream.read(MAX_ROW_BYTES + 2))
        if not end or offset + end > file.size - size // 4:
            break
        starts.append(offset + end)
    return list(zip(starts, [*starts[1:], None], strict=True))


def cut(
    file: File, request: Request, start: int, stop: int | None, row_end: Callable[[Bytes], int]
) -> Iterator[Lines]:
    """Lines from `start` to `stop` (None for the end), both of which are row boundaries."""
    step, carried = min(request.chunk_bytes, 8 * file.size + 1024), bytearray()  # small files need less room
    with file.text(BULK) as stream:
        stream.seek(start) if file.seekable else stream.read(start)
        while True:
            filled = len(carried)
            data = bytearray(min(filled + max(step, filled), (stop or 1 << 62) - start))
            data[:filled] = carried
            while filled < len(data) and (count := stream.readinto(memoryview(data)[filled:])):
                filled += count
            if filled < len(data) or start + filled == stop:
                data[filled:] = b"" if data[filled - 1 : filled] == b"\n" else b"\n"
                yield Lines(file, data, start, stop is None)
                return
            carried = data[(end := row_end(data)) :]
            if len(carried) > MAX_ROW_BYTES:
                raise Lines(file, data, start, False).overlong(count_lines(data, end))
            del data[end:]
            yield from [Lines(file, data, start, False)] * bool(end)
            start += end

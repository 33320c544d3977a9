"""JSON Lines, with each value kept as the text that the file holds.

Arrow's JSON reader infers types: it rounds large ids, and refuses a key that is 1005 here and "1005" there.
"""

import functools
import itertools
import json
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from gbdtlr.logs.buffers import from_texts
from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.files import File
from gbdtlr.logs.lines import Lines, cut
from gbdtlr.logs.request import Names, Request, fold
from gbdtlr.logs.syntax import last_line_end
from gbdtlr.runtime.errors import GbdtlrError

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_FRACTION = re.compile(rb'":\s*-?\d+\.\d')  # a number of JSON's own, whose decimal mark is a point
_LINE = re.compile(rb"\S[^\r\n]*")


@dataclass(frozen=True)
class JsonLines:
    """A file of one object a line. Its columns are the keys of its first chunk."""

    file: File
    request: Request
    start: int

    @functools.cached_property
    def names(self) -> Names:
        records = _records(next(self._pieces()))
        keys = list(next(records, {}))
        seen = set(map(fold, keys))
        for key in dict.fromkeys(itertools.chain.from_iterable(records)):
            if fold(key) not in seen:
                seen.add(fold(key))
                keys.append(key)
        return Names(keys, self.file.name)

    def split(self, size: int) -> list["JsonLines"]:
        return [self]

    def parts(self) -> Iterator[Part]:
        for lines in self._pieces():
            yield Part(functools.partial(self._read, lines), len(lines.data) / self.request.chunk_bytes)

    def _pieces(self) -> Iterator[Lines]:
        return cut(self.file, self.request, self.start, None, last_line_end)

    def _read(self, lines: Lines, columns: Sequence[str]) -> Batch:
        positions = self.names.positions(columns)
        find = functools.cache(self.names.find)
        count = sum(1 for _ in _LINE.finditer(lines.data))
        cells: dict[int | None, list[str | None]] = {position: [None] * count for position in positions}
        for row, record in enumerate(_records(lines)):
            for key, value in record.items():
                if value is not None and (column := cells.get(find(key))) is not None:
                    column[row] = value if type(value) is str else json.dumps(value, ensure_ascii=False)

        def where(row: int) -> str:
            return lines.where(next(itertools.islice(_LINE.finditer(lines.data), row, None)).start())

        origin = Origin(
            count,
            where,
            self.file.name * self.request.several,
            decimal="." if _FRACTION.search(lines.data) else None,
        )
        return Batch.of([from_texts(cells[position]) for position in positions], columns, origin)


def _records(lines: Lines) -> Iterator[dict[str, object]]:
    lines.check_line_lengths()
    lines.check_encoding()
    for line in _LINE.finditer(lines.data):
        try:
            record = _DECODER.decode(line.group().decode().lstrip("\ufeff"))
        except (ValueError, RecursionError):
            record = None
        if not isinstance(record, dict):
            raise GbdtlrError(
                f"{lines.where(line.start())}: the line is not a whole JSON object. JSON Lines holds one"
                " object on each line; `jq -c '.[]'` makes that from an array."
            )
        yield record

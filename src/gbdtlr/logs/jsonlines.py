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
from gbdtlr.logs.lines import Lines, cut, last_line_end
from gbdtlr.logs.request import Names, Request, check_width, fold
from gbdtlr.runtime.errors import GbdtlrError

_DECODER = json.JSONDecoder(parse_int=str, parse_float=str, parse_constant=str)
_FRACTION = re.compile(rb'":\s*-?\d+\.\d')  # a number of JSON's own, whose decimal mark is a point


@dataclass(frozen=True)
class JsonLines:
    """A file of one object a line. Any key may be absent from any line."""

    file: File
    request: Request
    start: int

    @property
    def names(self) -> Names:
        """The keys of its first chunk."""
        records = [record for _, record in _records(next(self._pieces()))] or [{}]
        keys, seen = list(records[0]), set(map(fold, records[0]))
        for key in dict.fromkeys(itertools.chain.from_iterable(records)):
            keys += [key] * (fold(key) not in seen)
            seen.add(fold(key))
        return Names(keys, self.file.name)

    def split(self, size: int) -> list["JsonLines"]:
        return [self]

    def _pieces(self) -> Iterator[Lines]:
        return cut(self.file, self.request, self.start, None, last_line_end)

    def parts(self) -> Iterator[Part]:
        for lines in self._pieces():
            yield Part(functools.partial(_read, lines), len(lines.data) / self.request.chunk_bytes, None)


def _read(lines: Lines, columns: Sequence[str]) -> Batch:
    wanted, keys, starts = Names(dict.fromkeys(columns), lines.file.name), dict[str, int | None](), []
    cells: list[dict[int, str]] = [{} for _ in wanted.all]
    for row, (line, record) in enumerate(_records(lines)):
        starts.append(line)
        for key, value in record.items():
            if key not in keys:
                check_width(len(keys), lines.file.name)
                keys[key] = (
                    None if any(other in record for other in _rivals(wanted, key)) else wanted.find(key)
                )
            if value is not None and (column := keys[key]) is not None:
                cells[column][row] = value if type(value) is str else json.dumps(value, ensure_ascii=False)
    arrays = [from_texts(list(map(cells[at].get, range(len(starts))))) for at in wanted.positions(columns)]
    decimal = "." if _FRACTION.search(lines.data) else None
    origin = Origin(len(starts), lambda row: lines.where(starts[row]), columns=tuple(keys), decimal=decimal)
    return Batch.of(arrays, columns, origin)


def _rivals(wanted: Names, key: str) -> list[str]:
    """The wanted name that differs from a key only in case. If a line has both, they are two columns."""
    return [wanted.all[at] for at in [wanted.find(key)] if at is not None and wanted.all[at] != key]


def _records(lines: Lines) -> Iterator[tuple[int, dict[str, object]]]:
    lines.check_lengths()
    lines.check_encoding()
    for line, text in enumerate(bytes(lines.data).splitlines()):
        try:
            record = _DECODER.decode(text.decode().lstrip("\ufeff")) if text.strip() else False
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            yield line, record
        elif text.strip():
            raise GbdtlrError(
                f"{lines.where(line)}: the line is not a whole JSON object. JSON Lines holds one"
                " object on each line; `jq -c '.[]'` makes that from an array."
            )

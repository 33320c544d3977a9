"""JSON Lines, with each value kept as the text that the file holds.

Arrow's JSON reader infers types: it rounds large ids, and refuses a key that is 1005 here and "1005" there.
"""

import functools
import itertools
import re
from collections.abc import Container, Iterator, Sequence
from dataclasses import dataclass

from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.files import File
from gbdtlr.logs.lines import Lines, cut, last_line_end
from gbdtlr.logs.nested import DECODER, Record, flat, gathered, parents
from gbdtlr.logs.request import Names, Request, fold
from gbdtlr.runtime.errors import GbdtlrError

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
        records = list(_records(next(self._pieces()), self.request.whole, [])) or [{}]
        keys, seen = list(records[0]), set(map(fold, records[0]))
        for key in dict.fromkeys(itertools.chain.from_iterable(records)):
            keys += [key] * (fold(key) not in seen)
            seen.add(fold(key))
        outer = {parent for key in keys for parent in parents(key)}  # each is a key only where it is null
        empty = {key for key in outer.intersection(keys) if not any(record.get(key) for record in records)}
        return Names([key for key in keys if key not in empty], self.file.name)

    def split(self, size: int) -> list["JsonLines"]:
        return [self]

    def _pieces(self) -> Iterator[Lines]:
        return cut(self.file, self.request, self.start, None, last_line_end)

    def parts(self) -> Iterator[Part]:
        for lines in self._pieces():
            yield Part(
                functools.partial(_read, lines, self.request.whole),
                len(lines.data) / self.request.chunk_bytes,
                None,
            )


def _read(lines: Lines, whole: Container[str], columns: Sequence[str]) -> Batch:
    starts: list[int] = []
    arrays, keys = gathered(_records(lines, whole, starts), columns, lines.file.name)
    decimal = "." if _FRACTION.search(lines.data) else None
    origin = Origin(len(starts), lambda row: lines.where(starts[row]), columns=tuple(keys), decimal=decimal)
    return Batch.of([arrays[name] for name in columns], columns, origin)


def _records(lines: Lines, whole: Container[str], starts: list[int]) -> Iterator[Record]:
    """Flat ones. The line of each is added to `starts`."""
    lines.check_lengths()
    lines.check_encoding()
    for line, text in enumerate(bytes(lines.data).splitlines()):
        try:
            record = DECODER.decode(text.decode().lstrip("\ufeff")) if text.strip() else False
        except (ValueError, RecursionError):
            record = None
        if isinstance(record, dict):
            starts.append(line)
            yield flat(record, whole)
        elif text.strip():
            raise GbdtlrError(
                f"{lines.where(line)}: the line is not a whole JSON object. JSON Lines holds one"
                " object on each line; `jq -c '.[]'` makes that from an array."
            )

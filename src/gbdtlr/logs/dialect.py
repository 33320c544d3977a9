"""Working out from its first rows how a delimited file is laid out: separator, header and columns."""

import itertools
import re
from collections import Counter
from dataclasses import dataclass

from gbdtlr.logs.lines import Lines
from gbdtlr.logs.request import MISSING, Names, Request, check_width, fold
from gbdtlr.logs.syntax import Syntax
from gbdtlr.runtime.errors import GbdtlrError

Rows = list[list[str]]
_SEPARATORS = ",|;\t"
_TITLE_ROWS, _SAMPLE_ROWS = 30, 200
_NUMBER = re.compile(r"[+-]?[0-9]*[.,]?[0-9]+(?:[eE][+-]?[0-9]+)?")


@dataclass(frozen=True)
class Dialect:
    """The layout of one delimited file."""

    syntax: Syntax
    names: Names  # one for each cell of a row
    header: tuple[str, ...]  # folded, without empty cells; empty if the file has no header
    start: int  # where the rows begin
    unused: tuple[int, ...]  # nameless columns that were empty in the first rows, and must stay so
    first_rows: dict[str, list[str]]  # by folded name

    def is_filler(self, cells: list[str]) -> bool:
        """Whether these trimmed cells are a blank row or the header again."""
        return tuple(fold(cell).strip('"') for cell in cells if cell) in ((), self.header)


def sniff(head: Lines, start: int, request: Request) -> Dialect | None:
    """The file's layout, or None if it has no rows."""
    name, separator = head.file.name, request.options.separator
    if hint := re.compile(rb'"?sep=([ -~\t])"?[,;\t]*[\r\n]').match(head.data, start):  # Excel's hint
        separator, start = separator or hint[1].decode(), hint.end()
    known = set() if request.positional else {fold(name) for name in request.known}
    syntaxes = [
        _syntax(head, mark) for mark in separator or _SEPARATORS if separator or mark.encode() in head.data
    ]
    syntax = max(syntaxes or [_syntax(head, ",")], key=lambda syntax: _fit(syntax, head, start, known))
    starts, rows = _sample(syntax, head, start, _SAMPLE_ROWS)
    if len(rows) < 2 and (position := syntax.open_quote(head.data[start:])) is not None:
        raise unclosed(head, start + position)
    if not rows:
        return None
    check_width(max(map(len, rows)), name)
    top = _header_row(rows, request, known)
    header = [] if top is None else rows[top]
    if "\ufffd" in "".join(rows[top or 0]):
        head.check_encoding()
    folded = tuple(fold(cell).strip('"') for cell in header if cell)
    first = 0 if top is None else top + 1
    while first < len(rows) and rows[first] == header:
        first += 1
    if first == len(rows):
        return None

    body = [row for row in rows[first:] if row != header]
    width = len(header) or len(body[0])
    usual = _usual_width(body)
    # A trailing separator may be on the header alone or on the rows alone.
    if header and not any(header[usual:]) and not any(any(row[width:]) for row in body if len(row) == usual):
        width = usual
    if not header:
        width = max(width, usual)  # so that a title or a short first row is the one reported
    columns = [list(column) for column in zip(*(row for row in body if len(row) == width), strict=True)]
    empty = [not any(column) for column in columns] or [False] * width
    if header:
        names = (header + [""] * width)[:width]
        index = next(position for position, cell in enumerate(names) if cell)
        unused = [i for i in range(index, width) if not names[i] and empty[i]]
        names = [cell or ("" if i < index or empty[i] else str(i + 1)) for i, cell in enumerate(names)]
    else:
        unused = [width - 1] if empty[-1] and _trailing(width, len(body), request, name) else []
        names = request.numbered(width - len(unused), name) + [""] * len(unused)
    if any(count > 1 for count in Counter(filter(None, names)).values()):
        name = head.where(starts[top or 0])  # Names refuses duplicates, and should cite the line
    first_rows = dict(zip(map(fold, names), columns, strict=False))
    return Dialect(syntax, Names(names, name), folded, starts[first], tuple(unused), first_rows)


def unclosed(lines: Lines, position: int, column: str = "") -> GbdtlrError:
    return GbdtlrError(
        f"{lines.where(position)}{column}: a quote opens here and is never closed."
        ' Close it, and write a quote inside a quoted cell as "".'
    )


def _syntax(head: Lines, separator: str) -> Syntax:
    padded = separator != " " and b' "' in head.data
    return Syntax(
        separator, padded and bool(re.search(rb'[%b\r\n] +"' % re.escape(separator.encode()), head.data))
    )


def _sample(syntax: Syntax, head: Lines, start: int, count: int) -> tuple[list[int], Rows]:
    """The positions and cells of the first rows that are not blank."""
    found = list(itertools.islice((row for row in syntax.rows(head.data, start) if any(row[1])), count))
    return [position for position, _ in found], [cells for _, cells in found]


def _usual_width(rows: Rows) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width))


def _fit(syntax: Syntax, head: Lines, start: int, known: set[str]) -> tuple[int, float, bool, int]:
    """How well a separator explains the first rows: by the names that it reveals, then by even widths."""
    rows = _sample(syntax, head, start, _TITLE_ROWS)[1]
    if not rows:
        return 0, 0.0, False, 0
    width = _usual_width(rows)
    even = sum(len(row) == width > 1 for row in rows) / len(rows)
    hits = max(_hits(row, known) if len(row) > 1 or width == 1 else 0 for row in rows)
    # Commas and pipes are the likelier to stand inside cells.
    return hits, even, width > 1 and syntax.separator in ";\t", width if even else -ord(syntax.separator)


def _hits(row: list[str], known: set[str]) -> int:
    return len(known.intersection(map(str.casefold, row)))


def _has_number(row: list[str]) -> bool:
    return any(map(_NUMBER.fullmatch, row))


def _header_row(rows: Rows, request: Request, known: set[str]) -> int | None:
    """Which row names the columns. Those above it are a title."""
    if request.options.header is False:
        return None
    width = _usual_width(rows)

    def is_title(row: list[str]) -> bool:
        return len(row) < width - 1 or len(row) == 1 < width or sum(map(bool, row)) <= min(2, width // 2)

    best = max(
        range(min(len(rows), _TITLE_ROWS)), key=lambda i: (_hits(rows[i], known), not is_title(rows[i]))
    )
    if _hits(rows[best], known):
        # A known name may also be a value, so full rows above it count as headings only if the numbers
        # start right after it.
        numbers = next((i for i, row in enumerate(rows) if _has_number(row)), None)
        if all(map(is_title, rows[:best])) or numbers == best + 1:
            return best
    if request.options.header:
        return 0
    top = next((i for i, row in enumerate(rows[:_TITLE_ROWS]) if not is_title(row)), 0)
    if top and _has_number(rows[top]):
        top = 0
    cells = [cell for cell in rows[top] if cell]
    if len(cells) > 2 and cells in ([str(i + base) for i in range(len(cells))] for base in (0, 1)):
        return top  # the header of a frame whose columns were never named
    below = zip(*(row for row in rows[top + 1 :] if len(row) == len(rows[top])), strict=True)
    over_numbers = any(
        cell.casefold() not in MISSING
        and not _NUMBER.fullmatch(cell)
        and _has_number(list(column))
        and all(_NUMBER.fullmatch(value) or value.casefold() in MISSING for value in column)
        for cell, column in zip(rows[top], below, strict=False)
    )
    if request.positional:
        return top if over_numbers and not _has_number(cells) else None
    return top if over_numbers or not _has_number(cells) else None


def _trailing(width: int, rows: int, request: Request, source: str) -> bool:
    """Whether a headerless file's empty last column is only a trailing separator."""
    if request.width is not None:
        return width > request.width
    if not request.optional:
        return str(width) not in request.known
    full = len(request.known)
    if width == full and width - 1 == full - len(request.optional) and rows < 20:
        raise GbdtlrError(
            f"{source}: every row ends in a separator, so either its last column is empty or it lacks"
            " the label. Remove the trailing separators, or add a header of column numbers (1,2,3...)."
        )
    return width - 1 in (full, full - len(request.optional))

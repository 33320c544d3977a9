"""Working out from its first rows how a delimited file is laid out: separator, header and columns."""

import contextlib
import itertools
import re
from collections import Counter
from collections.abc import Sequence, Sized
from dataclasses import dataclass

from gbdtlr.logs.lines import HEAD_LINES, Lines
from gbdtlr.logs.request import MISSING, Names, Request, check_width, fold
from gbdtlr.logs.syntax import OpenQuote, Syntax
from gbdtlr.runtime.errors import GbdtlrError

Rows = list[list[str]]
_SEPARATORS = (" ", "::", "|", ",", ";", "\t", "\x01")  # from the likeliest to stand inside a cell
_TITLE_ROWS = 30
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


def folded(cells: list[str]) -> tuple[str, ...]:
    return tuple(fold(cell).strip('"') for cell in cells if cell)


def sniff(head: Lines, request: Request) -> Dialect | None:
    """The file's layout, or None if it has no rows."""
    separator, source = request.options.separator, head.file.name
    if hint := re.match(rb'"?sep=([ -~\t])"?[,;\t]*[\r\n]', head.data):  # Excel's
        separator, head = separator or hint[1].decode(), head.after(1)
    known = set() if request.positional else set(map(fold, request.known))
    marks = (
        [separator]
        if separator
        else [mark for mark in _SEPARATORS if mark == "," or mark.encode() in head.data]
    )
    separator = max(marks, key=lambda mark: _fit(mark, _sample(mark, head, _TITLE_ROWS)[1], known))
    lines, rows = _sample(separator, head, HEAD_LINES)
    if not rows:
        return None
    check_width(max(map(len, rows)), source)
    top = _header_row(rows, request, known)
    header = [] if top is None else rows[top]
    if "\ufffd" in "".join(rows[top or 0]):
        head.check_encoding()
    body = [row for row in rows[top or 0 :] if row != header]
    rest = head.after(
        lines[0] if top is None else lines[top] + 1 + len(re.findall("\r\n?|\n", "".join(header)))
    )
    if (
        not body
        and head.last
        and not rest.data.strip(b" \r\n" if request.every_row else b" \r\n" + separator.encode())
    ):
        return None
    width = _width(header, body)
    columns = [list(column) for column in zip(*(row for row in body if len(row) == width), strict=True)]
    empty = [not any(column) for column in columns] or [False] * width
    names = _named(header, body, empty) if header else _numbered(empty, len(body), request, source)
    unused = [at for at in range(width) if not names[at] and empty[at] and any(names[:at])]
    if len(set(filter(None, names))) < sum(map(bool, names)):
        source = head.where(lines[top or 0])  # Names refuses duplicates, and should cite the line
    first_rows = dict(zip(map(fold, names), columns, strict=False))
    return Dialect(
        Syntax(separator, width), Names(names, source), folded(header), rest.offset, tuple(unused), first_rows
    )


def _sample(separator: str, head: Lines, count: int) -> tuple[list[int], Rows]:
    """The lines and cells of the first rows that are not blank, up to any fault, which reading will name."""
    syntax = Syntax(
        separator, _usual_width([line.split(separator.encode()) for line in head.data.splitlines()[:count]])
    )
    rows, found = (
        syntax.rows(head, syntax.without_strays(syntax.standard(head.data))),
        list[tuple[int, list[str]]](),
    )
    with contextlib.suppress(OpenQuote, GbdtlrError):
        found.extend(itertools.islice((row for row in rows if any(row[1])), count))
    return [line for line, _ in found], [cells for _, cells in found]


def _usual_width(rows: Sequence[Sized]) -> int:
    widths = Counter(map(len, rows))
    return max(widths, key=lambda width: (widths[width], width), default=1)


def _fit(separator: str, rows: Rows, known: set[str]) -> tuple[int, float, int, int]:
    """How well a separator explains the first rows: by the names that it reveals, then by even widths."""
    width = _usual_width(rows)
    even = sum(len(row) == width > 1 for row in rows) / max(len(rows), 1)
    hits = max((_hits(row, known) if len(row) > 1 or width == 1 else 0 for row in rows), default=0)
    rank = (separator in ";\t\x01") - (separator in (" ", "::")) if even else -2 - (separator != ",")
    return hits, even * (separator != " " or even == 1) - 0.5 * (separator == " "), rank, width


def _width(header: list[str], body: Rows) -> int:
    usual = _usual_width(body or [header])
    if not header:
        return max(len(body[0]), usual)  # so that a title or a short first row is the one reported
    # A trailing separator may be on the header alone or on the rows alone.
    fits = not any(header[usual:]) and not any(any(row[len(header) :]) for row in body if len(row) == usual)
    return usual if fits or _has_row_names(header, body) else len(header)


def _has_row_names(header: list[str], body: Rows) -> bool:
    """R writes no heading above them."""
    return (
        len({row[0] for row in body if len(row) == len(header) + 1}) == len(body) > 2
        and any(row[-1] for row in body)
        and (body[0][0] == "1" or len(body) > 20)
    )


def _named(header: list[str], body: Rows, empty: list[bool]) -> list[str]:
    """A column with values and no heading goes by its number, unless it is an index in front."""
    names = ([""] * _has_row_names(header, body) + header + [""] * len(empty))[: len(empty)]
    return [
        name or ("" if empty[at] or not any(names[:at]) else str(at + 1)) for at, name in enumerate(names)
    ]


def _numbered(empty: list[bool], rows: int, request: Request, source: str) -> list[str]:
    trailing = empty[-1] and _trailing(len(empty), rows, request, source)
    return request.numbered(len(empty) - trailing, source) + [""] * trailing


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
        short = len(row) < width - 1 or (len(row) < width and (len(row) == 1 or row[0].startswith("#")))
        return short or sum(map(bool, row)) <= min(2, width // 2)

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

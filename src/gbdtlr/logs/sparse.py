"""libsvm, libffm and Vowpal Wabbit files, read as the columns of their layout."""

import functools
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from gbdtlr.logs import features
from gbdtlr.logs.chunks import Batch, Origin, Part
from gbdtlr.logs.features import FEATURE, LIBFFM, LIBSVM, VOWPAL, has_value, index_of, name_key, read_line
from gbdtlr.logs.files import File
from gbdtlr.logs.layout import find_layout
from gbdtlr.logs.lines import Lines, count_lines, cut, last_line_end, row_ranges
from gbdtlr.logs.request import MAX_COLUMNS, MAX_ROW_BYTES, Layout, Names, Request, check_width, slot_name
from gbdtlr.runtime.arrays import Bytes, Ints
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.hashing import GOLDEN
from gbdtlr.runtime.jit import kernel, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer

_NUMBER = rb"[-+]?[\d.]+(?:[eE][-+]?\d+)?"
_LABELLED = rb"\s*(?:(?:%b|\d+(?:,\d+)+)\s+)?(?:qid:\S+\s+)?" % _NUMBER
_CLOCK = re.compile(rb"[^:]*\d?\d:\d\d(:\d\d)?")  # a line whose one "feature" is a time of day
_LINES = {
    LIBSVM: re.compile(rb"%b(?:\d+:%b(?:\s+|$))++(?:#.*)?" % (_LABELLED, _NUMBER)),
    LIBFFM: re.compile(rb"%b(?:\d+:\d+:%b(?:\s+|$))++(?:#.*)?" % (_LABELLED, _NUMBER)),
}
_VOWPAL = re.compile(rb"((?:shared |[-+]?[\d.:,eE]+(?::-[\d.:]+)? +)*(?:'\S* *|[^\s|,;]+)?)\|([^\s|]*)( .*)?")
SURVEYED_BYTES = {
    LIBSVM: 16 << 20,
    LIBFFM: 2 << 20,
    VOWPAL: 2 << 20,
}  # libsvm's rare indices place its groups
_CELLS = 8_000_000  # in a chunk, since a short line may stand for many
_UNWANTED, _UNKNOWN = -1, -2  # in place of a column
_SLOTS = 1 << 15  # of the table from hashes to columns: over twice the limit on those


def sparse_form(head: Lines) -> int | None:
    """Which of the three formats these lines are in, if any. A bad line among them is for reading to name."""
    lines = [
        line.strip() for line in head.data.splitlines()[:50] if line.strip() and not line.startswith(b"#")
    ]
    filled = [line for line in lines if not re.fullmatch(_NUMBER, line)]
    parted = any(len(line.split()) > 1 for line in filled) and not all(map(_CLOCK.fullmatch, filled))
    for form, pattern in _LINES.items():
        fits = [bool(pattern.fullmatch(line)) for line in filled]
        if parted and fits[0] and sum(fits) > len(fits) / 2:
            return form
    found = [match for line in lines if (match := _VOWPAL.fullmatch(line))]
    if not found or found[0][0] != lines[0] or len(found) < 0.9 * len(lines):
        return None
    # Columns parted by bars have no space before the first, or one after each of several.
    spaced = all(b" " in match[1] for match in found) or (
        len({match[2] for match in found}) == 1 and found[0][3]
    )
    padded = all(line.count(b"| ") + line.endswith(b"|") == line.count(b"|") > 1 for line in lines)
    headed = not re.match(rb"shared |[-+\d.'|]", lines[0]) and not found[0][2]
    return VOWPAL if spaced and not padded and not headed else None


@dataclass(frozen=True)
class Sparse:
    """A sparse file, or a range of its bytes that holds whole lines."""

    file: File
    request: Request
    form: int
    start: int
    stop: int | None = None

    @functools.cached_property
    def layout(self) -> Layout:
        if self.request.layout:
            return self.request.layout
        request = replace(self.request, chunk_bytes=SURVEYED_BYTES[self.form])
        lines = next(cut(self.file, request, self.start, None, last_line_end))
        _check(lines)
        return find_layout(bytes(lines.data), self.form)

    @property
    def names(self) -> Names:
        return Names(dict.fromkeys(self.layout.names), self.file.name)

    def split(self, size: int) -> list["Sparse"]:
        return [
            replace(self, start=a, stop=b) for a, b in row_ranges(self.file, self.start, size, last_line_end)
        ]

    def parts(self) -> Iterator[Part]:
        size = min(self.request.chunk_bytes, max(100 * _CELLS // len(self.layout.names), MAX_ROW_BYTES))
        for lines in cut(
            self.file, replace(self.request, chunk_bytes=size), self.start, self.stop, last_line_end
        ):
            yield Part(functools.partial(self._read, lines), len(lines.data) / size, None)

    def _read(self, lines: Lines, columns: Sequence[str]) -> Batch:
        _check(lines)
        return sparse_batch(lines.data, self.form, self.layout, columns, lines.where)


def sparse_batch(
    lines: bytes | bytearray, form: int, layout: Layout, columns: Sequence[str], place: Callable[[int], str]
) -> Batch:
    """`place` names one of the lines, which end in a line break."""
    data, placing = np.frombuffer(lines, np.uint8), _Placing.of(layout, columns)
    cells = _Cells.room(data, count_lines(lines) if b"\r" in lines else lines.count(b"\n"), len(columns))
    rows, pieces, unknown, fault = _place(data, form, placing, cells)

    def where(row: int) -> str:
        return place(count_lines(lines, int(starts[row])))

    starts = cells.starts
    if fault:
        raise GbdtlrError(f"{where(rows)}: {features.FAULTS[fault]}.")
    check_width(unknown + len(layout.names), "The log")
    names = (*layout.names, *(features.space_name(lines, at) for at in cells.unknown[:unknown].tolist()))
    offsets, text = _texts(data, cells.pieces[:pieces], cells.sizes, rows, placing.absent)
    buffers = ([None, pa.py_buffer(own), pa.py_buffer(text)] for own in offsets)
    arrays = [pa.Array.from_buffers(pa.string(), rows, own) for own in buffers]
    return Batch.of(arrays, columns, Origin(rows, where, columns=names, decimal=".", sparse=True))


def _check(lines: Lines) -> None:
    lines.check_lengths()
    if not lines.data.isascii():
        lines.check_encoding()


class _Placing(NamedTuple):
    """A layout, as the kernel takes it."""

    keys: Any  # a hash table, from the hashes of names
    columns: Ints
    lows: Ints  # of the ranges
    highs: Ints
    ranged: Ints  # their columns
    absent: Bytes  # [columns]: the one character of a cell that no feature fills, or 0 for none

    @classmethod
    def of(cls, layout: Layout, wanted: Sequence[str]) -> "_Placing":
        places = {name: at for at, name in enumerate(wanted)}
        slots = {
            slot_name(space, at): name_key(space) + (at + 1) * int(GOLDEN)
            for space, count in layout.slots
            for at in range(count)
        }
        keys, columns = np.zeros(_SLOTS, np.uint64), np.full(_SLOTS, _UNKNOWN)
        for name in (*layout.names, *wanted):
            key = np.uint64((slots.get(name) or name_key(name)) % 2**64)
            slot = _slot.py_func(keys, key)  # type: ignore[attr-defined]
            keys[slot], columns[slot] = key, places.get(name, _UNWANTED)
        ranges = [(low, high, places.get(name, _UNWANTED)) for name, low, high in layout.ranges]
        absent = dict.fromkeys(layout.numbers, ord("0")) | {features.WEIGHT: ord("1")}
        marks = np.array([absent.get(name, 0) for name in wanted], np.uint8)
        return cls(keys, columns, *np.array(ranges, np.int64).reshape(-1, 3).T.copy(), marks)  # type: ignore[call-arg]


class _Cells(NamedTuple):
    sizes: Any  # [columns, rows + 1]: each cell's bytes, and one more if it has any
    pieces: Any  # [features, 4]: a column and a row, and where its text starts and stops; -1 for the text 1
    starts: Ints  # [rows]: of their lines
    unknown: Ints  # the `space` of each namespace that has no column
    line: Any  # room for one line's features

    @classmethod
    def room(cls, data: Bytes, rows: int, columns: int) -> "_Cells":
        pieces, line = np.empty((len(data) // 2 + 1, 4), np.int32), np.empty(len(data) // 2 + 2, FEATURE)
        return cls(
            np.zeros((columns, rows + 1), np.int32),
            pieces,
            np.zeros(rows + 1, np.int64),
            np.empty(MAX_COLUMNS + 1, np.int64),
            line,
        )


@scanner
def _slot(keys: Any, key: Any) -> int:
    slot: Any = np.int64((key ^ key >> np.uint64(32)) & np.uint64(_SLOTS - 1))
    while keys[slot] != key and keys[slot]:
        slot = (slot + 1) & (_SLOTS - 1)
    return slot


@uncounted_kernel
def _place(data: Bytes, form: int, placing: _Placing, cells: _Cells) -> tuple[int, int, int, int]:
    """Find each feature's cell. Gives the numbers of rows, pieces and unknown namespaces, and any fault."""
    text, at, rows, pieces, unknown = pointer(data), 0, 0, 0, 0
    while at < len(data) and unknown <= MAX_COLUMNS:
        cells.starts[rows], space, turn, taken = at, np.uint64(0), 0, -1
        at, count, fault = read_line(text, at, form, rows, cells.line, 0)
        if fault:
            return rows, pieces, unknown, fault
        for one in range(count):
            feature = cells.line[one]
            column, start, stop = _named(text, placing, feature)
            if column == _UNKNOWN and len(placing.lows) and feature.space == -1:
                taken = _range(placing, index_of(text, feature), taken)
                column = placing.ranged[taken] if taken >= 0 else _UNKNOWN
            if column == _UNKNOWN:
                space, turn = feature.space_key, turn + 1 if feature.space_key == space else 1
                column = _spaced(placing, feature, turn)
            if column == _UNKNOWN and unknown <= MAX_COLUMNS:
                slot = _slot(placing.keys, feature.space_key)
                placing.keys[slot], placing.columns[slot] = feature.space_key, _UNWANTED
                cells.unknown[unknown], unknown = feature.space, unknown + 1
            elif column >= 0 and stop > start:
                cells.sizes[column, rows + 1] += stop - start + 1
                cells.pieces[pieces, 0], cells.pieces[pieces, 1] = column, rows
                cells.pieces[pieces, 2], cells.pieces[pieces, 3] = start, stop
                pieces += 1
        rows += count > 0 or (
            form == VOWPAL and at > cells.starts[rows] and text[cells.starts[rows]] == ord("|")
        )
        at += 1
    return rows, pieces, unknown, 0


@scanner
def _named(text: Any, placing: _Placing, feature: Any) -> tuple[int, int, int]:
    """The column that has the feature's name or stem, if any, and the text of its cell."""
    column = placing.columns[_slot(placing.keys, feature.name_key)] if feature.name_key else _UNKNOWN
    if column != _UNKNOWN:
        return (
            (column, feature.colon + 1, feature.stop + 0) if feature.colon < feature.stop else (column, -1, 0)
        )
    stop = (
        feature.colon if has_value(text, feature, 1) else 0 if has_value(text, feature, 0) else feature.stop
    )
    column = placing.columns[_slot(placing.keys, feature.stem_key)] if feature.stem_key else _UNKNOWN
    return column, feature.start + 0 if column == _UNKNOWN else feature.cut + 1, stop


@scanner
def _range(placing: _Placing, index: int, taken: int) -> int:
    """The range that holds an index, or -1. One that the layout never saw may lie just below its own."""
    low, high = 0, len(placing.lows)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if placing.lows[middle] <= index else (low, middle)
    if not placing.lows[low] <= index < placing.highs[low]:
        return -1
    return low + (
        low == taken and low + 1 < len(placing.lows) and placing.lows[low + 1] == placing.highs[low]
    )


@scanner
def _spaced(placing: _Placing, feature: Any, turn: int) -> int:
    """The column of its turn in its namespace, or else of the namespace."""
    column = placing.columns[_slot(placing.keys, feature.space_key + np.uint64(turn) * GOLDEN)]
    return placing.columns[_slot(placing.keys, feature.space_key)] if column == _UNKNOWN else column


@kernel
def _texts(data: Bytes, pieces: Any, sizes: Any, rows: int, absent: Bytes) -> tuple[Any, Bytes]:
    """The columns' offsets, which `sizes` become, and their text. A cell's pieces are parted by bars."""
    size = 0
    for column in range(len(sizes)):
        sizes[column, 0] = size
        for row in range(1, rows + 1):
            size += sizes[column, row] - 1 if sizes[column, row] else absent[column] > 0
            sizes[column, row] = size
    ends, out = sizes.copy(), np.empty(size + 1, np.uint8)
    source, text = pointer(data), pointer(out)
    for column in range(len(sizes)):
        out[sizes[column, 0] : sizes[column, rows] * (absent[column] > 0)] = absent[column]
    for piece in range(len(pieces)):
        column, row, start, stop = pieces[piece, 0], pieces[piece, 1], pieces[piece, 2], pieces[piece, 3]
        at = ends[column, row]
        if at > sizes[column, row]:
            text[at], at = ord("|"), at + 1
        for byte in range(start, stop):
            text[at + byte - start] = source[byte] if start >= 0 else ord("1")
        ends[column, row] = at + stop - start
    return sizes, out

"""How one column's raw values become keys and numbers. Files, frames, dicts and requests all come this way.

A value is spelt as text, and `read_cells` reads that. Arrow's own numbers and times skip the spelling.
"""

import contextlib
import datetime as dt
import functools
import inspect
import re
import typing
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gbdtlr.columns import cells
from gbdtlr.columns.cells import BLANK, DECIMAL, ID_LIKE, INTEGER, MISSING_KEY, TEXT
from gbdtlr.columns.times import DURATION, FORMATS, date_seconds, number_seconds, on_clock
from gbdtlr.logs.buffers import composed, floats, from_numpy, from_texts, nulls, text_view, view
from gbdtlr.logs.texts import NESTED, as_text, spelt, spelt_nested
from gbdtlr.runtime.arrays import Bytes, Doubles, Keys, Records
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer

Clock = Literal["hour of day", "weekday"]
Mark = Literal[".", ","]
Bag = Literal["list", "text", "vector"]
Link = Literal["size", "length", "item", "holds", "shares", "overlap", "cosine"]
LIST, TEXT_BAG, VECTOR = 1, 2, 3
CLOCKS: tuple[Clock, ...] = ("hour of day", "weekday")
_SWITCHES = ("age", "words", "padded", "na", "boolean", "lenient", "weighted")
# A codec as kernels take it. `time`, `clock` and `bag` count from 1 among their choices, and the marks are bytes.
# A `plain` one takes a short number or id as it stands.
_BYTES = ("category", "number", "decimal", "separator", "time", "clock", "bag", "plain", *_SWITCHES)
_RECORD = np.dtype([("size", "u2"), *((name, "u1") for name in _BYTES)])
_TICKS = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}
LONGEST_TIME = 100  # characters; a server must not be made to remember long texts


class Cells(NamedTuple):
    """One column, read. A category fills in the keys, and a number the other two."""

    keys: Keys
    numbers: Doubles  # NaN where blank or text
    kinds: Bytes


class Codec(msgspec.Struct, frozen=True, omit_defaults=True):
    """An integer column is both a number, for the trees, and a category."""

    name: str
    number: bool = False
    category: bool = False
    decimal: Mark | None = None  # None for numbers that are written plainly, as in -1234.5
    time_format: str | None = None  # one of FORMATS or a strptime pattern, for a time
    clock: Clock | None = None  # what is taken of that time, if not its seconds since 1970
    source: str | None = None  # the log's column, if this one is derived from it
    age: bool = False  # a time that is taken as the seconds from it to the row's own
    words: bool = False  # letter case and the kind of space do not count
    padded: bool = False  # ids of one width, whose leading zeros do not count
    na: bool = False  # NA is a value, since the column has empty cells too
    boolean: bool = False  # yes, no and their kin are 1 and 0
    lenient: bool = False  # a word among the numbers is a missing number, and a category
    exact: Literal["zeros", "digits"] | None = None  # what its ids would lose if they came as numbers
    bag: Bag | None = None  # its whole value may be a category too
    separator: str | None = None  # of a list's items, in text
    weighted: bool = False  # an item may be written `item:0.5`
    size: int = 0  # of a vector
    link: Link | None = None  # a number that is worked out from the bag `source`
    other: str | None = None  # the category or bag that it is set against
    item: int = 0  # or the key of the item

    def __post_init__(self) -> None:
        if self.time_format not in (None, *FORMATS) and not self.pattern:
            raise GbdtlrError(
                f"`--time-format` takes a strptime pattern or one of {', '.join(FORMATS)},"
                f" not {quoted(self.time_format)}."
            )

    @property
    def role(self) -> str:
        if self.link:
            return "derived number"
        roles = [self.bag or ""] * bool(self.bag) + ["number"] * self.number + ["category"] * self.category
        return " and ".join(roles) + " (its age)" * self.age

    @property
    def column(self) -> str:
        """The log's column that it reads."""
        return self.source or self.name

    @property
    def pattern(self) -> str | None:
        return self.time_format if "%" in (self.time_format or "") else None

    @property
    def verbatim(self) -> bool:
        """Whether `spell` does no more than `spelt`."""
        return self.decimal != "," and not self.pattern

    def spell(self, value: object) -> str:
        """One Python value, as the text that `read_cells` takes."""
        if isinstance(value, NESTED):
            if self.bag in ("list", "vector") and not isinstance(value, Mapping):
                return spelt_nested(value)
            raise GbdtlrError(
                f"Column {quoted(self.column)} holds a {type(value).__name__}, not {self._expected}."
            )
        if self.exact == "digits" and isinstance(value, float | np.floating) and abs(float(value)) >= 2**53:
            raise self.rounded()
        if self.time_format == DURATION and isinstance(value, dt.timedelta | np.timedelta64):
            value = (
                value / np.timedelta64(1, "s") if isinstance(value, np.timedelta64) else value.total_seconds()
            )
        text = spelt(value) or ""
        if self.pattern and len(text) < LONGEST_TIME:
            return _as_iso(text, self.pattern)
        return text.replace(".", ",") if self.decimal == "," and not isinstance(value, str | bytes) else text

    @property
    def _expected(self) -> str:
        return {None: "a number or text", "text": "text"}.get(self.bag, f"a {self.bag}")

    def rounded(self) -> GbdtlrError:
        return GbdtlrError(
            f"Column {quoted(self.column)} holds ids that have lost their {self.exact} by being read as numbers,"
            " so they would not be found. Read it as text: in pandas, with dtype=str."
        )

    def read(self, column: pa.Array) -> Cells:
        """An Arrow array of any flat type. An age is given as the time that it starts from."""
        kind, rows = column.type, len(column)
        if (
            pa.types.is_dictionary(kind)
            and kind.value_type == pa.string()
            and 2 * len(column.dictionary) > rows
        ):
            return self.read(column.dictionary_decode())
        if pa.types.is_dictionary(kind):
            values = pa.concat_arrays([column.dictionary, pa.nulls(1, column.dictionary.type)])
            codes = view(column.indices, f"i{kind.index_type.bit_width // 8}").astype(np.int64)
            codes = np.where(
                nulls(column), len(values) - 1, codes % (1 << min(kind.index_type.bit_width, 62))
            )
            return Cells._make(part[codes] if len(part) else part for part in self.read(values))
        numbers = rows * self.number
        out = Cells(np.empty(rows * self.category, np.uint64), np.empty(numbers), np.empty(numbers, np.uint8))
        native = self._native(column)
        if native is None or not _read_native(native, out):
            offsets, data = text_view(composed(self._texts(column)))
            read_cells(
                _alone(self),
                read_only(data),
                read_only(offsets),
                0,
                out,
                np.empty(cells.SPARE_BYTES, np.uint8),
            )
        if column.null_count:
            blank = np.flatnonzero(nulls(column))
            if self.category:
                out.keys[blank] = MISSING_KEY
            if self.number:
                out.numbers[blank], out.kinds[blank] = np.nan, BLANK
        return out

    def _native(self, column: pa.Array) -> pa.Array | None:
        """The column's numbers, if Arrow holds them in binary."""
        if not self.time_format:
            return column if _is_numeric(column.type) else None
        if not (pa.types.is_duration if self.time_format == DURATION else is_time)(column.type):
            return None
        column = column.cast(pa.timestamp("ms")) if pa.types.is_date(column.type) else column
        ticks = _TICKS[column.type.unit]
        whole, fraction = np.divmod(view(column, np.int64), ticks)  # nanoseconds do not fit a float exactly
        seconds = whole + fraction / ticks
        return from_numpy(
            inspect.unwrap(on_clock)(self.clock == "weekday", seconds) if self.clock else seconds
        )

    def _texts(self, column: pa.Array) -> pa.Array:
        if self.verbatim or not (
            self.pattern or _is_numeric(column.type) or pa.types.is_decimal(column.type)
        ):
            quick = self.time_format and pa.types.is_floating(column.type)
            return column.cast(pa.float64()).cast(pa.string()) if quick else as_text(column, self.column)
        coded = as_text(column, self.column).dictionary_encode()
        texts = coded.dictionary.to_pylist()
        respelt = map(self.spell, texts) if self.pattern else (text.replace(".", ",") for text in texts)
        return from_texts(list(respelt)).take(coded.indices)


def is_time(kind: pa.DataType) -> bool:
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def _is_numeric(kind: pa.DataType) -> bool:
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_boolean(kind)


def records(codecs: Sequence[Codec]) -> Records:
    def record(codec: Codec) -> tuple[int, ...]:
        time = codec.time_format and FORMATS.index("iso" if codec.pattern else codec.time_format) + 1
        clock = codec.clock and CLOCKS.index(codec.clock) + 1
        switches = (getattr(codec, name) for name in _SWITCHES)
        bag = codec.bag and typing.get_args(Bag).index(codec.bag) + 1
        marks = (ord(mark or "\0") for mark in (codec.decimal, codec.separator))
        plain = not (time or bag or codec.words or codec.padded or codec.age)
        return (
            codec.size,
            codec.category,
            codec.number,
            *marks,
            time or 0,
            clock or 0,
            bag or 0,
            plain,
            *switches,
        )

    return read_only(np.array(list(map(record, codecs)), _RECORD))


@functools.lru_cache(1 << 14)
def _alone(codec: Codec) -> Records:
    return records([replace(codec, age=False)])


@functools.lru_cache(1 << 14)
def _as_iso(text: str, pattern: str) -> str:
    with contextlib.suppress(ValueError, re.error):
        return dt.datetime.strptime(text.strip().upper(), pattern).isoformat()
    return text


def _read_native(column: pa.Array, out: Cells) -> bool:
    """Fill in the cells from binary numbers, unless some key has to come from their text."""
    numbers = floats(column)
    blank, size = np.isnan(numbers), np.abs(numbers)
    whole = numbers == np.rint(numbers)
    if len(out.keys):
        if not (blank | (whole & (size < cells.INTEGER_LIMIT))).all():
            return False
        out.keys[:] = view(column.cast(pa.int64(), safe=False), np.uint64)
        out.keys[blank] = MISSING_KEY
    if len(out.numbers):
        out.numbers[:] = numbers
        out.kinds[:] = DECIMAL - whole
        out.kinds[whole & (size >= 1e15) & (size < 2e19)] = ID_LIKE
        out.kinds[blank] = BLANK
    return True


@uncounted_kernel
def read_cells(codecs: Any, data: Any, starts: Any, gap: int, out: Cells, spare: Bytes) -> bool:
    """Read rows of one cell for each codec. Each cell ends `gap` bytes before the next one starts.

    A time that is neither number nor category is the row's own, from which the ages after it are taken.
    Gives whether all of those could be read, since `out` has no place for them.
    """
    keys = numbers = column = 0
    key_at, number_at, kind_at = pointer(out.keys), pointer(out.numbers), pointer(out.kinds)
    seconds, now, last, timely = np.nan, np.nan, (np.nan, 0), True
    for cell in range(len(starts) - 1):
        codec, text = codecs[np.uint64(column)], pointer(data)
        column = column + 1 if column + 1 < len(codecs) else 0
        start, stop = int(np.int64(starts[cell])), int(np.int64(starts[cell + 1])) - gap
        key, kind = cells.short_cell(text, start, stop) if codec.plain else (MISSING_KEY, BLANK)
        if kind == INTEGER or (kind == TEXT and not codec.number):
            if codec.number:
                number_at[numbers], kind_at[numbers] = np.int64(key), INTEGER
            if codec.category:
                key_at[keys] = key
            keys, numbers = keys + codec.category, numbers + codec.number
            continue
        start, stop = cells.trimmed(text, start, stop)
        number, kind = np.nan, TEXT
        if codec.number or codec.time:
            digits, first, end = text, start, stop
            if codec.decimal and stop - start <= len(spare):
                digits, first, end = (
                    pointer(spare),
                    0,
                    cells.plain_number(text, start, stop, codec.decimal, spare),
                )
            number, kind = cells.cell_number(digits, first, end)
            if kind != TEXT:
                text, start, stop = digits, first, end
            if codec.time and kind != BLANK:
                if kind == TEXT:
                    seconds, last = date_seconds(text, start, stop, codec.time - 1), (np.nan, 0)
                elif last[0] != number or last[1] != codec.time:  # neighbouring cells mostly hold one time
                    seconds, last = number_seconds(number, codec.time - 1), (number, codec.time + 0)
                number = on_clock(codec.clock == 2, seconds) if codec.clock else seconds
                kind = INTEGER if number == number else TEXT
            elif codec.boolean and kind == TEXT:
                number = cells.yes_or_no(text, start, stop)
                kind = INTEGER if number == number else TEXT
            if codec.number:
                excused = (
                    kind == TEXT
                    and codec.lenient
                    and (codec.category or not cells.has_figures(text, start, stop))
                )
                number_at[numbers] = now - number if codec.age else number
                kind_at[numbers] = BLANK if excused else kind
                numbers += 1
            else:
                now, timely = number, timely and kind != TEXT
        if codec.category:
            whole = kind == INTEGER and (codec.time or codec.boolean or cells.is_plain(number, stop - start))
            if kind == BLANK or whole:
                key_at[keys] = np.uint64(np.int64(number)) if number == number else MISSING_KEY
            elif codec.bag != LIST:  # whose key is made from its items
                key_at[keys] = category_key(codec, text, start, stop, spare)
            keys += 1
    return timely


@scanner
def category_key(codec: Any, text: Any, start: int, stop: int, spare: Bytes) -> Any:
    while codec.padded and stop - start > 1 and text[start] == ord("0") and text[start + 1] != ord("."):
        start += 1
    if codec.na and cells.is_na(text, start, stop):
        return cells.NA_KEY
    key = np.uint64(0)
    for turn in range(2):  # a loop, so that the hash is compiled once
        key = cells.cell_key(text, start, stop)
        if turn or not codec.words or key == MISSING_KEY or stop - start > len(spare):
            break
        text, start, stop = pointer(spare), 0, cells.plain_words(text, start, stop, spare)
    return key

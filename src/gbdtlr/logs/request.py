"""What a caller asks of the reader, the reader's limits, and how column names are matched."""

import functools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import msgspec

from gbdtlr.logs.options import ReadOptions
from gbdtlr.runtime.errors import GbdtlrError, quoted, suggestion
from gbdtlr.runtime.unicode import nfc

MAX_COLUMNS = 10_000
MAX_ROW_BYTES = 1 << 20  # bounds a line and a cell of a text file
MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-", "?"])


class Layout(msgspec.Struct, frozen=True, omit_defaults=True):
    """The columns that a sparse file's features go to. A model keeps it, so that all its files are read alike."""

    spaces: tuple[str, ...] = ()  # namespaces, each with the features that no other column takes
    numbers: tuple[str, ...] = ()  # `name:value`, which is 0 where it is absent
    keyed: tuple[str, ...] = ()  # `name=value`
    slots: tuple[tuple[str, int], ...] = ()  # namespaces with so many features, each of which is a column
    ranges: tuple[tuple[str, int, int], ...] = ()  # of indices, from and below, that are one category

    @property
    def names(self) -> list[str]:
        slots = (slot_name(space, at) for space, count in self.slots for at in range(count))
        return [*self.spaces, *self.keyed, *(name for name, _, _ in self.ranges), *slots, *self.numbers]


def slot_name(space: str, at: int) -> str:
    return f"{space}.#{at + 1}"


@dataclass(frozen=True)
class Request:
    """All that a worker needs, besides the file, to read it as the client would."""

    options: ReadOptions
    known: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    chunk_bytes: int = 16 << 20
    chunk_rows: int = 100_000
    every_row: bool = False  # whether a row of empty cells is a row, as it must be where each gets a score
    wanted: tuple[str, ...] | None = None  # the columns that will be read, if not all
    width: int | None = None  # of the log's first file, if that has no header
    layout: Layout | None = None  # of a sparse file

    @functools.cached_property
    def whole(self) -> frozenset[str]:
        """The folded names that are columns even if they hold records."""
        return frozenset(map(fold, self.known))

    @functools.cached_property
    def dotted(self) -> list[str]:
        """A model's columns that may be fields of a record. Where the record is there, they may be absent."""
        return [name for name in self.known if "." in name and self.optional]

    @property
    def positional(self) -> bool:
        """Whether the caller calls columns by number."""
        return bool(self.known) and all(name.isdecimal() for name in self.known)

    def numbered(self, width: int, source: str) -> list[str]:
        """Names for columns that have none: their positions in the log that the model was trained on."""
        if self.known and not self.positional:
            name = next(
                name for name in sorted(self.known, key=self.optional.__contains__) if not name.isdecimal()
            )
            raise GbdtlrError(
                f"{source} has no column names, so {quoted(name)} cannot be found. Give it a header"
                " (`--header` if its first line is one), or train on columns by number, as in `--label 1`."
            )
        if self.width not in (None, width):
            raise GbdtlrError(
                f"{source} has {width} columns and no header, but the first file has {self.width}."
            )
        required = [name for name in self.known if name not in self.optional]
        if self.optional and width == len(required):
            return required
        if self.optional and width != len(self.known):
            raise GbdtlrError(
                f"{source} has {width} columns and no header, but the model expects {len(self.known)},"
                f" or {len(required)} without the label."
            )
        return [str(position + 1) for position in range(width)]


def fold(name: str) -> str:
    """The form in which two spellings of a name are equal."""
    return nfc(name.strip().lstrip("\ufeff")).casefold()


def check_width(width: int, source: str) -> None:
    if width > MAX_COLUMNS:
        raise GbdtlrError(f"{source} has {width:,} columns; the limit is {MAX_COLUMNS:,}.")


class Names:
    """The columns of one file or frame, by position. An empty name marks a column that is not offered."""

    def __init__(self, names: Iterable[str], source: str) -> None:
        self.source = source
        self.all = tuple(name.strip() for name in names)
        check_width(len(self.all), source)
        self._exact: dict[str, int] = {}
        self._folded: dict[str, list[int]] = {}
        for position, name in enumerate(self.all):
            if not name or name == "Unnamed: 0" or name.startswith("__index_level_"):
                continue
            if (first := self._exact.setdefault(name, position)) != position:
                raise GbdtlrError(
                    f"{source}: columns {first + 1} and {position + 1} are both named {quoted(name)}."
                    " Rename one."
                )
            self._folded.setdefault(fold(name), []).append(position)
        self.offered = tuple(self._exact)

    def find(self, name: str) -> int | None:
        """The position of that exact name, else of the only one that differs just in case or spaces."""
        if name.strip() in self._exact:
            return self._exact[name.strip()]
        near = self._folded.get(fold(name), [])
        return near[0] if len(near) == 1 else None

    def require(self, name: str) -> int:
        position = self.find(name)
        if position is None:
            shown = ", ".join(map(quoted, self.offered[:8])) + (", ..." if len(self.offered) > 8 else "")
            hint = suggestion(name, self.offered) or f" Its columns are {shown}."
            raise GbdtlrError(f"{self.source} has no column {quoted(name)}.{hint}")
        return position

    def positions(self, names: Sequence[str]) -> list[int]:
        return [self.require(name) for name in names]

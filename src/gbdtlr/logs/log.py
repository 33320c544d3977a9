"""The one reader: files of any supported form, or a table in memory, as shares of Arrow batches."""

import functools
import os
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import msgspec
import pyarrow as pa

from gbdtlr.logs.buffers import from_texts
from gbdtlr.logs.chunks import Batch, Chunk, Part, Share, Span, first_rows
from gbdtlr.logs.delimited import Delimited
from gbdtlr.logs.dialect import sniff
from gbdtlr.logs.features import TAG, WEIGHT
from gbdtlr.logs.files import File
from gbdtlr.logs.frames import Frame
from gbdtlr.logs.jsonlines import JsonLines
from gbdtlr.logs.lines import read_head
from gbdtlr.logs.listing import find_files
from gbdtlr.logs.nested import parents, with_fields
from gbdtlr.logs.options import ReadOptions
from gbdtlr.logs.parquet import Parquet
from gbdtlr.logs.request import Layout, Names, Request, fold
from gbdtlr.logs.sparse import Sparse, sparse_form
from gbdtlr.runtime.errors import GbdtlrError

Reader = Delimited | JsonLines | Parquet | Sparse
_CHUNKS_PER_SHARE = 4
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*("(?:[^"\\]|\\.)*"\s*:|\})')


@dataclass(frozen=True)
class Log:
    """An opened log. Nothing but its first rows has been read."""

    header: tuple[str, ...]  # the first file's own columns, trimmed. Every other file needs them too
    columns: tuple[str, ...]  # and those of `key=value` folders that differ, and any found further on
    _names: Names  # and those of all such folders
    _source: Frame | tuple[File, ...]
    _request: Request
    _sparse: bool = False

    @property
    def paths(self) -> tuple[Path, ...]:
        """The local input files, resolved."""
        files = () if isinstance(self._source, Frame) else self._source
        return tuple(Path(file.path) for file in files if file.system is None)

    @property
    def options(self) -> ReadOptions:
        return self._request.options

    @property
    def layout(self) -> Layout | None:
        """If it is a sparse file. Namespaces that were found further on are in it too."""
        layout = self._request.layout
        if not (layout and self._sparse):
            return None
        return msgspec.structs.replace(layout, spaces=layout.spaces + self.columns[len(self.header) :])

    @property
    def implied(self) -> dict[str, str]:
        """The columns that its format gives a role."""
        roles = {"weight": WEIGHT, "id": TAG} if self._sparse else {}
        return {role: name for role, name in roles.items() if name in self.columns}

    @property
    def repeated(self) -> str | None:
        """The name of a file that is listed twice."""
        files = () if isinstance(self._source, Frame) else self._source
        counts = Counter(file.path for file in files)
        return next((file.name for file in files if counts[file.path] > 1), None)

    def find(self, name: str) -> str | None:
        """The column of that name: exact, else whatever its case and surrounding spaces."""
        position = self._names.find(name)
        return None if position is None else self._names.all[position]

    def require(self, name: str) -> str:
        """As `find`, but the rest of the log is searched too, and a missing column is an error."""
        if self.find(name) is None:
            for later in self._later_columns():
                if found := self.widened(later).find(name):
                    return found
        return self._names.all[self._names.require(name)]

    def widened(self, names: Iterable[str]) -> "Log":
        """With columns that only later rows have."""
        new = tuple({fold(name): name for name in names if self.find(name) is None}.values())
        return replace(
            self, columns=self.columns + new, _names=Names(self._names.all + new, self._names.source)
        )

    def surveyed(self) -> "Log":
        """With all the columns that only later rows have."""
        return functools.reduce(Log.widened, self._later_columns(), self)

    def _later_columns(self) -> Iterator[Iterable[str]]:
        for file in () if isinstance(self._source, Frame) else self._source:
            for reader in _open(file, self._request):
                records = _records(reader)
                yield (name for name in reader.names.offered if name not in records)
                if isinstance(reader, JsonLines | Sparse) or records:
                    yield from (part.read([]).origins[0].columns for part in _parts(reader))

    def first_rows(self, names: list[str]) -> Batch:
        return first_rows(self.shares(names), names)

    def chunks(self, wanted: Iterable[str] | None = None) -> Iterator[Chunk]:
        return (chunk for share in self.shares(wanted) for chunk in share.chunks())

    def shares(self, wanted: Iterable[str] | None = None) -> list[Share]:
        """The log in order, as pieces that can be read independently. Only the `wanted` columns are fetched."""
        request = replace(self._request, wanted=None if wanted is None else tuple(wanted))
        if isinstance(self._source, Frame):
            return [Share((frame,)) for frame in self._source.split(_CHUNKS_PER_SHARE * request.chunk_rows)]
        shares, room = list[list[Span]](), 0
        span = functools.partial(_FileSpan, request=request, needed=self.header, named=len(self._source) > 1)
        for file in self._source:
            if file.size > request.chunk_bytes:
                size = _CHUNKS_PER_SHARE * request.chunk_bytes
                shares += [[span(file, part)] for whole in _open(file, request) for part in whole.split(size)]
                room = 0
                continue
            if file.size >= room:
                shares.append([])
                room = request.chunk_bytes
            shares[-1].append(span(file, None))
            room -= file.size
        return [Share(tuple(spans)) for spans in shares]


@dataclass(frozen=True)
class _FileSpan:
    """A stretch of a file, with the columns of its `key=value` folders, and blanks for those of later files."""

    file: File
    reader: (
        Reader | None
    )  # None for a small file: its worker opens it, so that listing the shares touches none
    request: Request
    needed: tuple[str, ...]
    named: bool  # whether the log has other files

    def parts(self) -> Iterator[Part]:
        for reader in [self.reader] if self.reader else _open(self.file, self.request):
            for part in _parts(reader):
                yield replace(part, read=functools.partial(self._read, reader.file, part))

    def _read(self, file: File, part: Part, columns: Sequence[str]) -> Batch:
        names, keys = part.names, Names(dict(file.keys), file.name)
        absent = [name for name in columns if names and names.find(name) is None]
        own = [
            name
            for name in columns
            if name not in absent or (name in self.needed and keys.find(name) is None)
        ]
        batch = part.read(own)
        arrays, (origin,) = dict(zip(own, batch.table.columns, strict=True)), batch.origins
        held = names or Names(origin.columns, file.name)
        for name, at in zip(columns, map(keys.find, columns), strict=True):
            if held.find(name) is None and (at is not None or name not in arrays):
                value = None if at is None else list(dict(file.keys).values())[at]
                text = from_texts([None if value == "__HIVE_DEFAULT_PARTITION__" else value])[0]
                arrays[name] = pa.repeat(text, batch.rows)
        origin = origin._replace(file=file.name * (self.named or bool(file.member)), columns=held.offered)
        return Batch.of([arrays[name] for name in columns], columns, origin)


def open_log(
    source: object,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (immutable)
    *,
    known: Sequence[str] = (),
    optional: Sequence[str] = (),
    every_row: bool = False,
    layout: Layout | None = None,
    chunk_bytes: int = Request.chunk_bytes,
    chunk_rows: int = Request.chunk_rows,
) -> Log:
    """Open paths (files, globs, folders, URIs, "-") or a table in memory.

    `known` are the names that the caller expects, in training order; they help to find the header.
    `optional` are those among them that a headerless file may lack. With `every_row`, a row of empty cells counts.
    `layout` is the training log's, if that was a sparse file.
    """
    request = Request(
        options, tuple(known), tuple(optional), chunk_bytes, chunk_rows, every_row, layout=layout
    )
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not (
        isinstance(paths, list | tuple) and paths and all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        frame = Frame.open(source, request)
        return Log(frame.names.offered, frame.names.offered, frame.names, frame, request)
    files = tuple(
        replace(file, encoding=options.encoding) for file in find_files(list(map(os.fspath, paths)))
    )
    first = next((whole for file in files for whole in _open(file, request)), None)
    if first is None:
        raise GbdtlrError(
            f"{files[0].name} has no rows{'' if len(files) == 1 else ', nor has any other file'}."
        )
    if isinstance(first, Delimited) and not first.dialect.header and not optional:
        request = replace(request, width=len(first.names.offered))
    if isinstance(first, Sparse):
        request = replace(request, layout=first.layout)
    names, pairs = _first_names(first), Counter(pair for file in files for pair in dict(file.keys).items())
    log = Log(names.offered, names.offered, names, files, request, isinstance(first, Sparse))
    log = log.widened(key for (key, _), count in pairs.items() if count < len(files))
    return replace(log.widened(key for key, _ in pairs), columns=log.columns)


def _first_names(reader: Reader) -> Names:
    """With the fields of its records: those of its first rows, and any that the caller knows."""
    names = reader.names
    if _records(reader):
        glance = replace(reader, request=replace(reader.request, chunk_bytes=1 << 20, chunk_rows=1000))
        names = Names(next(_parts(glance)).read([]).origins[0].columns, names.source)
    # A record that was null in all those rows, or had none of these fields.
    outer = {*_records(reader), *(reader.names.offered if isinstance(reader, JsonLines) else ())}
    absent = [
        name
        for name in reader.request.dotted
        if names.find(name) is None and outer.intersection(parents(name))
    ]
    return Names([*names.all, *absent], names.source) if absent else names


def _records(reader: Reader) -> list[str]:
    held = reader.records if isinstance(reader, Delimited | Parquet) else ()
    return [name for name in held if fold(name) not in reader.request.whole]


def _parts(reader: Reader) -> Iterator[Part]:
    if not (records := _records(reader)):
        return reader.parts()
    return (with_fields(part, records, reader.request.whole) for part in reader.parts())


def _open(file: File, request: Request) -> Iterator[Reader]:
    """A reader for the file, or for each member of a zip; none for those without rows."""
    for content in file.contents():
        if content.packing == "parquet":
            yield from filter(None, [Parquet.open(content, request)])
        elif _JSON.match((head := read_head(content, request.options.skip_rows)).data):
            yield JsonLines(content, request, head.offset)
        elif not request.options.separator and (form := sparse_form(head)) is not None:
            yield Sparse(content, request, form, head.offset)
        elif dialect := sniff(head, request):
            yield Delimited(content, request, dialect, dialect.start)

"""The one reader: files of any supported form, or a table in memory, as shares of Arrow batches."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gbdtlr.logs.chunks import Chunk, Part, Share, Span
from gbdtlr.logs.delimited import Delimited
from gbdtlr.logs.dialect import sniff
from gbdtlr.logs.files import File, find_files
from gbdtlr.logs.frames import Frame
from gbdtlr.logs.jsonlines import JsonLines
from gbdtlr.logs.lines import read_head
from gbdtlr.logs.options import ReadOptions
from gbdtlr.logs.parquet import Parquet
from gbdtlr.logs.request import Names, Request
from gbdtlr.runtime.errors import GbdtlrError

_CHUNKS_PER_SHARE = 4
_JSON = re.compile(rb'\s*(\[\s*)?\{\s*("(?:[^"\\]|\\.)*"\s*:|\})')


@dataclass(frozen=True)
class Log:
    """An opened log. Nothing but its first rows has been read."""

    _names: Names
    _source: Frame | tuple[File, ...]
    _request: Request

    @property
    def columns(self) -> tuple[str, ...]:
        """The names as the first file spells them, trimmed."""
        return self._names.offered

    @property
    def paths(self) -> tuple[Path, ...]:
        """The local input files, resolved."""
        files = () if isinstance(self._source, Frame) else self._source
        return tuple(Path(file.path) for file in files if file.system is None)

    @property
    def options(self) -> ReadOptions:
        return self._request.options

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
        """As `find`, but a missing column is an error that suggests a name."""
        return self._names.all[self._names.require(name)]

    def chunks(self) -> Iterator[Chunk]:
        return (chunk for share in self.shares() for chunk in share.chunks())

    def shares(self) -> list[Share]:
        """The log in order, as pieces that can be read independently."""
        request = self._request
        if isinstance(self._source, Frame):
            return [Share((frame,)) for frame in self._source.split(_CHUNKS_PER_SHARE * request.chunk_rows)]
        size = _CHUNKS_PER_SHARE * request.chunk_bytes
        shares: list[list[Span]] = []
        room = 0
        for file in self._source:
            if file.size > request.chunk_bytes:
                shares += [[span] for whole in _open(file, request) for span in whole.split(size)]
                room = 0
                continue
            if file.size >= room:
                shares.append([])
                room = request.chunk_bytes
            shares[-1].append(_Unopened(file, request))
            room -= file.size
        return [Share(tuple(spans)) for spans in shares]


@dataclass(frozen=True)
class _Unopened:
    """A small file. Its worker opens it, so that listing the shares touches none of them."""

    file: File
    request: Request

    def parts(self) -> Iterator[Part]:
        for whole in _open(self.file, self.request):
            yield from whole.parts()


def open_log(
    source: object,
    options: ReadOptions = ReadOptions(),  # noqa: B008 (immutable)
    *,
    known: Sequence[str] = (),
    optional: Sequence[str] = (),
    chunk_bytes: int = Request.chunk_bytes,
    chunk_rows: int = Request.chunk_rows,
) -> Log:
    """Open paths (files, globs, folders, URIs, "-") or a table in memory.

    `known` are the names that the caller expects, in training order; they help to find the header.
    `optional` are those among them that a headerless file may lack.
    """
    request = Request(options, tuple(known), tuple(optional), chunk_bytes, chunk_rows)
    paths = [source] if isinstance(source, str | os.PathLike) else source
    if not (
        isinstance(paths, list | tuple) and paths and all(isinstance(p, str | os.PathLike) for p in paths)
    ):
        frame = Frame.open(source, request)
        return Log(frame.names, frame, request)
    files = tuple(file for path in paths for file in find_files(os.fspath(path)))
    request = replace(request, several=len(files) > 1 or files[0].name.lower().endswith(".zip"))
    first = next((whole for file in files for whole in _open(file, request)), None)
    if first is None:
        raise GbdtlrError(
            f"{files[0].name} has no rows{'' if len(files) == 1 else ', nor has any other file'}."
        )
    if isinstance(first, Delimited) and not first.dialect.header and not optional:
        request = replace(request, width=len(first.names.offered))
    return Log(first.names, files, request)


def _open(file: File, request: Request) -> Iterator[Delimited | JsonLines | Parquet]:
    """A reader for the file, or for each member of a zip; none for those without rows."""
    for content in file.contents():
        if content.packing == "parquet":
            yield from filter(None, [Parquet.open(content, request)])
            continue
        head, start = read_head(content, request)
        if _JSON.match(head.data, start):
            yield JsonLines(content, request, start)
        elif dialect := sniff(head, start, request):
            yield Delimited(content, request, dialect, dialect.start)

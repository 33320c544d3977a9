"""From paths, globs, folders, URIs and pipes to files, and from a file to its bytes."""

import atexit
import contextlib
import fnmatch
import glob
import lzma
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.fs

from gbdtlr.runtime.errors import GbdtlrError, printable, quoted

_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY|\x17rE))|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<lz4>\x04\x22\x4d\x18)"
    rb"|(?P<xz>\xfd7zXZ)|(?P<zip>PK\x03\x04|PK\x05\x06)|(?P<parquet>PAR1[\x00-\x1f])"
    rb"|(?P<spreadsheet>\xd0\xcf\x11\xe0)"
)
_NOT_DATA = re.compile(r"(^|/)([._][^/=]*(/|$)|readme[^/]*$)|\.(md|crc)$", re.IGNORECASE)
_KEYS = re.compile(r"(?<=://)[^/:@]+:[^@]+@")
_FAULTS = (OSError, EOFError, zipfile.BadZipFile, zlib.error, lzma.LZMAError, pa.ArrowException, RuntimeError)


@dataclass(frozen=True)
class File:
    """One input, or one member of a zip."""

    name: str  # for messages
    path: str
    size: int
    system: pyarrow.fs.FileSystem | None = None  # None for the local one
    keys: tuple[tuple[str, str], ...] = ()  # from the key=value folders above it
    member: str | None = None
    packing: str | None = None  # a group of _MAGIC, or None for plain text; set by `contents`
    piped: bool = False  # whether `path` is this process's own copy of a pipe

    def __getstate__(self) -> dict[str, Any]:
        if self.piped:
            raise GbdtlrError(f"Workers cannot read {self.name}. Save it to storage that they all share.")
        return vars(self)

    def _open(self) -> Any:
        return Path(self.path).open("rb") if self.system is None else self.system.open_input_file(self.path)

    @contextlib.contextmanager
    def raw(self) -> Iterator[Any]:
        """The stored bytes, seekable. Faults in reading them become the user's errors."""
        try:
            with contextlib.ExitStack() as stack:
                stream = stack.enter_context(self._open())
                if self.member is not None:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
                elif self.system is None and os.fstat(stream.fileno()).st_size < self.size:
                    raise EOFError("it is shorter than when it was listed")  # as a worker's own copy may be
                yield stream
        except _FAULTS as fault:
            damaged = " It seems truncated or damaged; copy it again." if self.packing else ""
            raise GbdtlrError(f"Cannot read {self.name}: {cause(fault)}.{damaged}") from fault

    @contextlib.contextmanager
    def text(self, encoding: str) -> Iterator[Any]:
        """The text as UTF-8 bytes."""
        with self.raw() as stream:
            if self.packing == "xz":
                stream = lzma.LZMAFile(stream)  # noqa: SIM115 (closing the raw stream is enough)
            elif self.packing:
                stream = pa.CompressedInputStream(stream, self.packing)
            if encoding != "utf-8":
                stream = pa.transcoding_input_stream(pa.input_stream(stream), encoding, "utf-8")
            try:
                yield stream
            except UnicodeError as fault:
                raise GbdtlrError(f"{self.name} is not {encoding} text. Check `--encoding`.") from fault

    def contents(self) -> list["File"]:
        """This file, or a zip's members, with the packing that the first bytes show (names mislead)."""
        with self.raw() as stream:
            magic = _MAGIC.match(stream.read(8))
        file = replace(self, packing=magic.lastgroup if magic else None)
        if file.packing not in ("zip", "spreadsheet"):
            return [file]
        if self.member is not None:
            raise GbdtlrError(f"{self.name} is an archive or spreadsheet inside a zip. Unpack it first.")
        if file.packing == "zip":
            with file.raw() as stream:
                sizes = {info.filename: info.file_size for info in zipfile.ZipFile(stream).infolist()}
            if not sizes.keys() & {"[Content_Types].xml", "mimetype"}:
                members = (
                    replace(self, name=f"{self.name}/{printable(name)}", member=name, size=sizes[name])
                    for name in sorted(sizes, key=_natural)
                    if sizes[name] and not _NOT_DATA.search(name)
                )
                return [content for member in members for content in member.contents()]
        raise GbdtlrError(f"{self.name} is a spreadsheet or office document. Save it as CSV.")


def is_uri(source: str) -> bool:
    return bool(re.match(r"\w\w+://", source))


def shown(source: str) -> str:
    """A path or URI for a message, without the keys that a URI may hold."""
    return quoted(_KEYS.sub("", source), 300)


def cause(fault: Exception) -> str:
    """Why a file could not be read or written, to end a sentence with."""
    return printable(_KEYS.sub("", getattr(fault, "strerror", None) or str(fault))).rstrip(".")


def find_files(source: str) -> list[File]:
    """The files that one argument stands for, in natural order (day_2 before day_10)."""
    try:
        if source == "-":
            return [_spool(sys.stdin.buffer, "standard input")]
        files = _remote(source) if is_uri(source) else _local(source)
    except (OSError, ValueError, pa.ArrowException) as fault:
        raise GbdtlrError(f"Cannot read {shown(source)}: {cause(fault)}.") from fault
    if not files:
        raise GbdtlrError(f"No file found at {shown(source)}.")
    return sorted(files, key=lambda file: _natural(file.name))


def _local(source: str) -> list[File]:
    whole = os.path.expanduser(source)  # noqa: PTH111 (Path would turn "" into ".")
    # A name that exists is never a pattern, and brackets in a pattern may be part of a folder's name.
    matches = (
        [whole]
        if os.path.lexists(whole)
        else glob.glob(whole.replace("[", "[[]"), recursive=True) or glob.glob(whole, recursive=True)  # noqa: PTH207
    )
    files: dict[Path, File] = {}
    for path in map(Path, matches):
        if path.is_dir():
            for inner in path.rglob("*"):
                below = inner.relative_to(path).as_posix()
                if inner.is_file() and not _NOT_DATA.search(below):
                    files.setdefault(inner, _stored(inner, below))
        elif path.is_file():
            if str(path) == whole or not path.name.startswith("_SUCCESS"):
                files.setdefault(path, _stored(path, ""))
        else:
            with path.open("rb") as pipe:
                files[path] = _spool(pipe, printable(str(path)))
    return list(files.values())


def _stored(path: Path, below: str) -> File:
    return File(printable(str(path)), str(path.resolve()), path.stat().st_size, keys=_keys(below))


def _remote(uri: str) -> list[File]:
    system, path = pyarrow.fs.FileSystem.from_uri(uri)
    scheme = uri.partition("://")[0]
    if isinstance(system, pyarrow.fs.LocalFileSystem):
        return _local(path)
    folder = path.partition("*")[0].rpartition("/")[0] if "*" in path else path.rstrip("/")
    if "*" not in path and (info := system.get_file_info(path)).is_file:
        return [File(printable(f"{scheme}://{path}"), path, info.size, system)]
    return [
        File(printable(f"{scheme}://{info.path}"), info.path, info.size, system, _keys(below))
        for info in system.get_file_info(pyarrow.fs.FileSelector(folder, True, recursive=True))
        if info.is_file
        and not _NOT_DATA.search(below := info.path[len(folder) :])
        and ("*" not in path or fnmatch.fnmatchcase(info.path, path))
    ]


def _spool(pipe: IO[bytes], name: str) -> File:
    """Copy a pipe to a temporary file, since a log is read more than once."""
    handle, path = tempfile.mkstemp(prefix="gbdtlr-")
    owner = os.getpid()
    atexit.register(lambda: Path(path).unlink(missing_ok=True) if os.getpid() == owner else None)
    with os.fdopen(handle, "wb") as copy:
        shutil.copyfileobj(pipe, copy, 1 << 20)
        return File(name, path, copy.tell(), piped=True)


def _keys(below: str) -> tuple[tuple[str, str], ...]:
    return tuple((unquote(key), unquote(value)) for key, value in re.findall(r"([^/=]+)=([^/]*)/", below))


def _natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

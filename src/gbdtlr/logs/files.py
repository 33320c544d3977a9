"""From a file to its bytes and its text."""

import codecs
import contextlib
import io
import lzma
import os
import re
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.fs

from gbdtlr.runtime.errors import GbdtlrError, printable, quoted

BULK, _GLANCE = 8 << 20, 1 << 18  # bytes asked of a remote store at once: to read a file, and to look at it
_MAGIC = re.compile(
    rb"(?P<gzip>\x1f\x8b)|(?P<bz2>BZh[1-9](?:1AY|\x17rE))|(?P<zstd>\x28\xb5\x2f\xfd)|(?P<lz4>\x04\x22\x4d\x18)"
    rb"|(?P<xz>\xfd7zXZ)|(?P<zip>PK\x03\x04|PK\x05\x06)|(?P<parquet>PAR1[\x00-\x1f])"
    rb"|(?P<spreadsheet>\xd0\xcf\x11\xe0)"
)
NOT_DATA = re.compile(r"(^|/)([._][^/=]*(/|$)|readme[^/]*$)|\.(md|crc)$", re.IGNORECASE)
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
    encoding: str = "utf-8"
    piped: bool = False  # whether `path` is this process's own copy of a pipe

    def __getstate__(self) -> dict[str, Any]:
        if self.piped:
            raise GbdtlrError(f"Workers cannot read {self.name}. Save it to storage that they all share.")
        return vars(self)

    @property
    def seekable(self) -> bool:
        """Whether positions in the text are positions in the stored file."""
        return self.packing is None and self.member is None and self.encoding == "utf-8"

    def _open(self, buffer: int) -> Any:
        if self.system is None:
            return Path(self.path).open("rb")
        stream = self.system.open_input_file(self.path)
        return io.BufferedReader(stream, buffer) if buffer else stream

    @contextlib.contextmanager
    def raw(self, buffer: int = _GLANCE) -> Iterator[Any]:
        """The stored bytes, seekable. Faults in reading them become the user's errors."""
        try:
            with contextlib.ExitStack() as stack:
                stream = stack.enter_context(self._open(buffer))
                if self.member is not None:
                    stream = stack.enter_context(zipfile.ZipFile(stream).open(self.member))
                elif self.system is None and os.fstat(stream.fileno()).st_size < self.size:
                    raise EOFError("it is shorter than when it was listed")  # as a worker's own copy may be
                yield stream
        except _FAULTS as fault:
            damaged = " It seems truncated or damaged; copy it again." if self.packing else ""
            raise GbdtlrError(f"Cannot read {self.name}: {cause(fault)}.{damaged}") from fault

    @contextlib.contextmanager
    def text(self, buffer: int = _GLANCE) -> Iterator[Any]:
        """The text as UTF-8 bytes."""
        encoding = self.encoding
        with self.raw(buffer) as stream:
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

    def check_text(self, head: bytes) -> None:
        """Refuse a file whose first bytes show it to be no text."""
        if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
            raise GbdtlrError(f"{self.name} is not UTF-8 text. Try `--encoding utf-16`.")
        if b"\0\0" in head[:1024] or head[:1024].count(0) > 8:
            if head[257:262] == b"ustar":
                raise GbdtlrError(f"{self.name} is a tar archive. Unpack it first.")
            raise GbdtlrError(
                f"{self.name} is a binary file, not CSV, JSON Lines or Parquet. Export it as one of those;"
                " if it is text, name its `--encoding`."
            )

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
                    for name in sorted(sizes, key=natural)
                    if sizes[name] and not NOT_DATA.search(name)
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


def natural(name: str) -> list[str]:
    return [part.zfill(20) if part.isdecimal() else part for part in re.split(r"(\d+)", name)]

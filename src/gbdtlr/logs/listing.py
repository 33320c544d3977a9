"""From paths, globs, folders, URIs and pipes to files."""

import atexit
import glob
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import pyarrow as pa
import pyarrow.fs

from gbdtlr.logs.files import NOT_DATA, File, cause, is_uri, natural, shown
from gbdtlr.runtime.errors import GbdtlrError, printable

# What a table format keeps beside its data files, among which are those that it has since replaced.
_TABLES = {"_delta_log": "a Delta", ".hoodie": "a Hudi", "metadata": "an Iceberg"}
_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*"}
_HIDDEN = re.compile(r"(^|/)[._][^/=]*(/|$)")  # Spark's _temporary and _metadata, but not _day=1


def find_files(sources: Sequence[str]) -> list[File]:
    """The files that each source stands for, in natural order (day_2 before day_10)."""
    found = []
    for source in sources:
        try:
            if source == "-":
                files = [_spool(sys.stdin.buffer, "standard input")]
            else:
                files = _remote(source) if is_uri(source) else _local(source)
            if len(sources) > 1 or len(files) > 1:
                _refuse_tables(files)
        except GbdtlrError:
            raise
        except (OSError, ValueError, pa.ArrowException) as fault:
            raise GbdtlrError(f"Cannot read {shown(source)}: {cause(fault)}.") from fault
        if not files:
            raise GbdtlrError(f"No file found at {shown(source)}.")
        found += sorted(files, key=lambda file: natural(file.name))
    return found


def _local(source: str) -> list[File]:
    whole = os.path.expanduser(source)  # noqa: PTH111 (Path would turn "" into ".")
    matches = [whole]
    if not os.path.lexists(whole):  # brackets in a pattern may be part of a folder's name
        found = glob.glob(whole.replace("[", "[[]"), recursive=True) or glob.glob(whole, recursive=True)  # noqa: PTH207
        matches = [path for path in found if not _is_hidden(path, whole)]
    files: dict[Path, File] = {}
    for path in map(Path, matches):
        if path.is_dir():
            inner = (
                file for file in path.rglob("*") if not NOT_DATA.search(file.relative_to(path).as_posix())
            )
            files |= {file: _stored(file) for file in inner if file.is_file()}
        elif path.is_file():
            files[path] = _stored(path)
        else:
            with path.open("rb") as pipe:
                files[path] = _spool(pipe, printable(str(path)))
    return list(files.values())


def _is_hidden(path: str, pattern: str) -> bool:
    """Whether a wildcard has matched a name that marks no data."""
    return len(_HIDDEN.findall(path.replace("/", "//"))) > len(_HIDDEN.findall(pattern.replace("/", "//")))


def _stored(path: Path) -> File:
    return File(
        printable(str(path)), str(path.resolve()), path.stat().st_size, keys=_keys(path.absolute().as_posix())
    )


def _remote(uri: str) -> list[File]:
    system, path = pyarrow.fs.FileSystem.from_uri(uri)
    if isinstance(system, pyarrow.fs.LocalFileSystem):
        return _local(path)
    if "*" not in path and (info := system.get_file_info(path)).is_file:
        found = [info]
    else:
        folder = path.partition("*")[0].rpartition("/")[0] if "*" in path else path.rstrip("/")
        parts = re.split(r"(\*\*/|\*\*|\*)", path.rstrip("/"))
        pattern = re.compile("".join(_WILDCARDS.get(part) or re.escape(part) for part in parts) + "(/.*)?")
        found = [
            info
            for info in system.get_file_info(pyarrow.fs.FileSelector(folder, True, recursive=True))
            if info.is_file and not NOT_DATA.search(info.path[len(folder) :]) and pattern.fullmatch(info.path)
        ]
    scheme = uri.partition("://")[0]
    return [
        File(printable(f"{scheme}://{info.path}"), info.path, info.size, system, _keys(info.path))
        for info in found
    ]


def _refuse_tables(files: list[File]) -> None:
    file = next((file for file in files if file.path.endswith(".parquet")), None)
    if file is None:
        return
    system, folder = file.system or pyarrow.fs.LocalFileSystem(), file.path
    for _ in range(len(file.keys) + 3):  # past the partitions, Iceberg's data folder, or Hudi's unnamed dates
        if not (folder := folder.rpartition("/")[0]):
            return
        for name, kind in _TABLES.items():
            there = system.get_file_info(f"{folder}/{name}").type == pyarrow.fs.FileType.Directory
            if there and name == "metadata":
                listed = system.get_file_info(pyarrow.fs.FileSelector(f"{folder}/{name}"))
                there = any(info.path.endswith(".metadata.json") for info in listed)
            if there:
                raise GbdtlrError(
                    f"{shown(folder)} is {kind} table, whose folder also holds rows that have been replaced or"
                    " deleted. Export it as plain Parquet, or load it with its own library and pass the table."
                )


def _spool(pipe: IO[bytes], name: str) -> File:
    """Copy a pipe to a temporary file, since a log is read more than once."""
    handle, path = tempfile.mkstemp(prefix="gbdtlr-")
    owner = os.getpid()
    atexit.register(lambda: Path(path).unlink(missing_ok=True) if os.getpid() == owner else None)
    with os.fdopen(handle, "wb") as copy:
        shutil.copyfileobj(pipe, copy, 1 << 20)
        return File(name, path, copy.tell(), piped=True)


def _keys(path: str) -> tuple[tuple[str, str], ...]:
    return tuple((unquote(key), unquote(value)) for key, value in re.findall(r"([^/=]+)=([^/]*)/", path))

"""Writing a file so that a crash leaves the earlier one whole."""

import contextlib
import os
import re
import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import BinaryIO, NamedTuple

from gbdtlr.runtime.errors import GbdtlrError, quoted


class Kind(NamedTuple):
    """A kind of output, which may replace only a file of its own kind."""

    name: str
    holds: Callable[[Path], bool]


def starts_like(name: str, pattern: bytes) -> Kind:
    """The kind of file whose first bytes match a regular expression."""

    def holds(path: Path) -> bool:
        with path.open("rb") as stream:
            return bool(re.match(pattern, stream.read(4096), re.DOTALL))

    return Kind(name, holds)


def check_output(
    path: str | os.PathLike[str], kind: Kind | None = None, inputs: Iterable[str | os.PathLike[str]] = ()
) -> None:
    """Refuse, before any work is done, an output that cannot be written or that would destroy something."""
    target, name = Path(path), quoted(path, 300)
    if target.is_dir() or os.fspath(path).endswith("/"):
        raise GbdtlrError(f"The output {name} is a folder. Give a file name.")
    real = _real(path)
    if not _is_stream(target) and not (real.parent.is_dir() and os.access(real.parent, os.W_OK)):
        why = "is not writable" if real.parent.is_dir() else "does not exist"
        raise GbdtlrError(f"Cannot write {name}: its folder {why}.")
    for other in map(Path, inputs):
        if real == _real(other) or (target.exists() and other.exists() and target.samefile(other)):
            raise GbdtlrError(f"The output {name} is also an input or another output. Choose another name.")
    if kind and real.is_file() and real.stat().st_size and not kind.holds(real):
        raise GbdtlrError(
            f"The output {name} exists, and is not {kind.name}. Choose another name, or remove it."
        )


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str], kind: Kind | None = None) -> Iterator[BinaryIO]:
    """A stream whose contents replace the file only once the block has ended without an error."""
    check_output(path, kind)
    if _is_stream(Path(path)):
        with Path(path).open("wb") as stream:
            yield stream
        return
    target = _real(path)
    partial = target.with_name(f".{target.name[:50]}.{secrets.token_hex(4)}.partial")
    try:
        with partial.open("xb") as stream:
            if target.exists():
                shutil.copymode(target, partial)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        partial.replace(target)
    except OSError as fault:
        raise GbdtlrError(f"Cannot write {quoted(path, 300)}: {fault.strerror or fault}.") from fault
    finally:
        with contextlib.suppress(OSError):
            partial.unlink()


def _is_stream(path: Path) -> bool:
    """Whether it is a pipe or a device, which cannot be replaced."""
    return path.exists() and not path.is_file()


def _real(path: str | os.PathLike[str]) -> Path:
    return Path(os.path.realpath(path))  # `Path.resolve` raises on a loop of links

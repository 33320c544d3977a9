"""Writing a file so that a crash leaves the earlier one whole."""

import contextlib
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import BinaryIO

from gbdtlr.runtime.errors import GbdtlrError, quoted


def check_output(path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or that is also an input."""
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


@contextlib.contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A stream whose contents replace the file only once the block has ended without an error."""
    check_output(path)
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

"""Holding results in memory up to a budget, and in temporary files past it."""

import contextlib
import itertools
import mmap
import pickle
import shutil
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

from gbdtlr.runtime.errors import GbdtlrError, quoted

_ALIGN = 64


class _Map(mmap.mmap):
    """Keeps its file's owner alive until it is unmapped, since Windows will not delete a mapped file."""

    owner: "Spilled"

    def __del__(self) -> None:
        with contextlib.suppress(BufferError):  # its views are garbage too, and go next
            self.close()


class Spilled:
    """A value whose arrays lie in a file, which goes when this object and all its loaded values have."""

    def __init__(self, spill: "Spill", path: Path, skeleton: bytes, buffers: list[memoryview]) -> None:
        self._spill, self._path, self._skeleton = spill, path, skeleton
        self._spans = []
        weakref.finalize(self, _remove, path)
        with path.open("wb") as stream:
            for buffer in buffers:
                self._spans.append(slice(stream.tell(), stream.tell() + buffer.nbytes))
                stream.write(buffer)
                stream.write(bytes(_ALIGN - buffer.nbytes % _ALIGN))

    def load(self) -> Any:
        """The value, mapped: only the pages that a task touches are read."""
        with self._path.open("rb") as stream:
            mapped = _Map(stream.fileno(), 0, access=mmap.ACCESS_COPY)
        mapped.owner, data = self, memoryview(mapped)
        return pickle.loads(self._skeleton, buffers=[data[span] for span in self._spans])


def _remove(path: Path) -> None:
    with contextlib.suppress(OSError):  # it has gone with its folder, or is still mapped as Python exits
        path.unlink()


class Spill:
    """Where kept results live. The folder is made on first need and removed by `close`."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._folder: str | None = None
        self._names = itertools.count()
        self._lock = threading.Lock()

    def hold(self, value: Any) -> Any:
        """The value itself while the budget lasts, then a `Spilled`."""
        buffers: list[pickle.PickleBuffer] = []
        skeleton = pickle.dumps(value, 5, buffer_callback=buffers.append)
        views = [buffer.raw() for buffer in buffers]
        try:
            with self._lock:
                self._room -= sum(view.nbytes for view in views)
                if self._room >= 0 or not views:
                    return value
                if not self._folder:
                    self._folder = tempfile.mkdtemp(prefix="gbdtlr-")
                    weakref.finalize(self, shutil.rmtree, self._folder, ignore_errors=True)
                path = Path(self._folder, str(next(self._names)))
            return Spilled(self, path, skeleton, views)
        except OSError as fault:
            raise GbdtlrError(
                f"Cannot write temporary files in {quoted(tempfile.tempdir, 300)}: {fault.strerror}."
                " Set TMPDIR to a folder with room for three times the uncompressed log."
            ) from fault

    def close(self) -> None:
        """Files that cannot go while they are mapped go with their values, and the folder with the last."""
        if self._folder:
            shutil.rmtree(self._folder, ignore_errors=True)

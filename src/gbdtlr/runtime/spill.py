"""Holding results in memory up to a budget, and in temporary files past it."""

import itertools
import mmap
import pickle
import tempfile
import threading
import weakref
from pathlib import Path
from typing import Any

from gbdtlr.runtime.errors import GbdtlrError, quoted

_ALIGN = 64


class Spilled:
    """A value whose arrays lie in a file, which goes when this object does."""

    def __init__(self, path: Path, skeleton: bytes, buffers: list[memoryview]) -> None:
        self._path, self._skeleton = path, skeleton
        self._spans = []
        weakref.finalize(self, path.unlink, missing_ok=True)
        with path.open("wb") as stream:
            for buffer in buffers:
                self._spans.append(slice(stream.tell(), stream.tell() + buffer.nbytes))
                stream.write(buffer)
                stream.write(bytes(_ALIGN - buffer.nbytes % _ALIGN))

    def load(self) -> Any:
        """The value, mapped: only the pages that a task touches are read."""
        with self._path.open("rb") as stream:
            data = memoryview(mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_COPY))
        return pickle.loads(self._skeleton, buffers=[data[span] for span in self._spans])


class Spill:
    """Where kept results live. The folder is made on first need and removed by `close`."""

    def __init__(self, budget: int) -> None:
        self._room = budget
        self._folder: tempfile.TemporaryDirectory[str] | None = None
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
                self._folder = self._folder or tempfile.TemporaryDirectory(prefix="gbdtlr-")
                path = Path(self._folder.name, str(next(self._names)))
            return Spilled(path, skeleton, views)
        except OSError as fault:
            raise GbdtlrError(
                f"Cannot write temporary files in {quoted(tempfile.tempdir, 300)}: {fault.strerror}."
                " Set TMPDIR to a folder with room for three times the uncompressed log."
            ) from fault

    def close(self) -> None:
        if self._folder:
            self._folder.cleanup()

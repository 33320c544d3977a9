"""Private, checked copies of the model file, which the workers map and so share.

The user's own file is never mapped: a `cp` over it would change the pages under a running kernel.
"""

import contextlib
import logging
import shutil
import stat
from pathlib import Path

from gbdtlr.columns.schema import Schema
from gbdtlr.model import file
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.atomic import replacing
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.counters import SwapCounts

POLL_SECONDS = 0.05
_CURRENT = "current"  # holds the name of the copy to serve, which is its version
_VERSION_DIGITS = 12
_log = logging.getLogger("gbdtlr")


def current_version(folder: Path) -> str:
    return (folder / _CURRENT).read_text()


def open_warm(path: Path, *, mapped: bool = True) -> Fitted:
    """Open a copy and run its kernels once, so that no request waits for the compiler."""
    model = file.load(path, mapped=mapped)
    model.dicts.warm_up()
    return model


class Publisher:
    """Keeps `folder` holding the last good model that was seen at `source`."""

    def __init__(self, source: Path, folder: Path, *, live: bool) -> None:
        self._source, self._folder, self._name = source, folder, quoted(source, 300)
        self._live, self._retired = live, set[str]()
        self._counts = SwapCounts(folder)
        self._seen = self._tried = self._stamp()
        self.version, self._schema = self._copy()
        self._publish(self.version)

    def poll(self) -> None:
        """Take up the file once it has changed and then held still. A bad one is logged, once."""
        for version in self._retired - {self.version}:
            with contextlib.suppress(PermissionError):  # on Windows, for as long as a worker maps it
                (self._folder / version).unlink(missing_ok=True)
                self._retired.remove(version)
        earlier, self._seen = self._seen, self._stamp()
        if self._seen != earlier or self._seen == self._tried:
            return
        self._tried = self._seen
        try:
            self._swap(*self._copy())
        except (GbdtlrError, OSError) as fault:
            if self._stamp() == self._tried:  # otherwise it was still being written
                self._counts.add("refused")
                _log.error("%s Still serving version %s.", fault, self.version)

    def _stamp(self) -> tuple[int, ...]:
        try:
            found = self._source.stat()
        except OSError:
            return ()
        return found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns

    def _copy(self) -> tuple[str, Schema]:
        """Leave a checked copy under the name `incoming`."""
        copy = self._folder / "incoming"
        try:
            found = self._source.stat()
            if not stat.S_ISREG(found.st_mode) or found.st_size > file.MAX_BYTES:
                raise GbdtlrError(f"{self._name} is not a gbdtlr model.")
            shutil.copyfile(self._source, copy)
            model = open_warm(copy, mapped=False)
        except OSError as fault:
            raise GbdtlrError(f"Cannot copy the model {self._name}: {fault.strerror}.") from None
        except GbdtlrError as fault:
            raise GbdtlrError(str(fault).replace(quoted(copy, 300), self._name)) from None
        if self._live and not model.live:
            raise GbdtlrError(
                f"{self._name} is not a live model, which --learn needs. Train one with --live."
            )
        return file.checksum(copy)[:_VERSION_DIGITS], model.schema

    def _publish(self, version: str) -> None:
        incoming, copy = self._folder / "incoming", self._folder / version
        incoming.unlink() if copy.exists() else incoming.replace(copy)
        with replacing(self._folder / _CURRENT) as stream:
            stream.write(version.encode())

    def _swap(self, version: str, schema: Schema) -> None:
        if schema.task != self._schema.task:
            raise GbdtlrError(
                f"The model {self._name} is for {schema.task}, which changes the form of the answers."
                " Restart the server to serve it."
            )
        self._publish(version)
        if version == self.version:
            return
        old, added = self.version, [name for name in schema.inputs if name not in self._schema.inputs]
        self.version, self._schema = version, schema
        self._counts.add("swapped")
        _log.info("Swapped version %s for %s.", old, version)
        if added:
            _log.warning("Requests must now also hold %s.", ", ".join(map(quoted, added)))
        self._retired.add(old)

"""The folder of `--learn`, and the checkpoints in it. docs/operations.md says what it holds."""

import contextlib
import re
import time
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

import filelock
import msgspec

from gbdtlr.columns.schema import Schema
from gbdtlr.model import file
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.atomic import replacing
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.learning.journal import Segment

T = TypeVar("T")
_STAMP = "%Y-%m-%dT%H%M%SZ"
# The newest snapshot is kept of each of the last so many checkpoints, hours, days and served models.
_KEPT = {r".*": 2, r"^.*T..": 3, r"^.*T": 3, r"\w*\.gbdtlr": 3}


class Settings(NamedTuple):
    path: Path
    most_open: int
    most_bytes: int  # of the journal, and of each Parquet log


class Checkpoint(msgspec.Struct):
    """With its snapshot, the state of the loop at the start of a segment of the journal."""

    origin: str  # the version of the model file that it was learned from
    segment: Segment
    closed: int  # the impressions whose labels are final
    early: dict[int, tuple[float, float]]  # as in `Book`
    recent: list[float]  # as in `Ledger`
    snapshot: str = ""
    number: int = 0


class Labels(msgspec.Struct):
    """Of a run of closed impressions, which wait to be written to the log."""

    schema: Schema
    first: int
    amounts: bytes  # float64
    verdicts: bytes  # uint8


class Folder:
    def __init__(self, path: Path) -> None:
        self.path, self.journal, self.snapshots = path, path / "journal", path / "snapshots"
        self.log, self.withheld = path / "log", path / "withheld"

    @contextlib.contextmanager
    def claimed(self) -> Iterator[None]:
        """By the main process, for as long as it runs."""
        with contextlib.ExitStack() as stack:
            try:
                for folder in (self.journal, self.snapshots, self.log):
                    folder.mkdir(parents=True, exist_ok=True)
                stack.enter_context(filelock.FileLock(self.journal / "server.lock", timeout=0))
            except filelock.Timeout:
                raise GbdtlrError(
                    f"Another server is learning in {quoted(self.path, 300)}. Each needs a folder of its own."
                ) from None
            except OSError as fault:
                raise GbdtlrError(f"Cannot learn in {quoted(self.path, 300)}: {fault.strerror}.") from None
            yield

    def take_over(self) -> None:
        """By the worker, once the last one has ended, as it does a moment after its main process is killed."""
        self._lock = filelock.FileLock(self.journal / "worker.lock")
        self._lock.acquire()
        for partial in [*self.snapshots.glob(".*.partial"), *self.journal.glob(".*.partial")]:
            partial.unlink()

    def checkpoint(self) -> Checkpoint | None:
        return self.read(self.journal / "checkpoint", Checkpoint)

    def save(self, checkpoint: Checkpoint, snapshot: Fitted, labels: Labels) -> None:
        """None of it counts until the checkpoint's own file is replaced, which comes last."""
        earlier = self.checkpoint()
        checkpoint.number = earlier.number + 1 if earlier else 0
        checkpoint.snapshot = (
            f"{time.strftime(_STAMP, time.gmtime())}-{checkpoint.number:06}-{checkpoint.origin}.gbdtlr"
        )
        if labels.verdicts:
            self.write(self.journal / f"{labels.first:015}.labels", labels)
        file.save(snapshot, self.snapshots / checkpoint.snapshot)
        self.write(self.journal / "checkpoint", checkpoint)
        self._thin_snapshots(checkpoint.snapshot)

    def _thin_snapshots(self, current: str) -> None:
        names = sorted(path.name for path in self.snapshots.glob("????-??-??T??????Z-*.gbdtlr"))
        kept = {current}
        for part, count in _KEPT.items():
            kept.update(sorted({re.findall(part, name)[0]: name for name in names}.values())[-count:])
        for name in set(names) - kept:
            (self.snapshots / name).unlink(missing_ok=True)

    @staticmethod
    def read(path: Path, kind: type[T]) -> T | None:
        try:
            return msgspec.msgpack.decode(path.read_bytes(), type=kind)
        except FileNotFoundError:
            return None
        except msgspec.DecodeError:
            raise GbdtlrError(
                f"{quoted(path, 300)} is damaged. Serve the latest snapshot with a new folder."
            ) from None

    @staticmethod
    def write(path: Path, value: object) -> None:
        with replacing(path) as stream:
            stream.write(msgspec.msgpack.encode(value))

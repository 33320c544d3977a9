"""The live loop behind the server's endpoints.

A request changes the loop, is appended to the journal, and only then is answered. A second thread syncs the
journal, and now and then saves a checkpoint, from which a restart replays the rest. The main process turns
closed impressions into Parquet (`archive.py`).
"""

import logging
import shutil
import threading
import time
import zlib
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import groupby

from gbdtlr.columns.dicts import Row
from gbdtlr.live.book import CLICKS, id_key
from gbdtlr.model import file
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.live_stage import FEED_STATES
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.learning.folder import Folder, Settings
from gbdtlr.serving.learning.journal import (
    Clicked,
    Event,
    Journal,
    Segment,
    Shown,
    Ticked,
    Withheld,
    segments,
)
from gbdtlr.serving.learning.ledger import FIRST, Cut, Ledger

_SYNC_SECONDS = 1.0
_CHECKPOINT_SECONDS = 600
_CHECKPOINT_BYTES = 32 << 20  # of the journal, or a snapshot's size if that is more: a few seconds of replay
_RETRY_SECONDS = 30  # after a checkpoint has failed
_SPARE_BYTES = 1 << 20  # that the disk must have before learning starts again
_ROUNDS = 4  # in which a new model catches up with the journal, before requests wait for the rest
_log = logging.getLogger("gbdtlr")


class Learner:
    """`predict` and `click` are called with the lock held. The rest is for one other thread."""

    def __init__(self, settings: Settings, version: str, model: Fitted) -> None:
        self._settings, self._folder, self.lock = settings, Folder(settings.path), threading.Lock()
        self.counts: Counter[tuple[str, str]] = Counter()
        self.stopped = False  # by the disk
        self._owed: list[Event] = []  # to the journal, while stopped
        self._room, self._feed, self._synced = settings.most_open, 0, 0.0
        self._checkpointed = 0  # the journal's bytes at the last checkpoint
        self._checkpointed_at = time.monotonic()
        self._retry_at, self._snapshot_bytes = 0.0, 0
        self._folder.take_over()
        self._restore(version, model)
        if version != self.ledger.origin:
            self.swap(version, model, lambda: None)
            _log.info("Version %s has taken over the folder's open impressions.", version)

    def predict(
        self, rows: Sequence[Row], context: Row | None, ids: Sequence[object] | None, body: bytes, gaps: Ints
    ) -> tuple[Doubles, int]:
        """The scores, and how many rows that had an id could not be remembered."""
        session, counts = self.ledger.session, self.counts
        keys, earlier, checksum, dropped = [0] * len(rows), dict[int, float](), 0, 0
        if ids:
            checksum, keys = zlib.crc32(body), [0 if id is None else id_key(id) for id in ids]
            keys, earlier, dropped = session.book.admit(keys, checksum, self._room)
        before = session.clock.tobytes()
        scores = session.predict(rows, context, keys, checksum, gaps)
        for at, score in earlier.items():
            scores[at] = score
        if ids:
            counts["impressions", "opened"] += (opened := len(keys) - keys.count(0))
            counts["impressions", "dropped"] += dropped
            counts["impressions", "repeated"] += len(ids) - ids.count(None) - opened - dropped
        if any(keys):
            dropped += 0 if self._record(Shown(keys, body)) else opened
        elif session.clock.tobytes() != before:
            self._record(Ticked([time for time, _ in groupby(session.times[: len(rows)].tolist())]))
        if session.feed != self._feed:
            self._announce_feed(session.feed)
        return scores, dropped

    def click(self, ids: Sequence[object], amounts: Sequence[float]) -> dict[str, int] | None:
        """How many clicks had each outcome, or None if they cannot be kept."""
        session, event, outcomes = self.ledger.session, Clicked([], []), dict.fromkeys(CLICKS, 0)
        labels = list(map(session.target, amounts))
        if self.stopped:
            return None
        for key, amount, label in zip(map(id_key, ids), amounts, labels, strict=True):
            outcomes[outcome := session.book.click(key, label)] += 1
            if outcome in ("counted", "unknown"):
                event.keys.append(key)
                event.amounts.append(amount)
        return outcomes if not event.keys or self._record(event) else None

    def maintain(self) -> None:
        if time.monotonic() < self._synced + _SYNC_SECONDS:
            return
        self._synced = now = time.monotonic()
        try:
            self._journal.sync()
            if self.stopped:
                self._resume()
            journaled = sum(path.stat().st_size for path in self._folder.journal.glob("*.events"))
            self._room = self._settings.most_open if journaled < self._settings.most_bytes else 0
        except FileNotFoundError:  # the main process has just removed a segment
            return
        except OSError as fault:
            with self.lock:
                self._stop(fault)
        fresh, waited = self._journal.written - self._checkpointed, now - self._checkpointed_at
        large = fresh >= min(max(_CHECKPOINT_BYTES, self._snapshot_bytes), self._settings.most_bytes // 4)
        if fresh and not self.stopped and now >= self._retry_at and (large or waited >= _CHECKPOINT_SECONDS):
            self._try_checkpoint()

    def swap(self, version: str, model: Fitted, switched: Callable[[], None]) -> None:
        """Go on with another model. The old one serves until the new one has caught up with it."""
        old = self._checkpoint()
        ledger = Ledger.succeeding(old, version, model, self._folder.journal)
        self._save(ledger, ledger.cut(done := old.checkpoint.segment))
        for turn in range(_ROUNDS):
            with self.lock:
                end = self._journal.seal()
                if turn == _ROUNDS - 1 or end == done:
                    ledger.replay(self._folder.journal, self._segments(done, end))
                    for event in self._owed:
                        ledger.apply(event)
                    self._adopt(ledger)
                    switched()
                    return
            ledger.replay(self._folder.journal, self._segments(done, end))
            done = end

    def close(self) -> None:
        if self._journal.written > self._checkpointed and not self.stopped:
            self._try_checkpoint()

    def _restore(self, version: str, model: Fitted) -> None:
        folder, checkpoint = self._folder, self._folder.checkpoint()
        if checkpoint is None:
            if segments(folder.journal):
                raise GbdtlrError(f"{quoted(folder.journal, 300)} has lost its checkpoint. Use a new folder.")
            ledger, following = Ledger.succeeding(None, version, model, folder.journal), FIRST.segment
            self._save(ledger, ledger.cut(following))
        else:
            ledger = Ledger(file.load(folder.snapshots / checkpoint.snapshot), checkpoint)
            following = checkpoint.segment
            for segment in self._segments(following, None):
                if segment.shown != ledger.shown:  # a power cut took the end of the one before
                    segment.path(folder.journal).unlink()
                    continue
                ledger.replay(folder.journal, [segment])
                following, self._checkpointed = segment._replace(number=segment.number + 1), -1
        self._journal = Journal(folder.journal, Segment(following.number, ledger.shown))
        self._adopt(ledger)

    def _segments(self, start: Segment, stop: Segment | None) -> list[Segment]:
        return [one for one in segments(self._folder.journal) if start <= one and (not stop or one < stop)]

    def _adopt(self, ledger: Ledger) -> None:
        ledger.book.collect()  # what was replayed is not counted again
        self.ledger, ledger.book.counts = ledger, self.counts

    def _record(self, event: Event) -> bool:
        try:
            if not self.stopped:
                self._journal.append(event)
                return True
        except OSError as fault:
            self._stop(fault)
        self._owed.append(event)
        return False

    def _stop(self, fault: OSError) -> None:
        if not self.stopped:
            self.stopped = True
            _log.error(
                "Learning has stopped, since %s cannot be written to: %s. The frozen model scores meanwhile.",
                quoted(self._folder.path, 300),
                fault.strerror,
            )

    def _resume(self) -> None:
        """Clicks were refused meanwhile, so the labels of the impressions that were open are given up."""
        if shutil.disk_usage(self._folder.journal).free < _SPARE_BYTES:
            return
        with self.lock:
            if Withheld() not in self._owed:
                self._owed.append(Withheld())
                self.ledger.book.withhold()
            while self._owed:
                self._journal.append(self._owed[0])
                del self._owed[0]
            self.stopped = False
        _log.info("Learning has resumed: the folder can be written to again.")

    def _announce_feed(self, state: int) -> None:
        self._feed = state
        if state:
            self.counts["pauses", FEED_STATES[state]] += 1
            _log.warning("Learning has paused: the click feed seems to be %s.", FEED_STATES[state])
        else:
            _log.info("Learning has resumed: the click feed seems sound again.")

    def _try_checkpoint(self) -> None:
        try:
            self._checkpoint()
        except (GbdtlrError, OSError) as fault:
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            _log.error("No snapshot was saved, but the journal goes on. %s", fault)

    def _checkpoint(self) -> Cut:
        with self.lock:
            if self.stopped:
                raise GbdtlrError("The folder cannot be written to.")
            ledger, written = self.ledger, self._journal.written
            cut = ledger.cut(self._journal.seal())
        self._journal.sync()
        self._save(ledger, cut)
        self._checkpointed, self._checkpointed_at = written, time.monotonic()
        return cut

    def _save(self, ledger: Ledger, cut: Cut) -> None:
        self._folder.save(*cut)
        self._snapshot_bytes = (self._folder.snapshots / cut.checkpoint.snapshot).stat().st_size
        with self.lock:
            ledger.saved(cut)

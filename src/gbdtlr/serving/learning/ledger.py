"""The live loop as the journal sees it: restored from a checkpoint, led by events, and cut into the next one."""

import dataclasses
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.dicts import Row
from gbdtlr.live.engine import stage_of
from gbdtlr.live.session import Session
from gbdtlr.logs.nested import flat
from gbdtlr.logs.request import fold
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.live_stage import IMPRESSION, WITHHELD
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Records
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.serving.learning.folder import Checkpoint, Labels
from gbdtlr.serving.learning.journal import Clicked, Event, Segment, Shown, Ticked, shown_between
from gbdtlr.serving.requests import REQUEST

_RECENT = 50_000  # impressions after which one's part in the progressive figures has fallen by e
FIRST = Checkpoint("", Segment(0, 0), 0, {}, [0.0] * 4)


class Cut(NamedTuple):
    """What `Folder.save` takes."""

    checkpoint: Checkpoint
    snapshot: Fitted
    labels: Labels


class Ledger:
    def __init__(self, model: Fitted, checkpoint: Checkpoint) -> None:
        self.model, self.origin, self.session = model, checkpoint.origin, Session(model)
        self.book, self._saved = self.session.book, checkpoint.closed
        self.book.early.update(checkpoint.early)
        self.book.on_close = self._closed
        # Fading sums over the sound impressions: of their losses, of ones, of their scores and of their labels.
        self.recent = np.array(checkpoint.recent)
        self._amounts, self._verdicts = bytearray(), bytearray()

    @classmethod
    def succeeding(cls, cut: Cut | None, origin: str, model: Fitted, journal: Path) -> "Ledger":
        """Of another model, which has been shown the cut's open impressions, with their clicks so far."""
        checkpoint, waiting = (
            (cut.checkpoint, _open(cut.snapshot)) if cut else (FIRST, np.zeros(0, IMPRESSION))
        )
        if cut and cut.snapshot.schema.task != model.schema.task:
            raise GbdtlrError(
                f"The folder was learning {cut.snapshot.schema.task}. This model needs a new one."
            )
        early = dict(checkpoint.early)
        if cut:
            waiting["label"] = model.objective.target(_amounts(cut.snapshot, waiting["label"]))
            labels = model.objective.target(
                _amounts(cut.snapshot, np.array([label for label, _ in early.values()]))
            )
            early = {
                key: (label, since)
                for (key, (_, since)), label in zip(early.items(), labels.tolist(), strict=True)
            }
        model, known = _sharing(model, waiting)
        ledger = cls(model, Checkpoint(origin, checkpoint.segment, checkpoint.closed, early, FIRST.recent))
        ledger._show_again(journal, checkpoint.closed + known, waiting[known:])
        return ledger

    def _show_again(self, journal: Path, first: int, waiting: Records) -> None:
        clicked = waiting[waiting["label"] != self.model.objective.target(0.0)]
        labels = dict(zip(clicked["id"].tolist(), clicked["label"].tolist(), strict=True))
        withheld = set(waiting["id"][waiting["weight"] == 0].tolist())
        for event in shown_between(journal, first, first + len(waiting)):
            self.book.early.update((key, (labels[key], np.inf)) for key in event.keys if key in labels)
            self.apply(event)
            self.book.withhold(withheld.intersection(event.keys))

    def replay(self, journal: Path, segments: list[Segment]) -> None:
        for segment in segments:
            for event in segment.events(journal):
                self.apply(event)

    def apply(self, event: Event) -> None:
        if isinstance(event, Shown):
            self._show(event)
        elif isinstance(event, Clicked):
            for key, amount in zip(event.keys, event.amounts, strict=True):
                self.book.click(key, self.session.target(amount))
        elif isinstance(event, Ticked):
            self.session.tick(event.times)
        else:
            self.book.withhold()

    def _show(self, event: Shown) -> None:
        """The request may have been made of another model, and so lack this one's columns."""
        request, checksum = REQUEST.decode(event.body), zlib.crc32(event.body)
        try:
            self.session.predict(request.rows, request.context, event.keys, checksum)
        except GbdtlrError:
            for row, key in zip(request.rows, event.keys, strict=True):
                self._show_partly(dict(request.context or {}) | row, key, checksum)

    def _show_partly(self, row: Row, key: int, checksum: int) -> None:
        """With what it lacks taken for missing; or, if it still cannot be read, with its time alone."""
        schema = self.model.schema
        blank = dict.fromkeys(schema.inputs)
        try:
            self.session.predict([row], blank, [key], checksum)
        except GbdtlrError:
            timed = {name: value for name, value in flat(row).items() if fold(name) == fold(str(schema.time))}
            self.session.predict([timed], blank, [key], checksum)

    @property
    def waiting(self) -> int:
        return int(np.count_nonzero(self.book.open["id"]))

    @property
    def shown(self) -> int:
        self.book.collect()
        return self._saved + len(self._verdicts) + self.waiting

    def cut(self, segment: Segment) -> Cut:
        self.book.collect()
        labels = Labels(self.model.schema, self._saved, bytes(self._amounts), bytes(self._verdicts))
        closed = self._saved + len(self._verdicts)
        checkpoint = Checkpoint(self.origin, segment, closed, dict(self.book.early), self.recent.tolist())
        return Cut(checkpoint, self.session.snapshot(), labels)

    def saved(self, cut: Cut) -> None:
        """Forget the labels that are now on disk."""
        del self._amounts[: len(cut.labels.amounts)], self._verdicts[: len(cut.labels.verdicts)]
        self._saved = cut.checkpoint.closed

    def _closed(self, closed: Records) -> None:
        amounts, sound = _amounts(self.model, closed["label"]), closed["verdict"] != WITHHELD
        self._amounts += amounts.tobytes()
        self._verdicts += closed["verdict"].astype(np.uint8).tobytes()
        self.book.counts["closed", "learned"] += (learned := int(np.count_nonzero(closed["weight"])))
        self.book.counts["closed", "passed over"] += len(closed) - learned
        label, score = amounts[sound], closed["score"][sound]
        losses = _normalised_losses(self.model.objective, label, score)
        fading = np.exp((np.arange(len(label)) - len(label)) / _RECENT)
        sums = np.stack([losses, np.ones(len(label)), score, label]) @ fading
        self.recent = self.recent * np.exp(-len(label) / _RECENT) + sums


def _normalised_losses(objective: Objective, labels: Doubles, scores: Doubles) -> Doubles:
    """Over the entropy of the training log's labels, or their variance."""
    yardstick = objective.yardstick()
    return yardstick.losses(labels, scores) / (yardstick.entropy if objective.clicks else objective.spread**2)


def _amounts(model: Fitted, targets: Doubles) -> Doubles:
    objective = model.objective
    if objective.clicks:
        return targets.copy()
    return np.where(targets == objective.target(0.0), 0, objective.average + objective.spread * targets)


def _open(model: Fitted) -> Records:
    """A copy of those of its open impressions that have ids. The others are its training log's last rows."""
    impressions = stage_of(model).arrays["queue.impressions"]
    return impressions[impressions["id"] != 0]


def _sharing(model: Fitted, waiting: Records) -> tuple[Fitted, int]:
    """A recent snapshot already holds the first of the waiting impressions. Gives how many.

    Any others that it holds were closed since, or shown elsewhere, so their labels there are not final.
    """
    stage = stage_of(model)
    impressions = stage.arrays["queue.impressions"].copy()
    named = np.flatnonzero(impressions["id"])
    ids = impressions["id"][named]
    start = int(next(iter(np.flatnonzero(np.isin(ids, waiting["id"][:1]))), len(ids)))
    if not np.array_equal(ids[start:], waiting["id"][: len(ids) - start]):
        start = len(ids)
    impressions["id"][named[:start]] = impressions["weight"][named[:start]] = 0
    for field in ("label", "weight", "verdict"):
        impressions[field][named[start:]] = waiting[field][: len(ids) - start]
    stage = dataclasses.replace(stage, arrays=stage.arrays | {"queue.impressions": impressions})
    return dataclasses.replace(model, live=stage), len(ids) - start

"""The live loop over rows given as dicts, whose clicks are reported by id."""

import hashlib
import threading
from collections import deque
from typing import Any

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.codec import Cells, Codec, read_cells, records
from gbdtlr.columns.dicts import Row, Speller
from gbdtlr.columns.spelt_rows import RowReader, read_rows
from gbdtlr.live.engine import Engine, score_rows
from gbdtlr.logs.texts import spelt
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.scoring import fill_factors
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.box import boxed
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.jit import bound, kernel

_LARGEST = 1e30  # as for a label in a log
_UNREAD, _FULL = -2, -1  # in place of an impression's number


class Session:
    """Safe to call from many threads, one at a time."""

    def __init__(self, model: Fitted) -> None:
        self._engine, self._lock, self._out = Engine(model), threading.Lock(), np.empty(1)
        schema, self._objective = replace(model.schema, timed=True), model.objective
        self._speller, self._reader = Speller(schema), RowReader.of(schema, 1)
        impressions, first = self._engine.state.queue.impressions, int(self._engine.state.clock["dropped"][0])
        named = np.flatnonzero(impressions["id"])
        self._numbers = dict(zip(impressions["id"][named].tolist(), (named + first).tolist(), strict=True))
        self._order = deque((number, key) for key, number in self._numbers.items())
        self._bind()

    def predict_one(self, row: Row, id: object) -> float:
        text, key = self._speller.one(row), 0 if id is None else _id_key(id)
        with self._lock:
            if key and self._place(key) is not None:
                raise GbdtlrError(
                    f"The impression {quoted(id)} is already open. Each needs an id of its own."
                )
            while (number := self._run(self._box, text, key, self._out)) == _FULL:
                self._engine.make_room(self._reader.rows.bags.take(slice(1)))
                self._bind()
            if number == _UNREAD:
                raise self._fault(row)
            if key:
                self._remember(key, number)
            return self._out.item(0)

    def click(self, id: object, label: float) -> bool:
        """Whether the impression was open, and so will be learned with this label."""
        if not (label == 1 if self._objective.clicks else abs(label) < _LARGEST):
            raise GbdtlrError(
                f"A click has no amount, and a regression's is a finite number, not {quoted(label)}."
            )
        with self._lock:
            if (place := self._place(_id_key(id))) is not None:
                self._labels[place] = self._objective.target(label)
            return place is not None

    def snapshot(self) -> Fitted:
        with self._lock:
            return self._engine.snapshot()

    def _place(self, key: int) -> int | None:
        """Where an open impression is in the queue."""
        place = self._numbers.get(key, -1) - self._dropped
        return place if place >= self._open.item(0) else None

    def _remember(self, key: int, number: int) -> None:
        self._numbers[key], first = number, self._dropped + self._open.item(0)
        self._order.append((number, key))
        while self._order[0][0] < first:
            closed, old = self._order.popleft()
            if self._numbers[old] == closed:
                del self._numbers[old]

    def _bind(self) -> None:
        engine, rows, schema = self._engine, self._reader.rows, self._engine.model.schema
        traffic = engine.traffic(rows, np.empty((1, len(engine.model.pairs)), np.float32))
        clock = (
            records([Codec("", number=True, time_format=schema.time_format)]),
            Cells(rows.keys[0, :0], rows.time, np.empty(1, np.uint8)),
        )
        parts = engine.setup, engine.trees, engine.state, engine.room(rows, engine.trees)
        self._box = boxed((engine.model.scorer, self._reader, clock, traffic, parts))
        self._run = bound(_show, self._box, b"", 0, self._out)
        self._labels, self._open = engine.state.queue.impressions["label"], engine.state.clock["open"]
        self._dropped = int(engine.state.clock["dropped"][0])

    def _fault(self, row: Row) -> GbdtlrError:
        if np.isnan(self._speller.read([row], None, lambda _: "The row").time[0]):
            return GbdtlrError(
                f"The row has no time in {quoted(self._engine.model.schema.time)}. A live model needs one."
            )
        return GbdtlrError("The row holds a NUL character, or more than 65,000 items and words.")


def _id_key(id: object) -> int:
    """Not 0. `7`, `7.0` and `"7"` are one id."""
    text = (id if type(id) is str else spelt(id) or "").encode(errors="backslashreplace")
    return int.from_bytes(hashlib.blake2b(text, digest_size=8).digest()) >> 1 | 1


@kernel
def _show(box: Any, text: bytes, key: int, out: Doubles) -> int:
    """Score a row and, if it has a key, remember it. Gives its number among all the impressions."""
    scorer, reader, (codec, cells), traffic, (setup, trees, state, room) = box.value
    if read_rows(reader, text, 0, 1, True) < 0:
        return _UNREAD
    read_cells(codec, text, reader.starts[:2], 1, cells, reader.spare)
    if np.isnan(traffic.time[0]):
        return _UNREAD
    fill_factors(scorer, traffic.keys, traffic.bags, traffic.factors)
    place = state.clock[0].end
    if not score_rows(setup, trees, state, traffic, room, 0, key != 0, out):
        return _FULL
    state.queue.impressions[place].id = key
    return state.clock[0].dropped + place

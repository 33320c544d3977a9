"""The live loop over rows given as dicts, whose clicks are reported by id."""

import threading
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.codec import Cells, Codec, read_cells, records
from gbdtlr.columns.dicts import Row, Speller
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.spelt_rows import NO_WHOLES, RowReader, boxes, put_wholes, read_rows, read_shared
from gbdtlr.features.store import ROWS
from gbdtlr.live.book import Book, id_key
from gbdtlr.live.engine import Engine, score_rows
from gbdtlr.live.parts import Traffic, some
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.scoring import count_missing, fill_factors
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.box import Box, boxed
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.jit import bound, kernel, scanner
from gbdtlr.runtime.unboxing import contents

_LARGEST = 1e30  # as for a label in a log
_ROWS = 1024  # that are read without a table
_NOT_COUNTED = np.zeros(0, np.int64)


class Session:
    """Many threads may call `predict_one`, `click` and `snapshot`. The rest is for one at a time."""

    def __init__(self, model: Fitted) -> None:
        self._engine, self._out, self._objective = Engine(model), np.empty(1), model.objective
        schema, setup = replace(model.schema, timed=True), self._engine.setup
        self._speller, self._reader = Speller(schema), RowReader.of(schema, _ROWS)
        self._traffic, self._keys = self._traffic_of(self._reader.rows), np.zeros(_ROWS, np.uint64)
        self.book, self._labels = Book(self._engine.state, setup.longest_leap), self._traffic.label
        self.times = self._traffic.time  # the latest rows' own, from its start
        self._lock = threading.Lock()
        codec = records([Codec("", number=True, time_format=schema.time_format)])
        cells = Cells(self._keys[:0], np.empty(1), np.empty(1, np.uint8))
        self._reading = boxes(schema, (self._reader, codec, cells, self.times))
        self._whole = self._reading(None)
        self._read_text = bound(_read_text, self._whole, b"", NO_WHOLES, 0)
        self._bind()

    def predict_one(self, row: Row, id: object) -> float:
        text, key, book = self._speller.one(row), 0 if id is None else id_key(id), self.book
        with self._lock:
            if book.is_open(key):
                raise GbdtlrError(
                    f"The impression {quoted(id)} is already open. Each needs an id of its own."
                )
            if self._read_text(self._whole, text, NO_WHOLES, 1):
                self._keys[0] = key
                self._show_read((key,), 0, self._out, _NOT_COUNTED)
            else:
                self._show_table(
                    self._read([row], None, lambda _: "The row"), (key,), 0, self._out, _NOT_COUNTED
                )
            return self._out.item(0)

    def click(self, id: object, amount: float) -> bool:
        """Whether the impression was open, and so will be learned with this label."""
        with self._lock:
            return self.book.click(id_key(id), self.target(amount)) in ("counted", "repeated")

    def predict(
        self,
        rows: Sequence[Row],
        context: Row | None,
        keys: Sequence[int],
        request: int = 0,
        gaps: Ints = _NOT_COUNTED,
    ) -> Doubles:
        """Score rows, and remember those whose key is not 0. If one cannot be read, nothing changes.

        `gaps` are counted as `scoring.score` counts them.
        """
        out = np.empty(len(rows))
        if 0 < len(out) <= _ROWS and self._read_spelt(rows, context):
            self._keys[: len(keys)] = keys
            self._show_read(keys, request, out, gaps)
        elif len(out):
            self._show_table(self._read(rows, context, "rows[{}]".format), keys, request, out, gaps)
        return out

    def target(self, amount: float) -> float:
        """A click's label, as the book takes it."""
        if not (amount == 1 if self._objective.clicks else abs(amount) < _LARGEST):
            raise GbdtlrError(
                f"A click has no amount, and a regression's is a finite number, not {quoted(amount)}."
            )
        return self._objective.target(amount)

    @property
    def feed(self) -> int:
        """The state of the click feed, among `FEED_STATES`."""
        return self._fault.item(0)

    def tick(self, times: Sequence[float]) -> None:
        """Move the clock as rows of these times would, if they were scored and not shown."""
        rows = Rows.blank(self._engine.model.schema, len(times))._replace(time=np.array(times, float))
        self._show_table(rows, [0] * len(times), 0, np.empty(len(times)), _NOT_COUNTED)

    def snapshot(self) -> Fitted:
        with self._lock:
            return self._engine.snapshot()

    def _read_spelt(self, rows: Sequence[Row], context: Row | None) -> bool:
        """False if a cell needs a closer look."""
        try:
            text, own, wholes = self._speller.many(rows, context)
        except GbdtlrError:  # it is met again in a table, where its row is named
            return False
        return self._read_text(self._reading(own), text, wholes, len(rows))

    def _show_read(self, keys: Sequence[int], request: int, out: Doubles, gaps: Ints) -> None:
        """Show the reader's rows, whose keys are in `self._keys` too."""
        book, done, self.times = self.book, 0, self._traffic.time
        first, waiting = book.next, book.early and self._label(keys, self._labels)
        while (done := self._show(self._showing, done, request, out, gaps)) < len(out):
            self._make_room(self._reader.rows, done, len(out))
        if waiting:
            self._labels[: len(keys)] = self._engine.setup.unreported
        book.opened(keys, first)

    def _show_table(self, rows: Rows, keys: Sequence[int], request: int, out: Doubles, gaps: Ints) -> None:
        traffic, ids, first, done = self._traffic_of(rows), np.array(keys, np.uint64), self.book.next, 0
        self._label(keys, traffic.label)
        while (done := _show(self._boxed(rows, traffic, ids), done, request, out, gaps)) < rows.size:
            self._make_room(rows, done, rows.size)
        self.book.opened(keys, first)
        self.times = rows.time

    def _label(self, keys: Sequence[int], labels: Doubles) -> bool:
        """Fill in the labels of clicks that came early, and give whether any did."""
        early = self.book.early_labels(keys)
        for at, label in early.items():
            labels[at] = label
        return bool(early)

    def _read(self, given: Sequence[Row], context: Row | None, where: Callable[[int], str]) -> Rows:
        rows = self._speller.read(given, context, where)
        if (timeless := np.isnan(rows.time)).any():
            time = quoted(self._engine.model.schema.time)
            raise GbdtlrError(
                f"{where(int(timeless.argmax()))} has no time in {time}. A live model needs one."
            )
        return rows

    def _traffic_of(self, rows: Rows) -> Traffic:
        return self._engine.traffic(rows, np.empty((rows.size, len(self._engine.model.pairs)), np.float32))

    def _make_room(self, rows: Rows, start: int, stop: int) -> None:
        self.book.collect()
        self._engine.make_room(rows.bags.take(slice(start, stop)))
        self.book.bind(self._engine.state)
        self._bind()

    def _bind(self) -> None:
        self.clock = self._engine.state.clock
        self._fault = self.clock["fault"]
        self._showing = self._boxed(self._reader.rows, self._traffic, self._keys)
        self._show = bound(_show, self._showing, 0, 0, self._out, _NOT_COUNTED)

    def _boxed(self, rows: Rows, traffic: Traffic, keys: Keys) -> Box:
        engine = self._engine
        loop = engine.setup, engine.trees, engine.state, engine.room(rows, engine.trees)
        return boxed((loop, engine.model.scorer, traffic, keys))


@kernel
def _read_text(box: Any, text: bytes, wholes: Ints, rows: int) -> bool:
    """Fill in the reader's rows, and their times."""
    return _read_rows(box, text, wholes, rows)


@scanner
def _read_rows(box: Any, text: bytes, wholes: Ints, rows: int) -> bool:
    own, (reader, codec, cells, times) = contents(box)
    start = read_shared(reader, own, text, rows)
    put_wholes(reader, own, wholes)
    if read_rows(reader, own, text, start, rows, True) < 0:
        return False
    for row in range(rows):
        first = row * len(own.codecs)
        read_cells(codec, text, reader.starts[first : first + 2], 1, cells, reader.spare)
        times[row] = cells.numbers[0]
        if np.isnan(times[row]):
            return False
    return True


@kernel
def _show(box: Any, start: int, request: int, out: Doubles, gaps: Ints) -> int:
    """As `score_rows`, where a row is shown if it has a key."""
    return _show_rows(box, start, request, out, gaps)


@scanner
def _show_rows(box: Any, start: int, request: int, out: Doubles, gaps: Ints) -> int:
    (setup, trees, state, room), scorer, given, keys = contents(box)
    traffic = some(given, 0, len(out))
    if len(scorer.paired):
        fill_factors(scorer, traffic.keys, traffic.bags, traffic.factors)
    while start < len(out):
        place, shown, stop = state.clock[0].end, keys[start] != 0, start + 1
        while stop < min(len(out), start + len(room.margins)) and (keys[stop] != 0) == shown:
            stop += 1
        done = score_rows(setup, trees, state, traffic, room, start, shown, out[:stop])
        for row in range(start, done):
            impression = state.queue.impressions[place + row - start]
            impression.id, impression.request = keys[row], request
        if len(gaps):
            _count_unseen(setup.fields, state, place, done - start, gaps[: traffic.keys.shape[1]])
        if (start := done) < stop:
            return start
    count_missing(traffic.keys, traffic.numbers, traffic.bags, gaps)
    return start


@scanner
def _count_unseen(fields: Any, state: Any, first: int, rows: int, unseen: Ints) -> None:
    """Add to `unseen[categories]` the rows whose value has had no label yet."""
    for field in range(state.queue.indices.shape[1]):
        if fields[field].order == 1 and fields[field].sources[0] < len(unseen):
            for at in range(first, first + rows):
                unseen[fields[field].sources[0]] += (
                    state.weights.entries[state.queue.indices[at, field], ROWS] == 0
                )

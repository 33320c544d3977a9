"""Replaying a labelled log in time order, as production would have met it."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.times import ORDER
from gbdtlr.live.engine import Engine
from gbdtlr.logs.chunks import Chunk
from gbdtlr.logs.log import Log
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.question import Question
from gbdtlr.runtime.arrays import Doubles, Ints, Keys
from gbdtlr.runtime.durations import duration, spelt_duration
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.training.update import learn_rows

_SAMPLED = 64  # one row's time in so many, to cut the log by
_STRETCH_ROWS = 32_768
_MOST_PERIODS = 2000  # each costs a copy of the model
_EARLY = 0.01  # the share of the rows that may be a little out of order with those that the model has met


class Stretch(NamedTuple):
    """Rows in time order, and those of one time in the log's order."""

    rows: Rows
    numbers: Ints  # of the rows in the log, from 0
    groups: Keys

    def take(self, chosen: Any) -> "Stretch":
        return Stretch(self.rows.take(chosen), self.numbers[chosen], self.groups[chosen])


class Timeline:
    """A log, read once into sorted chunks."""

    def __init__(self, log: Log, reading: Reading, question: Question, executor: Executor) -> None:
        if not reading.schema.time:
            raise GbdtlrError(
                "A backtest replays rows in time order, but this model was trained without `--time`."
            )
        log.require(reading.schema.time)
        self.rows = 0
        self._chunks, times = list[tuple[Task[Stretch], Doubles]](), [np.zeros(0)]
        for read in ahead(executor, executor.read(reading.shares(log), _read, reading, question)):
            if len(own := executor.fetch(_times, read)):
                self._chunks.append((executor.keep(_numbered, read, self.rows), own[[0, -1]]))
                self.rows += len(own)
                times.append(own[::_SAMPLED].copy())
        if not self.rows:
            raise GbdtlrError("The log has no rows.")
        self.sample = np.sort(np.concatenate(times))
        self.span = self.sample[0], max(bounds[1] for _, bounds in self._chunks)

    def stretches(self) -> Iterator[Stretch]:
        edges = np.unique(self.sample[:: _STRETCH_ROWS // _SAMPLED])
        for low, high in zip(edges, [*edges[1:], np.inf], strict=True):
            chunks = (task.result() for task, (first, last) in self._chunks if first < high and last >= low)
            parts = [chunk.take(slice(*np.searchsorted(chunk.rows.time, [low, high]))) for chunk in chunks]
            rows, numbers, groups = zip(*parts, strict=True)
            yield _sorted(Stretch(Rows.join(rows), np.concatenate(numbers), np.concatenate(groups)))


def _read(chunk: Chunk, reading: Reading, question: Question) -> Stretch:
    rows = reading.rows(batch := reading.batch(chunk))
    batch.refuse(reading.schema.time or "", np.isnan(rows.time), "Every row needs a time.")
    return _sorted(Stretch(rows, np.arange(rows.size), question.groups(batch)))


def _sorted(stretch: Stretch) -> Stretch:
    times = stretch.rows.time
    return stretch.take(np.argsort(times, kind="stable")) if (times[1:] < times[:-1]).any() else stretch


def _times(stretch: Stretch) -> Doubles:
    return stretch.rows.time


def _numbered(stretch: Stretch, first: int) -> Stretch:
    return stretch._replace(numbers=stretch.numbers + first)


class Player(NamedTuple):
    play: Callable[[Rows], Doubles]  # scores each stretch in turn, and learns from it
    how: str
    notes: Callable[[], list[str]] = list  # once it has played


def player(model: Fitted, timeline: Timeline, every: object, executor: Executor) -> Player:
    dated = model.schema.time_format != ORDER
    if model.live:
        if every is not None:
            raise GbdtlrError(
                "`--every` is for a model that is updated now and then. A live one learns row by row."
            )
        engine = Engine(model)
        if (early := np.mean(timeline.sample < engine.now)) > _EARLY:
            raise GbdtlrError(
                f"About {early:.0%} of the log's rows are older than the newest that the model has met, so it would"
                " know their future. Backtest on a later log, or train on an earlier one."
            )
        delay = spelt_duration(model.live.pace.delay, dated=dated)
        return Player(
            engine.run, f"replayed row by row, with each label known {delay} later", lambda: _pauses(engine)
        )
    if every is None and not dated:
        raise GbdtlrError("The time column holds no dates, so pass `--every` with a number in its own units.")
    period = duration("1d" if every is None else every, "--every", dated=dated)
    if not timeline.span[1] - timeline.span[0] < _MOST_PERIODS * period:
        raise GbdtlrError(
            f"That would be over {_MOST_PERIODS:,} updates. Pass a longer `--every`, or train with `--live`."
        )
    how = f"replayed with an update every {spelt_duration(period, dated=dated)}"
    return Player(_Updater(model, period, executor).run, how)


def _pauses(engine: Engine) -> list[str]:
    rows = int(engine.state.clock["withheld"][0] - engine.stage.arrays["clock"]["withheld"][0])
    return [
        f"Learning was paused for {rows:,} rows, whose labels were far from the usual, as a broken feed's are."
    ] * bool(rows)


class _Updater:
    def __init__(self, model: Fitted, period: float, executor: Executor) -> None:
        self._model, self._period, self._executor = model, period, executor
        self._current, self._waiting = -np.inf, list[Rows]()

    def run(self, rows: Rows) -> Doubles:
        periods, starts = np.unique(rows.time // self._period, return_index=True)
        scores = []
        for period, start, stop in zip(periods, starts, [*starts[1:], rows.size], strict=True):
            if period > self._current and self._waiting:
                waiting, self._waiting = Rows.join(self._waiting), []
                if len(weighed := np.flatnonzero(waiting.weight)):
                    self._model = learn_rows(self._model, waiting.take(weighed), self._executor)
            self._current, part = period, rows.take(slice(start, stop))
            self._waiting.append(part)
            scores.append(self._model.score(part, self._executor.threads).predictions[:, 0])
        return np.concatenate(scores)

"""The `Executor` whose tasks are Dask futures.

Nothing is scattered: each result comes from a task that the scheduler can run again, so a dead worker
costs only time. A task goes to the worker that holds its first input, which keeps rows in place.
"""

import contextlib
import operator
import pickle
import uuid
import weakref
from collections import Counter, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

import dask.config
from dask.utils import funcname

from gbdtlr.cluster import worker
from gbdtlr.cluster.link import Link
from gbdtlr.cluster.worker import Call, Input
from gbdtlr.runtime.executor import LocalExecutor, Task, own_threads

T = TypeVar("T")

# Priorities. What is kept frees a larger input, and what is urgent holds up another worker or the client.
_AHEAD, _KEPT, _URGENT = range(3)
_TASKS_PER_THREAD = 4  # a share's chunks lie on one worker, so fewer would leave the others idle
_SHARES_PER_THREAD = 2
_CALLS_PER_TASK = 8  # their inputs are all in memory at once


class _Handle:
    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # inside an argument, it means nothing to a worker


@dataclass(eq=False)
class _Remote(_Handle, Generic[T]):
    link: Link
    future: Any
    home: str | None  # the worker that was asked to run it or, once it is `located`, one that had its result
    located: bool = False

    def result(self) -> T:
        return self.link.ask(self.future.result)


@dataclass(frozen=True, eq=False)
class _Part(_Handle, Generic[T]):
    """No task of its own: it is worked out inside the task that uses it, or beside its source."""

    executor: "ClusterExecutor"
    call: Call

    def result(self) -> T:
        return self.executor.fetch(self.call.function, *self.call.args)


@dataclass
class _Reader:
    """A share that is being read."""

    share: Any
    home: str
    running: _Remote[worker.Stretch] | None
    ready: deque[Task[Any]] = field(default_factory=deque)


class ClusterExecutor:
    def __init__(self, link: Link, threads: int | None = None) -> None:
        self._link, self._client = link, link.client
        self._started: weakref.WeakSet[_Remote[Any]] = weakref.WeakSet()
        self._asked, self.threads = threads, own_threads(threads)

    def __reduce__(self) -> tuple[Any, ...]:
        return LocalExecutor, (self._asked,)

    @property
    def width(self) -> int:
        return _TASKS_PER_THREAD * self._link.threads

    def close(self) -> None:
        """Free the workers, even while a traceback still refers to tasks."""
        for task in list(self._started):
            task.future.release()

    def submit(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return self._place(Call(function, args), _AHEAD)

    def submit_each(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[Task[T]]:
        """Neighbours on one worker share a task, since Dask spends as long on each as these take."""
        parts = [_Part[T](self, Call(function, args)) for args in calls]
        tasks: list[Task[T]] = list(parts)
        for home, places in self._by_home(parts).items():
            for start in range(0, len(places), _CALLS_PER_TASK):
                self._cut(tasks, places[start : start + _CALLS_PER_TASK], _AHEAD, home)
        return tasks

    def keep(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return self._place(Call(function, args), _KEPT)

    def part(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return _Part(self, Call(function, args))

    def now(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return self._place(Call(function, args), _URGENT)

    def now_each(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[Task[T]]:
        return [self.now(function, *args) for args in calls]

    def owned(self, task: Task[T]) -> Task[T]:
        return self.part(worker.copied, task)

    def wait(self, task: Task[Any]) -> None:
        for source in _sources(Call(id, (task,))):
            if source.future.status != "finished" and self._link.ask(source.future.exception):
                source.result()

    def fetch(self, function: Callable[..., T], *args: Any) -> T:
        """No priority interrupts a running task, so this goes to the worker outside its queue if it can."""
        call = Call(function, args)
        if not (sources := _sources(call)):
            return function(*args)
        for source in sources:
            self.wait(source)
        if len(homes := set(self._homes(sources))) == 1 and (home := homes.pop()):
            keys = [source.future.key for source in sources]
            request = worker.run_now, worker.versions(), _packed(call, sources), keys
            with contextlib.suppress(Exception):  # the task below recovers lost inputs, or fails for good
                return self._link.ask(lambda: self._client.run(*request, workers=[home]))[home]
        return self._place(call, _URGENT).result()

    def read(self, shares: Sequence[Any], function: Callable[..., T], *args: Any) -> Iterator[Task[T]]:
        """Several shares are read at once, each in stretches of a few chunks, since its length is not known."""
        common = self._start(Call(worker.gathered, args), _URGENT, None)  # each worker copies it once
        waiting, readers = deque(shares), deque[_Reader]()

        def start(before: _Remote[worker.Stretch] | None, share: Any, home: str) -> _Remote[worker.Stretch]:
            return self._start(Call(worker.read_stretch, (before, share, function, common)), _AHEAD, home)

        def advance(reader: _Reader) -> None:
            stretch, count = reader.running, self.fetch(len, reader.running)
            reader.ready.extend(self.part(operator.getitem, stretch, at) for at in range(count))
            reader.running = (
                start(stretch, reader.share, reader.home) if count == worker.STRETCH_CHUNKS else None
            )

        while waiting or readers:
            threads = self._link.workers()
            while waiting and len(readers) < _SHARES_PER_THREAD * sum(threads.values()):
                load = Counter(reader.home for reader in readers)
                share, home = waiting.popleft(), min(threads, key=lambda at: load[at] / threads[at])
                readers.append(_Reader(share, home, start(None, share, home)))
            first = readers[0]
            while first.ready or first.running:
                for (
                    reader
                ) in readers:  # a failed stretch waits its turn, so the first bad line is the one named
                    if reader.running and reader.running.future.status == "finished":
                        advance(reader)
                if first.ready:
                    yield first.ready.popleft()
                elif first.running:
                    advance(first)
            readers.popleft()

    def _homes(self, sources: list[_Remote[Any]]) -> list[str | None]:
        """Where each lies, or was asked to run. The scheduler is asked once, as Dask may have moved the task."""
        if done := [own for own in sources if not own.located and own.future.status == "finished"]:
            found = self._link.ask(lambda: self._client.who_has([own.future for own in done]))
            for own in done:
                if own.home not in (holders := found.get(own.future.key, ())):
                    own.home = min(holders, default=None)
                own.located = True
        return [own.home for own in sources]

    def _by_home(self, args: Sequence[Any]) -> dict[str | None, list[int]]:
        """The positions of the parts among some arguments."""
        firsts = {at: _sources(arg.call)[0] for at, arg in enumerate(args) if isinstance(arg, _Part)}
        found: dict[str | None, list[int]] = {}
        for at, home in zip(firsts, self._homes(list(firsts.values())), strict=True):
            found.setdefault(home, []).append(at)
        return found

    def _cut(self, args: list[Any], places: list[int], priority: int, home: str | None) -> None:
        """Work out these parts in one task, and put its results in their places."""
        cut = self._start(Call(worker.gathered, tuple(args[at] for at in places)), priority, home)
        for position, at in enumerate(places):
            args[at] = self.part(operator.getitem, cut, position)

    def _place(self, call: Call, priority: int) -> _Remote[Any]:
        """Start a call beside its first input. Parts that lie on several workers are cut where they lie."""
        if len(parts := self._by_home(call.args)) < 2:
            return self._start(call, priority, next(iter(self._homes(_sources(call)[:1])), None))
        args = list(call.args)
        for home, places in parts.items():
            self._cut(args, places, _URGENT, home)
        return self._start(Call(call.function, tuple(args)), priority, None)

    def _start(self, call: Call, priority: int, home: str | None) -> _Remote[Any]:
        self._link.check()
        sources = _sources(call)
        # Large arguments are in the task on purpose: scattered, they would die with their worker.
        with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
            future = self._client.submit(
                worker.run,
                worker.versions(),
                _packed(call, sources),
                *(source.future for source in sources),
                key=f"{funcname(call.function).strip('_')}-{uuid.uuid4().hex}",
                priority=priority,
                fifo_timeout="0 ms",
                workers=home,
                allow_other_workers=home is not None,
            )
        task: _Remote[Any] = _Remote(self._link, future, home)
        self._started.add(task)
        return task


def _sources(call: Call) -> list[_Remote[Any]]:
    """The tasks that a call depends on, in order, each once."""
    found: list[_Remote[Any]] = []
    for arg in call.args:
        found += _sources(arg.call) if isinstance(arg, _Part) else [arg] if isinstance(arg, _Remote) else []
    return list(dict.fromkeys(found))


def _packed(call: Call, sources: list[_Remote[Any]]) -> bytes:
    inputs = {source: Input(at) for at, source in enumerate(sources)}

    def plain(arg: Any) -> Any:
        if isinstance(arg, _Part):
            return Call(arg.call.function, tuple(map(plain, arg.call.args)))
        return inputs[arg] if isinstance(arg, _Remote) else arg

    return pickle.dumps(Call(call.function, tuple(map(plain, call.args))), 5)

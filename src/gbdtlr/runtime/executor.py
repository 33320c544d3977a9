"""Where the work on partitions runs. Stages know only `Executor`; this file also has the local one."""

import itertools
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, Protocol, Self, TypeVar

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.spill import Spill, Spilled
from gbdtlr.runtime.threads import THREAD_PREFIX, over_ranges, usable_cores

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_MEMORY_BUDGET = 192 << 20
_MOST_COMBINED = 64  # results, so that no one worker has to hold a whole log's


class Task(Protocol[T_co]):
    """A result that may lie elsewhere. Given as an argument to another task, it arrives as its value."""

    def result(self) -> T_co: ...


class Executor(Protocol):
    """Runs pure functions, which leave their arguments unchanged, so that lost work can be redone.

    On another machine an executor arrives as that machine's threads, and a task inside an argument as None.
    """

    threads: int  # for work that stays in this process

    @property
    def width(self) -> int:
        """How many tasks to keep under way."""

    def submit(self, function: Callable[..., T], *args: Any) -> Task[T]:
        """Start a task whose result is soon used."""

    def submit_each(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[Task[T]]:
        """Start many short tasks, for use as arguments. Each call begins with a task."""

    def keep(self, function: Callable[..., T], *args: Any) -> Task[T]:
        """Start a task whose result is held for a later pass, on disk if need be."""

    def part(self, function: Callable[..., T], *args: Any) -> Task[T]:
        """A cheap extract of another task's result, for use as an argument."""

    def now(self, function: Callable[..., T], *args: Any) -> Task[T]:
        """Start a task that others wait for, ahead of those that are queued."""

    def now_each(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[Task[T]]:
        """Start several such tasks, side by side."""

    def owned(self, task: Task[T]) -> Task[T]:
        """A result as an argument that its one user may change."""

    def wait(self, task: Task[Any]) -> None:
        """Return once a task is done, leaving its result where it is."""

    def fetch(self, function: Callable[..., T], *args: Any) -> T:
        """Run a task ahead of those that wait, and return its result."""

    def read(self, shares: Sequence[Any], function: Callable[..., T], *args: Any) -> Iterator[Task[T]]:
        """Start `function(chunk, *args)` on each chunk of a log's shares, in order, as they are asked for."""


def own_threads(threads: int | None) -> int:
    """The threads that this process uses when asked for that many."""
    if threads is not None and threads < 0:
        raise GbdtlrError(f"`--threads` takes a number from 1 up, not {threads}.")
    return min(threads or usable_cores(), usable_cores())


def ahead(executor: Executor, tasks: Iterable[T]) -> Iterator[T]:
    """Draw on an iterator that starts tasks, far enough ahead to keep the executor busy."""
    started: deque[T] = deque()
    for task in tasks:
        started.append(task)
        if len(started) > executor.width:
            yield started.popleft()
    while started:
        yield started.popleft()


def results(executor: Executor, tasks: Iterable[Task[T]]) -> Iterator[T]:
    """The tasks' results in order, with a bounded number under way."""
    return (task.result() for task in ahead(executor, tasks))


def combined(executor: Executor, combine: Callable[..., T], tasks: list[Task[T]]) -> Task[T]:
    """`combine(*results)`, by way of neighbours' combinations where there are many."""
    while len(tasks) > _MOST_COMBINED:
        starts = range(0, len(tasks), _MOST_COMBINED)
        tasks = [executor.submit(combine, *tasks[at : at + _MOST_COMBINED]) for at in starts]
    return executor.now(combine, *tasks)


class _Local(Generic[T]):
    def __init__(self, get: Callable[[], Any]) -> None:
        self._get = get

    def result(self) -> T:
        value = self._get()
        return value.load() if isinstance(value, Spilled) else value


class LocalExecutor:
    """Threads of this process. Leaving its `with` block removes its temporary files."""

    def __init__(self, threads: int | None = None, memory: int = _MEMORY_BUDGET) -> None:
        self.threads = self.width = own_threads(threads)
        self._pool = ThreadPoolExecutor(self.threads, THREAD_PREFIX)
        self._spill = Spill(memory)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        try:
            self._pool.shutdown(cancel_futures=True)
        finally:
            self._spill.close()

    def submit(self, function: Callable[..., T], *args: Any) -> Task[T]:
        if self.threads > 1:  # tasks start in order, so one never waits on another that has not begun
            return _Local(self._pool.submit(self.fetch, function, *args).result)
        done: Future[T] = Future()
        try:
            done.set_result(self.fetch(function, *args))
        except Exception as fault:
            done.set_exception(fault)
        return _Local(done.result)

    def submit_each(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[Task[T]]:
        return [self.submit(function, *args) for args in calls]

    def keep(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return self.submit(lambda *values: self._spill.hold(function(*values)), *args)

    def part(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return _Local(lambda: self.fetch(function, *args))

    def now(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return self.now_each(function, [args])[0]

    def now_each(self, function: Callable[..., T], calls: Sequence[tuple[Any, ...]]) -> list[Task[T]]:
        done: dict[int, T] = {}
        over_ranges(
            lambda at, _: done.update({at: self.fetch(function, *calls[at])}), len(calls), 1, self.threads
        )
        return [_Local(itertools.repeat(done[at]).__next__) for at in range(len(calls))]

    def owned(self, task: Task[T]) -> Task[T]:
        return task  # nothing is ever redone here

    def wait(self, task: Task[Any]) -> None:
        task.result()

    def fetch(self, function: Callable[..., T], *args: Any) -> T:
        return function(*(arg.result() if isinstance(arg, _Local) else arg for arg in args))

    def read(self, shares: Sequence[Any], function: Callable[..., T], *args: Any) -> Iterator[Task[T]]:
        return (self.submit(function, chunk, *args) for share in shares for chunk in share.chunks())

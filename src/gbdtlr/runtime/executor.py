"""Where the work on partitions runs. Stages know only `Executor`; this file also has the local one."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any, Generic, Protocol, Self, TypeVar

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.runtime.spill import Spill, Spilled
from gbdtlr.runtime.threads import THREAD_PREFIX, usable_cores

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)

_MEMORY_BUDGET = 192 << 20


class Task(Protocol[T_co]):
    """A result that may lie elsewhere. Given as an argument to another task, it arrives as its value."""

    def result(self) -> T_co: ...


class Executor(Protocol):
    """Runs pure functions, which leave their arguments unchanged, so that lost work can be redone."""

    threads: int  # for work that stays in this process

    @property
    def width(self) -> int:
        """How many tasks to keep under way."""

    def submit(self, function: Callable[..., T], *args: Any) -> Task[T]:
        """Start a task whose result is soon used."""

    def keep(self, function: Callable[..., T], *args: Any) -> Task[T]:
        """Start a task whose result is held for a later pass, on disk if need be."""

    def part(self, function: Callable[..., T], *args: Any) -> Task[T]:
        """A cheap extract of another task's result, for use as an argument."""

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

    def keep(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return self.submit(lambda *values: self._spill.hold(function(*values)), *args)

    def part(self, function: Callable[..., T], *args: Any) -> Task[T]:
        return _Local(lambda: self.fetch(function, *args))

    def fetch(self, function: Callable[..., T], *args: Any) -> T:
        return function(*(arg.result() if isinstance(arg, _Local) else arg for arg in args))

    def read(self, shares: Sequence[Any], function: Callable[..., T], *args: Any) -> Iterator[Task[T]]:
        return (self.submit(function, chunk, *args) for share in shares for chunk in share.chunks())

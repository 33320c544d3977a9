"""The connection to a scheduler. Every wait goes through it, so that none outlasts the cluster."""

import asyncio
import concurrent.futures
import contextlib
import inspect
import time
from collections.abc import Awaitable, Callable, Iterator
from typing import Any, NoReturn

import dask.config
from dask.utils import parse_timedelta
from distributed import Client, KilledWorker
from distributed.comm.core import CommClosedError

from gbdtlr.cluster import worker
from gbdtlr.runtime.errors import GbdtlrError, quoted

PATIENCE = 10.0  # seconds to wait for a scheduler to accept, or for a cluster without workers to get one
_SILENCE = 6  # times as long for a silent scheduler or a paused worker, which may only be busy
_QUEUEING = 60  # times as long for workers that a cluster manager has asked for, which may stand in a queue
_POLL = 0.5
# Since Dask 2025.4, a scheduler lists only five workers unless it is asked for all.
_ALL_WORKERS = {"n_workers": -1} if "n_workers" in inspect.signature(Client.scheduler_info).parameters else {}


class Link:
    def __init__(self, client: Any) -> None:
        self.client = client
        self.threads = 1  # of all the workers, when they were last counted
        self._name = quoted(client.scheduler.address, 300)
        self._fault: str | None = None  # kept, so that cleaning up does not wait all over again

    def ask(self, request: Callable[[], Awaitable[Any]]) -> Any:
        """The answer to a request, made on the client's event loop, where its methods are awaitable."""
        self.check()
        answer = asyncio.run_coroutine_threadsafe(self._watched(request), self.client.loop.asyncio_loop)
        try:
            while not concurrent.futures.wait([answer], _POLL).done:
                self.check()
            return answer.result()
        except KilledWorker as fault:
            raise GbdtlrError(
                f"Several workers died in turn while running {quoted(fault.task)}. See their logs;"
                " the usual cause is too low a --memory-limit."
            ) from fault
        except (concurrent.futures.CancelledError, CommClosedError) as fault:
            self.check()
            raise GbdtlrError(self._lost()) from fault
        finally:
            answer.cancel()

    def check(self) -> None:
        if self._fault or self.client.status != "running":
            raise GbdtlrError(self._fault or self._lost())

    def workers(self) -> dict[str, int]:
        """Each worker's threads, once there is a worker."""
        while not (threads := self.ask(self.client.nthreads)):
            self.ask(self.client.submit(int, pure=False).result)  # an adaptive cluster grows only for a task
        self.threads = sum(threads.values())
        return threads

    def check_versions(self) -> None:
        async def on_workers(*call: Any) -> None:
            # An adaptive cluster retires a worker that has no task, even now. Each task checks again.
            with contextlib.suppress(OSError):
                await self.client.run(*call)

        for call in (self.client.run_on_scheduler, on_workers):
            try:
                self.ask(lambda: call(worker.check, worker.versions()))  # noqa: B023 (used at once)
            except GbdtlrError:
                raise
            except Exception as fault:  # Dask gives no narrower type for a function that does not unpickle
                raise GbdtlrError(
                    f"The cluster at {self._name} cannot load gbdtlr ({quoted(fault, 200)})."
                    " Install the same version on the scheduler and on each worker."
                ) from fault

    async def _watched(self, request: Callable[[], Awaitable[Any]]) -> Any:
        answer = asyncio.ensure_future(request())
        staffed = unpaused = time.monotonic()
        try:
            while not (await asyncio.wait([answer], timeout=_POLL))[0]:
                try:
                    found = await asyncio.wait_for(
                        self.client.scheduler.identity(**_ALL_WORKERS), _SILENCE * PATIENCE
                    )
                except OSError:  # which a timeout is too
                    self._fail(self._lost())
                states, now = {one["status"] for one in found["workers"].values()}, time.monotonic()
                staffed, unpaused = now if states else staffed, unpaused if "paused" in states else now
                self.threads = sum(one["nthreads"] for one in found["workers"].values()) or 1
                if now - staffed > (patience := self._patience_for_workers()):
                    self._fail(
                        f"The scheduler at {self._name} has had no workers for {patience:g} s. Start some with"
                        " `dask worker ADDRESS`, or wait longer with DASK_GBDTLR__WORKER_TIMEOUT=10m."
                    )
                if now - unpaused > _SILENCE * PATIENCE:  # Dask would wait for memory that never comes free
                    self._fail(
                        f"Workers at {self._name} have been paused for lack of memory for {now - unpaused:.0f} s."
                        " Raise their --memory-limit."
                    )
            return answer.result()
        finally:
            answer.cancel()

    def _patience_for_workers(self) -> float:
        usual = PATIENCE * (_QUEUEING if getattr(self.client.cluster, "plan", None) else 1)
        return parse_timedelta(dask.config.get("gbdtlr.worker-timeout", usual))

    def _fail(self, message: str) -> NoReturn:
        self._fault = message
        raise GbdtlrError(message)

    def _lost(self) -> str:
        return (
            f"Lost the scheduler at {self._name}: it stopped, restarted or cancelled the work. See its log."
        )


@contextlib.contextmanager
def connected(cluster: object) -> Iterator[Link]:
    """A link to a cluster that has workers and the right versions. A caller's own client is left open."""
    with contextlib.ExitStack() as stack:
        if isinstance(cluster, str) and cluster:
            try:
                cluster = Client(cluster, timeout=PATIENCE, set_as_default=False)
            except (OSError, ValueError, ImportError) as fault:
                raise GbdtlrError(
                    f"Cannot connect to a Dask scheduler at {quoted(cluster, 300)}: {quoted(fault, 200)}."
                    " Give the address that `dask scheduler` prints, such as tcp://10.0.0.5:8786."
                ) from fault
            stack.callback(_close, cluster)
        if not isinstance(cluster, Client) or cluster.asynchronous or cluster.status != "running":
            raise GbdtlrError(
                f"A cluster is a scheduler's address or an open, blocking Dask client, not {quoted(cluster)}."
            )
        link = Link(cluster)
        link.workers()
        link.check_versions()
        yield link


def _close(client: Any) -> None:
    with contextlib.suppress(OSError):  # a lost scheduler must not hide the error that reports it
        client.close(timeout=2)

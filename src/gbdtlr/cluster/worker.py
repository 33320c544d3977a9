"""The code that Dask calls on a worker.

A call travels as bytes, so Dask neither searches its arguments for futures nor rebuilds them on the
scheduler, which would open their file systems there.
"""

import asyncio
import contextlib
import functools
import itertools
import math
import pickle
import socket
import sys
from collections.abc import Callable, Iterator
from importlib.metadata import version
from typing import Any, NamedTuple

import numpy as np
from dask.sizeof import sizeof
from distributed import get_worker
from distributed.compatibility import PeriodicCallback

from gbdtlr.runtime.allocator import give_memory_back, reuse_memory
from gbdtlr.runtime.errors import GbdtlrError, quoted

_CROWDED, _TRIM_MILLISECONDS = 0.6, 200  # of the memory limit: Dask spills at 0.7, and pauses at 0.8
STRETCH_CHUNKS = 6  # more than a share has, unless its file cannot be split


class Input(NamedTuple):
    """Stands for the result of one of the tasks that a call depends on."""

    position: int


class Call(NamedTuple):
    function: Callable[..., Any]
    args: tuple[Any, ...]  # values, inputs and further calls

    def on(self, inputs: tuple[Any, ...]) -> Any:
        def value(arg: Any) -> Any:
            if isinstance(arg, Input):
                return inputs[arg.position]
            return arg.on(inputs) if isinstance(arg, Call) else arg

        return self.function(*map(value, self.args))


@functools.cache
def versions() -> dict[str, str]:
    """What must be the same everywhere, for values to unpickle and for results to be equal."""
    python = "{}.{}".format(*sys.version_info)
    return {"Python": python} | {
        n: version(n) for n in ("gbdtlr", "numpy", "pyarrow", "numba", "distributed")
    }


def check(expected: dict[str, str]) -> None:
    for name, wanted in expected.items():
        if (found := versions().get(name)) != wanted:
            raise GbdtlrError(
                f"The cluster has {name} {found} on {socket.gethostname()}, but this client has {wanted}."
                " Install the same versions everywhere."
            )


@functools.cache
def _manage_memory(worker: Any) -> None:
    """Freed memory is kept for reuse until room runs short. Dask would count it, and pause the worker for good."""

    def trim() -> None:
        if worker.monitor.get_process_memory() > _CROWDED * (worker.memory_manager.memory_limit or math.inf):
            give_memory_back()

    reuse_memory()
    worker.periodic_callbacks["gbdtlr-trim"] = callback = PeriodicCallback(trim, _TRIM_MILLISECONDS)
    worker.loop.add_callback(callback.start)


def run(expected: dict[str, str], call: bytes, *inputs: Any) -> Any:
    check(expected)  # a worker may have joined since the client connected
    with contextlib.suppress(ValueError):  # outside a task, there is no worker to be had
        _manage_memory(get_worker())
    try:
        return pickle.loads(call).on(inputs)
    except GbdtlrError as fault:
        if not isinstance(cause := fault.__cause__, FileNotFoundError | PermissionError):
            raise
        raise GbdtlrError(
            f"{fault.text} A worker on {socket.gethostname()} cannot reach {quoted(cause.filename or 'it', 300)}."
            " Use storage that all the workers share, at the same path, or a URI such as s3://."
        ) from None


async def run_now(expected: dict[str, str], call: bytes, keys: list[str], dask_worker: Any) -> Any:
    """Run beside the worker's current task, on results that it holds."""
    return await asyncio.to_thread(run, expected, call, *(dask_worker.data[key] for key in keys))


def copied(value: Any) -> Any:
    """A copy that shares only the arrays that cannot be written to."""
    buffers: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(value, 5, buffer_callback=buffers.append)
    views = (buffer.raw() for buffer in buffers)
    return pickle.loads(skeleton, buffers=[view if view.readonly else np.array(view) for view in views])


def gathered(*values: Any) -> tuple[Any, ...]:
    return values


class Stretch:
    """The results of a few consecutive chunks of a share, and the open reader if chunks may remain."""

    def __init__(self, values: list[Any], stop: int, rest: Iterator[Any] | None = None) -> None:
        self.values, self.stop, self.rest = values, stop, rest

    def __reduce__(self) -> tuple[Any, ...]:
        return Stretch, (self.values, self.stop)

    def __sizeof__(self) -> int:
        return sizeof(self.values)  # Dask places and spills results by their size

    def __len__(self) -> int:
        return len(self.values)

    def __getitem__(self, at: int) -> Any:
        return self.values[at]


def read_stretch(
    before: Stretch | None, share: Any, function: Callable[..., Any], args: tuple[Any, ...]
) -> Stretch:
    """The stretch after `before`. Its reader is taken over if it is here; else the share is opened again."""
    start, chunks = 0, None
    if before is not None:
        start, chunks, before.rest = before.stop, before.rest, None
    chunks = chunks or itertools.islice(share.chunks(), start, None)
    values = [function(chunk, *args) for chunk in itertools.islice(chunks, STRETCH_CHUNKS)]
    return Stretch(values, start + len(values), chunks if len(values) == STRETCH_CHUNKS else None)

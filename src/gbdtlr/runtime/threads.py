"""One shared thread pool for kernels, sized by the CPU quota."""

import functools
import math
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_QUOTA_FILES = (("cpu.max",), ("cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"))
THREAD_PREFIX = "gbdtlr"


@functools.cache
def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """The cores that this process may use: its affinity, capped by a container's CPU quota."""
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    for names in _QUOTA_FILES:
        try:
            quota, period = map(int, " ".join((cgroup / name).read_text() for name in names).split())
        except (OSError, ValueError):
            continue
        if quota > 0:
            return min(cores, math.ceil(quota / period))
    return cores


@functools.cache
def pool(threads: int) -> ThreadPoolExecutor:
    """The process's pool of that many threads."""
    return ThreadPoolExecutor(threads, thread_name_prefix=THREAD_PREFIX)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=pool.cache_clear)  # a child inherits a pool but not its threads


def over_ranges(work: Callable[[int, int], object], rows: int, step: int, threads: int | None = None) -> None:
    """Call `work(start, stop)` on each range of `step` rows.

    The bounds never depend on the thread count. A single range runs inline, and so does a call
    from a pool thread, which would otherwise wait on itself.
    """
    starts = range(0, rows, step)
    stops = [min(start + step, rows) for start in starts]
    threads = threads or usable_cores()
    inline = rows <= step or threads == 1 or threading.current_thread().name.startswith(THREAD_PREFIX)
    list((map if inline else pool(threads).map)(work, starts, stops))

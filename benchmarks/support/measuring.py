"""Printing and timing that the benchmarks share."""

import os
import subprocess
import sys
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import NamedTuple


def row(*cells):
    print("| " + " | ".join(map(str, cells)) + " |", flush=True)


def heading(*cells):
    """Start a Markdown table whose columns after the first are numbers."""
    print()
    row(*cells)
    print("|---|" + "--:|" * (len(cells) - 1))


def timed(function, *args, **kwargs):
    """The function's result, and the seconds that it took."""
    started = time.perf_counter()
    return function(*args, **kwargs), time.perf_counter() - started


class Run(NamedTuple):
    output: str
    seconds: float
    peak_gb: float


def run(*command, env=None):
    """Run a command to its end, and measure it."""
    started = time.perf_counter()
    with subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, text=True, env=env) as process:
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
    if process.returncode:
        raise SystemExit(f"{command} failed with status {process.returncode}")
    return Run(output, time.perf_counter() - started, usage.ru_maxrss * 1024 / 1e9)


def gbdtlr(*arguments, env=None):
    return run(Path(sys.executable).with_name("gbdtlr"), *arguments, env=env)


def flags(options):
    return [part for name, value in options.items() for part in (f"--{name}", value)]


def apart(function, *args):
    """Call a function in another process. A command's peak memory starts from that of the one that ran it."""
    with ProcessPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()

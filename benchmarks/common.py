"""Printing and timing that the benchmarks share."""

import time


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

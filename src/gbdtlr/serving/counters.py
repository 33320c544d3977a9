"""Prometheus metrics over several processes.

Each process counts in mapped files of its own, without locks, and a scrape adds up all the files.
They outlast a worker, so no total falls. (prometheus_client's own multiprocess counters would take a
lock for every column of every request.)
"""

import mmap
import secrets
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, product
from pathlib import Path

import msgspec
import numpy as np
from prometheus_client import generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.atomic import replacing

CONTENT_TYPE = b"text/plain; version=0.0.4; charset=utf-8"
_SCORING = ("predict", "infer")
_ENDPOINTS = (*_SCORING, "other")
_CODES = (200, 400, 404, 405, 413, 500)
_OUTCOMES = ("swapped", "refused")
_BOUNDS = (25e-6, 50e-6, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)

Key = tuple[str | int, ...]


def _create(folder: Path, kind: str, keys: Sequence[Key]) -> memoryview:
    """A new file of counters: a line of JSON that names them, then their 64-bit values."""
    head = msgspec.json.encode(keys)
    head += b" " * (7 - len(head) % 8) + b"\n"
    path = folder / f"{secrets.token_hex(8)}.{kind}.counts"
    with replacing(path) as stream:
        stream.write(head + bytes(8 * len(keys)))
    with path.open("r+b") as stream:
        return memoryview(mmap.mmap(stream.fileno(), 0))[len(head) :].cast("q")


def _read(path: Path) -> dict[Key, int]:
    with path.open("rb") as stream:
        keys = msgspec.json.decode(stream.readline(), type=list[Key])
        return dict(zip(keys, np.memmap(path, np.int64, "r", stream.tell()).tolist(), strict=True))


def started_workers(folder: Path) -> int:
    return len(list(folder.glob("*.requests.counts")))


class SwapCounts:
    def __init__(self, folder: Path) -> None:
        self._values = _create(folder, "swaps", [("swaps", outcome) for outcome in _OUTCOMES])

    def add(self, outcome: str) -> None:
        self._values[_OUTCOMES.index(outcome)] += 1


class RequestCounts:
    def __init__(self, folder: Path) -> None:
        keys: list[Key] = []
        self._places = {}
        for endpoint in _ENDPOINTS:
            first = len(keys)
            keys += [("bucket", endpoint, at) for at in range(len(_BOUNDS) + 1)]
            keys.append(("nanoseconds", endpoint))
            for code in _CODES:
                self._places[endpoint, code] = len(keys), first, first + len(_BOUNDS) + 1
                keys.append(("requests", endpoint, code))
        self._values = _create(folder, "requests", keys)

    def add(self, endpoint: str, code: int, nanoseconds: int) -> None:
        values, (count, buckets, total) = self._values, self._places[endpoint, code]
        values[count] += 1
        values[buckets + bisect_left(_BOUNDS, nanoseconds * 1e-9)] += 1
        values[total] += nanoseconds


class RowCounts:
    def __init__(self, folder: Path, categories: Sequence[str]) -> None:
        self._values = _create(folder, "rows", [("rows",), *(("unseen", name) for name in categories)])
        self.unseen: Ints = np.frombuffer(self._values, np.int64)[1:]  # the kernel adds to these itself

    def add(self, rows: int) -> None:
        self._values[0] += rows


class Scrape(Collector):
    """The totals of all processes, and the model of the worker that answers."""

    def __init__(self, folder: Path, name: str, version: str) -> None:
        self._model = [name, version]
        self._totals: Counter[Key] = Counter()
        self._rows: Counter[str] = Counter()  # by column, as a swap can change the columns
        for counts in map(_read, folder.glob("*.counts")):
            self._totals.update(counts)
            self._rows.update({str(key[1]): counts["rows",] for key in counts if key[0] == "unseen"})

    def text(self) -> bytes:
        return generate_latest(self)

    def collect(self) -> Iterator[Metric]:
        totals = self._totals
        requests = CounterMetricFamily("gbdtlr_requests", "Requests answered.", labels=["endpoint", "code"])
        for endpoint, code in product(_ENDPOINTS, _CODES):
            requests.add_metric([endpoint, str(code)], totals["requests", endpoint, code])
        latency = HistogramMetricFamily(
            "gbdtlr_request_duration_seconds", "Time to decode, score and encode.", labels=["endpoint"]
        )
        for endpoint in _SCORING:
            below = accumulate(totals["bucket", endpoint, at] for at in range(len(_BOUNDS) + 1))
            buckets = list(zip([*map(str, _BOUNDS), "+Inf"], below, strict=True))
            latency.add_metric([endpoint], buckets, totals["nanoseconds", endpoint] * 1e-9)
        rows = CounterMetricFamily("gbdtlr_rows", "Rows scored.", value=totals["rows",])
        unseen = CounterMetricFamily(
            "gbdtlr_unseen_values", "Values that the model did not know.", labels=["column"]
        )
        share = GaugeMetricFamily("gbdtlr_unseen_share", "Their share, since the start.", labels=["column"])
        for column, scored in self._rows.items():
            unseen.add_metric([column], totals["unseen", column])
            share.add_metric([column], totals["unseen", column] / max(scored, 1))
        model = GaugeMetricFamily("gbdtlr_model_info", "The model being served.", labels=["name", "version"])
        model.add_metric(self._model, 1)
        swaps = CounterMetricFamily("gbdtlr_model_changes", "Changes of the model file.", labels=["outcome"])
        for outcome in _OUTCOMES:
            swaps.add_metric([outcome], totals["swaps", outcome])
        yield from (requests, latency, rows, unseen, share, model, swaps)

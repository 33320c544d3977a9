"""Prometheus metrics over several processes.

Each process counts in mapped files of its own, without locks, and a scrape adds up all the files.
They outlast a worker, so no total falls. prometheus_client names and writes the metrics, but its own
multiprocess counters do not serve: a kernel cannot add to them, and their sparse files crash a process on a full disk.
"""

import mmap
import secrets
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import accumulate, product
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.atomic import replacing
from gbdtlr.runtime.box import boxed
from gbdtlr.runtime.jit import bound, kernel

_TIMED = ("predict", "infer", "clicks")
_ENDPOINTS = (*_TIMED, "other")
_CODES = (200, 400, 404, 405, 413, 415, 500, 503)
_OUTCOMES = ("swapped", "refused")
_BOUNDS = (25e-6, 50e-6, 1e-4, 2.5e-4, 5e-4, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 1.0)
_STEPS = [float(f"{digit}e{power}") for power in range(-4, 7) for digit in (1, 2, 5)]
_SCORES = {
    "classification": [*_STEPS[:11], *(tenths / 10 for tenths in range(3, 10))],
    "regression": [*(-step for step in _STEPS[:8:-3]), 0.0, *_STEPS[6:]],
}
_SCORE_SUM = ("score sum",)  # the one counter that holds a float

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


def _read(path: Path) -> dict[Key, Any]:
    with path.open("rb") as stream:
        keys = msgspec.json.decode(stream.readline(), type=list[Key])
        values = np.fromfile(stream, np.int64)
    floats = {_SCORE_SUM: values.view(float)[-1]} if _SCORE_SUM in keys else {}
    return dict(zip(keys, values.tolist(), strict=True)) | floats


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
    def __init__(self, folder: Path, schema: Schema) -> None:
        def missing(codecs: list[Codec], counted: Callable[[Codec], object]) -> list[Key]:
            return [("missing" if counted(codec) else "unused", codec.name) for codec in codecs]

        gaps = [
            *(("unseen", codec.name) for codec in schema.categories),
            *missing(schema.categories, lambda codec: not codec.bag and not codec.number and not codec.link),
            *missing(schema.numbers, lambda codec: not codec.link),
            *missing(schema.bags, lambda _: True),
        ]
        bounds = np.array(_SCORES[schema.task])
        keys = [("rows",), *gaps, *(("score", at) for at in range(len(bounds) + 1)), _SCORE_SUM]
        values = np.frombuffer(_create(folder, "rows", keys), np.int64)
        self.gaps: Ints = values[1 : 1 + len(gaps)]  # as `scoring.score` adds to them
        self._box = boxed((values[:1], bounds, values[1 + len(gaps) : -1], values[-1:].view(float)))
        self._count = bound(_count_scores, self._box, np.empty(0))

    def add(self, scores: Doubles) -> None:
        """They must lie side by side in memory."""
        self._count(self._box, scores)


@kernel
def _count_scores(box: Any, scores: Doubles) -> None:
    rows, bounds, buckets, total = box.value
    rows[0] += len(scores)
    for score in scores:
        at = 0
        while at < len(bounds) and score > bounds[at]:
            at += 1
        buckets[at] += 1
        total[0] += score


class Scrape(Collector):
    """The totals of all processes, and the model of the worker that answers."""

    def __init__(self, folder: Path, name: str, version: str, task: str) -> None:
        self._model, self._scores = [name, version], _SCORES[task]
        self._totals: Counter[Key] = Counter()
        self._rows: Counter[str] = Counter()  # by column, as a swap can change the columns
        for counts in map(_read, folder.glob("*.counts")):
            self._totals.update(counts)
            self._rows.update({str(key[1]): counts["rows",] for key in counts if key[0] == "unseen"})

    def _buckets(self, bounds: Sequence[float], *key: str) -> list[tuple[str, float]]:
        below = accumulate(self._totals[*key, at] for at in range(len(bounds) + 1))
        return list(zip([*map(str, bounds), "+Inf"], below, strict=True))

    def collect(self) -> Iterator[Metric]:
        totals = self._totals
        requests = CounterMetricFamily("gbdtlr_requests", "Requests answered.", labels=["endpoint", "code"])
        for endpoint, code in product(_ENDPOINTS, _CODES):
            requests.add_metric([endpoint, str(code)], totals["requests", endpoint, code])
        latency = HistogramMetricFamily(
            "gbdtlr_request_duration_seconds", "Time to decode, score and encode.", labels=["endpoint"]
        )
        for endpoint in _TIMED:
            latency.add_metric(
                [endpoint], self._buckets(_BOUNDS, "bucket", endpoint), totals["nanoseconds", endpoint] * 1e-9
            )
        scores = HistogramMetricFamily(
            "gbdtlr_scores", "The scores given.", self._buckets(self._scores, "score"), totals[_SCORE_SUM]
        )
        missing = CounterMetricFamily("gbdtlr_missing_values", "Values that were missing.", labels=["column"])
        for key in (key for key in totals if key[0] == "missing"):
            missing.add_metric([str(key[1])], totals[key])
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
        yield from (requests, latency, rows, scores, missing, unseen, share, model, swaps)

"""One worker: an ASGI application that routes requests and follows the published model."""

import functools
import logging
import multiprocessing
import re
import shutil
import signal
import threading
import time
import traceback
from collections.abc import Awaitable, Callable
from pathlib import Path
from typing import Any

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.exposition import choose_encoder

from gbdtlr.columns.schema import Schema
from gbdtlr.model.fitted import Fitted
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving import counters, inference, openapi, snapshots
from gbdtlr.serving.learning.folder import Settings
from gbdtlr.serving.learning.learner import Learner
from gbdtlr.serving.learning.metrics import LearningMetrics
from gbdtlr.serving.predict import clicks, predict
from gbdtlr.serving.served import JSON, MAX_BODY_BYTES, Headers, Refusal, Reply, Served, encode, inflated

_MODEL_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer)?")
_ENDPOINTS = {"/predict": "predict", "/clicks": "clicks"}
_RETRY_SECONDS = 60  # after the learner has failed to take up a model
_FIXED: dict[str, dict[str, Any]] = {
    "/v2": inference.SERVER,
    "/v2/health/live": {"live": True},
    "/v2/health/ready": {"live": True, "ready": True},  # a worker listens only once its model is warm
}
_log = logging.getLogger("gbdtlr")

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]


class App:
    """Scores on the event loop: a hand-off to a thread would cost more than the scoring."""

    def __init__(self, folder: Path, name: str, learning: Settings | None) -> None:
        self._folder, self._name, self._closing = folder, name, threading.Event()
        self._row_counts: dict[Schema, counters.RowCounts] = {}
        version, model = self._open_current()
        self._learner = Learner(learning, version, model) if learning else None
        self._lock = self._learner.lock if self._learner else threading.Lock()
        self._served, self._requests = self._serving(version, model), counters.RequestCounts(folder)
        self._follower = threading.Thread(target=self._follow, daemon=True)
        self._follower.start()

    def close(self) -> None:
        self._closing.set()
        self._follower.join()
        if self._learner:
            self._learner.close()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        path, status, body = scope["path"], 200, await read_body(receive)
        if body is None:
            return
        started = time.perf_counter_ns()
        endpoint = _ENDPOINTS.get(path) or ("infer" if path.endswith("/infer") else "other")
        try:
            with self._lock:
                headers, text = self._answer(scope, path, body)
        except GbdtlrError as fault:
            status, more = (fault.status, fault.headers) if isinstance(fault, Refusal) else (400, ())
            headers, text = [JSON, *more], encode({"error": str(fault)})
        except Exception as fault:  # its message may quote the request, so only its place is logged
            _log.error("%s at\n%s", type(fault).__name__, "".join(traceback.format_tb(fault.__traceback__)))
            status, headers, text = 500, [JSON], encode({"error": "The server failed. See its log."})
        self._requests.add(endpoint, status, time.perf_counter_ns() - started)
        await reply(send, status, headers, text)

    def _answer(self, scope: Message, path: str, body: bytes) -> Reply:
        served = self._served
        if body[:1] != b"{" and 0 < len(body) <= MAX_BODY_BYTES:  # which spares most requests the search
            body = inflated(body, scope["headers"])
        if len(body) > MAX_BODY_BYTES:
            raise Refusal(413, f"The body is past the limit of {MAX_BODY_BYTES >> 20} MiB.")
        if path == "/predict":
            _allow(scope, "POST")
            return predict(served, body)
        if path == "/clicks":
            _allow(scope, "POST")
            return clicks(served, body)
        if found := _MODEL_PATH.fullmatch(path):
            name, version, action = found.groups()
            if name != served.name or version not in (None, served.version):
                raise Refusal(404, f"The only model here is {quoted(served.name)}, version {served.version}.")
            if action == "/infer":
                _allow(scope, "POST")
                return inference.infer(served, body, scope["headers"])
            page = {"name": name, "ready": True} if action else inference.metadata(served)
        elif path == "/metrics":
            _allow(scope, "GET", "HEAD")
            return self._metrics(dict(scope["headers"]).get(b"accept", b""))
        elif path == "/openapi.json":
            page = openapi.describe(served)
        elif path in _FIXED:
            page = _FIXED[path]
        else:
            raise Refusal(404, "There is no such path. /openapi.json lists them.")
        _allow(scope, "GET", "HEAD")
        return served.headers, encode(page)

    def _metrics(self, accept: bytes) -> Reply:
        served, registry = self._served, CollectorRegistry()
        registry.register(counters.Scrape(self._folder, served.name, served.version, served.schema.task))
        if self._learner:
            registry.register(LearningMetrics(self._learner))
            ProcessCollector(registry=registry)
        encoder, kind = choose_encoder(accept.decode("latin-1"))
        return [(b"content-type", kind.encode())], encoder(registry)

    def _open_current(self) -> tuple[str, Fitted]:
        while True:
            version = snapshots.current_version(self._folder)
            try:
                return version, snapshots.open_warm(self._folder / version)
            except GbdtlrError:
                if version == snapshots.current_version(self._folder):  # else a newer one has displaced it
                    raise

    def _serving(self, version: str, model: Fitted) -> Served:
        if model.schema not in self._row_counts:
            self._row_counts[model.schema] = counters.RowCounts(self._folder, model.schema)
        return Served(self._name, version, model, self._row_counts[model.schema], self._learner)

    def _change_over(self) -> None:
        """Load the new model beside the old one, then change over in one assignment."""
        version, model = self._open_current()
        switch = functools.partial(setattr, self, "_served", self._serving(version, model))
        self._learner.swap(version, model, switch) if self._learner else switch()

    def _follow(self) -> None:
        parent, failed, retry_at = multiprocessing.parent_process(), ("", ""), 0.0
        while not self._closing.wait(snapshots.POLL_SECONDS):
            if parent and not parent.is_alive():  # it was killed outright, so no model would be swapped again
                shutil.rmtree(self._folder, ignore_errors=True)
                return signal.raise_signal(signal.SIGTERM)
            version = ""
            try:
                version = snapshots.current_version(self._folder)
                if version != self._served.version and (version != failed[0] or time.monotonic() > retry_at):
                    self._change_over()
            except (GbdtlrError, OSError, MemoryError) as fault:
                if (version, repr(fault)) != failed:
                    _log.error("A worker is left on version %s: %r", self._served.version, fault)
                failed, retry_at = (
                    (version, repr(fault)),
                    time.monotonic() + _RETRY_SECONDS * bool(self._learner),
                )
            if self._learner:
                self._learner.maintain()
        return None


async def read_body(receive: Receive) -> bytes | None:
    """The body, or enough of it to show that it is past the limit. None if the client has gone."""
    message = await receive()
    if not message.get("more_body"):
        return message.get("body")
    body = bytearray(message["body"])
    while message["more_body"] and len(body) <= MAX_BODY_BYTES:
        message = await receive()
        if "body" not in message:
            return None
        body += message["body"]
    return bytes(body)


async def reply(send: Send, status: int, headers: Headers, text: bytes) -> None:
    headers = [*headers, (b"content-length", b"%d" % len(text))]
    await send({"type": "http.response.start", "status": status, "headers": headers})
    await send({"type": "http.response.body", "body": text})


def _allow(scope: Message, *methods: str) -> None:
    if scope["method"] not in methods:
        raise Refusal(405, f"This path takes {methods[0]}.", [(b"allow", ", ".join(methods).encode())])

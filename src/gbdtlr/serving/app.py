"""One worker: an ASGI application that routes requests and follows the published model."""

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

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving import counters, inference, openapi, snapshots
from gbdtlr.serving.predict import predict
from gbdtlr.serving.served import JSON, MAX_BODY_BYTES, Headers, Refusal, Reply, Served, encode

_MODEL_PATH = re.compile(r"/v2/models/([^/]+)(?:/versions/([^/]+))?(/ready|/infer)?")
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

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._row_counts: dict[tuple[str, ...], counters.RowCounts] = {}
        self._served = self._open_current()
        self._requests = counters.RequestCounts(folder)
        threading.Thread(target=self._follow, daemon=True).start()

    async def __call__(self, scope: Message, receive: Receive, send: Send) -> None:
        path, status, body = scope["path"], 200, await read_body(receive)
        if body is None:
            return
        started = time.perf_counter_ns()
        endpoint = "predict" if path == "/predict" else "infer" if path.endswith("/infer") else "other"
        try:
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
        if len(body) > MAX_BODY_BYTES:
            raise Refusal(413, f"The body is past the limit of {MAX_BODY_BYTES >> 20} MiB.")
        if path == "/predict":
            _allow(scope, "POST")
            return predict(served, body)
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
            scrape = counters.Scrape(self._folder, served.name, served.version)
            return [(b"content-type", counters.CONTENT_TYPE)], scrape.text()
        elif path == "/openapi.json":
            page = openapi.describe(served)
        elif path in _FIXED:
            page = _FIXED[path]
        else:
            raise Refusal(404, "There is no such path. /openapi.json lists them.")
        _allow(scope, "GET", "HEAD")
        return served.headers, encode(page)

    def _open_current(self) -> Served:
        while True:
            version = snapshots.current_version(self._folder)
            try:
                model = snapshots.open_warm(self._folder / version)
                break
            except GbdtlrError:
                if version == snapshots.current_version(self._folder):  # else a newer one has displaced it
                    raise
        names = tuple(column.name for column in model.schema.categories)
        if names not in self._row_counts:
            self._row_counts[names] = counters.RowCounts(self._folder, names)
        return Served(self._name, version, model, self._row_counts[names])

    def _follow(self) -> None:
        """Load each new model beside the old one, then change over in one assignment."""
        parent, logged = multiprocessing.parent_process(), ""
        while parent is None or parent.is_alive():
            time.sleep(snapshots.POLL_SECONDS)
            try:
                if snapshots.current_version(self._folder) != self._served.version:
                    self._served, logged = self._open_current(), ""
            except (GbdtlrError, OSError, MemoryError) as fault:
                if repr(fault) != logged:
                    logged = repr(fault)
                    _log.error("A worker is left on version %s: %s", self._served.version, logged)
        # The main process was killed outright. Without it no model would be swapped again.
        shutil.rmtree(self._folder, ignore_errors=True)
        signal.raise_signal(signal.SIGTERM)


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

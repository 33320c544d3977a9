"""The main process: it runs Uvicorn's workers, and watches the model file for them."""

import contextlib
import functools
import gc
import logging
import multiprocessing
import signal
import socket
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import uvicorn

from gbdtlr.runtime.errors import GbdtlrError, quoted, with_flags
from gbdtlr.serving.app import App
from gbdtlr.serving.counters import started_workers
from gbdtlr.serving.learning.archive import Archive
from gbdtlr.serving.learning.folder import Folder, Settings
from gbdtlr.serving.protocol import Protocol
from gbdtlr.serving.snapshots import POLL_SECONDS, Publisher

_BACKLOG = 2048
_DRAIN_SECONDS = 10
_ARCHIVE_SECONDS = 0.5
_IDLE_SECONDS = 75  # longer than proxies keep a connection, so that they close it first
_CANNOT_START = 3  # a worker that exits with any other status is replaced
_log = logging.getLogger("gbdtlr")


def serve(
    source: Path, name: str, host: str, port: int, workers: int, timeout: float, learning: Settings | None
) -> None:
    """Serve until SIGTERM or SIGINT."""
    if not name or "/" in name:
        raise GbdtlrError(f"The model's name goes in a URL, so it cannot be {quoted(name)}. Pass --name.")
    if learning and workers > 1:
        raise GbdtlrError(
            "--learn takes one worker: each score depends on all the rows before it, so they pass through one loop."
        )
    with contextlib.ExitStack() as stack:
        listener = stack.enter_context(bind(host, port))
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gbdtlr-serve-")))
        publisher = Publisher(source, folder, live=bool(learning))
        if learning:
            stack.enter_context(Folder(learning.path).claimed())
            archive = Archive(learning)
            stack.callback(archive.poll)  # for the worker's last checkpoint
            stack.enter_context(_polling(archive.poll, _ARCHIVE_SECONDS))
        url, known = _url(*listener.getsockname()[:2]), workers - 1

        def watch() -> None:
            nonlocal known
            if (started := started_workers(folder)) > known:
                if known < workers:
                    with contextlib.suppress(OSError):  # closed by an early SIGTERM
                        listener.listen(_BACKLOG)  # the workers may be a moment from doing this
                    _log.info("Serving %s, version %s, at %s", quoted(name), publisher.version, url)
                else:
                    _log.warning("A worker was replaced.")
                known = started
            publisher.poll()

        stack.enter_context(_polling(watch, POLL_SECONDS))
        run_workers(functools.partial(App, folder, name, learning), listener, workers, timeout)


@contextlib.contextmanager
def _polling(poll: Callable[[], None], seconds: float) -> Iterator[None]:
    """Call it again and again, on a thread of its own."""
    stop = threading.Event()

    def run() -> None:
        while not stop.wait(seconds):
            poll()

    thread = threading.Thread(target=run)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def bind(host: str, port: int) -> socket.socket:
    """A socket that does not listen yet. Port 0 picks a free one."""
    listener = None
    try:
        # IPv4 first, as that is where most clients look for `localhost`.
        family, kind, protocol, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        listener = socket.socket(family, kind, protocol)
        listener.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # lingering connections are no bar
        listener.bind(address)
    except (OSError, UnicodeError) as fault:
        if listener:
            listener.close()
        reason = getattr(fault, "strerror", "Not a host name")
        raise GbdtlrError(
            f"Cannot listen on {quoted(host)}, port {port}: {reason}. Choose another --host or --port."
        ) from None
    return listener


def run_workers(make_app: Callable[[], Any], listener: socket.socket, workers: int, timeout: float) -> None:
    """Call `make_app` in each of that many new processes, and serve what it returns until a signal comes."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    def start() -> BaseProcess:
        process = multiprocessing.get_context("spawn").Process(
            target=_work, args=(make_app, listener, timeout)
        )
        process.start()
        return process

    processes = [start() for _ in range(workers)]
    try:
        while not stop.wait(POLL_SECONDS):
            if any(process.exitcode == _CANNOT_START for process in processes):
                raise GbdtlrError("A worker could not start.")
            processes = [
                process if process.exitcode in (None, _CANNOT_START) else start() for process in processes
            ]
    finally:
        listener.close()  # or new clients would queue for workers that no longer accept them
        for process in processes:
            process.terminate()
        for process in processes:
            process.join()


def _work(make_app: Callable[[], Any], listener: socket.socket, timeout: float) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)
    logging.basicConfig(format="%(message)s")
    _log.setLevel(logging.INFO)
    gc.freeze()  # or each full collection would stall requests while it walks Numba's many objects
    try:
        app = make_app()
    except (GbdtlrError, OSError, MemoryError) as fault:
        _log.error("%s", with_flags(fault.text) if isinstance(fault, GbdtlrError) else repr(fault))
        sys.exit(_CANNOT_START)
    Protocol.timeout = timeout
    config = uvicorn.Config(
        app,
        http=Protocol,
        backlog=_BACKLOG,
        lifespan="off",
        ws="none",
        access_log=False,
        proxy_headers=False,
        server_header=False,
        log_level="warning",
        timeout_keep_alive=_IDLE_SECONDS,
        timeout_graceful_shutdown=_DRAIN_SECONDS,
    )
    server = uvicorn.Server(config)
    for number in (signal.SIGINT, signal.SIGTERM):  # Uvicorn raises it again once it has drained
        signal.signal(number, server.handle_exit)
    server.run([listener])
    app.close()


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

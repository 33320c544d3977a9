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
from collections.abc import Callable
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

import uvicorn

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.app import App
from gbdtlr.serving.counters import started_workers
from gbdtlr.serving.snapshots import POLL_SECONDS, Publisher

_BACKLOG = 2048
_DRAIN_SECONDS = 10
_IDLE_SECONDS = 75  # longer than proxies keep a connection, so that they close it first
_CANNOT_START = 3  # a worker that exits with any other status is replaced
_log = logging.getLogger("gbdtlr")


def serve(source: Path, name: str, host: str, port: int, workers: int) -> None:
    """Serve until SIGTERM or SIGINT."""
    if not name or "/" in name:
        raise GbdtlrError(f"The model's name goes in a URL, so it cannot be {quoted(name)}. Pass --name.")
    with bind(host, port) as listener, tempfile.TemporaryDirectory(prefix="gbdtlr-serve-") as temporary:
        folder, stop, url = Path(temporary), threading.Event(), _url(*listener.getsockname()[:2])
        publisher = Publisher(source, folder)

        def watch() -> None:
            known = workers - 1
            while not stop.wait(POLL_SECONDS):
                if (started := started_workers(folder)) > known:
                    if known < workers:
                        with contextlib.suppress(OSError):  # closed by an early SIGTERM
                            listener.listen(_BACKLOG)  # the workers may be a moment from doing this
                        _log.info("Serving %s, version %s, at %s", quoted(name), publisher.version, url)
                    else:
                        _log.warning("A worker was replaced.")
                    known = started
                publisher.poll()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            run_workers(functools.partial(App, folder, name), listener, workers)
        finally:
            stop.set()
            watcher.join()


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


def run_workers(make_app: Callable[[], Any], listener: socket.socket, workers: int) -> None:
    """Call `make_app` in each of that many new processes, and serve what it returns until a signal comes."""
    stop = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stop.set())

    def start() -> BaseProcess:
        process = multiprocessing.get_context("spawn").Process(target=_work, args=(make_app, listener))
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


def _work(make_app: Callable[[], Any], listener: socket.socket) -> None:
    signal.signal(signal.SIGINT, signal.SIG_DFL)  # Uvicorn raises it again once it has drained
    gc.freeze()  # or each full collection would stall requests while it walks Numba's many objects
    try:
        app = make_app()
    except (GbdtlrError, OSError, MemoryError) as fault:
        _log.error("%r", fault)
        sys.exit(_CANNOT_START)
    config = uvicorn.Config(
        app,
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
    uvicorn.Server(config).run([listener])


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

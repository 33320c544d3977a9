"""The main process: it runs Granian's workers, and watches the model file for them."""

import functools
import logging
import socket
import tempfile
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

from granian import Granian
from granian.constants import HTTPModes, Interfaces
from granian.log import LogLevels

from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.app import App
from gbdtlr.serving.metrics import started_workers
from gbdtlr.serving.snapshots import POLL_SECONDS, Publisher

DRAIN_SECONDS = 10
_log = logging.getLogger("gbdtlr")


def serve(source: Path, name: str, host: str, port: int, workers: int) -> None:
    """Serve until SIGTERM or SIGINT."""
    if not name or "/" in name:
        raise GbdtlrError(f"The model's name goes in a URL, so it cannot be {quoted(name)}. Pass --name.")
    address = free_address(host, port)
    with tempfile.TemporaryDirectory(prefix="gbdtlr-serve-") as temporary:
        folder, stop = Path(temporary), threading.Event()
        publisher = Publisher(source, folder)

        def watch() -> None:
            announced = False
            while not stop.wait(POLL_SECONDS):
                if not announced and started_workers(folder) >= workers and _listens(address):
                    announced = True
                    _log.info(
                        "Serving %s, version %s, at %s", quoted(name), publisher.version, _url(*address)
                    )
                publisher.poll()

        watcher = threading.Thread(target=watch)
        watcher.start()
        try:
            run_workers(functools.partial(App, folder, name), address, workers)
        finally:
            stop.set()
            watcher.join()


def run_workers(make_app: Callable[[], Any], address: tuple[str, int], workers: int) -> None:
    """Call `make_app` in each of that many new processes, and serve what it returns."""
    Granian(
        "gbdtlr",
        *address,
        interface=Interfaces.RSGI,
        http=HTTPModes.http1,
        websockets=False,
        workers=workers,
        respawn_failed_workers=True,
        workers_kill_timeout=DRAIN_SECONDS,
        log_level=LogLevels.warning,
        log_dictconfig={
            "handlers": {"console": {"class": "logging.StreamHandler"}},
            "loggers": {"_granian": {"handlers": ["console"]}},
        },
    ).serve(target_loader=make_app, wrap_loader=False)


def free_address(host: str, port: int) -> tuple[str, int]:
    """The numeric address to listen on; port 0 picks a free one.

    Granian binds with SO_REUSEPORT, so it would silently split the traffic with another gbdtlr server.
    """
    try:
        # IPv4 first, as that is where most clients look for `localhost`.
        family, kind, _, _, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        with socket.socket(family, kind) as probe:
            probe.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)  # lingering connections are no bar
            probe.bind(address)
            return probe.getsockname()[:2]
    except (OSError, UnicodeError) as fault:
        reason = getattr(fault, "strerror", "Not a host name")
        raise GbdtlrError(
            f"Cannot listen on {quoted(host)}, port {port}: {reason}. Choose another --host or --port."
        ) from None


def _listens(address: tuple[str, int]) -> bool:
    try:
        socket.create_connection(address, timeout=1).close()
    except OSError:
        return False
    return True


def _url(host: str, port: int) -> str:
    return f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}"

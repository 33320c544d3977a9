import contextlib
import csv
import http.client
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
from prometheus_client.parser import text_string_to_metric_families

import gbdtlr
from gbdtlr.logs.synthetic import write_synthetic

_SERVE = sys.executable, "-m", "gbdtlr", "serve"


def wait_for(condition, seconds=400):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "timed out"
        time.sleep(0.02)
    return found


class Server:
    """A real `gbdtlr serve` process on a free loopback port, with a model file and TMPDIR of its own."""

    def __init__(self, model: Path, folder: Path, workers: int, options=()) -> None:
        self.model, self.temporary, self._log = folder / "ctr.gbdtlr", folder / "tmp", folder / "log"
        self.temporary.mkdir()
        shutil.copyfile(model, self.model)
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*_SERVE, self.model, "--port=0", f"--workers={workers}", *map(str, options)],
                stdout=log,
                stderr=log,
                env=os.environ | {"TMPDIR": str(self.temporary)},
                start_new_session=True,
            )

    def await_start(self) -> None:
        wait_for(lambda: "Serving" in self.log or self.process.poll() is not None)
        assert self.process.poll() is None, self.log
        self.port = int(re.search(r"http://127\.0\.0\.1:(\d+)", self.log)[1])

    @property
    def log(self) -> str:
        return self._log.read_text()

    def connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)

    def ask(self, path, body=None, headers=None):
        """The status and the answer. A body makes it a POST."""
        with contextlib.closing(self.connect()) as connection:
            data = json.dumps(body) if isinstance(body, dict) else body
            connection.request("GET" if body is None else "POST", path, data, headers or {})
            response = connection.getresponse()
            text = response.read().decode()
        return response.status, json.loads(text) if "json" in response.headers["content-type"] else text

    def worker_maps(self) -> dict[int, str]:
        """What each worker has mapped, by process id."""
        tasks = Path(f"/proc/{self.process.pid}/task").glob("*/children")
        children = [int(pid) for task in tasks for pid in task.read_text().split()]
        maps = {pid: Path(f"/proc/{pid}/maps").read_text() for pid in children}
        return {pid: text for pid, text in maps.items() if ".requests.counts" in text}

    def version(self) -> str:
        return self.ask("/v2/models/ctr")[1]["versions"][0]

    def metrics(self) -> dict[tuple[str, ...], float]:
        families = text_string_to_metric_families(self.ask("/metrics")[1])
        return {(s.name, *s.labels.values()): s.value for family in families for s in family.samples}


@pytest.fixture(scope="session")
def until():
    return wait_for


@pytest.fixture(scope="session")
def demo(tmp_path_factory):
    """A small copy of the folder that `gbdtlr demo` leaves."""
    folder = tmp_path_factory.mktemp("demo")
    write_synthetic(folder / "days.csv", 20_000)
    write_synthetic(folder / "next-day.csv", 5_000, days=1, first_day=10, population=20_000)
    gbdtlr.train(folder / "days.csv", "click", time="hour", id="id").save(folder / "demo.gbdtlr")
    return folder


@pytest.fixture(scope="session")
def model(demo):
    return gbdtlr.load(demo / "demo.gbdtlr")


@pytest.fixture(scope="session")
def rows(demo):
    """The next day's first rows, as text."""
    with (demo / "next-day.csv").open() as stream:
        return list(csv.DictReader(stream))[:200]


@pytest.fixture(scope="session")
def serving(tmp_path_factory):
    @contextlib.contextmanager
    def run(model, *options, workers=1):
        server = Server(model, tmp_path_factory.mktemp("server"), workers, options)
        try:
            server.await_start()
            yield server
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(server.process.pid, signal.SIGKILL)
            server.process.wait()

    return run


@pytest.fixture(scope="session")
def server(serving, demo):
    with serving(demo / "demo.gbdtlr", "--timeout=2", workers=2) as running:
        yield running

"""Real `dask scheduler` and `dask worker` processes, bound to loopback."""

import contextlib
import os
import subprocess
import sys

import pytest
from distributed import Client

import gbdtlr
from gbdtlr.logs.synthetic import write_synthetic

# Before any S3 file system is made, here or in a worker, so that the SDK looks nowhere else for keys.
os.environ |= {
    "AWS_EC2_METADATA_DISABLED": "true",
    "AWS_ACCESS_KEY_ID": "dummy",
    "AWS_SECRET_ACCESS_KEY": "dummy",
    "AWS_DEFAULT_REGION": "us-east-1",
}
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


class Cluster(contextlib.ExitStack):
    """Its processes run in a folder of their own, where the client's relative paths mean nothing."""

    def __init__(self, folder):
        super().__init__()
        self._folder, self._contact = folder, str(folder / "scheduler.json")

    def start(self, workers):
        self.scheduler = self._spawn("scheduler", "--port", "0")
        self.client = Client(scheduler_file=self._contact, set_as_default=False)
        self.callback(self.client.close)
        self.address = self.client.scheduler.address
        self.add_workers(workers)
        return self

    def add_workers(self, count, **environment):
        present = len(self.client.nthreads())
        arguments = "worker", "--nthreads", "1", "--no-nanny", "--local-directory", "."
        self.workers = [self._spawn(*arguments, **environment) for _ in range(count)]
        if count:
            self.client.wait_for_workers(present + count, timeout=60)

    def _spawn(self, *arguments, **environment):
        command = [sys.executable, "-m", "dask", *arguments, *LOOPBACK, "--scheduler-file", self._contact]
        process = self.enter_context(
            subprocess.Popen(command, cwd=self._folder, env=os.environ | environment)
        )
        self.callback(process.kill)
        return process


@pytest.fixture(scope="session")
def cluster(tmp_path_factory):
    """Two workers, shared by the tests that leave them alive."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running.start(workers=2)


@pytest.fixture
def own_cluster(tmp_path_factory):
    """A scheduler without workers, for a test to break."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        yield running.start(workers=0)


@pytest.fixture(scope="session")
def csv(tmp_path_factory):
    path = tmp_path_factory.mktemp("log") / "clicks.csv"
    write_synthetic(path, 12_000)
    return path


@pytest.fixture(scope="session")
def model(csv):
    return gbdtlr.train(csv, "click", time="hour", trees=10)


@pytest.fixture(scope="session")
def model_file(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.gbdtlr"
    model.save(path)
    return path


@pytest.fixture(scope="session")
def command():
    """Run the command line, and return the finished process."""

    def run(*arguments, **options):
        line = [sys.executable, "-m", "gbdtlr", *map(str, arguments)]
        return subprocess.run(line, capture_output=True, text=True, timeout=200, **options)

    return run

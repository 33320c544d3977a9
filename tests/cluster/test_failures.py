"""Whatever goes wrong on a cluster ends in a clear error."""

import os
import platform
import signal
import socket
import subprocess
import sys
import threading
import time

import dask.config
import numpy as np
import pytest
from distributed import Client, LocalCluster, Worker

from gbdtlr import GbdtlrError
from gbdtlr.cluster import executor_for, link
from gbdtlr.cluster.link import connected
from gbdtlr.logs.log import open_log
from gbdtlr.model.measuring import evaluate
from gbdtlr.model.output import write_parts


@pytest.fixture
def impatient(monkeypatch):
    monkeypatch.setattr(link, "PATIENCE", 1.0)
    monkeypatch.setattr(link, "_SILENCE", 3)


def test_dask_is_imported_only_for_a_cluster():
    script = """
import sys
from gbdtlr.cluster import executor_for
with executor_for(1):
    print(sorted({"dask", "distributed"} & set(sys.modules)))
sys.modules["distributed"] = None
executor_for(1, "tcp://127.0.0.1:0").__enter__()
"""
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert done.stdout == "[]\n"
    assert "needs the dask extra" in done.stderr


def test_no_scheduler(impatient):
    with socket.socket() as reserved:
        reserved.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{reserved.getsockname()[1]}"
        with pytest.raises(GbdtlrError, match=f"Cannot connect .* '{address}'"), executor_for(1, address):
            pass


@pytest.mark.parametrize("cluster", ["", 8786])
def test_not_a_cluster(cluster):
    with pytest.raises(GbdtlrError, match="scheduler's address"), executor_for(1, cluster):
        pass


def test_no_workers_then_one_of_another_version(own_cluster, impatient, tmp_path):
    with pytest.raises(GbdtlrError, match="no workers"), executor_for(1, own_cluster.client):
        pass
    (tmp_path / "gbdtlr-0.0.1.dist-info").mkdir()
    (tmp_path / "gbdtlr-0.0.1.dist-info/METADATA").write_text("Name: gbdtlr\nVersion: 0.0.1\n")
    own_cluster.add_workers(1, PYTHONPATH=str(tmp_path))
    with pytest.raises(GbdtlrError, match=r"has gbdtlr 0\.0\.1"), executor_for(1, own_cluster.client):
        pass


def test_the_wait_for_workers_can_be_set(own_cluster):
    with (
        dask.config.set({"gbdtlr.worker_timeout": "200ms"}),
        pytest.raises(GbdtlrError, match=r"no workers for 0\.2 s"),
        executor_for(1, own_cluster.client),
    ):
        pass


def test_an_adaptive_cluster_starts_from_no_workers(csv, model, impatient):
    loopback = {
        "host": "127.0.0.1",
        "dashboard_address": "127.0.0.1:0",
        "scheduler_kwargs": {"dashboard": False},
    }
    with LocalCluster(n_workers=0, threads_per_worker=1, **loopback) as manager:
        manager.adapt(minimum=0, maximum=1, interval="100ms", wait_count=1000)
        with Client(manager, set_as_default=False) as client:
            assert model.evaluate(csv, client=client) == model.evaluate(csv)


def test_a_worker_may_leave_while_versions_are_checked(own_cluster, monkeypatch):
    def check(expected, dask_worker=None):
        if isinstance(dask_worker, Worker):  # the scheduler passes itself under that name too
            os._exit(0)

    own_cluster.add_workers(1)
    monkeypatch.setattr("gbdtlr.cluster.worker.check", check)
    with connected(own_cluster.client):
        assert own_cluster.workers[0].wait(20) == 0


def test_a_worker_that_stays_paused(own_cluster, impatient):
    own_cluster.add_workers(1, DASK_DISTRIBUTED__WORKER__MEMORY__PAUSE="0.000001")
    with pytest.raises(GbdtlrError, match="paused for lack"), executor_for(1, own_cluster.client) as executor:
        executor.submit(time.sleep, 30).result()


def test_a_worker_without_the_package(own_cluster, tmp_path):
    (tmp_path / "gbdtlr.py").write_text("raise ModuleNotFoundError('gbdtlr')")
    own_cluster.add_workers(1, PYTHONPATH=str(tmp_path))
    with pytest.raises(GbdtlrError, match="cannot load gbdtlr"), executor_for(1, own_cluster.client):
        pass


@pytest.mark.parametrize(
    ("victim", "how", "message"),
    [
        ("scheduler", signal.SIGKILL, "Lost the scheduler"),
        ("scheduler", signal.SIGSTOP, "Lost the scheduler"),
        ("worker", signal.SIGKILL, "no workers"),
    ],
)
def test_a_loss_while_waiting(own_cluster, impatient, victim, how, message):
    own_cluster.add_workers(1)
    process = own_cluster.scheduler if victim == "scheduler" else own_cluster.workers[0]
    own_cluster.client.close()
    started = time.monotonic()
    with pytest.raises(GbdtlrError, match=message), executor_for(1, own_cluster.address) as executor:
        threading.Timer(0.3, process.send_signal, [how]).start()
        executor.submit(time.sleep, 60).result()
    assert time.monotonic() - started < 20


@pytest.mark.parametrize("existing", [False, True])
def test_the_first_bad_line_is_named_and_no_part_stays(cluster, csv, model, tmp_path, existing):
    lines = csv.read_text().splitlines()
    lines[7000] = lines[8500] = "1,2,3"
    (tmp_path / "bad.csv").write_text("\n".join(lines))
    log, folder, messages = open_log(tmp_path / "bad.csv", chunk_bytes=100_000), tmp_path / "scores", []
    if existing:
        folder.mkdir()
    for client in (None, cluster.client):
        with pytest.raises(GbdtlrError, match="line 7001") as caught, executor_for(1, client) as executor:
            write_parts(model._fitted, log, executor, str(folder))
        messages.append(str(caught.value))
        assert not any(folder.iterdir()) if existing else not folder.exists()
    assert messages[0] == messages[1]


def test_parts_never_replace_anything(csv, model):
    for taken in (csv, csv.parent):
        with pytest.raises(GbdtlrError, match="new or empty folder"), executor_for(1) as executor:
            write_parts(model._fitted, open_log(csv), executor, str(taken))
    assert csv.exists()


@pytest.mark.parametrize(("left", "message"), [(None, r"A worker on .* cannot reach"), (100, "is shorter")])
def test_a_file_that_workers_lack(cluster, csv, model, tmp_path, left, message):
    path = tmp_path / "log.csv"
    lines = csv.read_text().splitlines(keepends=True)
    path.write_text("".join(lines))
    log = open_log(path)
    path.write_text("".join(lines[:left])) if left else path.unlink()
    with pytest.raises(GbdtlrError, match=message), executor_for(1, cluster.client) as executor:
        evaluate(model._fitted, log, executor)


def test_standard_input(cluster, command, csv, model_file, tmp_path):
    arguments = "predict", model_file, "-", "-o", tmp_path / "scores", "--scheduler", cluster.address
    done = command(*arguments, input=csv.read_text())
    assert done.returncode == 1
    assert "Error: Workers cannot read standard input." in done.stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="the allocator is set only there")
def test_a_worker_gives_back_freed_memory_when_room_runs_short(own_cluster):
    own_cluster.add_workers(1)
    client = own_cluster.client

    def used():
        return sum(client.run(lambda dask_worker: dask_worker.monitor.get_process_memory()).values())

    with executor_for(1, client) as executor:
        parts = [executor.submit(np.ones, 1 << 20) for _ in range(40)]
        for part in parts:
            executor.wait(part)
        full, deadline = used(), time.monotonic() + 10
        parts = parts[::8]  # which keep the heap from shrinking by itself
        client.run(lambda dask_worker: setattr(dask_worker.memory_manager, "memory_limit", 1.5 * full))
        client.run(lambda: setattr(sys.modules["gbdtlr.cluster.worker"], "_CROWDED", 0.1))
        del part
        while used() > full - 200e6:
            assert time.monotonic() < deadline
            time.sleep(0.05)

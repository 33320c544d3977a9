import contextlib
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from gbdtlr.model.file import checksum

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")


def python(*arguments):
    return subprocess.run([sys.executable, *map(str, arguments)], capture_output=True, text=True, timeout=400)


def refuses_connections(server):
    with contextlib.closing(server.connect()) as connection:
        try:
            connection.connect()
        except ConnectionError:
            return True
    return False


def test_twenty_swaps_under_load_lose_no_request(serving, demo, model, rows, until, tmp_path):
    models = [model, model.update(demo / "next-day.csv")]
    paths = [tmp_path / "old", tmp_path / "new"]
    for each, path in zip(models, paths, strict=True):
        each.save(path)
    versions = [checksum(path)[:12] for path in paths]
    expected = {v: m.predict(rows[:20]).tolist() for v, m in zip(versions, models, strict=True)}
    assert expected[versions[0]] != expected[versions[1]]
    body, stop, answered = json.dumps({"rows": rows[:20]}), threading.Event(), []

    def load(server):
        with contextlib.closing(server.connect()) as connection:
            while not stop.is_set():
                connection.request("POST", "/predict", body)
                response = connection.getresponse()
                assert response.status == 200
                version = response.headers["model-version"]
                assert json.load(response)["probabilities"] == expected[version]
                answered.append(version)

    with serving(paths[0], workers=2) as server, ThreadPoolExecutor(4) as pool:
        clients, serves = [pool.submit(load, server) for _ in range(4)], 0
        try:
            for swap in range(20):
                if swap == 10:
                    damaged = bytearray(paths[1 - serves].read_bytes())
                    damaged[len(damaged) // 2] ^= 1
                    server.model.write_bytes(damaged)
                    until(lambda: "ctr.gbdtlr' is damaged" in server.log, 20)
                    assert server.version() == versions[serves]
                    continue
                serves = 1 - serves
                if swap % 3:
                    shutil.copyfile(paths[serves], server.model)
                else:
                    shutil.copyfile(paths[serves], tmp_path / "next").replace(server.model)
                until(lambda now=versions[serves]: set(answered[-50:]) == {now}, 20)
        finally:
            stop.set()
            for client in clients:
                client.result()
        metrics = server.metrics()
        assert metrics["gbdtlr_requests_total", "200", "predict"] == len(answered)
        assert metrics["gbdtlr_model_changes_total", "swapped"] == 19
        assert metrics["gbdtlr_model_changes_total", "refused"] == 1
        until(lambda: [path.name for path in server.temporary.glob("*/" + "?" * 12)] == [versions[serves]], 5)


def test_sigterm_finishes_a_request_in_progress_and_cleans_up(serving, demo, model, rows, until):
    body = json.dumps({"rows": rows[:1]}).encode()
    with (
        serving(demo / "demo.gbdtlr") as server,
        contextlib.closing(server.connect()) as slow,
        contextlib.closing(server.connect()) as idle,
    ):
        slow.request("POST", "/predict", body[:50], {"Content-Length": len(body)})
        idle.request("POST", "/predict", body)
        assert idle.getresponse().read()
        server.process.terminate()
        until(lambda: refuses_connections(server), 5)
        slow.send(body[50:])
        assert json.load(slow.getresponse()) == {"probabilities": [model.predict_one(rows[0])]}
        assert server.process.wait(8) == 0  # sooner than the limit on draining, despite the idle client
        assert not list(server.temporary.iterdir())


@on_linux
def test_workers_map_one_private_copy_and_no_training_library(server):
    maps = server.worker_maps()
    assert len(maps) == 2
    for text in maps.values():
        assert re.search(rf"r--s .*{re.escape(str(server.temporary))}/.*/{server.version()}", text)
    for text in [*maps.values(), Path(f"/proc/{server.process.pid}/maps").read_text()]:
        assert not any(name in text for name in (str(server.model), "/lightgbm/", "/sklearn/"))


@on_linux
def test_a_dead_worker_is_replaced_and_an_orphan_exits(serving, demo, rows, until):
    with serving(demo / "demo.gbdtlr") as server:
        server.ask("/predict", {"rows": rows})
        (worker,) = server.worker_maps()
        os.kill(worker, signal.SIGKILL)
        until(lambda: "A worker was replaced" in server.log)
        assert server.metrics()["gbdtlr_rows_total",] == len(rows)
        server.process.kill()
        until(lambda: refuses_connections(server), 20)
        assert not list(server.temporary.iterdir())


@pytest.mark.parametrize(
    ("name", "busy", "message"),
    [("demo.gbdtlr", True, "in use"), ("days.csv", False, "days.csv' is not a"), ("gone", False, "No such")],
)
def test_a_bad_start_gives_one_error(server, demo, name, busy, message):
    done = python("-m", "gbdtlr", "serve", demo / name, "--port", server.port if busy else 0)
    assert done.returncode == 1
    assert re.fullmatch(rf"Error: .*{message}.*\n", done.stderr)


def test_a_missing_extra_is_named():
    program = "import sys; sys.modules['uvicorn'] = None; from gbdtlr.cli import main; main()"
    done = python("-c", program, "serve", "model")
    assert done.returncode == 1
    assert "needs the serve extra" in done.stderr

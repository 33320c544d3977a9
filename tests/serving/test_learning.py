"""`serve --learn`, as a real process. `backtest` is the oracle."""

import contextlib
import json
import os
import shutil
import signal
import sys
import threading
from http.client import HTTPException

import numpy as np
import pandas as pd
import pytest

import gbdtlr
from gbdtlr.model.file import checksum

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc, and sends SIGKILL")


@pytest.fixture(scope="module")
def live_path(live_model, tmp_path_factory):
    live_model.save(path := tmp_path_factory.mktemp("live") / "live.gbdtlr")
    return path


def page_views(log):
    """For each reader's three stories: the request that shows them, and the one that reports their clicks."""
    records = log.reset_index(names="id").to_dict("records")
    for view in (records[at : at + 3] for at in range(0, len(records), 3)):
        shown = {
            "context": {name: view[0][name] for name in ("time", "reader")},
            "rows": [{name: row[name] for name in ("story", "tags")} for row in view],
            "ids": [row["id"] for row in view],
        }
        yield shown, {"ids": [row["id"] for row in view if row["click"]]}


def play(server, log):
    scores = []
    with contextlib.closing(server.connect()) as connection:
        for shown, clicks in page_views(log):
            scores += post(connection, "/predict", shown)["probabilities"]
            assert post(connection, "/clicks", clicks)["counted"] == len(clicks["ids"])
    return scores


def post(connection, path, body):
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    answer = json.load(response)
    assert response.status == 200, answer
    return answer


def stop(server):
    server.process.terminate()
    assert server.process.wait(30) == 0, server.log


def test_kills_lose_nothing_and_the_log_trains(serving, live_path, live_model, feed, tmp_path):
    log, random = feed[1], np.random.default_rng(0)
    views, scores = list(page_views(log)), []
    for last in (False, False, False, True):
        # A small journal brings many checkpoints, for a kill to fall into.
        with serving(live_path, "--learn", tmp_path, "--max-gb=0.001") as server:
            killer = threading.Timer(random.uniform(0, 0.01), os.killpg, (server.process.pid, signal.SIGKILL))
            doom, connection = len(scores) + random.integers(200, 500), server.connect()
            with (
                contextlib.suppress(*[] if last else [OSError, HTTPException]),
                contextlib.closing(connection),
            ):
                for shown, clicks in views[len(scores) :]:  # the view in flight is sent again
                    if len(scores) == doom and not last:
                        killer.start()
                    answer = post(connection, "/predict", shown)
                    post(connection, "/clicks", clicks)
                    scores.append(answer["probabilities"])
            stop(server) if last else killer.join()
    np.testing.assert_allclose(np.ravel(scores), live_model.backtest(log)["scores"], rtol=1e-9)

    joined, closed = pd.read_parquet(tmp_path / "log"), log[log.time + 60 <= log.time.max()]
    assert joined.impression_id.tolist() == closed.index.astype(str).tolist()
    assert joined.click.tolist() == closed.click.tolist()
    np.testing.assert_array_equal(live_model.predict(tmp_path / "log"), live_model.predict(closed))
    retrained = gbdtlr.train(tmp_path / "log", "click", time="time", id="impression_id", live="1m")
    assert retrained.roles["tags"] == live_model.roles["tags"]
    assert len(list((tmp_path / "journal").glob("*.events"))) <= 2


def test_swaps_keep_the_open_windows(serving, live_path, live_model, feed, tmp_path, until):
    log, folder = feed[1][:900], tmp_path / "learned"
    other = gbdtlr.train(feed[0].drop(columns="tags"), "click", time="time", live="1m", trees=5)
    other.save(tmp_path / "other")

    def swap(server, path):
        shutil.copyfile(path, server.model)
        until(lambda: server.version() == checksum(path)[:12])

    with serving(live_path, "--learn", folder) as server:
        play(server, log[:297])
        shown, clicks = next(page_views(log[297:300].assign(click=1)))
        server.ask("/predict", shown)
        waiting = server.metrics()["gbdtlr_open_windows",]
        swap(server, tmp_path / "other")
        assert server.metrics()["gbdtlr_open_windows",] == waiting > 3
        assert server.ask("/clicks", clicks)[1]["counted"] == 3
        log = log.assign(click=log.click.mask(log.index.isin(clicks["ids"]), 1))
        expected = other.backtest(log[300 - int(waiting) : 600])["scores"][-300:]
        np.testing.assert_allclose(play(server, log[300:600]), expected, rtol=1e-9)
        # Roll back to the first model, as it stood when it was replaced.
        swap(server, max((folder / "snapshots").glob(f"*-{checksum(live_path)[:12]}.gbdtlr")))
        play(server, log[600:])
        stop(server)
    closed = log[log.time + 60 <= log.time.max()]
    assert pd.read_parquet(folder / "log").click.tolist() == closed.click.tolist()


def test_a_full_disk_stops_learning_but_not_scoring(serving, live_path, live_model, feed, tmp_path, until):
    import resource

    log, unlimited = feed[1][:900], resource.RLIM_INFINITY
    with serving(live_path, "--learn", tmp_path) as server:
        play(server, log[:300])
        (worker,) = server.worker_maps()
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (0, unlimited))  # each write now fails
        for shown, clicks in page_views(log[300:330]):
            status, answer = server.ask("/predict", shown)
            assert (status, answer["dropped"], server.ask("/clicks", clicks)[0]) == (200, 3, 503)
        assert answer["probabilities"] == live_model.predict(log[327:330]).tolist()
        assert server.metrics()["gbdtlr_learning_paused", "disk"] == 1
        resource.prlimit(worker, resource.RLIMIT_FSIZE, (unlimited, unlimited))
        until(lambda: server.metrics()["gbdtlr_learning_paused", "disk"] == 0)
        play(server, log[330:])
        stop(server)
    joined = pd.read_parquet(tmp_path / "log")
    assert joined.click.tolist() == log.click[joined.impression_id.astype(int)].tolist()
    assert "299" in set(pd.read_parquet(tmp_path / "withheld").impression_id) and len(joined) > 750


def test_a_stopped_feed_pauses_learning_until_it_is_back(serving, live_path, feed, tmp_path):
    log = feed[1][:2700]
    with serving(live_path, "--learn", tmp_path) as server:
        play(server, log[:600])
        play(server, log[600:1500].assign(click=0))
        assert server.metrics()["gbdtlr_learning_paused", "stopped"] == 1
        assert "Learning has paused: the click feed seems to be stopped" in server.log
        play(server, log[1500:])
        metrics = server.metrics()
        assert (metrics["gbdtlr_learning_paused", "stopped"], "Learning has resumed" in server.log) == (
            0,
            True,
        )
        assert metrics["gbdtlr_learning_pauses_total", "stopped"] == 1
        stop(server)
    kept = pd.read_parquet(tmp_path / "log").impression_id.astype(int)
    assert kept.between(600, 1499).sum() < 90 and kept.between(1800, 2599).sum() == 800


def test_what_is_counted_and_refused(serving, live_path, live_model, feed, tmp_path, cli):
    log = feed[1][:600]
    with serving(live_path, "--learn", tmp_path, "--max-open=100") as server:
        scores, metrics = np.array(play(server, log)), server.metrics()
        closed = log.time + 60 <= log.time.max()
        assert metrics["gbdtlr_open_windows",] == (~closed).sum()
        assert metrics["gbdtlr_progressive_calibration",] == pytest.approx(
            scores[closed].sum() / log.click[closed].sum(), rel=0.002
        )
        assert metrics["gbdtlr_progressive_ne",] == pytest.approx(
            live_model.backtest(log[closed])["ne"], rel=0.01
        )
        assert metrics["gbdtlr_scores_bucket", "0.5"] == (scores <= 0.5).sum()
        assert metrics["gbdtlr_missing_values_total", "tags"] == (log.tags.str.len() == 0).sum()

        row = {"time": int(log.time.max()), "reader": 1, "story": "s1", "tags": []}
        outcomes = server.ask("/clicks", {"ids": [0, "soon", "never"]})[1]
        assert outcomes == {"counted": 0, "repeated": 0, "late": 1, "unknown": 2}
        server.ask("/predict", {"rows": [row, row], "ids": ["soon", None]})
        assert server.ask("/clicks", {"ids": ["soon"]})[1]["repeated"] == 1
        assert server.metrics()["gbdtlr_clicks_total", "early"] == 1
        many = server.ask("/predict", {"rows": [row] * 2000, "ids": [f"n{at}" for at in range(2000)]})[1]
        assert many["dropped"] == 2000 - (100 - (~closed).sum() - 1) and len(set(many["probabilities"])) == 1

        for path, body, message in [
            ("/predict", {"rows": [row], "ids": []}, "0 ids for 1 rows"),
            ("/predict", {"rows": [row, row], "ids": [7, "7"]}, "Two rows have one id"),
            ("/predict", {"rows": [row | {"time": None}], "ids": ["a"]}, "rows[0] has no time"),
            ("/clicks", {"ids": [1], "amounts": [2]}, "a click has none"),
            ("/clicks", {"id": 1}, "unknown field"),
        ]:
            status, answer = server.ask(path, body)
            assert status == 400 and message in answer["error"]
        assert "/clicks" in server.ask("/openapi.json")[1]["paths"]
        assert "Another server is learning" in cli("serve", live_path, "--port=0", "--learn", tmp_path).err


def test_what_cannot_learn_says_so(server, rows, demo, live_path, tmp_path, cli):
    assert "--learn" in server.ask("/predict", {"rows": rows[:1], "ids": [1]})[1]["error"]
    assert "--learn" in server.ask("/clicks", {"ids": [1]})[1]["error"]
    assert "not a live model" in cli("serve", demo / "demo.gbdtlr", "--port=0", "--learn", tmp_path).err
    assert "one worker" in cli("serve", live_path, "--workers=2", "--learn", tmp_path).err

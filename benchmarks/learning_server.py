"""`gbdtlr serve --learn` on a real log, and under load.

    python benchmarks/learning_server.py FOLDER [kills] [cut] [speed] [memory] [growth]

FOLDER holds the news set's train.csv.gz and test.csv.gz. `speed` needs `wrk` on the PATH.
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import signal
import subprocess
import sys
import tempfile
import threading
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
from serving import AD_COLUMNS, CANDIDATES, SCRIPT, load
from support.measuring import heading, row

import gbdtlr
from gbdtlr.logs.synthetic import write_synthetic
from gbdtlr.serving.server import bind

KILLS, CUTS, ROUNDS, SECONDS, CONNECTIONS = 12, 24, 3, 3, 16
MEMORY_ROWS, BATCH, CLICK_RATE = 10_000_000, 200, 0.17
# Each request gets fresh ids, and the time moves on by a second each hundred. One id in six is then clicked.
LEARNING_SCRIPT = (
    SCRIPT[SCRIPT.index("function done") :]
    + """
local bodies, at, clicked, start = {}, 0, {}, os.time()
function init(args)
  for body in io.lines(args[1]) do bodies[#bodies + 1] = body end
end
function request()
  if #clicked >= 100 then
    local ids = table.concat(clicked, ",")
    clicked = {}
    return wrk.format("POST", "/clicks", nil, '{"ids":[' .. ids .. "]}")
  end
  at = at + 1
  local body, id = bodies[at % #bodies + 1], string.format('"%d-%d"', start, at)
  if at % 6 == 0 and body:find('"ID"', 1, true) then clicked[#clicked + 1] = id end
  body = body:gsub('"ID"', id, 1):gsub('"TIME"', string.format("%d", start * 200 - EPOCH + at / 100), 1)
  return wrk.format("POST", "/predict", nil, body)
end
"""
)


@contextlib.contextmanager
def running(model, *options):
    """The process, and a connection to it."""
    with bind("127.0.0.1", 0) as free:
        address = free.getsockname()
    command = [sys.executable, "-m", "gbdtlr", "serve", model, f"--port={address[1]}", *options]
    with subprocess.Popen(command, start_new_session=True, stderr=subprocess.DEVNULL) as process:
        connection = http.client.HTTPConnection(*address)
        try:
            while not connection.sock:
                if process.poll() is not None:
                    sys.exit("The server did not start.")
                with contextlib.suppress(ConnectionError):
                    time.sleep(0.1)
                    connection.connect()
            yield process, connection
        finally:
            connection.close()
            process.terminate()


def post(connection, path, body):
    connection.request("POST", path, json.dumps(body))
    response = connection.getresponse()
    answer = json.load(response)
    if response.status != 200:
        sys.exit(str(answer))
    return answer


def kills(model, path, log, folder):
    """Each page view is one request and one report of clicks. What was in flight at a kill is sent again."""
    records = log.reset_index().to_dict("records")
    views = [list(rows) for _, rows in itertools.groupby(records, lambda one: one["request_id"])]
    random, scores = np.random.default_rng(0), []
    for doom in [*np.sort(random.choice(len(views) - 200, KILLS)), None]:
        with (
            running(path, "--learn", folder / "kills") as (process, connection),
            contextlib.suppress(OSError, http.client.HTTPException),
        ):
            doomed = doom and max(doom, len(scores))
            for view in views[len(scores) :]:
                if len(scores) == doomed:
                    threading.Timer(random.uniform(0, 0.01), os.killpg, (process.pid, signal.SIGKILL)).start()
                shown = [{name: one[name] for name in log.columns if name != "click"} for one in view]
                answer = post(connection, "/predict", {"rows": shown, "ids": [one["index"] for one in view]})
                post(connection, "/clicks", {"ids": [one["index"] for one in view if one["click"] == "1"]})
                scores.append(answer["probabilities"])
    gap = np.abs(np.concatenate(scores) - model.backtest(log)["scores"]).max()
    heading("requests", "rows", "kills", "largest difference from backtest")
    row(f"{len(views):,}", f"{len(log):,}", KILLS, f"{gap:.1e}")


def cut(model, log):
    """Through `backtest`, which `kills` shows to give the server's scores. Cuts start at evenly spaced rows."""
    seconds = (pd.to_datetime(log.time) - pd.Timestamp(0)).dt.total_seconds().to_numpy()
    usual, early = model.backtest(log)["scores"], seconds[seconds < seconds[-1] - 7200]
    heading(
        "an hour of", "next hour's calibration over the uncut run's: median", "least", "most", "within 10%"
    )
    for name, label in (("no clicks", "0"), ("all clicks", "1")):
        ratios = []
        for start in np.quantile(early, (np.arange(CUTS) + 0.5) / CUTS):
            hour = (seconds - start) // 3600
            scores = model.backtest(log.assign(click=log.click.mask(hour == 0, label)))["scores"]
            ratios += [scores[hour == 1].sum() / usual[hour == 1].sum()] if (hour == 1).any() else []
        within = f"{sum(abs(ratio - 1) <= 0.1 for ratio in ratios)} of {len(ratios)}"
        row(name, *(f"{ratio:.3f}" for ratio in np.quantile(ratios, [0.5, 0, 1])), within)


def synthetic(folder):
    """A live model of an Avazu-shaped log whose times are seconds, and the next day's rows."""
    write_synthetic(folder / "days.csv", 200_000)
    write_synthetic(folder / "next.csv", 10_000, days=1, first_day=10, population=200_000)
    log, later = (pd.read_csv(folder / name, dtype=str) for name in ("days.csv", "next.csv"))
    log = log.drop(columns="hour").assign(time=1_800_000_000 - 5 * np.arange(len(log))[::-1])
    gbdtlr.train(log, "click", time="time", id="id", live="1m").save(path := folder / "synthetic.gbdtlr")
    return path, later.drop(columns=["id", "click", "hour"]).astype(object).where(later.notna(), None)


def speed(path, later, folder):
    rows, ads = later.to_dict("records"), later[AD_COLUMNS].to_dict("records")
    users, clock = later.drop(columns=AD_COLUMNS).to_dict("records"), {"time": "TIME"}
    workloads = {
        "1 row, shown": [{"rows": [one | clock], "ids": ["ID"]} for one in rows],
        f"{CANDIDATES} candidates": [
            {"context": users[at] | clock, "rows": ads[at : at + CANDIDATES], "top_k": 10}
            for at in range(0, len(ads), CANDIDATES)
        ],
    }
    script, bodies = folder / "load.lua", folder / "bodies"
    script.write_text(f"local EPOCH = {int(time.time()) * 200 - 1_800_000_000}\n{LEARNING_SCRIPT}")
    heading("requests a second", "without --learn", "with it", "ratio")
    with running(path) as (_, frozen), running(path, "--learn", folder / "speed") as (_, learning):
        for name, requests in workloads.items():
            rates = {frozen: [], learning: []}
            for connection in [frozen, learning] * ROUNDS:
                sent = (one if connection is learning else one | {"ids": None} for one in requests)
                bodies.write_text("".join(json.dumps(one) + "\n" for one in sent))
                url = f"http://127.0.0.1:{connection.port}"
                rates[connection].append(load(url, script, bodies, SECONDS, CONNECTIONS)[0])
            without, learned = map(np.median, rates.values())
            row(name, f"{without:,.0f}", f"{learned:,.0f}", f"{learned / without:.2f}")


def growth(path, later, folder):
    """A new device comes with each tenth row, for ever, so the tables fill."""
    memory(path, later, folder / "growth", fresh=True)


def memory(path, later, folder, fresh=False):
    """The same devices keep coming."""
    rows, random = later.to_dict("records"), np.random.default_rng(0)
    heading(
        "million rows", "the worker's peak over them, MB", "the folder without its log, MB", "the log, MB"
    )
    with running(path, "--learn", learned := folder / "memory") as (process, connection):
        family, peak = psutil.Process(process.pid).children(), 0
        for done in range(0, MEMORY_ROWS, BATCH):
            ids, first = range(done, done + BATCH), done % len(rows)
            some = [
                one if at % 10 or not fresh else one | {"device_ip": f"n{at}"}
                for at, one in zip(ids, rows[first:], strict=False)
            ]
            context = {"time": 1_800_000_000 + done // BATCH}
            post(connection, "/predict", {"context": context, "rows": some, "ids": list(ids)})
            clicked = np.flatnonzero(random.random(BATCH) < CLICK_RATE) + done
            post(connection, "/clicks", {"ids": clicked.tolist()})
            peak = max(peak, *(child.memory_info().rss for child in family))
            if (done + BATCH) % 1_000_000 == 0:
                sizes = [_bytes(learned / "journal") + _bytes(learned / "snapshots"), _bytes(learned / "log")]
                row((done + BATCH) // 1_000_000, *(f"{size / 1e6:,.0f}" for size in (peak, *sizes)))
                peak = 0


def _bytes(folder):
    total = 0
    for path in folder.iterdir():
        with contextlib.suppress(FileNotFoundError):
            total += path.stat().st_size
    return total


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("news", type=Path)
    parser.add_argument("parts", nargs="*", default=["kills", "cut", "speed", "memory", "growth"])
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(temporary)
        if {"kills", "cut"} & set(args.parts):
            model = gbdtlr.train(args.news / "train.csv.gz", "click", time="time", live="5m")
            model.save(path := folder / "news.gbdtlr")
            log = pd.read_csv(args.news / "test.csv.gz", dtype=str, keep_default_na=False)
            if "kills" in args.parts:
                kills(model, path, log, folder)
            if "cut" in args.parts:
                cut(model, log)
        loads = [part for part in (speed, memory, growth) if part.__name__ in args.parts]
        made = synthetic(folder) if loads else ()
        for part in loads:
            part(*made, folder)


if __name__ == "__main__":
    main()

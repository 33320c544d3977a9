"""Load-test `gbdtlr serve` on loopback, beside FastAPI + pandas + LightGBM and beside an empty handler.

    python benchmarks/serving.py [--seconds 3] [--rounds 3] [--connections 16] [--rows 200000] [--against SRC]

Needs the `bench` extra and `wrk` on the PATH (Debian: apt install wrk). Takes about 90 seconds.

Each server has one Uvicorn worker.
Both models are trained on the same synthetic log, with as many trees and
leaves. Requests cycle through rows of the next day, with numbers sent as JSON numbers. The servers take
turns, and each line is its round of median throughput. Latency is measured under that full load, so it
includes the wait behind the other connections; `--connections 1` gives the latency of a lone request.
`--against` adds the version of gbdtlr that is in the folder SRC, with a model that it trains itself.
"""

import argparse
import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from pathlib import Path

import numpy as np
import pandas as pd
from peers import fastapi_server

import gbdtlr
from gbdtlr.logs.synthetic import write_synthetic
from gbdtlr.serving.server import bind

HERE = Path(__file__).parent
OURS, PEER, EMPTY = "gbdtlr serve", "FastAPI + pandas + LightGBM", "empty handler"
CANDIDATES = 200
AD_COLUMNS = ["banner_pos", *(f"C{number}" for number in range(14, 22))]  # the rest is the context
SCRIPT = """
local requests, at = {}, 0
function init(args)
  for body in io.lines(args[1]) do
    requests[#requests + 1] = wrk.format("POST", "/predict", {["Content-Type"] = "application/json"}, body)
  end
end
function request()
  at = at % #requests + 1
  return requests[at]
end
function done(summary, latency)
  local e = summary.errors
  print(summary.requests / summary.duration * 1e6, latency:percentile(50) / 1e3, latency:percentile(99) / 1e3,
        e.connect + e.read + e.write + e.status + e.timeout)
end
"""


def prepare(folder: Path, rows: int) -> dict[str, Path]:
    """Train both models, and write each workload's request bodies, one a line."""
    write_synthetic(folder / "days.csv", rows)
    write_synthetic(folder / "next.csv", 10_000, days=1, first_day=10, population=rows)
    model = gbdtlr.train(folder / "days.csv", "click", time="hour", id="id")
    model.save(folder / "model.gbdtlr")
    text = {name: str for name, role in model.roles.items() if role in ("category", "row id")}
    log, later = (pd.read_csv(folder / name, dtype=text) for name in ("days.csv", "next.csv"))
    forest, inputs = model._fitted.head.forest, model._fitted.schema.inputs
    leaves = int(np.diff(forest.leaf_offsets).max())
    fastapi_server.train(log[inputs], log["click"], forest.n_trees, leaves, folder / "peer.pickle")
    print(f"{len(inputs)} columns, {forest.n_trees} trees of up to {leaves} leaves, {rows:,} training rows.")

    records, ads = later[inputs].to_dict("records"), later[AD_COLUMNS].to_dict("records")
    users = later[inputs].drop(columns=AD_COLUMNS).to_dict("records")
    bodies = {
        "1 row": [{"rows": [row]} for row in records],
        f"{CANDIDATES} candidates": [
            {"context": users[at], "rows": ads[at : at + CANDIDATES], "top_k": 10}
            for at in range(0, len(ads), CANDIDATES)
        ],
    }
    paths = {name: folder / f"{at}.jsonl" for at, name in enumerate(bodies)}
    for name, path in paths.items():
        path.write_text("".join(json.dumps(body) + "\n" for body in bodies[name]))
    return paths


@contextlib.contextmanager
def running(arguments: list[object], body: bytes, env: dict[str, str] | None = None):
    """The URL of a server, once it has answered a request. The port is its last argument."""
    with bind("127.0.0.1", 0) as free:
        host, port = free.getsockname()
    url = f"http://{host}:{port}/predict"
    request = urllib.request.Request(url, body, {"Content-Type": "application/json"})
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    with subprocess.Popen([sys.executable, *map(str, arguments), str(port)], env=env) as process:
        try:
            deadline = time.monotonic() + 120
            while True:
                with contextlib.suppress(OSError), opener.open(request, timeout=10):
                    break
                if process.poll() is not None or time.monotonic() > deadline:
                    sys.exit(f"This server did not start: {arguments}")
                time.sleep(0.2)
            yield url
        finally:
            process.terminate()


def other_version(source: Path, folder: Path, body: bytes):
    """As `running`, for the gbdtlr in that folder."""
    env, model = os.environ | {"PYTHONPATH": str(source)}, folder / "other.gbdtlr"
    train = "train", folder / "days.csv", "--label", "click", "--time", "hour", "--id", "id", "-o", model
    subprocess.run([sys.executable, "-m", "gbdtlr", *train], env=env, check=True, capture_output=True)
    return running(["-m", "gbdtlr", "serve", model, "--port"], body, env)


def load(url: str, script: Path, bodies: Path, seconds: int, connections: int) -> tuple[float, ...]:
    """Requests a second, then p50 and p99 in milliseconds."""
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "-s", script, url, "--", bodies]
    output = subprocess.run(command, check=True, capture_output=True, text=True, timeout=seconds + 30).stdout
    *figures, failed = map(float, output.splitlines()[-1].split())
    if failed:
        sys.exit(f"{failed:.0f} requests failed:\n{output}")
    time.sleep(0.3)  # the server finishes its queue before the next one is measured
    return tuple(figures)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    for option, default in {"seconds": 3, "rounds": 3, "connections": 16, "rows": 200_000}.items():
        parser.add_argument(f"--{option}", type=int, default=default)
    parser.add_argument("--against", type=Path, metavar="SRC")
    options = parser.parse_args()
    if not shutil.which("wrk"):
        sys.exit("This benchmark needs wrk on the PATH (Debian: apt install wrk).")

    with tempfile.TemporaryDirectory() as temporary, contextlib.ExitStack() as servers:
        folder = Path(temporary)
        workloads, script = prepare(folder, options.rows), folder / "load.lua"
        script.write_text(SCRIPT)
        commands = {
            OURS: ["-m", "gbdtlr", "serve", folder / "model.gbdtlr", "--port"],
            PEER: [HERE / "peers/fastapi_server.py", folder / "peer.pickle"],
            EMPTY: [HERE / "peers/empty_server.py"],
        }
        first = workloads["1 row"].read_bytes().partition(b"\n")[0]
        urls = {name: servers.enter_context(running(command, first)) for name, command in commands.items()}
        if options.against:
            urls["the other version"] = servers.enter_context(other_version(options.against, folder, first))
        print(f"{options.connections} connections, {options.rounds} rounds of {options.seconds} s.\n")
        print("| request | server | requests/s | p50, ms | p99, ms | gbdtlr's rate over this one |")
        print("|---|---|--:|--:|--:|--:|")
        for workload, bodies in workloads.items():
            rounds = {name: [] for name in urls}
            for _ in range(options.rounds):
                for name, url in urls.items():
                    rounds[name].append(load(url, script, bodies, options.seconds, options.connections))
            medians = {name: sorted(found)[len(found) // 2] for name, found in rounds.items()}
            for name, (rate, p50, p99) in medians.items():
                ratio = "" if name == OURS else f"{medians[OURS][0] / rate:.2f}x"
                print(f"| {workload} | {name} | {rate:,.0f} | {p50:.2f} | {p99:.2f} | {ratio} |", flush=True)


if __name__ == "__main__":
    main()

"""Training on one and two Dask workers against local threads: time by stage, bytes moved and peak memory.

    python benchmarks/cluster.py [--rows 4000000] [--csv LOG]

Each run has fresh processes on loopback, and is confined to the stated number of cores (so this needs
Linux). Without that limit the client, which grows the trees, lends a one-worker cluster a second core.
"""

import argparse
import contextlib
import hashlib
import multiprocessing
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import psutil
from distributed import Client

RUNS = {  # name: workers, cores
    "local, 2 threads": (0, 2),
    "1 worker, 1 core": (1, 1),
    "1 worker, 2 cores": (1, 2),
    "2 workers, 2 cores": (2, 2),
}
TRIM = {"MALLOC_TRIM_THRESHOLD_": "65536"}  # as a nanny sets it, so that spilled memory is given back
LOOPBACK = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


@contextlib.contextmanager
def cluster(workers: int, memory: str, folder: Path) -> Iterator[tuple[Client, dict[str, int]]]:
    """A client, and each process's id."""
    contact, started = folder / "scheduler.json", {}

    def start(name: str, *args: object) -> None:
        command = [sys.executable, "-m", "dask", *map(str, args), *LOOPBACK, "--scheduler-file", contact]
        started[name] = subprocess.Popen(command, stderr=subprocess.DEVNULL, env=os.environ | TRIM)

    try:
        start("scheduler", "scheduler", "--port", 0)
        for number in range(1, workers + 1):
            start(f"worker {number}", "worker", "--nthreads", 1, "--no-nanny", "--memory-limit", memory)
        with Client(scheduler_file=str(contact)) as client:
            client.wait_for_workers(workers, timeout=60)
            yield client, {name: process.pid for name, process in started.items()}
    finally:
        for process in reversed(started.values()):
            process.kill()
            process.wait()


def count_traffic() -> Counter:
    """The bytes of the messages that this process sends and receives through Dask from now on."""
    from distributed.comm import tcp

    traffic, encode, decode = Counter(), tcp.to_frames, tcp.from_frames

    async def to_frames(*args, **options):
        frames = await encode(*args, **options)
        traffic["client sends"] += sum(memoryview(frame).nbytes for frame in frames)
        return frames

    async def from_frames(frames, *args, **options):
        traffic["client receives"] += sum(memoryview(frame).nbytes for frame in frames)
        return await decode(frames, *args, **options)

    tcp.to_frames, tcp.from_frames = to_frames, from_frames
    return traffic


def between_workers(client: Client) -> int:
    logs = client.run(lambda dask_worker: [entry["total"] for entry in dask_worker.transfer_incoming_log])
    return sum(map(sum, logs.values()))


def cpu_seconds(pid: int) -> float:
    return sum(psutil.Process(pid).cpu_times()[:2])


def peak_megabytes(pid: int) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) * 1024 / 1e6


def measure(csv: Path, warm_up: Path, workers: int, cores: int, memory: str) -> dict[str, float | str]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])  # the cluster's processes inherit it
    from gbdtlr.cluster import executor_for
    from gbdtlr.logs.options import ReadOptions
    from gbdtlr.model.file import save
    from gbdtlr.training.job import Job, silent
    from gbdtlr.training.options import Options
    from gbdtlr.training.pipeline import train
    from gbdtlr.training.roles import open_training_log

    options = Options(label="click", time="hour")
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        client, pids = stack.enter_context(cluster(workers, memory, folder)) if workers else (None, {})
        pids = {"client": os.getpid(), **pids}

        def fit(paths, progress):
            with executor_for(cores, client) as executor:
                log = open_training_log(paths, options, ReadOptions())
                return train(Job(log=log, options=options, executor=executor, progress=progress)).model

        fit(warm_up, silent)  # imports and kernels, which a standing cluster has loaded
        moved = between_workers(client) if client else 0
        traffic, cpu = count_traffic(), {name: cpu_seconds(pid) for name, pid in pids.items()}
        stages, stage, since = Counter(), "Reading", time.perf_counter()

        def progress(name: str, *_: object) -> None:
            nonlocal stage, since
            now = time.perf_counter()
            stages[stage] += now - since
            stage, since = name, now

        model = fit(csv, progress)
        progress("")
        figures = {"total, s": stages.total()} | {f"{name.lower()}, s": s for name, s in stages.items()}
        figures |= {f"CPU of {name}, s": cpu_seconds(pid) - cpu[name] for name, pid in pids.items()}
        figures |= {f"peak of {name}, MB": peak_megabytes(pid) for name, pid in pids.items()}
        if client:
            traffic["between workers"] = between_workers(client) - moved
            figures |= {f"{name}, MB": count / 1e6 for name, count in traffic.items()}
        save(model, folder / "model")
        digest = hashlib.sha256((folder / "model").read_bytes()).hexdigest()[:8]
        return figures | {"rows": f"{model.summary.rows:,}", "model file's SHA-256": digest}


def show(found: dict[str, dict[str, float | str]]) -> None:
    print("| |", " | ".join(found), "|\n|---|" + "--:|" * len(found))
    for name in max(found.values(), key=len):
        cells = (figures.get(name, "") for figures in found.values())
        places = 0 if name.endswith("MB") else 1
        print(f"| {name} |", " | ".join(c if isinstance(c, str) else f"{c:,.{places}f}" for c in cells), "|")
    local, alone, helped, two = (figures["total, s"] for figures in found.values())
    print(
        f"\nTwo workers are {alone / two:.2f}x as fast as one on one core and {helped / two:.2f}x as fast as"
        f" one on two cores. They take {two / local:.2f}x the time of two local threads."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--csv", type=Path, help="a synthetic log to reuse; it is written if it is not there")
    parser.add_argument("--memory-limit", default="4GB", help="of each worker")
    args = parser.parse_args()
    from gbdtlr.logs.synthetic import write_synthetic

    with tempfile.TemporaryDirectory() as folder:
        csv, warm_up, found = args.csv or Path(folder, "log.csv"), Path(folder, "warm-up.csv"), {}
        if not csv.exists():
            write_synthetic(csv, args.rows)
        write_synthetic(warm_up, 5000)
        for name, (workers, cores) in RUNS.items():
            with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
                found[name] = fresh.submit(measure, csv, warm_up, workers, cores, args.memory_limit).result()
    show(found)


if __name__ == "__main__":
    main()

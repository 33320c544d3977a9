"""Training on Dask workers against local threads: time by stage, bytes moved, peak memory and the serial share.

    python benchmarks/cluster.py [--rows 4000000] [--workers 2] [--shuffled]

Each run has fresh processes on loopback, and is confined to as many cores as there are workers (so this needs Linux).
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
from support import logs
from support.measuring import apart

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


def serial_seconds(client: Client) -> float:
    """The time that the store's worker has spent on its turns, and on handing out entries."""

    def spent(dask_scheduler):
        return sum(
            dask_scheduler.task_prefixes[name].all_durations["compute"]
            for name in ("turn", "known")
            if name in dask_scheduler.task_prefixes
        )

    return client.run_on_scheduler(spent)


def measure(log: logs.Log, warm_up: Path, workers: int, cores: int, memory: str) -> dict[str, float | str]:
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:cores])  # the cluster's processes inherit it
    import gbdtlr
    from gbdtlr.cluster import executor_for
    from gbdtlr.logs.options import ReadOptions
    from gbdtlr.model.file import save
    from gbdtlr.runtime.allocator import reuse_memory
    from gbdtlr.training.job import Job, silent
    from gbdtlr.training.options import Options
    from gbdtlr.training.pipeline import train
    from gbdtlr.training.roles import open_training_log

    reuse_memory()  # as the command line does
    options = Options(**(roles := log.roles))
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        client, pids = stack.enter_context(cluster(workers, memory, folder)) if workers else (None, {})
        pids = {"client": os.getpid(), **pids}

        def fit(paths, progress):
            with executor_for(cores, client) as executor:
                log = open_training_log(paths, options, ReadOptions())
                return train(Job(log=log, options=options, executor=executor, progress=progress)).model

        fit(warm_up, silent)  # imports and kernels, which a standing cluster has loaded
        if client:
            client.run(lambda: gbdtlr.train(warm_up, **roles) and None)
        moved, serial = (between_workers(client), serial_seconds(client)) if client else (0, 0)
        resting = peak_megabytes(pids["scheduler"]) if client else 0
        traffic, cpu = count_traffic(), {name: cpu_seconds(pid) for name, pid in pids.items()}
        stages, stage, since = Counter(), "Reading", time.perf_counter()

        def progress(name: str, *_: object) -> None:
            nonlocal stage, since
            now = time.perf_counter()
            stages[stage] += now - since
            stage, since = name, now

        model = fit(log.train, progress)
        progress("")
        figures = {"total, s": stages.total()} | {f"{name.lower()}, s": s for name, s in stages.items()}
        figures |= {f"CPU of {name}, s": cpu_seconds(pid) - cpu[name] for name, pid in pids.items()}
        figures |= {f"peak of {name}, MB": peak_megabytes(pid) for name, pid in pids.items()}
        if client:
            traffic["between workers"] = between_workers(client) - moved
            figures["the store's turns, s"] = serial_seconds(client) - serial
            figures["growth of scheduler, MB"] = peak_megabytes(pids["scheduler"]) - resting
            figures |= {f"{name}, MB": count / 1e6 for name, count in traffic.items()}
        save(model, folder / "model")
        digest = hashlib.sha256((folder / "model").read_bytes()).hexdigest()[:8]
        size = (folder / "model").stat().st_size / 1e6
        return figures | {"model file, MB": size, "its SHA-256": digest}


def show(found: dict[str, dict[str, float | str]]) -> None:
    print("| |", " | ".join(found), "|\n|---|" + "--:|" * len(found))
    for name in max(found.values(), key=len):
        cells = (figures.get(name, "") for figures in found.values())
        places = 0 if name.endswith("MB") else 1
        print(f"| {name} |", " | ".join(c if isinstance(c, str) else f"{c:,.{places}f}" for c in cells), "|")
    local, remote = found.values()
    print(
        f"\nThe workers take {remote['total, s'] / local['total, s']:.2f}x the time of as many threads, and the client"
        f" spends {remote['CPU of client, s'] / local['CPU of client, s']:.0%} of their CPU time."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--shuffled", action="store_true", help="train without the log's time")
    parser.add_argument("--memory-limit", default="4GB", help="of each worker")
    parser.add_argument(
        "--repeats", type=int, default=3, help="the two take turns, and each one's best counts"
    )
    args = parser.parse_args()
    log, warm_up = (apart(logs.make, "avazu", rows) for rows in (args.rows, 50_000))
    if args.shuffled:
        del log.roles["time"]
    runs = {f"{args.workers} local threads": 0, f"{args.workers} workers": args.workers}
    found = {name: [] for name in runs}
    for name, workers in [*runs.items()] * args.repeats:
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as fresh:
            job = log, warm_up.train, workers, args.workers, args.memory_limit
            found[name].append(fresh.submit(measure, *job).result())
    print(
        {name: [round(figures["total, s"], 1) for figures in each] for name, each in found.items()},
        end="\n\n",
    )
    show({name: min(each, key=lambda figures: figures["total, s"]) for name, each in found.items()})


if __name__ == "__main__":
    main()

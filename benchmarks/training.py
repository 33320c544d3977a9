"""Time, peak memory and test NE of training, from a CSV file to a model, beside the peers."""

import argparse
import json
import sys
import time
from functools import partial
from pathlib import Path

from support import logs
from support.measuring import apart, flags, gbdtlr, heading, row, run

# shape, rows, peers
CASES = {
    "avazu": ("avazu", 4_000_000, ["lightgbm", "vowpal_wabbit", "classic"]),
    "criteo": ("criteo", 2_000_000, ["lightgbm"]),
    "numeric": ("numeric", 500_000, ["lightgbm"]),
    "wide": ("wide", 100_000, ["lightgbm"]),
    "full": ("avazu", 40_000_000, []),
}


def ours(log):
    model = log.train.with_suffix(".gbdtlr")
    trained = gbdtlr("train", log.train, *flags(log.roles), "-o", model)
    return (
        trained.seconds,
        trained.peak_gb,
        json.loads(gbdtlr("evaluate", model, log.test, "--json").output)["ne"],
    )


def theirs(peer, log):
    started = time.time()
    job = json.dumps([peer, str(log.train), str(log.test), log.categorical, log.roles])
    done = run(sys.executable, Path(__file__).parent / "peers/train_file.py", job)
    found = json.loads(done.output.splitlines()[-1])
    return found["ready"] - started, done.peak_gb, found["ne"]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--skip", nargs="+", default=[], help="peers to leave out")
    parser.add_argument("--folder", type=Path, default=logs.FOLDER, help="for the logs, which take 9 GB")
    parser.add_argument(
        "--repeats", type=int, default=2, help="the tools take turns, and each one's best counts"
    )
    args = parser.parse_args()
    ours(apart(logs.make, "avazu", 50_000, args.folder))  # fills the cache of compiled kernels
    heading(
        "log",
        "tool",
        "seconds",
        "peak GB",
        "test NE",
        "time over ours",
        "memory over ours",
        "our NE over its",
    )
    times = {}
    for case in args.cases:
        shape, rows, peers = CASES[case]
        log, name = apart(logs.make, shape, rows, args.folder), f"{shape}, {rows:,} rows"
        tools = {"gbdtlr": ours} | {peer: partial(theirs, peer) for peer in peers if peer not in args.skip}
        rounds = [[tool(log) for tool in tools.values()] for _ in range(args.repeats)]
        best = [min(runs) for runs in zip(*rounds, strict=True)]
        times[case], peak, ne = best[0]
        for tool, (seconds, memory, score) in zip(tools, best, strict=True):
            ratios = f"{seconds / times[case]:.1f}", f"{memory / peak:.1f}", f"{ne / score:.4f}"
            row(
                name,
                tool,
                f"{seconds:.1f}",
                f"{memory:.2f}",
                f"{score:.4f}",
                *(ratios if tool != "gbdtlr" else [""] * 3),
            )
    if {"avazu", "full"} <= times.keys():
        print(f"\nTen times the rows took {times['full'] / times['avazu']:.1f} times as long.")


if __name__ == "__main__":
    main()

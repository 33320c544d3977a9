"""How long a first run spends on compiling kernels: its time with an empty cache, less that with a full one.

The commands run in order and share a cache, so each is charged only for what the earlier ones did not need.
"""

import argparse
import os
import resource
import sys
import tempfile
from pathlib import Path

import numpy as np
from support import logs
from support.measuring import flags, heading, row, run

SOURCE = Path(__file__).parents[1] / "src"
MAIN = "from gbdtlr.cli import main; main()"
LIVE = """
import csv, sys, gbdtlr
first = next(csv.DictReader(open(sys.argv[2])))
gbdtlr.load(sys.argv[1]).live().predict_one(first, id=1)
"""


def steps(log, folder, live):
    """Each step's name, and its Python programs with their arguments."""
    model, train = folder / "model", (MAIN, "train", log.train, *flags(log.roles))
    yield "train", [(*train, "-o", model)]
    yield "then predict", [(MAIN, "predict", model, log.train, "-o", folder / "scores.csv")]
    if live:
        yield (
            "then train and run a live model",
            [(*train, "--live", "1h", "-o", model), (LIVE, model, log.test)],
        )


def cost(programs, env):
    """Seconds on the clock, and of CPU time."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    seconds = sum(run(sys.executable, "-P", "-c", *program, env=env).seconds for program in programs)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return np.array([seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime])


def measure(source, log):
    live = (source / "gbdtlr/live").is_dir()
    with tempfile.TemporaryDirectory() as folder:
        env = os.environ | {"PYTHONPATH": str(source), "NUMBA_CACHE_DIR": folder}
        for name, programs in steps(log, Path(folder), live):
            cold, warm = cost(programs, env), cost(programs, env)
            row(source, name, *(f"{seconds:.1f}" for seconds in cold - warm))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", nargs="?", type=Path, help="another version's src folder, to compare with")
    parser.add_argument("--rows", type=int, default=20_000)
    args = parser.parse_args()
    log = logs.make("avazu", args.rows)
    heading("source", "step", "compiling s", "CPU s")
    for source in filter(None, (SOURCE, args.other)):
        measure(source, log)


if __name__ == "__main__":
    main()

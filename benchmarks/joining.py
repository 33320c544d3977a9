"""Time and peak memory of `join` on synthetic impressions, of which a tenth are clicked some minutes later."""

import argparse
import json
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from support.measuring import apart, gbdtlr, heading, row

BATCH = 1_000_000


def write(folder, rows):
    random = np.random.default_rng(0)
    with (folder / "shown.csv").open("wb") as shown, (folder / "clicks.csv").open("wb") as clicks:
        for start in range(0, rows, BATCH):
            size, options = min(BATCH, rows - start), pyarrow.csv.WriteOptions(include_header=not start)
            ids, times = random.integers(2**63, size=size), 1_750_000_000 + (start + np.arange(size)) // 50
            others = {
                name: random.integers(10**digits, size=size)
                for digits, name in enumerate(("slot", "site", "ad", "page", "user"), 1)
            }
            pyarrow.csv.write_csv(pa.table({"id": ids, "time": times, **others}), shown, options)
            hit = random.random(size) < 0.1
            late = times[hit] + random.exponential(300, hit.sum()).astype(int)
            pyarrow.csv.write_csv(pa.table({"id": ids[hit], "time": late}), clicks, options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=40_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as name:
        apart(write, folder := Path(name), rows)
        logs, how = (
            (folder / "shown.csv", "--clicks", folder / "clicks.csv"),
            ("--on", "id", "--time", "time", "--window", "30m"),
        )
        done = gbdtlr("join", *logs, *how, "-o", folder / "log.csv", "--json")
    heading("impressions", "clicks", "seconds", "peak GB")
    row(
        f"{rows:,}",
        f"{json.loads(done.output)['clicks']['total']:,}",
        f"{done.seconds:.0f}",
        f"{done.peak_gb:.2f}",
    )


if __name__ == "__main__":
    main()

"""How much of a full retraining's gain daily updates recover, and how fast they are.

A log is cut into ten parts in time. A model from parts 1 to 5 is updated with parts 6 to 9, one by one,
and tested on part 10 beside a model trained on parts 1 to 9.
"""

import argparse
import json
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.csv
from support import logs
from support.measuring import heading, row, timed

import gbdtlr


def read(path):
    names = pyarrow.csv.open_csv(path).schema.names
    options = pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(names, pa.string()))
    return pyarrow.csv.read_csv(path, convert_options=options)


def measure(name, table, roles):
    """`table` is in time order."""
    size = len(table) // 10
    parts = [table[at * size : (at + 1) * size] for at in range(10)]
    model = stale = gbdtlr.train(table[: 5 * size], **roles)
    stale.update(parts[5], force=True)  # loads the kernels
    updating, training = [], []
    for part in parts[5:9]:
        model, seconds = timed(model.update, part)
        updating.append(seconds)
        training.append(timed(gbdtlr.train, part, **roles)[1])
    retrained, seconds = timed(gbdtlr.train, table[: 9 * size], **roles)
    old, new, best = (each.evaluate(parts[9])["log_loss"] for each in (stale, model, retrained))
    entropy = retrained._fitted.objective.yardstick().entropy
    scores = (f"{loss / entropy:.4f}" for loss in (old, new, best))
    update, train = np.mean(updating), np.mean(training)
    row(
        name,
        *scores,
        f"{(old - new) / (old - best):.0%}",
        f"{update:.2f}",
        f"{train:.2f}",
        f"{train / update:.1f}",
        f"{seconds:.1f}",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, help="a suite folder, whose movielens_time is measured too")
    parser.add_argument("--rows", type=int, nargs="+", default=[1_000_000, 4_000_000])
    args = parser.parse_args()
    heading(
        "log", "stale NE", "updated", "retrained", "recovered", "update s", "train s", "ratio", "retrain s"
    )
    for rows in args.rows:
        log = logs.make("avazu", rows)
        measure(f"synthetic, {rows:,} rows", read(log.train), log.roles)
    if args.suite:
        about = json.loads((args.suite / "suite.json").read_text())["movielens_time"]
        table = pa.concat_tables(
            read(args.suite / "movielens_time" / f"{part}.csv.gz") for part in ("train", "test")
        )
        measure("movielens_time", table, {name: about[name] for name in ("label", "time")})


if __name__ == "__main__":
    main()

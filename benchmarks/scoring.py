"""Scoring beside its peers: a large CSV, one row, and the start of the command."""

import argparse
import csv
import itertools
import pickle
import subprocess
import sys
import tempfile
import timeit
from pathlib import Path

from support import logs
from support.measuring import apart, flags, gbdtlr, heading, row, run

HERE = Path(__file__).parent
PEER_ROWS = 1_000_000  # train the peer's 100 trees of 64 leaves


def train_peer(log, folder):
    import numpy as np
    import pandas as pd
    from peers import models as peers

    frame = pd.read_csv(log.train, dtype=dict.fromkeys(log.categorical, "category"), nrows=PEER_ROWS)
    known = {name: frame[name].cat.categories for name in log.categorical}
    features = peers.ordinal(frame[log.categorical].assign(hour_of_day=frame["hour"] % 100)).to_numpy()
    native = list(range(len(known)))
    booster = peers.boost(features, frame["click"], 100, 0, num_leaves=64, categorical_column=native)
    booster.save_model(folder / "model.txt")
    (folder / "categories.pickle").write_bytes(pickle.dumps(known))
    # lleaves is at its fastest on ordinal codes, which need no look-up in a set of categories.
    peers.boost(features, frame["click"], 100, 0, num_leaves=64).save_model(folder / "ordinal.txt")
    np.save(folder / "rows.npy", features[:1000])


def head(path, rows, target):
    with path.open() as source, target.open("w") as stream:
        stream.writelines(itertools.islice(source, rows + 1))
    return target


def one_row(model_path, log, folder, lleaves_python):
    """Microseconds a call, over 1,000 different rows."""
    from gbdtlr import load

    model = load(model_path)
    with log.test.open() as stream:
        rows = list(itertools.islice(csv.DictReader(stream), 1000))
    ours = min(timeit.repeat(lambda: list(map(model.predict_one, rows)), number=1, repeat=50)) * 1e3
    if not lleaves_python:
        return ours, float("nan")
    job = [folder / "ordinal.txt", folder / "rows.npy", "1", "50", "one-by-one"]
    return ours, float(
        subprocess.check_output([lleaves_python, "-I", HERE / "peers/lleaves_runner.py", *job])
    ) * 1e3


def best(call, repeats):
    return min((call() for _ in range(repeats)), key=lambda done: done.seconds)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=4_000_000)
    parser.add_argument("--lleaves-python", help="a Python that has lleaves")
    args = parser.parse_args()
    log = apart(logs.make, "avazu", args.rows)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        model, output = folder / "model", folder / "scores.csv"
        gbdtlr("train", log.train, *flags(log.roles), "-o", model)
        apart(train_peer, log, folder)
        small = head(log.test, 100, folder / "small.csv")
        quarter = head(log.train, args.rows // 4, folder / "quarter.csv")
        gbdtlr("predict", model, small, "-o", output)
        heading("work", "gbdtlr", "peer", "peer over gbdtlr")
        for path, rows, repeats in ((log.train, args.rows, 1), (quarter, args.rows // 4, 1), (small, 100, 5)):
            ours = best(lambda path=path: gbdtlr("predict", model, path, "-o", output), repeats)
            theirs = best(
                lambda path=path: run(sys.executable, HERE / "peers/score_file.py", folder, path, output),
                repeats,
            )
            cells = (f"{done.seconds:.2f} s, {done.peak_gb:.2f} GB" for done in (ours, theirs))
            row(f"predict, {rows:,} rows", *cells, f"{theirs.seconds / ours.seconds:.1f}")
        ours, theirs = one_row(model, log, folder, args.lleaves_python)
        row("one row", f"{ours:.1f} µs", f"{theirs:.1f} µs", f"{theirs / ours:.1f}")
        print(f"\n--help takes {best(lambda: gbdtlr('--help'), 5).seconds:.2f} s.")


if __name__ == "__main__":
    main()

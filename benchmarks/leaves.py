"""Time `LeafEncoder.apply` against LightGBM's pred_leaf, lleaves and YDF, with equal thread counts.

    python -m venv lleaves-env && lleaves-env/bin/pip install lleaves "llvmlite<0.45"
    python benchmarks/leaves.py --lleaves-python lleaves-env/bin/python

LightGBM, lleaves and LeafEncoder get the same trees and the same float64 array. YDF grows its own
forest of that size, and gets its rows already converted to its own format. lleaves and YDF are timed
on their fast paths, which give a score and no leaves. Each time is the best of several calls.
"""

import argparse
import subprocess
import tempfile
import timeit
from pathlib import Path

import lightgbm
import numpy as np
import ydf

from gbdtlr.estimators.leaf_encoder import LeafEncoder
from gbdtlr.runtime.threads import usable_cores

LEAVES, TRAINING_ROWS, REPEATS = 64, 10_000, 5
ROWS_TIMES_TREES = 10_000_000  # so that each forest takes about as long


def make_rows(rows, features, seed):
    """Half continuous features and half skewed integer codes, with a label that depends on them all."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(rows, features))
    x[:, 1::2] = np.exp(x[:, 1::2] + 2).round()
    margin = np.sin(2 * x).sum(axis=1) / 2 + x[:, 0] * np.cos(x[:, 1])
    return x, (margin + rng.logistic(size=rows) > 1).astype(int)


def best_time(call):
    return min(timeit.repeat(call, number=1, repeat=REPEATS))


def time_lleaves(python, booster, x, threads):
    with tempfile.TemporaryDirectory() as folder:
        model, rows = Path(folder, "model.txt"), Path(folder, "rows.npy")
        booster.save_model(model)
        np.save(rows, x)
        runner = Path(__file__).parent / "peers/lleaves_runner.py"
        command = [python, "-I", runner, model, rows, str(threads), str(REPEATS)]
        return float(subprocess.check_output(command))


def time_ydf(trees, train_x, train_y, x, threads):
    def columns(rows):
        return {f"x{at}": np.ascontiguousarray(column, np.float32) for at, column in enumerate(rows.T)}

    model = ydf.GradientBoostedTreesLearner(
        label="y",
        num_trees=trees,
        shrinkage=0.05,
        growing_strategy="BEST_FIRST_GLOBAL",
        max_num_nodes=LEAVES,
        max_depth=-1,
        validation_ratio=0.0,
        early_stopping="NONE",
        num_threads=threads,
    ).train(columns(train_x) | {"y": train_y}, verbose=0)
    assert model.num_nodes() == trees * (2 * LEAVES - 1)
    dataset = ydf.create_vertical_dataset(columns(x), data_spec=model.data_spec(), required_columns=[])
    return best_time(lambda: model.predict(dataset, num_threads=threads))


def measure(trees, options):
    """Seconds a row for each contender."""
    threads = options.threads
    train_x, train_y = make_rows(TRAINING_ROWS, options.features, seed=0)
    x, _ = make_rows(ROWS_TIMES_TREES // trees, options.features, seed=1)
    params = {"objective": "binary", "num_leaves": LEAVES, "learning_rate": 0.05, "min_data_in_leaf": 5}
    params |= {"num_threads": threads, "verbose": -1}
    booster = lightgbm.train(params, lightgbm.Dataset(train_x, train_y), trees)
    encoder = LeafEncoder(booster, n_jobs=threads).fit()
    assert encoder.forest_.leaf_offsets[-1] == trees * LEAVES
    assert (encoder.apply(x) == booster.predict(x, pred_leaf=True, num_threads=threads)).all()

    seconds = {
        "LeafEncoder": best_time(lambda: encoder.apply(x)),
        "LightGBM": best_time(lambda: booster.predict(x, pred_leaf=True, num_threads=threads)),
        "YDF": time_ydf(trees, train_x, train_y, x, threads),
    }
    if options.lleaves_python:
        seconds["lleaves"] = time_lleaves(options.lleaves_python, booster, x, threads)
    return {name: total / len(x) for name, total in seconds.items()}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--lleaves-python", help="a Python that has lleaves; without it, lleaves is left out")
    parser.add_argument("--trees", type=int, nargs="+", default=[10, 100, 1000])
    parser.add_argument("--features", type=int, default=22)
    parser.add_argument("--threads", type=int, default=usable_cores())
    options = parser.parse_args()

    peers = ["LightGBM", "YDF", *(["lleaves"] if options.lleaves_python else [])]
    print(f"Trees of {LEAVES} leaves, {options.features} features, {options.threads} thread(s).")
    print("Microseconds a row, and in brackets the ratio to LeafEncoder.\n")
    print("| trees | LeafEncoder |", " | ".join(peers), "|")
    print("|--:" * (len(peers) + 2) + "|")
    for trees in options.trees:
        times = measure(trees, options)
        ours = times["LeafEncoder"]
        cells = [f"{times[peer] * 1e6:.3f} ({times[peer] / ours:.1f}x)" for peer in peers]
        print(f"| {trees:,} | {ours * 1e6:.3f} |", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()

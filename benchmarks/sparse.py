"""Training from a Vowpal Wabbit file, beside Vowpal Wabbit; and one real table in each of four formats."""

import argparse
import json
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from peers.models import normalised_entropy
from peers.train_file import write_vowpal
from support import logs
from support.measuring import apart, gbdtlr, heading, row, run

from gbdtlr import train

VOWPAL = "import sys; from vowpalwabbit import Workspace; Workspace(arg_list=sys.argv[1:]).finish()"
FORMATS = ("csv", "libsvm", "libffm", "vw")


def against_vowpal(rows, folder):
    log, files = apart(logs.make, "avazu", rows), [folder / "train.vw", folder / "test.vw"]
    labels = [
        apart(write_vowpal, *pair, log.categorical, log.roles) for pair in zip(log[:2], files, strict=True)
    ]
    gbdtlr("train", files[1], "--label", "1", "-o", folder / "ours")  # fills the cache of compiled kernels
    ours = gbdtlr("train", files[0], "--label", "1", "-o", folder / "ours")
    ne = json.loads(gbdtlr("evaluate", folder / "ours", files[1], "--json").output)["ne"]
    vowpal = sys.executable, "-c", VOWPAL, "--quiet", "--loss_function=logistic"
    theirs = run(*vowpal, "-d", files[0], "-b", 24, "-l", 0.1, "-f", folder / "theirs")
    run(*vowpal, "-d", files[1], "-t", "-i", folder / "theirs", "-p", folder / "scores")
    scores = 1 / (1 + np.exp(-np.loadtxt(folder / "scores")))
    heading(f"{rows:,} rows", "seconds", "test NE")
    row("gbdtlr", f"{ours.seconds:.1f}", f"{ne:.4f}")
    row(
        "Vowpal Wabbit",
        f"{theirs.seconds:.1f}",
        f"{normalised_entropy(labels[1], scores, labels[0].mean()):.4f}",
    )


def lines(frame, clicks, categorical, form):
    """Categories are one-hot, numbered column by column. A missing value, and a zero, are left out."""
    cells, first = [np.where(clicks, "1", "-1" if form == "vw" else "0")], 1
    for field, (name, column) in enumerate(frame.items()):
        if name in categorical:
            codes, values = pd.factorize(column, sort=True)
            index, value, absent, first = (
                pd.Series(first + codes).astype(str),
                "1",
                codes < 0,
                first + len(values),
            )
        else:
            index, value, absent, first = str(first), column, column.astype(float).fillna(0) == 0, first + 1
        keyed = f"{name}=" + column if name in categorical else f"{name}:" + column
        cell = {"libsvm": index + ":" + value, "libffm": f"{field}:" + index + ":" + value, "vw": keyed}[form]
        cells += [np.full(len(frame), "|a")] * (form == "vw" and not field) + [
            cell.mask(absent, "").to_numpy()
        ]
    return [" ".join(filter(None, line)) + "\n" for line in zip(*cells, strict=True)]


def in_each_format(source, about, folder):
    frames = [pd.read_csv(source / f"{part}.csv.gz", dtype=str) for part in ("train", "test")]
    whole, split = pd.concat(frames, ignore_index=True), len(frames[0])
    clicks = whole.pop(about["label"]) == about["positive"]
    whole, found = whole.drop(columns=list(filter(None, [about["id"]]))), []
    for form in FORMATS:
        if form == "csv":
            head, *text = whole.assign(**{"1": 1 * clicks}).to_csv(index=False).splitlines(keepends=True)
        else:
            head, text = "", lines(whole, clicks, about["categorical"], form)
        for name, part in (("a", text[:split]), ("b", text[split:])):
            (folder / name).write_text(head + "".join(part))
        header = {"header": True} if head else {}
        models = (train(folder / "a", "1", seed=seed, **header) for seed in range(3))
        found.append(statistics.mean(model.evaluate(folder / "b", **header)["ne"] for model in models))
    return found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--suite", type=Path, help="a folder as for suite.py")
    parser.add_argument("--sets", nargs="+", default=["avazu", "criteo", "frappe", "movielens", "bank"])
    parser.add_argument("--rows", type=int, default=4_000_000, help="0 leaves Vowpal Wabbit out")
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if args.rows:
            against_vowpal(args.rows, Path(folder))
        if args.suite:
            heading("set", *FORMATS)
            for name in args.sets:
                about = json.loads((args.suite / "suite.json").read_text())[name]
                row(name, *(f"{ne:.4f}" for ne in in_each_format(args.suite / name, about, Path(folder))))


if __name__ == "__main__":
    main()

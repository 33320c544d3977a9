"""Accuracy and training time on a folder of real sets, beside five peers.

The folder holds suite.json and, for each set, train.csv.gz and test.csv.gz. The peers are told which
columns are categories; gbdtlr is told only the label, the time and the id.
"""

import argparse
import json
import statistics
import time
from pathlib import Path

import numpy as np
import pandas as pd
from peers.factors import dcn_v2, myfm
from peers.models import PEERS, normalised_entropy
from support.ablations import WITHOUT, without
from support.measuring import heading, row, timed

import gbdtlr
from gbdtlr.runtime.threads import usable_cores


def ours(folder, about):
    roles = {name: about[name] for name in ("label", "positive", "time", "id")}
    model, seconds = timed(gbdtlr.train, folder / "train.csv.gz", **roles)
    return model.evaluate(folder / "test.csv.gz"), seconds


def theirs(folder, about, peers=PEERS, clock=time.perf_counter):
    """Each peer's NE and seconds."""
    label, categorical = about["label"], about["categorical"]
    frames = [
        pd.read_csv(folder / f"{part}.csv.gz", dtype=dict.fromkeys([label, *categorical], str))
        for part in ("train", "test")
    ]
    train_labels, test_labels = ((frame[label] == about["positive"]).to_numpy(int) for frame in frames)
    unused = [name for name in (label, about["id"]) if name]
    train, test = (frame.drop(columns=unused) for frame in frames)
    found = {}
    for peer in peers:
        started = clock()
        scores, seconds = peer(train, train_labels, test, categorical, usable_cores()), clock() - started
        found[peer.__name__] = normalised_entropy(test_labels, scores, train_labels.mean()), seconds
    return found


def compare(suite, sets, recorded):
    names = [peer.__name__ for peer in PEERS]
    heading("set", *names, "gbdtlr", "over best peer", "gbdtlr s", "catboost s")
    ratios, times, own = [], [], {}
    for name, about in sets.items():
        own[name], seconds = ours(suite / name, about)
        peers = (
            {peer: (ne, np.nan) for peer, ne in about["peer_ne"].items()}
            if recorded
            else theirs(suite / name, about)
        )
        ratios.append(own[name]["ne"] / min(ne for ne, _ in peers.values()))
        times.append((seconds, peers["catboost"][1]))
        scores = [*(peers[peer][0] for peer in names), own[name]["ne"], ratios[-1]]
        row(name, *(f"{score:.4f}" for score in scores), *(f"{part:.1f}" for part in times[-1]))
    seconds, catboost = np.sum(times, axis=0)
    print(
        f"\nOver the best peer: geometric mean {statistics.geometric_mean(ratios):.4f}, worst {max(ratios):.4f}."
    )
    print(
        f"Training: {seconds:.1f} s against CatBoost's {catboost:.1f} s, {catboost / seconds:.1f} times as fast."
    )
    heading("set", "GBDT+LR", "trees alone", "LR alone", "calibration", "its sampling error")
    for name, found in own.items():
        scores = [found["models"][model]["ne"] for model in ("GBDT+LR", "trees alone", "LR alone")]
        clicks = sum(found["confusion_matrix"][1])
        error = 1.96 * np.sqrt((1 - clicks / found["rows"]) / clicks)
        row(name, *(f"{score:.4f}" for score in scores), f"{found['calibration']:.3f}", f"{error:.3f}")


def against_factors(suite, sets):
    """NE and CPU seconds, each with its scoring of the test rows."""
    heading(
        "set",
        *(f"{name}{unit}" for name in ("myFM", "DCN V2", "gbdtlr") for unit in ("", " CPU s")),
        "log loss",
    )
    for name, about in sets.items():
        peers, started = theirs(suite / name, about, (myfm, dcn_v2), time.process_time), time.process_time()
        own, seconds = ours(suite / name, about)[0], time.process_time() - started
        cells = (
            text
            for ne, cpu in (*peers.values(), (own["ne"], seconds))
            for text in (f"{ne:.4f}", f"{cpu:.1f}")
        )
        row(name, *cells, f"{own['log_loss']:.4f}")


def ablate(suite, sets):
    """How much NE rises without each stage."""
    heading("without", *sets, "geometric mean")
    whole = np.array([ours(suite / name, about)[0]["ne"] for name, about in sets.items()])
    for stage in WITHOUT:
        with without(stage):
            ratios = [ours(suite / name, about)[0]["ne"] for name, about in sets.items()] / whole
        row(stage, *(f"{ratio - 1:+.2%}" for ratio in (*ratios, statistics.geometric_mean(ratios))))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("suite", type=Path)
    parser.add_argument("--sets", nargs="+", help="only these")
    parser.add_argument("--recorded", action="store_true", help="take the peers' NE from suite.json")
    parser.add_argument(
        "--ablate", action="store_true", help="leave out each stage in turn, and run no peers"
    )
    parser.add_argument("--factors", action="store_true", help="run myFM and DCN V2 as the peers")
    args = parser.parse_args()
    sets = json.loads((args.suite / "suite.json").read_text())
    sets = {name: sets[name] for name in args.sets or sets}
    first = next(iter(sets))
    ours(args.suite / first, sets[first])  # loads the kernels, as importing a peer loads its library
    if args.ablate:
        ablate(args.suite, sets)
    elif args.factors:
        against_factors(args.suite, sets)
    else:
        compare(args.suite, sets, args.recorded)


if __name__ == "__main__":
    main()

"""Live models on real logs, beside Vowpal Wabbit and LightGBM with hand-made recency features.

The folder holds `suite` and `large`, each as for suite.py. Every tool gets each label after the same delay.
"""

import argparse
import json
import statistics
import tempfile
from pathlib import Path

import pandas as pd
from peers.live import RATES, lightgbm_recency, vowpal_binding, vowpal_wabbit
from peers.models import normalised_entropy
from support.measuring import heading, row, timed

import gbdtlr
from gbdtlr.runtime.threads import usable_cores

# The folder, the delay in seconds, and the keys that LightGBM's features are made for.
SETS = {
    "news": ("large", 300, ["user_id", "article_id", "user_id article_id", "session_id article_id"]),
    "movielens_time": ("suite", 0, ["user_id", "movie_id"]),
    "grocery": (
        "large",
        28 * 86400,
        ["household_id", "product_id", "household_id product_id", "household_id product_type"],
    ),
}
LISTS, BINDING_ROWS, SEEDS = ["history"], 20_000, 3


def loop(live, rows, label):
    for at, one in enumerate(rows):
        live.predict_one(one, id=at)
        if one[label] == "1":
            live.click(at)


def ours(source, about, delay, seeds):
    """The mean NE, calibration and frozen NE; and the rows a second of a backtest and of `live()`."""
    train = source / "train.csv.gz", about["label"]
    models = [gbdtlr.train(*train, time=about["time"], live=f"{delay}s", seed=seed) for seed in range(seeds)]
    test = pd.read_csv(source / "test.csv.gz", dtype=str, keep_default_na=False)
    with tempfile.TemporaryDirectory() as folder:
        test.to_csv(path := Path(folder, "test.csv"), index=False)
        runs = [timed(model.backtest, path) for model in (models * SEEDS)[:SEEDS]]
    figures = ((found["ne"], found["calibration"], found["models"]["left frozen"]["ne"]) for found, _ in runs)
    rows = test[:BINDING_ROWS].to_dict("records")
    looped = min(timed(loop, model.live(), rows, about["label"])[1] for model in (models * SEEDS)[:SEEDS])
    return (
        *map(statistics.mean, zip(*figures, strict=True)),
        len(test) / min(s for _, s in runs),
        len(rows) / looped,
    )


def theirs(source, about, delay, keys, rates):
    """Vowpal Wabbit's NE, LightGBM's, and the rows a second of Vowpal Wabbit and of its binding."""
    frames = [pd.read_csv(source / f"{part}.csv.gz", dtype=str) for part in ("train", "test")]
    whole, split = (
        pd.concat(frames, ignore_index=True).drop(columns="request_id", errors="ignore"),
        len(frames[0]),
    )
    times, categorical = whole.pop(about["time"]), [name for name in about["categorical"] if name in whole]
    seconds = (
        times.astype(float)
        if times[0].isdigit()
        else (pd.to_datetime(times) - pd.Timestamp(0)).dt.total_seconds()
    )
    whole = whole.assign(label=1 * (whole.pop(about["label"]) == about["positive"]), seconds=seconds)

    def ne(scores):
        return normalised_entropy(whole.label[split:], scores, whole.label[:split].mean())

    runs = [vowpal_wabbit(whole, split, delay, categorical, LISTS, rate) for rate in rates]
    given = whole, split, delay, categorical, [key.split() for key in keys], usable_cores()
    trees = ne(lightgbm_recency(*given)) if keys else float("nan")
    binding = BINDING_ROWS / vowpal_binding(whole[split : split + BINDING_ROWS], categorical, LISTS)
    return (
        min(ne(scores) for scores, _ in runs),
        trees,
        (len(whole) - split) / min(s for _, s in runs),
        binding,
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=list(SETS))
    parser.add_argument("--speed", action="store_true", help="one seed, one rate and no LightGBM")
    args, speeds = parser.parse_args(), []
    heading("set", "live", "calibration", "left frozen", "Vowpal Wabbit", "LightGBM")
    for name in args.sets:
        group, delay, keys = SETS[name]
        given = (
            args.folder / group / name,
            json.loads((args.folder / group / "suite.json").read_text())[name],
            delay,
        )
        own, peers = (
            (ours(*given, 1), theirs(*given, [], RATES[:1]))
            if args.speed
            else (ours(*given, SEEDS), theirs(*given, keys, RATES))
        )
        row(name, *(f"{figure:.4f}" for figure in (*own[:3], *peers[:2])))
        speeds.append((name, own[3], peers[2], own[4], peers[3]))
    heading("rows a second", "backtest", "Vowpal Wabbit", "live()", "its Python binding")
    for name, *rates in speeds:
        row(name, *(f"{rate:,.0f}" for rate in rates))


if __name__ == "__main__":
    main()

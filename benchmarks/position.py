"""`--position`, on synthetic logs that an earlier ranker ordered, and on a real search log.

FOLDER holds the search set's train.csv.gz and test.csv.gz.
"""

import argparse
import statistics
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import expit
from scipy.stats import spearmanr
from sklearn.linear_model import LogisticRegression
from sklearn.preprocessing import OneHotEncoder
from support.measuring import heading, row

import gbdtlr

SEEDS, SLOTS = 3, 8
# The items, the noise of the earlier ranker, and whether position multiplies the probability rather than the odds.
# Last, how much the ranker favours some items for no good reason.
LOGS = {
    "300 items": (300, 0.6, False),
    "300 items, examination model": (300, 0.6, True),
    "3,000 items": (3000, 0.3, False),
    "300 items, a ranker with favourites": (300, 0.6, False, 2),
}


def ranked(pages, seed, items, noise, examined, prejudice=0):
    relevance, random = np.random.default_rng(7).normal(0, 0.8, items), np.random.default_rng(seed)
    shown = random.integers(items, size=(pages, SLOTS))
    order = np.argsort(
        random.normal(0, noise, shown.shape) - (relevance + prejudice * np.roll(relevance, 1))[shown]
    )
    shown, position = np.take_along_axis(shown, order, 1).ravel(), np.tile(np.arange(1, SLOTS + 1), pages)
    merit = relevance[shown]
    chance = expit(merit - 1) / position if examined else expit(merit - 1.3 - 0.9 * np.log(position))
    log = pd.DataFrame({"item": [f"i{at}" for at in shown], "position": position})
    return log.assign(click=1 * (random.random(len(log)) < chance)), merit


def synthetic(seed, *kind):
    (train, _), (test, merit) = ranked(12_000, 2 * seed + 10, *kind), ranked(12_000, 2 * seed + 11, *kind)
    scores = gbdtlr.train(train, "click", position="position", seed=seed).predict(test[["item"]])
    unaware = gbdtlr.train(train.drop(columns="position"), "click", seed=seed).predict(test)
    encoder = OneHotEncoder(handle_unknown="ignore").fit(train[["item", "position"]])
    oracle = LogisticRegression(max_iter=500).fit(encoder.transform(train[["item", "position"]]), train.click)
    theirs = oracle.decision_function(encoder.transform(test[["item"]].assign(position=1)))
    return *(spearmanr(own, merit)[0] for own in (scores, theirs, unaware)), scores.sum() / test.click.sum()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    folder = parser.parse_args().folder
    warnings.simplefilter("ignore", gbdtlr.GbdtlrWarning)
    heading(
        "rank correlation with relevance",
        "--position",
        "LR on item and position",
        "position left out",
        "calibration",
    )
    for name, kind in LOGS.items():
        row(name, *(f"{mean:.3f}" for mean in np.mean([synthetic(seed, *kind) for seed in range(SEEDS)], 0)))
    heading("search", "test NE")
    for name, position in (("position as a plain column", None), ("--position", "position")):
        models = (
            gbdtlr.train(folder / "train.csv.gz", "click", position=position, seed=at) for at in range(SEEDS)
        )
        row(name, f"{statistics.mean(model.evaluate(folder / 'test.csv.gz')['ne'] for model in models):.4f}")


if __name__ == "__main__":
    main()

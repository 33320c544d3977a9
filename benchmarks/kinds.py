"""What lists and text are worth on real logs, beside CatBoost with text features and the lists expanded by hand.

The folder holds `search` and `ml1m`, each with train.csv.gz and test.csv.gz.
"""

import argparse
import re
import statistics
from pathlib import Path

import numpy as np
import pandas as pd
from peers.models import normalised_entropy
from support.measuring import heading, row, timed

import gbdtlr

SEEDS = 3
FILMS = ["user_id", "movie_id", "gender", "age", "occupation", "zip"], "title", "genres"
# The categories, the text and the list.
SETS = {
    "search": (["request_id", "query_id", "url_id", "host"], "query", None),
    "ml1m": FILMS,
    "new films": FILMS,
}


def frames(folder, name):
    """In "new films", the test rows are all the ratings of a fifth of the films."""
    source = folder / ("ml1m" if name == "new films" else name)
    train, test = (pd.read_csv(source / f"{part}.csv.gz", dtype=str) for part in ("train", "test"))
    if name != "new films":
        return train, test
    whole = pd.concat([train, test], ignore_index=True)
    films = np.sort(whole["movie_id"].unique())
    held = whole["movie_id"].isin(np.random.default_rng(0).choice(films, len(films) // 5, replace=False))
    return whole[~held], whole[held]


def words(text):
    """CatBoost parts words at spaces, which Chinese does not have."""
    return " ".join(re.findall(r"[\u3400-\u9fff]|[^\W\u3400-\u9fff]+", text.lower()))


def catboost(train, test, categories, text, items, threads):
    from catboost import CatBoostClassifier

    categories = [*categories, text, *filter(None, [items])]
    known = train[items].str.get_dummies("|").columns if items else []

    def expanded(frame):
        columns = frame.drop(columns="click").fillna(dict.fromkeys(categories, ""))
        columns = columns.astype(dict.fromkeys(columns.columns.difference(categories), float))
        columns["words"] = columns[text].map(words)
        return (
            columns.join(columns[items].str.get_dummies("|").reindex(columns=known, fill_value=0))
            if items
            else columns
        )

    model = CatBoostClassifier(
        cat_features=categories,
        text_features=["words"],
        thread_count=threads,
        verbose=0,
        allow_writing_files=False,
    )
    labels, truth = (frame["click"].astype(int) for frame in (train, test))
    scores = model.fit(expanded(train), labels).predict_proba(expanded(test))[:, 1]
    return normalised_entropy(truth, scores, labels.mean())


def ours(train, test, **options):
    runs = [timed(gbdtlr.train, train, "click", seed=seed, **options) for seed in range(SEEDS)]
    ne = statistics.mean(model.evaluate(test)["ne"] for model, _ in runs)
    return f"{ne:.4f}", f"{statistics.median(seconds for _, seconds in runs):.1f}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--only", choices=["gbdtlr", "catboost"])
    parser.add_argument("--threads", type=int, default=-1, help="for CatBoost")
    args = parser.parse_args()
    heading("set", "gbdtlr", "seconds", "as plain categories", "seconds", "CatBoost", "seconds")
    for name, (categories, text, items) in SETS.items():
        (train, test), cells = frames(args.folder, name), [""] * 6
        if args.only != "catboost":
            cells[:4] = *ours(train, test), *ours(train, test, categorical=list(filter(None, [text, items])))
        if args.only != "gbdtlr":
            ne, seconds = timed(catboost, train, test, categories, text, items, args.threads)
            cells[4:] = f"{ne:.4f}", f"{seconds:.0f}"
        row(name, *cells)


if __name__ == "__main__":
    main()

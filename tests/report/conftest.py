import numpy as np
import pandas as pd
import pytest

import gbdtlr
from gbdtlr.columns.reading import Reading
from gbdtlr.logs.log import open_log

KINDS = {
    "default": {"label": "click", "ignore": ["amount", "note"], "weight": "w"},
    "classic": {
        "label": "click",
        "ignore": ["amount", "note", "w"],
        "preset": "classic",
        "negatives_kept": 0.5,
    },
    "regression": {"label": "amount", "ignore": ["click", "note", "w"], "task": "regression"},
}


def make_log(rows, seed):
    random = np.random.default_rng(seed)
    site, slot, device = (
        random.zipf(1.3, rows) % (300 + 50 * seed),
        random.integers(-1, 5, rows),
        random.integers(0, 5, rows),
    )
    price = np.where(random.random(rows) < 0.15, np.nan, random.normal(0, 2, rows).round(2))
    signal = np.sin(site) + 1.5 * ((slot > 2) ^ (device < 2)) + np.nan_to_num(np.tanh(price), nan=1.5) - 2
    return pd.DataFrame(
        {
            "time": 1_700_000_000 + 200_000 * seed + np.sort(random.integers(0, 200_000, rows)),
            "site": [f"s{number}" for number in site],
            "slot": slot,
            "设备": np.array(["手机", "平板", "smart TV", "desktop", None])[device],
            "price": price,
            "noise": random.random(rows).round(3),
            "note": random.choice(["a", "b", "c"], rows),
            "w": random.integers(1, 4, rows),
            "click": (random.random(rows) < 1 / (1 + np.exp(-signal))).astype(int),
            "amount": 50 + 10 * signal + random.normal(0, 5, rows),
        }
    )


@pytest.fixture(scope="session")
def days():
    return make_log(3000, 0)


@pytest.fixture(scope="session")
def later():
    return make_log(1500, 1)


@pytest.fixture(scope="session")
def models(days):
    return {
        kind: gbdtlr.train(days, time="time", trees=8, threads=1, **options)
        for kind, options in KINDS.items()
    }


@pytest.fixture(params=list(KINDS))
def model(request, models):
    return models[request.param]


@pytest.fixture
def rows(model, later):
    """The later log, as the model reads it."""
    log = open_log(later)
    (rows,) = Reading.of(log, model._fitted.schema, labelled=False).all_rows(log)
    return rows

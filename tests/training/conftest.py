import numpy as np
import pandas as pd
import pytest

WIDE, NARROW = (300, 120, 40, 6), (12, 8, 5, 3)  # the values of user, ad, site and position


def _traffic(rows, seed=0, sizes=WIDE, base=-1.8):
    """Independent rows of one world, whatever the seed. `odds` holds their true log odds."""
    world, random = np.random.default_rng(99), np.random.default_rng(seed)
    log, odds = {}, np.full(rows, base, float)
    for name, size in zip(("user", "ad", "site", "position"), sizes, strict=True):
        values = random.integers(size, size=rows)
        odds += world.normal(0, 0.55, size)[values]
        log[name] = values + 1 if name == "position" else np.char.add(name[0], values.astype(str))
    if sizes == WIDE:
        log["price"] = random.gamma(2, 10, rows).round(2)
        odds -= 0.02 * (log["price"] - 20)
    log["click"] = (random.random(rows) < 1 / (1 + np.exp(-odds))).astype(int)
    return pd.DataFrame(log).assign(odds=odds)


@pytest.fixture(scope="session")
def traffic():
    """Make a frame of independent rows. In a narrow one, equal rows are common."""
    return lambda rows, seed=0, narrow=False, **options: _traffic(
        rows, seed, NARROW if narrow else WIDE, **options
    ).drop(columns="odds")


@pytest.fixture(scope="session")
def page_views():
    """Make page views of five ads, one of them clicked. The id's name does not give it away."""

    def page_views(views, seed=0):
        log = _traffic(5 * views, seed)
        liking = log.pop("odds").to_numpy() + np.random.default_rng(seed + 50).gumbel(size=len(log))
        log["click"] = np.eye(5, dtype=int)[liking.reshape(-1, 5).argmax(axis=1)].ravel()
        return log.assign(token=[f"t{seed}-{row // 5}" for row in range(len(log))])

    return page_views

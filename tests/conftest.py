import contextlib
import io
import logging
import sys
from typing import NamedTuple
from unittest import mock

import numpy as np
import pandas as pd
import pyarrow.fs
import pytest
from hypothesis import HealthCheck, settings
from moto.server import ThreadedMotoServer

import gbdtlr
from gbdtlr.cli import main
from gbdtlr.features.store import CODE_COLUMN

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


class Run(NamedTuple):
    code: int
    out: str
    err: str


def _cli(*args):
    out, err = (io.TextIOWrapper(io.BytesIO(), "utf-8", write_through=True) for _ in range(2))
    with (
        mock.patch.object(sys, "argv", ["gbdtlr", *map(str, args)]),
        mock.patch("signal.signal"),
        mock.patch.dict("os.environ"),
        mock.patch.object(logging.getLogger("gbdtlr"), "handlers", []),
        contextlib.redirect_stdout(out),
        contextlib.redirect_stderr(err),
        pytest.raises(SystemExit) as ended,
    ):
        main()
    return Run(ended.value.code or 0, out.buffer.getvalue().decode(), err.buffer.getvalue().decode())


def _click_table(rows=500, seed=0):
    random = np.random.default_rng(seed)
    site, banner = random.integers(5, size=rows), random.integers(3, size=rows)
    price = random.gamma(2, 10, rows).round(2)
    return {
        "id": [str(2**64 - 1 - 7 * row - seed * 10**6) for row in range(rows)],
        "site": [["12345e67", "00001005", "1234e567", "1005", "news"][at] for at in site],
        "banner": (1005 + banner).tolist(),
        "price": price.tolist(),
        "click": (random.random(rows) < 0.03 + 0.08 * site + 0.1 * banner + 0.25 * (price > 25))
        .astype(int)
        .tolist(),
    }


def _csv_text(table):
    rows = [table, *zip(*table.values(), strict=True)]
    return "".join(",".join("" if cell is None else str(cell) for cell in row) + "\n" for row in rows)


@pytest.fixture(scope="session")
def cli():
    """Run the command line in this process. An uncaught exception fails the test."""
    return _cli


@pytest.fixture(scope="session")
def click_table():
    """Make a small log, as a dict of lists, whose clicks depend on site, banner and price."""
    return _click_table


@pytest.fixture(scope="session")
def csv_text():
    """Spell a dict of lists as a CSV, without quotes."""
    return _csv_text


@pytest.fixture(scope="session")
def small_log(tmp_path_factory):
    """`click_table()` as a CSV file."""
    path = tmp_path_factory.mktemp("small") / "log.csv"
    path.write_text(_csv_text(_click_table()))
    return path


@pytest.fixture(scope="session")
def small_model(small_log):
    return gbdtlr.train(small_log, "click", id="id", trees=10)


@pytest.fixture(scope="session")
def small_model_path(small_model, small_log):
    small_model.save(path := small_log.with_name("small.gbdtlr"))
    return path


@pytest.fixture
def write(tmp_path):
    """Write text or bytes to a new file."""

    def write(content, name="log.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture(scope="session")
def codes():
    """A model's code for each of its keys."""

    def codes(model):
        store = model._fitted.store
        return dict(zip(store.keys().tolist(), store.entries["counts"][:, CODE_COLUMN].tolist(), strict=True))

    return codes


@pytest.fixture
def s3():
    """A function from a path in a fresh bucket to its URI, and the file system."""
    server = ThreadedMotoServer("127.0.0.1", port=0, verbose=False)
    server.start()
    query = f"scheme=http&endpoint_override=127.0.0.1:{server.get_host_and_port()[1]}&region=us-east-1"
    system, _ = pyarrow.fs.FileSystem.from_uri(f"s3://dummy:dummy@logs?{query}&allow_bucket_creation=true")
    system.create_dir("logs")
    yield lambda path: f"s3://dummy:dummy@logs/{path}?{query}", system
    server.stop()


@pytest.fixture(scope="session")
def tastes():
    """Make a frame whose labels follow the product of a user's vector and an item's."""

    def tastes(rows, seed=0, amounts=False):
        world, random = np.random.default_rng(99), np.random.default_rng(seed)
        log = pd.DataFrame(
            {
                name: random.integers(size, size=rows)
                for name, size in (("user", 400), ("item", 300), ("slot", 3))
            }
        )
        odds = np.einsum(
            "ij,ij->i", *(world.normal(0, 1.1, (400, 3))[log[name]] for name in ("user", "item"))
        )
        odds += 0.4 * log.slot - 1
        return log.assign(
            click=odds + random.normal(size=rows) if amounts else 1 * (odds > random.logistic(size=rows))
        )

    return tastes


@pytest.fixture(scope="session")
def shop():
    """Make a frame with known effects in items, in a list holding a category, in words and in vectors.

    Its column `chance` has the true probabilities.
    """

    def shop(rows, seed=0, taste=0.0):
        world, random = np.random.default_rng(7), np.random.default_rng(seed)
        tag_effects, word_effects, axis = (
            world.normal(0, 0.4, 80),
            world.normal(0, 0.35, 120),
            world.normal(size=12),
        )
        vocabulary = ["".join(letters) for letters in world.choice(list("bdfgklmnprstaeiouéß"), (120, 6))]
        users, traits = world.normal(size=(150, 2)), world.normal(size=(80, 2))
        tags, seen, words = (
            [np.unique(random.integers(values, size=size)) for size in random.integers(least, most, rows)]
            for values, least, most in ((80, 0, 7), (30, 0, 12), (120, 2, 8))
        )
        user, shelf = random.integers(150, size=rows), random.integers(30, size=rows)
        vectors = random.normal(size=(2, rows, 12)).round(3)
        ad, query = vectors / np.linalg.norm(vectors, axis=2, keepdims=True)
        odds = 0.7 * ad @ axis + 2 * (ad * query).sum(axis=1) - 1.2
        odds += [
            tag_effects[own].sum() + taste * (traits[own] @ users[at]).sum()
            for own, at in zip(tags, user, strict=True)
        ]
        odds += [word_effects[own].sum() for own in words]
        odds += [1.3 * (at in own) for own, at in zip(seen, shelf, strict=True)]
        chance = 1 / (1 + np.exp(-odds))
        return pd.DataFrame(
            {
                "click": 1 * (random.random(rows) < chance),
                "user.id": user,
                "user.seen": [[f"c{at}" for at in own] for own in seen],
                "ad.shelf": [f"c{at}" for at in shelf],
                "ad.tags": [[f"t{at}" for at in own] for own in tags],
                "ad.title": [
                    " ".join(vocabulary[at] for at in random.permutation(own)).capitalize() for own in words
                ],
                "ad.vector": vectors[0].tolist(),
                "query": vectors[1].tolist(),
                "chance": chance,
            }
        )

    return shop


@pytest.fixture(scope="session")
def nest():
    """Turn a flat row's dotted names into records."""

    def nest(row):
        nested = {}
        for name, value in row.items():
            outer, _, inner = name.partition(".")
            nested[outer] = nested.get(outer, {}) | {inner: value} if inner else value
        return nested

    return nest


@pytest.fixture(scope="session")
def shop_model(shop):
    return gbdtlr.train(shop(20_000, taste=0.5).drop(columns="chance"), "click")


def _feed(rows, seed=0):
    """Stories live for an hour and have an appeal of their own, and a reader tires of one that was just shown."""
    random = np.random.default_rng(seed)
    time = 1_750_000_000 + np.sort(random.integers(6 * rows, size=rows // 3)).repeat(3)
    story = (time - time[0]) // 400 + random.integers(9, size=len(time))
    log = pd.DataFrame(
        {"time": time, "reader": random.integers(60, size=rows // 3).repeat(3), "story": story}
    )
    again = log.time.groupby([log.reader, log.story]).transform("min") < log.time
    odds = random.normal(0, 1, story.max() + 1)[story] - 2 * again - 0.5
    log["tags"] = [[f"t{at % 7}", f"u{at % 3}"][: at % 3] for at in random.integers(21, size=len(log))]
    return log.assign(story=[f"s{at}" for at in story], click=1 * (odds > random.logistic(size=len(log))))


@pytest.fixture(scope="session")
def feed():
    """Rows to train on, and later ones."""
    log = _feed(24_000)
    return log[:18_000], log[18_000:].reset_index(drop=True)


@pytest.fixture(scope="session")
def live_model(feed):
    return gbdtlr.train(feed[0], "click", time="time", live="1m")


@pytest.fixture(scope="session")
def play():
    """Feed a frame to a live loop, reporting each click at once, and give the scores."""

    def play(live, frame):
        scores = []
        for at, row in zip(frame.index, frame.to_dict("records"), strict=True):
            scores.append(live.predict_one(row, id=at))
            assert not row["click"] or live.click(at)
        return np.array(scores)

    return play

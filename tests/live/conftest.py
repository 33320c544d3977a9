import numpy as np
import pandas as pd
import pytest

import gbdtlr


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

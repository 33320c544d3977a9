"""`join`, against a slow obvious twin, and as users run it."""

import json

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbdtlr

EVENTS = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 12)), max_size=12)


def joined(folder, impressions, clicks=None, **options):
    found = gbdtlr.join(impressions, clicks=clicks, output=folder / "out.parquet", **options)
    return found, pd.read_parquet(folder / "out.parquet")


@given(EVENTS, EVENTS, st.integers(0, 5))
def test_labels_and_counts_are_those_of_a_plain_loop(tmp_path_factory, shown, clicks, window):
    shown, clicks = [(9, 0), *shown, (8, 14), (8, 14)], [(9, 0), *clicks]
    hit, fates = set(), dict.fromkeys(["counted", "repeated", "late", "early", "unmatched"], 0)
    for key, time in clicks:
        times = [at for own, at in shown if own == key]
        last = max((at for at in times if at <= time), default=None)
        fate = (
            "unmatched"
            if not times
            else "early"
            if last is None
            else "late"
            if time - last > window
            else None
        )
        fates[fate or ("repeated" if (key, last) in hit else "counted")] += 1
        hit |= set() if fate else {(key, last)}
    logs = (pd.DataFrame(events, columns=["k", "t"]) for events in (shown, clicks))
    found, log = joined(tmp_path_factory.mktemp("join"), *logs, on="k", time="t", window=window)
    assert log.to_numpy().tolist() == [[*one, one in hit] for one in shown if one[1] + window <= 14]
    assert fates.items() <= found["clicks"].items()


@pytest.fixture(scope="module")
def traffic():
    """Thirty days of impressions, whose conversions take about two days."""
    random, rows = np.random.default_rng(0), 60_000
    log = pd.DataFrame(
        {"id": [str(2**64 - 1 - row) for row in range(rows)], "ad": random.integers(20, size=rows)}
    )
    log["at"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(
        np.sort(random.integers(30 * 86400, size=rows)), "s"
    )
    bought = log["at"] + pd.to_timedelta(random.exponential(1.5 * 86400, rows).round(), "s")
    log["bought"] = bought.where((random.random(rows) < 0.02 + 0.01 * log.ad) & (bought <= log["at"].max()))
    return log


def test_a_model_of_late_conversions_is_calibrated(traffic, tmp_path):
    found, log = joined(tmp_path, traffic, time="at", click_time="bought", window="7d")
    assert list(log) == ["id", "ad", "at", "click"] and found["rows"] == pytest.approx(46_000, rel=0.02)
    assert found["clicks"]["delays"]["50%"] == pytest.approx(86400, rel=0.15)
    model = gbdtlr.train(log, "click", time="at")
    assert model.predict(traffic).mean() == pytest.approx((0.02 + 0.01 * traffic.ad).mean(), rel=0.05)


def test_the_command_joins_files_whose_keys_and_times_are_spelt_differently(traffic, tmp_path, cli):
    traffic.drop(columns="bought").to_csv(tmp_path / "shown.csv", index=False)
    clicks = traffic.dropna()
    lines = (
        f'{{"ID": {key}, "when": {time.value // 10**6}}}\n'
        for key, time in zip(clicks.id, clicks.bought, strict=True)
    )
    (tmp_path / "clicks.jsonl").write_text("".join(lines))
    (tmp_path / "ads.csv").write_text(
        "ad;price;at\n" + "".join(f"{ad}.0;{ad},5;=x{ad}\n" for ad in range(15))
    )
    logs = tmp_path / "shown.csv", "--clicks", tmp_path / "clicks.jsonl", "--table", f"{tmp_path}/ads.csv:ad"
    command = (
        "join",
        *logs,
        "--on",
        "id",
        "--time",
        "at",
        "--click-time",
        "when",
        "--window",
        "1d",
        "-o",
        tmp_path / "out.csv",
    )
    assert "late" in cli(*command).out
    found, log = json.loads(cli(*command, "--json").out), pd.read_csv(tmp_path / "out.csv", dtype={"id": str})
    expected = traffic[: len(log)]
    assert log.id.equals(expected.id) and found["rows"] == len(log)
    assert log.click.tolist() == (expected.bought - expected["at"] <= pd.Timedelta("1D")).tolist()
    np.testing.assert_array_equal(log.price, np.where(log.ad < 15, log.ad + 0.5, np.nan))
    assert log["ads.at"].dropna().str.startswith("'=x").all()
    model = gbdtlr.train(tmp_path / "out.csv", "click", ignore=["at", "ad", "price"], trees=1)
    assert model.predict_one({"ads.at": "=x14"}) > 2 * model.predict_one({"ads.at": "=x0"})


@pytest.mark.parametrize("kept", [slice(None, 4000), slice(3000, None)])
def test_a_gap_in_the_click_log_gives_no_zeros(traffic, tmp_path, kept):
    clicks = traffic.dropna().sort_values("bought")[kept]
    with pytest.warns(gbdtlr.GbdtlrWarning, match="does not cover"):
        log = joined(
            tmp_path, traffic[["id", "at"]], clicks, on="id", time="at", click_time="bought", window="3d"
        )[1]
    truth = traffic.set_index("id").loc[log.id]
    assert log.click.tolist() == (truth.bought - truth["at"] <= pd.Timedelta("3D")).tolist()


def test_one_row_dated_next_year_closes_no_window(traffic, tmp_path):
    stray = traffic[:1].assign(at=pd.Timestamp("2027-06-01"), bought=pd.NaT).astype(traffic.dtypes)
    logs = traffic, pd.concat([traffic, stray])
    assert (
        len({joined(tmp_path, log, time="at", click_time="bought", window="7d")[0]["rows"] for log in logs})
        == 1
    )


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clicks": {"k": ["x"], "t": [1]}}, "match no impression"),
        ({"clicks": {"k": ["b"], "t": [1]}}, "before their impression"),
        ({"clicks": {"k": ["a"]}}, "click_time="),
        ({"window": "5m"}, "bare number"),
        ({"window": 50}, "still open"),
        ({"on": ()}, "go together"),
        ({"table": [({"k": ["a", "b", "a"], "v": [1, 2, 3]}, "k")]}, "row 3: the side table repeats a key"),
        ({"table": [({"k": ["z"], "v": [1]}, "k")]}, "Only 0 of 2 impressions"),
        ({"impressions": {"k": ["a"], "t": [1], "click": [0]}}, "already have a column 'click'"),
    ],
)
def test_a_join_that_fails_says_why_and_writes_nothing(tmp_path, change, message):
    usual = {
        "impressions": {"k": ["a", "b"], "t": [1, 9]},
        "clicks": {"k": ["a"], "t": [2]},
        "on": "k",
        "time": "t",
        "window": 2,
    }
    with pytest.raises(gbdtlr.GbdtlrError, match=message):
        joined(tmp_path, **usual | change)
    assert not list(tmp_path.iterdir())

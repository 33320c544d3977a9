"""A column means the same in training and scoring, and its role comes from the whole log."""

import datetime as dt
import decimal
import enum
import json
import string
import subprocess
import sys

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

import gbdtlr
from gbdtlr.columns.codec import Codec

START = dt.datetime(2024, 1, 1)


def log_of(values, rows=600):
    """Clicks are far likelier for the first half of the values."""
    random = np.random.default_rng(0)
    at = random.integers(len(values), size=rows)
    click = random.random(rows) < np.where(at < len(values) / 2, 0.7, 0.2)
    return {
        "x": [values[one] for one in at],
        "noise": random.random(rows).round(3).tolist(),
        "click": click.tolist(),
    }


def train(log, **options):
    return gbdtlr.train(log, "click", trees=3, **options)


def scores(model, *values, **others):
    """Each value's score, which must be the same in a table and in a dict."""
    rows = [{"x": value, "noise": 0.5, **others} for value in values]
    found = list(map(model.predict_one, rows))
    assert found == [model.predict([row])[0] for row in rows]
    return found


class Device(str, enum.Enum):  # noqa: UP042
    PHONE = "phone"


@pytest.mark.parametrize(
    ("learned", "same"),
    [
        (["iphone", "android tv"], ["iphone", "iPhone", "IPHONE"]),
        (["new york", "paris"], ["new york", "New\u00a0York", "NEW  YORK"]),
        (["Москва", "Köln", "Hà Nội"], ["Москва", "МОСКВА"]),
        (["Hà Nội", "Köln"], ["Hà Nội", "HÀ NỘI"]),
        (["phone", "pc"], ["phone", Device.PHONE]),
        ([True, False], [True, "t", "yes", 1, "Y"]),
        (["t", "f"], ["t", True, "1"]),
        (["02134", "00501", "10001", "94103"], ["02134", 2134, 2134.0]),
        ([0, 1, 2, 3], [0, decimal.Decimal("0E-10")]),
        (
            ["2024-01-01", "2024-01-02"],
            ["2024-01-01", START, START.date(), np.datetime64(START), pd.Timestamp(START)],
        ),
        (
            [dt.timedelta(hours=at) for at in range(26, 60)],
            [dt.timedelta(hours=26), "1 days 02:00:00", 93600],
        ),
        (["1,000", "50,000", "1,000,000", "Varies"], ["1,000"]),
    ],
    ids=lambda values: str(values[0]),
)
def test_one_value_in_several_spellings(learned, same):
    model = train(log_of(learned))
    (score,) = set(scores(model, *same))
    assert score > 0.55


@pytest.mark.parametrize("length", [1, 2, 4, 11])
def test_ids_that_differ_by_case_stay_apart(length):
    random = np.random.default_rng(0)
    ids = [
        "".join(random.choice(list(string.ascii_letters[: 26 if length == 1 else 52]), length))
        for _ in range(12)
    ]
    model = train(log_of([*ids, *map(str.swapcase, ids)], 2000))
    assert min(scores(model, *ids)) > max(scores(model, *map(str.swapcase, ids)))


@given(st.text("aAzZ éÉЖжΣσ广😀\u00a0\u3000ẾếK", max_size=12))
def test_words_are_folded_as_python_folds_them(text):
    folded = " ".join(text.split()).lower().replace("ς", "σ")
    assert Codec("x", category=True, words=True).read(pa.array([text])).keys == (
        Codec("x", category=True).read(pa.array([folded])).keys
    )


def test_na_is_a_value_beside_empty_cells():
    north, empty = scores(train(log_of(["NA", "EU", "", "AS"])), "NA", None)
    assert north > 0.55 > 0.35 > empty
    assert len(set(scores(train(log_of(["NA", "EU", "AS"])), "NA", None))) == 1


def test_a_few_odd_cells_cost_a_column_nothing():
    model = train(log_of([*range(90), *["unknown"] * 10], 3000))
    assert model.roles["x"] == "number and category"
    assert scores(model, -5)[0] > scores(model, 500)[0] + 0.03
    log = log_of(list(range(50)))
    assert train(log | {"x": [0.5, *log["x"][1:]]}).roles["x"] == "number and category"
    model = train(log_of([*np.arange(90) + 0.5, *["unknown"] * 10]))
    with pytest.raises(gbdtlr.GbdtlrError, match=r"holds '\$12'"):
        scores(model, "$12")


@pytest.mark.parametrize(
    "spell", [lambda time: time, dt.datetime.isoformat, lambda time: int(time.timestamp())]
)
def test_a_further_time_is_an_age(spell):
    log = log_of([dt.timedelta(hours=at) for at in range(1, 200)], 3000)
    times = [START + dt.timedelta(hours=row) for row in range(3000)]
    ages, later = log.pop("x"), START + dt.timedelta(days=900)
    log |= {
        "when": list(map(spell, times)),
        "signed_at": [spell(t - age) for t, age in zip(times, ages, strict=True)],
    }
    model = gbdtlr.train(log, "click", time="when")
    assert model.roles["signed_at"] == "number (its age)"
    young, old = (
        scores(model, 0, when=spell(later), signed_at=spell(later - dt.timedelta(hours=age)))[0]
        for age in (20, 180)
    )
    assert young > 0.55 > 0.35 > old


def test_times_need_no_pandas(tmp_path):
    log, ticks = log_of([1, 2]), 1_700_000_000 * 10**9 + np.arange(600) * (10**12 + 1)
    times = {
        "when": ticks.astype("M8[ns]"),
        "seen": (ticks - 7).astype("M8[ns]"),
        "wait": (ticks % 999).astype("m8[ns]"),
    }
    pq.write_table(pa.table(log | times), tmp_path / "log.parquet")
    code = """
import sys, gbdtlr
class Hidden:
    def find_spec(self, name, *_):
        if name == "pandas": raise ModuleNotFoundError(name)
sys.meta_path.insert(0, Hidden())
print(gbdtlr.train("log.parquet", "click", time="when", trees=1).roles["wait"])
"""
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True)
    assert done.stdout == "number\n", done.stderr


def test_seventeen_digits_are_a_time():
    stamps = [f"{START + dt.timedelta(hours=row):%Y%m%d%H%M%S}{row:03}" for row in range(600)]
    assert "t (hour of day)" in train(log_of([1, 2]) | {"t": stamps}, time="t").roles


@pytest.mark.parametrize(
    ("ids", "lost"), [([2**62 + 1, 2**62 + 7, None], "digits"), (["007", "7", "0012"], "zeros")]
)
def test_ids_that_pandas_has_spoilt_are_refused(ids, lost, write, csv_text):
    model = train(path := write(csv_text(log_of(ids))))
    with pytest.raises(gbdtlr.GbdtlrError, match=f"'x' holds ids that have lost their {lost}.*dtype=str"):
        model.predict(pd.read_csv(path))
    assert_array_equal(model.predict(pd.read_csv(path, dtype=str)), model.predict(path))


def test_python_is_warned_of_a_column_that_is_suddenly_unseen():
    model, log = train(log_of(["a1", "b2"])), log_of(["c3", "d4"])
    with pytest.warns(gbdtlr.GbdtlrWarning, match="'x', 100% of the values are unseen"):
        model.predict(log)


def test_an_array_is_refused_for_its_columns():
    with pytest.raises(gbdtlr.GbdtlrError, match="array has no column names"):
        train(log_of([1, 2])).predict(np.ones((3, 2)))


@pytest.mark.parametrize(
    ("first", "values", "role"),
    [
        ([None], ["a", "b"], "category"),
        ([0], [0.25, 7.5], "number"),
        (["none yet"], list(range(40)), "number and category"),
        ([1, 2], ["007", "008"], "category"),
        (list(range(200)), list(range(200)), "number and category"),
    ],
)
def test_roles_come_from_the_whole_log(first, values, role, write, csv_text, monkeypatch):
    monkeypatch.setattr("gbdtlr.logs.chunks._HEAD_ROWS", 200)
    log = log_of(values, 4000)
    log["x"][:200] = (first * 200)[:200]
    model = train(path := write(csv_text(log | {"row": range(4000)})))
    assert (model.roles["x"], model.roles["row"]) == (role, "dropped: it counts the rows")
    assert model.evaluate(path)["auc"] > 0.7


@pytest.mark.parametrize("form", ["csv", "jsonl", "parquet"])
def test_a_column_of_later_files_is_missing_in_the_earlier(form, tmp_path):
    log = pd.DataFrame(log_of(["a", "b"], 2000))
    for name, day in (("1", log[:500].drop(columns="x")), ("2", log[500:])):
        text = day.to_json(orient="records", lines=True) if form == "jsonl" else day.to_csv(index=False)
        (tmp_path / name).write_bytes(day.to_parquet() if form == "parquet" else text.encode())
    log.loc[:499, "x"] = None
    model = train(tmp_path)
    assert model.roles["x"] == "category"
    assert_array_equal(model.predict(tmp_path), model.predict(log))


@pytest.mark.parametrize("empty", [0, 1, 3])
def test_each_row_gets_a_score(cli, write, tmp_path, empty):
    (model := train(log_of(["a", "b"]))).save(tmp_path / "m")
    rows = [{"x": "a", "noise": 0.5}] * 3
    rows.insert(empty, {"x": None, "noise": None})
    path = write(pd.DataFrame(rows).to_csv(index=False))
    assert_array_equal(model.predict(path), model.predict(rows))
    assert cli("predict", tmp_path / "m", path).out.count("\n") == 5


KINDS = {
    "words": ["Paris", "new york", "广告", 'say "x", then\ny'],
    "ids": ["12345e67", "00001005", "1234e567"],
    "long": [2**62 + 1, 2**62 + 2, 7],
    "integers": list(range(-3, 30)),
    "amounts": [0.5, -1e-7, 3.25, 1e9, 17.0],
    "flags": [True, False],
    "dates": [dt.date(2024, 1, day) for day in range(1, 20)],
    "times": [START + dt.timedelta(minutes=97 * at) for at in range(40)],
    "durations": [dt.timedelta(minutes=197 * at) for at in range(40)],
    "decimals": [decimal.Decimal(at).quantize(decimal.Decimal("1e-10")) for at in range(5)],
}
FORMS = ["csv", "jsonl", "parquet", "pandas", "polars", "dicts"]


@settings(max_examples=30)
@given(
    st.sets(st.sampled_from(sorted(KINDS)), min_size=1),
    st.sampled_from(FORMS),
    st.booleans(),
    st.integers(0, 99),
)
def test_any_form_trains_and_scores_alike(tmp_path_factory, kinds, trained_on, gaps, seed):
    random, folder = np.random.default_rng(seed), tmp_path_factory.mktemp("forms")
    pools = {kind: [*KINDS[kind], *[None] * gaps] for kind in sorted(kinds)}
    columns = {
        kind: [pool[at] for at in random.integers(len(pool), size=300)] for kind, pool in pools.items()
    }
    table = pa.table(columns | {"click": random.integers(2, size=300)})
    rows, frame = table.to_pylist(), table.to_pandas(integer_object_nulls=True)
    frame.to_csv(folder / "csv", index=False)
    (folder / "jsonl").write_text("".join(json.dumps(row, default=str) + "\n" for row in rows))
    pq.write_table(table, folder / "parquet")
    forms = {name: folder / name for name in FORMS} | {
        "pandas": frame,
        "polars": pl.from_arrow(table),
        "dicts": rows,
    }
    model, expected = train(forms[trained_on]), train(table).predict(table)
    for name, form in forms.items():
        assert_array_equal(model.predict(form), expected, name)
    assert_array_equal(list(map(model.predict_one, rows)), expected)

"""A value means the same in a file, a frame and a dict, and a row's score depends on nothing else."""

import datetime
import json
import uuid
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal

import gbdtlr
from gbdtlr import GbdtlrError

ROW = {"site": "news", "banner": 1005, "price": 12.5}


def records(table):
    return [dict(zip(table, row, strict=True)) for row in zip(*table.values(), strict=True)]


@pytest.fixture
def gappy(click_table):
    table = click_table()
    for at, name in enumerate(ROW):
        table[name][at::9] = [None] * len(table[name][at::9])
    return table


@pytest.fixture
def forms(gappy, write, csv_text, tmp_path):
    frame = pd.DataFrame(gappy)
    pq.write_table(pa.table(gappy), tmp_path / "log.parquet")
    return {
        "csv": write(csv_text(gappy)),
        "csv from pandas": write(frame.to_csv(), "pandas.csv"),
        "json lines": write("\n".join(map(json.dumps, records(gappy))), "log.jsonl"),
        "parquet": tmp_path / "log.parquet",
        "pandas": frame,
        "pandas, nullable": frame.convert_dtypes(),
        "pandas, objects": frame.astype(object),
        "pandas, categories": frame.astype({"site": pd.CategoricalDtype(frame["site"].dropna().unique())}),
        "polars": pl.DataFrame(gappy),
        "polars, categories": pl.DataFrame(gappy).cast({"site": pl.Categorical}),
        "arrow": pa.table(gappy),
        "records": records(gappy),
    }


def test_every_form_trains_and_scores_alike(gappy, forms):
    model = gbdtlr.train(gappy, "click", trees=5)
    expected = model.predict(gappy)
    for name, form in forms.items():
        assert_array_equal(model.predict(form), expected, name)
        assert_array_equal(gbdtlr.train(form, "click", trees=5).predict(gappy), expected, name)
    for rows in (records(gappy), *(forms[n].to_dict("records") for n in ("pandas", "pandas, nullable"))):
        assert_array_equal(list(map(model.predict_one, rows)), expected)


def test_a_row_scores_the_same_anywhere(small_model, small_model_path, click_table):
    table = click_table(9000, seed=1)
    expected = small_model.predict(table, threads=1)
    assert_array_equal(small_model.predict(table, threads=2), expected)
    assert_array_equal(gbdtlr.load(small_model_path).predict(table), expected)
    moved = {name.upper(): values[::-1] for name, values in reversed(table.items())} | {"extra": table["id"]}
    assert_array_equal(small_model.predict(moved)[::-1], expected)
    assert [small_model.predict([row])[0] for row in records(table)[:20]] == expected[:20].tolist()


def test_many_threads_share_a_fresh_model(small_model, small_model_path, click_table):
    model, table = gbdtlr.load(small_model_path), click_table(5000)
    with ThreadPoolExecutor(8) as pool:
        found = list(pool.map(lambda _: (model.predict_one(ROW), *model.predict(table)), range(16)))
    assert set(found) == {(small_model.predict_one(ROW), *small_model.predict(table))}


def test_an_integer_is_one_category_however_it_is_typed(small_model):
    rows = [
        ROW | {"site": value, "banner": value} for value in (1005, "1005", 1005.0, np.int16(1005), "1005.0")
    ]
    scores = {*map(small_model.predict_one, rows), *small_model.predict(rows)}
    assert len(scores) == 1 and small_model.predict_one(ROW | {"site": "unseen"}) not in scores


@pytest.mark.parametrize(
    "pair",
    [
        ("00001005", "1005"),
        ("12345e67", "12345e68"),
        ("1234e567", "1234e568"),
        (2**53, 2**53 + 1),
        (2**64 - 2, 2**64 - 1),
        (10**30, 10**30 + 1),
        (1e-7, 1e19),
        (datetime.datetime(2024, 1, 1), datetime.datetime(2024, 1, 2)),
    ],
    ids=str,
)
def test_distinct_ids_stay_distinct(write, csv_text, pair):
    table = {"user": list(pair) * 100, "click": [at % 2 ^ (at % 11 == 0) for at in range(200)]}
    model = gbdtlr.train(write(csv_text(table)), "click", trees=5)
    low, high = model.predict({"user": list(pair)})
    assert low < 0.2 < 0.8 < high
    assert [model.predict_one({"user": user}) for user in pair] == [low, high]


@pytest.mark.parametrize(
    "values",
    [
        [uuid.UUID(int=2**127), uuid.UUID(int=1)],
        [b"\xff\x01", b"\xfe\x01"],
        pd.cut([1, 2], 2),
        pd.period_range("2024-01", periods=2, freq="M"),
        pd.date_range("2024-01-01", periods=2, tz="UTC"),
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_other_objects_are_categories(values):
    table = {"x": pd.Series(values).repeat(50), "click": [0] * 45 + [1] * 50 + [0] * 5}
    model = gbdtlr.train(table, "click", trees=2)
    low, high = model.predict(table)[[0, -1]]
    assert low < high and [model.predict_one({"x": value}) for value in values] == [low, high]


def test_an_accent_is_one_category_however_it_is_stored(click_table):
    table = click_table()
    model = gbdtlr.train(table | {"site": [site + "\u00fc" for site in table["site"]]}, "click", trees=5)
    rows = [ROW | {"site": site} for site in ("news\u00fc", "newsu\u0308")]
    assert len({*model.predict(rows)}) == 1
    assert len({*map(model.predict_one, rows)}) == 1


def test_text_long_after_numbers_is_reported(write):
    log = write("click,code\n" + "0,1\n1,2\n0,2\n1,1\n" * 13_000 + "1,abc\n")
    with pytest.raises(GbdtlrError, match=r"line 52002: column 'code' holds 'abc'.*categorical="):
        gbdtlr.train(log, "click")


def test_a_new_category_in_an_update_moves_no_old_code(small_model, click_table, codes):
    updated = small_model.update(click_table(seed=1) | {"site": ["0", "news"] * 250}, force=True)
    old, new = map(codes, (small_model, updated))
    assert old.items() < new.items()


def test_gaps_are_scored_and_counted(small_model):
    rows = [
        ROW | change | {"click": 1} for change in ({"site": "new"}, {"price": np.nan}, {"price": -np.inf})
    ]
    scores, found = small_model.predict(rows), small_model.evaluate(rows)
    assert ((scores > 0) & (scores < 1)).all() and list(map(small_model.predict_one, rows)) == scores.tolist()
    assert [found[gap] for gap in ("unseen", "missing", "infinite")] == [{"site": 1}, *[{"price": 1}] * 2]


def test_a_missing_column_is_named(small_model):
    row = {"site": "news", "banner": 1005, "prize": 1}
    for score in (small_model.predict_one, lambda row: small_model.predict([row])):
        with pytest.raises(GbdtlrError, match="no column 'price'"):
            score(row)

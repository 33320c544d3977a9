"""Records as columns."""

import json

import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import gbdtlr
from gbdtlr.logs.log import open_log
from gbdtlr.logs.texts import as_text

ROWS = [
    {"y": 1, "user": {"id": 2**63 - 1, "geo": {"city": "Oslo"}}, "cart": [{"sku": "a"}, {"sku": "b"}]},
    {"y": 0, "user": None, "cart": []},
    {"y": 0, "user": {"id": 3, "geo": None}, "cart": [{"sku": "c"}]},
]


@pytest.fixture(params=["json", "csv", "python in csv", "parquet", "text in parquet", "dicts", "arrow"])
def source(request, tmp_path):
    path, texts = tmp_path / "log", pd.DataFrame(ROWS).map(json.dumps)
    savers = {
        "json": lambda: path.write_text("\n".join(map(json.dumps, ROWS))),
        "csv": lambda: texts.to_csv(path, index=False),
        "python in csv": lambda: pd.DataFrame(ROWS).to_csv(path, index=False),
        "parquet": lambda: pq.write_table(pa.Table.from_pylist(ROWS), path),
        "text in parquet": lambda: texts.to_parquet(path),
    }
    if request.param not in savers:
        return ROWS if request.param == "dicts" else pa.Table.from_pylist(ROWS)
    savers[request.param]()
    return path


def test_fields_are_columns(source):
    log = open_log(source)
    assert set(log.columns) == {"y", "user.id", "user.geo.city", "cart.sku"}
    table = next(log.chunks(log.columns)).read(log.columns).table
    cells = {name: as_text(table[name], name).to_pylist() for name in log.columns}
    assert cells["user.id"] == [str(2**63 - 1), None, "3"]
    assert cells["user.geo.city"] == ["Oslo", None, None]
    assert [json.loads(cell or "[]") for cell in cells["cart.sku"]] == [["a", "b"], [], ["c"]]


def test_a_map_is_a_record():
    inner = pa.struct([("geo", pa.map_(pa.string(), pa.string()))])
    maps = pa.array([[("home", {"geo": [("city", "Oslo")]})], None], pa.map_(pa.string(), inner))
    log = open_log({"user": maps})
    assert next(log.chunks()).read(log.columns).table.to_pydict() == {"user.home.geo.city": ["Oslo", None]}


def test_a_record_that_is_named_stays_whole(source):
    assert set(open_log(source, known=["user"]).columns) == {"y", "user", "cart.sku"}


def test_a_field_may_be_absent_from_a_record_to_score(write, click_table):
    table = click_table()
    rows = [
        {"click": y, "ad": {"site": s, "price": p}}
        for y, s, p in zip(table["click"], table["site"], table["price"], strict=True)
    ]
    model = gbdtlr.train(rows, "click", trees=3)
    expected = model.predict_one({"ad.site": None, "ad.price": None})
    for ad in (None, {}, {"other": 1}):
        assert model.predict_one({"ad": ad}) == model.predict([{"ad": ad}])[0] == expected
    assert model.predict({"ad": [""] * 1200 + [json.dumps(rows[0]["ad"])]})[0] == expected
    assert model.predict(write('{"ad": null}'))[0] == expected
    assert model.predict_one({"ad": json.dumps(rows[0]["ad"])}) == model.predict(rows)[0] != expected
    with pytest.raises(gbdtlr.GbdtlrError, match="'ad' is a record"):
        model.predict_one({"ad": 5})
    with pytest.raises(gbdtlr.GbdtlrError, match=r"no column 'ad\.price'"):
        model.predict_one({"ad.site": "news"})


def test_a_field_first_seen_late_is_learned(write):
    cells = [{"a": row % 3} | ({"b": row % 5} if row > 2500 else {}) for row in range(3000)]
    text = pd.DataFrame({"click": [row % 2 for row in range(3000)], "r": map(json.dumps, cells)}).to_csv(
        index=False
    )
    assert "r.b" in gbdtlr.train(write(text), "click", trees=1).roles


def test_bad_records_are_named(write):
    with pytest.raises(gbdtlr.GbdtlrError, match=r"line 32: column 'r' holds 'oops'"):
        gbdtlr.train(write("click\tr\n" + '1\t{"a": 1}\n0\t{"a": 2}\n' * 15 + "1\toops\n"), "click")
    with pytest.raises(gbdtlr.GbdtlrError, match="limit of 16 levels"):
        open_log(write('{"a":' * 40 + "1" + "}" * 40))


def test_text_that_merely_opens_with_a_brace_is_no_record(tmp_path):
    pd.DataFrame({"id": ["{6F9619FF-8B86}", "{7F9619FF-8B86}"], "title": ["a", '{"a": 1}']}).to_parquet(
        tmp_path / "log"
    )
    assert (
        open_log(tmp_path / "log").columns
        == open_log(pd.read_parquet(tmp_path / "log")).columns
        == ("id", "title")
    )

"""Rows that are read straight from JSON, beside the same body decoded by msgspec."""

import json

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.dicts import Speller
from gbdtlr.columns.json_rows import NULL, JsonRows
from gbdtlr.columns.schema import Schema
from gbdtlr.live.session import Session
from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.serving.requests import REQUEST, scanned

PADDING = " " * 1024  # a short body is not scanned
COLUMNS = (
    Codec("shared", category=True),
    Codec("id", category=True, exact="digits"),
    Codec("words", category=True, words=True),
    Codec("count", number=True, category=True, lenient=True),
    Codec("price", number=True),
    Codec("euros", number=True, decimal=","),
    Codec("tags", bag="list"),
    Codec("title", bag="text"),
    Codec("vector", bag="vector", size=2),
)
SPELLER = Speller(Schema(COLUMNS, (), "click"))
NUMBERS = st.from_regex(r"-?(0|[1-9][0-9]{0,20})(\.0{0,5}[0-9]{1,12})?([eE][+-]?[0-9]{1,3})?", fullmatch=True)
TEXTS = st.builds(json.dumps, st.text('a0.É\u0301"\\\n😀 ', max_size=4), ensure_ascii=st.booleans())
SCALARS = (
    NUMBERS
    | TEXTS
    | st.sampled_from(["true", "false", "null", "1.0", "-0.0", "2.5", "2.50", "0.0001", "-0", "-7"])
)
VALUES = SCALARS | st.lists(SCALARS, max_size=2).map(lambda items: f"[{' , '.join(items)}]")


def body(rows, context=None, **options):
    return (json.dumps({"context": context, "rows": rows}, **options) + PADDING).encode()


def as_table(rows, context):
    """What is read of the rows, or None if they are refused."""
    try:
        found = SPELLER.read(rows, context, str)
    except GbdtlrError:
        return None
    return found.keys.tolist(), (found.numbers + 0).tobytes(), [(part + 0).tobytes() for part in found.bags]


@settings(max_examples=300)
@given(st.sampled_from([codec.name for codec in COLUMNS[1:]]), VALUES, VALUES)
def test_a_value_means_what_it_would_once_decoded(name, first, second):
    context = dict.fromkeys(codec.name for codec in COLUMNS)
    text = body([{name: "<1>"}, {name: "<2>"}], context).decode()
    text = text.replace('"<1>"', first).replace('"<2>"', second).encode()
    if (request := scanned(text)) is None:
        return
    expected = as_table(REQUEST.decode(text).rows, context)
    try:
        text, own, wholes = SPELLER.many(request.rows, context)
    except GbdtlrError:
        assert expected is None
        return
    cells = np.array(text.decode().split("\0")[len(COLUMNS) :], object).reshape(2, len(own.spelt))
    respelt = [dict(zip((COLUMNS[at].name for at in own.spelt), row, strict=True)) for row in cells]
    for at, column in own.wholes:
        for row, whole in zip(respelt, wholes[:, column].tolist(), strict=True):
            row[COLUMNS[at].name] = None if whole == NULL else whole
    assert as_table(respelt, context) == expected


@settings(max_examples=1000)
@given(st.data())
def test_a_damaged_body_is_taken_only_if_it_is_still_json(data):
    rows = [{"a": at, "b": {"c": "é😀\\", "d": [1.5, None]}, "e": True} for at in (7, -10, 2e-5)]
    text = body(rows, ensure_ascii=data.draw(st.booleans()))
    assert list(scanned(text).rows) == rows
    at, length = data.draw(st.integers(0, len(text) - len(PADDING))), data.draw(st.integers(0, 2))
    patch = data.draw(st.lists(st.sampled_from(b' \0\n",.:[\\]{}-019ade\xff'), max_size=2))
    text = (
        PADDING.encode() + text[:at] + bytes(patch) + data.draw(st.sampled_from([text[at + length :], b""]))
    )
    if request := scanned(text):
        assert list(request.rows) == REQUEST.decode(text).rows


@pytest.mark.parametrize(
    "text",
    [
        '{"context": {"rows": [{"a": 1}, {"a": 2}]}, "rows": [{"a": 3}]}',
        '{"rows": [{"a": 1}, {"a": 2}], "\\u0072ows": [{"a": 3}]}',
        '{"rows": [{"a": 1, "a": 2}, {"a": 3, "a": 4}]}',
        '{"rows": [{"a": 1, "a": 2, "b": {}}, {"a": 3, "a": 4, "b": {}}]}',
        '{"rows": [{"a": 1, "b": 2}, {"b": 3, "a": 4}]}',
        '{"rows": [{"a": 1}, {"a": "\\ud800"}]}',
        '{"rows": [{"a": 1}, {"a": 1e999}]}',
    ],
)
def test_what_could_be_mistaken_is_left_to_the_full_parser(text):
    assert scanned((text + PADDING).encode()) is None


def scores(model, rows, context=None, **options):
    """Of the rows as JSON, for which no dicts may be made."""
    request = scanned(body(rows, context, **options))
    found = model._fitted.dicts.many(request.rows, request.context, np.zeros(99, np.int64))
    assert isinstance(request.rows, JsonRows) and "_dicts" not in vars(request.rows)
    return found.tolist()


@pytest.mark.parametrize("options", [{}, {"indent": 2}, {"separators": (",", ":"), "sort_keys": True}])
@pytest.mark.parametrize("own", [["C14", "C17", "site_id"], ["C1", "C20"], ["hour", "id"], ["click"], None])
def test_candidates_score_as_whole_rows_do(model, rows, own, options):
    ads = [{name: int(row[name]) if name[0] == "C" else row[name] for name in own or row} for row in rows]
    ads[5] = dict.fromkeys(ads[5])
    assert scores(model, ads, rows[0], **options) == model.predict([rows[0] | ad for ad in ads]).tolist()


def test_candidates_may_share_lists_and_have_records(shop_model, shop, nest):
    rows = json.loads(shop(150, 1).drop(columns=["click", "chance"]).to_json(orient="records"))
    shared = {name: rows[0][name] for name in ("user.id", "user.seen", "query")}
    own = [nest({name: value for name, value in row.items() if name not in shared}) for row in rows]
    expected = [shop_model.predict_one(row | shared) for row in rows]
    assert scores(shop_model, own, nest(shared)) == expected


def test_a_live_model_takes_them_too(live_model, feed):
    rows = json.loads(feed[1][:9].to_json(orient="records"))
    context = {name: rows[0][name] for name in ("time", "reader")}
    ads = [{name: row[name] for name in ("story", "tags")} for row in rows]
    found = Session(live_model._fitted).predict(scanned(body(ads, context)).rows, context, [0] * 9)
    assert found.tolist() == list(map(live_model.live().predict_one, [context | ad for ad in ads]))

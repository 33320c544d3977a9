"""Lists, words and vectors, against plain Python."""

import json
import re

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import gbdtlr
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.items import MAX_ITEMS, item_texts, read_items
from gbdtlr.columns.kinds import Evidence
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.log import open_log

LIST, TEXT = Codec("a", bag="list", separator="|"), Codec("a", bag="text", words=True)
ITEMS = st.lists(st.text("ab\"'\\,[] |\né中😀7", max_size=5), max_size=6)


def bags(codec, cells):
    found = read_items(codec, pa.array(cells))
    return [found.items[start:stop].tolist() for start, stop in found.bounds]


def keys(items):
    found = Codec("a", category=True).read(pa.array(items, pa.string())).keys.tolist()
    return [key for key in dict.fromkeys(found) if key != 1 << 63]


@given(st.lists(ITEMS, min_size=1, max_size=4))
def test_a_list_has_its_items_keys_however_it_is_spelt(lists):
    expected = list(map(keys, lists))
    assert bags(LIST, pa.array(lists, pa.list_(pa.string()))) == expected
    for spell in (json.dumps, repr, LIST.spell):
        assert bags(LIST, list(map(spell, lists))) == expected


@pytest.mark.parametrize("cell", ["7|x| 8 ||NA|7", "[7.0, 'x', null, 8]", '{7,"x",8}', [["7", "x"], ["8"]]])
def test_other_spellings_of_a_list(cell):
    assert bags(LIST, [cell, None]) == [keys(["7", "x", "8"]), []]


@given(st.text("abÉяß1 ,.-_!", max_size=30))
def test_words_are_runs_of_letters_in_any_case(text):
    assert bags(TEXT, [text]) == [keys(re.findall(r"[^\W_]+", text.lower()))]


def test_a_script_without_spaces_gives_characters_and_pairs():
    column = pa.array(["买iPhone手机，壳"])
    assert item_texts(TEXT, column, range(6)) == ["买", "iphone", "手", "手机", "机", "壳"]


@given(st.lists(st.tuples(*[st.sets(st.integers(0, 9))] * 2, st.integers(0, 9)), min_size=1, max_size=5))
def test_links_are_those_of_sets(rows):
    first, second, value = zip(*rows, strict=True)
    table = {"a": ["|".join(map(str, own)) for own in first], "b": [list(own) for own in second], "c": value}
    links = [("size", None), ("holds", "c"), ("shares", "b")]
    columns = LIST, Codec("b", bag="list"), Codec("c", category=True)
    columns += tuple(Codec(link, True, source="a", link=link, other=other) for link, other in links)
    log = open_log(table)
    (read,) = Reading.of(log, Schema(columns, (), "y"), labelled=False).all_rows(log)
    assert read.numbers.tolist() == [[len(a), c in a, len(a & b)] for a, b, c in rows]


def drawn(make):
    random = np.random.default_rng(0)
    return [make(random) for _ in range(400)]


WORDS = [a + b + c for a in "bdklm" for b in "aeiou" for c in "nrst"]
KINDS = {
    "list": [
        lambda r: "|".join(
            r.choice(["Sci-Fi", "Drama", "Film Noir", "War"], r.integers(1, 3), replace=False)
        ),
        lambda r: ", ".join(r.choice(WORDS, r.integers(1, 5))),
        lambda r: " ".join(f"N{at}" for at in r.integers(10**6, size=r.integers(9))),
        lambda r: ";".join(map(str, r.integers(10**6, size=1 + 3 * (r.random() < 0.04)))),
        lambda r: ",".join(map(str, r.integers(3000, size=r.integers(1, 6)))),
        lambda r: str(r.integers(900, size=5)),
        lambda r: r.integers(900, size=5).tolist(),
    ],
    "text": [
        lambda r: " ".join(r.choice(WORDS, r.integers(1, 4))),
        lambda r: " ".join(r.choice(WORDS, 9)) + ", " + " ".join(r.choice(WORDS, 5)) + ".",
        lambda r: "".join(map(chr, r.integers(0x4E00, 0x4F00, r.integers(3, 9)))),
    ],
    "vector": [
        lambda r: r.normal(size=5).tolist(),
        lambda r: str(r.normal(size=40).astype("f4")),
        lambda r: ",".join(map(str, r.random(2).round(4))),
        lambda r: json.dumps(r.integers(-127, 128, 16).tolist()),
    ],
    None: [
        lambda r: r.choice(["New York", "San Francisco", "Rio de Janeiro", "Paris", "北京市"]),
        lambda r: f"{r.choice(WORDS)}{r.choice(WORDS)} {r.choice(WORDS)}{r.choice(WORDS)}".title(),
        lambda r: f"2024-03-{r.integers(10, 28)} 10:{r.integers(10, 59)}:00",
        lambda r: f"{r.integers(1, 999)},{r.integers(100, 999)}.5",
        lambda r: f"{r.integers(10**6, 10**8):,}.5",
        lambda r: f"https://example.org/{r.integers(999)}",
        lambda r: f"{r.integers(9, 20)}:{r.integers(10, 59)}",
    ],
}


@pytest.mark.parametrize(("kind", "make"), [(kind, make) for kind in KINDS for make in KINDS[kind]])
def test_the_kind_is_found(kind, make):
    batch = next(open_log({"a": drawn(make)}).chunks()).read(["a"])
    assert Evidence.of(batch, "a", None).codec("a").bag == kind


def test_options_override_the_kind(click_table):
    table = click_table() | {"a": ["x y", "y"] * 250, "b": ["x|y", "y"] * 250, "c": [[1, 2], [3, 5]] * 250}
    roles = gbdtlr.train(table, "click", text="a", list="b", vector="c", trees=1).roles
    assert [roles[name] for name in "abc"] == ["text and category", "list and category", "vector"]
    assert gbdtlr.train(table, "click", categorical="c", trees=1).roles["c"] == "category"
    with pytest.raises(gbdtlr.GbdtlrError, match="'a', whose first rows are not lists of numbers"):
        gbdtlr.train(table, "click", vector="a")


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"query": [0.5] * 11}, "each of 12 finite numbers"),
        ({"query": "[" + "x," * 12 + "]"}, "each of 12 finite numbers"),
        ({"ad.tags": list(range(MAX_ITEMS + 1))}, "limit of 100,000 items"),
        ({"ad.title": "a " * (MAX_ITEMS + 1)}, "limit of 100,000 words"),
    ],
)
def test_a_cell_that_does_not_fit_is_named(shop, shop_model, change, message):
    row = shop(1).iloc[0].to_dict() | change
    for score in (shop_model.predict_one, lambda row: shop_model.predict([row])):
        with pytest.raises(gbdtlr.GbdtlrError, match=f"column '{next(iter(change))}'.*{message}"):
            score(row)


def test_empty_and_missing_bags_are_alike(shop, shop_model):
    row, bagged = shop(1).iloc[0].to_dict(), ["ad.tags", "user.seen", "query"]
    rows = [
        row | dict.fromkeys(bagged, none) | {"ad.title": None}
        for none in ([], None, "", "[]", np.nan, "NULL")
    ]
    scores = {*map(shop_model.predict_one, rows), *(shop_model.predict([row])[0] for row in rows)}
    assert len(scores) == 1 and 0 < scores.pop() < 1

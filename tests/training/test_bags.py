"""Learning from lists, text, vectors and records, against known probabilities, through each interface."""

import json

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import log_loss

import gbdtlr


def saved(frame, form, path, nest):
    rows = frame.drop(columns="chance").to_dict("records")
    if form == "parquet":
        pq.write_table(pa.Table.from_pylist(list(map(nest, rows))), path)
    elif form == "json":
        path.write_text("\n".join(json.dumps(nest(row)) for row in rows))
    elif form == "json in csv":
        pd.DataFrame(map(nest, rows)).map(json.dumps).to_csv(path, index=False)
    else:
        pd.DataFrame(rows).map(lambda cell: "|".join(map(str, cell)) if type(cell) is list else cell).to_csv(
            path, index=False
        )
    return path


def test_known_effects_are_learned_alike_from_each_form(shop, nest, tmp_path):
    train, test, scores = shop(30_000), shop(10_000, 1), []
    for form in ("parquet", "json", "csv", "json in csv"):
        model = gbdtlr.train(saved(train, form, tmp_path / "train", nest), "click")
        scores.append(model.predict(saved(test, form, tmp_path / "test", nest)))
        assert log_loss(test.click, scores[-1]) < 1.03 * log_loss(test.click, test.chance)
        np.testing.assert_allclose(scores[-1], scores[0], rtol=1e-9)
    assert {"user.seen holds ad.shelf", "similarity of ad.vector and query"} <= model.roles.keys()


def test_a_row_scores_alike_flat_nested_and_in_any_frame(shop, shop_model, nest, tmp_path):
    frame = shop(200, 2)
    rows, expected = frame.to_dict("records"), shop_model.predict(frame)
    nested = list(map(nest, rows))
    shop_model.save(tmp_path / "model")
    for table in (nested, pd.DataFrame(nested), pl.DataFrame(nested), pl.DataFrame(nested).to_pandas()):
        np.testing.assert_array_equal(gbdtlr.load(tmp_path / "model").predict(table), expected)
    for given in (rows, nested, pa.Table.from_pylist(rows).to_pandas().to_dict("records")):
        np.testing.assert_array_equal(list(map(shop_model.predict_one, given)), expected)


def test_items_get_factors_where_users_have_tastes(shop, shop_model):
    test = shop(5000, 1, taste=0.5)
    assert shop_model.explain().factors.pairs == [["user.id", "ad.tags"]]
    plain = gbdtlr.train(shop(20_000, taste=0.5), "click", ignore=["chance", "user.id"])
    assert shop_model.evaluate(test)["ne"] < 0.93 * plain.evaluate(test)["ne"]


def test_shuffled_labels_teach_nothing(shop):
    frame = shop(8000).drop(columns="chance").assign(click=np.random.default_rng(1).integers(2, size=8000))
    assert gbdtlr.train(frame, "click").validation["ne"] > 0.99


def test_an_update_learns_a_new_item(shop, shop_model):
    day = shop(4000, 3, taste=0.5).drop(columns="chance")
    marked = (day.click == 1) & (day.index % 4 == 0)
    day["ad.tags"] = [
        [*tags, "sale"] if mark else tags for tags, mark in zip(day["ad.tags"], marked, strict=True)
    ]
    assert shop_model.update(day).predict(day[marked]).mean() > shop_model.predict(day[marked]).mean() + 0.1


def test_explain_names_the_items_that_matter(shop, shop_model):
    effects, frame = np.random.default_rng(7).normal(0, 0.4, 80), shop(30, 4)
    tags = [item for item in shop_model.explain(frame).items if item.column == "ad.tags"]
    assert (
        np.corrcoef([item.effect for item in tags], [effects[int(item.item[1:])] for item in tags])[0, 1]
        > 0.8
    )
    at = int(frame["ad.tags"].map(len).argmax())
    found, row = shop_model.explain(frame, row=at), frame.iloc[at].to_dict()
    assert found.score == pytest.approx(np.log(found.prediction / (1 - found.prediction)))
    word = next(item for item in found.items if item.column == "ad.title")
    without = shop_model.predict_one(row | {"ad.title": row["ad.title"].lower().replace(word.item, "")})
    assert word.effect == pytest.approx(found.score - np.log(without / (1 - without)), abs=1e-6)
    assert word.item in str(found) and tags[0].item in shop_model.report(frame).html()


def test_a_list_that_holds_the_clicked_item_is_a_leak(shop):
    frame = shop(3000).drop(columns="chance")
    frame["user.seen"] = [
        [shelf] if click else ["c99"] for shelf, click in zip(frame["ad.shelf"], frame.click, strict=True)
    ]
    with pytest.raises(gbdtlr.GbdtlrError, match=r"ignore='user\.seen'"):
        gbdtlr.train(frame, "click")


def test_a_new_film_is_scored_as_a_typical_one_and_not_as_a_rare_one():
    world = np.random.default_rng(0)
    quality, genre = world.normal(size=400), world.integers(5, size=400)
    film = world.choice(400, 60_000, p=np.exp(quality) / np.exp(quality).sum())
    odds = 0.7 * quality[film] + 0.5 * genre[film] - 1.5
    log = pd.DataFrame(
        {"film": film, "genre": genre[film], "click": 1 * (odds > world.logistic(size=len(film)))}
    )
    model = gbdtlr.train(log[film % 4 > 0], "click", categorical=["film"])
    found = model.evaluate(log[film % 4 == 0])
    assert found["ne"] < 0.97 and abs(found["calibration"] - 1) < 0.12
    assert found["unseen"]["film"] == found["rows"]


def test_the_estimators_take_lists(shop):
    frame = shop(3000)
    X = frame.drop(columns=["click", "chance"])
    fitted = gbdtlr.GBDTLRClassifier(text=["ad.title"]).partial_fit(X[:1000], frame.click[:1000])
    fitted.partial_fit(X[1000:2500], frame.click[1000:2500])
    assert log_loss(frame.click[2500:], fitted.predict_proba(X[2500:])) < 0.62

import numpy as np
import pytest

import gbdtlr
from gbdtlr import GbdtlrError


def train(table, **options):
    return gbdtlr.train(table, "click", trees=5, **options)


def test_roles(click_table):
    extra = {
        "row": list(range(500)),
        "token": [f"t{at}" for at in range(500)],
        "stamp": [at * 7919 % 10007 for at in range(500)],
        "constant": ["a"] * 500,
        "empty": [None] * 500,
        "unwanted": [1, 2] * 250,
    }
    assert train(click_table() | extra, ignore="unwanted").roles == {
        "click": "label",
        "id": "row id",
        "site": "category",
        "banner": "number and category",
        "price": "number",
        "stamp": "number",
        "row": "dropped: it counts the rows",
        "token": "dropped: no value repeats",
        "constant": "dropped: it has one value",
        "empty": "dropped: it is empty",
        "unwanted": "dropped: ignored",
    }


def test_the_user_has_the_last_word(click_table):
    table = click_table() | {"row": list(range(500))}
    roles = train(table, categorical=["PRICE"], numeric=["banner"], keep=["row"]).roles
    assert (roles["price"], roles["banner"], roles["row"]) == ("category", "number", "number and category")


@pytest.mark.parametrize("ids", [range(500), [at * 7919 % 10007 for at in range(500)]])
def test_integers_called_id_are_the_row_id(click_table, ids):
    assert train(click_table() | {"id": list(ids)}).roles["id"] == "row id"


def test_a_clock_is_an_input_once_the_log_has_gone_round_it(click_table):
    hours = [f"1410{21 + at % 3}{at % 24:02}" for at in range(500)]
    roles = train(click_table() | {"hour": hours}, time="hour").roles
    assert roles["hour (hour of day)"] == "number and category"
    assert roles["hour (weekday)"] == "dropped: the log is too short"


def test_times_that_only_give_an_order_are_reported(click_table):
    serials = [45354 + at / 24 for at in range(500)]
    assert (
        "only orders the rows"
        in train(click_table() | {"when": serials}, time="when")._fitted.summary.notes[0]
    )


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ignore": ["sight"]}, "no column 'sight'. Did you mean 'site'"),
        ({"numeric": ["price"], "categorical": ["price"]}, "two roles"),
        ({"id": "click"}, "two roles"),
        ({"numeric": ["site"]}, "column 'site' holds 'news'"),
        ({"ignore": ["site", "banner", "price"]}, "no column to learn from"),
    ],
)
def test_mistakes(click_table, options, message):
    with pytest.raises(GbdtlrError, match=message):
        train(click_table(), **options)


def test_a_log_sorted_by_label_trains_like_any_other(click_table, small_model):
    table, test = click_table(), click_table(2000, seed=1)
    order = np.argsort(table["click"], kind="stable")
    table = {name: [values[at] for at in order] for name, values in table.items()} | {"row": list(range(500))}
    model = gbdtlr.train(table, "click", trees=10)
    assert model.evaluate(test)["ne"] == pytest.approx(small_model.evaluate(test)["ne"], abs=0.03)


@pytest.mark.parametrize("task", ["classification", "regression"])
@pytest.mark.parametrize("preset", ["default", "classic"])
@pytest.mark.parametrize("rows", [2, 5, 30])
def test_tiny_logs(click_table, rows, preset, task):
    table = click_table(rows) | {"click": [at % 2 for at in range(rows)]}
    model = gbdtlr.train(table, "click", preset=preset, task=task)
    assert model.roles["id"] == "row id"
    assert model.predict(table).mean() == pytest.approx(np.mean(table["click"]), abs=0.15)


@pytest.mark.parametrize("name", ["site", "banner", "price"])
def test_one_input(click_table, name):
    table = click_table(2000)
    model = train({name: table[name], "click": table["click"]})
    assert model.evaluate(table)["auc"] > 0.55
    assert model.predict_one({name: table[name][0]}) == model.predict(table)[0]

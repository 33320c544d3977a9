import numpy as np
import pytest

from gbdtlr import GbdtlrError

AD = ["banner_pos", "C14", "C17", "C21"]


def many(model, rows, context=None):
    """The scores, and the counts of unseen values."""
    unseen = np.zeros(len(model._fitted.schema.categories), np.int64)
    return model._fitted.dicts.many(rows, context, unseen), unseen


def retyped(rows, kind):
    return [{name: kind(value) if name[0] in "Ch" else value for name, value in row.items()} for row in rows]


@pytest.mark.parametrize("kind", [str, int, float, np.int64, str.encode])
@pytest.mark.parametrize("count", [0, 1, 3, 200])
def test_many_equals_one_whatever_the_types(model, rows, kind, count):
    given = [row | {"hour": text["hour"]} for row, text in zip(retyped(rows, kind), rows, strict=True)]
    assert many(model, given[:count])[0].tolist() == [model.predict_one(row) for row in rows[:count]]


@pytest.mark.parametrize("count", [2, 50])
@pytest.mark.parametrize(
    "own",
    [{}, {"site_id": "other"}, {"SITE_ID": "other"}, {"hour": 14103117}, {"site_id": None}, {"spare": 1}],
)
@pytest.mark.parametrize("everywhere", [True, False])
def test_a_rows_own_value_wins_over_the_context(model, rows, count, own, everywhere):
    context = retyped(rows, int)[0] | {"app_id": "100%s %d", "C20": None}
    ads = [{name: row[name] for name in AD} for row in rows[:count]]
    ads = [ad | own if everywhere or at == 1 else ad for at, ad in enumerate(ads)]
    whole = [context | {name.replace("SITE_ID", "site_id"): cell for name, cell in ad.items()} for ad in ads]
    scores, unseen = many(model, ads, context)
    assert scores.tolist() == [model.predict_one(row) for row in whole]
    assert unseen.tolist() == sum(many(model, [row])[1] for row in whole).tolist()


@pytest.mark.parametrize("context", [None, {"spare": 1}])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda row: row | {"C1": "abc"}, "'C1' holds 'abc'"),
        (lambda row: row | {"site_id": [1]}, "'site_id' holds a list"),
        (lambda row: row | {"hour": "noon"}, "'hour'"),
        (lambda row: {name: cell for name, cell in row.items() if name != "C1"}, "no column 'C1'"),
        (lambda row: 7, "not a int"),
    ],
)
def test_a_fault_names_its_row_and_column(model, rows, context, spoil, message):
    with pytest.raises(GbdtlrError, match=rf"rows\[7\]: .*{message}"):
        many(model, [*rows[:7], spoil(rows[7]), *rows[8:]], context)


def test_a_cell_may_hold_the_character_that_parts_cells(model, rows):
    odd = [rows[0] | {"site_id": "a\0b"}, *rows[1:9]]
    assert many(model, odd)[0].tolist() == list(map(model.predict_one, odd)) == model.predict(odd).tolist()

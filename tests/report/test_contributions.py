import numpy as np
import pytest
from scipy.special import logit

import gbdtlr
from gbdtlr.report.contributions import Attribution


def test_contributions_add_up_to_each_score(model, later, rows):
    attribution, predicted = Attribution(model._fitted), model.predict(later)
    scores = attribution.baseline + attribution.of(rows).sum(axis=1)
    np.testing.assert_allclose(
        scores, logit(predicted) if model._fitted.objective.clicks else predicted, atol=1e-9
    )


def test_a_row_is_explained_in_its_own_values(model, later):
    found = model.explain(later.drop(columns=["click", "amount"]), row=7)
    assert found.prediction == model.predict(later)[7]
    assert found.score == pytest.approx(
        found.baseline + sum(part.contribution for part in found.contributions)
    )
    values = {part.column: part.value for part in found.contributions}
    assert values.keys() == {"time", "site", "slot", "设备", "price", "noise"}
    assert values["site"] == later["site"][7]


def test_credit_goes_to_the_column_that_earned_it(models, later):
    for kind in ("default", "regression"):
        importance = {column.name: column.importance for column in models[kind].explain(later).columns}
        assert max(importance["noise"], importance["time"]) < min(importance["site"], importance["price"]) / 3


def test_a_cross_is_shared_between_its_columns(models, later):
    model = models["default"]
    assert {"slot", "设备"} in [set(cross.columns) for cross in model.explain().crosses]
    importance = {column.name: column.importance for column in model.explain(later).columns}
    assert importance["slot"] == pytest.approx(importance["设备"], rel=0.35)


@pytest.mark.parametrize(("row", "message"), [(-1, "count from 0"), (1500, "only 1,500 rows")])
def test_a_row_outside_the_log_is_refused(models, later, row, message):
    with pytest.raises(gbdtlr.GbdtlrError, match=message):
        models["default"].explain(later, row=row)


def test_a_row_is_explained_without_its_position():
    random = np.random.default_rng(0)
    log = {"item": random.choice(list("abc"), 500), "slot": random.integers(1, 5, 500)}
    model = gbdtlr.train(
        log | {"click": 1 * (random.random(500) < 0.6 / log["slot"])}, "click", position="slot"
    )
    found = model.explain({"item": ["a"]}, row=0)
    assert {part.column: part.value for part in found.contributions} == {"item": "a", "slot": None}
    assert found.prediction == model.predict_one({"item": "a"})

import json
import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import gbdtlr
from gbdtlr.evaluation.slices import Periods
from gbdtlr.evaluation.yardstick import Yardstick
from gbdtlr.logs.log import open_log
from gbdtlr.model.measuring import evaluate
from gbdtlr.model.question import Asked
from gbdtlr.report.tables import with_margin
from gbdtlr.runtime.executor import LocalExecutor


def test_the_report_matches_scikit_learn(models, later):
    model = models["default"]
    found, args = model.report(later).as_dict(), (later["click"], model.predict(later))
    assert found.items() >= model.evaluate(later).items()
    assert found["auc"] == pytest.approx(sk.roc_auc_score(*args, sample_weight=later["w"]))
    curves = found["curves"]["GBDT+LR"]
    assert curves["average_precision"] == pytest.approx(
        sk.average_precision_score(*args, sample_weight=later["w"])
    )
    assert sk.auc(curves["false_positive_rate"], curves["recall"]) == pytest.approx(found["auc"], abs=0.003)
    assert np.mean([decile["lift"] for decile in found["deciles"]]) == pytest.approx(1)


@pytest.mark.parametrize("column", ["note", "设备", "slot"])
def test_segments_match_evaluating_their_rows(model, later, column):
    found = model.evaluate(later, by=column.upper())["by"][column]
    groups = dict(list(later.groupby(later[column].fillna("(missing)").astype(str))))
    assert found["exact"]
    assert {part["value"] for part in found["slices"]} == groups.keys()
    for part in found["slices"]:
        alone = model.evaluate(groups[part["value"]])
        keys = ["rows", "ne", "calibration"] if model._fitted.objective.clicks else ["rows", "rmse"]
        assert [part[key] for key in keys] == pytest.approx([alone[key] for key in keys])


def test_blocks_merge_to_the_same_figures_through_pickle(models, later):
    class Pickling(LocalExecutor):
        def fetch(self, function, *args):
            def sent(*values):
                return pickle.loads(pickle.dumps(function(*pickle.loads(pickle.dumps(values)))))

            return super().fetch(sent, *args)

    with Pickling(1) as executor:
        whole, split = (
            evaluate(
                models["default"]._fitted, open_log(later, chunk_rows=rows), executor, Asked(by=["note"])
            )
            for rows in (10_000, 200)
        )
    assert 5 < len(whole.over_time) <= 12
    for one, other in (
        (whole.over_time, split.over_time),
        (whole.by["note"].slices, split.by["note"].slices),
    ):
        assert [(part.value, part.rows) for part in one] == [(part.value, part.rows) for part in other]
        assert [part.ne for part in one] == pytest.approx([part.ne for part in other])


def test_periods_widen_with_the_span_and_skip_missing_times():
    rows = Yardstick(True, 0.5, 0.5).observe(np.ones(2), np.ones(2), np.full((2, 3), 0.5), np.ones(2))
    near, far = (Periods.of(np.array(times), rows) for times in ([0, 10.0], [1e9, np.nan]))
    assert near.width == 1
    assert [part.units for part in (near + far).moments.values()] == [2, 1]


def test_a_narrow_interval_gets_a_digit_more():
    assert with_margin(0.976, (0.972, 0.98), ".2f") == "0.976 ± 0.004"
    assert with_margin(0.5, (0.5, 0.5), ".2f") == "0.50 ± 0.00"


def test_a_baseline_that_the_model_takes_as_an_input_is_pointed_out(models, later):
    with pytest.warns(gbdtlr.GbdtlrWarning, match="takes 'noise' as an input.*ignore="):
        models["default"].evaluate(later, baseline="noise")


def test_rows_of_one_class_still_give_a_page(models, later):
    report = models["default"].report(later[later["click"] == 0].head(1), by="note")
    assert json.loads(json.dumps(report.as_dict(), allow_nan=False))["auc"] is None
    assert "cannot judge the model" in (page := report.html()) and "No row has click = 1" in page


def test_a_log_too_small_to_hold_rows_back_gives_a_page(days, tmp_path):
    gbdtlr.train(days[["click", "price", "slot"]].head(30), "click", report=tmp_path / "small.html")
    assert "too small to hold rows back" in (tmp_path / "small.html").read_text(encoding="utf-8")

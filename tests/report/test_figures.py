import functools
import json
import operator
import pickle

import numpy as np
import pytest
from sklearn import metrics as sk

import gbdtlr
from gbdtlr.evaluation.metrics import Yardstick
from gbdtlr.evaluation.slices import TRACKED, Periods, Segments
from gbdtlr.logs.log import open_log
from gbdtlr.report import findings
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
            return pickle.loads(pickle.dumps(function(args[0], *pickle.loads(pickle.dumps(args[1:])))))

    with Pickling(1) as executor:
        whole, split = (
            findings.of_log(models["default"]._fitted, open_log(later, chunk_rows=rows), executor, ["note"])
            for rows in (10_000, 200)
        )
    assert 5 < len(whole.over_time) <= 12
    for one, other in (
        (whole.over_time, split.over_time),
        (whole.by["note"].slices, split.by["note"].slices),
    ):
        assert [(part.value, part.rows) for part in one] == [(part.value, part.rows) for part in other]
        assert [part.ne for part in one] == pytest.approx([part.ne for part in other])


def test_a_column_of_endless_values_takes_bounded_memory():
    def block(number):
        keys = np.append(np.arange(30_000) + 30_000 * number + 1, np.zeros(100)).astype(np.uint64)
        return Segments.of(
            keys, np.full((5, len(keys)), [[1], [1], [0.5], [0.5], [1]]), lambda at: list(map(str, keys[at]))
        )

    summed = functools.reduce(operator.add, map(block, range(5)))
    found = summed.breakdown(Yardstick(True, 0.5, 0.5))
    assert len(summed.keys) == len(summed.texts) == TRACKED
    assert not found.exact
    assert (found.slices[0].value, found.slices[0].rows) == ("0", 500)
    assert sum(part.rows for part in found.slices) == 5 * 30_100


def test_periods_widen_with_the_span_and_skip_missing_times():
    near, far = (Periods.of(np.array(times), np.ones((5, 2))) for times in ([0, 10.0], [1e9, np.nan]))
    assert near.width == 1
    assert (near + far).sums[0].tolist() == [2, 1]


def test_rows_of_one_class_still_give_a_page(models, later):
    report = models["default"].report(later[later["click"] == 0].head(1), by="note")
    assert json.loads(json.dumps(report.as_dict(), allow_nan=False))["auc"] is None
    assert "Measured on 1 rows" in report.html()


def test_a_log_too_small_to_hold_rows_back_gives_a_page(days, tmp_path):
    gbdtlr.train(days[["click", "price", "slot"]].head(30), "click", report=tmp_path / "small.html")
    assert "too small to hold rows back" in (tmp_path / "small.html").read_text(encoding="utf-8")

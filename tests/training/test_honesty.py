"""What cannot be learned or measured is said, and the rows held back steer nothing."""

from unittest import mock

import numpy as np
import pytest

import gbdtlr
from gbdtlr.training import recipe
from gbdtlr.training.planning import choose_plan


def test_with_no_click_held_back_there_is_no_figure(traffic, cli, tmp_path):
    log = traffic(3000).assign(step=range(3000), click=[row % 300 == 0 and row < 2400 for row in range(3000)])
    with pytest.warns(gbdtlr.GbdtlrWarning, match="too few clicks"):
        assert gbdtlr.train(log, "click", time="step", time_format="order").validation is None
    log.to_csv(tmp_path / "log.csv", index=False)
    run = cli("train", tmp_path / "log.csv", "--label", "click", "--time", "step", "-o", tmp_path / "m")
    assert "cannot be measured" in run.out
    assert "±" not in run.out


def test_late_conversions_are_refused(traffic):
    log, random = traffic(40_000), np.random.default_rng(0)
    day = np.sort(random.uniform(0, 30, len(log)))
    log["when"] = (1_700_000_000 + 86400 * day).astype(int)
    gbdtlr.train(log, "click", time="when", trees=1)
    log["click"] &= day + random.exponential(4, len(log)) < 30
    with pytest.raises(gbdtlr.GbdtlrError, match=r"newest .* labels come late.*force=True"):
        gbdtlr.train(log, "click", time="when")
    assert gbdtlr.train(log, "click", time="when", force=True, trees=1).validation


@pytest.mark.parametrize("blank", [0, np.nan])
def test_a_dwell_time_with_strays_is_a_leak(traffic, blank):
    log, random = traffic(20_000), np.random.default_rng(0)
    stayed = (log.click == 1) | (random.random(len(log)) < 0.01)
    log["dwell"] = np.where(stayed, random.exponential(30, len(log)), blank)
    with pytest.raises(gbdtlr.GbdtlrError, match="'dwell' gives the label away"):
        gbdtlr.train(log, "click")


def test_large_sequence_numbers_keep_their_order(traffic):
    log = traffic(5000)
    scores = [
        gbdtlr.train(log.assign(n=first + np.arange(5000)), "click", time="n", time_format="order").predict(
            log
        )
        for first in (0, 9 * 10**12)
    ]
    np.testing.assert_array_equal(*scores)


def test_evaluate_says_that_it_was_given_the_training_rows(traffic):
    model = gbdtlr.train(log := traffic(3000), "click", trees=3)
    assert "already learned from about 100%" in model.evaluate(log[::-1])["method"]
    assert "already learned" in model.evaluate(log[:1500], by="position")["method"]
    assert model.evaluate(traffic(3000, 1))["method"] == "rows of a separate log"


@pytest.mark.parametrize("path", ["permuted", "timed", "large", "grouped", "regression"])
def test_labels_that_are_held_back_steer_no_choice(traffic, page_views, path):
    log = page_views(2400) if path == "grouped" else traffic(12_000)
    log = log.assign(row=np.arange(len(log)) + 0.5, step=np.arange(len(log)))
    options = {
        "timed": {"time": "step", "time_format": "order"},
        "grouped": {"group": "token"},
        "regression": {"task": "regression"},
    }.get(path, {})
    held = []

    def spy(run):
        planned = choose_plan(run)
        sample, names = (
            run.ordered.sample(len(log)).result(),
            [codec.name for codec in run.ordered.schema.numbers],
        )
        held.append(
            sample.rows.numbers[sample.places >= planned.edges[planned.held_from], names.index("row")]
        )
        return planned

    def choices(log):
        fitted = gbdtlr.train(log, "click", **options)._fitted
        return fitted.plan.fields.tobytes(), fitted.plan.features.tobytes(), fitted.head.bounds.tolist()

    with (
        mock.patch("gbdtlr.training.pipeline.choose_plan", spy),
        mock.patch.object(recipe, "_SMALL_LOG", 100 if path == "large" else recipe._SMALL_LOG),
        mock.patch.object(recipe, "_PERMUTED_CELLS", 100 if path == "large" else recipe._PERMUTED_CELLS),
    ):
        before, rows = choices(log), held[0].astype(int)
        assert 0.1 < len(rows) / len(log) < 0.2
        log.loc[rows, "click"] = np.random.default_rng(0).permutation(log.click[rows])
        assert choices(log) == before

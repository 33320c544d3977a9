import functools
import operator

import numpy as np
import pytest
from sklearn import metrics as sk

from gbdtlr.evaluation.metrics import Tally
from gbdtlr.evaluation.ranking import Ranking
from gbdtlr.evaluation.yardstick import MODELS, Yardstick

ROWS = 3000
CLICKS = Yardstick(clicks=True, average=0.2, threshold=0.25)


def clicks(seed=0):
    """Labels, weights with zeros among them, and three models' predictions, full of ties."""
    random = np.random.default_rng(seed)
    chance = random.beta(2, 8, ROWS)
    predictions = (
        (chance[:, None] + random.normal(0, [0.03, 0.05, 0.08], (ROWS, 3))).clip(0.01, 0.99).round(2)
    )
    return 1.0 * (random.random(ROWS) < chance), random.integers(0, 4, ROWS) * 0.7, predictions


def merged(yardstick, *columns):
    parts = np.split(np.arange(ROWS), [0, 1, 700])
    return functools.reduce(operator.add, (Tally.of(yardstick, *(c[at] for c in columns)) for at in parts))


def test_click_figures_match_scikit_learn():
    label, weight, predictions = clicks()
    found = merged(CLICKS, label, weight, predictions).evaluation("")
    entropy = sk.log_loss([0, 1], [0.2, 0.2], sample_weight=[0.8, 0.2])
    for name, predicted in zip(MODELS, [*predictions.T, np.full(ROWS, 0.2)], strict=True):
        figures, loss = found.models[name], sk.log_loss(label, predicted, sample_weight=weight)
        assert (figures.log_loss, figures.ne) == pytest.approx((loss, loss / entropy))
        assert figures.auc == pytest.approx(sk.roc_auc_score(label, predicted, sample_weight=weight))
        assert figures.calibration == pytest.approx(weight @ predicted / (weight @ label))


def test_each_class_matches_scikit_learn():
    label, weight, predictions = clicks()
    found, called = (
        merged(CLICKS, label, weight, predictions).evaluation("").confusion,
        predictions[:, 0] >= 0.25,
    )
    np.testing.assert_allclose(
        found.confusion_matrix, sk.confusion_matrix(label, called, sample_weight=weight)
    )
    ours = [(c.precision, c.recall, c.f1, sum(c.confusion_matrix[1])) for c in (found.swapped(), found)]
    np.testing.assert_allclose(
        np.transpose(ours), sk.precision_recall_fscore_support(label, called, sample_weight=weight)
    )


def test_curves_match_scikit_learn():
    label, weight, predictions = clicks()
    ranking, scores = merged(CLICKS, label, weight, predictions).rankings[0], predictions[:, 0]
    rates, recall, _ = sk.roc_curve(label, scores, sample_weight=weight, drop_intermediate=False)
    precision = sk.precision_recall_curve(label, scores, sample_weight=weight)[0]
    np.testing.assert_allclose(ranking.curves(), [rates[1:], recall[1:], precision[-2::-1]])
    assert ranking.average_precision() == pytest.approx(
        sk.average_precision_score(label, scores, sample_weight=weight)
    )


def test_quantiles_split_ties_pro_rata():
    ranking = Ranking.of(np.array([0.1, 0.5]), clicks=np.array([1.0, 1.0]), others=np.array([2.0, 0.0]))
    np.testing.assert_allclose(ranking.quantiles(2), [[0.3, 0.1], [2 / 3, 1 / 3]])


def test_many_distinct_scores_take_bounded_memory():
    random = np.random.default_rng(0)
    scores = random.beta(2, 8, 300_000)
    label = 1.0 * (random.random(len(scores)) < scores)
    ranking = Ranking.of(scores, label, 1 - label)
    assert len(ranking.scores) < 50_000
    assert ranking.auc() == pytest.approx(sk.roc_auc_score(label, scores), abs=1e-6)


def test_intervals_are_as_wide_as_the_spread_between_samples():
    found = [Tally.of(CLICKS, *clicks(seed)).evaluation("").models["LR alone"] for seed in range(200)]
    for name in ("ne", "gain"):
        width = np.mean([np.ptp(getattr(figures, f"{name}_interval")) for figures in found])
        assert width == pytest.approx(
            2 * 1.96 * np.std([getattr(figures, name) for figures in found]), rel=0.15
        )


def test_regression_figures_match_scikit_learn():
    _, weight, predictions = clicks()
    label = predictions.mean(axis=1) + np.random.default_rng(1).normal(0, 0.05, ROWS)
    found = merged(Yardstick(False, 0.3, 0.3), label, weight, predictions).evaluation("").figures
    measures = sk.root_mean_squared_error, sk.mean_absolute_error, sk.r2_score
    expected = [measure(label, predictions[:, 0], sample_weight=weight) for measure in measures]
    assert [found.rmse, found.mae, found.r2] == pytest.approx(expected)


def test_one_class_has_no_auc():
    _, weight, predictions = clicks()
    found = Tally.of(CLICKS, np.zeros(ROWS), weight, predictions).evaluation("").as_dict()
    assert (found["auc"], found["calibration"]) == (None, None)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression, Ridge

from gbdtlr.linear.batch import Problem, solve
from gbdtlr.linear.design import Design, Sparse
from gbdtlr.linear.learner import Examples, Learner
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.losses import Loss


def one_hot_problem(seed, rows, sizes, spreads):
    """A design with an intercept, the same as an explicit matrix, each column's field, and true margins."""
    rng = np.random.default_rng(seed)
    starts = np.cumsum([1, *sizes])
    slots = (rng.integers(sizes, size=(rows, len(sizes))) + starts[:-1]).astype(np.uint32)
    matrix = np.zeros((rows, starts[-1]))
    matrix[:, 0] = 1
    np.put_along_axis(matrix, slots.astype(int), 1, axis=1)
    groups = np.repeat(np.arange(len(sizes) + 1), [1, *sizes])
    margins = matrix @ rng.normal(0, np.array([0.5, *spreads])[groups])
    return Design(np.ones((rows, 1)), Sparse.one_hot(slots), starts[-1]), matrix, groups, margins, rng


def fixed(design, groups, label, weight, loss, c):
    fields = groups.max() + 1
    problem = Problem(design, label, weight, 0.0, loss, np.zeros(design.width), groups)
    return solve(problem, np.array([1e8, *[c] * (fields - 1)]), evidence_rounds=0, tolerance=1e-14)


@given(st.integers(0, 999), st.lists(st.integers(1, 9), min_size=1, max_size=5))
def test_products_equal_the_explicit_matrix(seed, sizes):
    design, matrix, _, _, rng = one_hot_problem(seed, 40, sizes, [1] * len(sizes))
    vector, values = rng.normal(size=design.width), rng.random(40)
    np.testing.assert_allclose(design.times(vector), matrix @ vector)
    np.testing.assert_allclose(design.transposed(values), matrix.T @ values)
    np.testing.assert_allclose(design.hessian_times(values, vector), matrix.T @ (values * (matrix @ vector)))


@given(st.integers(0, 999), st.sampled_from([0.05, 1.0, 10.0]))
def test_logistic_fit_equals_scikit_learn(seed, c):
    design, matrix, groups, margins, rng = one_hot_problem(seed, 300, [3, 8, 20], [0.5] * 3)
    label, weight = (rng.logistic(size=300) < margins).astype(float), rng.uniform(0.2, 3, 300)
    solution = fixed(design, groups, label, weight, Loss.LOG, c)
    oracle = LogisticRegression(C=c, solver="newton-cholesky", tol=1e-10).fit(matrix[:, 1:], label, weight)
    assert solution.convergence.converged
    np.testing.assert_allclose(solution.means[1:], oracle.coef_[0], atol=1e-4)


def test_squared_fit_equals_ridge():
    design, matrix, groups, margins, rng = one_hot_problem(0, 500, [4, 30], [1, 1])
    label, weight = margins + rng.normal(size=500), rng.uniform(0.2, 3, 500)
    solution = fixed(design, groups, label, weight, Loss.SQUARED, 0.5)
    np.testing.assert_allclose(
        solution.means[1:], Ridge(alpha=2).fit(matrix[:, 1:], label, weight).coef_, atol=1e-5
    )


def test_evidence_recovers_each_fields_spread():
    design, _, groups, margins, rng = one_hot_problem(1, 30_000, [300, 300, 300], [1.0, 0.3, 0.0])
    label = (rng.logistic(size=30_000) < margins).astype(float)
    problem = Problem(design, label, np.ones(30_000), 0.0, Loss.LOG, np.zeros(design.width), groups)
    spreads = np.sqrt(
        solve(problem, np.array([1, 0.05, 0.05, 0.05]), evidence_rounds=12, tolerance=None).priors
    )
    assert spreads[1:3] == pytest.approx([1.0, 0.3], rel=0.2)
    assert spreads[3] < 0.1


@pytest.mark.parametrize("loss", list(Loss))
def test_one_online_pass_comes_close_to_the_batch_fit(loss):
    design, _, groups, margins, rng = one_hot_problem(2, 20_000, [10, 200], [0.7, 0.7])
    noise = rng.logistic(size=20_000)
    label, weight = (
        (noise < margins).astype(float) if loss is Loss.LOG else margins + noise / 2,
        np.ones(20_000),
    )
    slots = np.column_stack([np.zeros(20_000, np.uint32), design.sparse.indices])
    beliefs = np.column_stack([np.zeros(design.width), np.full(design.width, 0.5)])
    examples = Examples(Sparse.one_hot(slots), np.zeros(20_000), label, weight)
    beliefs = Learner(loss is Loss.LOG, 0).learn(beliefs, 0.5, examples)
    batch = design.times(fixed(design, groups, label, weight, loss, 0.5).means)
    assert np.abs(beliefs[slots, 0].sum(axis=1) - batch).mean() < 0.03


def one_click(weight):
    return Examples(Sparse.one_hot(np.zeros((1, 1), np.uint32)), np.zeros(1), np.ones(1), np.array([weight]))


@given(st.floats(1e-3, 1e6), st.floats(1e-6, 50), st.booleans())
def test_any_weight_leaves_a_sound_belief(weight, variance, logistic):
    beliefs = Learner(logistic, 0).learn(np.array([[-6.0, variance]]), variance, one_click(weight))
    assert -6 < beliefs[0, 0] < 10
    assert 0 < beliefs[0, 1] <= variance


def test_forgetting_returns_toward_the_prior():
    beliefs = Learner(True, np.log(2)).learn(np.array([[1.0, 0.01]]), 0.5, one_click(0.0))
    assert beliefs[0] == pytest.approx([1.0, 0.255])


def bag_problem(rng, rows, width):
    """An intercept and two bags a row, and the same as an explicit matrix."""
    matrix = (rng.normal(size=(rows, width)) * (rng.random((rows, width)) < 0.2)).astype(np.float32)
    matrix[:, 0] = 0
    ends = np.cumsum(np.column_stack([(part != 0).sum(axis=1) for part in np.split(matrix, 2, axis=1)]))
    bounds = np.append(0, ends)[2 * np.arange(rows)[:, None] + np.arange(3)]
    bags = Bags(bounds, np.nonzero(matrix)[1].astype(np.uint32), matrix[matrix != 0])
    matrix[:, 0] = 1
    return Sparse(np.zeros((rows, 1), np.uint32), bags), matrix.astype(float)


@given(st.integers(0, 999))
def test_products_with_bags_equal_the_explicit_matrix(seed):
    rng = np.random.default_rng(seed)
    x, matrix = bag_problem(rng, 40, 12)
    chosen, vector, values = rng.integers(40, size=25), rng.normal(size=12), rng.random(25)
    design, matrix = Design(np.zeros((25, 0)), x.take(chosen), 12), matrix[chosen]
    np.testing.assert_allclose(design.times(vector), matrix @ vector)
    np.testing.assert_allclose(design.transposed(values), matrix.T @ values)
    np.testing.assert_allclose(design.transposed(values, power=2), (matrix**2).T @ values)


def test_the_learner_finds_the_weights_of_items_in_bags():
    rng = np.random.default_rng(0)
    (x, matrix), truth = bag_problem(rng, 20_000, 20), rng.normal(0, 0.7, 20)
    label, learner = (rng.logistic(size=20_000) < matrix @ truth).astype(float), Learner(True, 0)
    beliefs = learner.learn(
        np.tile([0, 0.5], (20, 1)), 0.5, Examples(x, np.zeros(20_000), label, np.ones(20_000))
    )
    oracle = LogisticRegression(C=0.5, fit_intercept=False).fit(matrix, label)
    np.testing.assert_allclose(beliefs[:, 0], oracle.coef_[0], atol=0.05)
    assert np.abs(learner.predict(beliefs, x, 0.0) - oracle.decision_function(matrix)).mean() < 0.05

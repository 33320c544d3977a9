"""The factors' kernels, against NumPy and against known vectors."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gbdtlr.columns.rows import Rows
from gbdtlr.factors import table
from gbdtlr.factors.fit import fit_pair
from gbdtlr.factors.priors import Fitting
from gbdtlr.factors.ratings import Ratings
from gbdtlr.factors.vectors import learn_rows


def rated(values, label):
    rows = Rows.of(values.astype(np.uint64), np.zeros((len(values), 0), np.float32))
    return Ratings.of(rows, [0, 1], 0, label, rows.weight)


def margins(store, ratings, *terms):
    return table.margins(store.entries["vectors"], ratings, table.locate(store, ratings), *terms)


@given(st.integers(0, 99), st.sampled_from([16, 32]))
def test_a_margin_is_a_dot_product(seed, width):
    random = np.random.default_rng(seed)
    vectors, positions = (
        random.random((9, 2 * width), np.float32),
        random.integers(9, size=(20, 2), dtype=np.uint32),
    )
    means = vectors[positions, :width]
    expected = (means[:, 0] * means[:, 1]).sum(axis=1)
    np.testing.assert_allclose(
        table.margins(vectors, rated(positions, expected), positions, 0.0, False), expected, rtol=1e-5
    )


def test_an_online_step_against_a_known_partner_is_kalmans():
    random = np.random.default_rng(0)
    vectors = random.random((2, 32), np.float32)
    vectors[1, 16:] = 0
    mean, variance, partner = vectors[0, :16].copy(), vectors[0, 16:].copy(), vectors[1, :16].copy()
    learn_rows(vectors, np.array([[0, 1]], np.uint32), np.array([7.0]), np.array([2.0]), 0.0, False)
    gain = variance * partner / (variance @ partner**2 + 1 / 2)
    np.testing.assert_allclose(vectors[0, :16], mean + gain * (7 - mean @ partner), rtol=1e-5)
    np.testing.assert_array_equal(vectors[1, :16], partner)


@pytest.mark.parametrize("width", [16, 32])
def test_a_fit_finds_known_vectors_on_any_number_of_threads(width):
    random = np.random.default_rng(0)
    values = random.integers(300, size=(70_000, 2))
    truth = np.einsum("ij,ij->i", *(random.normal(0, 0.8, (300, 3))[side] for side in values.T))
    ratings = rated(values, truth + random.normal(size=70_000))
    one, two = (
        table.stored(fit_pair(ratings.take(slice(60_000)), Fitting(width, 14, 0.0, False, 0), threads))
        for threads in (1, 2)
    )
    np.testing.assert_array_equal(one.entries["vectors"], two.entries["vectors"])
    found = margins(one, ratings.take(slice(60_000, None)), 0.0, False)
    assert np.mean(np.square(found - truth[60_000:])) < 0.06  # 8 numbers from 200 rows each cost 0.04


@pytest.mark.parametrize("seed", range(5))
def test_a_fit_stays_bounded_where_popular_pairs_fix_the_label(seed):
    random = np.random.default_rng(seed)
    habits = random.zipf(1.3, (3000, 2)) % 1000
    values = np.concatenate(
        [habits[random.zipf(1.2, 15_000) % 3000], random.integers(1000, size=(30_000, 2))]
    )
    order = random.permutation(45_000)
    ratings = rated(values[order], 1.0 * (order < 15_000))
    store = table.stored(fit_pair(ratings, Fitting(32, 14, -0.7, True, seed)))
    assert np.abs(margins(store, ratings, -0.7, True)).max() < 100


def test_past_the_limit_only_common_values_get_vectors(monkeypatch):
    monkeypatch.setattr("gbdtlr.factors.fit.MOST_VALUES", 10)
    values = np.column_stack([np.append(np.arange(500) % 10, np.arange(10, 510)), np.arange(1000) % 7])
    ratings = rated(values, values[:, 1] % 2.0)
    store = table.stored(fit_pair(ratings, Fitting(16, 6, 0.0, True, 0)))
    np.testing.assert_array_equal(table.locate(store, ratings)[:, 0] > 0, values[:, 0] < 10)

"""Blocks that learn side by side, and the long logs that have them."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import gbdtlr
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import Examples, Learner
from gbdtlr.runtime.executor import LocalExecutor
from gbdtlr.training import blocks, order, recipe
from gbdtlr.training.order import Facts, Ordered, Run, merge, numbered_ties


@given(st.integers(0, 400))
def test_waves_hold_each_block_once_and_end_with_single_ones(count):
    found = list(blocks.waves(range(count), count))
    assert list(itertools.chain(*found)) == list(range(count))
    assert all(len(wave) == 1 for wave in found[-3:])
    assert all(len(wave) <= max(wave[0] / 8, 1) for wave in found)
    assert (len(found) < count) == (count > order.LEAST_BLOCKS)


@settings(max_examples=25)
@given(st.integers(0, 2**32))
def test_merging_is_exact_where_weights_do_not_go_together(seed):
    random, learner = np.random.default_rng(seed), Learner(logistic=False, drift=0.0)
    before = np.column_stack([random.normal(size=6), random.uniform(0.1, 2, 6)])
    parts = [
        Examples(
            Sparse.one_hot(random.integers(6, size=(9, 1), dtype="u4")), np.zeros(9), *random.random((2, 9))
        )
        for _ in range(3)
    ]
    serial = merged = before
    for part in parts:
        serial = learner.learn(serial, 1.0, part)
        merged = learner.merge(merged, before, learner.learn(before, 1.0, part), 1.0, 9)
    np.testing.assert_allclose(merged, serial, atol=1e-9)


@pytest.mark.filterwarnings("ignore::gbdtlr.GbdtlrWarning")
def test_waves_and_a_thinned_leaf_pass_learn_as_well_as_serial_passes(traffic, monkeypatch):
    log, test = traffic(60_000).assign(step=range(60_000)), traffic(40_000, seed=1)
    for name, copy in itertools.product(("site", "position"), range(4)):  # weights that go together
        log[f"{name}{copy}"], test[f"{name}{copy}"] = log[name], test[name]
    monkeypatch.setattr(order, "_BLOCK_ROWS", 600)

    def loss():
        return gbdtlr.train(log, "click", time="step", trees=5).evaluate(test)["log_loss"]

    with monkeypatch.context() as serial:
        serial.setattr(blocks, "_WIDEST_WAVE", 1)
        expected = loss()
    monkeypatch.setitem(recipe.PRESETS, "default", replace(recipe.PRESETS["default"], leaf_rows=20_000))
    assert (found := loss()) != expected
    assert found == pytest.approx(expected, rel=0.002)


@settings(max_examples=10, deadline=None)
@given(st.integers(1, 40), st.integers(1, 60), st.booleans())
def test_regrouped_runs_give_the_blocks_of_one_sort(runs, count, timed):
    rows = Rows.of(np.arange(runs * 50, dtype="u8")[:, None], np.zeros((runs * 50, 0), "f4"))
    rows = rows._replace(time=rows.keys[:, 0] // 700 * float(timed))
    ties, parts = numbered_ties(0, rows.size, 0) % 300, [slice(at, at + 50) for at in range(0, rows.size, 50)]
    whole = Run.of(rows, ties, 0.0)
    with LocalExecutor(2) as executor, pytest.MonkeyPatch.context() as patch:
        patch.setattr(order, "_MOST_SLICES", 4)
        patch.setattr(order, "_GROUPED_RUNS", 3)
        tasks = [executor.keep(Run.of, rows.take(part), ties[part], 0.0) for part in parts]
        facts = [Facts.of(rows.take(part)) for part in parts]
        ordered = Ordered.of(tasks, facts, Schema((), (), "click"), 0.0, executor)
        edges = order._edges(whole, count)
        found = [executor.fetch(merge, *slices) for slices in ordered.blocks(edges)]
    assert [len(block.places) for block in found] == np.diff(np.searchsorted(whole.places, edges)).tolist()
    np.testing.assert_array_equal(np.concatenate([block.rows.keys for block in found]), whole.rows.keys)

"""The passes over a log: what a row may see, and what must not change a model."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdtlr.columns.reading import Reading
from gbdtlr.factors.table import NO_FACTORS
from gbdtlr.features.plan import RATE
from gbdtlr.features.store import Store
from gbdtlr.linear.learner import Learner
from gbdtlr.logs.log import open_log
from gbdtlr.logs.synthetic import synthetic_log
from gbdtlr.runtime.executor import LocalExecutor
from gbdtlr.training import order, recipe
from gbdtlr.training.blocks import Sample
from gbdtlr.training.factor_pass import FactorPass
from gbdtlr.training.history import HistoryPass, prepare
from gbdtlr.training.ingest import ingest
from gbdtlr.training.job import Job, silent
from gbdtlr.training.keeper import Keeper
from gbdtlr.training.options import Options
from gbdtlr.training.pipeline import train

ROWS = 3000
TABLE = pa.Table.from_batches([batch for batch, _ in synthetic_log(ROWS)])


def trained(table, time, executor, **cut):
    return train(
        Job(log=open_log(table, **cut), options=Options(label="click", id="id", time=time), executor=executor)
    ).model


@pytest.fixture(scope="module")
def fitted():
    with LocalExecutor() as executor:
        return trained(TABLE, "hour", executor)


def history_blocks(model, labels):
    """The blocks of the history pass."""
    table = TABLE.set_column(1, "click", pa.array(labels))
    log = open_log(table)
    reading = Reading.of(log, model.schema, labelled=True, optional=["hour"])
    with LocalExecutor() as executor:
        ordered = ingest(log, reading, 0, executor, silent, ordinal=False, force=False).ordered
        start = Store.empty(beliefs=[(0, prior) for prior in model.plan.priors])
        plan, objective, edges = model.plan, model.objective, ordered.edges(ordered.sample(ROWS))
        keeper = executor.now(
            Keeper, plan, Learner(True, plan.drift), start, FactorPass(plan, objective, NO_FACTORS)
        )
        prepared = prepare(ordered, edges, model.schema, plan, objective)
        history = HistoryPass(keeper, plan, objective, executor)
        return [block.result() for block in history.learn(prepared, len(edges) - 1)]


def features_of(model, block):
    return Sample.draw(block, 0, block.rows.size, model.plan, model.objective).features


@settings(max_examples=8)
@given(st.integers(0, ROWS - 1), st.sampled_from([ROWS, 60]))
def test_a_label_reaches_the_features_of_later_blocks_only(fitted, row, block_rows):
    labels = TABLE["click"].to_numpy().copy()
    with mock.patch.object(order, "_BLOCK_ROWS", block_rows):  # more blocks learn in waves
        before = history_blocks(fitted, labels)
        labels[row] = 1 - labels[row]
        pairs = list(zip(before, history_blocks(fitted, labels), strict=True))
    own = next(at for at, (a, b) in enumerate(pairs) if (a.rows.label != b.rows.label).any())
    same = [np.array_equal(*(features_of(fitted, block) for block in pair)) for pair in pairs]
    assert same == [at <= own for at in range(len(pairs))]


def test_past_rates_equal_a_slow_count(fitted):
    features, past = fitted.plan.features, fitted.objective.baseline()
    at = np.flatnonzero(features["kind"] == RATE)[0]
    earlier = {}
    for block in history_blocks(fitted, TABLE["click"].to_numpy()):
        keys = block.rows.keys[:, fitted.plan.sources(features["source"][at])[0]].tolist()
        lists = [earlier.get(key, []) for key in keys]
        rates = [(sum(seen) + past.smoothing * past.average) / (len(seen) + past.smoothing) for seen in lists]
        np.testing.assert_allclose(features_of(fitted, block)[:, at], rates, rtol=1e-5)
        for key, label in zip(keys, block.rows.label, strict=True):
            earlier.setdefault(key, []).append(label)


@pytest.mark.parametrize("time", ["hour", None])
@pytest.mark.parametrize("large", [False, True])
def test_threads_spilling_and_block_sizes_leave_the_model_unchanged(time, large, monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    if large:
        monkeypatch.setattr(recipe, "_SMALL_LOG", 100)
        monkeypatch.setitem(
            recipe.PRESETS, "default", replace(recipe.PRESETS["default"], tree_rows=1000, leaf_rows=1500)
        )
        monkeypatch.setattr(recipe, "_PERMUTED_CELLS", 0)
        monkeypatch.setattr(order, "_BLOCK_ROWS", 60)
    with LocalExecutor(1) as executor:
        whole = trained(TABLE, time, executor)
    with LocalExecutor(2, memory=0) as executor:
        pieces = trained(TABLE, time, executor, chunk_rows=173)
        assert list(tmp_path.iterdir())
    assert not list(tmp_path.iterdir())
    assert all(
        array.tobytes() == pieces.store.entries[name].tobytes() for name, array in whole.store.entries.items()
    )
    np.testing.assert_array_equal(whole.head.means, pieces.head.means)

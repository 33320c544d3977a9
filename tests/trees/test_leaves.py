import dataclasses
import subprocess
import sys

import lightgbm
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gbdtlr.runtime.errors import GbdtlrError
from gbdtlr.trees import table
from gbdtlr.trees.forest import Forest
from gbdtlr.trees.leaves import compile_forest, find_leaves, leaves, scratch_for
from gbdtlr.trees.libraries.from_lightgbm import from_lightgbm

TINY = float(np.float32(1e-35))
AWKWARD = [np.nan, np.inf, -np.inf, 0.0, -0.0, TINY, -TINY, 1e-40, -1, -0.5, 0.5, 31, 32, 1e6, 3e38]


def grow(seed=0, rounds=5, nan=0.1, **params):
    rng = np.random.default_rng(seed)
    x = np.column_stack([rng.normal(size=(800, 2)), rng.integers(-2, 3, 800), rng.integers(0, 40, 800)])
    y = (x[:, 0] * x[:, 1] + (x[:, 2] == 0) + x[:, 3] % 3 + rng.normal(size=800)).round() % 3
    x[rng.random(x.shape) < nan] = np.nan
    x = np.column_stack([np.ones(800), x])  # a feature that no tree uses
    small = {"min_data_in_leaf": 1, "min_data_per_group": 1, "min_data_in_bin": 1, "cat_smooth": 1}
    params = {"verbose": -1, "num_threads": 1, "max_bin": 1000, **small, **params}
    return lightgbm.train(params, lightgbm.Dataset(x, y, categorical_feature=[4]), rounds), x


def probes(booster, x, dtype):
    """The training rows, then rows of thresholds, their neighbours and awkward values."""
    text = booster.model_to_string().split("\n")
    splits = [
        np.array(" ".join(line.partition("=")[2] for line in text if line.startswith(key)).split(), float)
        for key in ("split_feature=", "threshold=")
    ]
    rng, columns = np.random.default_rng(0), []
    for feature in range(x.shape[1]):
        cuts = splits[1][splits[0] == feature].clip(-3e38, 3e38)
        values = np.concatenate([cuts, np.tile(AWKWARD, 1 + len(cuts) // 50)]).astype(dtype)
        near = [values, np.nextafter(values, dtype(np.inf)), np.nextafter(values, dtype(-np.inf))]
        columns.append(rng.choice(np.concatenate(near), 2000))
    return np.vstack([x, np.column_stack(columns)]).astype(dtype)


def follow(forest, x):
    """The naive twin of the kernels."""
    out = np.full((len(x), forest.n_trees), -1)
    for tree in range(forest.n_trees):
        for leaf, path in enumerate(forest.leaf_paths(tree)):
            reached = np.ones(len(x), bool)
            for node, went_left in path:
                values = x[:, forest.feature[node]]
                even = np.searchsorted(forest.node_cuts(node), values) % 2 == 0
                reached &= np.where(np.isnan(values), forest.missing_left[node], even) == went_left
            out[reached, tree] = leaf
    return out


@pytest.mark.parametrize("num_leaves", [2, 8, 9, 16, 32, 33, 64, 65, 300])
@settings(max_examples=6)
@given(
    seed=st.integers(0, 999),
    rounds=st.sampled_from([35, 16, 1]),
    nan=st.sampled_from([0.1, 0]),
    missing=st.sampled_from([{}, {"zero_as_missing": True}, {"use_missing": False}]),
    task=st.sampled_from(
        [{}, {"objective": "multiclass", "num_class": 3}, {"boosting": "rf", "feature_fraction": 0.7}]
    ),
)
def test_leaves_and_scores_equal_lightgbms(num_leaves, seed, rounds, nan, missing, task):
    booster, x = grow(
        seed, rounds * (5 if num_leaves <= 8 else 1), nan, num_leaves=num_leaves, **missing, **task
    )
    forest = from_lightgbm(booster)
    forest.validate()
    for dtype in (np.float32, np.float64):
        rows = probes(booster, x, dtype)
        found = leaves(compile_forest(forest), rows)
        assert (found == booster.predict(rows, pred_leaf=True, num_threads=1)).all()
    raw = booster.predict(rows, raw_score="boosting" not in task, num_threads=1)
    assert np.allclose(forest.raw_score(found).squeeze(), raw)


def test_fewer_iterations():
    booster, x = grow()
    expected = booster.predict(x, pred_leaf=True, num_iteration=2, num_threads=1)
    assert (leaves(compile_forest(from_lightgbm(booster, 2)), x) == expected).all()


def test_joined_empty_and_single_leaf_forests():
    booster, x = grow()
    stump = from_lightgbm(grow(min_gain_to_split=1e9)[0])
    large = from_lightgbm(grow(num_leaves=99)[0])
    for parts in ([], [stump], [stump, from_lightgbm(booster), stump], [stump, large]):
        forest = Forest.concatenate([Forest.empty(5), *parts])
        Forest(**dataclasses.asdict(forest)).validate()
        found = leaves(compile_forest(forest), x)
        assert np.array_equal(found, follow(forest, x))
        assert np.allclose(forest.raw_score(found), sum(part.raw_score(follow(part, x)) for part in parts))
        assert leaves(compile_forest(forest), x[:0]).shape == (0, forest.n_trees)


def test_a_row_gets_the_same_leaves_in_any_batch_and_nothing_else_is_written():
    booster, x = grow(rounds=19)
    compiled, x = compile_forest(from_lightgbm(booster)), x.astype(np.float32)
    expected = leaves(compiled, x)
    assert (leaves(compiled, np.asfortranarray(np.tile(x, (99, 1))), 3) == np.tile(expected, (99, 1))).all()
    for rows in range(1, 11):
        out = np.full((rows + 9, 19), 999, np.uint16)
        find_leaves(compiled, x[:rows], out[:rows], scratch_for(compiled))
        assert (out[:rows] == expected[:rows]).all() and (out[rows:] == 999).all()
    with pytest.raises(GbdtlrError, match="5 features"):
        leaves(compiled, x[:, :4])


@pytest.mark.parametrize("leaves_each", [31, 99])
@pytest.mark.parametrize("shared", [[1], [2, 4], [1, 2, 3, 4]])
def test_columns_that_rows_share_give_the_same_leaves(leaves_each, shared):
    booster, x = grow(num_leaves=leaves_each)
    compiled, x = compile_forest(from_lightgbm(booster)), x[:23].copy()
    for value in (np.nan, 1.0):
        x[:, shared] = value
        for x[-1, 1] in (value, -2.0):
            assert np.array_equal(leaves(compiled, x), booster.predict(x, pred_leaf=True))


def test_a_forest_whose_masks_would_be_too_large_is_walked(monkeypatch):
    booster, x = grow()
    forest = from_lightgbm(booster)
    monkeypatch.setattr(table, "_MAX_MASK_WORDS", 100)
    compiled = compile_forest(forest)
    assert compiled.words[table.WIDTH] == 0
    assert (leaves(compiled, x) == follow(forest, x)).all()


@pytest.fixture(scope="module", params=[4, 70])
def sound(request):
    booster, x = grow(rounds=2, num_leaves=request.param)
    return from_lightgbm(booster), x[:40]


@settings(max_examples=250)
@given(data=st.data())
def test_a_mutated_forest_is_refused_or_read_safely(sound, data):
    forest, x = sound
    name = data.draw(st.sampled_from([field.name for field in dataclasses.fields(Forest)][1:]))
    array = getattr(forest, name).copy()
    odd = [np.nan, np.inf, -np.inf] if array.dtype.kind == "f" else [2**31 - 1, -(2**31), 2**63 - 1]
    value = data.draw(st.integers(-9, 9) | st.sampled_from(odd))
    array[data.draw(st.integers(0, len(array) - 1))] = np.array(value).astype(array.dtype)
    reshaped = [array[1:], array[:0], np.tile(array, 2), array[None], array.astype(complex), list(array)]
    mutated = dataclasses.replace(forest, **{name: data.draw(st.just(array) | st.sampled_from(reshaped))})
    try:
        mutated.validate()
    except GbdtlrError:
        return
    assert (leaves(compile_forest(mutated), x) == follow(mutated, x)).all()


@pytest.mark.parametrize("n_features", [-1, 1, 2**40, 5.0, None])
def test_a_wrong_feature_count_is_refused(sound, n_features):
    with pytest.raises(GbdtlrError):
        dataclasses.replace(sound[0], n_features=n_features).validate()


def test_finding_leaves_imports_no_training_library():
    code = "import sys, gbdtlr.trees.leaves; sys.exit(bool({'lightgbm', 'sklearn'} & set(sys.modules)))"
    subprocess.run([sys.executable, "-c", code], check=True)

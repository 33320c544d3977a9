"""If one of these fails after an upgrade, that library has changed what `runtime/private.py` relies on."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba.core.errors import NumbaError
from sklearn.ensemble import HistGradientBoostingRegressor

from gbdtlr.runtime import private
from gbdtlr.runtime.jit import scanner

CACHED = """
import sys, numba
from gbdtlr.runtime.private import cache_on_disk
double = numba.njit(lambda x: 2 * x)
cache_on_disk(double, lambda: sys.argv[1], lambda: print("compiling"))
print(double(2))
"""


def test_numba_s_cache_can_be_keyed_on_a_digest(write, tmp_path):
    script, env = write(CACHED, "cached.py"), os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = [subprocess.check_output([sys.executable, script, digest], env=env).split() for digest in "aab"]
    assert printed == [[b"compiling", b"4"], [b"4"], [b"compiling", b"4"]]


def test_numba_can_compile_without_reference_counts():
    assert scanner(lambda values: values[1])(np.arange(3)) == 1
    with pytest.raises(NumbaError, match="NRT required"):
        scanner(lambda size: np.empty(size)[0])(3)


def test_lightgbm_lists_its_aliases():
    names = private.lightgbm_names()
    assert names["min_child_samples"] == names["min_data_in_leaf"] == "min_data_in_leaf"


def test_scikit_learn_shows_its_histogram_trees():
    x = np.column_stack([np.arange(100), np.arange(100) % 2 * 5])
    model = HistGradientBoostingRegressor(max_iter=3, categorical_features=[1]).fit(x, x.sum(axis=1))
    rounds, base_score, categories = private.hist_gradient_boosting(model)
    assert (len(rounds), base_score.tolist(), [list(values) for values in categories]) == (3, [52], [[0, 5]])
    assert {"is_categorical", "num_threshold", "bitset_idx"} < set(rounds[0][0].nodes.dtype.names)
    assert rounds[0][0].raw_left_cat_bitsets.shape[1] == 8

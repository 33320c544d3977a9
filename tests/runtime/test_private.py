"""If one of these fails after an upgrade, that library has changed what `runtime/private.py` relies on."""

import gc
import os
import pickle
import subprocess
import sys

import numba
import numpy as np
import pytest
from numba.core.errors import NumbaError
from sklearn.ensemble import HistGradientBoostingRegressor

from gbdtlr.runtime import private
from gbdtlr.runtime.jit import inline, kernel, scanner

CACHED = """
import sys, numba
from gbdtlr.runtime.private import cache_on_disk
double = numba.njit(lambda x: 2 * x)
cache_on_disk(double, lambda: sys.argv[1], lambda: print("compiling"))
print(double(2))
"""


@pytest.fixture
def doubled(tmp_path, monkeypatch):
    """Call a kernel as a new process would: its result, and whether it had to be compiled."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def doubled(value):
        double, misses = numba.njit(lambda x: 2 * x), []
        private.cache_on_disk(double, str, lambda: misses.append(value))
        return double(value), bool(misses)

    return doubled


def test_numba_s_cache_can_be_keyed_on_a_digest(write, tmp_path):
    script, env = write(CACHED, "cached.py"), os.environ | {"NUMBA_CACHE_DIR": str(tmp_path)}
    printed = [subprocess.check_output([sys.executable, script, digest], env=env).split() for digest in "aab"]
    assert printed == [[b"compiling", b"4"], [b"4"], [b"compiling", b"4"]]


def zeroed_middle(content):
    return content[:600] + bytes(64) + content[664:]


@pytest.mark.parametrize(
    ("ending", "damage"),
    [("nbi", lambda _: b""), ("nbi", lambda old: old[:-9]), ("nbc", lambda _: b""), ("nbc", zeroed_middle)],
)
def test_a_damaged_cache_is_compiled_again_and_mended(doubled, tmp_path, ending, damage):
    assert doubled(2) == (4, True)
    (path,) = tmp_path.rglob(f"*.{ending}")
    path.write_bytes(damage(path.read_bytes()))
    assert [doubled(2), doubled(2)] == [(4, True), (4, False)]


def test_an_entry_that_holds_another_signature_is_not_used(doubled, tmp_path):
    assert [doubled(2), doubled(0.25)] == [(4, True), (0.5, True)]
    for_integers, for_floats = sorted(tmp_path.rglob("*.nbc"))
    for_floats.write_bytes(for_integers.read_bytes())
    assert doubled(0.25) == (0.5, True)


def test_numba_can_compile_without_reference_counts():
    assert scanner(lambda values: values[1])(np.arange(3)) == 1
    with pytest.raises(NumbaError, match="NRT required"):
        scanner(lambda size: np.empty(size)[0])(3)


def test_a_helper_is_compiled_once_for_all_constants_and_gets_no_machine_code():
    shifted = inline(lambda x, by: max(x + by, 0))
    assert scanner(lambda x: shifted(x, 1) * shifted(x, by=2))(3) == 20
    (body,) = shifted.body.overloads.values()
    assert not shifted.overloads and not body.library.get_pointer_to_function(body.fndesc.mangled_name)
    assert shifted(3, -7) == 0


def test_a_helper_can_raise_and_print(capsys):
    @inline
    def checked(x):
        print(x)
        if x < 0:
            raise ValueError("negative")
        return x

    doubled = inline(lambda x: 2 * checked(x))
    assert doubled(4) == 8
    with pytest.raises(ValueError, match="negative"):
        doubled(-1)
    assert capsys.readouterr().out == "4\n-1\n"


def test_a_kernel_s_body_comes_from_the_disk_for_another_caller(tmp_path, monkeypatch):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))

    def longer(left, right):
        return left if len(left) > len(right) else right

    first, again, values = kernel(longer), kernel(longer), np.arange(3)
    assert scanner(lambda values: len(first(values, values[:1])))(values) == 3
    references = sys.getrefcount(values)
    again(values, np.arange(2))
    assert sys.getrefcount(values) == references
    assert again(values, np.arange(2)) is values
    assert again.body.stats.cache_hits and not again.body.stats.cache_misses
    assert pickle.loads(pickle.dumps(again))(values, np.arange(5)).size == 5


def test_closures_in_a_body_cannot_be_taken_for_another_process_s():
    capped = inline(lambda x: min(x, 1))
    least = inline(lambda x: capped(x))
    assert least(2) == 1
    (body,) = least.body.overloads.values()
    closures = [each for each in body.library.get_defined_functions() if "locals" in each.name]
    assert {each.linkage.name for each in closures if each.name != body.fndesc.mangled_name} == {"internal"}


def test_compiling_leaves_numba_and_python_as_they_were():
    with pytest.raises(NumbaError):
        inline(lambda x: x.nothing)(1)
    assert gc.isenabled()
    halved = inline(lambda x: max(x, 0) / 2)
    assert halved(3) == 1.5
    assert numba.njit(lambda x: halved(x) + max(x, 0))(3) == 4.5
    assert numba.cfunc("int64(int64)")(lambda x: x + 1).ctypes(1) == 2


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

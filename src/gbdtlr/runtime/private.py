"""Every use of another library's private API. None has a public way round.

tests/runtime/test_private.py says which of them an upgrade has broken.
"""

import contextlib
import pickle
import zlib
from collections.abc import Callable
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps

# Numba's option for a function that counts no references to its arrays.
NO_REFERENCE_COUNTS = {"_nrt": False}


def cache_on_disk(compiled: Any, digest: Callable[[], str], on_miss: Callable[[], None]) -> None:
    """As Numba's `cache=True`, which checks only a kernel's own file, but also keyed on `digest()`."""
    with contextlib.suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(compiled.py_func, digest, on_miss)


class _Cache(FunctionCache):
    """Whatever is wrong with an entry, the kernel is compiled again and the entry replaced."""

    def __init__(self, function: Any, digest: Callable[[], str], on_miss: Callable[[], None]) -> None:
        super().__init__(function)
        self._digest, self._on_miss = digest, on_miss

    def _index_key(self, sig: object, codegen: object) -> object:
        return super()._index_key(sig, codegen), self._digest()

    def load_overload(self, sig: object, target_context: Any) -> object:
        # Numba's own method first imports all that compiling needs, which takes a third of a second.
        rtsys.initialize(target_context)
        key = self._index_key(sig, target_context.codegen())
        with contextlib.suppress(Exception):  # a damaged pickle can raise anything
            checksum, entry = self._cache_file.load(key)
            if zlib.crc32(entry) == checksum:  # damaged machine code would crash, or compute something else
                saved_key, code = pickle.loads(entry)
                if saved_key == key:  # processes that compile at once can pick the same file
                    return self._impl.rebuild(target_context, code)
        self._on_miss()
        return None

    def save_overload(self, sig: object, data: Any) -> None:
        if not self._impl.check_cachable(data):
            return
        key = self._index_key(sig, data.codegen)
        entry = dumps((key, self._impl.reduce(data)))
        with contextlib.suppress(OSError):  # a full disk costs a later compile, not this run
            self._impl.locator.ensure_cache_path()
            try:
                self._cache_file._load_index()
            except Exception:
                self.flush()
            self._cache_file.save(key, (zlib.crc32(entry), entry))


def lightgbm_names() -> dict[str, str]:
    """The main name of each of LightGBM's parameters and their aliases."""
    from lightgbm.basic import _ConfigAliases

    listed = _ConfigAliases._get_all_param_aliases()
    return {alias: name for name, aliases in listed.items() for alias in aliases}


def hist_gradient_boosting(model: Any) -> tuple[list[list[Any]], Any, list[Any]]:
    """Of scikit-learn's model: each round's trees, the base score, and each category column's values."""
    encoder = model._preprocessor and model._preprocessor.named_transformers_["encoder"]
    return model._predictors, model._baseline_prediction.ravel(), encoder.categories_ if encoder else []


def hist_margins(model: Any, x: Any) -> Any:
    """Its predictions before the link, which a regressor does not offer."""
    return model._raw_predict(x)


def forest_categories(model: Any) -> list[Any]:
    """Each category column's values, of a scikit-learn forest that has some."""
    return model._categorical_encoder.categories_


def category_splits(tree: Any) -> tuple[Any, Any]:
    """Of a tree in such a forest: each node's eight words of bits, and each feature's number of categories."""
    return tree._left_cat_bitset, tree._n_categories

"""Every use of another library's private API. None has a public way round.

tests/runtime/test_private.py says which of them an upgrade has broken.
"""

import contextlib
from collections.abc import Callable
from typing import Any

# Numba's option for a function that counts no references to its arrays.
NO_REFERENCE_COUNTS = {"_nrt": False}


def cache_on_disk(compiled: Any, digest: Callable[[], str], on_miss: Callable[[], None]) -> None:
    """As Numba's `cache=True`, which checks only a kernel's own file, but also keyed on `digest()`."""
    from numba.core.caching import FunctionCache
    from numba.core.runtime.nrt import rtsys

    class Cache(FunctionCache):
        def _index_key(self, sig: object, codegen: object) -> object:
            return super()._index_key(sig, codegen), digest()

        def load_overload(self, sig: object, target_context: object) -> object:
            # Numba's own method first imports all that compiling needs, which takes a third of a second.
            rtsys.initialize(target_context)
            found = self._load_overload(sig, target_context)
            if found is None:
                on_miss()
            return found

        def save_overload(self, sig: object, data: object) -> None:
            with contextlib.suppress(OSError):  # a full disk costs a later compile, not this run
                super().save_overload(sig, data)

    with contextlib.suppress(RuntimeError):  # no folder is writable
        compiled._cache = Cache(compiled.py_func)


def lightgbm_names() -> dict[str, str]:
    """The main name of each of LightGBM's parameters and their aliases."""
    from lightgbm.basic import _ConfigAliases

    listed = _ConfigAliases._get_all_param_aliases()
    return {alias: name for name, aliases in listed.items() for alias in aliases}


def hist_gradient_boosting(model: Any) -> tuple[list[list[Any]], Any, list[Any]]:
    """Of scikit-learn's model: each round's trees, the base score, and each category column's values."""
    encoder = model._preprocessor and model._preprocessor.named_transformers_["encoder"]
    return model._predictors, model._baseline_prediction.ravel(), encoder.categories_ if encoder else []

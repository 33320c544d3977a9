"""The project's one way to compile a kernel."""

import contextlib
import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba
from numba.core.caching import FunctionCache
from numba.core.runtime.nrt import rtsys

P = ParamSpec("P")
R = TypeVar("R")
_CONSTANTS = ("logs/request.py", "runtime/losses.py")  # they hold no kernel, but values that kernels freeze
_COMPILED = re.compile(rb"numba|@kernel|@inline|@scanner")


@functools.cache
def _source_digest(package: str) -> str:
    """A digest of every file whose kernels the given package's kernels can call."""
    root = Path(__file__).parents[1]
    own = package.removeprefix("gbdtlr.")
    folders = (
        ("runtime", "columns", "features", "trees", "linear", own)
        if own in ("model", "training")
        else ("runtime", own)
    )
    sources = (path.read_bytes() for folder in folders for path in sorted((root / folder).glob("*.py")))
    constants = [(root / name).read_bytes() for name in _CONSTANTS]
    return hashlib.sha256(b"".join([*filter(_COMPILED.search, sources), *constants])).hexdigest()


@functools.cache
def _announce() -> None:
    logging.getLogger("gbdtlr").info("Compiling kernels for this machine. Later runs skip this.")


class _Cache(FunctionCache):
    """Numba checks only a kernel's own file, so an upgrade could leave an old helper compiled into it."""

    def _index_key(self, sig: object, codegen: object) -> object:
        return super()._index_key(sig, codegen), _source_digest(self._py_func.__module__.rpartition(".")[0])

    def load_overload(self, sig: object, target_context: object) -> object:
        # Numba's own method first imports all that compiling needs, a third of a second that loading does not.
        rtsys.initialize(target_context)
        found = self._load_overload(sig, target_context)
        if found is None:
            _announce()
        return found

    def save_overload(self, sig: object, data: object) -> None:
        with contextlib.suppress(OSError):  # a full disk costs a later compile, not this run
            super().save_overload(sig, data)


def kernel(function: Callable[P, R]) -> Callable[P, R]:
    """Compile on first use, without the GIL; cached on disk wherever a folder is writable.

    Kernels check no bounds, and division by zero gives inf or NaN as in NumPy.
    """
    compiled: Any = numba.njit(nogil=True, error_model="numpy")(function)
    with contextlib.suppress(RuntimeError):
        compiled._cache = _Cache(function)
    return cast(Callable[P, R], compiled)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A small helper for kernels, folded into each caller."""
    return cast(Callable[P, R], numba.njit(nogil=True, error_model="numpy", forceinline=True)(function))


def scanner(function: Callable[P, R]) -> Callable[P, R]:
    """As `inline`, without counting references to its arrays, which can cost more than a short loop.

    It must neither make an array nor return one.
    """
    options: Any = {"forceinline": True, "_nrt": False}
    return cast(Callable[P, R], numba.njit(nogil=True, error_model="numpy", **options)(function))


def bound(compiled: Callable[P, R], *args: P.args, **_: P.kwargs) -> Callable[P, R]:
    """A kernel fixed to the types of these arguments. It skips dispatch, and so checks no types."""
    return cast(Any, compiled).compile(tuple(map(numba.typeof, args)))

"""The project's one way to compile a kernel."""

import functools
import hashlib
import logging
import re
from collections.abc import Callable
from pathlib import Path
from typing import Any, ParamSpec, TypeVar, cast

import numba

from gbdtlr.runtime.private import NO_REFERENCE_COUNTS, REFERENCE_COUNTS, Compiled, cache_on_disk

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T")
_ROOT = Path(__file__).parents[1]
_IMPORT = re.compile(rb"^from gbdtlr\.([\w.]+) import (\w*)", re.MULTILINE)
# Kernels check no bounds, and division by zero gives inf or NaN as in NumPy.
_OPTIONS: dict[str, Any] = {"nopython": True, "nogil": True, "error_model": "numpy"}


@functools.cache
def _digest(module: str) -> str:
    """Of a module and all that it imports from this package, whose code and constants its kernels hold."""
    path = _ROOT.joinpath(*module.split(".")).with_suffix(".py")
    source = path.read_bytes() if path.is_file() else b""
    imported = (name.decode() for a, b in _IMPORT.findall(source) for name in (a, b"%b.%b" % (a, b)))
    return hashlib.sha256(source + "".join(map(_digest, imported)).encode()).hexdigest()


@functools.cache
def _announce() -> None:
    logging.getLogger("gbdtlr").info("Compiling kernels for this machine. Later runs skip this.")


def _compiled(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    return cast(Callable[P, R], Compiled(function, {}, _OPTIONS | options))


def kernel(function: Callable[P, R], **options: Any) -> Callable[P, R]:
    """Compile on first use, without the GIL; cached on disk wherever a folder is writable."""
    # An option that is left out is taken from whichever function first calls this one.
    compiled = _compiled(function, forceinline=False, **REFERENCE_COUNTS | options)
    cache_on_disk(compiled, lambda: _digest(function.__module__.removeprefix("gbdtlr.")), _announce)
    return compiled


def uncounted_kernel(function: Callable[P, R]) -> Callable[P, R]:
    """A kernel that counts no references to arrays, and so must neither make one nor return one."""
    return kernel(function, **NO_REFERENCE_COUNTS)


def inline(function: Callable[P, R]) -> Callable[P, R]:
    """A small helper for kernels, folded into each caller."""
    return _compiled(function, forceinline=True)


def scanner(function: Callable[P, R]) -> Callable[P, R]:
    """As `inline`, without counting references to its arrays, which can cost more than a short loop.

    It must neither make an array nor return one.
    """
    return _compiled(function, forceinline=True, **NO_REFERENCE_COUNTS)


def bound(compiled: Callable[P, R], *args: P.args, **_: P.kwargs) -> Callable[P, R]:
    """A kernel fixed to the types of these arguments. It skips dispatch, and so checks no types."""
    return cast(Any, compiled).compile(tuple(map(numba.typeof, args)))


def read_only(array: T) -> T:
    """A view with the type that a loaded model's arrays have, so that no kernel is compiled twice."""
    view = cast(Any, array).view()
    view.flags.writeable = False
    return view

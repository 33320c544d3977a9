"""Every use of another library's private API. None has a public way round.

tests/runtime/test_private.py says which of them an upgrade has broken.
"""

import contextlib
import functools
import gc
import pickle
import zlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite.binding import Linkage
from numba import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import CPUDispatcher
from numba.core.runtime.nrt import rtsys
from numba.core.serialize import dumps
from numba.core.targetconfig import ConfigStack

# Numba's option for whether a function counts references to its arrays.
REFERENCE_COUNTS, NO_REFERENCE_COUNTS = {"_nrt": True}, {"_nrt": False}


class Compiled(CPUDispatcher):
    """What `numba.njit` gives, compiled in about half the time.

    Numba wraps each function twice, optimises it and makes machine code of it, and then does that again inside
    each caller. Here a function is first a `body`: LLVM's code with nothing inlined, which is all that another
    function needs. Only a call from Python has it wrapped, optimised as a whole and made into machine code.
    """

    _cache: Any
    _compiler: Any

    def __init__(self, *args: Any, **keywords: Any) -> None:
        super().__init__(*args, **keywords)
        self._compiler._compile_core = self._finish

    @functools.cached_property
    def body(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True, "no_cfunc_wrapper": True}
        body = _Body(self.py_func, {}, options)
        if isinstance(cache := self._cache, _Cache):
            cache_on_disk(body, lambda: f"body {cache.digest()}", cache.on_miss)
        return body

    @property
    def _numba_type_(self) -> Any:
        return self.body._numba_type_

    def _finish(self, kinds: tuple[Any, ...], _: None) -> Any:
        with _making_bodies(self.targetctx):
            self.body.compile(kinds)
            body = self.body.overloads[kinds]
            # A body that came from the disk has lost its context, and a helper has no option to go by.
            return _wrapped(body, self.targetoptions.get("_nrt", body.target_context.enable_nrt))


def _wrapped(body: Any, counted: bool) -> Any:
    """The result of compiling a body, made into one that Python can call."""
    body.target_context.refresh()
    context = body.target_context.subtarget(
        enable_nrt=counted, environment=body.environment, fndesc=body.fndesc
    )
    library = _Finished(context.codegen(), body.fndesc.qualname)
    library.enable_object_caching()
    library.add_linking_library(body.library)
    library.add_linking_library(rtsys.library)
    with context.push_code_library(library):
        context.create_cpython_wrapper(library, body.fndesc, body.environment, None, release_gil=True)
    entry_point = context.get_executable(library, body.fndesc, body.environment)
    wrapped = body._replace(entry_point=entry_point, library=library, metadata={})
    for environment in wrapped._find_referenced_environments():  # which a helper's `print` needs
        library.codegen.set_env(environment.env_name, environment)
    return wrapped


class _Body(CPUDispatcher):
    def get_call_template(self, kinds: Any, keywords: Any) -> Any:
        """A constant argument gets no version of its own."""
        plain = types.unliteral
        return super().get_call_template(tuple(map(plain, kinds)), {k: plain(v) for k, v in keywords.items()})

    def add_overload(self, result: Any) -> None:
        """Without the notes from compiling it, which would take memory and the garbage collector's time."""
        super().add_overload(result._replace(call_helper=None, type_annotation=None, metadata=None))

    def compile(self, signature: Any) -> Any:
        with global_compiler_lock, _making_bodies(self.targetctx):
            return super().compile(signature)


@contextlib.contextmanager
def _making_bodies(context: Any) -> Iterator[None]:
    """Numba's own helpers, such as `np.empty` and `min`, are left as bodies too. Needs the compiler's lock."""
    codegen, collecting = context.codegen(), gc.isenabled()
    if "create_library" in vars(codegen):
        yield
        return

    def create_library(name: str) -> Any:
        flags = ConfigStack.top_or_none()
        wrapped = flags is not None and not flags.no_cpython_wrapper
        return (JITCodeLibrary if wrapped else _Unfinished)(codegen, name)

    rtsys.initialize(context)  # which does need machine code
    codegen.create_library = create_library
    gc.disable()  # or a tenth of the time goes on searching objects that are still in use
    try:
        yield
    finally:
        del codegen.create_library
        if collecting:
            gc.enable()


class _Finished(JITCodeLibrary):
    """A wrapper for Python, and the body that it calls."""

    def _optimize_functions(self, _: Any) -> None:
        """The wrapper gains nothing from a pass of its own before the whole has one."""


class _Unfinished(JITCodeLibrary):
    """A body's code, with that of all it calls. It can be linked into other code, but not run."""

    def add_ir_module(self, module: Any) -> None:
        if module.name != "cfunc_wrapper":
            super().add_ir_module(module)

    def _optimize_final_module(self) -> None:
        # Closures of one function differ only by a serial number, which another process may give to another.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and "_3clocals_3e" in function.name:
                function.linkage = "internal"

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True

    def serialize_using_object_code(self) -> Any:
        return self.serialize_using_bitcode()

    @property
    def codegen(self) -> Any:
        """Numba uses it only for `set_env`, which writes to the machine code's memory."""
        return self

    def set_env(self, *_: object) -> None:
        pass


def cache_on_disk(compiled: Any, digest: Callable[[], str], on_miss: Callable[[], None]) -> None:
    """As Numba's `cache=True`, which checks only a kernel's own file, but also keyed on `digest()`."""
    with contextlib.suppress(RuntimeError):  # no folder is writable
        compiled._cache = _Cache(compiled.py_func, digest, on_miss)


class _Cache(FunctionCache):
    """Whatever is wrong with an entry, the kernel is compiled again and the entry replaced."""

    def __init__(self, function: Any, digest: Callable[[], str], on_miss: Callable[[], None]) -> None:
        super().__init__(function)
        self.digest, self.on_miss = digest, on_miss

    def _index_key(self, sig: object, codegen: object) -> object:
        return super()._index_key(sig, codegen), self.digest()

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
        self.on_miss()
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

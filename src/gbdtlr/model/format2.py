"""Format 2: a model as a JSON header and named arrays, each of which the header describes."""

import math
from typing import Any

import msgspec
import numpy as np

from gbdtlr.columns.schema import Schema
from gbdtlr.evaluation.metrics import Evaluation
from gbdtlr.features.index import SLOT
from gbdtlr.features.plan import BINNING, FEATURE, FIELD, SCALING, Plan
from gbdtlr.features.store import Store
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.live_stage import ARRAYS, TRACK_FEATURES, LiveStage, Pace
from gbdtlr.model.parts import Head, Objective, Summary
from gbdtlr.model.sketch import Sketch
from gbdtlr.trees.forest import DTYPES, Forest

ALIGN = 64  # bytes: a cache line, so that arrays can be mapped and used in place
# The vectors of each part, with the types that kernels take. A store's entries may have any names.
_VECTORS: dict[str, dict[str, Any]] = {
    "plan": {
        "binnings": BINNING,
        "fields": FIELD,
        "features": FEATURE,
        "paired": "<i8",
        "blend": "<f8",
        "scalings": SCALING,
        "centres": "<f4",
    },
    "store": {"slots": SLOT, "admitted": "<i8"},
    "factors": {"slots": SLOT, "admitted": "<i8"},
    "forest": DTYPES,
    "head": {"bounds": "<i8", "means": "<f8", "variances": "<f8", "support": "<f4"},
    "sketch": dict.fromkeys(("hashes", "counts", "digests"), "<i8"),
}
_ENTRIES = {"store": "entries.", "factors": "factors.entries."}
_NUMBERS = {"plan": ("drift",), "head": ("prior", "intercept", "slope", "start")}


class _Array(msgspec.Struct):
    dtype: str | list[tuple[str, str, tuple[int, ...]]]  # NumPy's type string, or a record's fields
    shape: tuple[int, ...]
    offset: int  # bytes past the header


class _Live(msgspec.Struct):
    pace: Pace
    validation: Evaluation | None


class _Header(msgspec.Struct):
    schema: Schema
    objective: Objective
    summary: Summary
    numbers: dict[str, float]
    live: _Live | None = None


def write(model: Fitted) -> tuple[bytes, list[Any]]:
    """The header, and the pieces that follow it."""
    parts = vars(model) | {"forest": model.head.forest}
    parts |= {"live.head": model.live.head, "live.forest": model.live.head.forest} if model.live else {}
    kinds = {part: part.removeprefix("live.") for part in parts}
    numbers = {
        f"{part}.{name}": float(getattr(parts[part], name))
        for part, kind in kinds.items()
        for name in _NUMBERS.get(kind, ())
    }
    arrays = {
        f"{part}.{name}": np.ascontiguousarray(getattr(parts[part], name), dtype)
        for part, kind in kinds.items()
        for name, dtype in _VECTORS.get(kind, {}).items()
    }
    arrays |= {f"live.{name}": model.live.arrays[name] for name in ARRAYS} if model.live else {}
    for part, prefix in _ENTRIES.items():
        arrays |= {prefix + name: array for name, array in getattr(model, part).entries.items()}
    described, pieces, size = {}, list[Any](), 0
    for name, array in arrays.items():
        kind: Any = array.dtype
        fields = [(field, kind[field].base.str, kind[field].shape) for field in kind.names or ()]
        described[name] = _Array(fields or kind.str, array.shape, size)
        pieces += [array.reshape(-1).view(np.uint8), bytes(-array.nbytes % ALIGN)]
        size += array.nbytes + len(pieces[-1])
    live = _Live(model.live.pace, model.live.validation) if model.live else None
    header = _Header(model.schema, model.objective, model.summary, numbers, live)
    text = msgspec.json.encode(msgspec.structs.asdict(header) | {"arrays": described})
    return text + b" " * (-len(text) % ALIGN), pieces


def read(header: Any, data: Any) -> tuple[Any, dict[str, Any]]:
    """The header and the arrays."""
    arrays = {}
    for name, array in msgspec.convert(header["arrays"], dict[str, _Array]).items():
        if array.offset % ALIGN or min((array.offset, *array.shape)) < 0:
            raise ValueError(name)
        arrays[name] = np.frombuffer(data, array.dtype, math.prod(array.shape), array.offset).reshape(
            array.shape
        )
    return header, arrays


def assemble(plain: Any, arrays: dict[str, Any]) -> Fitted:
    """A model whose arrays have the right types, but whose values have yet to be checked."""

    def checked(name: str, dtype: Any, dimensions: int = 1) -> Any:
        array = arrays[name]
        if array.dtype != dtype or array.ndim != dimensions:
            raise ValueError(name)
        return array.view(np.uint8) != 0 if array.dtype == bool else array

    def part(name: str) -> dict[str, Any]:
        kind = name.removeprefix("live.")
        vectors = {field: checked(f"{name}.{field}", dtype) for field, dtype in _VECTORS[kind].items()}
        return vectors | {field: header.numbers[f"{name}.{field}"] for field in _NUMBERS.get(kind, ())}

    def store(which: str) -> Store:
        named = (name for name in arrays if name.startswith(_ENTRIES[which]))
        return Store(
            entries={name.rpartition(".")[2]: checked(name, "<f4", 2) for name in named}, **part(which)
        )

    def stage(live: _Live) -> LiveStage:
        own = {name: checked(f"live.{name}", *kind) for name, kind in ARRAYS.items()}
        forest = Forest(len(own["features"]) + TRACK_FEATURES * len(own["tracks"]), **part("live.forest"))
        return LiveStage(live.pace, Head(forest, **part("live.head")), own, live.validation)

    header = msgspec.convert(plain, _Header, str_keys=True)
    plan = Plan(**part("plan"))
    head = Head(Forest(len(plan.features), **part("forest")), **part("head"))
    return Fitted(
        header.schema,
        header.objective,
        plan,
        store("store"),
        store("factors"),
        head,
        Sketch(**part("sketch")),
        header.summary,
        stage(header.live) if header.live else None,
    )

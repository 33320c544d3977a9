"""The model file: a fixed prefix, a JSON header, then raw arrays. See docs/model-format.md."""

import hashlib
import mmap
import os
import struct
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gbdtlr.columns.schema import Schema
from gbdtlr.features.fields import BINNING, FIELD
from gbdtlr.features.history import FEATURE
from gbdtlr.features.table import ENTRY
from gbdtlr.model.checks import check
from gbdtlr.model.model import Fitted
from gbdtlr.model.parts import Head, History, Layout, Objective, Sketch, Summary
from gbdtlr.runtime.atomic import replacing
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.trees.forest import DTYPES, Forest

VERSION = 1
MAX_BYTES = 2 << 30
_MAX_HEADER_BYTES = 64 << 20
_MAGIC = b"\x89GBDTLR\n"
# magic, version, header bytes, file bytes, SHA-256 of all that follows
_PREFIX = struct.Struct("<8sIIQ32s8x")
_ALIGN = 64

# Each part's fields: a dtype for an array, and None for a number in the header.
_FIELDS: dict[str, dict[str, Any]] = {
    "layout": {"binnings": BINNING, "fields": FIELD, "features": FEATURE, "drift": None},
    "history": {"entries": ENTRY, "codes": "<i8"},
    "forest": {name: np.dtype(kind).newbyteorder("<") for name, kind in DTYPES.items()},
    "head": {
        "bounds": "<i8",
        "means": "<f8",
        "variances": "<f8",
        "support": "<f4",
        **dict.fromkeys(("prior", "intercept", "slope", "start")),
    },
    "sketch": dict.fromkeys(("hashes", "counts", "digests"), "<i8"),
}


class _Header(msgspec.Struct):
    schema: Schema
    objective: Objective
    summary: Summary
    numbers: dict[str, float]
    arrays: dict[str, tuple[int, int]]  # bytes past the header, and items


def save(model: Fitted, path: str | os.PathLike[str]) -> None:
    """Write the model. A failure leaves any earlier file as it was."""
    header = _Header(model.schema, model.objective, model.summary, {}, {})
    parts, size = model.parts | {"forest": model.head.forest}, 0
    chunks: list[Any] = []
    for part, fields in _FIELDS.items():
        for field, dtype in fields.items():
            value = getattr(parts[part], field)
            if dtype is None:
                header.numbers[f"{part}.{field}"] = float(value)
                continue
            data = np.ascontiguousarray(value, dtype).view(np.uint8)
            header.arrays[f"{part}.{field}"] = size, len(value)
            chunks += [data, bytes(-len(data) % _ALIGN)]
            size += len(data) + len(chunks[-1])
    text = msgspec.json.encode(header)
    text += b" " * (-len(text) % _ALIGN)
    size += _PREFIX.size + len(text)
    _check_size(size, len(text), "The model")
    digest = hashlib.sha256(text)
    for chunk in chunks:
        digest.update(chunk)
    with replacing(path) as stream:
        stream.writelines([_PREFIX.pack(_MAGIC, VERSION, len(text), size, digest.digest()), text, *chunks])


def checksum(path: str | os.PathLike[str]) -> str:
    """The checksum that a model file states, which serves as its version."""
    with Path(path).open("rb") as stream:
        return _PREFIX.unpack(stream.read(_PREFIX.size))[-1].hex()


def load(path: str | os.PathLike[str], *, mapped: bool = False) -> Fitted:
    """Read and check a model. Processes share a `mapped` one, whose file must then never be written to."""
    name = quoted(path, 300)
    try:
        with Path(path).open("rb") as stream:
            header_bytes, size, digest = _read_prefix(
                stream.read(_PREFIX.size), os.fstat(stream.fileno()).st_size, name
            )
            if mapped:
                pages = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
                data = np.frombuffer(pages, np.uint8, offset=_PREFIX.size)
            else:
                room = np.zeros(size + _ALIGN, np.uint8)
                data = room[-room.ctypes.data % _ALIGN :][: size - _PREFIX.size]
                stream.readinto(data.data)
                data.flags.writeable = False
    except OSError as fault:
        raise GbdtlrError(f"Cannot read the model {name}: {fault.strerror}.") from None
    if hashlib.sha256(data.data).digest() != digest:
        raise GbdtlrError(f"The model {name} is damaged: its checksum does not match.")
    try:
        model = _decode(msgspec.json.decode(data[:header_bytes].data, type=_Header), data[header_bytes:])
        check(model)
    except (msgspec.MsgspecError, ValueError, KeyError, OverflowError, RecursionError) as fault:
        raise GbdtlrError(f"The model {name} is damaged: {quoted(fault, 200)}") from None
    return model


def _read_prefix(prefix: bytes, actual: int, name: str) -> tuple[int, int, bytes]:
    if not prefix or not _MAGIC.startswith(prefix[: len(_MAGIC)]):
        raise GbdtlrError(f"{name} is not a gbdtlr model.")
    if len(prefix) < _PREFIX.size:
        raise GbdtlrError(f"The model {name} is truncated.")
    _, version, header_bytes, size, digest = _PREFIX.unpack(prefix)
    if version > VERSION:
        raise GbdtlrError(
            f"The model {name} has format {version}, which is newer than {VERSION}. Upgrade gbdtlr."
        )
    _check_size(size, header_bytes, f"The model {name}")
    if actual != size or header_bytes % _ALIGN or version < 1 or any(prefix[-8:]):
        raise GbdtlrError(f"The model {name} is {'truncated' if actual < size else 'damaged'}.")
    return header_bytes, size, digest


def _check_size(size: int, header_bytes: int, subject: str) -> None:
    if size > MAX_BYTES or header_bytes > _MAX_HEADER_BYTES:
        raise GbdtlrError(f"{subject} is past the limit of 2 GiB, or 64 MiB for its header.")


def _decode(header: _Header, data: Any) -> Fitted:
    def value(name: str, dtype: Any) -> Any:
        if dtype is None:
            return header.numbers[name]
        start, items = header.arrays[name]
        if start % _ALIGN or min(start, items) < 0:
            raise ValueError(name)
        array = np.frombuffer(data, dtype, items, start)
        return array.view(np.uint8) != 0 if array.dtype == bool else array

    parts = {
        part: {f: value(f"{part}.{f}", dtype) for f, dtype in fields.items()}
        for part, fields in _FIELDS.items()
    }
    layout = Layout(**parts["layout"])
    head = Head(Forest(len(layout.features), **parts["forest"]), **parts["head"])
    history, sketch = History(**parts["history"]), Sketch(**parts["sketch"])
    return Fitted(header.schema, header.objective, layout, history, head, sketch, header.summary)

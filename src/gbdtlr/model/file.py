"""The model file: a fixed prefix with a checksum, then what its format holds. See docs/model-format.md."""

import hashlib
import mmap
import os
import struct
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from gbdtlr.model import format1, format2
from gbdtlr.model.checks import check
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.format2 import ALIGN
from gbdtlr.runtime.atomic import replacing, starts_like
from gbdtlr.runtime.errors import GbdtlrError, quoted

_READERS = {1: format1.read, 2: format2.read}
VERSION = max(_READERS)
MAX_BYTES = 2 << 30
_MAX_HEADER_BYTES = 64 << 20
_MAGIC = b"\x89GBDTLR\n"
MODEL = starts_like("a model", _MAGIC)
# magic, version, header bytes, file bytes, SHA-256 of all that follows
_PREFIX = struct.Struct("<8sIIQ32s8x")
# What NumPy and msgspec raise on meeting a header that does not fit its arrays.
_MISFITS = (
    msgspec.MsgspecError,
    ValueError,
    LookupError,
    TypeError,
    OverflowError,
    RecursionError,
    SyntaxError,
)


def save(model: Fitted, path: str | os.PathLike[str]) -> None:
    """Write the model. A failure leaves any earlier file as it was."""
    header, pieces = format2.write(model)
    size = _PREFIX.size + len(header) + sum(map(len, pieces))
    _check_size(size, len(header), "The model")
    digest = hashlib.sha256(header)
    for piece in pieces:
        digest.update(piece)
    with replacing(path, MODEL) as stream:
        stream.writelines(
            [_PREFIX.pack(_MAGIC, VERSION, len(header), size, digest.digest()), header, *pieces]
        )


def checksum(path: str | os.PathLike[str]) -> str:
    """The checksum that a model file states, which serves as its version."""
    with Path(path).open("rb") as stream:
        return _PREFIX.unpack(stream.read(_PREFIX.size))[-1].hex()


def load(path: str | os.PathLike[str], *, mapped: bool = False) -> Fitted:
    """Read and check a model. Processes share a `mapped` one, whose file must then never be written to."""
    name = quoted(path, 300)
    try:
        with Path(path).open("rb") as stream:
            version, header_bytes, size, digest = _read_prefix(stream, name)
            if mapped:
                pages = mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)
                data = np.frombuffer(pages, np.uint8, offset=_PREFIX.size)
            else:
                room = np.zeros(size + ALIGN, np.uint8)
                data = room[-room.ctypes.data % ALIGN :][: size - _PREFIX.size]
                stream.readinto(data.data)
                data.flags.writeable = False
    except OSError as fault:
        raise GbdtlrError(f"Cannot read the model {name}: {fault.strerror}.") from None
    if hashlib.sha256(data.data).digest() != digest:
        raise GbdtlrError(f"The model {name} is damaged: its checksum does not match.")
    try:
        header = msgspec.json.decode(data[:header_bytes].data)
        model = format2.assemble(*_READERS[version](header, data[header_bytes:]))
        check(model)
    except _MISFITS as fault:
        raise GbdtlrError(f"The model {name} is damaged: {quoted(fault, 200)}") from None
    return model


def _read_prefix(stream: Any, name: str) -> tuple[int, int, int, bytes]:
    prefix, actual = stream.read(_PREFIX.size), os.fstat(stream.fileno()).st_size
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
    if actual != size or header_bytes % ALIGN or version < 1 or any(prefix[-8:]):
        raise GbdtlrError(f"The model {name} is {'truncated' if actual < size else 'damaged'}.")
    return version, header_bytes, size, digest


def _check_size(size: int, header_bytes: int, subject: str) -> None:
    if size > MAX_BYTES or header_bytes > _MAX_HEADER_BYTES:
        raise GbdtlrError(f"{subject} is past the limit of 2 GiB, or 64 MiB for its header.")

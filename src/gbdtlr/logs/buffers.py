"""Arrow arrays to and from NumPy and lists, by their buffers: PyArrow's own converters import pandas."""

import unicodedata
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import DTypeLike, NDArray

from gbdtlr.runtime.unicode import nfc


def view(array: pa.Array, dtype: DTypeLike) -> NDArray[Any]:
    """A fixed-width array's values, without a copy. Those under a null are arbitrary."""
    return np.frombuffer(array.buffers()[1] or b"", dtype, array.offset + len(array))[array.offset :]


def nulls(array: pa.Array) -> NDArray[np.bool_]:
    return view(array.is_null().cast(pa.uint8()), np.bool_)


def floats(array: pa.Array) -> NDArray[np.float64]:
    """An array of numbers or booleans, with NaN for null."""
    values = view(array.cast(pa.float64(), safe=False), np.float64)
    return np.where(nulls(array), np.nan, values) if array.null_count else values


def text_view(array: pa.Array) -> tuple[NDArray[np.int32], NDArray[np.uint8]]:
    """A string array's offsets (one more than its rows) and bytes, without a copy."""
    _, offsets, data = array.buffers()
    starts = np.frombuffer(offsets, np.int32, array.offset + len(array) + 1)[array.offset :]
    return starts, np.frombuffer(data or b"", np.uint8)[: starts[-1]]


def byte_size(array: pa.Array) -> int:
    """About its own share of its buffers."""
    try:
        return array.nbytes
    except pa.ArrowTypeError:  # older releases cannot measure string views, which Polars gives
        return array.get_total_buffer_size()


def blanked(array: pa.Array) -> pa.Array:
    """A string array with empty text for null."""
    return array.fill_null(from_texts([""])[0]) if array.null_count else array


def composed(array: pa.Array) -> pa.Array:
    """A string array in Unicode's NFC, where an accented letter has one spelling."""
    offsets, data = text_view(array)
    used = data[offsets[0] :]
    if used.max(initial=0) < 0xCC or unicodedata.is_normalized(
        "NFC", used.tobytes().decode(errors="replace")
    ):
        return array
    coded = array.dictionary_encode()
    texts = [nfc(text) for text in coded.dictionary.to_pylist()]
    return from_texts(texts).take(coded.indices)


def from_numpy(values: NDArray[Any]) -> pa.Array:
    """An array of the same numbers."""
    buffer = pa.py_buffer(np.ascontiguousarray(values))
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, buffer])


def from_texts(texts: Sequence[str | None]) -> pa.Array:
    """A string array, null for None."""
    encoded = [text.encode(errors="backslashreplace") if text else b"" for text in texts]
    offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int32)
    valid = np.packbits(np.array([text is not None for text in texts], bool), bitorder="little")
    return pa.Array.from_buffers(
        pa.string(), len(texts), [pa.py_buffer(part) for part in (valid, offsets, b"".join(encoded))]
    )

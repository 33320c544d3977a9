"""Any value, or Arrow column, as the text that a file would hold."""

import json
from collections.abc import Mapping
from typing import Any

import msgspec
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.logs.buffers import blanked, from_numpy, from_texts, text_view, view
from gbdtlr.runtime.errors import GbdtlrError, quoted

_FLOATS = (float, np.floating)
NESTED = (list, tuple, set, frozenset, np.ndarray, Mapping)
_LISTS = (pa.ListType, pa.LargeListType, pa.FixedSizeListType, pa.ListViewType, pa.LargeListViewType)
_SPELT_IN_PYTHON = (
    pa.types.is_floating,
    pa.types.is_temporal,
    pa.types.is_binary,
    pa.types.is_large_binary,
    pa.types.is_binary_view,
    pa.types.is_fixed_size_binary,
)


def spelt(value: object) -> str | None:
    """None if the value is missing."""
    if isinstance(value, _FLOATS):
        number = float(value)
        whole = number.is_integer() and abs(number) < 2**63
        return None if number != number else str(int(number) if whole else value)
    if value is None or type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, str):
        return str.__str__(value)  # an Enum's value, not its name
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)


def spelt_nested(values: Any) -> str:
    """A list or a dict as JSON."""
    items = values.tolist() if isinstance(values, np.ndarray) else values
    try:
        if not (type(items) is list and items and type(items[0]) is bytes):  # JSON would have those in base64
            return _ENCODE(items).decode()
    except (UnicodeError, RecursionError, OverflowError):
        pass
    return json.dumps(list(map(spelt, items)))


_ENCODE = msgspec.json.Encoder(
    enc_hook=lambda value: value.tolist() if isinstance(value, np.ndarray) else spelt(value)
).encode


def is_list(kind: pa.DataType) -> bool:
    return isinstance(kind, _LISTS)


def _as_arrays(column: pa.Array, name: str) -> pa.Array:
    """Each list as a JSON array of strings, as the reader of JSON Lines gives it."""
    column = column.cast(pa.list_(column.type.value_type))
    offsets, items = view(column.offsets, np.int32), column.values
    items = blanked(as_text(items[offsets[0] : offsets[-1]], name))
    opening, closing, comma, empty, nothing = from_texts(["[", "]", ", ", "[]", ""])
    if not is_list(column.type.value_type):
        opening, closing, comma = from_texts(['["', '"]', '", "'])
        for mark in (mark for mark in '\\"' if ord(mark) in text_view(items)[1]):
            items = pc.replace_substring(items, mark, "\\" + mark)
    lists = pa.ListArray.from_arrays(from_numpy(offsets - offsets[0]), items, mask=column.is_null())
    texts = pc.binary_join_element_wise(opening, pc.binary_join(lists, comma), closing, nothing)
    return pc.if_else(pc.list_value_length(lists).cast(pa.bool_()), texts, empty)


def as_text(column: pa.Array, name: str) -> pa.Array:
    """The column as strings, each as `spelt` gives it; a list is JSON."""
    kind = column.type
    try:
        if pa.types.is_dictionary(kind):
            return as_text(column.dictionary, name).take(column.indices)
        if is_list(kind):
            return _as_arrays(column, name)
        if isinstance(kind, pa.BaseExtensionType):  # a UUID, say
            return from_texts(list(map(spelt, column.to_pylist())))
        if any(test(kind) for test in _SPELT_IN_PYTHON):
            coded = column.dictionary_encode()
            known = coded.dictionary
            values = view(known, f"f{kind.byte_width}") if pa.types.is_floating(kind) else known.to_pylist()
            return from_texts(list(map(spelt, values))).take(coded.indices)
        return column if kind == pa.string() else column.cast(pa.string())
    except (pa.ArrowException, OverflowError, ValueError):
        raise GbdtlrError(
            f"Column {quoted(name)} has the type {quoted(column.type)}, which is neither numbers nor text."
            " Convert it, or leave it out with `--ignore`."
        ) from None

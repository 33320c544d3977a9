"""Any value, or Arrow column, as the text that a file would hold."""

import numpy as np
import pyarrow as pa

from gbdtlr.logs.buffers import from_texts, view
from gbdtlr.runtime.errors import GbdtlrError, quoted

_FLOATS = (float, np.floating)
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


def as_text(column: pa.Array, name: str) -> pa.Array:
    """The column as strings, each as `spelt` gives it."""
    kind = column.type
    try:
        if pa.types.is_dictionary(kind):
            return as_text(column.dictionary, name).take(column.indices)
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

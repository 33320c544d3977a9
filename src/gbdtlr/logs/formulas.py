"""Text that a spreadsheet would run as a formula. It is written with a ' in front, and read without."""

import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.logs.buffers import text_view
from gbdtlr.logs.lines import Bytes

_FORMULA, _NUMBER = r"(?s)^{}([=@]|[+-].)", r"^{}[+-]\d*\.?\d+(e[+-]\d+)?$"


def _formulas(texts: pa.Array, mark: str) -> pa.Array:
    return pc.and_not(
        *(pc.match_substring_regex(texts, pattern.format(mark)) for pattern in (_FORMULA, _NUMBER))
    )


def escaped(texts: pa.Array) -> tuple[pa.Array, int]:
    """And how many were formulas."""
    if not (found := _formulas(texts, "")).true_count:
        return texts, 0
    return pc.if_else(
        found, pc.replace_substring_regex(texts, r"(?s)^(.*)$", r"'\1"), texts
    ), found.true_count


def unescaped(columns: list[pa.Array], source: Bytes) -> list[pa.Array]:
    """`source` is the text that they were parsed from."""
    return list(map(_unescaped, columns)) if b"'" in source else columns


def _unescaped(texts: pa.Array) -> pa.Array:
    offsets, data = text_view(texts)
    if not len(data) or ord("'") not in data.take(offsets[:-1], mode="clip"):
        return texts
    return pc.if_else(_formulas(texts, "'"), pc.utf8_slice_codeunits(texts, 1), texts)

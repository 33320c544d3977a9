"""Settling which decimal mark a column's numbers are written with, where they are not plain.

The column's own cells come first. Where they read both ways, as `1,234` does, the word goes to the
file's format, the user, the file's first rows and the model's codec, in that order.
"""

import re
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
from msgspec.structs import replace

from gbdtlr.columns.cells import TEXT
from gbdtlr.columns.codec import Cells, Codec
from gbdtlr.logs.buffers import from_texts, text_view
from gbdtlr.logs.chunks import Batch, Origin
from gbdtlr.logs.request import MISSING, fold
from gbdtlr.runtime.errors import GbdtlrError, quoted

_FIGURE = re.compile(r"[-+\u2212]?[0-9.,\s'\u2019]*[0-9](?:[eE][+-]?[0-9]+)?").fullmatch
_ADDRESS = re.compile(r"[0-9]+(?:\.[0-9]+){3}").fullmatch
_ID_LIST = re.compile(r"[0-9]{3}(?:[, ][0-9]{3})*").fullmatch
_GROUPED = re.compile(r"[0-9][^0-9,][0-9]{3},").search  # 1.234,5 cannot be a pair of ids
_FIGURE_SHARE = 0.8  # of a column's values; the rest may be stray words


def read_marked(codec: Codec, batch: Batch, stated: str | None) -> tuple[Cells, Any]:
    """A column's cells, and the mark that its first rows were read with, or None if they are plain."""
    column = batch.table[codec.column]
    if not codec.number or codec.time_format or (codec.boolean and codec.lenient):
        return codec.read(column), None
    if not (codec.decimal or stated or any(origin.semicolons for origin in batch.origins)):
        cells = codec.read(column)
        if not (cells.kinds == TEXT).any() and not (
            codec.lenient and not batch.origins[0].sparse and _has_commas(column)
        ):
            return cells, None
    parts, start = [], 0
    for origin in batch.origins:
        parts.append(_settled(codec, column[start : start + origin.rows], origin, stated))
        start += origin.rows
    return Cells._make(map(np.concatenate, zip(*(cells for cells, _ in parts), strict=True))), parts[0][1]


def _has_commas(column: pa.Array) -> bool:
    column = getattr(column, "dictionary", column)
    return column.type == pa.string() and ord(",") in text_view(column)[1]


def marks_of(values: Iterable[str], stated: str | None = None) -> set[str]:
    """The decimal marks under which these values are numbers. Lists of ids, addresses and dates have none."""
    present = [text for text in map(str.strip, values) if text.lower() not in MISSING]
    figures = list(filter(_FIGURE, present))
    if len(figures) < _FIGURE_SHARE * len(present):
        return set()
    # Addresses and lists of three-digit ids can pass for thousands, but true amounts vary in length.
    if max(map(len, figures), default=0) > 7 and (all(map(_ADDRESS, figures)) or all(map(_ID_LIST, figures))):
        return set()
    readings = _readings(Codec("", number=True), from_texts(figures), stated)
    return {mark for mark, cells in readings.items() if not (cells.kinds == TEXT).any()}


def _readings(codec: Codec, column: pa.Array, stated: str | None) -> dict[str, Cells]:
    return {mark: replace(codec, decimal=mark).read(column) for mark in ("." if stated == "." else ".,")}


def _settled(codec: Codec, column: pa.Array, origin: Origin, stated: str | None) -> tuple[Cells, str | None]:
    readings = _readings(codec, column, stated)
    point, comma = readings["."], readings.get(",", readings["."])
    point_faults, comma_faults = (np.count_nonzero(np.isnan(cells.numbers)) for cells in (point, comma))
    if point_faults < comma_faults:
        return point, "."
    doubtful = (point.numbers != comma.numbers) & ~np.isnan(comma.numbers)
    if not doubtful.any():
        return point, stated or codec.decimal
    row = int(doubtful.argmax())
    known = origin.decimal or stated or _proven(origin, codec.column) or codec.decimal
    if comma_faults < point_faults:  # without semicolons, 1,5 proves nothing: it may be a pair of ids
        if known == "," or origin.semicolons or any(_GROUPED(text or "") for text in column.to_pylist()):
            return comma, ","
    elif known or not (origin.semicolons or "," in column[row].as_py()):
        return readings[known or "."], known or "."
    raise GbdtlrError(
        f"{origin.where(row)}, column {quoted(codec.column)}: {quoted(column[row].as_py())} can be read in two"
        " ways. Pass `--decimal ,` if one and a half is written 1,5 or `--decimal .` if it is written 1.5."
    )


def _proven(origin: Origin, name: str) -> str | None:
    """The mark that a file's first rows show: in this column or, failing that, in the others."""

    def shown(columns: Iterable[Sequence[str]]) -> str | None:
        found = {mark for column in columns if len(marks := marks_of(set(column))) == 1 for mark in marks}
        return found.pop() if found == {"."} or (found == {","} and origin.semicolons) else None

    return shown([origin.first_rows.get(fold(name), ())]) or shown(origin.first_rows.values())

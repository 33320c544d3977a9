"""The little that training needs of categories as text. Everything else sees only their keys."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.texts import as_text
from gbdtlr.runtime.arrays import Keys

_SEARCHED_ROWS = 4096  # of each batch
_COMMON = 20  # rows; a rarer value is never stored as text
_FEW_VALUES = 32
_MOST_NAMES = 256
_LONGEST = 80

Names = dict[str, dict[int, str]]  # column -> key -> text


class Texts(NamedTuple):
    """Of one batch, for each column that is only a category."""

    common: Names  # for explanations
    distinct: dict[str, pa.Array]  # every value, if asked for

    @classmethod
    def of(cls, batch: Batch, rows: Rows, schema: Schema, *, every: bool) -> "Texts":
        stride, found = rows.size // _SEARCHED_ROWS + 1, cls({}, {})
        for column, keys in zip(schema.categories, rows.keys.T, strict=True):
            if column.number and not column.words:
                continue
            texts = as_text(batch.table[column.name], column.name)
            distinct, first, counts = np.unique(keys[::stride], return_index=True, return_counts=True)
            if len(distinct) <= _FEW_VALUES:  # rules name these, so none may be missed for want of counting
                column_keys = np.ascontiguousarray(keys)
                counts = np.array([np.count_nonzero(column_keys == key) for key in distinct], int)
            common = np.flatnonzero((counts >= _COMMON) & (distinct != MISSING_KEY))
            spelt = (
                text.strip()[:_LONGEST] for text in texts.take(from_numpy(first[common] * stride)).to_pylist()
            )
            found.common[column.name] = dict(zip(distinct[common].tolist(), spelt, strict=True))
            if every and not column.number:
                found.distinct[column.name] = pc.utf8_trim_whitespace(pc.unique(texts)).cast(
                    pa.large_string()
                )
        return found


def joined_names(parts: list[Names]) -> Names:
    """The first few hundred names of each column."""
    names: Names = {}
    for part in parts:
        for column, common in part.items():
            known = names.setdefault(column, {})
            new = [item for item in common.items() if item[0] not in known]
            known |= new[: _MOST_NAMES - len(known)]
    return names


def alphabets(parts: list[Texts], schema: Schema) -> dict[str, Keys]:
    """Each column's keys in the order of their text, which is that of the textbook's ordinal codes."""
    ordered = {
        name: pc.unique(pa.chunked_array([part.distinct[name] for part in parts])).sort()
        for name in parts[0].distinct
    }
    return {
        codec.name: codec.read(ordered[codec.name]).keys for codec in schema.columns if codec.name in ordered
    }

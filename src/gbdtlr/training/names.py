"""The little that training needs of categories as text. Everything else sees only their keys."""

from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.items import item_texts
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.texts import as_text
from gbdtlr.model.outcome import class_names
from gbdtlr.model.parts import items_of
from gbdtlr.runtime.arrays import Keys
from gbdtlr.runtime.wording import abridged

_SEARCHED_ROWS = 4096  # of each batch
COMMON_ROWS = 20  # rows; a rarer value is never stored as text
_FEW_VALUES = 32
_MOST_NAMES, _MOST_ITEMS = 256, 2048  # for a column
_SEARCHED_ITEMS = 200_000

Names = dict[str, dict[int, str]]  # column -> key -> text


class Texts(NamedTuple):
    """Of one batch, for each category that is not plainly a number."""

    common: Names  # for explanations; and the label's two spellings, under 0 and 1
    distinct: dict[str, pa.Array]  # every value, if asked for

    @classmethod
    def of(cls, batch: Batch, rows: Rows, schema: Schema, *, every: bool) -> "Texts":
        stride, found = (
            rows.size // _SEARCHED_ROWS + 1,
            cls({schema.label: class_names(batch, rows, schema)}, {}),
        )
        for column, keys in zip(schema.categories, rows.keys.T, strict=True):
            if column.number and not (column.words or column.boolean):
                continue
            texts = as_text(batch.table[column.name], column.name)
            distinct, first, counts = np.unique(keys[::stride], return_index=True, return_counts=True)
            if len(distinct) <= _FEW_VALUES:  # rules name these, so none may be missed for want of counting
                column_keys = np.ascontiguousarray(keys)
                counts = np.array([np.count_nonzero(column_keys == key) for key in distinct], int)
            common = np.flatnonzero((counts >= COMMON_ROWS) & (distinct != MISSING_KEY))
            spelt = map(abridged, texts.take(from_numpy(first[common] * stride)).to_pylist())
            found.common[column.name] = dict(zip(distinct[common].tolist(), spelt, strict=True))
            if every and not column.number and not column.bag:
                found.distinct[column.name] = pc.utf8_trim_whitespace(pc.unique(texts)).cast(
                    pa.large_string()
                )
        for at, column in enumerate(schema.bags):
            if column.bag != "vector":
                found.common[items_of(column.name)] = _common_items(column, batch, rows, at)
        return found


def _common_items(codec: Codec, batch: Batch, rows: Rows, bag: int) -> dict[int, str]:
    searched = slice(int(np.searchsorted(rows.bags.bounds[:, 0], _SEARCHED_ITEMS)))
    keys, first, counts = np.unique(
        rows.bags.take(searched).only([bag]).items, return_index=True, return_counts=True
    )
    common = np.argsort(-counts, kind="stable")[: min(np.count_nonzero(counts >= COMMON_ROWS), _MOST_ITEMS)]
    texts = item_texts(codec, batch.table[codec.name][searched], first[common].tolist())
    return {key: abridged(text) for key, text in zip(keys[common].tolist(), texts, strict=True)}


def joined_names(parts: list[Names]) -> Names:
    """The first names of each column, up to the limit."""
    names: Names = {}
    for part in parts:
        for column, common in part.items():
            known = names.setdefault(column, {})
            new = [item for item in common.items() if item[0] not in known]
            known |= new[: (_MOST_ITEMS if column.endswith(items_of("")) else _MOST_NAMES) - len(known)]
    return names


def used_names(names: Names, schema: Schema) -> Names:
    used = [*(codec.name for codec in schema.categories), *(items_of(codec.name) for codec in schema.bags)]
    return {name: names[name] for name in (schema.label, *used) if name in names}


def alphabets(parts: list[Texts], schema: Schema) -> dict[str, Keys]:
    """Each column's keys in the order of their text, which is that of the textbook's ordinal codes."""
    ordered = {
        name: pc.unique(pa.chunked_array([part.distinct[name] for part in parts])).sort()
        for name in parts[0].distinct
    }
    return {
        codec.name: codec.read(ordered[codec.name]).keys for codec in schema.columns if codec.name in ordered
    }

"""`feature_importances_`: the report's importance, on some of the training rows, for each column of X."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from gbdtlr.api.model import Model, contributions
from gbdtlr.estimators.stream import WEIGHT
from gbdtlr.logs.features import UNNAMED
from gbdtlr.logs.request import Layout
from gbdtlr.report.contributions import centred, spread
from gbdtlr.runtime.arrays import Doubles, sums

_RUNS, _RUN_ROWS = 40, 50  # the sample is of slices, since Arrow cannot pick rows from every type of column


def sample(table: pa.Table) -> pa.Table:
    """A copy of some rows from all over the table."""
    step = max(len(table) // _RUNS, _RUN_ROWS)
    runs = (table.slice(at, _RUN_ROWS) for at in range(0, len(table), step))
    return pa.concat_tables([table[:0], *runs]).combine_chunks()  # which would leave a lone slice a view


def importances(model: Model, rows: pa.Table, layout: Layout | None, width: int) -> Doubles:
    """They sum to one, or are all zero. The rows are as they were trained on, and X had `width` columns."""
    weight = rows[WEIGHT].to_numpy()
    places, found = {name.strip(): at for at, name in enumerate(rows.column_names)}, np.zeros(width)
    for name, parts in contributions(model, rows).items() if weight.any() else ():
        size = spread(parts, weight)
        if not layout:
            while name not in places and "." in name:  # a field of a record
                name = name.rpartition(".")[0]
            found[places[name]] += size
        elif name in layout.numbers:
            found[int(name.removeprefix(f"{UNNAMED}."))] += size
        else:
            found += size * _index_shares(rows[name], weight * centred(parts, weight), width)
    return found / (found.sum() or 1)


def _index_shares(column: pa.ChunkedArray, parts: Doubles, width: int) -> Doubles:
    """Of the matrix's columns that became this one. Each gets what the rows that have it are moved by."""
    entries = pc.split_pattern(column.combine_chunks(), "|")
    indices = pc.struct_field(pc.extract_regex(pc.list_flatten(entries), r"^(?P<index>\d+)"), "index")
    owners = pc.list_parent_indices(entries).filter(indices.is_valid()).to_numpy()
    sizes = np.abs(sums(indices.drop_null().cast(pa.int64()).to_numpy(), parts[owners], width))
    return sizes / (sizes.sum() or 1)

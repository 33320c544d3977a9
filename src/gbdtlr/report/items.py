"""Which items of a list, and which words of a text, mattered: rows are scored with and without each."""

import msgspec
import numpy as np

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.items import item_table, item_texts
from gbdtlr.columns.links import fill_links, link_records
from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import STAND_IN
from gbdtlr.features.store import ROWS
from gbdtlr.logs.chunks import Batch
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import items_of
from gbdtlr.report.values import stored_texts
from gbdtlr.runtime.arrays import Doubles
from gbdtlr.runtime.bags import Bags

_SHOWN = 8  # of each column
_MOST_ITEMS = 2_000_000  # in all the copies of a row that are scored


class ItemUse(msgspec.Struct, frozen=True):
    column: str
    item: str
    effect: float  # on the log odds, or on the amount


def strongest_items(model: Fitted) -> list[ItemUse]:
    """Each effect is the regression's, for the item alone. Only those whose text the model kept are ranked."""
    found = []
    for bag, (codec, field) in enumerate(zip(model.schema.bags, model.plan.bag_fields, strict=True)):
        names = stored_texts(model, items_of(codec.name))
        keys = np.array([*names, STAND_IN], np.uint64)
        rows = Rows.blank(model.schema, len(keys))
        rows.bags.bounds[:] = np.arange(len(keys))[:, None] + (np.arange(rows.bags.per_row + 1) > bag)
        margins = _margins(
            model, rows, Bags(rows.bags.bounds, keys, np.ones(len(keys), np.float32)), column=1
        )
        counts = model.counts(field, keys)[:, ROWS]
        found += _strongest(codec, list(names.values()), margins[:-1] - margins[-1], counts[:-1])
    return found


def row_items(model: Fitted, row: Rows, cells: Batch) -> list[ItemUse]:
    """What one row's score would lose without each. In a very long cell, only the first are tried."""
    found, (bounds, items, values) = [], row.bags
    for bag, codec in enumerate(model.schema.bags):
        tried = np.arange(*bounds[0, bag : bag + 2])[
            : _MOST_ITEMS // max(len(items), 1) * (codec.bag != "vector")
        ]
        if len(tried):
            kept = np.arange(len(items)) != np.append(tried, -1)[:, None]
            sizes = np.diff(bounds[0]) - np.outer(~kept.all(axis=1), np.arange(row.bags.per_row) == bag)
            ends = sizes.cumsum().reshape(sizes.shape)
            parts = (np.broadcast_to(part, kept.shape)[kept] for part in (items, values))
            bags = Bags(np.column_stack([ends[:, 0] - sizes[:, 0], ends]), *parts)
            margins = _margins(model, row.take(np.zeros(len(kept), int)), bags, column=0)
            texts = item_texts(codec, cells.table[codec.name], range(len(tried)))
            found += _strongest(codec, texts, margins[-1] - margins[:-1], np.ones(len(tried)))
    return found


def _margins(model: Fitted, rows: Rows, bags: Bags, column: int) -> Doubles:
    """Of the rows with other bags, whose whole values stay as they were. `column` is one of `Scored.predictions`."""
    fill_links(link_records(model.schema), bags, rows.keys.copy(), rows.numbers, item_table())
    scores = model.score(rows._replace(bags=bags)).predictions[:, column]
    return np.log(scores / (1 - scores)) if model.objective.clicks else scores


def _strongest(codec: Codec, texts: list[str], effects: Doubles, rows: np.ndarray) -> list[ItemUse]:
    order = np.argsort(-np.square(effects) * rows, kind="stable")[:_SHOWN].tolist()
    return [ItemUse(codec.name, texts[at], float(effects[at])) for at in order]

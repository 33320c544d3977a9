"""Noticing a column that gives the label away. A merely strong one is sometimes wrong; a leak never is."""

from collections.abc import Container
from typing import Any

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Doubles, Singles, sums
from gbdtlr.runtime.errors import GbdtlrError, quoted

_LEAST_ROWS = 20  # of each class; fewer can look perfect by chance
_ERRORS = 0.005  # a feed that leaks can still drop a few events
_STRAYS = 0.05  # of the other rows, in a column that every click fills: a bounce also has a dwell time
_LEAST_CLICKS = 0.02  # the share of the clicks that a column filled only after one must cover
_ROWS = 50_000


def refuse_leaks(schema: Schema, sample: Rows, kept: Container[str]) -> None:
    step = sample.size // _ROWS + 1 if np.count_nonzero(sample.label) > 1000 else 1  # rare clicks all count
    rows = sample.take(slice(None, None, step))
    clicked, unclicked = rows.trials * rows.label, rows.trials * (1 - rows.label)
    for codec, keys, numbers in rows.columns(schema):
        if codec.clock or codec.column in kept:
            continue
        if schema.task == "regression":
            how = _copies(numbers, rows.label)
        else:
            how = _reveals(numbers if keys is None else keys, numbers, clicked, unclicked)
        if how:
            name = quoted(codec.column)
            raise GbdtlrError(
                f"Column {quoted(codec.name)} gives the label away: {how}. If it is not known until after the"
                f" event, leave it out with `--ignore {name}`. Otherwise pass `--keep {name}`."
            )


def _copies(numbers: Singles | None, label: Doubles) -> str | None:
    if numbers is None or len(label) < _LEAST_ROWS or not np.isfinite(numbers).all():
        return None
    with np.errstate(all="ignore"):
        return "it is the label, rescaled" if abs(np.corrcoef(numbers, label)[0, 1]) > 0.99999 else None


def _reveals(values: Any, numbers: Singles | None, clicked: Doubles, unclicked: Doubles) -> str | None:
    """The last two are each row's trials, with a click and without."""
    all_clicks, all_others = clicked.sum(), unclicked.sum()
    if min(all_clicks, all_others) < _LEAST_ROWS:
        return None
    cell, errors = np.unique(values, return_inverse=True)[1], _ERRORS * min(all_clicks, all_others)
    clicks, others = sums(cell, clicked), sums(cell, unclicked)
    usual = others.argmax()
    filled, strays = all_clicks - clicks[usual], all_others - others[usual]
    enough = max(
        _LEAST_ROWS, _LEAST_CLICKS * all_clicks, np.log(1e-6) / np.log(all_clicks / (all_clicks + all_others))
    )
    if filled >= enough and strays <= _ERRORS * filled:
        return "rows without a click all have the same value there, so any other value means a click"
    if clicks[usual] <= _ERRORS * all_clicks and strays <= _STRAYS * all_others:
        return "nearly all the rows without a click have the same value there, and no click has it"
    if all_clicks - clicks.max() + others[clicks.argmax()] <= errors:
        return "the clicks all have the same value there, and no other row has it"
    if np.minimum(clicks, others).sum() + np.count_nonzero(clicks + others == 1) <= errors:
        return "each of its values goes with just one label"
    return None if numbers is None else _parts(numbers, clicked, unclicked, errors)


def _parts(numbers: Singles, clicked: Doubles, unclicked: Doubles, errors: float) -> str | None:
    all_clicks, all_others = clicked.sum(), unclicked.sum()
    order = np.argsort(np.nan_to_num(numbers, nan=-np.inf))  # what is missing counts as least
    cuts = np.flatnonzero(np.diff(np.nan_to_num(numbers[order], nan=-np.inf).clip(-1e38, 1e38)) > 0)
    clicks, others = np.cumsum(clicked[order])[cuts], np.cumsum(unclicked[order])[cuts]
    for missed, strays in ((clicks, all_others - others), (all_clicks - clicks, others)):
        if ((missed <= _ERRORS * all_clicks) & (strays <= max(errors, 0.4 * _STRAYS * all_others))).any():
            return "one threshold on it parts the clicks from the other rows"
    return None

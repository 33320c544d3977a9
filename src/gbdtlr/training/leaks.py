"""Noticing a column that gives the label away. A merely strong one is sometimes wrong; a leak never is."""

from typing import Any

import numpy as np

from gbdtlr.runtime.arrays import Doubles, Singles
from gbdtlr.runtime.errors import GbdtlrError, quoted

_LEAST_ROWS = 20  # of each class; fewer can look perfect by chance
_ERRORS = 0.005  # a feed that leaks can still drop a few events
_LEAST_CLICKS = 0.02  # the share of the clicks that a column filled only after one must cover
_ROWS = 50_000


def refuse_leak(name: str, values: Any, numbers: Singles | None, label: Doubles, task: str) -> None:
    """`values` are the column's keys or, failing those, its numbers."""
    step = len(label) // _ROWS + 1 if np.count_nonzero(label) > 1000 else 1
    values, label = values[::step], label[::step]
    numbers = None if numbers is None else numbers[::step]
    how = _copies(numbers, label) if task == "regression" else _reveals(values, numbers, label > 0)
    if how:
        raise GbdtlrError(
            f"Column {quoted(name)} gives the label away: {how}. If it is not known until after the event, leave"
            f" it out with `--ignore {quoted(name)}`. Otherwise pass `--keep {quoted(name)}`."
        )


def _copies(numbers: Singles | None, label: Doubles) -> str | None:
    if numbers is None or len(label) < _LEAST_ROWS or not np.isfinite(numbers).all():
        return None
    with np.errstate(all="ignore"):
        return "it is the label, rescaled" if abs(np.corrcoef(numbers, label)[0, 1]) > 0.99999 else None


def _reveals(values: Any, numbers: Singles | None, clicked: Any) -> str | None:
    rarer = min(np.count_nonzero(clicked), np.count_nonzero(~clicked))
    if rarer < _LEAST_ROWS:
        return None
    distinct, cell = np.unique(values, return_inverse=True)
    clicks, others = (np.bincount(cell[rows], minlength=len(distinct)) for rows in (clicked, ~clicked))
    usual = others.argmax()
    filled = clicks.sum() - clicks[usual]
    enough = max(_LEAST_ROWS, _LEAST_CLICKS * clicks.sum(), np.log(1e-6) / np.log(clicked.mean()))
    if filled >= enough and others.sum() - others[usual] <= _ERRORS * filled:
        return "rows without a click all have the same value there, so any other value means a click"
    if clicks.sum() - clicks.max() + others[clicks.argmax()] <= _ERRORS * rarer:
        return "the clicks all have the same value there, and no other row has it"
    if np.minimum(clicks, others).sum() + np.count_nonzero(clicks + others == 1) <= _ERRORS * rarer:
        return "each of its values goes with just one label"
    if numbers is not None:
        below = np.cumsum(np.where(clicked, 1, -1)[order := np.argsort(numbers)])
        cuts = below[:-1][np.diff(np.nan_to_num(numbers[order], nan=np.inf).clip(-1e38, 1e38)) > 0]
        if len(cuts) and min(others.sum() + cuts.min(), clicks.sum() - cuts.max()) <= _ERRORS * rarer:
            return "one threshold on it parts the clicks from the other rows"
    return None

"""Telling, from the rows held back, that a live model would do clearly better."""

import numpy as np

from gbdtlr.columns.rows import Rows, joint_keys
from gbdtlr.columns.schema import Schema
from gbdtlr.model.parts import Objective, Scored
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, count_distinct, sums
from gbdtlr.runtime.errors import quoted
from gbdtlr.training.tracks import candidate_tracks

_ROWS, _LEAST_ROWS, _COLUMNS = 20_000, 2000, 3  # so that it takes some hundredths of a second
_CLEAR = 0.02  # of the loss, from one track's last row alone
_PENALTY = 10.0


def live_note(schema: Schema, objective: Objective, held_out: list[Scored]) -> list[str]:
    if not (schema.time and objective.clicks and held_out) or schema.weight or schema.trials:
        return []
    last = held_out[-(_ROWS // held_out[-1].rows.size + 1) :]
    rows, predicted = (
        Rows.join([part.rows for part in last]),
        np.concatenate([part.predictions[:, 0] for part in last]),
    )
    rows, predicted = rows.take(slice(-_ROWS, None)), predicted[-_ROWS:]
    if rows.size < _LEAST_ROWS or objective.negatives_kept != 1:
        return []
    loss = objective.yardstick().losses(rows.label, predicted).sum()
    gains = {
        track: _saved(_last_row(joint_keys(rows.keys, track), rows), rows.label, predicted) / loss
        for track in candidate_tracks(schema, rows, _COLUMNS)
    }
    best = max(gains, key=gains.__getitem__, default=())
    if gains.get(best, 0) < _CLEAR:
        return []
    columns = " and ".join(quoted(schema.categories[at].name) for at in best)
    return [
        f"The last row with the same {columns} would save {gains[best]:.0%} of the loss, were its label known."
        " If the model can see its traffic, train it with `--live`."
    ]


def _last_row(keys: Keys, rows: Rows) -> Ints:
    """A code for how long ago each row's key last came, at an earlier instant, and for that row's label."""
    order = np.lexsort((rows.time, keys))
    keys, times, label = keys[order], rows.time[order], rows.label[order]
    fresh = np.append(True, (keys[1:] != keys[:-1]) | (times[1:] > times[:-1]))
    before = np.maximum.accumulate(np.arange(len(keys)) * fresh) - 1
    known, codes = (before >= 0) & (keys[before] == keys), np.zeros(len(keys), np.int64)
    bands = np.log((times - times[before])[known] / np.ptp(times)).clip(-15).astype(np.int64)
    codes[order[known]] = 1 - 2 * bands + (label[before][known] > 0)
    return codes


def _saved(codes: Ints, label: Doubles, predicted: Doubles) -> float:
    """By a weight for each code, less what chance and a better intercept would save."""
    curvature = predicted * (1 - predicted)
    residual = label - predicted - curvature * (label - predicted).sum() / curvature.sum()
    return float(
        np.sum(0.5 * sums(codes, residual) ** 2 / (sums(codes, curvature) + _PENALTY)) - count_distinct(codes)
    )

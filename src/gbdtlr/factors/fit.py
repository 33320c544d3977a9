"""Fitting one pair of columns' vectors to rows in memory, by sweeps of natural-gradient steps.

A sweep moves each mean by about one Newton step, shared out over its rows, and measures each variance
anew. Between sweeps the priors are learned.
"""

import functools
from typing import Any

import numpy as np

from gbdtlr.factors.priors import CENTRE, PARTNERS, PRECISION, Column, Fitting, Side, align
from gbdtlr.factors.ratings import Ratings
from gbdtlr.factors.vectors import moments, slopes
from gbdtlr.features.index import KeyIndex
from gbdtlr.runtime.arrays import Keys, Positions, Singles
from gbdtlr.runtime.jit import scanner, uncounted_kernel
from gbdtlr.runtime.lanes import LANES, lanes, load, save
from gbdtlr.runtime.memory import prefetch
from gbdtlr.runtime.threads import over_ranges

_FIRST_PRIORS = 3  # sweeps before the priors are learned
# How much a partner's variance counts, in the first sweep and from halfway on. Mean-field theory says 1,
# which prunes factors that fresh rows bear out.
_SPREADS = (0.1, 0.65)
_LAST_RATE, _COOLING = 0.2, 0.4  # steps shorten over that share of the sweeps, to settle
_LEAST_CURVATURE = 0.2  # times the slope
_STRATA = 4  # of each column's keys. Rows that share neither stratum are swept at once
_THREADED_ROWS = 50_000
MOST_VALUES = 250_000  # of a column, in one fit, since each takes about 1 kB
_AHEAD = 8  # rows between asking for a key's state and using it


def fit_pair(ratings: Ratings, fitting: Fitting, threads: int = 1) -> list[Side]:
    """The result does not depend on the number of threads."""
    keys, codes = zip(*map(_numbered, ratings.keys.T), strict=True)
    split, strata = len(keys[0]), codes[0] % _STRATA * _STRATA + (codes[1] - codes[0]) % _STRATA
    order = np.argsort(strata.astype(np.uint8), kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(strata, minlength=_STRATA**2)))
    positions = np.column_stack([codes[0][order], codes[1][order] + np.uint32(split)])
    label, weight = (part[order].astype(np.float32) for part in ratings[1:3])
    state = _aligned(split + len(keys[1]), 5 * fitting.width)
    sides = [
        Column(part.reshape(len(part), 5, -1), side, codes[side], ratings.weight, fitting)
        for side, part in enumerate(np.split(state, [split]))
    ]
    shares = np.concatenate([1 / side.rows for side in sides]).astype(np.float32)

    def sweep(turn: int, penalties: Singles, rate: float, spread: float, stratum: int, _: int) -> None:
        rows = slice(*bounds[stratum * _STRATA + turn :][:2])
        _sweep(
            state, shares, penalties, positions[rows], label[rows], weight[rows], *fitting[2:4], rate, spread
        )

    for done in range(fitting.sweeps):
        rate = np.interp(done / (fitting.sweeps - 1), (1 - _COOLING, 1), (1, _LAST_RATE))
        spread = np.interp(done / fitting.sweeps, (0, 0.5), _SPREADS)
        if _FIRST_PRIORS <= done < fitting.sweeps - 1 and done % 2:
            align(sides)
        penalties = np.array([side.start_sweep(learn=done >= _FIRST_PRIORS) for side in sides])
        for turn in range(_STRATA):
            work = functools.partial(sweep, turn, penalties, float(rate), float(spread))
            over_ranges(work, _STRATA, 1, threads if len(order) > _THREADED_ROWS else 1)
    return list(map(Column.fitted, sides, keys))


def _numbered(keys: Keys) -> tuple[Keys, Positions]:
    """The distinct keys, and each row's place among them. Past the limit the rarest share one.

    Its key is even, and so is never looked up.
    """
    index, pieces = (
        KeyIndex(1024),
        np.array_split(keys, len(keys) // (1 << 15) + 1),
    )  # so that it grows as needed
    codes = np.concatenate([index.admit(np.ascontiguousarray(piece))[0] for piece in pieces])
    if len(index.keys) <= MOST_VALUES:
        return index.keys, codes
    common = np.argsort(-np.bincount(codes), kind="stable")[:MOST_VALUES]
    places = np.full(len(index.keys), MOST_VALUES, np.uint32)
    places[common] = np.arange(MOST_VALUES)
    return np.append(index.keys[common], keys[0] ^ np.uint64(1)), places[codes]


def _aligned(rows: int, columns: int) -> Singles:
    """Zeros, with each run of lanes in one cache line."""
    room = np.zeros(rows * columns + LANES, np.float32)
    return room[-room.ctypes.data // 4 % LANES :][: rows * columns].reshape(rows, columns)


@uncounted_kernel
def _sweep(
    state: Singles,
    shares: Singles,
    penalties: Singles,
    positions: Positions,
    label: Singles,
    weight: Singles,
    base: float,
    clicks: bool,
    rate: float,
    spread: float,
) -> None:
    """`shares[keys]` are the parts of its prior that each of a key's rows bears."""
    parts = penalties.shape[1] // LANES
    for row in range(len(positions)):
        for side in range(2):
            later = np.uint64(positions[min(row + _AHEAD, len(positions) - 1), side]) * np.uint64(
                state.shape[1]
            )
            for part in range(5 * parts):
                prefetch(state, later + np.uint64(part * LANES))
        left, right = positions[row, 0], positions[row, 1]
        mean, variance = moments(state, parts, left, right)
        slope, curvature = slopes(
            base + mean, variance, np.float64(label[row]), np.float64(weight[row]), clicks
        )
        # A row that is surely predicted has no curvature, but its pull must not overshoot when it is wrong.
        curvature = max(curvature, _LEAST_CURVATURE * abs(slope)) if clicks else curvature
        step = rate / (1 + 0.5 * rate * curvature * variance)
        terms = lanes(step * slope), lanes(step * curvature), lanes(curvature), lanes(spread)
        for part in range(parts):
            a = load(state, left, part), load(state, left, parts + part)
            b = load(state, right, part), load(state, right, parts + part)
            _step(
                state, left, part, parts, a, b, terms, lanes(rate * shares[left]) * load(penalties, 0, part)
            )
            _step(
                state, right, part, parts, b, a, terms, lanes(rate * shares[right]) * load(penalties, 1, part)
            )


@scanner
def _step(
    state: Singles, key: int, part: int, parts: int, own: Any, other: Any, terms: Any, pull: Any
) -> None:
    (mean, variance), partner, spread = own, other[0], terms[3] * other[1]
    precision, partners = PRECISION * parts + part, PARTNERS * parts + part
    slope = (
        terms[0] * partner
        - terms[1] * spread * mean
        - pull * (mean - load(state, key, CENTRE * parts + part))
    )
    save(state, key, part, mean + variance * slope)
    save(state, key, precision, load(state, key, precision) + terms[2] * (partner * partner + spread))
    save(state, key, partners, load(state, key, partners) + partner)

"""Fitting one pair of columns' vectors to rows in memory, by sweeps of natural-gradient steps.

A sweep moves each mean by about one Newton step, shared out over its rows, and measures each variance
anew. Between sweeps the priors are learned. A value's prior mean is a linear function of whom it was seen
with, whatever the labels, as in SVD++ (Koren 2008): which films a user rated says much of their tastes.
"""

import functools
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.factors.vectors import SPREAD, moments, slopes
from gbdtlr.features.index import KeyIndex
from gbdtlr.runtime.arrays import Doubles, Keys, Positions, Singles
from gbdtlr.runtime.jit import scanner, uncounted_kernel
from gbdtlr.runtime.lanes import LANES, lanes, load, save
from gbdtlr.runtime.memory import prefetch
from gbdtlr.runtime.threads import over_ranges

# A key's state: its belief; the precision and the sum of partners that a sweep gathers; and its prior mean.
_MEAN, _VARIANCE, _PRECISION, _PARTNERS, _CENTRE = range(5)
_FIRST_VARIANCE, _FIRST_SIZE = 0.3, 0.3  # a tighter prior flattens the factors before they find their way
_FIRST_PRIORS = 2  # sweeps before the priors are learned
_LAST_RATE, _COOLING = 0.2, 0.4  # steps shorten over that share of the sweeps, to settle
_RIDGE, _DAMPING = 3.0, 0.5  # of the regression for the prior means
_REGRESSED_KEYS = 8192
_STRATA = 4  # of each column's keys. Rows that share neither stratum are swept at once (Gemulla et al. 2011)
_THREADED_ROWS = 50_000
_AHEAD = 8  # rows between asking for a key's state and using it


class Ratings(NamedTuple):
    """Rows, as a pair of columns sees them."""

    keys: Keys  # [rows, 2]
    label: Doubles
    weight: Doubles

    def take(self, chosen: Any) -> "Ratings":
        return Ratings._make(part[chosen] for part in self)


class Side(NamedTuple):
    """One column's fitted values."""

    keys: Keys
    rows: Doubles  # [keys]
    vectors: Singles  # [keys, 2 * width]
    blank: Singles  # [2 * width], for a value not seen


class Fitting(NamedTuple):
    width: int
    sweeps: int
    base: float  # the average's margin
    clicks: bool
    seed: int


def fit_pair(ratings: Ratings, fitting: Fitting, threads: int = 1) -> list[Side]:
    """The result does not depend on the number of threads."""
    indexes = [KeyIndex(1024), KeyIndex(1024)]
    codes = [_numbered(index, keys) for index, keys in zip(indexes, ratings.keys.T, strict=True)]
    split, strata = len(indexes[0].keys), (codes[0] % _STRATA * _STRATA + (codes[1] - codes[0]) % _STRATA)
    order = np.argsort(strata.astype(np.uint8), kind="stable")
    bounds = np.append(0, np.cumsum(np.bincount(strata, minlength=_STRATA**2)))
    positions = np.column_stack([codes[0][order], codes[1][order] + np.uint32(split)])
    label, weight = (part[order].astype(np.float32) for part in ratings[1:])
    state = _aligned(split + len(indexes[1].keys), 5 * fitting.width)
    sides = [
        _Column(part.reshape(len(part), 5, -1), side, codes[side], ratings.weight, fitting)
        for side, part in enumerate(np.split(state, [split]))
    ]
    shares = np.concatenate([1 / side.rows for side in sides]).astype(np.float32)

    def sweep(turn: int, rate: float, penalties: Singles, stratum: int, _: int) -> None:
        rows = slice(*bounds[stratum * _STRATA + turn :][:2])
        _sweep(state, shares, penalties, positions[rows], label[rows], weight[rows], *fitting[2:4], rate)

    for done in range(fitting.sweeps):
        rate = min(
            _LAST_RATE + (1 - _LAST_RATE) * (fitting.sweeps - 1 - done) / (_COOLING * fitting.sweeps), 1.0
        )
        penalties = np.array([side.start_sweep(learn=done >= _FIRST_PRIORS) for side in sides])
        for turn in range(_STRATA):
            work = functools.partial(sweep, turn, rate, penalties)
            over_ranges(work, _STRATA, 1, threads if len(order) > _THREADED_ROWS else 1)
    return [side.fitted(index.keys) for side, index in zip(sides, indexes, strict=True)]


def _numbered(index: KeyIndex, keys: Keys) -> Positions:
    """In pieces, so that the index grows with the distinct keys and not with the rows."""
    pieces = np.array_split(keys, len(keys) // (1 << 15) + 1)
    return np.concatenate([index.admit(np.ascontiguousarray(piece))[0] for piece in pieces])


def _aligned(rows: int, columns: int) -> Singles:
    """Zeros, with each run of lanes in one cache line."""
    room = np.zeros(rows * columns + LANES, np.float32)
    return room[-room.ctypes.data // 4 % LANES :][: rows * columns].reshape(rows, columns)


class _Column:
    """The work between sweeps on one column's `state[keys, 5, width]`."""

    def __init__(
        self, state: Singles, side: int, codes: Positions, weight: Doubles, fitting: Fitting
    ) -> None:
        self._state, self.rows = state, np.bincount(codes).astype(np.float64)
        self._free = (np.arange(fitting.width) != 1 - side).astype(np.float32)
        self._prior = _FIRST_VARIANCE * self._free  # variances
        random = np.random.default_rng([fitting.seed, side])
        state[:, _MEAN, 2:] = (
            random.standard_normal(state[:, _MEAN, 2:].shape) * _FIRST_SIZE * _FIRST_VARIANCE**0.5
        )
        state[:, _MEAN, 1 - side] = state[:, _CENTRE, 1 - side] = 1
        curvature = 1 / (2 + 2 * np.cosh(fitting.base)) if fitting.clicks else 1
        sizes = np.where(np.arange(fitting.width) == side, 1, _FIRST_VARIANCE)
        state[:, _PRECISION] = np.outer(curvature * np.bincount(codes, weight), sizes)

    def start_sweep(self, *, learn: bool) -> Singles:
        """Gives the priors' precisions."""
        state = self._state
        if learn:
            self._learn_centres()
            some = state[:: len(state) // _REGRESSED_KEYS + 1]
            squares = np.square(some[:, _MEAN] - some[:, _CENTRE]) + self._variances(some)
            self._prior = self._free * squares.mean(axis=0).clip(1e-4, 10)
        state[:, _VARIANCE] = self._variances(state)
        state[:, _PRECISION : _PARTNERS + 1] = 0
        return self._free / (self._prior + 1 - self._free)

    def fitted(self, keys: Keys) -> Side:
        state, rare = self._state, self.rows <= np.quantile(self.rows, 0.2)
        centres = state[rare, _CENTRE]  # a new value is most like the rarest
        blank = np.append(centres.mean(axis=0), self._prior + centres.var(axis=0))
        return Side(keys, self.rows, np.hstack([state[:, _MEAN], self._variances(state)]), blank)

    def _variances(self, state: Singles) -> Singles:
        return self._prior / (1 + self._prior * state[:, _PRECISION])

    def _learn_centres(self) -> None:
        """Regress what each key's own rows say on its partners, and move its prior mean toward the result."""
        state, some = self._state, slice(None, None, len(self._state) // _REGRESSED_KEYS + 1)
        known = (state[some, _PRECISION] * self._variances(state[some])).clip(1e-3)  # from its rows, of 1
        trust = known.mean(axis=1, keepdims=True)
        inputs = np.empty((len(state), state.shape[2] + 2), np.float32)
        inputs[:, 0], inputs[:, 1] = 1, np.log1p(self.rows)
        inputs[:, 2:] = state[:, _PARTNERS] * (self.rows**-0.5).astype(np.float32)[:, None]
        inputs[:, 2:] -= (trust * inputs[some, 2:]).sum(axis=0) / trust.sum()
        inputs[:, 2:] *= 2 / np.sqrt((trust * np.square(inputs[some, 2:])).sum() / trust.sum() + 1e-9)
        said = state[some, _CENTRE] + (state[some, _MEAN] - state[some, _CENTRE]) / known
        weighed = np.ascontiguousarray((trust * inputs[some]).T)
        gram = _product(weighed, inputs[some]).astype(np.float64) + _RIDGE * np.eye(inputs.shape[1])
        weights = np.linalg.solve(gram, _product(weighed, said))
        moves = (_product(inputs, weights) - state[:, _CENTRE]) * (_DAMPING * self._free)
        state[:, _CENTRE] += moves
        state[:, _MEAN] += moves / (1 + self._prior * state[:, _PRECISION])


def _product(left: Singles, right: Any) -> Singles:
    """A matrix product. BLAS's sums may depend on the thread count, and so would the model."""
    padded = np.zeros((len(right), -(-right.shape[1] // LANES) * LANES), np.float32)
    padded[:, : right.shape[1]] = right
    _multiply(left, padded, out := np.empty((len(left), padded.shape[1]), np.float32))
    return out[:, : right.shape[1]]


@uncounted_kernel
def _multiply(left: Singles, right: Singles, out: Singles) -> None:
    for row in range(len(left)):
        for part in range(right.shape[1] // LANES):
            sums = lanes(0)
            for at in range(len(right)):
                sums = sums + lanes(left[row, at]) * load(right, at, part)
            save(out, row, part, sums)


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
        step = rate / (1 + 0.5 * rate * curvature * variance)  # a rare key's row must not overshoot
        terms = lanes(step * slope), lanes(step * curvature), lanes(curvature)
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
    (mean, variance), partner, spread = own, other[0], lanes(SPREAD) * other[1]
    precision, partners = _PRECISION * parts + part, _PARTNERS * parts + part
    slope = (
        terms[0] * partner
        - terms[1] * spread * mean
        - pull * (mean - load(state, key, _CENTRE * parts + part))
    )
    save(state, key, part, mean + variance * slope)
    save(state, key, precision, load(state, key, precision) + terms[2] * (partner * partner + spread))
    save(state, key, partners, load(state, key, partners) + partner)

"""The priors of one column's vectors, which are learned between sweeps.

A value's prior mean is a linear function of whom it was seen with, whatever the labels, as in SVD++:
which films a user rated says much of their tastes. Each factor has a variance about that.
"""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.factors.vectors import CONSTANTS
from gbdtlr.runtime.arrays import Doubles, Keys, Positions, Singles
from gbdtlr.runtime.jit import uncounted_kernel
from gbdtlr.runtime.lanes import LANES, lanes, load, save

# A key's state: its belief; the precision and the sum of partners that a sweep gathers; and its prior mean.
MEAN, VARIANCE, PRECISION, PARTNERS, CENTRE = range(5)
_FIRST_VARIANCE, _FIRST_SIZE = 0.4, 0.3  # a tighter prior flattens the factors before they find their way
_RIDGE, _DAMPING = 3.0, 0.5  # of the regression for the prior means
_LEAST_KNOWN = 0.3  # a rare key's rows are not magnified past this
_VARIANCES = (1e-4, 2)  # of a prior, at least and at most
_MANY_ROWS = 150  # past these, more partners say no more, and would draw a popular value far out
_REGRESSED_KEYS = 8192  # priors have few parameters, so a sample of the keys will do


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


class Column:
    """The work between sweeps on one column's `state[keys, 5, width]`."""

    def __init__(
        self, state: Singles, side: int, codes: Positions, weight: Doubles, fitting: Fitting
    ) -> None:
        self._state, self.rows = state, np.bincount(codes).astype(np.float64)
        self._free = (np.arange(fitting.width) != 1 - side).astype(np.float32)
        self._prior = _FIRST_VARIANCE * self._free  # variances
        random = np.random.default_rng([fitting.seed, side])
        state[:, MEAN, 2:] = (
            random.standard_normal(state[:, MEAN, 2:].shape) * _FIRST_SIZE * _FIRST_VARIANCE**0.5
        )
        state[:, MEAN, 1 - side] = state[:, CENTRE, 1 - side] = 1
        curvature = 1 / (2 + 2 * np.cosh(fitting.base)) if fitting.clicks else 1
        sizes = np.where(np.arange(fitting.width) == side, 1, _FIRST_VARIANCE)
        state[:, PRECISION] = np.outer(curvature * np.bincount(codes, weight), sizes)

    def start_sweep(self, *, learn: bool) -> Singles:
        """Gives the priors' precisions."""
        state = self._state
        if learn:
            self._learn_centres()
            some = state[:: len(state) // _REGRESSED_KEYS + 1]
            squares = np.square(some[:, MEAN] - some[:, CENTRE]) + self._variances(some)
            self._prior = self._free * squares.mean(axis=0).clip(*_VARIANCES)
        state[:, VARIANCE] = self._variances(state)
        state[:, PRECISION : PARTNERS + 1] = 0
        return self._free / (self._prior + 1 - self._free)

    def fitted(self, keys: Keys) -> Side:
        state, rare = self._state, self.rows <= np.quantile(self.rows, 0.2)
        centres = state[rare, CENTRE]  # a new value is most like the rarest
        blank = np.append(centres.mean(axis=0), self._prior + centres.var(axis=0))
        return Side(keys, self.rows, np.hstack([state[:, MEAN], self._variances(state)]), blank)

    def second_moments(self) -> Doubles:
        """[rank, rank], of the factors."""
        some = self._state[:: len(self._state) // _REGRESSED_KEYS + 1]
        means = some[:, MEAN, CONSTANTS:]
        return _product(means.T, means) / len(some) + 1e-3 * np.eye(means.shape[1])

    def turn(self, matrix: Doubles) -> None:
        state, inverse = self._state[:, :, CONSTANTS:], np.linalg.inv(matrix).T
        for part, by in ((MEAN, matrix), (CENTRE, matrix), (PARTNERS, inverse), (PRECISION, inverse**2)):
            state[:, part] = _product(state[:, part], by)
        self._prior[CONSTANTS:] = (self._prior[CONSTANTS:, None] * matrix**2).sum(axis=0)

    def _variances(self, state: Singles) -> Singles:
        return self._prior / (1 + self._prior * state[:, PRECISION])

    def _learn_centres(self) -> None:
        """Regress what each key's own rows say on its partners, and move its prior mean toward the result."""
        state, some = self._state, slice(None, None, len(self._state) // _REGRESSED_KEYS + 1)
        known = (state[some, PRECISION] * self._variances(state[some])).clip(_LEAST_KNOWN)  # from its rows
        trust, inputs = known.mean(axis=1, keepdims=True), self._partners(some)
        inputs[:, 1:] -= (trust * inputs[some, 1:]).sum(axis=0) / trust.sum()
        inputs[:, 2:] *= 2 / np.sqrt((trust * np.square(inputs[some, 2:])).sum() / trust.sum() + 1e-9)
        said = state[some, CENTRE] + (state[some, MEAN] - state[some, CENTRE]) / known
        moves = _product(inputs, _regress(inputs[some], said, trust)) - state[:, CENTRE]
        moves *= _DAMPING * self._free
        state[:, CENTRE] += moves
        state[:, MEAN] += moves / (1 + self._prior * state[:, PRECISION])

    def _partners(self, some: slice) -> Singles:
        """For each key: a one, the log of its rows, and how its partners differ from the usual."""
        sums, rows = self._state[:, PARTNERS], self.rows.astype(np.float32)[:, None]
        unusual = (sums - rows * (sums[some].sum(axis=0) / rows[some].sum())) / np.sqrt(
            rows + rows**2 / _MANY_ROWS
        )
        return np.hstack([np.ones_like(rows), np.log1p(rows), unusual])


def _regress(inputs: Singles, outputs: Singles, trust: Singles) -> Doubles:
    """Ridge weights, less what chance would explain. Inputs after the first are centred."""
    weighed = np.ascontiguousarray((trust * inputs).T)
    gram = _product(weighed, inputs).astype(np.float64) + _RIDGE * np.eye(len(weighed))
    weights = np.linalg.solve(gram, _product(weighed, outputs)).astype(np.float64)
    fitted, spare = _product(inputs, weights), max(len(inputs) - len(weights), 1)
    explained = (trust * np.square(fitted - weights[0])).sum(axis=0)
    chance = (trust * np.square(outputs - fitted)).sum(axis=0) * len(weights) / spare
    weights[1:] *= (1 - chance / (explained + 1e-12)).clip(0)
    return weights


def align(sides: list[Column]) -> None:
    """Turn both columns' factors to the principal axes of their product, which leaves it as it is.

    Each axis has a prior of its own, which can only switch off the noise once that has axes to itself.
    """
    roots = [np.linalg.cholesky(side.second_moments()) for side in sides]
    left, sizes, right = np.linalg.svd(roots[0].T @ roots[1])
    for side, root, axes in zip(sides, roots, (left, right.T), strict=True):
        side.turn(np.linalg.solve(root.T, axes * np.sqrt(sizes)))


def _product(left: Singles, right: Any) -> Singles:
    """A matrix product. BLAS's sums may depend on the thread count, and so would the model."""
    padded = np.zeros((len(right), -(-right.shape[1] // LANES) * LANES), np.float32)
    padded[:, : right.shape[1]] = right
    _multiply(np.ascontiguousarray(left), padded, out := np.empty((len(left), padded.shape[1]), np.float32))
    return out[:, : right.shape[1]]


@uncounted_kernel
def _multiply(left: Singles, right: Singles, out: Singles) -> None:
    for row in range(len(left)):
        for part in range(right.shape[1] // LANES):
            sums = lanes(0)
            for at in range(len(right)):
                sums = sums + lanes(left[row, at]) * load(right, at, part)
            save(out, row, part, sums)

"""L2-penalised regression on rows in memory, by Newton steps, with penalties learned from the data.

A penalty is the inverse of a prior variance, shared by a group of columns. MacKay's evidence update
sets it to the group's squared weights over the number of weights that the data pin down.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gbdtlr.linear.design import Design
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.losses import Loss

_VARIANCE_RANGE = (1e-7, 20.0)
_HYPER_WEIGHT = 0.3  # a prior worth this many weights steadies the variance of a small group
_HYPER_VARIANCE = 0.03
_ROUGH_STEPS = 8  # of conjugate gradients, while the penalties still move
_MOST_STEPS = 200
_MOST_ROUNDS = 50


class Convergence(msgspec.Struct, frozen=True):
    converged: bool
    iterations: int
    gap: float  # the loss a row that the last Newton step expected to save


@dataclass(frozen=True)
class Problem:
    design: Design
    label: Doubles
    weight: Doubles
    offset: Doubles | float
    loss: Loss
    centre: Doubles  # [columns]: what each weight is shrunk toward
    groups: Ints  # [columns]


class Solution(NamedTuple):
    means: Doubles  # [columns]
    variances: Doubles  # [columns], from the Hessian's diagonal
    priors: Doubles  # [groups]
    convergence: Convergence


def solve(
    problem: Problem, priors: Doubles, *, evidence_rounds: int = 0, tolerance: float | None = None
) -> Solution:
    """Learn the priors but the first, the intercept's. Then, given a tolerance, converge on the weights."""
    design, total = problem.design, max(float(problem.weight.sum()), 1e-300)
    shift = np.zeros(design.width)
    margins = problem.offset + design.times(problem.centre)
    for iteration in range(1, evidence_rounds + _MOST_ROUNDS + 1):
        residual, curvature = problem.loss.slopes(problem.label, problem.weight, margins)
        diagonal = design.transposed(curvature, power=2)
        if 1 < iteration <= evidence_rounds:
            priors = _evidence(problem, priors, shift, curvature, diagonal)
        penalty = 1 / priors[problem.groups]
        gradient = design.transposed(residual) - penalty * shift
        step = _conjugate_gradients(
            lambda vector: design.hessian_times(curvature, vector) + penalty * vector,  # noqa: B023
            gradient,
            diagonal + penalty,
            _ROUGH_STEPS if iteration <= evidence_rounds else _MOST_STEPS,
        )
        gap = 0.5 * _dot(gradient, step) / total
        shift, margins = _line_search(problem, penalty, shift, margins, step)
        converged = tolerance is not None and gap < tolerance
        if iteration >= evidence_rounds and (converged or tolerance is None):
            break
    return Solution(
        problem.centre + shift, 1 / (diagonal + penalty), priors, Convergence(converged, iteration, gap)
    )


def _evidence(
    problem: Problem, priors: Doubles, shift: Doubles, curvature: Doubles, diagonal: Doubles
) -> Doubles:
    penalty = 1 / priors[problem.groups]
    information = problem.design.information(curvature, 1 / (diagonal + penalty))
    pinned = np.bincount(problem.groups, information / (information + penalty), len(priors))
    squares = np.bincount(problem.groups, np.square(shift), len(priors))
    learned = (squares + 0.5 * _HYPER_WEIGHT * priors.clip(0, _HYPER_VARIANCE)) / (pinned + _HYPER_WEIGHT)
    return np.append(priors[0], learned[1:].clip(*_VARIANCE_RANGE))


def _line_search(
    problem: Problem, penalty: Doubles, shift: Doubles, margins: Doubles, step: Doubles
) -> tuple[Doubles, Doubles]:
    def objective(weights: Doubles, scores: Doubles) -> float:
        return _dot(problem.weight, problem.loss.losses(problem.label, scores)) + 0.5 * _dot(
            penalty * weights, weights
        )

    before, move = objective(shift, margins), problem.design.times(step)
    for length in 0.5 ** np.arange(12):
        moved = shift + length * step, margins + length * move
        if objective(*moved) <= before:
            return moved
    return shift, margins


def _conjugate_gradients(
    times: Callable[[Doubles], Doubles], target: Doubles, diagonal: Doubles, steps: int
) -> Doubles:
    """SciPy's would do, but its BLAS sums depend on the thread count, and so would the model."""
    solution, residual = np.zeros(len(target)), target.copy()
    direction = residual / diagonal
    size = first = _dot(residual, direction)
    for _ in range(steps):
        if size <= 1e-3 * first:
            break
        image = times(direction)
        length = size / _dot(direction, image)
        solution += length * direction
        residual -= length * image
        scaled = residual / diagonal
        size, last = _dot(residual, scaled), size
        direction = scaled + size / last * direction
    return solution


def _dot(left: Doubles, right: Any) -> float:
    return float(np.einsum("i,i", left, right))

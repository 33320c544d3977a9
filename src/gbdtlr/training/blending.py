"""Weighing the linear layer's margin against the factors', on rows that neither had learned from."""

from typing import NamedTuple

import numpy as np

from gbdtlr.linear.batch import Problem, solve
from gbdtlr.linear.design import Design, Sparse
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles

_VARIANCES = (0.1, 1.0)  # of the intercept, and of each margin's weight


class Blend(NamedTuple):
    weights: Doubles  # [margins]
    losses: Doubles  # [rows], weighted


def fit_blend(
    margins: Doubles,
    label: Doubles,
    weight: Doubles,
    objective: Objective,
    *,
    centred: bool = True,
    offsets: Doubles | float = 0,
) -> Blend:
    """`margins[rows, margins]` are less the average's. Weights shrink to an even blend if `centred`, else to 0."""
    dense, width = np.column_stack([np.ones(len(label)), margins]), margins.shape[1] + 1
    design, groups = (
        Design(dense, Sparse.one_hot(np.zeros((len(label), 0), np.uint32)), width),
        np.arange(width).clip(0, 1),
    )
    start = objective.base + offsets
    problem = Problem(design, label, weight, start, objective.loss, centred * groups / (width - 1), groups)
    means = solve(problem, np.array(_VARIANCES), tolerance=1e-7).means
    return Blend(means[1:], weight * objective.loss.losses(label, start + design.times(means)))

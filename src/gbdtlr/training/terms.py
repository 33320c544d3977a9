"""Fitting the terms of `--position` and `--monotone`, on a sample and beside the other columns' fields."""

import dataclasses

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.rows import Rows
from gbdtlr.features.plan import MAX_BINS, quantile_binning
from gbdtlr.features.terms import POSITION, Term, term_offsets
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Keys, Singles, sums

_OWN_BIN_ROWS = 50  # from which a value's effect can be told by itself
_RELATED = 0.02  # the share of a term's variance that a column must explain, beyond chance
_ROWS_FOR_UNIT_PRIOR, _LOOSEST = 8, 4.0  # of a typical value; and a prior that takes next to nothing
_SHIFT_STEPS = 20


def term_binning(number: int, values: Singles) -> tuple[int, Singles]:
    """A bin for each value, where a few make up the column: positions may be codes that have no order."""
    ordered = np.sort(values[np.isfinite(values)])
    distinct, counts = np.unique(ordered, return_counts=True)
    common = counts >= _OWN_BIN_ROWS
    if not 0 < common.sum() <= MAX_BINS or counts[common].sum() < 0.9 * len(ordered):
        return quantile_binning(number, ordered, int(np.clip(len(ordered) // _OWN_BIN_ROWS, 2, MAX_BINS)))
    edges = np.full(MAX_BINS, np.inf, np.float32)
    edges[: common.sum() - 1] = distinct[common][:-1]
    return number, edges


def loose_priors(sources: Keys, bins: Keys) -> Doubles:
    """For each source, the least prior variance with which its weights leave nothing of their own to the terms.

    If good items are shown high, whatever a penalty takes from their weights is put down to the position. But
    loose weights for rare values would fit noise, and make a term too steep.
    """
    priors, centred = np.zeros(sources.shape[1]), bins - bins.mean(axis=0)
    for at, column in enumerate(sources.T):
        _, value, counts = np.unique(column, return_inverse=True, return_counts=True)
        explained = [(sums(value, own) ** 2 / counts).sum() / max((own**2).sum(), 1e-9) for own in centred.T]
        if max(explained) - len(counts) / len(column) > _RELATED:
            priors[at] = min(np.median(counts[value]) / _ROWS_FOR_UNIT_PRIOR, _LOOSEST)
    return priors


def fitted_term(term: Term, bins: Keys, effects: Doubles, weight: Doubles, objective: Objective) -> Term:
    """`term`, with its effects. Each row has its bin, and that bin's weight in the regression."""
    at = bins.astype(np.int64)
    effects = effects + _shift(
        objective, objective.base + effects, weight, objective.loss.mean(np.array(objective.base))
    )
    mass = sums(at, weight, MAX_BINS + 1)
    table = sums(at, weight * effects, MAX_BINS + 1) / np.where(mass, mass, 1)
    seen = np.flatnonzero(mass[:MAX_BINS])
    known = table[seen]
    if term.direction and len(seen):
        from scipy.optimize import isotonic_regression

        known = isotonic_regression(known, weights=mass[seen], increasing=term.direction > 0).x
    bins_used = np.arange(len(term.edges) + 1)
    nearest = np.searchsorted(seen, bins_used).clip(0, max(len(seen) - 1, 0))
    filled = known[nearest] if len(seen) else 0.0 * bins_used
    # Unlike a bin's rows, those with no value may be very few, so their effect is shrunk.
    blanks = np.count_nonzero(at == MAX_BINS) * abs(term.direction)
    missing = float(table[MAX_BINS] * blanks / (blanks + _OWN_BIN_ROWS))
    return replace(term, effects=tuple(filled.tolist()), missing=missing)


def with_average_position(model: Fitted, rows: Rows) -> Fitted:
    """A missing position gets the one effect at which these rows' scores add up as they do at their own."""
    objective, terms = model.objective, model.objective.terms
    position = tuple(term for term in terms if not term.direction)
    scores = model.score(rows).predictions[:, 0]
    margins = (
        np.log(scores / (1 - scores)) - objective.link[0] if objective.clicks else objective.target(scores)
    )
    wanted = np.average(objective.loss.mean(margins), weights=rows.weight)
    margins -= objective.beside_trees(term_offsets(position, rows.numbers))
    missing = _shift(objective, margins, rows.weight, wanted) / objective.shares[POSITION]
    terms = tuple(term if term.direction else replace(term, missing=missing) for term in terms)
    return dataclasses.replace(model, objective=replace(objective, terms=terms))


def _shift(objective: Objective, margins: Doubles, weight: Doubles, wanted: Doubles | float) -> float:
    """What must be added to the margins for their mean prediction to be the one wanted."""
    shift = 0.0
    for _ in range(_SHIFT_STEPS):
        residual, curvature = objective.loss.slopes(np.full(len(margins), wanted), weight, margins + shift)
        step = residual.sum() / curvature.sum()
        shift += float(np.clip(step, -1, 1) if objective.clicks else step)
    return shift

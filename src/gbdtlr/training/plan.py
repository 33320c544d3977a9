"""Choosing, on a sample, the fields of the linear layer, their penalties and the trees' features."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

import msgspec
import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.features.crosses import Atoms, Cross, CrossSearch
from gbdtlr.features.fields import BINNING, atom_values, make_fields, quantile_binning
from gbdtlr.features.history import CODE, FEATURE, MARGIN, NUMBER, RATE, SHARE
from gbdtlr.features.table import Coded, encode
from gbdtlr.linear.batch import Problem, solve
from gbdtlr.linear.design import Design
from gbdtlr.linear.online import replay
from gbdtlr.model.parts import Layout, Objective
from gbdtlr.runtime.arrays import Doubles, Ints, Records, Singles
from gbdtlr.training.options import Recipe

_COARSE, _FINE = 8, 32  # bins: the first are crossed, and the two together smooth a number's effect
_MANY_BINNINGS = 80
_TELLING = 8.0  # a strength that a number with no effect seldom reaches
_MOST_HISTORIES = 80  # fields whose history the trees see
_MOST_ATOMS = 48
_FEW_VALUES = 8  # the trees need no history for a field this small
_NATIVE_VALUES = 32  # the trees split a category this small by its values
_FIRST_PRIOR = 0.05
_INTERCEPT_PRIOR = 0.1
_BLOCKS = 32
_SEARCH_WORK = 80_000_000  # pairs times rows
_DRIFT = 0.01  # the certainty lost over the whole log, so that months of updates still learn


class Plan(NamedTuple):
    layout: Layout
    objective: Objective
    gains: list[float]


@dataclass(frozen=True)
class _Trial:
    """The linear layer on the sample, with some set of fields."""

    atoms: list[Atoms]
    coded: Coded
    priors: Doubles
    strength: np.ndarray  # [fields]: about the chi-square of each one's shrunken weights
    label: Doubles
    weight: Doubles
    objective: Objective

    @property
    def edges(self) -> Ints:
        return np.arange(_BLOCKS + 1) * len(self.label) // _BLOCKS

    def replay(self) -> Doubles:
        """Each row's log odds, from the blocks before its own."""
        rows = self.coded.slots, self.objective.base, self.label, self.weight, self.objective.clicks
        return replay(self.priors[self.coded.fields], _DRIFT, self.edges, *rows)


def plan(schema: Schema, objective: Objective, sample: Rows, rows: int, recipe: Recipe, threads: int) -> Plan:
    """`sample` is in order, and is drawn from a log of `rows` rows."""
    if not recipe.classic:
        objective = _rescaled(objective, sample, np.full(sample.size, objective.base))

    def fit(binnings: Records, crosses: list[Cross], first: _Trial | None = None) -> _Trial:
        singles = range(len(schema.categories) + len(binnings))
        atoms = [(), *((atom,) for atom in singles), *(cross.atoms for cross in crosses)]
        known = (
            [_INTERCEPT_PRIOR, *[recipe.C or _FIRST_PRIOR] * len(singles)] if first is None else first.priors
        )
        priors = np.array([*known, *(recipe.C or cross.variance for cross in crosses)])
        return _fit(binnings, atoms, priors, sample, objective, recipe, threads)

    binnings, columns = _binnings(schema, sample, range(len(schema.numbers)))
    trial = fit(binnings, [])
    if len(binnings) > _MANY_BINNINGS:
        binnings, columns = _binnings(schema, sample, _telling(binnings, trial.strength[-len(binnings) :]))
        trial = fit(binnings, [])
    crosses: list[Cross] = []
    if recipe.crosses:
        margins = trial.replay()
        objective = objective if objective.clicks else _rescaled(objective, sample, margins)
        most = min(int(np.sqrt(2 * _SEARCH_WORK / sample.size)), _MOST_ATOMS)
        chosen = sorted(sorted(columns, key=lambda atom: -trial.strength[atom + 1])[:most])
        values = atom_values(binnings, sample.keys, sample.numbers)[:, chosen]
        sources = [columns[atom] for atom in chosen]
        search = CrossSearch(
            values, sources, trial.edges, *objective.targets(sample), margins, objective.loss, threads
        )
        # A chance cross gets too loose a penalty from the sample, which costs more the longer the log is.
        search.by_clicks(recipe.crosses, recipe.least_gain, slack=2.4 if 2 * sample.size > rows else 1.0)
        if recipe.revisit:
            search.by_frequency()
        crosses = [
            cross._replace(atoms=tuple(chosen[atom] for atom in cross.atoms)) for cross in search.found
        ]
        trial = fit(binnings, crosses, trial)
    features = _features(schema, trial, recipe)
    layout = Layout(binnings, make_fields(trial.atoms, trial.priors), features, _DRIFT / rows)
    return Plan(layout, objective, [cross.gain for cross in crosses])


def _fit(
    binnings: Records,
    atoms: list[Atoms],
    priors: Doubles,
    sample: Rows,
    objective: Objective,
    recipe: Recipe,
    threads: int,
) -> _Trial:
    """Learn the fields' priors, starting from the given ones."""
    coded = encode(binnings, make_fields(atoms, priors), sample.keys, sample.numbers)
    label, weight = objective.targets(sample)
    design = Design(np.zeros((sample.size, 0)), coded.slots, len(coded.keys), threads)
    learned = (np.arange(len(priors)) > 0) & ("evidence" not in recipe.without) & (recipe.C is None)
    groups, centre = coded.fields.astype(np.int64), np.zeros(design.width)
    problem = Problem(design, label, weight, objective.base, objective.loss, centre, groups, learned)
    solution = solve(problem, priors, evidence_rounds=recipe.rounds if learned.any() else 1, tolerance=None)
    strength = np.bincount(
        groups, np.square(solution.means) * (1 / solution.variances - 1 / solution.priors[groups])
    )
    return _Trial(atoms, coded, solution.priors, strength, label, weight, objective)


def _telling(binnings: Records, strength: np.ndarray) -> list[int]:
    """The numbers that show an effect. Bins for the rest would add time and noise; the trees still see them."""
    totals = np.bincount(binnings["number"], strength)
    return sorted(
        np.argsort(-totals)[: max(np.count_nonzero(totals > _TELLING), _MANY_BINNINGS // 2)].tolist()
    )


def _rescaled(objective: Objective, sample: Rows, margins: Doubles) -> Objective:
    """Scale the weights so that the residuals are as noisy as the loss takes them to be.

    Without this, weights of 100 would count as 100 times the evidence, and penalties would vanish.
    """
    if objective.clicks and (sample.weight == 1).all():
        return objective
    residual, curvature = objective.loss.slopes(objective.targets(sample)[0], sample.weight, margins)
    late = slice(sample.size // 2 if np.ptp(margins) else 0, None)
    expected, found = curvature[late].sum(), np.square(residual[late]).sum()
    scale = expected / max(found, 0.01 * np.square(curvature[late]).sum())
    return msgspec.structs.replace(objective, weight_scale=float(scale))


def _binnings(schema: Schema, sample: Rows, numbers: Iterable[int]) -> tuple[Records, dict[int, int]]:
    """The binnings, and for each atom that may be crossed, the column that it comes from."""
    position = {column.name: at for at, column in enumerate(schema.columns)}
    columns = {atom: position[column.name] for atom, column in enumerate(schema.categories)}
    binnings: list[tuple[int, Singles]] = []
    numeric = schema.numbers
    for number in numbers:
        column, values = numeric[number], sample.numbers[:, number]
        ordered = np.sort(values[~np.isnan(values)])
        distinct = np.count_nonzero(ordered[1:] > ordered[:-1]) + 1
        if distinct > 1.5 * _COARSE or not column.category:
            columns[len(schema.categories) + len(binnings)] = position[column.name]
            binnings.append(quantile_binning(number, ordered, _COARSE))
        if distinct > 1.5 * (_FINE if column.category else _COARSE):
            binnings.append(quantile_binning(number, ordered, _FINE))
    return np.array(binnings, BINNING), columns


def _features(schema: Schema, trial: _Trial, recipe: Recipe) -> Records:
    atoms, sizes = trial.atoms, np.bincount(trial.coded.fields)
    features = [(NUMBER, number) for number in range(len(schema.numbers))]
    if "margin" not in recipe.without:
        features.append((MARGIN, 0))
    categories = dict(enumerate(schema.categories, 1))
    if "history" not in recipe.without:
        wide = [
            f for f in range(len(atoms)) if sizes[f] > _FEW_VALUES and (f in categories or len(atoms[f]) > 1)
        ]
        wide = sorted(sorted(wide, key=lambda field: -trial.strength[field])[:_MOST_HISTORIES])
        features += [(kind, field) for kind in (RATE, SHARE) for field in wide]
    for field, column in categories.items():
        if not column.number and (recipe.classic or sizes[field] <= _NATIVE_VALUES):
            features.append((CODE, field))
    return np.array(features, FEATURE)

"""The stage that settles, on samples, how the log is cut into blocks and what is learned from them."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.factors.priors import Fitting
from gbdtlr.features.plan import (
    FACTORS,
    FEATURE,
    NUMBER,
    Plan,
)
from gbdtlr.model.parts import Objective, Profile
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.executor import Task
from gbdtlr.runtime.losses import Loss
from gbdtlr.training.arranging import Arranged
from gbdtlr.training.factor_choice import Contest, choose_factors, contests
from gbdtlr.training.order import Run
from gbdtlr.training.planner import Planner
from gbdtlr.training.profile import make_profile
from gbdtlr.training.recipe import Recipe, choose_recipe, sample_rows

_HELD_SHARE, _HELD_ROWS, _LEAST_HELD_ROWS = 0.15, 300_000, 8  # of the end of the order, to be measured
_TYPICAL_ROWS = 10_000
_LEAST_FACTOR_BLOCKS = 8  # with fewer, a few large groups fill the log, and there are no folds


@dataclass(frozen=True, kw_only=True)
class Planned(Arranged):
    recipe: Recipe
    objective: Objective
    plan: Plan
    gains: list[float]  # of the crosses
    fitting: Fitting | None  # of the factors, if there are any
    profile: Profile
    typical: Task[Rows]  # a few, drawn evenly
    edges: Ints  # the places that cut the log into blocks
    held_from: int  # the first of the blocks that are held back


class _Chosen(NamedTuple):
    objective: Objective
    plan: Plan
    gains: list[float]
    profile: Profile
    contests: list[Contest]


def choose_plan(run: Arranged) -> Planned:
    ordered, executor = run.ordered, run.executor
    run.progress("Choosing crosses", 0, None)
    recipe, sample = choose_recipe(run.options, ordered), ordered.sample(sample_rows(ordered))
    edges, held = ordered.edges(sample), min(_HELD_SHARE * ordered.rows, _HELD_ROWS)
    blocks = len(edges) - 1
    held_from = blocks - (max(round(held / ordered.rows * blocks), 1) if held >= _LEAST_HELD_ROWS else 0)
    if held_from < _LEAST_FACTOR_BLOCKS:
        recipe = replace(recipe, sweeps=0)
    stop = int(edges[held_from])
    objective, plan, gains, profile, tried = executor.fetch(_choose, sample, run, recipe, stop)
    paired, width = choose_factors(run, tried, stop, plan, objective)
    fitting = Fitting(width, recipe.sweeps, objective.base, objective.clicks, run.options.seed)
    return Planned(
        **vars(run),
        recipe=replace(recipe, directions=_directions(plan, objective)),
        objective=objective,
        fitting=fitting if paired else None,
        plan=_with_factors(plan, paired),
        gains=gains,
        profile=profile,
        typical=executor.now(_typical, sample, ordered.schema, run.roles.schema, stop),
        edges=edges,
        held_from=held_from,
    )


def _choose(sample: Run, run: Arranged, recipe: Recipe, stop: int) -> _Chosen:
    """The rows from the place `stop` on are held back."""
    schema = run.roles.schema
    rows = sample.rows.narrowed(run.ordered.schema, schema)
    earlier = rows.take(slice(np.searchsorted(sample.places, stop)))
    planner = Planner(run, recipe, _objective(run, rows), earlier)
    plan, gains = planner.choose()
    tried = contests(run.ordered, schema, earlier) if recipe.sweeps else []
    return _Chosen(planner.objective, plan, gains, make_profile(schema, plan, rows), tried)


def _typical(sample: Run, read: Schema, used: Schema, stop: int) -> Rows:
    earlier = np.searchsorted(sample.places, stop)
    return sample.rows.take(np.arange(0, earlier, earlier // _TYPICAL_ROWS + 1)).narrowed(read, used)


def _with_factors(plan: Plan, paired: list[int]) -> Plan:
    """Until they are blended, the margin is the linear layer's."""
    pairs = len(paired) // 2
    features = np.append(plan.features, np.array([(FACTORS, pair) for pair in range(pairs)], FEATURE))
    return replace(plan, features=features, paired=np.array(paired, np.int64), blend=np.eye(1 + pairs)[0])


def _directions(plan: Plan, objective: Objective) -> dict[int, int]:
    features = plan.features.tolist()
    return {
        features.index((NUMBER, term.number)): term.direction for term in objective.terms if term.direction
    }


def _objective(run: Arranged, sample: Rows) -> Objective:
    schema, average = run.roles.schema, run.ordered.average
    if schema.task == "regression":
        spread = float(np.sqrt(np.average(np.square(sample.label - average), weights=sample.weight)))
        return Objective(Loss.SQUARED, average, spread if run.ordered.varied and spread else 1.0)
    return Objective(
        Loss.LOG, min(max(average, 1e-12), 1 - 1e-12), negatives_kept=float(run.options.negatives_kept)
    )

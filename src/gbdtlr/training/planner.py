"""Choosing, on a sample, the fields of the linear layer, their penalties and the trees' features."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec
import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.features.crosses import Cross, CrossSearch
from gbdtlr.features.plan import (
    BINNING,
    CODE,
    FEATURE,
    MARGIN,
    NUMBER,
    RATE,
    SHARE,
    Encoded,
    Plan,
    make_fields,
    quantile_binning,
)
from gbdtlr.features.terms import Term
from gbdtlr.linear.batch import Problem, solve
from gbdtlr.linear.design import Design
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Records, Singles
from gbdtlr.training.arranging import Arranged
from gbdtlr.training.bag_tuning import DIRECTION, better_powers, choose_scalings, dense_bags, tempered
from gbdtlr.training.prequential import DRIFT, prequential, trial_edges
from gbdtlr.training.recipe import Recipe
from gbdtlr.training.terms import fitted_term, loose_priors, term_binning

_COARSE, _FINE = 8, 32  # bins: the first are crossed, and the two together smooth a number's effect
_MANY_BINNINGS = 80
_TELLING = 8.0  # a strength that a number with no effect seldom reaches
_MOST_CROSSED = 48  # sources
_FEW_VALUES = 8  # the trees need no history for a field this small
_NATIVE_VALUES = 32  # the trees split a category this small by its values
_FIRST_PRIOR, _FIRST_BAG_PRIOR, _INTERCEPT_PRIOR = 0.05, 0.3, 0.1
_TERM_TOLERANCE = 1e-7  # a term and the fields share much, and part slowly
_SEARCH_WORK = 80_000_000  # pairs times rows


@dataclass(frozen=True)
class _Trial:
    """The linear layer on the sample, with some set of fields."""

    plan: Plan
    encoded: Encoded
    means: Doubles  # [keys]
    strength: np.ndarray  # [fields]: about the chi-square of each one's shrunken weights


class Planner:
    """Works on a sample, in order, of the rows that are not held back."""

    def __init__(self, run: Arranged, recipe: Recipe, objective: Objective, sample: Rows) -> None:
        self._schema, self._rows, self._threads = run.roles.schema, run.ordered.rows, run.executor.threads
        self._recipe, self.sample, self.objective = recipe, sample, objective
        self._scalings = choose_scalings(self._schema, sample.bags, [DIRECTION] * sample.bags.per_row)
        named = run.roles.directions | ({self._schema.position: 0} if self._schema.position else {})
        # By number: the direction of each that is a term.
        self._terms = {at: named[c.name] for at, c in enumerate(self._schema.numbers) if c.name in named}

    def choose(self) -> tuple[Plan, list[float]]:
        if self._recipe.rescale_weights:
            self._rescale(np.full(self.sample.size, self.objective.base))
        free = (number for number in range(len(self._schema.numbers)) if number not in self._terms)
        binnings, columns = _binnings(self._schema, self.sample, free)
        if self._terms:
            self._fit_terms(binnings)
        trial = self._fit(binnings, [])
        if len(binnings) > _MANY_BINNINGS:
            strength = trial.strength[trial.plan.own_fields(len(self._schema.categories) + len(binnings))]
            binnings, columns = _binnings(
                self._schema, self.sample, _telling(binnings, strength[-len(binnings) :])
            )
            trial = self._fit(binnings, [])
        if (
            powers := better_powers(self._schema, self.sample, trial.plan, trial.encoded, self.objective)
        ) is not None:
            self._scalings = choose_scalings(self._schema, self.sample.bags, powers)
            trial = self._fit(binnings, [], trial.plan.priors)
        crosses = self._search(trial, columns) if self._recipe.crosses else []
        if self._recipe.crosses:
            trial = self._fit(binnings, crosses, trial.plan.priors)
        plan = (
            trial.plan
            if self._recipe.C
            else tempered(self._schema, self.sample, trial.plan, trial.encoded, self.objective)
        )
        return replace(plan, features=self._features(trial)), [cross.gain for cross in crosses]

    def _fit_terms(self, others: Records) -> None:
        """From here on, the sample's targets are net of them."""
        sample, terms = self.sample, []
        own = np.array([term_binning(number, sample.numbers[:, number]) for number in self._terms], BINNING)
        trial = self._fit(np.concatenate([own, others]), [])
        values, first = trial.plan.source_values(sample), len(self._schema.categories)
        priors, fields = trial.plan.priors, trial.plan.own_fields(values.shape[1])
        priors[fields] = np.maximum(priors[fields], loose_priors(values, values[:, first : first + len(own)]))
        trial = self._fit(trial.plan.binnings, [], priors, exact=True)
        for source, (number, edges) in enumerate(own.tolist(), first):
            direction, edges = self._terms[number], tuple(edges[edges < np.inf].tolist())
            term = Term(number, edges, (), 0.0, direction)
            effects = trial.means[trial.encoded.x.indices[:, fields[source]]]
            terms.append(fitted_term(term, values[:, source], effects, sample.weight, self.objective))
        self.objective = msgspec.structs.replace(
            self.objective, terms=tuple(terms), shares=(1.0, self._recipe.trend)
        )

    def _fit(
        self,
        binnings: Records,
        crosses: list[Cross],
        known: Doubles | None = None,
        *,
        exact: bool = False,
    ) -> _Trial:
        """Learn the fields' priors, starting from those `known` of the fields that are not crosses.

        An `exact` fit keeps the priors, and converges on the weights.
        """
        recipe, sample, objective = self._recipe, self.sample, self.objective
        singles = len(self._schema.categories) + len(binnings)
        sources = [(), *((source,) for source in range(singles + sample.bags.per_row))]
        first = (
            [
                _INTERCEPT_PRIOR,
                *[recipe.C or _FIRST_PRIOR] * singles,
                *[recipe.C or _FIRST_BAG_PRIOR] * sample.bags.per_row,
            ]
            if known is None
            else list(known)
        )
        sources[1 + singles : 1 + singles] = [cross.sources for cross in crosses]  # bags stay last
        first[1 + singles : 1 + singles] = [recipe.C or cross.variance for cross in crosses]
        plan = Plan(binnings, make_fields(sources, first), np.empty(0, FEATURE), DRIFT / self._rows)
        plan = replace(plan, scalings=self._scalings[0], centres=self._scalings[1])
        encoded = plan.encode(sample)
        design = Design(np.zeros((sample.size, 0)), encoded.x, len(encoded.keys), self._threads)
        groups, centre = encoded.fields.astype(np.int64), np.zeros(design.width)
        start = objective.base + objective.offsets(sample).sum(axis=1)
        problem = Problem(design, *objective.targets(sample), start, objective.loss, centre, groups)
        rounds = 1 if recipe.C else max(recipe.evidence_rounds, 1)
        rounds, tolerance = (0, _TERM_TOLERANCE) if exact else (rounds, None)
        means, variances, priors, _ = solve(
            problem, np.array(first), evidence_rounds=rounds, tolerance=tolerance
        )
        strength = np.bincount(groups, np.square(means) * (1 / variances - 1 / priors[groups]), len(priors))
        return _Trial(replace(plan, fields=make_fields(sources, priors)), encoded, means, strength)

    def _search(self, trial: _Trial, columns: dict[int, int]) -> list[Cross]:
        recipe, sample, margins = (
            self._recipe,
            self.sample,
            prequential(trial.plan, self.objective, self.sample, trial.encoded)[0],
        )
        if not self.objective.clicks:
            self._rescale(margins)
        strength = trial.strength[trial.plan.own_fields(max(columns, default=-1) + 1)]
        most = min(int(np.sqrt(2 * _SEARCH_WORK / sample.size)), _MOST_CROSSED)
        chosen = sorted(sorted(columns, key=lambda source: -strength[source])[:most])
        values = trial.plan.source_values(sample)[:, chosen]
        targets, loss = self.objective.net_targets(sample), self.objective.loss
        search = CrossSearch(
            values,
            [columns[at] for at in chosen],
            trial_edges(sample),
            *targets,
            margins,
            loss,
            self._threads,
        )
        # A chance cross gets too loose a penalty from the sample, which costs more the longer the log is.
        search.by_clicks(
            recipe.crosses, recipe.least_gain, slack=2.4 if 2 * sample.size > self._rows else 1.0
        )
        if recipe.permute:
            search.by_frequency()
        return [cross._replace(sources=tuple(chosen[at] for at in cross.sources)) for cross in search.found]

    def _rescale(self, margins: Doubles) -> None:
        """Scale the weights so that the residuals are as noisy as the loss takes them to be.

        Without this, weights of 100 would count as 100 times the evidence, and penalties would vanish.
        """
        objective, sample = self.objective, self.sample
        if objective.clicks and (sample.weight == sample.trials).all():
            return
        residual, curvature = objective.loss.slopes(objective.net_targets(sample)[0], sample.weight, margins)
        if objective.clicks:  # the spread of a row's own trials adds to that of its label
            residual = np.hypot(residual, sample.weight * np.sqrt(sample.label * (1 - sample.label)))
        late = slice(sample.size // 2 if np.ptp(margins) else 0, None)
        expected, found = curvature[late].sum(), (np.square(residual) / sample.trials)[late].sum()
        scale = expected / max(found, 0.01 * (np.square(curvature) / sample.trials)[late].sum())
        self.objective = msgspec.structs.replace(objective, weight_scale=float(scale))

    def _features(self, trial: _Trial) -> Records:
        schema, recipe, plan = self._schema, self._recipe, trial.plan
        sizes = np.bincount(trial.encoded.fields, minlength=len(plan.fields))
        own = plan.own_fields(len(schema.categories))
        dense = dense_bags(schema, self.sample)  # whose own history says all that their items' would
        bags = (
            f for at, f in enumerate(plan.bag_fields) if schema.bags[at].bag != "vector" and at not in dense
        )
        wide = [field for field in (*own, *plan.crosses, *bags) if sizes[field] > _FEW_VALUES]
        wide = sorted(sorted(wide, key=lambda field: -trial.strength[field])[: recipe.histories])
        features = [(NUMBER, at) for at, codec in enumerate(schema.numbers) if codec.name != schema.position]
        features += [(MARGIN, 0)] * bool(recipe.start)
        features += [(kind, field) for kind in (RATE, SHARE) for field in wide]
        for codec, field in zip(schema.categories, own, strict=True):
            if not codec.number and (recipe.ordinal or sizes[field] <= _NATIVE_VALUES):
                features.append((CODE, field))
        return np.array(features, FEATURE)


def _telling(binnings: Records, strength: np.ndarray) -> list[int]:
    """The numbers that show an effect. Bins for the rest would add time and noise; the trees still see them."""
    totals = np.bincount(binnings["number"], strength)
    return sorted(
        np.argsort(-totals)[: max(np.count_nonzero(totals > _TELLING), _MANY_BINNINGS // 2)].tolist()
    )


def _binnings(schema: Schema, sample: Rows, numbers: Iterable[int]) -> tuple[Records, dict[int, int]]:
    """The binnings, and for each source that may be crossed, the column that it comes from."""
    position = {codec.name: at for at, codec in enumerate(schema.columns)}
    columns = {source: position[codec.name] for source, codec in enumerate(schema.categories)}
    binnings: list[tuple[int, Singles]] = []
    numeric, categories = schema.numbers, len(columns)
    for number in numbers:
        codec, values = numeric[number], sample.numbers[:, number]
        ordered = np.sort(values[~np.isnan(values)])
        distinct = np.count_nonzero(ordered[1:] > ordered[:-1]) + 1
        if distinct > 1.5 * _COARSE or not codec.category:
            columns[categories + len(binnings)] = position[codec.name]
            binnings.append(quantile_binning(number, ordered, _COARSE))
        if distinct > 1.5 * (_FINE if codec.category else _COARSE):
            binnings.append(quantile_binning(number, ordered, _FINE))
    return np.array(binnings, BINNING), columns

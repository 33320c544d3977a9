"""Choosing which pairs of columns get latent factors, and how many, on rows that the trial did not learn from."""

import itertools
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.factors import table
from gbdtlr.factors.fit import fit_pair
from gbdtlr.factors.priors import Fitting
from gbdtlr.factors.ratings import FITTED_ITEMS, Ratings
from gbdtlr.features.plan import Plan
from gbdtlr.features.store import ROWS
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Keys, count_distinct
from gbdtlr.runtime.hashing import mixed
from gbdtlr.runtime.lanes import LANES
from gbdtlr.runtime.threads import over_ranges
from gbdtlr.training.arranging import Arranged
from gbdtlr.training.blending import fit_blend
from gbdtlr.training.order import Ordered, Run, merge
from gbdtlr.training.prequential import prequential
from gbdtlr.training.recipe import sample_rows

_LEAST_ROWS, _LEAST_VALUES, _LEAST_REPEATS = 5000, 30, 4  # of the log; of a column; and of a typical value
_ENOUGH_REPEATS = 30  # rows, from which a vector can be learned
_ROWS_FOR_THREE = 100_000  # a smaller log tries two columns, since three pairs would be too much of its time
_SURVEYED_ROWS = 50_000
_NOVEL = 0.2  # the share of a column's repeats that bring a new value of another, if it does not fix that one
_TRIAL_ROWS, _TRIAL_SHARE, _DENSE_SHARE = 100_000, 1 / 20, 1 / 6  # at least; of a log; and of a dense one
_MOST_TRIAL_ROWS = (
    400_000,
    2_000_000,
)  # of a sparse pair and of a dense one, so that any log's trials fit in memory
_LEAST_ITEMS, _MOST_LIST_PAIRS = 8, 4  # distinct items of a list; and the pairs with one that are tried
_TRIAL_RATINGS = 200_000  # of such a pair
_DENSE = 50  # rows a value
_TRIAL_SWEEPS, _LEAST_SWEEPS = 20, 8  # shared among the pairs; sparse values need many to show their factors
_CROWDED = 0.16  # values a row; past this, sweeps cost more than the log's time can bear
_LEARNED = 0.85  # of a trial's rows; the rest judge it
_SIGMAS = 2.0
# Of the loss. The trees would find a smaller gain by themselves, and in a large log factors cost more time.
_LEAST_GAIN, _LEAST_LARGE_GAIN = 0.0015, 0.01


class Choice(NamedTuple):
    columns: list[int]  # as in `Plan.paired`
    width: int = LANES


class _Candidate(NamedTuple):
    column: int
    repeats: float  # the rows of a typical row's value


class Contest(NamedTuple):
    """A pair that is to be tried."""

    columns: list[int]  # as in `Plan.paired`
    shares: list[
        tuple[int, float]
    ]  # some categories, as they were read, and the share of each one's values to take


def contests(ordered: Ordered, schema: Schema, sample: Rows) -> list[Contest]:
    candidates, found = _candidates(schema, sample, ordered.rows), []
    read = [codec.name for codec in ordered.schema.categories]
    places = [read.index(codec.name) for codec in schema.categories]
    wanted = min(_TRIAL_ROWS, sample_rows(ordered))  # fewer, if they are very wide
    for pair in itertools.combinations(candidates, 2):
        shares = [(places[one.column], share) for one, share in _shares(pair, ordered.rows, wanted)]
        found.append(Contest([one.column for one in pair], shares))
    for one, items in list(itertools.product(candidates[:2], _lists(schema, sample)))[:_MOST_LIST_PAIRS]:
        share = min(_TRIAL_RATINGS / (items.repeats * ordered.rows), 1)
        found.append(Contest([one.column, items.column], [(places[one.column], share)]))
    return found


def choose_factors(
    run: Arranged, tried: list[Contest], stop: int, plan: Plan, objective: Objective
) -> Choice:
    """All that is learned from lies before the place `stop`."""
    if not tried:
        return Choice([])
    drawn = run.ordered.gather(_merged, _draw, tried, stop)
    return run.executor.fetch(_judge, drawn, run, tried, plan, objective)


def _judge(drawn: list[Run], run: Arranged, tried: list[Contest], plan: Plan, objective: Objective) -> Choice:
    ordered = run.ordered
    sweeps = max(_TRIAL_SWEEPS // len(tried) * (ordered.rows > 2 * _LEAST_ROWS), _LEAST_SWEEPS)
    least = _LEAST_GAIN if ordered.rows <= 2 * _TRIAL_ROWS else _LEAST_LARGE_GAIN
    fitting, trials = Fitting(LANES, sweeps, objective.base, objective.clicks, run.options.seed), {}

    def work(at: int, _: int) -> None:
        if (rows := drawn[at].rows.narrowed(ordered.schema, run.roles.schema)).size >= _LEAST_ROWS // 2:
            linear = prequential(plan, objective, rows)[0]
            trial = _Trial(rows, tried[at].columns, objective, linear, run.executor.threads)
            trials[at] = trial.gain(fitting), tried[at].columns, trial

    over_ranges(work, len(tried), 1, run.executor.threads)
    found = [trials[at] for at in sorted(trials)]
    found.sort(key=lambda result: -result[0])
    if not found or found[0][0] < least:
        return Choice([])
    best, _, trial = found[0]
    # A trial on part of the log understates what more factors can do.
    wide = trial.rows < 0.5 * ordered.rows or trial.gain(fitting._replace(width=2 * LANES)) > best
    kept = (columns for gain, columns, _ in found if gain >= max(least, best / 2))
    return Choice(list(itertools.chain(*kept)), LANES * (1 + wide))


def _candidates(schema: Schema, sample: Rows, rows: int) -> list[_Candidate]:
    """The columns with the most values that recur, less those that another fixes, as a film does its title."""
    if rows < _LEAST_ROWS:
        return []
    keys, ranked = sample.keys[:: sample.size // _SURVEYED_ROWS + 1], []
    for column, codec in enumerate(schema.categories):
        counts = np.unique(keys[:, column], return_counts=True)[1]
        others = np.repeat(counts - 1, counts)
        repeats = 1 + others.clip(0, np.median(others) + 1).mean() * rows / len(keys)
        if repeats >= _LEAST_REPEATS and len(counts) >= _LEAST_VALUES and not codec.time_format:
            worth = min(repeats / _ENOUGH_REPEATS, 1) ** 2 / repeats
            ranked.append((-worth, _Candidate(column, float(repeats))))
    chosen: list[_Candidate] = []
    for _, one in sorted(ranked):
        if len(chosen) == (3 if rows >= _ROWS_FOR_THREE else 2):
            break
        if not any(_fixes(keys[:, wider.column], keys[:, one.column]) for wider in chosen):
            chosen.append(one)
    return chosen


def _lists(schema: Schema, sample: Rows) -> list[_Candidate]:
    """Those with several items to a row, of which many recur. `repeats` is the items in a row."""
    found = []
    for at, codec in enumerate(schema.bags):
        if codec.bag == "list":
            items = sample.bags.only([at]).items
            counts = np.unique(items, return_counts=True)[1]
            if len(counts) >= _LEAST_ITEMS and np.median(np.repeat(counts, counts)) >= _LEAST_REPEATS:
                found.append(
                    _Candidate(
                        len(schema.categories) + at, float(np.clip(len(items) / sample.size, 1, FITTED_ITEMS))
                    )
                )
    return found


def _fixes(first: Keys, second: Keys) -> bool:
    values, pairs = count_distinct(first), count_distinct(mixed(first.copy()) ^ second)
    return pairs - values < _NOVEL * (len(first) - values)


def _shares(pair: tuple[_Candidate, ...], rows: int, wanted: int) -> list[tuple[_Candidate, float]]:
    """The share of each column's values that a trial takes. Rows drawn at random would leave each too few."""
    first, second = pair
    dense = min(first.repeats, second.repeats) > _DENSE
    needed = min((2 * _DENSE) ** 2 / (first.repeats * second.repeats), _DENSE_SHARE) * dense
    share = min(max(wanted / rows, _TRIAL_SHARE, needed), _MOST_TRIAL_ROWS[dense] / rows, 1)
    own = float(np.clip(np.sqrt(share * first.repeats / second.repeats), share, 1))
    return [(first, own), (second, share / own)]


def _draw(run: Run, tried: list[Contest], stop: int) -> list[Run]:
    def taken(column: int, share: float) -> np.ndarray:
        return mixed(run.rows.keys[:, column] + np.uint64(column + 1)) >> np.uint64(32) < share * 2**32

    return [
        run.take(np.flatnonzero(np.all([run.places < stop, *(taken(*side) for side in sides)], axis=0)))
        for _, sides in tried
    ]


def _merged(*drawn: list[Run]) -> list[Run]:
    return [merge(*parts) for parts in zip(*drawn, strict=True)]


class _Trial:
    def __init__(
        self, rows: Rows, columns: list[int], objective: Objective, linear: Doubles, threads: int
    ) -> None:
        self.rows, split = rows.size, int(_LEARNED * rows.size)
        parts = rows.take(slice(split)), rows.take(slice(split, None))
        learned, self._judges = (Ratings.of(part, columns, 0, *objective.net_targets(part)) for part in parts)
        self._learned, self._targets = Ratings.for_fitting([learned]), objective.net_targets(parts[1])
        self._linear = linear[split:, None] - objective.base
        self._objective, self._threads = objective, threads

    def gain(self, fitting: Fitting) -> float:
        """The share of the linear layer's loss that factors save, or 0 if that may be chance."""
        if len(self._learned.keys) < _LEAST_ROWS // 4:  # a list that is nearly always empty
            return 0.0
        if count_distinct(self._learned.keys.ravel()) > _CROWDED * len(self._learned.keys):
            fitting = fitting._replace(sweeps=_LEAST_SWEEPS)
        store = table.stored(fit_pair(self._learned, fitting, self._threads))
        judges, (label, weight), positions = self._judges, self._targets, table.locate(store, self._judges)
        margins = table.margins(store.entries["vectors"], judges, positions, fitting.base, fitting.clicks)
        # The trees see how common each value is, so the factors get no credit for that.
        counts = np.log1p(store.entries["counts"][positions, ROWS])
        known = np.column_stack(
            [self._linear, *map(judges.by_row, (counts - counts.sum(axis=0) / max(len(counts), 1)).T)]
        )
        inputs = known, np.column_stack([known, margins])
        without, within = (fit_blend(part, label, weight, self._objective).losses for part in inputs)
        saved = without - within
        significant = saved.sum() > _SIGMAS * saved.std() * len(saved) ** 0.5
        return float(saved.sum() / without.sum()) if significant else 0.0

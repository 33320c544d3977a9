"""Making the units of a log independent, in training and in updates alike.

A row's features come from other rows' labels, which is only honest if those say nothing special about
it. So copies become one weighted row, counts are dealt out as rows, and a group's rows stay together.
"""

import functools
from dataclasses import replace
from typing import NamedTuple

import msgspec
import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.model.measuring import total
from gbdtlr.model.sketch import Sketch
from gbdtlr.runtime.arrays import Doubles, Ints
from gbdtlr.runtime.errors import quoted
from gbdtlr.training.dealing import Dealer, choose_splits
from gbdtlr.training.order import TIES, Ordered, Run, shared_ties
from gbdtlr.training.repeats import Repeats, Sets, by_label, diagnose

_SURVEYED_ROWS = 200_000  # in whole cells
OVERRULE = " To take each row as one independent observation, pass `--independent`."


class Mended(NamedTuple):
    ordered: Ordered
    sketch: Sketch  # of the rows as they were read
    counted: bool  # whether the weights were taken for counts
    notes: list[str]


class _Surveyed(NamedTuple):
    sketch: Sketch
    sets: Sets  # of a share of the cells


class _Weights(NamedTuple):
    """Of the rows of one label."""

    rows: int
    rest: float  # the sum of the lighter ones
    heaviest: Doubles  # rising


def mend(ordered: Ordered, schema: Schema, seed: int) -> Mended:
    """`schema` has the columns that the model uses."""
    share, clicks = min(_SURVEYED_ROWS / ordered.rows, 1), schema.task == "classification"
    surveyed = ordered.gather(_joined, _survey, ordered.schema, schema, share)
    sketch, repeats = ordered.executor.fetch(_diagnose, surveyed, schema)
    dealer, rows, notes = Dealer(ordered.schema, schema, repeats, seed), ordered.rows, []
    if schema.trials or repeats.counted:
        if repeats.counted and not schema.counted:
            counted = msgspec.structs.replace(schema, counted=True)
            sketch = ordered.gather(_joined, _survey, ordered.schema, counted, 0).result().sketch
            notes.append(f"The weights in {quoted(schema.weight)} were taken for counts of rows.{OVERRULE}")
        ordered = _dealt(ordered, dealer, *ordered.executor.fetch(_splits, surveyed, repeats, share))
    elif repeats.copied:
        ordered = ordered.remade(dealer.by_cell)
        ordered = ordered.remade(dealer.collapse, ordered.edges(ordered.sample()))
        ordered = replace(ordered, grouped=any(repeats.largest))
        if copies := rows - ordered.rows:
            notes.append(
                f"{copies:,} rows are copies of others, and were taken as weight on those.{OVERRULE}"
            )
    if schema.weight and (caps := _weight_caps(ordered, clicks)):
        ordered = ordered.remade(functools.partial(_capped, caps))
        notes.append(
            f"A few weights in {quoted(schema.weight)} would outweigh the rest of the log, and were lowered to"
            f" {min(caps):.4g}. If they count rows, pass the count as `--trials`."
        )
    return Mended(ordered, sketch, repeats.counted, notes)


def _diagnose(surveyed: _Surveyed, schema: Schema) -> tuple[Sketch, Repeats]:
    if not len(surveyed.sets.rows) or schema.trials or schema.independent:
        return surveyed.sketch, Repeats()
    clicks = schema.task == "classification"
    return surveyed.sketch, diagnose(surveyed.sets, clicks, len(schema.columns), schema.counted)


def _splits(surveyed: _Surveyed, repeats: Repeats, share: float) -> tuple[int, float]:
    sets = surveyed.sets
    return choose_splits(
        sets.weight / by_label(sets.label, repeats.units) if repeats.counted else sets.rows, share
    )


def _dealt(ordered: Ordered, dealer: Dealer, splits: int, rows: float) -> Ordered:
    weighted = dealer.repeats.counted
    dealer, growth = replace(dealer, splits=splits), max(rows / ordered.rows, 1)
    ordered = ordered.remade(dealer.by_cell) if weighted else ordered
    change = dealer.deal_weights if weighted else dealer.deal_trials
    return ordered.remade(change, ordered.edges(ordered.sample(), growth))


def keep_together(ordered: Ordered, group: str, seed: int) -> Ordered:
    column = [codec.name for codec in ordered.schema.categories].index(group)
    return replace(ordered.remade(functools.partial(_by_group, column, seed)), grouped=True)


def _survey(run: Run, read: Schema, used: Schema, share: float) -> _Surveyed:
    sets = Sets.of(rows := run.rows.narrowed(read, used))
    return _Surveyed(
        Sketch.of(rows, used), sets.take(sets.cells >> np.uint64(32) < share * 2**32).merged()[0]
    )


def _joined(*parts: _Surveyed) -> _Surveyed:
    sketches, sets = zip(*parts, strict=True)
    return _Surveyed(total(sketches), Sets._make(map(np.concatenate, zip(*sets, strict=True))).merged()[0])


def _by_group(column: int, seed: int, run: Run, _: int) -> tuple[Rows, Ints]:
    keys = run.rows.keys[:, column].copy()
    return run.rows, np.where(keys == MISSING_KEY, run.places % TIES, shared_ties(keys, seed))


def _weight_caps(ordered: Ordered, clicks: bool) -> tuple[float, float] | None:
    """For each label, the weight that no row should pass; or None if none does.

    It is the square root of the number of rows times their mean weight, after capping.
    """
    caps, count = [], int(ordered.rows**0.5) + 1
    for rows, rest, weights in ordered.gather(
        functools.partial(_pooled, count), _strata, clicks, count
    ).result():
        factor = max(rows**0.5, 10) / max(rows, 1)
        # What the total would be if each of these in turn were the cap.
        totals = rest + np.cumsum(weights) + weights * np.arange(len(weights))[::-1]
        over = np.count_nonzero(weights > factor * totals)
        caps.append(factor * (rest + weights[:-over].sum()) / (1 - factor * over) if over else np.inf)
    return (caps[0], caps[-1]) if min(caps) < np.inf else None


def _strata(run: Run, clicks: bool, count: int) -> list[_Weights]:
    rows = run.rows
    strata = [rows.label == 0, rows.label > 0] if clicks else [np.ones(rows.size, bool)]
    return _pooled(count, [_Weights(own.sum(), 0, (rows.weight / rows.trials)[own]) for own in strata])


def _pooled(count: int, *parts: list[_Weights]) -> list[_Weights]:
    """For each label, with that many of the heaviest."""
    pooled = []
    for rows, rest, heaviest in (zip(*stratum, strict=True) for stratum in zip(*parts, strict=True)):
        weights = np.sort(np.concatenate(heaviest))
        pooled.append(_Weights(sum(rows), sum(rest) + weights[:-count].sum(), weights[-count:].copy()))
    return pooled


def _capped(caps: tuple[float, float], run: Run, _: int) -> tuple[Rows, Ints]:
    weight = np.minimum(run.rows.weight, run.rows.trials * by_label(run.rows.label, caps))
    return run.rows._replace(weight=weight), run.places % TIES

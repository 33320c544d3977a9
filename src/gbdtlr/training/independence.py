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


def mend(ordered: Ordered, schema: Schema, seed: int) -> Mended:
    """`schema` has the columns that the model uses."""
    share, clicks = min(_SURVEYED_ROWS / ordered.rows, 1), schema.task == "classification"
    sketches, parts = zip(*ordered.each(_survey, ordered.schema, schema, share), strict=True)
    sets, repeats = Sets._make(map(np.concatenate, zip(*parts, strict=True))).merged()[0], Repeats()
    if len(sets.rows) and not (schema.trials or schema.independent):
        repeats = diagnose(sets, clicks, len(schema.columns), schema.counted)
    dealer, rows, notes = Dealer(ordered.schema, schema, repeats, seed), ordered.rows, []
    if schema.trials or repeats.counted:
        if repeats.counted and not schema.counted:
            counted = msgspec.structs.replace(schema, counted=True)
            sketches = tuple(sketch for sketch, _ in ordered.each(_survey, ordered.schema, counted, 0))
            notes.append(f"The weights in {quoted(schema.weight)} were taken for counts of rows.{OVERRULE}")
        ordered = _dealt(ordered, dealer, sets, share)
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
    return Mended(ordered, total(sketches), repeats.counted, notes)


def _dealt(ordered: Ordered, dealer: Dealer, sets: Sets, share: float) -> Ordered:
    """`sets` are that share of the log's."""
    weighted = dealer.repeats.counted
    counts = sets.weight / by_label(sets.label, dealer.repeats.units) if weighted else sets.rows
    splits, rows = choose_splits(counts, share)
    dealer, growth = replace(dealer, splits=splits), max(rows / ordered.rows, 1)
    ordered = ordered.remade(dealer.by_cell) if weighted else ordered
    change = dealer.deal_weights if weighted else dealer.deal_trials
    return ordered.remade(change, ordered.edges(ordered.sample(), growth))


def keep_together(ordered: Ordered, group: str, seed: int) -> Ordered:
    column = [codec.name for codec in ordered.schema.categories].index(group)
    return replace(ordered.remade(functools.partial(_by_group, column, seed)), grouped=True)


def _survey(run: Run, read: Schema, used: Schema, share: float) -> tuple[Sketch, Sets]:
    sets = Sets.of(rows := run.rows.narrowed(read, used))
    return Sketch.of(rows, used), sets.take(sets.cells >> np.uint64(32) < share * 2**32).merged()[0]


def _by_group(column: int, seed: int, run: Run, _: int) -> tuple[Rows, Ints]:
    keys = run.rows.keys[:, column].copy()
    return run.rows, np.where(keys == MISSING_KEY, run.places % TIES, shared_ties(keys, seed))


def _weight_caps(ordered: Ordered, clicks: bool) -> tuple[float, float] | None:
    """For each label, the weight that no row should pass; or None if none does.

    It is the square root of the number of rows times their mean weight, after capping.
    """
    caps, parts = [], list(ordered.each(_heaviest, clicks, int(ordered.rows**0.5) + 1))
    for rows, rest, heaviest in (zip(*stratum, strict=True) for stratum in zip(*parts, strict=True)):
        weights, factor = np.sort(np.concatenate(heaviest)), max(sum(rows) ** 0.5, 10) / max(sum(rows), 1)
        # What the total would be if each of these in turn were the cap.
        totals = sum(rest) + np.cumsum(weights) + weights * np.arange(len(weights))[::-1]
        over = np.count_nonzero(weights > factor * totals)
        caps.append(factor * (sum(rest) + weights[:-over].sum()) / (1 - factor * over) if over else np.inf)
    return (caps[0], caps[-1]) if min(caps) < np.inf else None


def _heaviest(run: Run, clicks: bool, count: int) -> list[tuple[int, float, Doubles]]:
    """For each label: its rows, the sum of the lighter ones' weights, and the heaviest weights."""
    rows = run.rows
    strata = [rows.label == 0, rows.label > 0] if clicks else [np.ones(rows.size, bool)]
    weights = [np.sort((rows.weight / rows.trials)[stratum]) for stratum in strata]
    return [(len(part), part[:-count].sum(), part[-count:].copy()) for part in weights]


def _capped(caps: tuple[float, float], run: Run, _: int) -> tuple[Rows, Ints]:
    weight = np.minimum(run.rows.weight, run.rows.trials * by_label(run.rows.label, caps))
    return run.rows._replace(weight=weight), run.places % TIES

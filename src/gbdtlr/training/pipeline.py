"""Training: read -> order -> plan -> history -> trees -> leaves -> regression -> model."""

from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Reading, Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.evaluation.metrics import Evaluation
from gbdtlr.linear.batch import Convergence
from gbdtlr.logs.log import Log
from gbdtlr.model.measuring import restored, tally, total
from gbdtlr.model.model import Fitted
from gbdtlr.model.parts import Curve, Head, Layout, Objective, Scored, Summary
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor
from gbdtlr.runtime.losses import Loss
from gbdtlr.training.columns import first_roles, infer_roles, screen
from gbdtlr.training.forests import Drawn, assign_folds, draw, grow_forests, survey
from gbdtlr.training.head import batch_rows, fit_head
from gbdtlr.training.head_pass import HeadPass, Lesson
from gbdtlr.training.history import HistoryPass, Narrowing, Stored
from gbdtlr.training.ingest import Ordered, ingest
from gbdtlr.training.options import Options, Progress, Recipe, silent
from gbdtlr.training.plan import plan
from gbdtlr.training.revisit import revisit
from gbdtlr.trees.forest import Forest

_HELD_SHARE = 0.15
_HELD_ROWS = 300_000
_LEAST_HELD_ROWS = 8


class Trained(NamedTuple):
    model: Fitted
    held_out: list[Scored]  # the rows behind `summary.validation`


class _Stacked(NamedTuple):
    head: Head
    convergence: Convergence
    curve: Curve
    held_out: list[Scored]


def train(log: Log, options: Options, executor: Executor, progress: Progress = silent) -> Trained:
    shares = log.shares()
    read = executor.fetch(infer_roles, shares, *first_roles(log, options), options)
    reading = Reading.of(log, read.schema, labelled=True, optional=[read.schema.time, read.schema.weight])
    ordered = ingest(shares, reading, options.seed, executor, progress, ordinal=options.preset == "classic")

    progress("Choosing crosses", 0, None)
    recipe = Recipe.of(options, ordered.rows, len(read.schema.columns), ordered.average)
    sample = ordered.sample(executor, recipe.plan_rows)
    objective = _objective(read.schema, ordered, sample.rows, options)
    roles = screen(read, sample.rows, sample.rows.size == ordered.rows, ordered.span)
    narrowing = Narrowing.between(read.schema, roles.schema)
    edges = ordered.edges(sample)
    blocks = len(edges) - 1
    held = min(_HELD_SHARE * ordered.rows, _HELD_ROWS)
    held_from = blocks - (max(round(held / ordered.rows * blocks), 1) if held >= _LEAST_HELD_ROWS else 0)
    earlier = narrowing(sample.rows.take(np.flatnonzero(sample.places < edges[held_from])))
    layout, objective, gains = plan(roles.schema, objective, earlier, ordered.rows, recipe, executor.threads)
    del sample, earlier

    history_pass, stored = HistoryPass(layout, objective, executor), []
    for field, column in enumerate(roles.schema.categories, 1):
        if column.name in ordered.alphabets:
            history_pass.enrol(field, ordered.alphabets[column.name])
    for block in history_pass.run(ordered.blocks(executor, edges), narrowing, held_from, keep=True):
        stored.append(block)
        progress("Learning history", len(stored), blocks)
    history, sketch = history_pass.history(), history_pass.sketch
    del history_pass
    folds = lessons = None
    if recipe.revisit:
        stored, folds, lessons = revisit(stored, history.entries, layout, objective, recipe, executor)
    drawn = draw(stored, layout, objective, recipe.tree_rows, executor)

    def stack(held_from: int) -> _Stacked:
        own = assign_folds(drawn, recipe.forests, held_from) if folds is None else folds
        forests = grow_forests(
            drawn, lessons, own, held_from, layout, objective, recipe, executor.threads, progress
        )
        return _stack(stored, drawn, forests, own, held_from, layout, objective, recipe, executor, progress)

    stacked = final = stack(held_from)
    if recipe.forests == 1 and held_from < blocks:  # a lone forest has yet to see the held rows
        final = stack(blocks)

    held_out = [
        part._replace(rows=restored(part.rows, objective.negatives_kept)) for part in stacked.held_out
    ]
    summary = Summary(
        rows=ordered.rows,
        preset=options.preset,
        dropped=roles.dropped,
        notes=roles.notes,
        names={c.name: ordered.names[c.name] for c in roles.schema.categories if c.name in ordered.names},
        gains=gains,
        curve=stacked.curve,
        convergence=final.convergence,
        unseen=np.mean([part.unseen / part.rows.size for part in held_out], axis=0).tolist()
        if held_out
        else [],
        validation=_validation(held_out, objective, roles.schema) if held_out else None,
    )
    return Trained(Fitted(roles.schema, objective, layout, history, final.head, sketch, summary), held_out)


def _stack(
    stored: list[Stored],
    drawn: Drawn,
    forests: list[Forest],
    folds: Ints,
    held_from: int,
    layout: Layout,
    objective: Objective,
    recipe: Recipe,
    executor: Executor,
    progress: Progress,
) -> _Stacked:
    """Fit the head. Blocks from `held_from` on are scored before they are learned from."""
    support, curve = survey(forests, drawn, folds, objective, recipe.start)
    owner, in_batch = folds.clip(0), batch_rows(drawn, forests, held_from, recipe)
    batch = drawn.take(in_batch)
    progress("Fitting the regression", 0, len(stored))
    head, convergence = fit_head(
        forests, batch, owner[batch.block], support, objective, recipe, executor.threads
    )
    lessons = [
        Lesson(block, int(owner[at]), skipped, range(owner[at], owner[at] + 1) if at >= held_from else None)
        for at, (block, rows) in enumerate(stored)
        if len(skipped := batch.row[batch.block == at]) < rows
    ]
    head_pass, held_out = HeadPass(head, layout, objective, executor), []
    for done, scored in enumerate(head_pass.run(lessons), 1):
        held_out += [scored] if scored else []
        progress("Fitting the regression", done, len(lessons))
    return _Stacked(head_pass.head(), convergence, curve, held_out)


def _objective(schema: Schema, ordered: Ordered, sample: Rows, options: Options) -> Objective:
    if schema.task == "regression":
        spread = float(np.sqrt(np.average(np.square(sample.label - ordered.average), weights=sample.weight)))
        return Objective(Loss.SQUARED, ordered.average, spread if ordered.varied and spread else 1.0)
    if not ordered.varied:
        found = "every row is a click" if ordered.average else "no row is a click"
        hint = (
            f" Is {quoted(options.positive)} the right --positive?"
            if schema.positive and not ordered.average
            else ""
        )
        raise GbdtlrError(f"Column {quoted(schema.label)} has one class: {found}. Training needs both.{hint}")
    return Objective(
        Loss.LOG, min(max(ordered.average, 1e-12), 1 - 1e-12), negatives_kept=float(options.negatives_kept)
    )


def _validation(held_out: list[Scored], objective: Objective, schema: Schema) -> Evaluation:
    which = "the latest rows" if schema.time else "rows drawn at random"
    method = f"{which}, each scored by history, trees and weights that had not seen it"
    return total(tally(objective.yardstick(), part) for part in held_out).evaluation(method)

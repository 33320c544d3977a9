"""Training: read -> arrange -> plan -> history and factors -> blend -> forests -> head -> live stage -> model."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import Scored, Summary
from gbdtlr.runtime.arrays import Keys
from gbdtlr.training.arranging import arrange
from gbdtlr.training.forests import blend_factors, grow_forests, weigh_position
from gbdtlr.training.head import Stacked, fit_head
from gbdtlr.training.history import learn_history
from gbdtlr.training.job import Job
from gbdtlr.training.live_hint import live_note
from gbdtlr.training.live_stage import fit_live_stage
from gbdtlr.training.names import used_names
from gbdtlr.training.permutations import learn_permuted
from gbdtlr.training.planning import choose_plan
from gbdtlr.training.roles import read
from gbdtlr.training.stand_ins import with_stand_ins
from gbdtlr.training.terms import with_average_position
from gbdtlr.training.validation import held_groups, validate


class Trained(NamedTuple):
    model: Fitted
    held_out: list[Scored]  # the rows behind `summary.validation`
    groups: list[Keys]  # of those rows, if they have any


def train(job: Job) -> Trained:
    planned = choose_plan(arrange(read(job)))
    groups = held_groups(planned)
    learned = blend_factors(learn_permuted(planned) if planned.recipe.permute else learn_history(planned))
    learned = weigh_position(learned)
    stacked = fit_head(grow_forests(learned))
    if planned.recipe.forests == 1 and stacked.held_out:  # a lone forest has yet to see the held rows
        final = fit_head(grow_forests(replace(learned, held_from=len(learned.blocks))))
        stacked = replace(stacked, head=final.head, convergence=final.convergence)
    model = with_average_position(_assemble(stacked, groups), planned.typical)
    if job.options.live is not None:
        model = replace(model, live=fit_live_stage(replace(learned, objective=model.objective)))
    return Trained(model, stacked.held_out, groups)


def _assemble(run: Stacked, groups: list[Keys]) -> Fitted:
    schema, held_out = run.roles.schema, run.held_out
    which = "the latest rows" if schema.time else f"{'groups' if schema.group else 'rows'} drawn at random"
    method = f"{which}, each scored by history, trees and weights that had not seen it"
    validation, notes = validate(run, held_out, groups, method)
    notes += live_note(schema, run.objective, held_out) if run.options.live is None else []
    unseen = np.mean([part.unseen / part.rows.size for part in held_out], axis=0).tolist() if held_out else []
    store = (
        run.store if schema.time or not run.recipe.start else with_stand_ins(run.store, run.plan, run.typical)
    )
    summary = Summary(
        rows=run.rows,
        preset=run.options.preset,
        dropped=run.roles.dropped,
        notes=run.roles.notes + notes,
        names=used_names(run.names, schema),
        gains=run.gains,
        curve=run.curve,
        convergence=run.convergence,
        unseen=unseen,
        validation=validation,
        profile=run.profile,
        factor_gain=run.factor_gain,
    )
    return Fitted(schema, run.objective, run.plan, store, run.factors, run.head, run.sketch, summary)

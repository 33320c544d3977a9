"""Training: read -> arrange -> plan -> history and factors -> blend -> forests -> head -> live stage -> model."""

from dataclasses import dataclass, replace
from functools import cached_property

from gbdtlr.features.store import Store
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.parts import Scored, Summary
from gbdtlr.runtime.arrays import Keys
from gbdtlr.runtime.executor import Task
from gbdtlr.runtime.threads import pool
from gbdtlr.training.arranging import arrange
from gbdtlr.training.forests import blend_factors, grow_forests, weigh_position
from gbdtlr.training.head import Stacked, fit_head
from gbdtlr.training.history import Learned, learn_history
from gbdtlr.training.job import Job
from gbdtlr.training.live_stage import fit_live_stage
from gbdtlr.training.names import used_names
from gbdtlr.training.permutations import learn_permuted
from gbdtlr.training.planning import choose_plan
from gbdtlr.training.roles import read
from gbdtlr.training.stand_ins import with_stand_ins
from gbdtlr.training.terms import with_average_position
from gbdtlr.training.validation import held_groups, validate


@dataclass(frozen=True)
class Trained:
    """The rows behind `summary.validation` stay where they lie, unless they are asked for."""

    model: Fitted
    _held_out: list[Task[Scored]]
    _groups: list[Task[Keys]]

    @cached_property
    def held_out(self) -> list[Scored]:
        return [task.result() for task in self._held_out]

    @cached_property
    def groups(self) -> list[Keys]:
        """Of those rows, if they have any."""
        return [task.result() for task in self._groups]


def train(job: Job) -> Trained:
    planned = choose_plan(arrange(read(job)))
    groups = held_groups(planned)
    learned = blend_factors(learn_permuted(planned) if planned.recipe.permute else learn_history(planned))
    learned = weigh_position(learned)
    store = pool(1).submit(_final_store(learned).result)  # from a cluster, it comes while the trees grow
    stacked = fit_head(grow_forests(learned))
    if planned.recipe.forests == 1 and stacked.held_out:  # a lone forest has yet to see the held rows
        final = fit_head(grow_forests(replace(learned, held_from=len(learned.blocks))))
        stacked = replace(stacked, head=final.head, convergence=final.convergence)
    model = _assemble(stacked, groups, store)
    if model.schema.position:
        model = with_average_position(model, planned.typical.result())
    if job.options.live is not None:
        model = replace(model, live=fit_live_stage(replace(learned, objective=model.objective)))
    return Trained(model, stacked.held_out, groups)


def _final_store(run: Learned) -> Task[Store]:
    if run.roles.schema.time or not run.recipe.start:
        return run.store
    return run.executor.submit(with_stand_ins, run.store, run.plan, run.typical)


def _assemble(run: Stacked, groups: list[Task[Keys]], store: Task[Store]) -> Fitted:
    schema = run.roles.schema
    validation, notes, unseen = validate(run, run.held_out, groups)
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
    return Fitted(
        schema, run.objective, run.plan, store.result(), run.factors.result(), run.head, run.sketch, summary
    )

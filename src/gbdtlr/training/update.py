"""Learning from a new log with the trees frozen: training's two online passes, carried on."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
from msgspec.structs import replace

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.times import ORDER
from gbdtlr.evaluation.metrics import Evaluation, Tally
from gbdtlr.linear.learner import Learner
from gbdtlr.live.engine import Engine
from gbdtlr.logs.log import Log
from gbdtlr.logs.request import fold
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import tally, total
from gbdtlr.model.parts import Profile, Scored
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor, Task, results
from gbdtlr.training import guards
from gbdtlr.training.factor_pass import FactorPass
from gbdtlr.training.history import HistoryPass, prepare
from gbdtlr.training.independence import keep_together, mend
from gbdtlr.training.ingest import Read, ingest
from gbdtlr.training.job import Progress, silent
from gbdtlr.training.keeper import Keeper
from gbdtlr.training.leaf_pass import LeafPass, Step
from gbdtlr.training.names import joined_names, used_names
from gbdtlr.training.order import Facts, Ordered, Run, numbered_ties
from gbdtlr.training.profile import spread

_MEASURED_ROWS = 500_000  # at most, evenly spaced: measuring a row twice costs as much as learning from it
_MEMORY = 0.75  # how much of the usual skill one update leaves as it was


class Updated(NamedTuple):
    model: Fitted
    rows: int
    progressive: Evaluation  # each block scored before it was learned from
    before: Evaluation  # the old model, on the same rows
    notes: list[str]

    def as_dict(self) -> dict[str, Any]:
        return {"rows": self.rows, "progressive": self.progressive.as_dict(), "old": self.before.as_dict()}


@dataclasses.dataclass(frozen=True)
class _Measured:
    new: Tally
    old: Tally
    unseen: Ints  # to the old model
    rows: int

    def __add__(self, other: "_Measured") -> "_Measured":
        return _Measured(
            self.new + other.new, self.old + other.old, self.unseen + other.unseen, self.rows + other.rows
        )


def update(
    model: Fitted, log: Log, executor: Executor, *, force: bool = False, progress: Progress = silent
) -> Updated:
    """A new model; the old one is not touched. The log must be down-sampled as the training log was."""

    def refuse(reason: str | None) -> None:
        if reason and not force:
            raise GbdtlrError(f"{reason} Nothing was changed. If the log is right, pass `--force`.")

    schema, summary = model.schema, model.summary
    read = _read(model, log, executor, force, progress)
    ordered, sketch, _, notes = mend(read.ordered, schema, summary.updates)
    if schema.group in ordered.schema.inputs:
        ordered = keep_together(ordered, schema.group, summary.updates)
    if share := model.sketch.share_of(sketch):
        refuse(f"The model has already learned from this log (about {share:.0%} of its rows).")
    sample = ordered.sample().result().rows.narrowed(ordered.schema, schema)
    reason, moved = guards.changed_columns(model, sample)
    learned, found = _learn(model, ordered, progress)
    which = "the" if found.rows == ordered.rows else "an even sample of the"
    progressive = found.new.evaluation(
        f"{which} rows of the latest update, each scored before it was learned from"
    )
    before = found.old.evaluation(f"{which} new rows, scored by the old model")
    refuse(guards.new_ids(model, found.unseen, found.rows) or reason or guards.jump(model, found.old))
    refuse(guards.lost_skill(model, progressive, before, found.old))
    validation = progressive if found.new.measurable else None
    summary = replace(
        summary,
        rows=summary.rows + read.ordered.rows,
        updates=summary.updates + 1,
        names=joined_names([summary.names, used_names(read.names, schema)]),
        validation=validation,
        profile=_moved_profile(model, validation, sample, moved, forced=bool(reason)),
    )
    learned = dataclasses.replace(learned, sketch=model.sketch.then(sketch), summary=summary)
    return Updated(
        learned,
        read.ordered.rows,
        progressive,
        before,
        notes + _new_columns(model, [*log.columns, *read.columns]),
    )


def _read(model: Fitted, log: Log, executor: Executor, force: bool, progress: Progress) -> Read:
    schema = model.schema
    roles = [schema.time, schema.weight, schema.trials]
    for name in filter(None, [*roles, schema.position]):  # rows must be ordered and weighed as in training
        log.require(name)
    if schema.group and schema.group not in schema.inputs and log.find(schema.group):
        schema = replace(schema, columns=(*schema.columns, Codec(schema.group, category=True)))
    reading = Reading.of(log, schema, labelled=True, optional=roles)
    return ingest(log, reading, model.summary.updates, executor, progress, ordinal=False, force=force)


def learn_rows(model: Fitted, rows: Rows, executor: Executor) -> Fitted:
    """As `update`, for rows in memory and with no guards."""
    origin, turn = float(rows.time[0]) * (model.schema.time_format == ORDER), model.summary.updates
    run = executor.keep(Run.of, rows, numbered_ties(0, rows.size, turn), origin)
    learned = _learn(model, Ordered.of([run], [Facts.of(rows)], model.schema, origin, executor), silent)[0]
    return dataclasses.replace(learned, summary=replace(model.summary, updates=turn + 1))


def _learn(model: Fitted, ordered: Ordered, progress: Progress) -> tuple[Fitted, _Measured]:
    executor, edges = ordered.executor, ordered.edges(ordered.sample())
    plan, objective, count = model.plan, model.objective, len(edges) - 1
    factors = FactorPass(plan, objective, model.factors)
    keeper = executor.now(Keeper, plan, Learner(objective.clicks, plan.drift), model.store, factors)
    history, leaf_pass = (
        HistoryPass(keeper, plan, objective, executor),
        LeafPass(model.head, plan, objective, executor),
    )
    blocks = history.learn(prepare(ordered, edges, model.schema, plan, objective), count)
    forests, none, stride = (
        range(model.head.forests),
        np.zeros(0, np.int64),
        ordered.rows // _MEASURED_ROWS + 1,
    )
    turns = enumerate(blocks, model.summary.updates)  # so that logs of one block do not all teach one forest
    steps = (Step(block, at % len(forests), none) for at, block in turns)
    engine = Engine(model, trusting=True) if model.live else None  # `update` has guards of its own
    started = engine.now if engine else 0

    def measured() -> Iterator[Task[_Measured]]:
        for done, step in enumerate(leaf_pass.learn(steps, count), 1):
            progress("Learning", done, count)
            if engine:  # a snapshot of the live loop may have met some of these rows already
                rows = step.block.result().rows
                rows = rows.take(np.argsort(rows.time, kind="stable"))
                engine.run(rows.take(slice(np.searchsorted(rows.time, started), None)))
            yield executor.submit(_measure, model, leaf_pass.score(step.block, forests, stride))

    found = total(results(executor, measured()))
    return dataclasses.replace(
        engine.snapshot() if engine else model,
        store=executor.fetch(Keeper.store, history.keeper),
        factors=history.factors().result(),
        head=leaf_pass.head(),
    ), found


def _measure(old: Fitted, scored: Scored) -> _Measured:
    before, yardstick = old.score(scored.rows, threads=1), old.objective.yardstick()
    return _Measured(tally(yardstick, scored), tally(yardstick, before), before.unseen, scored.rows.size)


def _moved_profile(
    model: Fitted, validation: Evaluation | None, sample: Rows, moved: dict[str, float], *, forced: bool
) -> Profile:
    """What was accepted becomes usual, so that one change needs forcing only once."""
    profile, usual, now = (
        model.summary.profile,
        model.summary.usual_skill,
        validation.skill if validation else None,
    )
    spreads = dict(profile.spreads)
    for codec, _, numbers in sample.columns(model.schema):
        if numbers is not None and (new := spread(numbers)):
            old = spreads.get(codec.name, new)
            spreads[codec.name] = replace(old, low=min(old.low, new.low), high=max(old.high, new.high))
    drifts = {
        name: max(far, profile.drifts.get(name, 0))
        for name, far in moved.items()
        if forced or name in profile.drifts
    }
    if now is not None:
        usual = now if usual is None else _MEMORY * usual + (1 - _MEMORY) * now
    return replace(profile, skill=usual, drifts=profile.drifts | drifts, spreads=spreads)


def _new_columns(model: Fitted, columns: list[str]) -> list[str]:
    known = set(map(fold, [*model.schema.header, *model.roles]))
    new = ", ".join(quoted(name) for name in dict.fromkeys(columns) if fold(name) not in known)
    return [
        f"The model has no place for these new columns, so they were not learned: {new}. Train afresh to use them."
    ] * bool(new)

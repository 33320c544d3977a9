"""Learning from a new log with the trees frozen: training's two online passes, carried on."""

import dataclasses
from collections.abc import Iterator
from typing import Any, NamedTuple

import msgspec
import numpy as np

from gbdtlr.columns.reading import Reading
from gbdtlr.evaluation.metrics import Evaluation, Tally
from gbdtlr.logs.log import Log
from gbdtlr.model.fitted import Fitted
from gbdtlr.model.measuring import tally, total
from gbdtlr.model.parts import Scored
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor, Task, results
from gbdtlr.training.history import HistoryPass
from gbdtlr.training.ingest import ingest
from gbdtlr.training.job import Progress, silent
from gbdtlr.training.leaf_pass import LeafPass, Step
from gbdtlr.training.names import joined_names
from gbdtlr.training.sketch import joined, repeated_share

_SAMPLE_ROWS = 20_000  # to cut the log into blocks
_JUMP = 1.5  # clicks over expected clicks, or the reverse
_SIGMAS = 5.0  # a jump within this much sampling error is not one
_LEAST_ROWS = 100  # to judge the share of unseen values


class Updated(NamedTuple):
    model: Fitted
    progressive: Evaluation  # each block scored before it was learned from
    before: Evaluation  # the old model, on the same rows

    def as_dict(self) -> dict[str, Any]:
        return {
            "rows": self.before.rows,
            "progressive": self.progressive.as_dict(),
            "old": self.before.as_dict(),
        }


@dataclasses.dataclass(frozen=True)
class _Measured:
    new: Tally
    old: Tally
    unseen: Ints  # to the old model

    def __add__(self, other: "_Measured") -> "_Measured":
        return _Measured(self.new + other.new, self.old + other.old, self.unseen + other.unseen)


def update(
    model: Fitted, log: Log, executor: Executor, *, force: bool = False, progress: Progress = silent
) -> Updated:
    """A new model; the old one is not touched. The log must be down-sampled as the training log was."""
    schema, objective, plan = model.schema, model.objective, model.plan
    for name in filter(None, (schema.time, schema.weight)):  # rows must be ordered and weighed as in training
        log.require(name)
    reading = Reading.of(log, schema, labelled=True, optional=[schema.time, schema.weight])
    ordered = ingest(log.shares(), reading, model.summary.updates, executor, progress)
    edges = ordered.edges(ordered.sample(executor, _SAMPLE_ROWS))
    history = HistoryPass(plan, objective, executor, model.store)
    leaf_pass = LeafPass(model.head, plan, objective, executor)
    blocks = history.learn(history.prepare(ordered, edges, schema), 0, keep=False)
    forests, none = range(model.head.forests), np.zeros(0, np.int64)
    steps = (Step(stored.block, at % len(forests), none, forests) for at, stored in enumerate(blocks))

    def measured() -> Iterator[Task[_Measured]]:
        for done, scored in enumerate(filter(None, leaf_pass.learn(steps)), 1):
            progress("Learning", done, len(edges) - 1)
            yield executor.submit(_measure, model, scored)

    found = total(results(executor, measured()))
    fault = (
        _repeat(repeated_share(model.sketch, history.sketch))
        or _jump(model, found.old)
        or _unseen(model, found.unseen, ordered.rows)
    )
    if fault and not force:
        raise GbdtlrError(f"{fault} Nothing was changed. If the log is right, pass `--force`.")
    summary = msgspec.structs.replace(
        model.summary,
        rows=model.summary.rows + ordered.rows,
        updates=model.summary.updates + 1,
        names=joined_names([model.summary.names, ordered.names]),
    )
    sketch = joined(model.sketch, history.sketch, same_log=False)
    return Updated(
        dataclasses.replace(
            model, store=history.store.frozen(), head=leaf_pass.head, sketch=sketch, summary=summary
        ),
        found.new.evaluation("the new rows, each scored before it was learned from"),
        found.old.evaluation("the new rows, scored by the old model"),
    )


def _measure(old: Fitted, scored: Scored) -> _Measured:
    before, yardstick = old.score(scored.rows, threads=1), old.objective.yardstick()
    return _Measured(tally(yardstick, scored), tally(yardstick, before), before.unseen)


def _repeat(share: float) -> str | None:
    return f"The model has already learned from this log (about {share:.0%} of its rows)." if share else None


def _jump(model: Fitted, old: Tally) -> str | None:
    found, expected, rows = old.means()
    if model.objective.clicks:
        noise = _SIGMAS * np.sqrt(expected * (1 - expected) / rows)
        jumped = not expected / _JUMP <= found <= expected * _JUMP and abs(found - expected) > noise
        what = f"click rate is {found:.3%}, where the model expects {expected:.3%}"
    else:
        jumped = abs(found - expected) > model.objective.spread * max(0.5, _SIGMAS / np.sqrt(rows))
        what = f"average label is {found:.4g}, where the model expects {expected:.4g}"
    return f"The log's {what}. Is the feed of labels broken?" if jumped else None


def _unseen(model: Fitted, unseen: Ints, rows: int) -> str | None:
    if rows < _LEAST_ROWS or not model.summary.unseen:
        return None
    shares, usual = unseen / rows, np.array(model.summary.unseen)
    # An integer may honestly be new in every row, as a day number is.
    alone = (shares > 0.8) & (usual < 0.2) & [not column.number for column in model.schema.categories]
    if not alone.any() and not (len(shares) > 3 and np.mean(shares - usual) > 0.3):
        return None
    worst = int(np.argmax(shares - usual + alone))
    return (
        f"In column {quoted(model.schema.categories[worst].name)}, {shares[worst]:.0%} of the log's values are"
        f" unseen, where {usual[worst]:.0%} is usual. Have the ids changed their form?"
    )

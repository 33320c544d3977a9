"""The pass that counts each key's history and learns its weight, in training and in updates alike.

Blocks are encoded in parallel and learned from in turn. The store stays here: a block is sent only
the entries of its own keys, and keeps them as they stood before it. So a row's features come from
earlier blocks alone, and are a block stale, as those of a served model are.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.factors.ratings import Ratings, rate
from gbdtlr.factors.table import NO_FACTORS
from gbdtlr.features.plan import Encoded, Plan, item_keys
from gbdtlr.features.store import Entries, GrowingStore, Store, count_keys, put, take
from gbdtlr.linear.learner import Examples, Learner
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Positions, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.training.blocks import Block, Sample, Stored
from gbdtlr.training.factor_pass import FactorPass
from gbdtlr.training.order import Ordered, Run, merge
from gbdtlr.training.planning import Planned


@dataclass(frozen=True, kw_only=True)
class Learned(Planned):
    store: Store
    factors: Store
    factor_gain: float = 0.0
    blocks: list[Stored]
    # If each forest has an order of its own: the forest that leaves out each block, and each forest's rows.
    permuted: tuple[Ints, list[Sample]] | None = None


class Prepared(NamedTuple):
    """A block's rows, with all that can be worked out before its turn comes."""

    rows: Rows
    encoded: Encoded
    counts: Doubles  # what it adds to each of its keys'


def learn_history(run: Planned) -> Learned:
    history, blocks = HistoryPass(run.plan, run.objective, run.executor, first_store(run)), []
    factors = FactorPass(
        run.plan, run.objective, NO_FACTORS, run.fitting, run.held_from, run.executor.threads
    )
    prepared = history.prepare(run.ordered, run.edges, run.roles.schema)
    for block in history.learn(prepared, factors, run.held_from * (run.options.live is None), keep=True):
        blocks.append(block)
        run.progress("Learning history", len(blocks), len(run.edges) - 1)
    return Learned(**vars(run), store=history.store.frozen(), factors=factors.finished(), blocks=blocks)


def first_store(run: Planned) -> Store:
    """It knows nothing but, for ordinal codes, the order of each category's values."""
    categories, priors = run.roles.schema.categories, run.plan.priors
    store = GrowingStore(Store.empty(beliefs=np.column_stack([np.zeros(len(priors)), priors])))
    for codec, field in zip(categories, run.plan.own_fields(len(categories)), strict=True):
        if (values := run.alphabets.get(codec.name)) is not None:
            fields = np.full(len(values), field)
            store.admit(item_keys(fields, values), fields.astype(np.uint32))
    return store.frozen()


class HistoryPass:
    def __init__(self, plan: Plan, objective: Objective, executor: Executor, start: Store) -> None:
        self._plan, self._objective, self._executor = plan, objective, executor
        self.store = GrowingStore(start)

    def prepare(self, ordered: Ordered, edges: Ints, schema: Schema) -> Iterator[Task[Prepared]]:
        """Each block in turn. `schema` has those of the log's columns that the plan uses."""
        executor, shared = self._executor, (self._plan, self._objective, ordered.schema, schema)
        blocks = ordered.blocks(edges)
        return ahead(executor, (executor.submit(_prepare, *shared, *parts) for parts in blocks))

    def admit(self, prepared: Task[Prepared]) -> tuple[Positions, int]:
        """Where a block's keys lie in the store, and its number of rows."""
        keys, fields, rows = self._executor.fetch(_describe, prepared)
        return self.store.admit(keys, fields), rows

    def learn(
        self, blocks: Iterable[Task[Prepared]], factors: FactorPass, keys_from: int, *, keep: bool
    ) -> Iterator[Stored]:
        """Blocks from number `keys_from` on keep their keys. With `keep`, all are held for later passes."""
        executor = self._executor
        for at, prepared in enumerate(blocks):
            positions, rows = self.admit(prepared)
            before = take(self.store.entries, positions)
            put(
                self.store.entries,
                positions,
                executor.fetch(learn_block, prepared, before, self._plan, self._objective),
            )
            margins = np.zeros((rows, 0), np.float32)
            if len(self._plan.paired):
                margins = factors.learn(executor.fetch(ratings, prepared, self._plan, self._objective))
            hold = executor.keep if keep else executor.submit
            yield Stored(hold(block, prepared, before, margins, at >= keys_from), rows)


def learn_block(prepared: Prepared, before: Entries, plan: Plan, objective: Objective) -> Entries:
    """The entries of a block's keys, once they have learned from it."""
    rows, encoded = prepared.rows, prepared.encoded
    examples = Examples(
        encoded.x, objective.base + objective.offsets(rows).sum(axis=1), *objective.targets(rows)
    )
    beliefs = Learner(objective.clicks, plan.drift).learn(
        before["beliefs"], plan.priors[encoded.fields], examples
    )
    return {"counts": (before["counts"] + prepared.counts).astype(np.float32), "beliefs": beliefs}


def block(prepared: Prepared, before: Entries, factors: Singles, with_keys: bool) -> Block:
    rows = prepared.rows
    return Block(
        rows if with_keys else rows._replace(keys=rows.keys[:, :0].copy(), bags=Bags.none(rows.size)),
        prepared.encoded.x,
        before,
        factors,
    )


def ratings(prepared: Prepared, plan: Plan, objective: Objective) -> list[Ratings]:
    return rate(prepared.rows, plan.paired, *objective.net_targets(prepared.rows))


def _prepare(plan: Plan, objective: Objective, read: Schema, used: Schema, *parts: Run) -> Prepared:
    rows = merge(*parts).rows.narrowed(read, used)
    encoded = plan.encode(rows)
    return Prepared(
        rows, encoded, count_keys(encoded.x, *objective.net_targets(rows), rows.trials, len(encoded.keys))
    )


def _describe(prepared: Prepared) -> tuple[Keys, Positions, int]:
    return prepared.encoded.keys, prepared.encoded.fields, prepared.rows.size

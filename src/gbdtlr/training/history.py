"""The pass that counts each key's history and learns its weight, in training and in updates alike.

Blocks are encoded in parallel, and learn a wave at a time. Each is lent only the entries of its own
keys, and keeps them as they stood before it. So a row's features come from earlier blocks alone, and
are a little stale, as those of a served model are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.factors.ratings import rate
from gbdtlr.factors.table import NO_FACTORS
from gbdtlr.features.plan import Plan, item_keys
from gbdtlr.features.store import GrowingStore, Store, count_keys
from gbdtlr.linear.design import Sparse
from gbdtlr.linear.learner import Examples, Learner
from gbdtlr.model.parts import Objective
from gbdtlr.runtime.arrays import Ints, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.training.blocks import Block, Sample, Stored, waves
from gbdtlr.training.factor_pass import FactorPass
from gbdtlr.training.keeper import Keeper, Known, Request
from gbdtlr.training.order import Ordered, Run, merge
from gbdtlr.training.planning import Planned


@dataclass(frozen=True, kw_only=True)
class Learned(Planned):
    store: Task[Store]
    factors: Task[Store]
    factor_gain: float = 0.0
    blocks: list[Stored]
    permuted: Task[list[Sample]] | None = None  # each forest's rows, if it has an order of its own


class Prepared(NamedTuple):
    """A block's rows, with all that can be worked out before its turn comes."""

    rows: Rows
    x: Sparse  # positions among the request's keys
    request: Request

    def block(self, known: Known) -> Block:
        return Block(self.rows, self.x, *known)

    def learn(self, known: Known, plan: Plan, objective: Objective) -> Singles:
        """The beliefs of its keys, once they have learned from it."""
        offsets = objective.base + objective.offsets(self.rows).sum(axis=1)
        examples = Examples(self.x, offsets, *objective.targets(self.rows))
        priors = plan.priors[self.request.fields]
        return Learner(objective.clicks, plan.drift).learn(known.entries["beliefs"], priors, examples)


def learn_history(run: Planned) -> Learned:
    executor, count, blocks = run.executor, len(run.edges) - 1, list[Task[Block]]()
    history = HistoryPass(executor.now(_first_keeper, run), run.plan, run.objective, executor)
    stride = max(run.ordered.rows // run.recipe.leaf_rows, 1) if run.options.live is None else 1
    strides = [stride if at < run.held_from else 1 for at in range(count)]
    for block, own in zip(history.learn(prepare_blocks(run), count), strides, strict=True):
        blocks.append(executor.keep(Block.thinned, block, own))
        run.progress("Learning history", len(blocks), count)
    sizes = -(-np.array(executor.fetch(Keeper.sizes, history.keeper)) // strides)
    return Learned(
        **vars(run),
        store=executor.submit(Keeper.store, history.keeper),
        factors=history.factors(),
        blocks=list(map(Stored, blocks, sizes.tolist())),
    )


def first_store(run: Planned) -> Store:
    """It knows nothing but, for ordinal codes, the order of each category's values."""
    categories, priors = run.roles.schema.categories, run.plan.priors
    store = GrowingStore(Store.empty(beliefs=np.column_stack([np.zeros(len(priors)), priors])))
    for codec, field in zip(categories, run.plan.own_fields(len(categories)), strict=True):
        if (values := run.alphabets.get(codec.name)) is not None:
            fields = np.full(len(values), field)
            store.admit(item_keys(fields, values), fields.astype(np.uint32))
    return store.frozen()


def _first_keeper(run: Planned) -> Keeper:
    plan, objective = run.plan, run.objective
    factors = FactorPass(plan, objective, NO_FACTORS, run.fitting, run.held_from, run.executor.threads)
    return Keeper(plan, Learner(objective.clicks, plan.drift), first_store(run), factors)


def prepare_blocks(run: Planned) -> Iterator[Task[Prepared]]:
    """Only the rows that are to be measured, or followed live, keep their keys."""
    keys_from = run.held_from * (run.options.live is None)
    return prepare(run.ordered, run.edges, run.roles.schema, run.plan, run.objective, keys_from)


def prepare(
    ordered: Ordered, edges: Ints, schema: Schema, plan: Plan, objective: Objective, keys_from: int = 0
) -> Iterator[Task[Prepared]]:
    """Each block in turn. `schema` has those of the log's columns that the plan uses."""
    executor, shared = ordered.executor, (plan, objective, ordered.schema, schema)
    blocks = enumerate(ordered.blocks(edges))
    return ahead(
        executor, (executor.submit(_prepare, *shared, at >= keys_from, *parts) for at, parts in blocks)
    )


class HistoryPass:
    def __init__(self, keeper: Task[Keeper], plan: Plan, objective: Objective, executor: Executor) -> None:
        self.keeper, self._shared, self._executor = keeper, (plan, objective), executor

    def learn(self, prepared: Iterator[Task[Prepared]], count: int) -> Iterator[Task[Block]]:
        """That many blocks, each as an argument for a further task."""
        executor, learned = self._executor, list[Task[Singles]]()
        for wave in waves(prepared, count):
            self._turn(*learned, *(executor.now(_request, own) for own in wave))
            pairs = [(own, executor.now(Keeper.known, self.keeper, at)) for at, own in enumerate(wave)]
            blocks = [executor.part(Prepared.block, *pair) for pair in pairs]
            learned = executor.now_each(Prepared.learn, [(*pair, *self._shared) for pair in pairs])
            del wave, pairs  # or they would be held beside the next wave
            yield from blocks
        self._turn(*learned)

    def factors(self) -> Task[Store]:
        executor = self._executor
        return executor.now(FactorPass.finished, executor.owned(executor.part(Keeper.factors, self.keeper)))

    def _turn(self, *values: object) -> None:
        self._executor.wait(self.keeper)  # or a cluster would be handed the whole log at once
        self.keeper = self._executor.now(Keeper.turn, self._executor.owned(self.keeper), *values)


def _prepare(
    plan: Plan, objective: Objective, read: Schema, used: Schema, with_keys: bool, *parts: Run
) -> Prepared:
    rows = merge(*parts).rows.narrowed(read, used)
    encoded, targets = plan.encode(rows), objective.net_targets(rows)
    counts = count_keys(encoded.x, *targets, rows.trials, len(encoded.keys)).astype(np.float32)
    request = Request(rows.size, encoded.keys, encoded.fields, counts, rate(rows, plan.paired, *targets))
    if not with_keys:
        rows = rows._replace(keys=rows.keys[:, :0].copy(), bags=Bags.none(rows.size))
    return Prepared(rows, encoded.x, request)


def _request(prepared: Prepared) -> Request:
    return prepared.request

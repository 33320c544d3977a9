"""A fitted model: all that scoring needs, and nothing that can change."""

import dataclasses
from functools import cached_property
from typing import Any

import numpy as np

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.factors.vectors import CONSTANTS
from gbdtlr.features.plan import Plan, item_keys
from gbdtlr.features.store import Store
from gbdtlr.linear.design import Sparse
from gbdtlr.model.dicts import DictScorer
from gbdtlr.model.live_stage import LiveStage
from gbdtlr.model.parts import Head, Objective, Scored, Summary
from gbdtlr.model.scoring import Scorer, Trace, Workspace, score
from gbdtlr.model.sketch import Sketch
from gbdtlr.runtime.arrays import Keys, Singles
from gbdtlr.runtime.threads import over_ranges

_TASK_ROWS = 4096
_TERM_ROLES = {0: "position", 1: "number (monotone up)", -1: "number (monotone down)"}


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """Safe to share between threads, and across a fork."""

    schema: Schema
    objective: Objective
    plan: Plan
    store: Store
    factors: Store
    head: Head
    sketch: Sketch
    summary: Summary
    live: LiveStage | None = None

    def __getstate__(self) -> dict[str, Any]:
        return vars(dataclasses.replace(self))  # without the compiled forms

    @cached_property
    def scorer(self) -> Scorer:
        return Scorer.of(
            self.plan, self.objective, self.store, self.factors, self.head, len(self.schema.categories)
        )

    @cached_property
    def dicts(self) -> DictScorer:
        return DictScorer(self.schema, self.scorer)

    @cached_property
    def sources(self) -> list[Codec]:
        """The column behind each of the plan's sources."""
        numbers = self.schema.numbers
        return (
            self.schema.categories
            + [numbers[number] for number in self.plan.binnings["number"]]
            + self.schema.bags
        )

    @property
    def roles(self) -> dict[str, str]:
        """What each column of the training log was taken for, and each derived one."""
        schema = self.schema
        special = {schema.label: "label", schema.time: "time", schema.id: "row id", schema.trials: "trials"}
        special |= {schema.weight: "count" if schema.counted else "weight", schema.group: "group"}
        roles = {name: role for name, role in special.items() if name}
        roles |= {
            codec.name: "group and " * (codec.name == schema.group) + codec.role
            for codec in schema.columns
            if codec.other or not codec.link
        }
        for term in self.objective.terms:
            roles[schema.numbers[term.number].name] = _TERM_ROLES[term.direction]
        return roles | {name: f"dropped: {why}" for name, why in self.summary.dropped.items()}

    def own_field(self, category: Codec) -> int:
        """The field that has it alone."""
        return self.plan.own_fields(self.schema.categories.index(category) + 1)[-1]

    def counts(self, field: int, values: Keys) -> Singles:
        """The store's, of some values of a field that has one source."""
        fields = np.full(len(values), field)
        return self.store.entries["counts"][self.store.locate(item_keys(fields, values), fields.astype("u4"))]

    def field_columns(self, field: int) -> list[str]:
        return [self.sources[source].name for source in self.plan.sources(field)]

    def field_name(self, field: int) -> str:
        return " x ".join(self.field_columns(field))

    @property
    def pairs(self) -> list[list[str]]:
        """The columns that have factors."""
        columns = self.schema.categories + self.schema.bags
        return [[columns[at].name for at in pair] for pair in self.plan.paired.reshape(-1, 2)]

    @property
    def tracks(self) -> list[list[str]]:
        """The columns that a live model follows. An empty list stands for all the traffic."""
        tracks = self.live.arrays["tracks"].tolist() if self.live else []
        return [[self.sources[at].name for at in sources[:order]] for order, sources, _ in tracks]

    @property
    def rank(self) -> int:
        """The factors in each vector."""
        return self.factors.entries["vectors"].shape[1] // 2 - CONSTANTS

    def score(self, rows: Rows, threads: int | None = None) -> Scored:
        """The predictions for rows that were read with this model's schema."""
        scorer, out = self.scorer, np.empty((rows.size, 3))
        unseen = np.zeros((rows.size // _TASK_ROWS + 1, rows.keys.shape[1]), np.int64)

        def work(start: int, stop: int) -> None:
            part = rows.take(slice(start, stop))
            room = Workspace.room(scorer, part)
            score(
                scorer, part.keys, part.numbers, part.bags, room, out[start:stop], unseen[start // _TASK_ROWS]
            )

        over_ranges(work, rows.size, _TASK_ROWS, threads)
        return Scored(rows, out, unseen.sum(axis=0))

    def trace(self, rows: Rows) -> tuple[Sparse, Trace]:
        """The entries, features and leaves behind the rows' predictions."""
        room, nothing = Workspace.room(self.scorer, rows, rows.size), np.zeros(0, np.int64)
        score(self.scorer, rows.keys, rows.numbers, rows.bags, room, np.empty((rows.size, 1)), nothing)
        indices, items, values = room.located[:3]
        return Sparse(indices, rows.bags._replace(items=items, values=values)), room.trace

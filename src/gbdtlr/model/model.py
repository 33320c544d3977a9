"""A fitted model: all that scoring needs, and nothing that can change."""

import dataclasses
from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.features.fields import field_atoms
from gbdtlr.model.dicts import DictScorer
from gbdtlr.model.parts import Head, History, Layout, Objective, Scored, Sketch, Summary
from gbdtlr.model.scoring import Scorer, Trace, make_scorer, score, trace
from gbdtlr.runtime.threads import over_ranges

_TASK_ROWS = 4096


@dataclasses.dataclass(frozen=True, eq=False, repr=False)
class Fitted:
    """Safe to share between threads, and across a fork."""

    schema: Schema
    objective: Objective
    layout: Layout
    history: History
    head: Head
    sketch: Sketch
    summary: Summary

    @property
    def parts(self) -> dict[str, Any]:
        return {field.name: getattr(self, field.name) for field in dataclasses.fields(Fitted)}

    def __getstate__(self) -> dict[str, Any]:
        return self.parts  # without the compiled forms

    @cached_property
    def scorer(self) -> Scorer:
        return make_scorer(self.schema, self.objective, self.layout, self.history, self.head)

    @cached_property
    def dicts(self) -> DictScorer:
        return DictScorer(self.schema, self.scorer)

    @property
    def roles(self) -> dict[str, str]:
        """What each column of the training log was taken for, and each derived one."""
        schema = self.schema
        special = {schema.label: "label", schema.time: "time", schema.id: "row id", schema.weight: "weight"}
        roles = {name: role for name, role in special.items() if name}
        roles |= {column.name: column.role for column in schema.columns}
        return roles | {name: f"dropped: {why}" for name, why in self.summary.dropped.items()}

    @property
    def crosses(self) -> range:
        """The fields that cross several columns."""
        return range(len(self.layout.fields) - len(self.summary.gains), len(self.layout.fields))

    def field_columns(self, field: int) -> list[str]:
        """The columns behind a field."""
        names = [column.name for column in self.schema.categories]
        names += [self.schema.numbers[number].name for number in self.layout.binnings["number"]]
        return [names[atom] for atom in field_atoms(self.layout.fields[field : field + 1])[0]]

    def field_name(self, field: int) -> str:
        return " x ".join(self.field_columns(field))

    def predict_one(self, row: Mapping[str, Any]) -> float:
        """The prediction for one row, given as a dict of raw values."""
        return self.dicts.one(row)

    def score(self, rows: Rows, threads: int | None = None) -> Scored:
        """The predictions for rows that were read with this model's schema."""
        scorer, out = self.scorer, np.empty((rows.size, 3))
        unseen = np.zeros((rows.size // _TASK_ROWS + 1, rows.keys.shape[1]), np.int64)

        def work(start: int, stop: int) -> None:
            part = slice(start, stop)
            score(scorer, rows.keys[part], rows.numbers[part], out[part], unseen[start // _TASK_ROWS])

        over_ranges(work, rows.size, _TASK_ROWS, threads)
        return Scored(rows, out, unseen.sum(axis=0))

    def trace(self, rows: Rows) -> Trace:
        """The table slots, features and leaves behind the rows' predictions."""
        return trace(self.scorer, rows.keys, rows.numbers)

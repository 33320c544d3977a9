"""The pass that builds the history and learns the fields' weights, in training and in updates alike.

Blocks are coded in parallel and learned from in turn. The table stays here: a block is sent only
the entries of its own keys, and keeps them as they stood before it. So a row's features come from
earlier blocks alone, and are a block stale, as those of a served model are.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.columns.schema import Schema
from gbdtlr.features.fields import category_keys
from gbdtlr.features.history import Past, count_keys, fill_features
from gbdtlr.features.table import ENTRY, RAW, Coded, Table, encode
from gbdtlr.linear.online import forget, learn
from gbdtlr.model.parts import History, Layout, Objective, Sketch
from gbdtlr.runtime.arrays import Doubles, Ints, Keys, Records, Singles, Slots
from gbdtlr.runtime.executor import Executor, Task, ahead
from gbdtlr.training.ingest import Piece, merge
from gbdtlr.training.sketch import EMPTY, joined, sketch_rows


class Block(NamedTuple):
    """Rows, with what was known of their keys before them."""

    rows: Rows  # without their keys, unless those were asked for
    slots: Slots  # [rows, fields], in `entries`
    entries: Records
    past: Past

    def features(self, layout: Layout, chosen: Ints | slice) -> tuple[Singles, Doubles]:
        """The chosen rows' features for the trees, and their margins."""
        slots, numbers = self.slots[chosen], self.rows.numbers[chosen]
        x, margins = np.empty((len(slots), len(layout.features)), np.float32), np.empty(len(slots))
        fill_features(layout.features, layout.fields, self.entries, self.past, slots, numbers, x, margins)
        return x, margins

    def unseen(self, categories: int) -> Ints:
        """[categories]: the rows whose value was new."""
        return (self.entries["usage"] == 0)[self.slots[:, 1 : categories + 1]].sum(axis=0)


class Stored(NamedTuple):
    block: Task[Block]
    rows: int


@dataclass(frozen=True)
class Narrowing:
    """Which of the keys and numbers that were read the model uses."""

    keys: list[int]
    numbers: list[int]

    @classmethod
    def between(cls, read: Schema, used: Schema) -> "Narrowing":
        keys, numbers = (
            {column.name: at for at, column in enumerate(part)} for part in (read.categories, read.numbers)
        )
        return cls(
            [keys[column.name] for column in used.categories],
            [numbers[column.name] for column in used.numbers],
        )

    def __call__(self, rows: Rows) -> Rows:
        return rows._replace(
            keys=_columns(rows.keys, self.keys), numbers=_columns(rows.numbers, self.numbers)
        )


def _columns(array: np.ndarray, kept: list[int]) -> np.ndarray:
    return array if len(kept) == array.shape[1] else array.take(np.array(kept, np.intp), axis=1)


class _Prepared(NamedTuple):
    rows: Rows
    coded: Coded
    counts: Doubles
    sketch: Sketch


class HistoryPass:
    """Learns from blocks, starting from nothing or from a model's history."""

    def __init__(
        self, layout: Layout, objective: Objective, executor: Executor, history: History | None = None
    ) -> None:
        self._layout, self._objective, self._executor = layout, objective, executor
        self._table = (
            Table(layout.priors, history.entries, history.codes) if history else Table(layout.priors)
        )
        self.sketch = EMPTY

    def enrol(self, field: int, keys: Keys) -> None:
        """Give a category's values their codes in this order, ahead of any row."""
        self._table.admit(category_keys(field, keys), np.full(len(keys), field, np.uint32))

    def run(
        self, blocks: Iterator[list[Task[Piece]]], narrowing: Narrowing, keys_from: int, *, keep: bool
    ) -> Iterator[Stored]:
        """Blocks from number `keys_from` on keep their keys. With `keep`, all are held for later passes."""
        executor, layout, objective = self._executor, self._layout, self._objective
        started = (executor.submit(_prepare, layout, objective, narrowing, *parts) for parts in blocks)
        for at, prepared in enumerate(ahead(executor, started)):
            keys, fields, sketch, rows = executor.fetch(_describe, prepared)
            slots = self._table.admit(keys, fields)
            table = self._table.entries.view(RAW)
            before = table.take(slots).view(ENTRY)
            table.put(slots, executor.fetch(_learn, prepared, before, layout, objective).view(RAW))
            hold = executor.keep if keep else executor.submit
            yield Stored(hold(_block, prepared, before, objective.past(), at >= keys_from), rows)
            self.sketch = joined(self.sketch, sketch, same_log=True)

    def history(self) -> History:
        return History(self._table.packed(), self._table.codes)


def _prepare(layout: Layout, objective: Objective, narrowing: Narrowing, *parts: Piece) -> _Prepared:
    rows = narrowing(merge(*parts).rows)
    coded = encode(layout.binnings, layout.fields, rows.keys, rows.numbers)
    return _Prepared(
        rows, coded, count_keys(coded.slots, *objective.targets(rows), len(coded.keys)), sketch_rows(rows)
    )


def _describe(prepared: _Prepared) -> tuple[Keys, Slots, Sketch, int]:
    return prepared.coded.keys, prepared.coded.fields, prepared.sketch, prepared.rows.size


def _learn(prepared: _Prepared, before: Records, layout: Layout, objective: Objective) -> Records:
    rows, coded, counts, _ = prepared
    beliefs = np.empty((len(before), 2))
    beliefs[:, 0], beliefs[:, 1] = before["mean"], before["variance"]
    forget(beliefs, layout.priors[coded.fields], layout.drift * rows.size)
    learn(
        beliefs, coded.slots, np.full(rows.size, objective.base), *objective.targets(rows), objective.clicks
    )
    after = before.view(RAW).copy().view(ENTRY)
    after["mean"], after["variance"] = beliefs.T
    for name, count in zip(("seen", "clicks", "usage"), counts.T, strict=True):
        after[name] += count
    return after


def _block(prepared: _Prepared, before: Records, past: Past, with_keys: bool) -> Block:
    rows = (
        prepared.rows
        if with_keys
        else prepared.rows._replace(keys=np.zeros((prepared.rows.size, 0), np.uint64))
    )
    return Block(rows, prepared.coded.slots, before, past)

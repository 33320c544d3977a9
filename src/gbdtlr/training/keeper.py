"""The serial part of the history pass: lending blocks their keys' entries, and merging what they learn."""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.factors.ratings import Ratings
from gbdtlr.features.plan import Plan
from gbdtlr.features.store import Entries, GrowingStore, Store, put, take
from gbdtlr.linear.learner import Learner
from gbdtlr.runtime.arrays import Keys, Positions, Singles
from gbdtlr.training.factor_pass import FactorPass


class Request(NamedTuple):
    """All that the store needs of a block."""

    rows: int
    keys: Keys  # distinct
    fields: Positions  # of those
    counts: Singles  # what the block adds to theirs
    ratings: list[Ratings]  # for each pair that has factors


class Known(NamedTuple):
    """What was known before a block came."""

    entries: Entries  # of its keys
    factors: Singles  # [rows, pairs]: their margins


class Keeper:
    """It stays on one worker, so only requests and entries travel."""

    def __init__(self, plan: Plan, learner: Learner, start: Store, factors: FactorPass) -> None:
        self._priors, self._learner = plan.fields["prior"], learner
        self._store, self._factors = GrowingStore(start), factors
        self._lent: list[tuple[Positions, Positions, int]] = []  # positions, fields and rows
        self._known: list[Known] = []
        self._sizes: list[int] = []

    def __sizeof__(self) -> int:
        return sum(array.nbytes for array in self._store.entries.values())  # so that Dask will not move it

    def turn(self, *values: Any) -> "Keeper":
        """Take the beliefs that each block of the last wave has learned, and then the next wave's requests."""
        count = len(self._lent)
        self._merge(values[:count])
        self._lend(values[count:])
        return self

    def known(self, at: int) -> Known:
        return self._known[at]

    def sizes(self) -> list[int]:
        """The rows of each block so far."""
        return self._sizes

    def store(self) -> Store:
        return self._store.frozen()

    def factors(self) -> FactorPass:
        return self._factors

    def _merge(self, learned: tuple[Singles, ...]) -> None:
        entries = self._store.entries
        for at, (beliefs, (positions, fields, rows)) in enumerate(zip(learned, self._lent, strict=True)):
            if at:
                now, before = entries["beliefs"].take(positions, axis=0), self._known[at].entries["beliefs"]
                beliefs = self._learner.merge(now, before, beliefs, self._priors[fields], rows)
            put(entries, positions, {"beliefs": beliefs})

    def _lend(self, requests: tuple[Request, ...]) -> None:
        """Counts and factors take in each block at once. Only the beliefs are a wave stale."""
        self._lent, self._known = [], []
        self._store.evict()
        for request in requests:
            positions = self._store.admit(request.keys, request.fields)
            before = take(self._store.entries, positions)
            put(self._store.entries, positions, {"counts": before["counts"] + request.counts})
            margins = (
                self._factors.learn(request.ratings) if request.ratings else np.zeros((request.rows, 0), "f4")
            )
            self._lent.append((positions, request.fields, request.rows))
            self._known.append(Known(before, margins))
            self._sizes.append(request.rows)

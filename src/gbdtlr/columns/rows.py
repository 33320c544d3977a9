"""Rows of a log as arrays: a key for each category and a float for each number."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Doubles, Keys, Singles
from gbdtlr.runtime.bags import Bags


class Rows(NamedTuple):
    """What was not read is zero, or one for a weight."""

    keys: Keys  # [rows, categories]
    numbers: Singles  # [rows, numbers]
    label: Doubles
    weight: Doubles
    time: Doubles  # seconds
    bags: Bags  # of keys

    @classmethod
    def of(cls, keys: Keys, numbers: Singles) -> "Rows":
        """Rows that have nothing else."""
        size = len(keys)
        return cls(keys, numbers, np.zeros(size), np.ones(size), np.zeros(size), Bags.none(size))

    @classmethod
    def join(cls, parts: Sequence["Rows"]) -> "Rows":
        if len(parts) == 1:
            return parts[0]
        *arrays, bags = zip(*parts, strict=True)
        return cls._make([*map(np.concatenate, arrays), Bags.join(bags)])

    @property
    def size(self) -> int:
        return len(self.label)

    def take(self, chosen: Any) -> "Rows":
        """A copy of the rows at these positions, or a view of a slice."""
        sliced = isinstance(chosen, slice)
        arrays = (part[chosen] if sliced else part.take(chosen, axis=0) for part in self[:-1])
        return Rows._make([*arrays, self.bags.take(chosen)])

    def narrowed(self, read: Schema, used: Schema) -> "Rows":
        """Rows that were read with one schema, as another that has fewer of its columns would have read them."""

        def kept(array: Any, had: list[Codec], wanted: list[Codec]) -> Any:
            places = {codec.name: at for at, codec in enumerate(had)}
            chosen = np.array([places[codec.name] for codec in wanted], np.intp)
            return array if len(had) == len(wanted) else array.take(chosen, axis=1)

        keys = kept(self.keys, read.categories, used.categories)
        return self._replace(keys=keys, numbers=kept(self.numbers, read.numbers, used.numbers))

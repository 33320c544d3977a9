"""Rows of a log as arrays: a key for each category and a float for each number."""

import functools
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.codec import Codec
from gbdtlr.columns.schema import Schema
from gbdtlr.runtime.arrays import Doubles, Keys, Positions, Singles
from gbdtlr.runtime.bags import Bags
from gbdtlr.runtime.hashing import GOLDEN, mix, mixed
from gbdtlr.runtime.jit import kernel


class Rows(NamedTuple):
    """What was not read is zero, or one for weights and trials."""

    keys: Keys  # [rows, categories]
    numbers: Singles  # [rows, numbers]
    label: Doubles
    weight: Doubles
    trials: Doubles  # the independent observations that a row stands for. Its label is their mean, its weight their sum
    time: Doubles  # seconds
    bags: Bags  # of keys

    @classmethod
    def of(cls, keys: Keys, numbers: Singles) -> "Rows":
        """Rows that have nothing else."""
        size = len(keys)
        return cls(
            keys, numbers, np.zeros(size), np.ones(size), np.ones(size), np.zeros(size), Bags.none(size)
        )

    @classmethod
    def blank(cls, schema: Schema, size: int = 1) -> "Rows":
        keys, numbers = (
            np.zeros((size, len(schema.categories)), np.uint64),
            np.zeros((size, len(schema.numbers)), "f4"),
        )
        return cls.of(keys, numbers)._replace(bags=Bags.empty(size, len(schema.bags)))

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

        def places(had: list[Codec], wanted: list[Codec]) -> Any:
            found = {codec.name: at for at, codec in enumerate(had)}
            return np.array([found[codec.name] for codec in wanted], np.intp)

        def kept(array: Any, had: list[Codec], wanted: list[Codec]) -> Any:
            return array if len(had) == len(wanted) else array.take(places(had, wanted), axis=1)

        keys, numbers = (
            kept(self.keys, read.categories, used.categories),
            kept(self.numbers, read.numbers, used.numbers),
        )
        return self._replace(keys=keys, numbers=numbers, bags=self.bags.only(places(read.bags, used.bags)))

    def columns(self, schema: Schema) -> Iterator[tuple[Codec, Keys | None, Singles | None]]:
        """Each column that is a category or a number, with its keys or its numbers, or both."""
        keys, numbers = iter(self.keys.T), iter(self.numbers.T)
        for codec in schema.columns:
            if codec.category or codec.number:
                yield codec, next(keys) if codec.category else None, next(numbers) if codec.number else None

    def hashes(self) -> tuple[Keys, Keys]:
        """Of each row's inputs and time; and of those and its label. Saved models hold the second."""
        bags = self.bags._replace(values=self.bags.values.view(np.uint32))
        return _hashes(
            self.keys,
            self.numbers.view(np.uint32),
            bags,
            self.label.view(np.uint64),
            self.time.view(np.uint64),
        )


def joint_keys(keys: Keys, columns: Iterable[int]) -> Keys:
    """One key for each row, from those of some of its categories."""
    return functools.reduce(
        lambda joint, at: mixed((joint ^ keys[:, at]) + GOLDEN), columns, np.zeros(len(keys), np.uint64)
    )


@kernel
def _hashes(keys: Keys, numbers: Positions, bags: Bags, label: Keys, time: Keys) -> tuple[Keys, Keys]:
    cells, whole = np.empty(len(keys), np.uint64), np.empty(len(keys), np.uint64)
    for row in range(len(keys)):
        inputs = np.uint64(0)
        for column in range(keys.shape[1]):
            inputs += mix(keys[row, column] + np.uint64(column) * GOLDEN)
        for column in range(numbers.shape[1]):
            inputs += mix(numbers[row, column] - np.uint64(column + 1) * GOLDEN)
        for bag in range(bags.bounds.shape[1] - 1):
            for at in range(bags.bounds[row, bag], bags.bounds[row, bag + 1]):
                inputs += mix(mix(bags.items[at] + np.uint64(bag + 1) * GOLDEN) + bags.values[at])
        cells[row], whole[row] = mix(inputs + mix(time[row])), mix(inputs + mix(mix(label[row]) ^ time[row]))
    return cells, whole

"""Reading the keys and times that logs are joined by. Keys match as categories do."""

import functools
import operator
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from gbdtlr.columns.cells import MISSING_KEY
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.kinds import Evidence, infer_time_format
from gbdtlr.columns.reading import Reading
from gbdtlr.columns.rows import joint_keys
from gbdtlr.columns.schema import Schema
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.log import Log
from gbdtlr.runtime.arrays import Doubles, Keys
from gbdtlr.runtime.errors import GbdtlrError

NO_KEY = np.uint64(0)  # of a row that lacks any part of its key, and so matches nothing


class Keyed(NamedTuple):
    """How one log's rows are keyed and timed."""

    reading: Reading

    @classmethod
    def of(cls, log: Log, codecs: Sequence[Codec], time: str | None = None, time_format: str = "") -> "Keyed":
        schema = Schema(tuple(codecs), (), "", time=time, time_format=time_format)
        names = {name: log.require(name) for name in filter(None, [*schema.inputs, time])}
        return cls(Reading(schema, names, decimal=log.options.decimal))

    def read(self, batch: Batch) -> tuple[Keys, Doubles]:
        """`batch` has the log's own names."""
        names = self.reading.names
        rows = self.reading.rows(
            Batch(batch.table.select(list(names.values())).rename_columns(list(names)), batch.origins)
        )
        keys = joint_keys(rows.keys, range(rows.keys.shape[1]))
        return np.where((rows.keys == MISSING_KEY).any(axis=1), NO_KEY, keys), rows.time


def key_codecs(names: Sequence[str], *logs: Log) -> list[Codec]:
    """One for each column, from the first rows of all the logs."""
    heads = [(log, log.first_rows([log.require(name) for name in names])) for log in logs]
    found = (
        [Evidence.of(head, log.require(name), None, numeric=False) for log, head in heads] for name in names
    )
    return [
        functools.reduce(operator.add, each).category(name) for name, each in zip(names, found, strict=True)
    ]


def time_format(log: Log, name: str, default: str | None = None) -> str:
    """`default` serves where the column's first rows are empty or can be read in two ways."""
    column = log.first_rows([name := log.require(name)]).table[name]
    try:
        return infer_time_format(column, name)
    except GbdtlrError:
        if default:
            return default
        raise

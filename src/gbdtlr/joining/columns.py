"""Copying a log's columns to another file, where they must mean the same."""

from collections.abc import Container
from typing import NamedTuple

import pyarrow as pa

from gbdtlr.columns.cells import TEXT
from gbdtlr.columns.codec import Codec
from gbdtlr.columns.decimals import read_marked
from gbdtlr.columns.kinds import Evidence
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.log import Log


class Columns(NamedTuple):
    read: list[str]  # all of the log's
    names: list[str]  # those that are copied
    commas: dict[str, Codec]  # numbers with a decimal comma, which only their own file makes plain
    decimal: str | None

    @classmethod
    def of(cls, log: Log, without: Container[str]) -> "Columns":
        log, decimal = log.surveyed(), log.options.decimal
        names = [name for name in log.columns if name not in without]
        head = log.first_rows(list(log.columns))
        suspects = names if decimal == "," or head.origins[0].semicolons else []
        codecs = (Evidence.of(head, name, decimal).codec(name) for name in suspects)
        return cls(list(log.columns), names, {c.name: c for c in codecs if c.decimal == ","}, decimal)

    def copied(self, batch: Batch) -> list[pa.Array]:
        arrays = (
            self._plain(batch, name) if name in self.commas else batch.typed(name) for name in self.names
        )
        return [array.cast(pa.string()) if array.type == pa.string_view() else array for array in arrays]

    def _plain(self, batch: Batch, name: str) -> pa.Array:
        cells = read_marked(self.commas[name], batch, self.decimal)[0]
        batch.refuse(name, cells.kinds == TEXT, "It is a column of numbers with a decimal comma.")
        return pa.array(cells.numbers, from_pandas=True)

"""Side tables, which are held in memory and looked up by key."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from gbdtlr.joining.columns import Columns
from gbdtlr.joining.keys import NO_KEY, Keyed, key_codecs
from gbdtlr.logs.chunks import Batch
from gbdtlr.logs.log import Log
from gbdtlr.runtime.arrays import Keys
from gbdtlr.runtime.errors import GbdtlrError, quoted


@dataclass(frozen=True)
class SideTable:
    name: str
    keyed: Keyed  # of the impressions
    keys: Keys  # rising
    table: pa.RecordBatch  # in that order, without the key's columns

    @classmethod
    def of(cls, name: str, log: Log, on: Sequence[str], impressions: Log) -> "SideTable":
        codecs = key_codecs(on, impressions, log)
        own, columns = Keyed.of(log, codecs), Columns.of(log, without=[log.require(one) for one in on])
        batches = [chunk.read(columns.read) for chunk in log.chunks(columns.read)]
        keys = np.concatenate([own.read(batch)[0] for batch in batches])
        order = np.argsort(keys, kind="stable")[np.count_nonzero(keys == NO_KEY) :]
        if len(again := order[1:][keys[order][1:] == keys[order][:-1]]):
            origins = tuple(origin for batch in batches for origin in batch.origins)
            where = Batch(batches[0].table, origins).where(int(again.min()))
            raise GbdtlrError(
                f"{where}: the side table repeats a key of {quoted(','.join(on))}. It needs one row for each."
            )
        if not (len(order) and columns.names):
            raise GbdtlrError(f"The side table {quoted(name)} has no keys, or nothing else.")
        parts = [pa.table(columns.copied(batch), columns.names) for batch in batches]
        table = pa.concat_tables(parts, promote_options="permissive").take(order)
        whole = pa.record_batch([column.combine_chunks() for column in table.columns], columns.names)
        return cls(name, Keyed.of(impressions, codecs), keys[order], whole)

    def look_up(self, impressions: Batch) -> tuple[list[pa.Array], int]:
        """Its columns for some impressions, and how many of those it has a row for."""
        keys = self.keyed.read(impressions)[0]
        places = np.searchsorted(self.keys, keys).clip(0, len(self.keys) - 1)
        found = self.keys[places] == keys
        return self.table.take(pa.array(places, mask=~found)).columns, int(found.sum())

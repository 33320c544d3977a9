"""The first batches given to `partial_fit`. Updates add no crosses or trees, so a model of few rows is retrained."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from gbdtlr.logs.request import Names
from gbdtlr.logs.texts import as_text

LABEL, WEIGHT = "gbdtlr label", "gbdtlr weight"  # the last two columns of a batch
_ENOUGH_ROWS, _ENOUGH_CELLS = 100_000, 5_000_000  # trees of this many rows serve, and the batches are let go


@dataclass(frozen=True)
class Stream:
    batches: tuple[pa.Table, ...]
    trained_on: int = 0  # rows
    varied: bool = False  # whether those had more than one label

    @property
    def rows(self) -> int:
        return sum(map(len, self.batches))

    @property
    def due(self) -> bool:
        """Whether to train afresh. Doubling keeps the cost of all the trainings to twice that of the last."""
        return self.rows >= 2 * self.trained_on or (not self.varied and len(self._labels()) > 1)

    def then(self, batch: pa.Table) -> "Stream":
        columns = Names(batch.column_names, "X").positions(names := self.batches[0].column_names)
        return replace(self, batches=(*self.batches, batch.select(columns).rename_columns(names)))

    def trained(self) -> "Stream | None":
        enough = self.rows >= min(_ENOUGH_ROWS, _ENOUGH_CELLS / self.batches[0].num_columns)
        varied = len(self._labels()) > 1
        return None if enough and varied else Stream((_joined(self.batches),), self.rows, varied)

    def table(self, *, clicks: bool) -> pa.Table:
        """All the rows. While they have one class, half a row of the other stands in, as in Jeffreys's prior."""
        table, labels = _joined(self.batches), self._labels()
        if not clicks or len(labels) != 1:
            return table
        other = table[:1].drop_columns([LABEL, WEIGHT]).append_column(LABEL, pa.array(1 - labels))
        return _joined((table, other.append_column(WEIGHT, pa.array([table[WEIGHT].to_numpy().mean() / 2]))))

    def _labels(self) -> np.ndarray:
        table = pa.concat_tables(batch.select([LABEL, WEIGHT]) for batch in self.batches)
        return np.unique(table[LABEL].to_numpy()[table[WEIGHT].to_numpy() > 0])


def _joined(batches: tuple[pa.Table, ...]) -> pa.Table:
    """A column whose type differs between batches becomes text, as a file would hold it."""
    names, columns = batches[0].column_names, []
    for name, *parts in zip(names, *(batch.columns for batch in batches), strict=True):
        chunks = [chunk for part in parts for chunk in part.chunks]
        alike = len({chunk.type for chunk in chunks}) == 1
        columns.append(pa.chunked_array(chunks if alike else [as_text(chunk, name) for chunk in chunks]))
    return pa.table(columns, names).combine_chunks()

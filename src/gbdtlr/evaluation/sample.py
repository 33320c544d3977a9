"""An even sample of a log's scored rows, which merges and so takes bounded memory."""

from dataclasses import dataclass

import numpy as np

from gbdtlr.columns.rows import Rows
from gbdtlr.runtime.arrays import Doubles, Keys

FEWEST_ROWS, _MOST_ROWS = 10_000, 60_000  # in a full sample: the wider the rows, the fewer
_CELLS = 2_000_000
_GOLDEN = (5**0.5 - 1) / 2  # its multiples, modulo one, spread evenly and follow no period of the log


def even_draws(count: int) -> Doubles:
    return np.arange(1, count + 1, dtype=np.float64) * _GOLDEN % 1


@dataclass(frozen=True)
class Reservoir:
    """The rows with the lowest draws, in that order, so that its first rows are an even sample too."""

    draws: Doubles
    rows: Rows
    predicted: Doubles
    groups: Keys  # as `Moments` takes them
    ceiling: float  # every row with a lower draw is here

    @classmethod
    def of(cls, rows: Rows, predicted: Doubles, groups: Keys) -> "Reservoir":
        return cls(np.where(rows.weight > 0, even_draws(rows.size), 1), rows, predicted, groups, 1)._trimmed()

    def __add__(self, other: "Reservoir") -> "Reservoir":
        draws, predicted, groups = (
            np.append(getattr(self, name), getattr(other, name)) for name in ("draws", "predicted", "groups")
        )
        rows = Rows.join([self.rows, other.rows])
        return Reservoir(draws, rows, predicted, groups, min(self.ceiling, other.ceiling))._trimmed()

    def _trimmed(self) -> "Reservoir":
        rows, order = self.rows, np.argsort(self.draws, kind="stable")
        width = rows.keys.shape[1] + rows.numbers.shape[1] + len(rows.bags.items) // max(rows.size, 1)
        size = min(max(_CELLS // max(width, 1), FEWEST_ROWS), _MOST_ROWS)
        ceiling = min(self.ceiling, self.draws[order[size]]) if size < len(order) else self.ceiling
        kept = order[: min(size, np.count_nonzero(self.draws <= min(ceiling, np.nextafter(1, 0))))]
        return Reservoir(self.draws[kept], rows.take(kept), self.predicted[kept], self.groups[kept], ceiling)

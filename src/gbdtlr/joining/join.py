"""The join: a first pass labels the impressions, and a second copies them out, in their own order."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, BinaryIO

import msgspec
import numpy as np

from gbdtlr.joining.attribution import Clicks
from gbdtlr.joining.columns import Columns
from gbdtlr.joining.labels import ALMOST_NOTHING, Labels
from gbdtlr.joining.tables import SideTable
from gbdtlr.logs.buffers import from_numpy
from gbdtlr.logs.chunks import Batch, Chunk
from gbdtlr.logs.log import Log, open_log
from gbdtlr.logs.request import fold
from gbdtlr.logs.writing import Form, writer
from gbdtlr.runtime.arrays import Flags
from gbdtlr.runtime.atomic import Kind
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.runtime.executor import Executor, Task, results

LABEL = "click"


class Joined(msgspec.Struct, frozen=True):
    impressions: int
    rows: int  # that were written; the other impressions' labels are not known yet
    clicked: int | None  # of those
    clicks: Clicks | None
    tables: dict[str, int]  # the impressions that found a row in each
    notes: list[str]
    dated: bool = True  # else the delays are bare numbers

    def as_dict(self) -> dict[str, Any]:
        return {name: value for name, value in msgspec.to_builtins(self).items() if name != "dated"}


def output_names(columns: Columns, tables: Sequence[SideTable], *, labelled: bool) -> list[str]:
    """A side table's column whose name is taken gets the table's name in front."""
    names = list(columns.names)
    if labelled and LABEL in map(fold, names):
        raise GbdtlrError(
            f"The impressions already have a column {quoted(LABEL)}, which the join would add. Rename it."
        )
    for side in tables:
        taken, stem = {*map(fold, names), LABEL}, Path(side.name).name.partition(".")[0]
        names += [f"{stem}.{name}" if fold(name) in taken else name for name in side.table.column_names]
    for name, count in Counter(map(fold, names)).items():
        if count > 1:
            raise GbdtlrError(f"Two side tables would both add a column {quoted(name)}. Rename one.")
    return names + [LABEL] * labelled


def joined_kind(names: list[str]) -> Kind:
    def holds(path: Path) -> bool:
        try:
            columns = open_log(path).columns
        except GbdtlrError:
            return False
        return columns[0] == names[0] and columns[-1] == names[-1]

    return Kind("a log that was joined like this one", holds)


def write_joined(
    impressions: Log,
    columns: Columns,
    labels: Labels | None,
    tables: Sequence[SideTable],
    form: Form,
    stream: BinaryIO,
    executor: Executor,
) -> Joined:
    if labels and not labels.known.any():
        raise GbdtlrError(
            "Every impression's window is still open at the logs' end. Pass a shorter `--window`, or longer logs."
        )
    rows, found = 0, np.zeros(len(tables), np.int64)

    def parts() -> Iterator[Task[tuple[Any, list[int]]]]:
        nonlocal rows
        batches = executor.read(impressions.shares(columns.read), Chunk.read, columns.read)
        for batch in results(executor, batches):
            own, rows = slice(rows, rows + batch.rows), rows + batch.rows
            flags = (labels.clicked[own], labels.known[own]) if labels else None
            yield executor.submit(_part, batch, columns, tables, form, flags)

    with writer(stream, form) as write:
        for part, counts in results(executor, parts()):
            write(part)
            found += np.array(counts, np.int64)
    for side, count in zip(tables, found.tolist(), strict=True):
        if count <= ALMOST_NOTHING * rows:
            raise GbdtlrError(
                f"Only {count:,} of {rows:,} impressions find a row in {quoted(side.name, 300)}."
                " Do both spell the key alike?"
            )
    matched = {side.name: count for side, count in zip(tables, found.tolist(), strict=True)}
    if not labels:
        return Joined(rows, rows, None, None, matched, [])
    clicked = int(np.count_nonzero(labels.clicked & labels.known))
    return Joined(rows, int(labels.known.sum()), clicked, labels.clicks, matched, labels.notes, labels.dated)


def _part(
    batch: Batch, columns: Columns, tables: Sequence[SideTable], form: Form, flags: tuple[Flags, Flags] | None
) -> tuple[Any, list[int]]:
    """A batch as it is written, and how many of its rows each side table has."""
    found = [side.look_up(batch) for side in tables]
    arrays = [*columns.copied(batch), *(array for added, _ in found for array in added)]
    if flags:
        clicked, known = flags
        arrays.append(from_numpy(clicked.view(np.int8)))
        if not known.all():
            kept = from_numpy(np.flatnonzero(known))
            arrays = [array.take(kept) for array in arrays]
    return form.part(arrays)[0], [count for _, count in found]

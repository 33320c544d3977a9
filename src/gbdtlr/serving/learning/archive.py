"""Closed impressions, from the journal to Parquet. The main process does this, so that no request waits for it."""

import logging
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from gbdtlr.columns.schema import Schema
from gbdtlr.logs.buffers import from_numpy, from_texts
from gbdtlr.logs.nested import flat, gathered
from gbdtlr.logs.request import fold
from gbdtlr.logs.writing import Form, writer
from gbdtlr.model.live_stage import HELD, WITHHELD
from gbdtlr.runtime.arrays import Bytes, Doubles
from gbdtlr.runtime.atomic import replacing
from gbdtlr.runtime.errors import GbdtlrError, quoted
from gbdtlr.serving.learning.folder import Checkpoint, Folder, Labels, Settings
from gbdtlr.serving.learning.journal import segments, shown_between
from gbdtlr.serving.requests import REQUEST

_PART_ROWS, _PART_BYTES = 100_000, 32 << 20  # that are held in memory for one file
# That the model does not use: a client that makes up names must not widen the log for ever.
_SPARE_COLUMNS = 1000
_ID = "impression_id"
_log = logging.getLogger("gbdtlr")

Record = dict[str, Any]


class Archive:
    """A file is named by its first impression's number, so work that was cut short can be done again."""

    def __init__(self, settings: Settings) -> None:
        self._folder, self._most_bytes, self._logged = Folder(settings.path), settings.most_bytes, ""
        self._done: Checkpoint | None = None
        for folder in (self._folder.log, self._folder.withheld):
            for partial in folder.glob(".*.partial"):
                partial.unlink()

    def poll(self) -> None:
        try:
            self._catch_up()
            self._logged = ""
        except (GbdtlrError, OSError) as fault:
            if str(fault) != self._logged:
                self._logged = str(fault)
                _log.error("The joined rows wait in the journal. %s", fault)

    def _catch_up(self) -> None:
        folder = self._folder
        if (checkpoint := folder.checkpoint()) is None or checkpoint == self._done:
            return
        for path in sorted(folder.journal.glob("*.labels")):
            labels = folder.read(path, Labels)
            if labels and labels.first + len(labels.verdicts) <= checkpoint.closed:
                self._write(labels)
                path.unlink()
        for segment, following in pairwise(
            [*(one for one in segments(folder.journal) if one < checkpoint.segment), checkpoint.segment]
        ):
            if following.shown <= max(checkpoint.closed, segment.shown):  # none of its impressions is open
                segment.path(folder.journal).unlink()
        self._done = checkpoint

    def _write(self, labels: Labels) -> None:
        amounts, withheld = np.frombuffer(labels.amounts), _withheld(np.frombuffer(labels.verdicts, np.uint8))
        done = 0
        for records in _parts(self._folder.journal, labels):
            own, columns = slice(done, done + len(records)), self._columns(labels.schema, records)
            columns[labels.schema.label] = _label_column(labels.schema, amounts[own])
            for folder, chosen in (
                (self._folder.log, ~withheld[own]),
                (self._folder.withheld, withheld[own]),
            ):
                if len(rows := np.flatnonzero(chosen)):
                    folder.mkdir(exist_ok=True)
                    form = Form(list(columns), None, False)
                    with (
                        replacing(folder / f"part-{labels.first + done:015}.parquet") as stream,
                        writer(stream, form) as write,
                    ):
                        write(form.part([column.take(from_numpy(rows)) for column in columns.values()])[0])
                    self._trim(folder)
            done = own.stop

    def _columns(self, schema: Schema, records: list[Record]) -> dict[str, pa.Array]:
        """As text. Each file has all the columns of those before it."""
        path = self._folder.journal / "columns"
        earlier, names = Folder.read(path, list[str]) or [], dict[str, str]()
        for name in [*filter(None, [schema.time]), *schema.inputs, *earlier]:
            names.setdefault(fold(name), name)
        for name in dict.fromkeys(name for record in records for name in record):
            if len(names) < len(schema.inputs) + _SPARE_COLUMNS:
                names.setdefault(fold(name), name)
        names.pop(fold(schema.label), None)
        if set(names.values()) != set(earlier):
            Folder.write(path, list(names.values()))
        return gathered(records, list(names.values()), "the journal")[0]

    def _trim(self, folder: Path) -> None:
        parts, total = sorted(folder.glob("part-*.parquet"), reverse=True), 0
        for at, path in enumerate(parts):
            total += path.stat().st_size
            if at and total > self._most_bytes:
                path.unlink()
                _log.warning("Removed %s, to keep within --max-gb.", quoted(path, 300))


def _parts(journal: Path, labels: Labels) -> Iterator[list[Record]]:
    schema, records, size = labels.schema, list[Record](), 0
    whole = frozenset(map(fold, schema.inputs))
    for event in shown_between(journal, labels.first, labels.first + len(labels.verdicts)):
        request = REQUEST.decode(event.body)
        context = _flat(request.context or {}, whole)
        for row, key, id in zip(request.rows, event.keys, request.ids or (), strict=True):
            if key:
                records.append({schema.id or _ID: id} | context | _flat(row, whole))
        if (size := size + len(event.body)) >= _PART_BYTES or len(records) >= _PART_ROWS:
            yield records
            records, size = [], 0
    if records:
        yield records


def _flat(row: Record, whole: frozenset[str]) -> Record:
    """A record that is nested too deeply, and that the model does not read, stays JSON."""
    try:
        return dict(flat(row, whole))
    except GbdtlrError:
        return row


def _withheld(verdicts: Bytes) -> Any:
    """Labels that were held in doubt are withheld too, where the doubt was borne out."""
    settled = np.append(np.flatnonzero(verdicts != HELD), len(verdicts))
    return np.append(verdicts, HELD)[settled[np.searchsorted(settled, np.arange(len(verdicts)))]] == WITHHELD


def _label_column(schema: Schema, amounts: Doubles) -> pa.Array:
    """As the training log spelt it. Amounts were kept scaled, which leaves their last digits in doubt."""
    if schema.task == "regression":
        return from_numpy(np.array([float(f"{amount:.12g}") for amount in amounts.tolist()]))
    clicks = from_numpy(amounts.astype(np.int8))
    return from_texts([schema.negative or "0", schema.positive]).take(clicks) if schema.positive else clicks

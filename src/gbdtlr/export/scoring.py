"""Scoring rows of C strings: they are copied end to end, and read and scored as rows of dicts are."""

from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.schema import Schema
from gbdtlr.columns.spelt_rows import RowReader, read_parted
from gbdtlr.export.composing import Composer, compose, composer
from gbdtlr.export.patterns import Patterns, respell
from gbdtlr.export.status import BAD_CELL, OK, TOO_LONG
from gbdtlr.export.system import doubles_at, string_at, words_at
from gbdtlr.logs.request import MAX_ROW_BYTES
from gbdtlr.model.scoring import CACHED_ROWS, Scorer, Workspace, score
from gbdtlr.runtime.arrays import Bytes, Doubles, Ints, Positions
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer

_SLACK = 1 << 16  # bytes for a time that several cells read, and for text that composing lengthens


class Intake(NamedTuple):
    """How the caller's strings become the reader's text."""

    width: int  # the caller's columns
    columns: Ints  # [cells]: which of them each of the reader's cells is
    patterns: Patterns
    composer: Composer
    text: Bytes
    codes: Positions  # room for composing

    @classmethod
    def of(cls, schema: Schema) -> "Intake":
        places = {name: at for at, name in enumerate(schema.inputs)}
        columns = read_only(np.array([places[codec.column] for codec in schema.cells]))
        text = np.empty(MAX_ROW_BYTES + _SLACK, np.uint8)
        codes = np.empty(3 * len(text) // 2, np.uint32)  # two bytes hold up to three parts
        return cls(len(places), columns, Patterns.of(schema.cells), composer(), text, codes)


class Room(NamedTuple):
    """All that scoring needs besides the model. Its writable arrays are a caller's own, and start as zeros."""

    intake: Intake
    reader: RowReader
    workspace: Workspace
    scores: Doubles  # [rows, 1]
    unseen: Ints  # empty, since nothing is counted

    @classmethod
    def of(cls, schema: Schema, scorer: Scorer) -> "Room":
        reader = RowReader.of(schema, CACHED_ROWS)
        workspace, scores = Workspace.room(scorer, reader.rows), np.empty((CACHED_ROWS, 1))
        return cls(Intake.of(schema), reader, workspace, scores, np.zeros(0, np.int64))


@uncounted_kernel
def score_strings(scorer: Scorer, room: Room, cells: int, count: int, results: int) -> int:
    """`gbdtlr_predict`. A row that cannot be read gets NaN, and the first of those gives the status."""
    intake, reader, workspace, scores, unseen = room
    rows, text, out = reader.rows, intake.text, doubles_at(results)
    status, first, singly = OK, 0, 0
    while first < count:
        size = min(1 if first < singly else CACHED_ROWS, count - first)
        fault = _gather(intake, words_at(cells), first, size, reader.starts)
        if not fault and not read_parted(reader, reader.whole, text, size):
            fault = BAD_CELL
        if fault and size > 1:  # one row's fault, or no room for them all
            singly = first + size
            continue
        if not fault:
            score(scorer, rows.keys[:size], rows.numbers[:size], rows.bags, workspace, scores[:size], unseen)
        for row in range(size):
            out[first + row] = np.nan if fault else scores[row, 0]
        status, first = status or fault, first + size
    return status


@uncounted_kernel
def _gather(intake: Intake, strings: Any, first: int, size: int, starts: Any) -> int:
    """Put some rows' strings in the text, as Python would spell them, and note where each starts."""
    width, columns, patterns, tables, text, codes = intake
    starts[0] = start = 0
    for row in range(size):
        for cell in range(len(columns)):
            stop, bits = _copy(strings[(first + row) * width + columns[cell]], text, start)
            if stop >= len(text):
                return TOO_LONG
            if len(patterns.steps) and patterns.bounds[cell] < patterns.bounds[cell + 1]:
                stop = respell(patterns, cell, text, start, stop)
            elif bits > 127:
                stop = compose(tables, text, start, stop, codes)
            if stop < 0:
                return -stop
            starts[row * len(columns) + cell + 1] = start = stop + 1
    return OK


@scanner
def _copy(address: int, text: Bytes, start: int) -> tuple[int, int]:
    """Copy as much of a C string as fits. Gives where it stops, and its bytes ORed together."""
    string, out, stop, bits = string_at(address), pointer(text), start, 0
    while address and stop < len(text) and string[stop - start]:
        byte = string[stop - start]
        out[stop], stop, bits = byte, stop + 1, bits | byte
    return stop, bits

"""Cells that `read_cells` lets pass, but that a table's reader refuses, or reads otherwise."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from gbdtlr.columns.cells import TEXT, byte_at, cell_number, plain_number, trimmed
from gbdtlr.columns.codec import Codec
from gbdtlr.runtime.arrays import Bytes, Ints
from gbdtlr.runtime.jit import read_only, scanner, uncounted_kernel
from gbdtlr.runtime.memory import pointer


class Doubts(NamedTuple):
    """Which of a row's cells to look at again."""

    long_ids: Ints  # they may have been rounded
    lenient: Ints  # a number with other marks may have been excused as a word

    @classmethod
    def of(cls, codecs: Sequence[Codec]) -> "Doubts":
        long_ids = [codec.exact == "digits" for codec in codecs]
        lenient = [c.number and c.lenient and not (c.time_format or c.boolean) for c in codecs]
        return cls(read_only(np.flatnonzero(long_ids)), read_only(np.flatnonzero(lenient)))


@uncounted_kernel
def in_doubt(doubts: Doubts, codecs: Any, text: Any, starts: Any, spare: Bytes) -> bool:
    """Whether any row has such a cell. The cells lie as for `read_cells`, a byte apart."""
    data = pointer(text)
    for first in range(0, len(starts) - 1, len(codecs)):
        for at in doubts.long_ids:
            start, stop = trimmed(data, np.int64(starts[first + at]), np.int64(starts[first + at + 1]) - 1)
            if _is_rounded(data, start, stop):
                return True
        for at in doubts.lenient:
            start, stop = trimmed(data, np.int64(starts[first + at]), np.int64(starts[first + at + 1]) - 1)
            if _has_other_marks(data, start, stop, codecs[at].decimal, spare):
                return True
    return False


@scanner
def _is_rounded(data: Any, start: int, stop: int) -> bool:
    """As 6.23613E+18 is."""
    return (
        stop - start > 6 and byte_at(data, stop - 3) == ord("+") and byte_at(data, stop - 4) | 32 == ord("e")
    )


@scanner
def _has_other_marks(data: Any, start: int, stop: int, own: int, spare: Bytes) -> bool:
    """Whether it is a number under some decimal mark, but not under its column's, which is 0 if plain."""
    if stop - start > len(spare) or (not own and cell_number(data, start, stop)[1] != TEXT):
        return False
    found = False
    for mark in (ord("."), ord(",")):
        size = plain_number(data, start, stop, np.uint8(mark), spare)  # type: ignore[arg-type]
        if cell_number(pointer(spare), np.intp(0), size)[1] != TEXT:  # type: ignore[arg-type]
            if mark == own:
                return False
            found = True
    return found

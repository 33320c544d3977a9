"""The journal: all that has changed the loop, in order, written before it is answered.

A record is its length, a checksum and an event. A segment's name holds its own number, and the number of
impressions that were shown before it.
"""

import contextlib
import os
import struct
import zlib
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO, NamedTuple

import msgspec


class Shown(msgspec.Struct, array_like=True, tag=0, gc=False):
    keys: list[int]  # for each row; 0 if it was not remembered
    body: bytes  # of the request


class Clicked(msgspec.Struct, array_like=True, tag=1, gc=False):
    keys: list[int]
    amounts: list[float]


class Ticked(msgspec.Struct, array_like=True, tag=2, gc=False):
    """Rows that were only scored have moved the clock."""

    times: list[float]


class Withheld(msgspec.Struct, array_like=True, tag=3, gc=False):
    """The open impressions may have missed their clicks."""


Event = Shown | Clicked | Ticked | Withheld
_LARGEST = 1 << 26  # bytes: well past the largest request
_FRAME = struct.Struct("<II")
_ENCODE, _DECODE = msgspec.msgpack.Encoder().encode, msgspec.msgpack.Decoder(Event).decode


class Segment(NamedTuple):
    number: int
    shown: int

    def path(self, folder: Path) -> Path:
        return folder / f"{self.number:09}-{self.shown}.events"

    def events(self, folder: Path) -> Iterator[Event]:
        """Up to the first record that is not whole, which no client was told of."""
        with contextlib.suppress(FileNotFoundError), self.path(folder).open("rb") as stream:
            while len(frame := stream.read(_FRAME.size)) == _FRAME.size:
                size, checksum = _FRAME.unpack(frame)
                if not 0 < size <= _LARGEST or zlib.crc32(record := stream.read(size)) != checksum:
                    return
                yield _DECODE(record)


def segments(folder: Path) -> list[Segment]:
    return sorted(Segment(*map(int, path.stem.split("-"))) for path in folder.glob("[0-9]*-[0-9]*.events"))


def shown_between(folder: Path, start: int, stop: int) -> Iterator[Shown]:
    """The requests that showed these impressions, with 0 for the key of any other row."""
    found = segments(folder)
    for segment, following in pairwise([*found, Segment(0, stop)]):
        number, end = segment.shown, min(following.shown, stop)
        for event in segment.events(folder) if max(number, start) < end else ():
            if isinstance(event, Shown):
                for at in [at for at, key in enumerate(event.keys) if key]:
                    event.keys[at] *= start <= number < end
                    number += 1
                if any(event.keys):
                    yield event
            if number >= end:
                break


class Journal:
    """Writes new segments only, so that a torn record is always a segment's last."""

    def __init__(self, folder: Path, segment: Segment) -> None:
        self._folder, self._segment, self._shown = folder, segment, segment.shown
        self._stream: BinaryIO | None = None
        self._unsynced: list[BinaryIO] = []
        self.written = 0  # bytes

    def append(self, event: Event) -> None:
        """After an OSError, the event is not in the journal, and can be appended again."""
        record = _ENCODE(event)
        rest = _FRAME.pack(len(record), zlib.crc32(record)) + record
        try:
            if self._stream is None:
                self._stream = self._segment.path(self._folder).open("wb", buffering=0)
                self._unsynced.append(self._stream)
            while rest:
                rest = rest[self._stream.write(rest) :]
        except OSError:
            self.seal()
            raise
        self.written += len(record)
        self._shown += len(event.keys) - event.keys.count(0) if type(event) is Shown else 0

    def seal(self) -> Segment:
        """Gives the segment that the next event will start."""
        if self._stream is not None:
            self._segment, self._stream = Segment(self._segment.number + 1, self._shown), None
        return self._segment

    def sync(self) -> None:
        """Put what has been written beyond a power cut. Another thread may append meanwhile."""
        for stream in list(self._unsynced):
            sealed = stream is not self._stream
            os.fsync(stream.fileno())
            if sealed:
                self._unsynced.remove(stream)
                stream.close()

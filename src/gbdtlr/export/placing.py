"""Giving each array of a kernel's arguments a place: in the library's image, or in a caller's own memory.

Arguments are nested tuples of arrays and constants. Nothing here knows their fields.
"""

from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

import numba
import numpy as np

from gbdtlr.export.private import Typed, array_at, constant, tuple_of

IMAGE_ALIGNMENT = 64  # a cache line, as the leaf tables expect


class Place(NamedTuple):
    """An array, without its contents."""

    home: int  # 0 for the image, or from 1 among the arrays of a seat
    offset: int  # bytes
    shape: tuple[int, ...]
    strides: tuple[int, ...]


class Placed(NamedTuple):
    kind: Any  # Numba's type
    parts: Any  # lists for the tuples, and places for the arrays


class Placer:
    """It writes the image as it goes. Writable views of one array stay views of one array."""

    def __init__(self, image: BinaryIO) -> None:
        self._image, self._owners = image, list[Any]()

    @property
    def sizes(self) -> list[int]:
        """The bytes in each of a seat's arrays."""
        return [owner.nbytes for owner in self._owners]

    def fixed(self, value: Any) -> Placed:
        """All in the image."""
        return Placed(numba.typeof(value), _walk(value, self._in_image))

    def room(self, value: Any) -> Placed:
        """With what is writable in a seat."""
        parts = _walk(
            value, lambda array: (self._in_seat if array.flags.writeable else self._in_image)(array)
        )
        return Placed(numba.typeof(value), parts)

    def _in_image(self, array: Any) -> Place:
        array = array if array.flags.forc else array.copy("K")
        self._image.write(bytes(-self._image.tell() % IMAGE_ALIGNMENT))
        place = Place(0, self._image.tell(), array.shape, array.strides)
        self._image.write(array.ravel("K").view(np.uint8).data)
        return place

    def _in_seat(self, array: Any) -> Place:
        owner = array if array.base is None else array.base
        if not any(owner is known for known in self._owners):
            self._owners.append(owner)
        home = 1 + [owner is known for known in self._owners].index(True)
        return Place(home, array.ctypes.data - owner.ctypes.data, array.shape, array.strides)


def _walk(value: Any, place: Callable[[Any], Place]) -> Any:
    if isinstance(value, tuple):
        return [_walk(part, place) for part in value]
    return place(value) if isinstance(value, np.ndarray) else value


def built(builder: Any, placed: Placed, address: Callable[[int], Any]) -> Typed:
    """The value, for a call from LLVM's code. `address` gives that of a home, as an integer."""
    kind, parts = placed
    if isinstance(parts, list):
        return tuple_of(
            builder, kind, [built(builder, Placed(*part), address) for part in zip(kind, parts, strict=True)]
        )
    if isinstance(parts, Place):
        home = address(parts.home)
        return array_at(builder, kind, builder.add(home, home.type(parts.offset)), parts.shape, parts.strides)
    return constant(builder, kind, parts)

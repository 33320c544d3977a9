"""The memory that callers work in. It is on the heap, since the threads of Java and Go have small stacks.

A call borrows a *seat*: a lock, then the addresses of a room's arrays, which are allocated on first use.
It starts looking at its own CPU's, so about one seat a core is ever filled, however many threads there are.
"""

from typing import Any

from gbdtlr.export.system import calloc, current_cpu, free, try_lock, unlock, words_at
from gbdtlr.runtime.arrays import Ints
from gbdtlr.runtime.jit import scanner, uncounted_kernel

SEATS = 4096  # calls at one instant; one more waits its turn
SEAT_ALIGNMENT = 128  # bytes; no two seats share a cache line, or a pair of them
_WORD = 8


@scanner
def seat_bytes(arrays: int) -> int:
    return (_WORD * (1 + arrays) // SEAT_ALIGNMENT + 1) * SEAT_ALIGNMENT


@uncounted_kernel
def take_seat(pool: int, sizes: Ints) -> Any:
    """The address of a seat that is now locked and has arrays of so many bytes, or 0 for want of memory."""
    place = current_cpu() % SEATS
    while not try_lock(words_at(pool + place * seat_bytes(len(sizes)))):
        place = (place + 1) % SEATS
    address = pool + place * seat_bytes(len(sizes))
    seat = words_at(address)
    for at in range(0 if seat[len(sizes)] else len(sizes)):
        seat[1 + at] = seat[1 + at] or calloc(max(sizes[at], 1), 1)
        if not seat[1 + at]:
            unlock(seat)
            return 0
    return address


@uncounted_kernel
def leave_seat(address: int) -> None:
    unlock(words_at(address))


@uncounted_kernel
def empty_seats(pool: int, arrays: int) -> None:
    """For when the library is unloaded. A seat in use is left alone, since other threads run during `exit`."""
    for place in range(SEATS):
        seat = words_at(pool + place * seat_bytes(arrays))
        if seat[1] and try_lock(seat):
            for at in range(1, 1 + arrays):
                free(seat[at])
                seat[at] = 0
            unlock(seat)

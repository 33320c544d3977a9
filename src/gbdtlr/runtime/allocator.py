"""Having the C library reuse freed memory. These settings are glibc's, and elsewhere nothing is done."""

import ctypes
import platform

_TRIM_THRESHOLD, _TOP_PAD, _MMAP_THRESHOLD = -1, -2, -3  # from malloc.h
_GLIBC = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None


def reuse_memory() -> None:
    """Each block makes and frees large arrays, and glibc would fault their pages in afresh each time.

    That is a third of a Dask worker's time, whose nanny has it give memory back at once. This setting
    holds for the whole process, so it is made only in the command line's and in a worker's.
    """
    if _GLIBC:
        for option, megabytes in ((_MMAP_THRESHOLD, 32), (_TOP_PAD, 64), (_TRIM_THRESHOLD, 64)):
            _GLIBC.mallopt(option, megabytes << 20)


def give_memory_back() -> None:
    """Return what has been freed to the system."""
    if _GLIBC:
        _GLIBC.malloc_trim(0)

"""Whether glibc gives back freed memory, which a process that lives for weeks must not keep."""

import ctypes
from functools import cache

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGE_BYTES = 2 << 20


def trim_heap() -> None:
    if libc := _glibc():
        # These would otherwise rise to suit the largest job so far.
        libc.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES)
        libc.malloc_trim(0)


def keep_heap() -> None:
    """For a replay, whose next block would otherwise fault in the pages of the last one again."""
    if libc := _glibc():
        libc.mallopt(M_MMAP_THRESHOLD, 2 * LARGE_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, 16 * LARGE_BYTES)


@cache
def _glibc() -> ctypes.CDLL | None:
    """Other C libraries are left alone."""
    libc = ctypes.CDLL(None)
    return libc if hasattr(libc, "malloc_trim") else None

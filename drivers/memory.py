"""Has glibc give back freed memory, which a process that lives for weeks would otherwise keep."""

import ctypes

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGE_BYTES = 2 << 20


def trim_heap() -> None:
    """Other C libraries are left alone."""
    libc = ctypes.CDLL(None)
    if hasattr(libc, "malloc_trim"):
        # These would otherwise rise to suit the largest job so far.
        libc.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES)
        libc.malloc_trim(0)

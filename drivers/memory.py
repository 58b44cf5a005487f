"""Gives back the memory that a long-lived process needed only for a while."""

import ctypes
import gc
import mmap
import sys

import psutil

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGE_BYTES = 2 << 20


def trim_heap() -> bool:
    """Gives back what has been freed. False if the C library is not glibc, which alone can."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(0)
    return trim is not None


def release_memory() -> None:
    """After the start. Most is code that has run once, such as LLVM's. Any use brings it back."""
    gc.collect()
    if sys.platform != "linux":
        return
    libc = ctypes.CDLL(None)
    if trim_heap():
        # Or it would keep as much as the largest job so far has needed, such as a clip's 30 MB.
        libc.mallopt(M_MMAP_THRESHOLD, LARGE_BYTES)
        libc.mallopt(M_TRIM_THRESHOLD, 2 * LARGE_BYTES)
    for region in psutil.Process().memory_maps(grouped=False):
        # A page that was ever written, as by the linker, has no copy in the file.
        unchanged = "w" not in region.perms and not (region.anonymous or region.swap)
        if unchanged and ".so" in region.path:
            start, end = (int(address, 16) for address in region.addr.split("-"))
            libc.madvise(ctypes.c_void_p(start), ctypes.c_size_t(end - start), mmap.MADV_DONTNEED)

"""Gives back the memory that a long-lived process needed only for a while."""

import ctypes
import gc
import mmap
import re
import sys
from pathlib import Path

M_TRIM_THRESHOLD, M_MMAP_THRESHOLD = -1, -3
LARGE_BYTES = 2 << 20
# Read-only, and with no page that was ever written, as by the linker, so the file has it all.
UNCHANGED_LIBRARY = re.compile(
    rb"(?m)^(\w+)-(\w+) r-[x-]p .*\.so[.\d]*\n"
    rb"(?:[A-Z].*\n)*?Anonymous: +0 kB\n(?:[A-Z].*\n)*?Swap: +0 kB"
)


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
    for start, end in UNCHANGED_LIBRARY.findall(Path("/proc/self/smaps").read_bytes()):
        address, size = int(start, 16), int(end, 16) - int(start, 16)
        libc.madvise(ctypes.c_void_p(address), ctypes.c_size_t(size), mmap.MADV_DONTNEED)

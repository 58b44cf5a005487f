"""A ring of bytes in memory that two processes share, with one writer and one reader.

The memory has no name, so it goes with the last process that holds it. The writer tells the reader
of new bytes through a pipe, which also orders the memory accesses.
"""

import mmap
import os
import sys
import tempfile

HEADER_BYTES = 64


def shared_memory() -> int:
    """A descriptor to hand to the other process."""
    if sys.platform == "linux":
        return os.memfd_create("setwatch-ring")
    else:
        with tempfile.TemporaryFile() as file:
            return os.dup(file.fileno())


class Ring:
    """Positions count bytes for as long as the memory lives, across writers."""

    def __init__(self, memory: int, size: int) -> None:
        if os.fstat(memory).st_size < HEADER_BYTES + size:
            os.ftruncate(memory, HEADER_BYTES + size)
        view = memoryview(mmap.mmap(memory, HEADER_BYTES + size))
        self.size = size
        self._read_to = view[:8].cast("Q")
        self._data = view[HEADER_BYTES:]
        self._write_at = self._read_to[0]

    def write(self, data: memoryview) -> int | None:
        """Where the bytes went, or None if there is no room for them all."""
        position = self._write_at
        if position + len(data) - self._read_to[0] > self.size:
            return None
        head, tail = self._regions(position, len(data))
        head[:], tail[:] = data[: len(head)], data[len(head) :]
        self._write_at += len(data)
        return position

    def read(self, position: int, length: int) -> bytearray:
        """A copy of these bytes. Everything before them may then be overwritten."""
        self._read_to[0] = position
        return bytearray().join(self._regions(position, length))

    def _regions(self, position: int, length: int) -> tuple[memoryview, memoryview]:
        start = position % self.size
        head = self._data[start : start + length]
        return head, self._data[: length - len(head)]

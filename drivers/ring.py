"""A ring of bytes in memory that two processes share, with one writer and one reader.

The memory has no name, so it goes with the last process that holds it. The writer tells the reader
of new bytes through a pipe, which also orders the memory accesses.
"""

import mmap
import os
import tempfile

HEADER_BYTES = 64


def shared_memory() -> int:
    """A descriptor to hand to the other process."""
    if hasattr(os, "memfd_create"):  # Some builds of Python for Linux lack it too.
        return os.memfd_create("setwatch-ring")
    folder = "/dev/shm" if os.access("/dev/shm", os.W_OK) else None  # Keeps it off the disk.
    with tempfile.TemporaryFile(dir=folder) as file:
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
        self._write_at = self._newest = self._read_to[0]

    @property
    def drained(self) -> bool:
        """Whether the reader has reached the last write, so that another writer may take over."""
        return self._read_to[0] == self._newest

    def write(self, data: bytearray) -> int | None:
        """Where the bytes went, or None if there is no room for them all."""
        position = self._write_at
        if position + len(data) - self._read_to[0] > self.size:
            return None
        start = position % self.size
        if (head := self.size - start) >= len(data):
            self._data[start : start + len(data)] = data
        else:
            self._data[start:], self._data[: len(data) - head] = data[:head], data[head:]
        self._newest, self._write_at = position, position + len(data)
        return position

    def read(self, position: int, length: int) -> bytearray:
        """A copy of these bytes. Everything before them may then be overwritten."""
        self._read_to[0] = position
        return copy_around(self._data, position, length)


def copy_around(ring: memoryview, position: int, length: int) -> bytearray:
    """Bytes that may wrap around the end of a ring."""
    start = position % len(ring)
    copy = bytearray(ring[start : start + length])
    if len(copy) < length:
        copy += ring[: length - len(copy)]
    return copy

"""Rings of bytes in memory that two processes share, each with one writer and one reader.

The memory has no name, so it goes with the last process that holds it.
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


def _map(memory: int, size: int) -> tuple[memoryview, memoryview]:
    """A header, and so many bytes. With -1 for `memory`, they are this process's own."""
    if memory >= 0 and os.fstat(memory).st_size < HEADER_BYTES + size:
        os.ftruncate(memory, HEADER_BYTES + size)
    view = memoryview(mmap.mmap(memory, HEADER_BYTES + size))
    return view[:HEADER_BYTES], view[HEADER_BYTES:]


class Ring:
    """Positions count bytes for as long as the memory lives, across writers.

    The writer tells the reader of new bytes through a pipe, which also orders the memory accesses.
    """

    def __init__(self, memory: int, size: int) -> None:
        header, self._data = _map(memory, size)
        self.size = size
        self._read_to = header.cast("Q")
        self._write_at = self._kept_from = self._read_to[0]

    @property
    def drained(self) -> bool:
        """Whether the reader has all that was written, so that another writer may take over."""
        return self._read_to[0] == self._write_at

    def write(self, data: bytearray) -> int | None:
        """Where the bytes went, or None if there is no room for them all."""
        position = self._write_at
        if self.drained:
            # Back to the front, so that the rest takes no memory until the reader stalls.
            position = self._kept_from = position + -position % self.size
        if position + len(data) - max(self._read_to[0], self._kept_from) > self.size:
            return None
        start = position % self.size
        if (head := self.size - start) >= len(data):
            self._data[start : start + len(data)] = data
        else:
            self._data[start:], self._data[: len(data) - head] = data[:head], data[head:]
        self._write_at = position + len(data)
        return position

    def read(self, position: int, length: int) -> bytearray:
        """A copy of these bytes. They and all before them may then be overwritten."""
        copy = copy_around(self._data, position, length)
        self._read_to[0] = position + length
        return copy


class CallbackRing:
    """What PortAudio's callback fills. The header is its `PaUtilRingBuffer`.

    The capture child takes the audio from it. The parent only looks at what is still to be taken.
    """

    def __init__(self, memory: int, size: int) -> None:
        self.header, self.samples = _map(memory, size)
        self._words = self.header.cast("q")

    @property
    def written(self) -> int:
        """In frames, modulo twice the ring's length. Only on a 64-bit Linux."""
        return self._words[1]


def copy_around(ring: memoryview, position: int, length: int) -> bytearray:
    """Bytes that may wrap around the end of a ring."""
    start = position % len(ring)
    copy = bytearray(ring[start : start + length])
    if len(copy) < length:
        copy += ring[: length - len(copy)]
    return copy

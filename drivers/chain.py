"""Splits bytes that hold several files end to end, such as a chained Ogg or joined MP3s.

FFmpeg stops at some such joins, and decodes the headers as sound at others.
"""

import os
import re
from collections.abc import Callable, Iterator

# How a file starts, by FFmpeg's name for its format.
HEADERS = {
    "ogg": re.compile(rb"OggS\x00\x02"),
    "mp3": re.compile(rb"ID3[\x02-\x04]\x00[\x00\x10\x40\x80\xc0][\x00-\x7f]{4}"),
    "flac": re.compile(rb"fLaC[\x00\x80]\x00\x00\x22"),
    "aac": re.compile(rb"(?!)"),  # it has none, and needs none
    "wav": re.compile(rb"RIFF....WAVE", re.DOTALL),
}
HEADER_BYTES = 12
MIN_LINK_BYTES = 512  # an Ogg starts with one such header for each of its streams
CHUNK_BYTES = 1 << 16


class Link:
    """One file of a chain that is still arriving. It reads as a pipe does."""

    def __init__(self, read: Callable[[int], bytes], header: re.Pattern[bytes], start: bytes):
        self.size = 0
        """The bytes that have been read."""
        self.following = b""
        """The start of the next link, once this one has ended."""
        self.stray = 0
        self._read, self._header = read, header
        self._ready = self._tail = b""
        self._take(start)

    def read(self, size: int) -> bytes:
        if not self._ready and not self.following:
            self._take(self._read(CHUNK_BYTES))
        data, self._ready = self._ready[:size], self._ready[size:]
        self.size += len(data)
        return data

    def tell(self) -> int:
        return self.size

    def _take(self, chunk: bytes) -> None:
        # Nothing is held back, as a live stream would wait for it. So a header that straddles
        # two chunks leaves a few stray bytes at the end of this link.
        tail, window = len(self._tail), self._tail + chunk
        found = self._header.search(window, max(0, MIN_LINK_BYTES - self.size + tail))
        end = found.start() if found else len(window)
        self._ready, self.following = window[tail:end], window[end:]
        self.stray = max(0, tail - end)
        self._tail = window[1 - HEADER_BYTES :]


def links(read: Callable[[int], bytes], format_name: str) -> Iterator[Link]:
    start = read(CHUNK_BYTES)
    while start:
        link = Link(read, HEADERS[format_name], start)
        yield link
        while link.read(CHUNK_BYTES):
            pass
        start = link.following


class Extent:
    """A stretch of a file, which reads as a whole file does."""

    def __init__(self, descriptor: int, start: int, size: int, name: str = "") -> None:
        self.size, self.name = size, name
        self._descriptor, self._start, self._position = descriptor, start, 0

    def read(self, size: int) -> bytes:
        wanted = max(0, min(size, self.size - self._position))
        data = os.pread(self._descriptor, wanted, self._start + self._position) if wanted else b""
        self._position += len(data)
        return data

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        position = offset + (0, self._position, self.size)[whence]
        if position < 0:
            return -1  # FFmpeg tries this, and expects no exception
        self._position = position
        return position

    def tell(self) -> int:
        return self._position


def extents(descriptor: int, size: int, format_name: str) -> Iterator[Extent]:
    """The links of a file. FFmpeg trims an MP3's padding only where it can tell the size."""
    start = 0
    for link in links(Extent(descriptor, 0, size).read, format_name):
        while link.read(CHUNK_BYTES):
            pass
        yield Extent(descriptor, start, link.size - link.stray)
        start += link.size - link.stray

"""Takes a file's BLAKE3 hash while it is being read, so that the disk gives each byte once."""

import os
from pathlib import Path

import numpy as np
from blake3 import blake3
from numpy.typing import NDArray

CHUNK_BYTES = 1 << 18


class HashedFile:
    """A decoder may read and seek through the same descriptor."""

    def __init__(self, path: Path, *, hashed: bool = True) -> None:
        self.path = path
        self._file = path.open("rb", buffering=0)
        self.descriptor = self._file.fileno()
        self.size = os.fstat(self.descriptor).st_size
        self._hash = blake3() if hashed else None
        self._hashed_bytes = 0

    @property
    def at_end(self) -> bool:
        return self._file.tell() >= self.size

    def read(self, size: int) -> NDArray[np.uint8]:
        self.catch_up()
        data = np.empty(size, np.uint8)
        data = data[: self._file.readinto(data.data)]
        if self._hash:
            self._hash.update(data.data)
            self._hashed_bytes += len(data)
        return data

    def catch_up(self) -> None:
        """Hashes what a decoder has passed, while the kernel's cache still holds it."""
        while self._hash and (behind := self._file.tell() - self._hashed_bytes) > 0:
            if not (
                data := os.pread(self.descriptor, min(behind, CHUNK_BYTES), self._hashed_bytes)
            ):
                break
            self._hash.update(data)
            self._hashed_bytes += len(data)

    def finish(self) -> str:
        """Reads whatever is left, and gives the hash of the whole file, if one is taken."""
        if not self._hash:
            return ""
        self._file.seek(0, os.SEEK_END)
        self.catch_up()
        return self._hash.hexdigest()

    def close(self) -> None:
        self._file.close()

"""Audio files as a source, and the hashes that tell later whether they have changed."""

import os
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

import numpy as np

from drivers.audiofile import AudioFiles
from drivers.decoded import Damage, DecodeError
from drivers.hashed_file import HashedFile
from monitor.model.config import MAX_RATE, MIN_RATE, Taps
from monitor.model.errors import InputError
from monitor.model.taps import Block
from monitor.store.format import PinnedFile, Stamp

# Notes which files a run was made from, and tells later whether they have changed.


def hash_of(path: Path) -> str:
    with closing(HashedFile(path)) as file:
        return file.finish()


def stamp_of(path: Path) -> Stamp:
    # No program can set a file's ctime back, as `cp -p` and rsync do with its mtime.
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def pin(role: str, path: Path) -> PinnedFile:
    return PinnedFile(role, _name(path), hash_of(path))


def pin_unread(role: str, path: Path) -> PinnedFile:
    """For audio, which is hashed as it plays."""
    return PinnedFile(role, _name(path), "", stamp_of(path))


def unchanged(file: PinnedFile) -> bool:
    path = Path(file.path)
    try:
        return hash_of(path) == file.blake3 if file.blake3 else stamp_of(path) == file.stamp
    except OSError:
        return False


def _name(path: Path) -> str:
    return os.fsencode(path.resolve()).decode(errors="replace")  # the journal holds only UTF-8


# Audio files, checked against the taps of a config and read in the engine's column order.


class FileSource:
    def __init__(self, paths: Sequence[Path], roles: Sequence[str] = ()) -> None:
        """Files that are given `roles` are hashed as they play."""
        for path in paths:
            if path.exists() and not path.is_file():
                raise InputError(f"{path} is a folder or a pipe; give an audio file")
        with _as_input_error():
            self._files = AudioFiles([[path] for path in paths], hashed=bool(roles))
        self._roles = roles
        self.name = str(paths[0])
        self.rate = self._files.rate
        self.frames = self._files.frames
        self.widths = self._files.widths
        self._columns: list[int] | None = None
        if not MIN_RATE <= self.rate <= MAX_RATE:
            raise InputError(
                f"{self.name} is at {self.rate} Hz; resample it to {MIN_RATE} to {MAX_RATE} Hz"
            )

    def select(self, taps: Taps, channels: Sequence[int] | None = None) -> None:
        """`channels` are the numbers of the tape's own channels, where those are not 1, 2, 3..."""
        held = list(channels or range(1, sum(self.widths) + 1))
        for tap, wiring in taps.wired.items():
            if lacking := [channel for channel in wiring.channels if channel not in held]:
                raise InputError(
                    f"taps.{tap}.channels names channel {lacking[0]}, but {self.name} has only "
                    f"channel{'s' * (len(held) > 1)} {', '.join(map(str, held))}; change the config"
                )
        self._columns = None if taps.channels == held else [held.index(c) for c in taps.channels]

    def read(self, frames: int) -> Block:
        with _as_input_error():
            block = self._files.read(frames)
        if isinstance(block, Damage):
            raise InputError(f"{self.name}: the audio is damaged; export it again")
        return block if self._columns is None else np.take(block, self._columns, axis=1)

    def hashes(self) -> dict[str, str]:
        """By role. This ends the reading."""
        with _as_input_error():
            return dict(zip(self._roles, self._files.hashes(), strict=True)) if self._roles else {}

    def close(self) -> None:
        self._files.close()


@contextmanager
def _as_input_error() -> Iterator[None]:
    try:
        yield
    except DecodeError as error:
        raise InputError(str(error)) from error

"""The files that a run was made from: their hashes, and the copies that it keeps of them."""

import os
import shutil
from collections.abc import Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby
from pathlib import Path

from drivers.hashed_file import HashedFile
from monitor.store.format import SOURCES, PinnedFile, Stamp

EVENTS = "events"
MAX_ENDING = 16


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
        if not path.is_absolute() or not path.is_file():
            return False
        stamp = stamp_of(path)
        return _hash_at(path, stamp) == file.blake3 if file.blake3 else stamp == file.stamp
    except OSError:
        return False


@lru_cache
def _hash_at(path: Path, _: Stamp) -> str:
    """A listening test asks after the same files for each of its excerpts."""
    return hash_of(path)


def _name(path: Path) -> str:
    return os.fsencode(path.resolve()).decode(errors="replace")  # the journal holds only UTF-8


def part_role(role: str, number: int) -> str:
    """The parts of a recording are `audio`, `audio.2` and so on."""
    return role if number == 1 else f"{role}.{number}"


def recordings_of(files: Mapping[str, Path]) -> list[list[Path]]:
    """From files by role, each recording's parts."""
    groups = groupby(files, key=lambda role: role.partition(".")[0])
    return [[files[role] for role in roles] for _, roles in groups]


def copy_name(file: PinnedFile) -> str:
    """Relative to the run's folder."""
    return f"{SOURCES}/{Path(file.role).name}{Path(file.path).suffix[:MAX_ENDING]}"


@dataclass(frozen=True)
class Copy:
    """A file for a run to keep."""

    name: str
    path: Path
    size: int
    is_ours: bool
    """Nothing else will change it, so a link to it is as good."""

    def write(self, target: Path) -> None:
        if self.is_ours:
            with suppress(OSError):  # not every disk has links
                target.unlink()
                return target.hardlink_to(self.path)
        shutil.copyfile(self.path, target)
        return None


def find_audio(
    folder: Path, files: Sequence[PinnedFile], stamps: Mapping[str, Stamp] = {}
) -> dict[str, Path]:
    """By role, the run's own copies or else the unchanged originals. Empty unless all are there.

    An original that still has its stamp in `stamps` is not hashed, which takes seconds for a night.
    """
    found = {}
    for file in files:
        if file.role == EVENTS:
            continue
        if unchanged(PinnedFile(file.role, file.path, "", stamps.get(file.role))):
            found[file.role] = Path(file.path)
        elif _is_copy(copy := folder / copy_name(file), file):
            found[file.role] = copy
        elif unchanged(file):
            found[file.role] = Path(file.path)
        else:
            return {}
    return found


def _is_copy(path: Path, file: PinnedFile) -> bool:
    try:
        return path.is_file() and (not file.blake3 or _hash_at(path, stamp_of(path)) == file.blake3)
    except OSError:
        return False

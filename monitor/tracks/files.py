"""Finds the audio files that folders, playlists and DJ libraries stand for."""

import os
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import NamedTuple
from xml.etree.ElementTree import ParseError

from defusedxml.ElementTree import fromstring

from monitor.model.documents import read_bytes, read_text
from monitor.model.errors import InputError
from monitor.model.schema import valid_text
from monitor.tracks.index import READERS, LibraryIndex
from monitor.tracks.libraries import plain_path

AUDIO_SUFFIXES = (
    *(".aif", ".aifc", ".aiff", ".au", ".caf", ".rf64", ".w64", ".wav", ".wave"),
    *(".alac", ".ape", ".flac", ".tta", ".wv"),
    *(".aac", ".ac3", ".m4a", ".mp2", ".mp3", ".mpc", ".oga", ".ogg", ".opus", ".wma"),
    *(".mka", ".mkv", ".mov", ".mp4", ".webm"),
)
PLAYLIST_SUFFIXES = (".m3u", ".m3u8", ".pls", ".xspf", ".txt")
MAX_PLAYLIST_BYTES = 64 << 20
MAX_TRACKS = 100_000
MAX_STEPS = 32  # of a path from another machine

ANLZ_NAME = re.compile(r"anlz.*\.dat", re.IGNORECASE)
PLS_ENTRY = re.compile(r"^\s*file\d+\s*=(.*)$", re.IGNORECASE | re.MULTILINE)
URL = re.compile(r"(?!file:)[a-z][a-z0-9+.-]+://", re.IGNORECASE)

Stamp = tuple[int, int, int, int]
"""A file's size, inode, mtime and ctime."""


class Problem(NamedTuple):
    path: Path
    cause: str

    def __str__(self) -> str:
        return valid_text(f"{self.path}: {self.cause}")


def stamp_of(path: Path) -> Stamp:
    # No program can set a file's ctime back, as `cp -p` and rsync do with its mtime.
    status = path.stat()
    return status.st_size, status.st_ino, status.st_mtime_ns, status.st_ctime_ns


def is_audio_file(path: Path) -> bool:
    return path.suffix.lower() in AUDIO_SUFFIXES and os.path.isfile(path)  # noqa: PTH113


def is_library_file(path: Path) -> bool:
    return path.suffix.lower() in READERS and os.path.isfile(path)  # noqa: PTH113


def check_exist(paths: Iterable[Path]) -> None:
    for path in paths:
        if not os.path.exists(path):  # noqa: PTH110 (pathlib raises on a name that is too long)
            raise InputError(f"{path}: no such folder, playlist, DJ library or track")


class TrackFiles:
    """Raises InputError if one of the paths itself cannot be used."""

    def __init__(self, paths: Sequence[Path]) -> None:
        self.libraries: list[LibraryIndex] = []
        self.problems: list[Problem] = []
        self.searched: list[Path] = []
        """A new track shows as a change in one of these."""
        check_exist(paths)
        found: dict[Path, None] = {}
        for path in paths:
            for file in self._files(Path(os.path.abspath(path))):  # noqa: PTH100 (keeps links)
                found[file] = None
                if len(found) > MAX_TRACKS:
                    raise InputError(f"{path}: more than {MAX_TRACKS} tracks; name a part of it")
        self.audio = list(found)

    def _files(self, path: Path) -> Iterable[Path]:
        suffix = path.suffix.lower()
        if path.is_dir():
            return self._in_folder(path)
        if not path.is_file():
            raise InputError(f"{path}: not a file or a folder")
        self.searched.append(path)
        if suffix in PLAYLIST_SUFFIXES:
            return self._located(_playlist(path), path.parent)
        return self._in_library(path) if is_library_file(path) else [path]

    def _in_folder(self, top: Path) -> Iterator[Path]:
        def unreadable(error: OSError) -> None:
            if Path(error.filename) == top:
                raise InputError(f"{top}: cannot be read: {error.strerror}")
            self.problems.append(Problem(Path(error.filename), f"cannot be read: {error.strerror}"))

        seen, has_anlz, has_audio = set(), False, False
        for name, folders, files in os.walk(top, onerror=unreadable, followlinks=True):
            folder = Path(name)
            if (real := folder.resolve()) in seen:  # a link back to a folder above
                folders.clear()
                continue
            seen.add(real)
            self.searched.append(folder)
            folders[:] = _visible(folders)
            has_anlz |= any(map(ANLZ_NAME.fullmatch, files))
            for file in filter(is_audio_file, (folder / file for file in _visible(files))):
                has_audio = True
                yield file
        if has_anlz and not has_audio:
            yield from self._in_library(top)
        elif has_anlz:  # a USB stick from rekordbox, whose music serves even without its grids
            try:
                self.libraries.append(LibraryIndex(top))
            except InputError as error:
                self.problems.append(Problem(top, str(error).removeprefix(f"{top}: ")))

    def _in_library(self, path: Path) -> Iterator[Path]:
        library = LibraryIndex(path)
        if library.problem:
            raise InputError(library.problem)
        self.libraries.append(library)
        return self._located(sorted(library.locations), path if path.is_dir() else path.parent)

    def _located(self, locations: Iterable[str], folder: Path) -> Iterator[Path]:
        for location in locations:
            if URL.match(location):  # which may hold a password, so it is not quoted
                self.problems.append(Problem(folder, "a playlist or library there names a stream"))
                continue
            places = _places(plain_path(location), folder)
            stated = next(places)
            if file := next(filter(os.path.isfile, chain([stated], places)), None):
                yield file
            else:
                self.searched.append(stated)
                self.problems.append(Problem(stated, "no such file"))


def _visible(names: list[str]) -> list[str]:
    """macOS leaves a `._x.mp3` beside each track, and a bin is a hidden folder."""
    return sorted(name for name in names if not name.startswith("."))


def _places(location: str, folder: Path) -> Iterator[Path]:
    """Where a list in `folder` says that a track is, then where it is if they have both moved."""
    yield Path(os.path.normpath(folder / location))
    steps = [step for step in location.split("/") if step not in ("", ".", "..")][-MAX_STEPS:]
    for first in range(len(steps)):
        # A name alone proves little, so it counts only beside the list.
        for base in (folder, *folder.parents) if first < len(steps) - 1 else (folder,):
            yield base.joinpath(*steps[first:])


def _playlist(path: Path) -> list[str]:
    suffix = path.suffix.lower()
    if suffix == ".xspf":
        try:
            root = fromstring(read_bytes(path, MAX_PLAYLIST_BYTES))
        except (ParseError, ValueError, LookupError) as error:
            raise InputError(f"{path}: not an XSPF playlist: {error}") from error
        urls = [(each.text or "").strip() for each in root.iterfind(".//{*}track/{*}location")]
        return [url if ":" in url else f"file:{url}" for url in urls if url]
    text = read_text(path, MAX_PLAYLIST_BYTES)
    lines = map(str.strip, PLS_ENTRY.findall(text) if suffix == ".pls" else text.splitlines())
    return [line for line in lines if line and not line.startswith("#")]

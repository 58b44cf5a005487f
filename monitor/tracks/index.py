"""One library file or folder: indexed by file name and title, and read again when it changes."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from itertools import takewhile
from pathlib import Path

from monitor.model.documents import reading
from monitor.model.errors import InputError
from monitor.tracks.libraries import (
    Listing,
    LockedError,
    analysis_files,
    folded,
    plain_path,
    read_anlz,
    read_mixxx,
    read_rekordbox,
    read_traktor,
)

Reader = Callable[[Path], Iterator[Listing]]

READERS: dict[str, Reader] = {
    ".sqlite": read_mixxx,
    ".sqlite3": read_mixxx,
    ".db": read_mixxx,
    ".xml": read_rekordbox,
    ".nml": read_traktor,
    ".dat": read_anlz,
}


class LibraryIndex:
    def __init__(self, path: Path) -> None:
        self.problem: str | None = None
        """Why the last attempt to read it failed. What was read before is still in use."""
        self._path = path
        self._version: int | None = None
        self._by_name: dict[str, list[Listing]] = {}
        self._by_title: dict[str, list[Listing]] = {}
        try:
            with reading(path):
                self._read = _reader(path)
                self._load()
        except LockedError as error:
            self.problem = str(error)

    @property
    def locations(self) -> set[str]:
        return {listing.location for listings in self._by_name.values() for listing in listings}

    def refresh(self, wanted: str) -> None:
        # ANLZ files are read at each look-up anyway, so only a new track is worth a search.
        if self._read is read_anlz and self.named(wanted):
            return
        try:
            self._load()
        except (InputError, OSError) as error:
            self.problem = str(error)

    def named(self, location: str) -> list[Listing]:
        """The tracks whose file has the same name, in whatever folder."""
        return _distinct(self._by_name.get(file_name(location), []))

    def titled(self, title: str) -> list[Listing]:
        return _distinct(self._by_title.get(folded(title), []))

    def _load(self) -> None:
        version = self._current_version()
        if version != self._version:
            by_name, by_title = defaultdict(list), defaultdict(list)
            for listing in self._read(self._path):
                if name := file_name(listing.location):
                    by_name[name].append(listing)
                    for title in _titles(listing, name):
                        by_title[folded(title)].append(listing)
            self._by_name, self._by_title, self._version = by_name, by_title, version
        self.problem = None

    def _current_version(self) -> int:
        files = analysis_files(self._path) if self._read is read_anlz else [self._path]
        states = [file.stat() for file in files if file.is_file()]
        with suppress(FileNotFoundError):  # where SQLite may hold its latest changes
            states.append(Path(f"{self._path}-wal").stat())
        return hash(tuple((state.st_ino, state.st_mtime_ns, state.st_size) for state in states))


def file_name(location: str) -> str:
    return folded(location.replace("\\", "/").rpartition("/")[2])


def shared_depth(one: str, other: str) -> int:
    """How many steps two paths share, counted back from the file's name."""
    pairs = zip(reversed(_steps(one)), reversed(_steps(other)), strict=False)
    return len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))


def _titles(listing: Listing, name: str) -> set[str]:
    """A track with no title goes by its file's name, as DJ software shows it."""
    if not listing.title:
        return {name.rpartition(".")[0] or name}
    return {listing.title, f"{listing.artist} - {listing.title}"}


def _steps(location: str) -> list[str]:
    return [step for step in folded(plain_path(location)).split("/") if step not in ("", ".")]


def _distinct(listings: list[Listing]) -> list[Listing]:
    return list({listing.location: listing for listing in listings}.values())


def _reader(path: Path) -> Reader:
    if path.is_dir():
        return read_anlz
    if not path.is_file():
        raise InputError(f"{path}: no such library file or folder; check `library.paths`")
    if path.suffix.lower() not in READERS:
        raise InputError(
            f"{path}: not a library; name a Mixxx .sqlite, a rekordbox .xml, a Traktor .nml "
            "or a folder of ANLZ files"
        )
    return READERS[path.suffix.lower()]

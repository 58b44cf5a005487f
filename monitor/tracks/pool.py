"""The music that may be played: each file's analysis, under what the user's own files say."""

from collections import Counter
from collections.abc import Collection, Sequence
from contextlib import suppress
from functools import cached_property, partial
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from blake3 import blake3
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.model.config import Config
from monitor.model.errors import InputError
from monitor.model.events import Track
from monitor.model.progress import OnProgress
from monitor.model.schema import MAX_TEXT, Record, valid_text
from monitor.model.words import printable
from monitor.tracks.cache import VERSION, Analysis, TrackCache
from monitor.tracks.catalogue import Catalogue
from monitor.tracks.files import Problem, TrackFiles
from monitor.tracks.index import file_name
from monitor.tracks.merge import BLANK, with_analysis

MAX_LOGGED = 10


class PoolTrack(Record, frozen=True, dict=True):
    id: str
    """The hash of the file's content."""
    path: str
    title: str
    duration_s: float
    folder: str
    """Its place in the cache."""
    given: str
    """A hash of what the user's JSON file and libraries say of it."""
    packed: bytes
    """`track` takes several times this room, and few tracks are ever played."""

    @cached_property
    def track(self) -> Track:
        """With its path and title. Replace its deck."""
        return msgspec.msgpack.decode(self.packed, type=Track)

    def features(self, name: str) -> NDArray[Any]:
        """One array of `reference_features`, mapped. Raises OSError if the cache was deleted."""
        array: NDArray[Any] = np.load(Path(self.folder, f"{name}.npy"), mmap_mode="r")
        return array


class Pool(Record, frozen=True):
    tracks: tuple[PoolTrack, ...] = ()
    """Copies of one file count once."""
    hash: str = ""
    """The same for the same music, given grids and analysis, wherever the files lie."""


class PoolBuilder:
    """Raises InputError if one of the paths or libraries cannot be used."""

    def __init__(
        self, paths: Sequence[Path], libraries: Sequence[Path] = (), without: Collection[Path] = ()
    ) -> None:
        """`without` is for the recording itself, which may lie among its tracks."""
        self.files = TrackFiles(paths)
        self.audio = [
            path for path in self.files.audio if not any(_same(path, other) for other in without)
        ]
        self.tracks: dict[Path, PoolTrack] = {}
        self.problems = self.files.problems
        self._catalogue = Catalogue(libraries, self.files.libraries)
        self._names = Counter(file_name(path.name) for path in self.audio)
        self._cache = TrackCache()
        self.waiting: list[Path] = []
        """The files that the cache does not know."""
        for path in self.audio:
            if analysis := self._cache.find(path):
                self._add(path, analysis)
            else:
                self.waiting.append(path)

    @property
    def pool(self) -> Pool:
        distinct: dict[str, PoolTrack] = {}
        for track in filter(None, map(self.tracks.get, self.audio)):
            # Of two copies, the one that the user has said something about.
            if track.id not in distinct or (track.given and not distinct[track.id].given):
                distinct[track.id] = track
        contents = sorted((track.id, track.given) for track in distinct.values())
        digest = blake3(msgspec.json.encode([VERSION, contents]))
        return Pool(tuple(distinct.values()), digest.hexdigest())

    def analyse_here(self, path: Path) -> None:
        """One waiting file, in this process, which a decoder's crash would end."""
        self._add(path, self._cache.analyse(path))

    def finish(self, on_progress: OnProgress | None = None, jobs: int | None = None) -> Pool:
        """Works through the waiting files, on all cores by default."""
        if not self.waiting:
            return self.pool
        from monitor.workers import Crash, Workers  # joblib is slow to import

        if on_progress:
            on_progress(0, len(self.waiting))
        with Workers("loky", jobs) as workers:
            outcomes = workers.map(partial(_analyse, self._cache), self.waiting)
            for count, (path, done) in enumerate(outcomes, 1):
                if isinstance(done, InputError):
                    raise done
                self._add(
                    path, Analysis("", failure=done.cause) if isinstance(done, Crash) else done
                )
                if on_progress:
                    on_progress(count, len(self.waiting))
        return self.pool

    def _add(self, path: Path, analysis: Analysis) -> None:
        if analysis.failure:
            self.problems.append(Problem(path, analysis.failure))
            return
        given, faults = self._catalogue.given(path, only_one=self._names[file_name(path.name)] == 1)
        self.problems += [Problem(path, fault) for fault in faults]
        music = replace(given, title=None)
        name = valid_text(str(path))
        title = (given.title or analysis.track.title or Path(name).stem)[:MAX_TEXT]
        track = with_analysis(given, analysis.track, analysis.duration_s)
        self.tracks[path] = PoolTrack(
            id=analysis.id,
            path=name,
            title=title,
            duration_s=analysis.duration_s,
            folder=str(self._cache.folder / analysis.id),
            given="" if music == BLANK else blake3(msgspec.json.encode(music)).hexdigest(16),
            packed=msgspec.msgpack.encode(replace(track, path=name, title=title)),
        )


def pool_builder(config: Config, recordings: Collection[Path] = ()) -> PoolBuilder:
    library = config.library
    return PoolBuilder([*map(Path, library.tracks)], [*map(Path, library.paths)], recordings)


def log_problems(problems: Sequence[str]) -> None:
    import structlog  # 8 MB, which a live run's analyser is spared

    log = structlog.get_logger()
    for problem in problems[:MAX_LOGGED]:
        log.warning("a track has a problem", detail=printable(problem))
    if (more := len(problems) - MAX_LOGGED) > 0:
        log.warning("more tracks have problems; `setwatch analyse` lists them", count=more)


def _analyse(cache: TrackCache, path: Path) -> Analysis | InputError:
    try:
        return cache.analyse(path)
    except InputError as error:
        return error


def _same(one: Path, other: Path) -> bool:
    with suppress(OSError):
        return one.samefile(other)
    return False

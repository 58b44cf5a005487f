"""Keeps each track's analysis under the hash of its content, in the user's cache folder.

Several processes may fill it at once, and any of it may be deleted at any time.
"""

import os
import shutil
import tempfile
import time
from collections.abc import Mapping
from contextlib import closing, suppress
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import platformdirs
from blake3 import blake3
from msgspec.structs import replace
from numpy.typing import NDArray

from drivers.hashed_file import HashedFile
from monitor.model.config import MAX_RATE, MIN_RATE
from monitor.model.errors import InputError
from monitor.model.events import DAY_S, Track
from monitor.model.schema import MAX_TEXT, Record, valid_text
from monitor.tracks.files import stamp_of
from monitor.tracks.merge import BLANK

VERSION = 8
"""It goes up whenever the same file could get another analysis, or other arrays."""

MAX_TRACK_S = 30 * 60  # longer files are mixes
KEEP_OTHER_VERSIONS_S = 30 * DAY_S
ANALYSIS_FILE = "analysis.json"


class Analysis(Record, frozen=True):
    id: str
    """The BLAKE3 hash of the file."""
    duration_s: float = 0.0
    track: Track = BLANK
    """With the title in the file's tags."""
    sizes: dict[str, int] = msgspec.field(default_factory=dict)
    """Of each array's file, since a power cut can leave one short."""
    failure: str | None = None


class TrackCache:
    def __init__(self) -> None:
        self._root = platformdirs.user_cache_path("setwatch") / "tracks"
        self.folder = self._root / str(VERSION)

    def find(self, path: Path) -> Analysis | None:
        """Quick, as it does not read the file: it knows only those that it has met at this path."""
        try:
            return self._load(self._stamp_file(path).read_text("ascii"))
        except (OSError, ValueError):
            return None

    def analyse(self, path: Path) -> Analysis:
        """A file that cannot be used has a `failure`. Raises InputError if the cache cannot be."""
        try:
            stamp_file = self._stamp_file(path)
            with closing(HashedFile(path)) as file:
                content = file.finish()
            if not (analysis := self._load(content)):
                analysis, arrays = _analysed(path, content)
            else:
                arrays = None
            if self._stamp_file(path) != stamp_file:
                return Analysis("", failure="it changed while it was being read")
        except OSError as error:
            return Analysis("", failure=f"cannot be read: {error.strerror}")
        except Exception as error:  # whatever this file does, the others go on
            return Analysis("", failure=f"its analysis failed: {type(error).__name__}: {error}")
        try:
            if arrays is not None:
                analysis = self._store(analysis, arrays)
            stamp_file.parent.mkdir(parents=True, exist_ok=True)
            stamp_file.write_text(content)
        except OSError as error:
            raise InputError(
                f"{self._root}: the analysis of tracks cannot be kept there: "
                f"{error.strerror or error}; set XDG_CACHE_HOME to a folder with room"
            ) from error
        return analysis

    def _stamp_file(self, path: Path) -> Path:
        name = blake3(os.fsencode(path.absolute()) + repr(stamp_of(path)).encode())
        return self.folder / "stamps" / name.hexdigest(16)

    def _load(self, content: str) -> Analysis | None:
        folder = self.folder / content
        try:
            analysis = msgspec.json.decode((folder / ANALYSIS_FILE).read_bytes(), type=Analysis)
            whole = all((folder / f).stat().st_size == size for f, size in analysis.sizes.items())
        except (OSError, msgspec.DecodeError):
            return None
        return analysis if whole else None

    def _store(self, analysis: Analysis, arrays: Mapping[str, NDArray[Any]]) -> Analysis:
        if not self.folder.exists():
            self._drop_old_versions()
        folder = self.folder / analysis.id
        folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=folder) as name:
            draft = Path(name)
            for array, values in arrays.items():
                np.save(draft / f"{array}.npy", values, allow_pickle=False)
            sizes = {file.name: file.stat().st_size for file in draft.iterdir()}
            analysis = replace(analysis, sizes=sizes)
            (draft / ANALYSIS_FILE).write_bytes(msgspec.json.encode(analysis))
            for file in (*sizes, ANALYSIS_FILE):
                (draft / file).replace(folder / file)
        return analysis

    def _drop_old_versions(self) -> None:
        with suppress(OSError):
            for other in self._root.iterdir():
                if time.time() - other.stat().st_mtime > KEEP_OTHER_VERSIONS_S:
                    shutil.rmtree(other)


def analysis_of(path: Path) -> Analysis:
    """From the cache, or made now. Never raises."""
    cache = TrackCache()
    try:
        return cache.find(path) or cache.analyse(path)
    except InputError as error:
        return Analysis("", failure=valid_text(str(error)))


def _analysed(path: Path, content: str) -> tuple[Analysis, dict[str, NDArray[Any]]]:
    # numba and the decoders are slow to load, and most runs find everything in the cache.
    from drivers.audiofile import AudioFile, track_blocks
    from drivers.decoded import DecodeError
    from drivers.ffmpeg import read_title
    from monitor.decks.recognised.reference import ReferenceMaker
    from monitor.tracks.analysis import TrackHistory, analyse_track

    try:
        with closing(AudioFile(path)) as file:
            if not MIN_RATE <= file.rate <= MAX_RATE:
                raise DecodeError(f"at {file.rate} Hz; use {MIN_RATE} to {MAX_RATE} Hz")
            history = TrackHistory(file.rate, file.channels, MAX_TRACK_S)
            reference = ReferenceMaker(file.rate)
            for block in track_blocks(file, MAX_TRACK_S):
                history.extend(block)
                reference.add(block)
    except DecodeError as error:
        if isinstance(error.__cause__, OSError):  # the disk's fault, so it is not remembered
            raise error.__cause__ from None
        failure = valid_text(str(error).removeprefix(f"{path}: "))
        return Analysis(content, failure=failure[:MAX_TEXT]), {}
    title = valid_text(read_title(path) or "")[:MAX_TEXT] or None
    analysis = Analysis(content, history.length_s, replace(analyse_track(history), title=title))
    return analysis, reference.finish()

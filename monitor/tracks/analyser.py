"""The process that analyses tracks for a live run, and what it is asked and answers.

Its memory adds to the run's, so it has no workers, and loads numba only when it meets a new file.
"""

import os
import signal
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import msgspec

from monitor.model.errors import InputError
from monitor.model.schema import Record, valid_text
from monitor.tracks.cache import ANALYSIS_FILE, Analysis, TrackCache, analysis_of
from monitor.tracks.catalogue import find_sidecar
from monitor.tracks.files import Problem, Stamp, stamp_of
from monitor.tracks.pool import Pool, PoolBuilder

NICENESS = 10
SETTLE_S = 2.0  # a file that changed more recently is still being written
UPDATE_EVERY_S = 30.0  # each new pool is indexed again
ONE_TRACK_S = 180.0
LENGTH_BYTES = 4
CRASHED = "its analysis died: a crash, or too little memory"
UNREAD: Stamp = (-1, 0, 0, 0)


class Request(Record, frozen=True):
    paths: list[bytes]
    libraries: list[bytes] | None = None
    """None asks for one track's analysis, in place of a pool."""
    fatal: dict[bytes, Stamp | None] = msgspec.field(default_factory=dict)
    """The files whose analysis ended an earlier process."""


class Reading(Record, frozen=True, tag=True):
    file: tuple[bytes, Stamp | None]


class Update(Record, frozen=True, tag=True):
    pool: Pool
    waiting: int


class Done(Record, frozen=True, tag=True):
    problems: list[str]
    stamps: dict[bytes, Stamp | None]
    """Of every file and folder that the pool was made from, or was looked for in."""


class Answer(Record, frozen=True, tag=True):
    analysis: Analysis


class Failed(Record, frozen=True, tag=True):
    cause: str


class Ended(Record, frozen=True, tag=True):
    cause: str


Message = Reading | Update | Done | Answer | Failed | Ended


def stamp_or_none(path: Path) -> Stamp | None:
    with suppress(OSError, ValueError):
        return stamp_of(path)
    return None


def _build_pool(
    paths: list[Path], libraries: list[Path], fatal: dict[bytes, Stamp | None]
) -> Iterator[Message]:
    began_ns = time.time_ns() - SETTLE_S * 1e9
    builder = PoolBuilder(paths, libraries)
    sidecars = filter(None, map(find_sidecar, builder.audio))
    # A JSON file that appears beside a playlist's track shows in that track's folder.
    folders = {path.parent for path in builder.audio}
    watched = (*builder.files.searched, *folders, *builder.audio, *sidecars, *libraries)
    stamps = {path: stamp_or_none(path) for path in watched}
    # What changed during the search may have been missed, or be half written.
    fresh = {p for p, stamp in stamps.items() if stamp and began_ns < stamp[-1] <= time.time_ns()}
    builder.waiting = [path for path in builder.waiting if path not in fresh]
    left = len(builder.waiting)
    yield Update(builder.pool, left)
    os.nice(NICENESS)  # only now: on a busy machine, even the cached tracks would be long coming
    updated = time.monotonic()
    for path in builder.waiting:
        if (file := (bytes(path), stamps[path])) in fatal.items():
            builder.problems.append(Problem(path, CRASHED))
        else:
            yield Reading(file)
            builder.analyse_here(path)
        left -= 1
        if not left or time.monotonic() - updated > UPDATE_EVERY_S:
            yield Update(builder.pool, left)
            updated = time.monotonic()
    seen = {bytes(path): UNREAD if path in fresh else stamp for path, stamp in stamps.items()}
    for track in builder.pool.tracks[:1]:  # so that a cache which is deleted is filled again
        kept = Path(track.folder, ANALYSIS_FILE)
        seen[bytes(kept)] = stamp_or_none(kept)
    yield Done([*map(str, builder.problems)], seen)


def _serve() -> None:
    # A library that prints must not write to the pipe.
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    request = msgspec.json.decode(sys.stdin.readline(), type=Request)
    threading.Thread(target=_leave_with_parent, daemon=True).start()

    def send(message: Message) -> None:
        data = msgspec.msgpack.encode(message)
        pipe.write(len(data).to_bytes(LENGTH_BYTES) + data)
        pipe.flush()

    paths = [Path(os.fsdecode(path)) for path in request.paths]
    try:
        if request.libraries is None:
            signal.setitimer(signal.ITIMER_REAL, ONE_TRACK_S)
            if not (analysis := TrackCache().find(paths[0])):
                os.nice(NICENESS)
            send(Answer(analysis or analysis_of(paths[0])))
        else:
            libraries = [Path(os.fsdecode(path)) for path in request.libraries]
            for message in _build_pool(paths, libraries, request.fatal):
                send(message)
    except InputError as error:
        send(Failed(valid_text(str(error))))


def _leave_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)


if __name__ == "__main__":
    _serve()

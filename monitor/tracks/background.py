"""Analyses tracks for a live run, in another process and at low priority.

Searching folders and reading libraries would hold the interpreter, and so delay alerts. The daemon
itself only asks the file system whether anything has changed. The other process has no workers,
as each would take 100 MB. If a file ends it, the next one leaves that file out.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Self

import msgspec
import structlog

from monitor.model.config import LibraryConfig
from monitor.model.errors import InputError
from monitor.model.schema import Record, valid_text
from monitor.tracks.cache import ANALYSIS_FILE, Analysis, TrackCache, analysis_of
from monitor.tracks.catalogue import find_sidecar
from monitor.tracks.files import Problem, Stamp, check_exist, stamp_of
from monitor.tracks.pool import Pool, PoolBuilder, log_problems

log = structlog.get_logger()

NICENESS = 10
SETTLE_S = 2.0  # a file that changed more recently is still being written
POLL_S, STAMPS_PER_S = 2.0, 200
UPDATE_EVERY_S = 30.0  # each new pool is indexed again
RETRY_S = 30.0
ONE_TRACK_S = 180.0
LENGTH_BYTES = 4
CRASHED = "its analysis died: a crash, or too little memory"
UNREAD: Stamp = (-1, 0, 0, 0)


class _Request(Record, frozen=True):
    paths: list[bytes]
    libraries: list[bytes] | None = None
    """None asks for one track's analysis, in place of a pool."""
    fatal: dict[bytes, Stamp | None] = msgspec.field(default_factory=dict)
    """The files whose analysis ended an earlier process."""


class _Reading(Record, frozen=True, tag=True):
    file: tuple[bytes, Stamp | None]


class _Update(Record, frozen=True, tag=True):
    pool: Pool
    waiting: int


class _Done(Record, frozen=True, tag=True):
    problems: list[str]
    stamps: dict[bytes, Stamp | None]
    """Of every file and folder that the pool was made from, or was looked for in."""


class _Answer(Record, frozen=True, tag=True):
    analysis: Analysis


class _Failed(Record, frozen=True, tag=True):
    cause: str


class _Ended(Record, frozen=True, tag=True):
    cause: str


_Message = _Reading | _Update | _Done | _Answer | _Failed | _Ended


class PoolWatcher:
    """`pool` is empty at first, and is replaced whenever the music changes."""

    def __init__(self, config: LibraryConfig) -> None:
        """Raises InputError if one of the paths to the tracks is missing."""
        check_exist(map(Path, config.tracks))
        self.pool = Pool()
        self._request = _Request(
            [*map(os.fsencode, config.tracks)], [*map(os.fsencode, config.paths)]
        )
        self._problems: set[str] = set()
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        if self._request.paths:
            threading.Thread(target=self._watch, name="tracks", daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        """A search that is under way ends with this process."""
        self._closed.set()

    def _watch(self) -> None:
        while not self._closed.is_set():
            if (stamps := self._search()) is None:
                continue
            pause_s = max(POLL_S, len(stamps) / STAMPS_PER_S)
            while not self._closed.wait(pause_s) and not _changed(stamps):
                pass

    def _search(self) -> dict[bytes, Stamp | None] | None:
        """None if it must be tried again."""
        reading = None
        for message in _ask(self._request):
            match message:
                case _Reading(file):
                    reading = file
                case _Update(pool, waiting) if pool != self.pool:
                    self.pool = pool
                    log.info("tracks analysed", count=len(pool.tracks), waiting=waiting)
                case _Done(problems, stamps):
                    log_problems([each for each in problems if each not in self._problems])
                    self._problems = set(problems)
                    self._request.fatal.clear()  # memory may not be short the next time
                    return stamps
                case _Ended() if reading:
                    self._request.fatal.update([reading])
                    return None
                case _Failed(cause) | _Ended(cause):
                    if cause not in self._problems:
                        log.warning("the tracks cannot be read; those known stay", cause=cause)
                    self._problems.add(cause)
                    break
        self._closed.wait(RETRY_S)
        return None


def analyse_apart(path: Path) -> Analysis:
    """As `analysis_of`, for a thread of the daemon."""
    return _analyse_apart(path, _stamp(path))


@lru_cache(maxsize=16)  # some senders repeat their `track` events
def _analyse_apart(path: Path, _: Stamp | None) -> Analysis:
    message = next(_ask(_Request([bytes(path)])))
    if isinstance(message, _Answer):
        return message.analysis
    return Analysis("", failure=message.cause if isinstance(message, _Failed | _Ended) else None)


def _ask(request: _Request) -> Iterator[_Message]:
    """The messages of a new process. The last says that it has gone."""
    # -P and the path make it import this very package, whatever the working folder.
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    try:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", __name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            process_group=0,
        ) as process:
            assert process.stdin and process.stdout
            process.stdin.write(msgspec.json.encode(request) + b"\n")
            process.stdin.flush()
            while length := int.from_bytes(process.stdout.read(LENGTH_BYTES)):
                yield msgspec.msgpack.decode(process.stdout.read(length), type=_Message)
        yield _Ended(f"the analysis ended with status {process.returncode}")
    except (OSError, msgspec.DecodeError) as error:
        yield _Failed(f"the analysis could not run: {error}")


def _stamp(path: Path) -> Stamp | None:
    with suppress(OSError, ValueError):
        return stamp_of(path)
    return None


def _is_settled(stamp: Stamp | None) -> bool:
    return stamp is None or abs(time.time() - stamp[-1] / 1e9) > SETTLE_S


def _changed(stamps: dict[bytes, Stamp | None]) -> bool:
    now = ((_stamp(Path(os.fsdecode(name))), before) for name, before in stamps.items())
    return any(stamp != before and _is_settled(stamp) for stamp, before in now)


def _build_pool(
    paths: list[Path], libraries: list[Path], fatal: dict[bytes, Stamp | None]
) -> Iterator[_Message]:
    began_ns = time.time_ns() - SETTLE_S * 1e9
    builder = PoolBuilder(paths, libraries)
    sidecars = filter(None, map(find_sidecar, builder.audio))
    # A JSON file that appears beside a playlist's track shows in that track's folder.
    folders = {path.parent for path in builder.audio}
    watched = (*builder.files.searched, *folders, *builder.audio, *sidecars, *libraries)
    stamps = {path: _stamp(path) for path in watched}
    # What changed during the search may have been missed, or be half written.
    fresh = {p for p, stamp in stamps.items() if stamp and began_ns < stamp[-1] <= time.time_ns()}
    builder.waiting = [path for path in builder.waiting if path not in fresh]
    left = len(builder.waiting)
    yield _Update(builder.pool, left)
    os.nice(NICENESS)  # only now: on a busy machine, even the cached tracks would be long coming
    updated = time.monotonic()
    for path in builder.waiting:
        if (file := (bytes(path), stamps[path])) in fatal.items():
            builder.problems.append(Problem(path, CRASHED))
        else:
            yield _Reading(file)
            builder.analyse_here(path)
        left -= 1
        if not left or time.monotonic() - updated > UPDATE_EVERY_S:
            yield _Update(builder.pool, left)
            updated = time.monotonic()
    seen = {bytes(path): UNREAD if path in fresh else stamp for path, stamp in stamps.items()}
    for track in builder.pool.tracks[:1]:  # so that a cache which is deleted is filled again
        kept = Path(track.folder, ANALYSIS_FILE)
        seen[bytes(kept)] = _stamp(kept)
    yield _Done([*map(str, builder.problems)], seen)


def _serve() -> None:
    # A library that prints must not write to the pipe.
    pipe = os.fdopen(os.dup(sys.stdout.fileno()), "wb")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    request = msgspec.json.decode(sys.stdin.readline(), type=_Request)
    threading.Thread(target=_leave_with_parent, daemon=True).start()

    def send(message: _Message) -> None:
        data = msgspec.msgpack.encode(message)
        pipe.write(len(data).to_bytes(LENGTH_BYTES) + data)
        pipe.flush()

    paths = [Path(os.fsdecode(path)) for path in request.paths]
    try:
        if request.libraries is None:
            signal.setitimer(signal.ITIMER_REAL, ONE_TRACK_S)
            if not (analysis := TrackCache().find(paths[0])):
                os.nice(NICENESS)
            send(_Answer(analysis or analysis_of(paths[0])))
        else:
            libraries = [Path(os.fsdecode(path)) for path in request.libraries]
            for message in _build_pool(paths, libraries, request.fatal):
                send(message)
    except InputError as error:
        send(_Failed(valid_text(str(error))))


def _leave_with_parent() -> None:
    os.read(0, 1)
    os.killpg(0, signal.SIGTERM)


if __name__ == "__main__":
    _serve()

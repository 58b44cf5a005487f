"""Analyses tracks for a live run, in another process and at low priority.

Searching folders and reading libraries would hold the interpreter, and so delay alerts. The daemon
itself only asks the file system whether anything has changed. If a file ends the other process,
the next one leaves that file out.
"""

import os
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path
from typing import Self

import msgspec
import structlog

from monitor.model.config import LibraryConfig
from monitor.tracks import analyser
from monitor.tracks.analyser import (
    LENGTH_BYTES,
    SETTLE_S,
    Answer,
    Done,
    Ended,
    Failed,
    Message,
    Reading,
    Request,
    Update,
    stamp_or_none,
)
from monitor.tracks.cache import Analysis
from monitor.tracks.files import Stamp, check_exist
from monitor.tracks.pool import Pool, log_problems

log = structlog.get_logger()

POLL_S, STAMPS_PER_S = 2.0, 200
RETRY_S = 30.0
LOW_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(1 << 21), "NUMPY_MADVISE_HUGEPAGE": "0"}
"""Large arrays then take only the memory that they fill, and give it back when they are freed."""


class PoolWatcher:
    """`pool` is empty at first, and is replaced whenever the music changes."""

    def __init__(self, config: LibraryConfig) -> None:
        """Raises InputError if one of the paths to the tracks is missing."""
        check_exist(map(Path, config.tracks))
        self.pool = Pool()
        self._request = Request(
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
                case Reading(file):
                    reading = file
                case Update(pool, waiting) if pool != self.pool:
                    self.pool = pool
                    log.info("tracks analysed", count=len(pool.tracks), waiting=waiting)
                case Done(problems, stamps):
                    log_problems([each for each in problems if each not in self._problems])
                    self._problems = set(problems)
                    self._request.fatal.clear()  # memory may not be short the next time
                    return stamps
                case Ended() if reading:
                    self._request.fatal.update([reading])
                    return None
                case Failed(cause) | Ended(cause):
                    if cause not in self._problems:
                        log.warning("the tracks cannot be read; those known stay", cause=cause)
                    self._problems.add(cause)
                    break
        self._closed.wait(RETRY_S)
        return None


def analyse_apart(path: Path) -> Analysis:
    """As `analysis_of`, for a thread of the daemon."""
    return _analyse_apart(path, stamp_or_none(path))


@lru_cache(maxsize=16)  # some senders repeat their `track` events
def _analyse_apart(path: Path, _: Stamp | None) -> Analysis:
    message = next(_ask(Request([bytes(path)])))
    if isinstance(message, Answer):
        return message.analysis
    return Analysis("", failure=message.cause if isinstance(message, Failed | Ended) else None)


def _ask(request: Request) -> Iterator[Message]:
    """The messages of a new process. The last says that it has gone."""
    # -P and the path make it import this very package, whatever the working folder.
    paths = [str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH")]
    try:
        with subprocess.Popen(
            [sys.executable, "-P", "-m", analyser.__name__],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | LOW_MEMORY | {"PYTHONPATH": os.pathsep.join(filter(None, paths))},
            process_group=0,
        ) as process:
            assert process.stdin and process.stdout
            process.stdin.write(msgspec.json.encode(request) + b"\n")
            process.stdin.flush()
            while length := int.from_bytes(process.stdout.read(LENGTH_BYTES)):
                yield msgspec.msgpack.decode(process.stdout.read(length), type=Message)
        yield Ended(f"the analysis ended with status {process.returncode}")
    except (OSError, msgspec.DecodeError) as error:
        yield Failed(f"the analysis could not run: {error}")


def _is_settled(stamp: Stamp | None) -> bool:
    return stamp is None or abs(time.time() - stamp[-1] / 1e9) > SETTLE_S


def _changed(stamps: dict[bytes, Stamp | None]) -> bool:
    now = ((stamp_or_none(Path(os.fsdecode(name))), before) for name, before in stamps.items())
    return any(stamp != before and _is_settled(stamp) for stamp, before in now)

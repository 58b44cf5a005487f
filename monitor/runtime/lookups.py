"""Reads what a config or an event points to, and turns it into inputs for the journal."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from monitor.model.config import Config
from monitor.model.events import Track
from monitor.model.inputs import Input, LookupMissed, Mapped
from monitor.model.schema import MAX_TEXT
from monitor.model.taps import Tap
from monitor.model.words import printable
from monitor.ownership.profile import load_mapping
from monitor.tracks.background import analyse_apart
from monitor.tracks.cache import Analysis, analysis_of
from monitor.tracks.catalogue import Catalogue, Miss
from monitor.tracks.files import is_library_file

log = structlog.get_logger()

MAX_WAITING = 64


def read_mappings(config: Config) -> list[Mapped]:
    return [Mapped(p.port, load_mapping(Path(p.mapping))) for p in config.midi if p.mapping]


def open_catalogue(config: Config, analyse: Callable[[Path], Analysis] = analysis_of) -> Catalogue:
    """A DJ library that names the tracks also answers look-ups."""
    among_tracks = filter(is_library_file, map(Path, config.library.tracks))
    return Catalogue([*map(Path, config.library.paths), *among_tracks], analyse=analyse)


class FileThread:
    """Reads the user's files for a live loop, which must not wait for them."""

    def __init__(self) -> None:
        self.jobs: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        """Adding one is safe in a signal handler."""
        threading.Thread(target=self._work, name="files", daemon=True).start()

    def _work(self) -> None:
        while True:
            try:
                self.jobs.get()()
            except Exception:  # one bad file must not end all later reading
                log.exception("reading a file failed")


class Lookups:
    """Reads the mappings and opens the libraries at once, so that bad ones are refused early."""

    def __init__(self, config: Config, base: Path, thread: FileThread | None = None) -> None:
        """Relative paths follow `base`. With no thread, an answer is ready as soon as asked."""
        self.mappings = read_mappings(config)
        self._catalogue = open_catalogue(config, analyse_apart if thread else analysis_of)
        self._base = base
        self._thread = thread
        self._run_number = 0
        self._loads: Counter[Tap] = Counter()
        self._answers: deque[tuple[int, int, Tap, Input]] = deque()

    def ask(self, track: Track) -> None:
        """Takes every `track` event, so as to know which answers still matter."""
        self._loads[track.deck] += not track.same_track
        if not (track.path or track.title):
            return
        answer = partial(self._answer, self._run_number, self._loads[track.deck], track)
        if self._thread is None:
            answer(self._look_up(track))
        elif self._thread.jobs.qsize() < MAX_WAITING:
            self._thread.jobs.put(lambda: answer(self._look_up(track)))
        else:
            answer(Miss("too many look-ups at once"))

    def answers(self) -> Iterator[Input]:
        """An answer is dated to its track's loading, which for a carried track is 0."""
        while self._answers:
            run_number, load, deck, answer = self._answers.popleft()
            if run_number == self._run_number:
                yield answer
            elif self._loads[deck] == load:
                yield replace(answer, t=0.0)

    def roll_over(self) -> None:
        self._run_number += 1

    def _look_up(self, track: Track) -> Track | Miss | None:
        try:
            found = self._catalogue.look_up(track, self._base)
            if isinstance(found, Track):
                msgspec.json.encode(found)  # as the journal will
        except Exception as error:  # whatever a user's file holds, only this look-up is lost
            log.exception("a look-up failed")
            return Miss(f"{type(error).__name__}: {error}"[:MAX_TEXT])
        return found

    def _answer(self, run_number: int, load: int, track: Track, found: Track | Miss | None) -> None:
        if isinstance(found, Miss):
            missed = LookupMissed(track.deck, printable(found.reason), t=track.t)
            self._answers.append((run_number, load, track.deck, missed))
        elif found:
            self._answers.append((run_number, load, track.deck, found))

"""Reads what a config or an event points to, and turns it into journalled inputs."""

import queue
import threading
from collections import Counter, deque
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from monitor.decks.telemetry import SOURCE as TELEMETRY
from monitor.model.config import Config
from monitor.model.errors import InputError
from monitor.model.events import Track
from monitor.model.inputs import Input, LookupMissed, Mapped, Reload
from monitor.model.schema import MAX_TEXT
from monitor.model.taps import Tap
from monitor.model.words import printable
from monitor.ownership.profile import load_mapping
from monitor.sources.hours import SOURCE as HOURS
from monitor.sources.inbox import Inbox
from monitor.tracks.catalogue import SOURCE as LIBRARY
from monitor.tracks.catalogue import Catalogue, Miss

# Turns what a config or an event points to (mappings, library entries) into journalled inputs.

log = structlog.get_logger()


def from_sender(event: Input) -> Input:
    """A sender that takes one of setwatch's own names gets a capital, and stays a sender."""
    if event.source in (LIBRARY, TELEMETRY, HOURS):
        return replace(event, source=event.source.capitalize())
    return event


def read_mappings(config: Config) -> list[Mapped]:
    return [Mapped(p.port, load_mapping(Path(p.mapping))) for p in config.midi if p.mapping]


def open_catalogue(config: Config) -> Catalogue:
    return Catalogue([Path(path) for path in config.library.paths])


def look_up(catalogue: Catalogue, track: Track, base: Path) -> list[Input]:
    try:
        found = catalogue.look_up(track, base)
        if isinstance(found, Track):
            msgspec.json.encode(found)  # as the journal will
    except Exception as error:  # whatever a user's file holds, only this look-up is lost
        log.exception("a look-up failed")
        found = Miss(f"{type(error).__name__}: {error}"[:MAX_TEXT])
    if isinstance(found, Miss):
        return [LookupMissed(track.deck, printable(found.reason), t=track.t)]
    return [found] if found else []


# Work that reads the user's files while the daemon runs.

MAX_WAITING = 64
NEEDS_RESTART = ("audio", "taps", "midi", "osc", "library", "zmq", "http", "storage", "labels")


class Errands:
    def __init__(
        self, config: Config, read_config: Callable[[], Config], base: Path, inbox: Inbox
    ) -> None:
        self._config = config
        self._read_config = read_config
        self._base = base
        self._inbox = inbox
        self._catalogue = open_catalogue(config)
        self._loads: Counter[Tap] = Counter()
        self._answers: deque[tuple[int, int, Track, list[Input]]] = deque()
        self._run_number = 0
        self._waiting: queue.SimpleQueue[Callable[[], None]] = queue.SimpleQueue()
        threading.Thread(target=self._work, name="errands", daemon=True).start()

    def look_up(self, track: Track) -> None:
        """Takes every `track` event, so as to know which answers still matter."""
        self._loads[track.deck] += not track.same_track
        asked = self._run_number, self._loads[track.deck], track
        if not (track.path or track.title):
            return
        if self._waiting.qsize() < MAX_WAITING:
            self._waiting.put(partial(self._look_up, *asked))
        else:
            missed = LookupMissed(track.deck, "too many look-ups at once", t=track.t)
            self._answers.append((*asked, [missed]))

    def answers(self) -> Iterator[Input]:
        """An answer is dated to its track's loading, which for a carried track is 0."""
        while self._answers:
            run_number, load, track, answers = self._answers.popleft()
            if run_number == self._run_number:
                yield from answers
            elif self._loads[track.deck] == load:
                yield from (replace(answer, t=0.0) for answer in answers)

    def roll_over(self) -> None:
        self._run_number += 1

    def reload(self) -> None:
        """Safe in a signal handler."""
        self._waiting.put(self._reload)

    def _work(self) -> None:
        while True:
            try:
                self._waiting.get()()
            except Exception:  # one bad file must not end all later look-ups
                log.exception("reading a file failed")

    def _look_up(self, run_number: int, load: int, track: Track) -> None:
        self._answers.append((run_number, load, track, look_up(self._catalogue, track, self._base)))

    def _reload(self) -> None:
        try:
            new = self._read_config()
        except InputError as error:
            log.error("the config is not reloaded, and the old one stays", cause=str(error))
            return
        fixed = {name: getattr(self._config, name) for name in NEEDS_RESTART}
        if changed := [name for name, old in fixed.items() if getattr(new, name) != old]:
            log.warning("these changes wait for a restart", tables=changed)
        self._inbox.put(Reload(replace(new, **fixed)))

"""An events file, checked to its last line and then given out in time order."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import msgspec
import structlog

from monitor.model.config import Config
from monitor.model.errors import RunError
from monitor.model.event_json import read_events
from monitor.model.events import FileEvent, Midi, Osc, Port
from monitor.ownership.ports import match_port

SCHEMA = """
PRAGMA cache_size = -256;  -- kB; the rest goes to a file with no name, which no kill leaves behind
PRAGMA journal_mode = OFF;
CREATE TABLE events (t REAL, body BLOB);
CREATE INDEX by_time ON events (t);
"""

GivenEvents = Path | Iterable[Mapping[str, Any]] | None

log = structlog.get_logger()

_decode = msgspec.json.Decoder(FileEvent).decode


@contextmanager
def events_in_order(
    given: GivenEvents, config: Config, played_s: Callable[[], float]
) -> Iterator[Iterator[FileEvent]]:
    """Entering reads the whole file, once, as it may be a pipe. Ties keep the file's order.

    `played_s` is asked on leaving, as only then is the audio's length certain.
    """
    events = (
        _warning_of_unused(read_events(given, config.taps.decks), config)
        if given is not None
        else ()
    )
    with closing(sqlite3.connect("")) as database:
        try:
            database.executescript(SCHEMA)
            rows = ((event.t, msgspec.json.encode(event)) for event in events)
            database.executemany("INSERT INTO events VALUES (?, ?)", rows)
            database.commit()
        except sqlite3.Error as error:
            raise RunError(
                f"cannot sort the events in a temporary file: {error}; "
                "set TMPDIR to a folder with room"
            ) from error
        bodies = database.execute("SELECT body FROM events ORDER BY t, rowid")
        yield (_decode(body) for (body,) in bodies)
        [(late,)] = database.execute("SELECT count(*) FROM events WHERE t > ?", [played_s()])
        if late:
            log.warning("events after the end of the audio are not used", events=late)


def _warning_of_unused(events: Iterable[FileEvent], config: Config) -> Iterator[FileEvent]:
    count, ports = 0, set()
    for event in events:
        count += 1
        if isinstance(event, Midi | Osc | Port):
            ports.add(event.port)
        yield event
    if not count:
        log.warning("the events file is empty")
    if unknown := sorted(port for port in ports if match_port(config, port) is None):
        log.warning("the config gives these ports no role, so they are not used", ports=unknown)

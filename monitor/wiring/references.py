"""Turns what a config or an event points to (mappings, library entries) into journalled inputs."""

from pathlib import Path

import msgspec
import structlog
from msgspec.structs import replace

from monitor.config import Config
from monitor.control.telemetry import SOURCE as TELEMETRY
from monitor.events import Track
from monitor.inputs import Input, LookupMissed, Mapped
from monitor.library.catalogue import SOURCE as LIBRARY
from monitor.library.catalogue import Catalogue, Miss
from monitor.mappings.load import load_mapping
from monitor.notify.hours import SOURCE as HOURS
from monitor.schema import MAX_TEXT
from monitor.words import printable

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

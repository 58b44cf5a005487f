"""Turns what a config or an event points to (mappings, library entries) into journalled inputs."""

from pathlib import Path

from monitor.config import Config
from monitor.events import Track
from monitor.inputs import Input, LookupMissed, Mapped
from monitor.library.catalogue import Catalogue, Miss
from monitor.mappings.load import load_mapping


def read_mappings(config: Config) -> list[Mapped]:
    return [Mapped(p.port, load_mapping(Path(p.mapping))) for p in config.midi if p.mapping]


def open_catalogue(config: Config) -> Catalogue:
    return Catalogue([Path(path) for path in config.library.paths])


def look_up(catalogue: Catalogue, track: Track, base: Path) -> list[Input]:
    found = catalogue.look_up(track, base)
    if isinstance(found, Miss):
        return [LookupMissed(track.deck, found.reason, t=track.t)]
    return [found] if found else []

"""The manifest: the recordings of a batch, with their events, configs and labels."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

from msgspec import Meta, field
from msgspec.structs import asdict, replace

from monitor.model.config import FaderPoint, Labels
from monitor.model.documents import path_from, read_toml
from monitor.model.errors import InputError
from monitor.model.schema import Name, Section
from monitor.model.taps import Tap

MAX_ENTRIES = 100_000
LABELS = Labels.__struct_fields__
PLACEHOLDER = re.compile(r"\{(" + "|".join(LABELS) + r")\}")
ALTERNATIVES = {"audio": "taps", "taps": "audio", "seed": "seeds", "seeds": "seed"}


class Table(Labels, frozen=True):
    """A `[[recording]]`, or the `[defaults]` of them all."""

    audio: Name | None = None
    taps: Annotated[dict[Tap, Name], Meta(min_length=1)] | None = None
    fader: FaderPoint | None = None
    events: Name | None = None
    config: Name | None = None
    tracks: Name | tuple[Name, ...] | None = None
    seeds: Annotated[tuple[int, ...], Meta(min_length=1)] | None = None

    def __post_init__(self) -> None:
        for key, other in ALTERNATIVES.items():
            if getattr(self, key) is not None and getattr(self, other) is not None:
                raise ValueError(f"give `{key}` or `{other}`, not both")


class Document(Section, frozen=True):
    runs: Name | None = None
    defaults: Table = Table()
    recordings: tuple[Table, ...] = field(default=(), name="recording")


@dataclass(frozen=True)
class ManifestEntry:
    """One recording, with the defaults filled in and its paths resolved."""

    audio: dict[str, Path]
    """One file under `audio`, or one for each tap."""
    events: Path | None
    config: Path | None
    tracks: tuple[Path, ...]
    """In place of the config's, if there are any."""
    fader: FaderPoint | None
    labels: dict[str, Any]

    @property
    def files(self) -> dict[str, Path]:
        return self.audio | ({"events": self.events} if self.events else {})


@dataclass(frozen=True)
class Manifest:
    runs: Path | None
    entries: list[ManifestEntry]


def read_manifest(path: Path) -> Manifest:
    document = read_toml(path, Document)
    entries: list[ManifestEntry] = []
    for number, table in enumerate(document.recordings, 1):
        try:
            entries += _entries(_over(document.defaults, table), path.parent)
        except ValueError as error:
            raise InputError(f"{path}: recording {number}: {error}") from error
        if len(entries) > MAX_ENTRIES:
            raise InputError(f"{path}: more than {MAX_ENTRIES} recordings; split the manifest")
    try:
        runs = path_from(path.parent, document.runs) if document.runs else None
    except ValueError as error:
        raise InputError(f"{path}: runs: {error}") from error
    return Manifest(runs, entries)


def given(table: Labels) -> dict[str, Any]:
    """The keys that are set."""
    return {key: value for key, value in asdict(table).items() if value is not None}


def _over(defaults: Table, table: Table) -> Table:
    own = given(table)
    displaced = {ALTERNATIVES[key]: None for key in own if key in ALTERNATIVES}
    return replace(defaults, **displaced, **own)


def _entries(table: Table, folder: Path) -> Iterator[ManifestEntry]:
    if not (table.audio or table.taps):
        raise ValueError("give `audio`, or one file for each tap under `taps`")
    for seed in table.seeds or (table.seed,):
        yield _entry(replace(table, seed=seed, seeds=None), folder)


def _entry(table: Table, folder: Path) -> ManifestEntry:
    labels = {key: value for key, value in given(table).items() if key in LABELS}

    def label(found: re.Match[str]) -> str:
        if found[1] not in labels:
            raise ValueError(f"a path holds {found[0]}, so give `{found[1]}`")
        return str(labels[found[1]])

    def path(name: str) -> Path:
        return path_from(folder, PLACEHOLDER.sub(label, name))

    taps = {tap.value: path(name) for tap, name in (table.taps or {}).items()}
    tracks = (table.tracks,) if isinstance(table.tracks, str) else table.tracks or ()
    return ManifestEntry(
        audio={"audio": path(table.audio)} if table.audio else taps,
        events=path(table.events) if table.events else None,
        config=path(table.config) if table.config else None,
        tracks=tuple(map(path, tracks)),
        fader=table.fader,
        labels=labels,
    )

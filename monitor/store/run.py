"""Reads a stored run, whether it is finished, running or was killed, and keeps its notes."""

import os
import sqlite3
from collections.abc import Iterator
from enum import auto
from functools import cache, cached_property
from pathlib import Path
from typing import Any, Self

import msgspec
import numpy as np
from msgspec.structs import replace

from monitor.model.alerts import PlannedWindow
from monitor.model.documents import append_json
from monitor.model.errors import InputError
from monitor.model.events import PlannedSilence, Producer, Track, Transport
from monitor.model.facts import Fact
from monitor.model.inputs import Carry, Gap, Input, Reload, Start
from monitor.model.ownership import Note
from monitor.model.schema import Choice, Record
from monitor.model.taps import READING, Readings
from monitor.store.folders import is_locked
from monitor.store.format import (
    APPLICATION_ID,
    FORMAT_VERSION,
    JOURNAL,
    LOCK,
    NOTES,
    PRUNED,
    Anchor,
    Clip,
    Ending,
    Header,
    Progress,
)

CHUNK_READINGS = 6000
RECOPY = "if this is a copy, copy the run's whole folder again"

_decoder = cache(msgspec.json.Decoder)


class RunStatus(Choice):
    RUNNING = auto()
    FINISHED = auto()
    FAILED = auto()
    KILLED = auto()


class Run:
    """One consistent view of a journal. Close it soon: a reader holds up the writer's tidying."""

    def __init__(self, folder: Path, database: sqlite3.Connection | None = None) -> None:
        """`database` is the journal of a run that was not stored."""
        self.folder = folder
        running = is_locked(folder / LOCK)
        self._database = database or _connect(folder, running)
        self._database.execute("BEGIN")
        self.format = self._check_format()
        meta = dict(self._rows("SELECT key, value FROM meta"))
        header = self._decode(meta.get("header", "null"), Header)
        self.progress: Progress = self._decode(meta.get("progress", "{}"), Progress)
        self.ending: Ending | None = self._decode(meta.get("ending", "null"), Ending | None)
        self.header = _with_hashes(header, self.ending.file_hashes if self.ending else {})
        self.stamps = {file.role: file.stamp for file in header.origin.files if file.stamp}
        """By role, as the run found its files."""
        self.config = self.header.config
        self.layout = self.config.taps.layout(self.header.sample_rate)
        if self.ending:
            self.status = RunStatus.FAILED if self.ending.failure else RunStatus.FINISHED
        else:
            self.status = RunStatus.RUNNING if running else RunStatus.KILLED

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._database.close()

    def inputs(self) -> Iterator[tuple[int, Input]]:
        """Each input with the frame at which it was applied, in flat memory."""
        for frame, kind, body in self._rows("SELECT frame, type, body FROM inputs ORDER BY seq"):
            event = self._start(body) if kind == "start" else self._decode(body, Input)
            yield frame, _with_producer(event) if self.format == 1 else event

    def facts(self, *only: type[Fact]) -> list[Fact]:
        """All of them, or those of some types."""
        tags = [kind.__struct_config__.tag for kind in only]
        where = f"WHERE type IN ({', '.join('?' * len(tags))})" if tags else ""
        rows = self._rows(f"SELECT body FROM facts {where} ORDER BY seq", *tags)
        return [self._decode(body, Fact) for (body,) in rows]

    def readings(self) -> Iterator[Readings]:
        """In chunks of one size, however they were committed. Any that were lost read as a gap."""
        unknown = np.zeros(len(self.layout.taps), READING)
        for name in READING.names or ():
            if READING[name].kind == "f":
                unknown[name] = np.nan
        size, packed, count = CHUNK_READINGS * unknown.nbytes, bytearray(), 0
        for first, data in self._rows("SELECT first, data FROM readings ORDER BY first"):
            packed += unknown.tobytes() * (first - count) + data
            count = first + len(data) // unknown.nbytes
            while len(packed) >= size:
                yield np.frombuffer(packed[:size], READING).reshape(-1, len(unknown))
                del packed[:size]
        yield np.frombuffer(packed, READING).reshape(-1, len(unknown))

    def clips(self) -> list[Clip]:
        """Less those that retention took, or that made way for worse incidents."""
        rows = self._rows("SELECT DISTINCT body FROM clips")
        clips = sorted((self._decode(body, Clip) for (body,) in rows), key=lambda clip: clip.at_s)
        if self.format == 1 and not (self.folder / PRUNED).exists():
            return clips
        return [clip for clip in clips if (self.folder / clip.file).exists()]

    def reloads(self) -> list[Reload]:
        return [self._decode(body, Reload) for _, body in self._rare("reload")]

    @cached_property
    def gaps(self) -> list[tuple[int, int]]:
        """The first frame and the length of each stretch with no audio."""
        return [(frame, self._decode(body, Gap).frames) for frame, body in self._rare("gap")]

    @property
    def cut_short(self) -> str | None:
        if self.status is RunStatus.KILLED:
            return self.status.value
        return (self.ending.failure if self.ending else None) or self.header.origin.source_cut_short

    @property
    def heard_frames(self) -> int:
        return max(0, self.progress.frames - sum(frames for _, frames in self.gaps))

    @cached_property
    def anchors(self) -> list[Anchor]:
        return [Anchor(*row) for row in self._rows("SELECT * FROM anchors ORDER BY t")]

    def _start(self, body: str) -> Start:
        """Up to 0.3.0, a carried playhead could run past the bound that senders are held to."""
        fields = self._decode(body, dict[str, Any])
        decks = (fields.get("carry") or {}).get("decks", [])
        positions = [deck.get("position_s") for deck in decks]
        for deck in decks:
            if "position_s" in deck:
                deck["position_s"] = 0
        start: Start = self._decode(msgspec.json.encode(fields).decode(), Start)
        if start.carry is None:
            return start
        restored = tuple(
            replace(event, position_s=position_s) if isinstance(event, Transport) else event
            for event, position_s in zip(start.carry.decks, positions, strict=True)
        )
        return replace(start, carry=replace(start.carry, decks=restored))

    def _rare(self, kind: str) -> Iterator[Any]:
        # The first condition lets SQLite use its partial index.
        query = "SELECT frame, body FROM inputs WHERE type IN ('gap', 'reload') AND type = ?"
        return self._rows(f"{query} ORDER BY seq", kind)

    def _check_format(self) -> int:
        [(application,)] = self._rows("PRAGMA application_id")
        [(version,)] = self._rows("PRAGMA user_version")
        if application != APPLICATION_ID:
            raise InputError(f"{self.folder / JOURNAL} is not a setwatch journal; {RECOPY}")
        if version > FORMAT_VERSION:
            raise InputError(
                f"{self.folder} is in format {version}, and this setwatch reads up to "
                f"{FORMAT_VERSION}; upgrade setwatch"
            )
        return int(version)

    def _rows(self, query: str, *values: object) -> Iterator[Any]:
        try:
            yield from self._database.execute(query, values)
        except sqlite3.Error as error:
            raise InputError(
                f"{self.folder / JOURNAL} cannot be read: {error}; {RECOPY}"
            ) from error

    def _decode(self, body: str, schema: Any) -> Any:
        try:
            return _decoder(schema).decode(body)
        except msgspec.DecodeError as error:
            raise InputError(f"{self.folder / JOURNAL} is damaged: {error}; {RECOPY}") from error


def _connect(folder: Path, running: bool) -> sqlite3.Connection:
    journal = (folder / JOURNAL).resolve()
    if not journal.is_file():
        raise InputError(f"{folder} is not a run: it has no {JOURNAL}")
    if not os.access(journal, os.R_OK):
        raise InputError(f"{journal} cannot be read: run this as the user who owns it")
    # With no log and no writer, the file is whole, and opens even on a read-only disk.
    settled = not running and not journal.with_name(f"{JOURNAL}-wal").exists()
    return sqlite3.connect(
        f"{journal.as_uri()}?mode=ro&immutable={settled:d}", uri=True, isolation_level=None
    )


def _with_producer(stored: Any) -> Any:
    """Format 1 told setwatch's own events by their `source` alone."""
    match stored:
        case Start(carry=Carry() as carry):
            audio = replace(carry.audio, planned=tuple(map(_with_producer, carry.audio.planned)))
            decks = tuple(map(_with_producer, carry.decks))
            return replace(stored, carry=replace(carry, audio=audio, decks=decks))
        case PlannedSilence(source="hours") | PlannedWindow(source="hours"):
            return replace(stored, producer=Producer.HOURS)
        case Track(source="library"):
            return replace(stored, producer=Producer.LOOKUP)
        case Track(source="mixxx") if not (stored.title or stored.path or stored.phrases):
            return replace(stored, producer=Producer.TELEMETRY)
        case Transport(source="mixxx", on_arrival=True):
            return replace(stored, producer=Producer.TELEMETRY)
    return stored


def _with_hashes(header: Header, hashes: dict[str, str]) -> Header:
    files = tuple(
        replace(file, blake3=hashes[file.role], stamp=None) if file.role in hashes else file
        for file in header.origin.files
    )
    return replace(header, origin=replace(header.origin, files=files))


# An operator's notes on takeovers. They have their own file, as the journal has one writer.


class _Line(Record, frozen=True):
    format: int
    note: Note


def add_note(folder: Path, note: Note) -> None:
    append_json(folder / NOTES, _Line(FORMAT_VERSION, note))


def read_notes(folder: Path) -> list[Note]:
    path = folder / NOTES
    if not path.exists():
        return []
    try:
        return [line.note for line in msgspec.json.Decoder(_Line).decode_lines(path.read_bytes())]
    except msgspec.DecodeError as error:
        raise InputError(f"{path} is damaged: {error}; mend or remove that line") from error

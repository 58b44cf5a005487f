"""Writes a run's journal, and holds its entries until the disk takes them."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any

import msgspec
from blake3 import blake3
from msgspec.structs import astuple, replace

from monitor.model.errors import RunError
from monitor.model.facts import Fact
from monitor.model.inputs import Gap, Input
from monitor.model.taps import Readings
from monitor.store.folders import draft_of
from monitor.store.format import JOURNAL, LOCK, SCHEMA, Anchor, Clip, Ending, Header, Progress

# Each table has its own bound, so that a flood of MIDI cannot crowd out an alert.
MAX_BYTES = {
    "inputs": 48 << 20,
    "readings": 48 << 20,
    "facts": 32 << 20,
    "anchors": 1 << 20,
    "clips": 1 << 20,
}
ROW_OVERHEAD_BYTES = 200

Row = tuple[Any, ...]


@dataclass
class PendingRows:
    rows: dict[str, list[Row]] = field(default_factory=lambda: {table: [] for table in MAX_BYTES})
    sizes: dict[str, int] = field(default_factory=lambda: dict.fromkeys(MAX_BYTES, 0))
    progress: Progress = field(default_factory=Progress)
    facts: int = 0
    """How many facts the run had stated when the batch was taken."""


class Backlog:
    """Past a bound, new entries are dropped and counted; what is already waiting is kept."""

    def __init__(self) -> None:
        self.facts = 0
        self.lost: Counter[str] = Counter()
        self.frames = 0
        self.duration_s = 0.0
        self.underruns = 0
        self.dropped_frames = 0
        self.input_hash = blake3()
        self._started = time.monotonic()
        self._inputs = 0
        self._readings = 0
        self._gap: tuple[int, Gap] | None = None
        self._batch = PendingRows()
        self._lock = threading.RLock()

    @property
    def waiting(self) -> int:
        return sum(map(len, self._batch.rows.values()))

    def add_input(self, frame: int, event: Input) -> None:
        with self._lock:
            if isinstance(event, Gap) and self._extend_gap(frame, event):
                return
            self._close_gap()
            if isinstance(event, Gap):
                self._gap = frame, event
            else:
                self._add_input(frame, event)

    def add_facts(self, facts: Iterable[Fact]) -> None:
        with self._lock:
            for fact in facts:
                self.facts += 1
                body = _json(fact)
                self._add("facts", (self.facts, fact.__struct_config__.tag, body), len(body))

    def add_readings(self, readings: Readings) -> None:
        self._add("readings", (self._readings, readings.tobytes()), readings.nbytes)
        self._readings += len(readings)

    def add_anchor(self, anchor: Anchor) -> None:
        self._add("anchors", astuple(anchor), 0)

    def add_clip(self, clip: Clip) -> None:
        self._add("clips", (_json(clip),), 0)

    def take(self) -> PendingRows:
        with self._lock:
            self._close_gap()
            batch, self._batch = self._batch, PendingRows()
            batch.progress = Progress(
                frames=self.frames,
                duration_s=self.duration_s,
                wall_s=time.monotonic() - self._started,
                underruns=self.underruns,
                dropped_frames=self.dropped_frames,
                lost_entries=self.lost.total(),
            )
            batch.facts = self.facts
            return batch

    def _extend_gap(self, frame: int, gap: Gap) -> bool:
        """A night with no sound card is one row per commit, not ten a second."""
        if self._gap is None:
            return False
        start, open_gap = self._gap
        if start + open_gap.frames != frame or open_gap.reason != gap.reason:
            return False
        self._gap = start, replace(open_gap, frames=open_gap.frames + gap.frames)
        return True

    def _close_gap(self) -> None:
        if self._gap:
            self._add_input(*self._gap)
            self._gap = None

    def _add_input(self, frame: int, event: Input) -> None:
        self._inputs += 1
        body = _json(event)
        self.input_hash.update(f"{frame} {body}\n".encode())
        self._add("inputs", (self._inputs, frame, event.__struct_config__.tag, body), len(body))

    def _add(self, table: str, row: Row, size: int) -> None:
        with self._lock:
            if self._batch.sizes[table] >= MAX_BYTES[table]:
                self.lost[table] += 1
                return
            self._batch.sizes[table] += size + ROW_OVERHEAD_BYTES
            self._batch.rows[table].append(row)


def _json(value: msgspec.Struct) -> str:
    return msgspec.json.encode(value).decode()


HEADROOM_BYTES = 192 << 10


class StorageError(RunError):
    """The disk refused a write. The message is for the operator."""


class Journal:
    """Touches the disk only in `commit`, which can be tried again after any failure."""

    def __init__(self, folder: Path, header: Header, backlog: Backlog) -> None:
        self.folder = folder
        self.durable_facts = 0
        self.created = False
        self._header = header
        self._backlog = backlog
        self._refused: PendingRows | None = None
        self._database: sqlite3.Connection | None = None
        self._lock: IO[bytes] | None = None

    def commit(self, ending: Ending | None = None) -> None:
        try:
            if self._refused:
                self._write(self._refused, None)
            self._refused = self._backlog.take()
            self._write(self._refused, ending)
            self._refused = None
        except (sqlite3.Error, OSError) as error:
            self._disconnect()
            raise self._refusal(getattr(error, "strerror", None) or error) from error

    def close(self) -> None:
        self._disconnect()
        if self._lock:
            self._lock.close()

    def _write(self, batch: PendingRows, ending: Ending | None) -> None:
        self._check_room(sum(batch.sizes.values()))
        if self.created:
            if not (self.folder / JOURNAL).exists():  # SQLite would write on, into nothing
                raise self._refusal("it has been moved or deleted; put it back, or restart")
            self._database = self._database or _connect(self.folder / JOURNAL)
            _insert(self._database, batch, ending)
        else:
            self._create(batch, ending)
        self.durable_facts = batch.facts

    def _check_room(self, size: int) -> None:
        """SQLite maps its index into memory, where a full disk is a fatal signal, not an error."""
        disk = shutil.disk_usage(next(path for path in self.folder.parents if path.exists()))
        if disk.total and disk.free < size + HEADROOM_BYTES:
            raise self._refusal("the disk is full")

    def _refusal(self, cause: object) -> StorageError:
        return StorageError(f"cannot write the journal in {self.folder}: {cause}")

    def _create(self, first: PendingRows, ending: Ending | None) -> None:
        """Build the folder under another name, so that a run either opens or is not there."""
        draft = draft_of(self.folder)
        shutil.rmtree(draft, ignore_errors=True)
        try:
            draft.mkdir(0o750, parents=True)  # for its owner and group alone
            self._lock = (draft / LOCK).open("wb", buffering=0)
            fcntl.flock(self._lock, fcntl.LOCK_EX)
            self._lock.write(self._header.created_at.encode())
            with contextlib.closing(_connect(draft / JOURNAL)) as database:
                database.executescript(f"BEGIN; {SCHEMA}")
                _put(database, "header", self._header)
                _insert(database, first, ending)
            draft.rename(self.folder)
        except (sqlite3.Error, OSError):
            self.close()
            shutil.rmtree(draft, ignore_errors=True)
            raise
        self.created = True
        _sync_folder(self.folder.parent)

    def _disconnect(self) -> None:
        if self._database:
            with contextlib.suppress(sqlite3.Error):
                self._database.close()
            self._database = None


class MemoryJournal(Journal):
    """For a run that is scored and not stored. Give `database` to `Run` to read it."""

    def __init__(self, folder: Path, header: Header, backlog: Backlog) -> None:
        super().__init__(folder, header, backlog)
        self.database = sqlite3.connect(":memory:")
        self.database.executescript(SCHEMA)
        _put(self.database, "header", header)

    def _write(self, batch: PendingRows, ending: Ending | None) -> None:
        _insert(self.database, batch, ending)


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
    )
    return database


def _insert(database: sqlite3.Connection, batch: PendingRows, ending: Ending | None) -> None:
    with database:
        for table, rows in batch.rows.items():
            if rows:
                marks = ", ".join("?" * len(rows[0]))
                database.executemany(
                    # A commit that reported failure may still have reached the disk.
                    f"INSERT OR REPLACE INTO {table} VALUES ({marks})",
                    [_joined(rows)] if table == "readings" else rows,
                )
        _put(database, "progress", batch.progress)
        if ending:
            _put(database, "ending", ending)


def _put(database: sqlite3.Connection, key: str, document: msgspec.Struct) -> None:
    value = msgspec.json.encode(document).decode()
    database.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (key, value))


def _joined(readings: list[Row]) -> Row:
    """A batch only ever drops its tail, so its readings are one unbroken stretch."""
    return readings[0][0], b"".join(data for _, data in readings)


def _sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)

"""Writes a run's journal. One thread owns it."""

import contextlib
import fcntl
import os
import shutil
import sqlite3
from pathlib import Path
from typing import IO

import msgspec

from monitor.errors import RunError
from monitor.store.backlog import Backlog, Batch, Row
from monitor.store.folders import draft_of
from monitor.store.format import JOURNAL, LOCK, SCHEMA, Ending, Header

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
        self._refused: Batch | None = None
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

    def _write(self, batch: Batch, ending: Ending | None) -> None:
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

    def _create(self, first: Batch, ending: Ending | None) -> None:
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


def _connect(path: Path) -> sqlite3.Connection:
    database = sqlite3.connect(path)
    database.executescript(
        "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA fullfsync = ON;"
    )
    return database


def _insert(database: sqlite3.Connection, batch: Batch, ending: Ending | None) -> None:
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

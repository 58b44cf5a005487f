"""What a run's folder holds. A change here needs a new version, and a migration for old runs."""

from enum import auto
from typing import Any

from msgspec import field

from monitor.model.config import Config
from monitor.model.schema import Choice, Record
from monitor.model.taps import Tap

FORMAT_VERSION = 2
APPLICATION_ID = int.from_bytes(b"SETW")

INTERRUPTED = "interrupted"
"""The failure of a replay that Ctrl-C ended."""

JOURNAL = "journal.sqlite"
LOCK = "lock"
"""It is locked while the run is being written, and holds the time of its start."""
NOTES = "notes.jsonl"
RESULT = "result.json"
RECORDING = "recording.wv"
FLOAT_RECORDING = "recording.wav"
"""The recording of format 1, which a replay of such a run shares."""
SOURCES = "sources"
CLIPS = "clips"
PRUNED = "pruned"
"""Its presence says that retention has deleted the run's audio."""
AUDIO = (RECORDING, FLOAT_RECORDING, SOURCES, CLIPS)

SCHEMA = f"""
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT_VERSION};
-- JSON documents: `header` (the config without its secrets, and the versions), `progress` and,
-- once the run is over, `ending`.
CREATE TABLE meta (key TEXT PRIMARY KEY, value TEXT NOT NULL) WITHOUT ROWID;
-- Every input but the audio, in the order consumed. `frame` is where it was applied.
CREATE TABLE inputs (seq INTEGER PRIMARY KEY, frame INTEGER NOT NULL, type TEXT NOT NULL,
                     body TEXT NOT NULL);
CREATE INDEX rare_inputs ON inputs (type) WHERE type IN ('gap', 'reload');
-- What the engine concluded, as JSON, in order.
CREATE TABLE facts (seq INTEGER PRIMARY KEY, type TEXT NOT NULL, body TEXT NOT NULL);
-- Packed meter readings, ten a second per tap, from reading number `first`. The header's
-- `reading_fields` give their layout.
CREATE TABLE readings (first INTEGER PRIMARY KEY, data BLOB NOT NULL);
-- The run's time beside UTC, each minute and after any jump.
CREATE TABLE anchors (t REAL NOT NULL, monotonic REAL NOT NULL, unix REAL NOT NULL,
                      utc_offset_s INTEGER NOT NULL);
-- Each clip's file and times, as JSON.
CREATE TABLE clips (body TEXT NOT NULL);
"""


class Mode(Choice):
    LIVE = auto()
    DEMO = auto()
    REPLAY = auto()
    OWNERSHIP = auto()
    """Ownership re-scored from a run with no recording; the rest is that run's."""


Stamp = tuple[int, int, int, int]
"""A file's size, inode, mtime and ctime."""


class PinnedFile(Record, frozen=True, omit_defaults=True):
    role: str
    path: str
    blake3: str
    """Empty for audio that was not read to its end."""
    stamp: Stamp | None = None
    """Stands in for an empty hash."""


class Origin(Record, frozen=True):
    """Where a run's inputs came from."""

    mode: Mode
    files: tuple[PinnedFile, ...] = ()
    source_run: str | None = None
    """The run that this one replays."""
    previous_run: str | None = None
    """The run that rolled over into this one."""
    source_cut_short: str | None = None
    """Why the run that this one replays ended early."""


class Header(Record, frozen=True):
    run_id: str
    created_at: str
    sample_rate: int
    origin: Origin
    config: Config
    analysis: dict[str, int]
    software: dict[str, str]
    machine: dict[str, Any]
    reading_fields: list[tuple[str, str]]


class Progress(Record, frozen=True):
    """Rewritten with every commit."""

    frames: int = 0
    duration_s: float = 0.0
    wall_s: float = 0.0
    underruns: int = 0
    dropped_frames: int = 0
    lost_entries: int = 0
    """Journal entries that overflowed the backlog while the disk was away."""


class Ending(Record, frozen=True):
    hashes: dict[str, str]
    """BLAKE3 of the inputs in the order consumed, and of the recording's samples."""
    failure: str | None = None
    file_hashes: dict[str, str] = field(default_factory=dict)
    """By role, the hashes that the header's files lack, as they were taken while playing."""


class Anchor(Record, frozen=True):
    t: float
    monotonic: float
    unix: float
    utc_offset_s: int


class Clip(Record, frozen=True):
    file: str
    """Relative to the run's folder."""
    incident: str
    """An alert's kind, or `takeover`."""
    at_s: float
    tap: Tap
    start_s: float
    end_s: float

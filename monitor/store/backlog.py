"""Journal entries on their way to the disk. Adding one never waits for I/O."""

import threading
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import msgspec
from blake3 import blake3
from msgspec.structs import astuple, replace

from monitor.facts import Fact
from monitor.inputs import Gap, Input
from monitor.store.format import Anchor, Clip, Progress
from monitor.taps import Readings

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
class Batch:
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
        self._batch = Batch()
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

    def take(self) -> Batch:
        with self._lock:
            self._close_gap()
            batch, self._batch = self._batch, Batch()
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

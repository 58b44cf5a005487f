"""The `state` message: what the engine knows now, and how the daemon itself is doing."""

import math
import time
from collections import deque

from msgspec.structs import asdict

from monitor.model.alerts import Alert
from monitor.model.events import Owner
from monitor.model.facts import Snapshot
from monitor.model.levels import Levels
from monitor.model.mix import MixState
from monitor.model.ownership import OwnershipState
from monitor.model.schema import Record
from monitor.model.taps import Tap


class Health(Record, frozen=True, kw_only=True):
    """Counts are since the daemon started."""

    underruns: int
    dropped_frames: int
    dropped_midi: int
    driver_restarts: int
    lag_s: float
    journal_waiting: int
    journal_errors: int
    lost_journal_entries: int = 0
    dropped_clips: int = 0
    recording_waiting_s: float


class State(Record, frozen=True, kw_only=True):
    run_id: str
    seq: int = 0
    topic_seq: int = 0
    t: float
    unix: float
    owner: Owner
    takeovers: int | None
    beat_offset_ms: float | None
    taps: dict[Tap, Levels]
    alerts: list[Alert]
    planned_silence_until_s: float | None
    control: OwnershipState
    mix: MixState
    sample_rate: int
    audio_frames: int
    missing_frames: int
    silent_s: float
    malformed_telemetry: int
    health: Health


def state_of(run_id: str, rate: int, snapshot: Snapshot, health: Health) -> State:
    return State(
        run_id=run_id,
        unix=time.time(),
        owner=snapshot.control.owner,
        takeovers=snapshot.control.takeovers,
        beat_offset_ms=snapshot.mix.beat_offset_ms,
        sample_rate=rate,
        health=health,
        **asdict(snapshot),
    )


class PeakHold:
    """The highest levels of the last so many seconds. Any thread may read them."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._recent: deque[tuple[float, dict[Tap, Levels]]] = deque()

    def add(self, now: float, taps: dict[Tap, Levels]) -> None:
        self._recent.append((now, taps))
        while self._recent[0][0] < now - self._seconds:
            self._recent.popleft()

    def highest(self, level: str) -> dict[Tap, float]:
        """Of this field of `Levels`, for each tap on which it was known."""
        peaks: dict[Tap, float] = {}
        for _, taps in self._recent.copy():
            for tap, levels in taps.items():
                if (peak := getattr(levels, level)) is not None:
                    peaks[tap] = max(peak, peaks.get(tap, -math.inf))
        return peaks

"""Turns the snapshots of the Mixxx mapping (configs/mixxx/setwatch.js) into declared events."""

from collections.abc import Collection

from monitor.events import Autopilot, Midi, Track, Transport
from monitor.taps import Tap

SOURCE = "mixxx"
HEADER = (0xF0, 0x7D, *b"SW")  # 7D is the manufacturer number for non-commercial use


class Telemetry:
    """Reads one telemetry port."""

    def __init__(self, decks: Collection[Tap] | None = None) -> None:
        self.malformed = 0
        self._auto_dj: bool | None = None

    def read(self, message: Midi) -> list[Autopilot | Track | Transport]:
        if message.data[: len(HEADER)] != HEADER:
            return []
        if len(message.data) < len(HEADER) + 3:
            self.malformed += 1
            return []
        was, self._auto_dj = self._auto_dj, bool(message.data[len(HEADER) + 1])
        return (
            [] if was == self._auto_dj else [Autopilot(self._auto_dj, t=message.t, source=SOURCE)]
        )

    def disconnected(self, t: float) -> list[Autopilot]:
        was, self._auto_dj = self._auto_dj, None
        return [Autopilot(False, t=t, source=SOURCE)] if was else []

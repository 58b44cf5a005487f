"""What the engine says of faults."""

from enum import auto

from monitor.schema import Choice, Record
from monitor.taps import Tap


class AlertKind(Choice):
    SILENCE = auto()
    CLIPPING = auto()
    FLAT_TOPS = auto()
    DEAD_CHANNEL = auto()
    AUDIO_LOST = auto()
    MIDI_LOST = auto()
    AI_LOST = auto()
    STORAGE = auto()


class Alert(Record, frozen=True, kw_only=True, tag="alert", tag_field="fact"):
    """Stated twice: when it is raised, and again with `end_s` and `cleared_s` when it recovers."""

    kind: AlertKind
    tap: Tap | None = None
    port: str | None = None
    start_s: float
    raised_s: float
    end_s: float | None = None
    cleared_s: float | None = None
    detail: str | None = None

    @property
    def active(self) -> bool:
        return self.end_s is None

    @property
    def subject(self) -> tuple[AlertKind, Tap | None, str | None]:
        """At most one alert per subject is active at a time."""
        return self.kind, self.tap, self.port

    @property
    def t(self) -> float:
        """When this statement was decided."""
        return self.raised_s if self.cleared_s is None else self.cleared_s


AlertFact = Alert

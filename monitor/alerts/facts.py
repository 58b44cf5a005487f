"""What the engine says of faults."""

from enum import auto

from msgspec.structs import replace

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
    ANALYSIS_FAILED = auto()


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

    def carried(self, t: float) -> "Alert":
        """On the clock of a run that begins at `t`."""
        return replace(self, start_s=self.start_s - t, raised_s=self.raised_s - t)

    def recovered(self, t: float) -> "Alert":
        return replace(self, end_s=max(t, self.start_s), cleared_s=max(t, self.raised_s))


class Pause(Record, frozen=True, kw_only=True, tag="pause", tag_field="fact"):
    """A stretch with no sound on the master. It may span planned silence and gaps.

    Stated once it is long enough to count, and again with `end_s`.
    """

    t: float
    start_s: float
    end_s: float | None = None


class PlannedWindow(Record, frozen=True, kw_only=True, tag="planned_window", tag_field="fact"):
    """Silence is intended. Stated again, with the same start and source, if its end moves."""

    t: float
    start_s: float
    end_s: float
    source: str | None = None
    dropped: bool = False
    """Ended early, because too many windows were open."""


AlertFact = Alert | Pause | PlannedWindow


class Suspicion(Record, frozen=True, kw_only=True):
    """The evidence so far for an alert, raised or not."""

    kind: AlertKind
    tap: Tap | None
    first_s: float
    last_s: float
    score: float
    variant: int


class AudioCarry(Record, frozen=True, kw_only=True):
    """What the audio alerts hand to the next run, on that run's clock."""

    alerts: tuple[Alert, ...] = ()
    suspicions: tuple[Suspicion, ...] = ()
    planned: tuple[PlannedWindow, ...] = ()
    pause_start_s: float | None = None
    heard_signal: bool = False

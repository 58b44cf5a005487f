"""The kinds of alert: what the engine states of each, and what people are told."""

from enum import auto

from msgspec.structs import replace

from monitor.model.schema import Choice, Record
from monitor.model.taps import Tap
from monitor.model.words import duration

# What the engine says of faults.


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


# What people are told about each kind of alert.


class AlertText(Record, frozen=True, kw_only=True):
    priority: int
    """The highest is the most urgent."""
    title: str
    remedy: str
    notifies: bool = True


ALERTS: dict[AlertKind, AlertText] = {
    AlertKind.SILENCE: AlertText(
        priority=80,
        title="Silence",
        remedy="Start a deck, or bring up its fader, the crossfader and the master.",
    ),
    AlertKind.AUDIO_LOST: AlertText(
        priority=70,
        title="Audio lost",
        remedy="Listen to the room, then check the sound card, its cable and the audio server.",
    ),
    AlertKind.AI_LOST: AlertText(
        priority=60,
        title="AI lost",
        remedy="Take over before the track ends, or restart the AI.",
    ),
    AlertKind.ANALYSIS_FAILED: AlertText(
        priority=55,
        title="Analysis failed",
        remedy="Part of the set is not being watched. Restart setwatch, and report the error.",
    ),
    AlertKind.CLIPPING: AlertText(
        priority=50,
        title="Clipping",
        remedy="Turn down the gain ahead of this tap: the deck's trim and EQ, then the master.",
    ),
    AlertKind.DEAD_CHANNEL: AlertText(
        priority=40,
        title="Dead channel",
        remedy="Check that side's cable, the balance knob, and the tap's channels in the config.",
    ),
    AlertKind.MIDI_LOST: AlertText(
        priority=30,
        title="MIDI lost",
        remedy="Plug the controller back in, or start the program that owns the port.",
    ),
    AlertKind.STORAGE: AlertText(
        priority=20,
        title="Storage failing",
        remedy="Free some space, or make the runs folder writable again.",
    ),
    AlertKind.FLAT_TOPS: AlertText(
        priority=10,
        title="Flat tops",
        remedy="If it sounds distorted, turn down an earlier gain stage. It may be the track.",
        notifies=False,
    ),
}


def describe(alert: Alert) -> str:
    """One line, such as "Silence on master is over, after 8.8 s"."""
    title = ALERTS[alert.kind].title
    if place := alert.tap or alert.port:
        title += f" on {place}"
    if alert.end_s is not None:
        return f"{title} is over, after {duration(alert.end_s - alert.start_s)}"
    return f"{title}: {alert.detail}" if alert.detail else title

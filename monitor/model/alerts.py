"""The kinds of alert: what the engine states of each, and what people are told."""

from enum import auto

from msgspec.structs import force_setattr, replace

from monitor.model.events import Owner, Producer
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
    STUCK = auto()
    NOISE = auto()
    DROPOUTS = auto()
    OUT_OF_PHASE = auto()
    DOUBLE_PLAY = auto()
    LEVEL = auto()
    REPEAT = auto()


NOT_MUSIC = AlertKind.STUCK, AlertKind.NOISE, AlertKind.DROPOUTS
"""There was sound, but the music had stopped."""
DEAD_AIR = AlertKind.SILENCE, *NOT_MUSIC
DEAD_AIR_WEIGHT = 10  # a second of it does the harm of this many of any other fault
PROGRAMME = (
    *NOT_MUSIC,
    AlertKind.OUT_OF_PHASE,
    AlertKind.DOUBLE_PLAY,
    AlertKind.LEVEL,
    AlertKind.REPEAT,
)
"""The kinds that judge what the master plays."""
PROGRAMME_SINCE = 3
"""Runs with an earlier analysis of alerts did not watch for them."""
SWITCHED_OFF = {
    AlertKind.SILENCE,
    AlertKind.AUDIO_LOST,
    AlertKind.MIDI_LOST,
    AlertKind.AI_LOST,
    AlertKind.DEAD_CHANNEL,
    *PROGRAMME,
}
"""What a booth shows when it is switched off, which is no fault while the venue is closed."""


class Severity(Choice):
    SEVERE = auto()
    MINOR = auto()
    """Counted and shown, but no reason to call anyone."""


class Alert(Record, frozen=True, kw_only=True, tag="alert", tag_field="fact"):
    """Stated when it is raised, if it turns severe, and with `end_s` when it recovers."""

    kind: AlertKind
    tap: Tap | None = None
    port: str | None = None
    start_s: float
    raised_s: float
    end_s: float | None = None
    cleared_s: float | None = None
    detail: str | None = None
    severity: Severity = Severity.SEVERE
    """One that was stored with none is as severe as its kind can be: nothing shows it was less."""
    severe_s: float | None = None
    """When it turned severe, if it began as minor."""
    owner: Owner | None = None
    """Who had the set when the fault began. The engine fills it in."""

    def __post_init__(self) -> None:
        if ALERTS[self.kind].severity is Severity.MINOR:
            force_setattr(self, "severity", Severity.MINOR)

    @property
    def severe(self) -> bool:
        return self.severity is Severity.SEVERE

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
        return next(t for t in (self.cleared_s, self.severe_s, self.raised_s) if t is not None)

    def carried(self, t: float) -> "Alert":
        """On the clock of a run that begins at `t`."""
        severe_s = None if self.severe_s is None else self.severe_s - t
        return replace(
            self, start_s=self.start_s - t, raised_s=self.raised_s - t, severe_s=severe_s
        )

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
    """Silence is intended. Stated again, with the same start and maker, if its end moves."""

    t: float
    start_s: float
    end_s: float
    source: str | None = None
    producer: Producer | None = None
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
    memo: tuple[float, ...] = ()
    minor: bool = False


class AudioCarry(Record, frozen=True, kw_only=True):
    """What the audio alerts hand to the next run, on that run's clock."""

    alerts: tuple[Alert, ...] = ()
    suspicions: tuple[Suspicion, ...] = ()
    planned: tuple[PlannedWindow, ...] = ()
    pause_start_s: float | None = None
    heard_signal: bool = False
    usual_db: float | None = None
    """The set's recent loudness."""


# What people are told about each kind of alert.


class AlertText(Record, frozen=True, kw_only=True):
    priority: int
    """The highest is the most urgent."""
    title: str
    remedy: str
    severity: Severity = Severity.SEVERE
    """The most that it can have."""

    @property
    def notifies(self) -> bool:
        """By default, and once it is severe."""
        return self.severity is Severity.SEVERE


ALERTS: dict[AlertKind, AlertText] = {
    AlertKind.SILENCE: AlertText(
        priority=80,
        title="Silence",
        remedy="Start a deck, or bring up its fader, the crossfader and the master.",
    ),
    AlertKind.AUDIO_LOST: AlertText(
        priority=70,
        title="Audio lost",
        remedy="Listen, then check the sound card, its cable and the audio or stream server.",
    ),
    AlertKind.STUCK: AlertText(
        priority=68,
        title="Stuck sound",
        remedy="Release the loop or start the next track. If that fails, restart the player.",
    ),
    AlertKind.NOISE: AlertText(
        priority=66,
        title="Noise",
        remedy="Turn the room down if it is loud, then check the player and the mixer's input.",
    ),
    AlertKind.DROPOUTS: AlertText(
        priority=64,
        title="Dropouts",
        remedy="Check the player's load and buffer size, its network, and the cables.",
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
    AlertKind.DOUBLE_PLAY: AlertText(
        priority=52,
        title="Double play",
        remedy="Fade out one of the two tracks, or stop the second player.",
    ),
    AlertKind.CLIPPING: AlertText(
        priority=50,
        title="Clipping",
        remedy="Turn down the gain ahead of this tap: the deck's trim and EQ, then the master.",
    ),
    AlertKind.OUT_OF_PHASE: AlertText(
        priority=45,
        title="Out of phase",
        remedy="Look for a polarity switch or a miswired cable on one side. It may be the track.",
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
    AlertKind.LEVEL: AlertText(
        priority=16,
        title="Unusual level",
        remedy="Check the deck's trim and fader, and the master.",
        severity=Severity.MINOR,
    ),
    AlertKind.REPEAT: AlertText(
        priority=13,
        title="Repeated track",
        remedy="Turn off the deck's repeat, or refill the playlist.",
        severity=Severity.MINOR,
    ),
    AlertKind.FLAT_TOPS: AlertText(
        priority=10,
        title="Flat tops",
        remedy="If it sounds distorted, turn down an earlier gain stage. It may be the track.",
        severity=Severity.MINOR,
    ),
}


def urgency(alert: Alert) -> tuple[bool, int]:
    """A key that sorts the most urgent first."""
    return not alert.severe, -ALERTS[alert.kind].priority


def describe(alert: Alert) -> str:
    """One line, such as "Silence on master is over, after 8.8 s"."""
    title = ALERTS[alert.kind].title
    if place := alert.tap or alert.port:
        title += f" on {place}"
    if not alert.severe:
        title += " (minor)"
    if alert.end_s is not None:
        return f"{title} is over, after {duration(alert.end_s - alert.start_s)}"
    return f"{title}: {alert.detail}" if alert.detail else title

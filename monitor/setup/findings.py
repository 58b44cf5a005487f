"""What `setwatch check` has to say."""

from enum import auto

from monitor.metric import Evidence
from monitor.schema import Choice, Record
from monitor.taps import Tap


class Status(Choice):
    OK = auto()
    NOTE = auto()
    CANNOT_TELL = auto()
    WARNING = auto()
    FAULT = auto()


class Topic(Choice):
    CONFIG = auto()
    DEVICE = auto()
    LEVEL = auto()
    NOISE_FLOOR = auto()
    DEAD_CHANNEL = auto()
    OVERLOAD = auto()
    SWAP = auto()
    FADER = auto()
    LATENCY = auto()
    PORT = auto()
    CHATTER = auto()
    MAPPING = auto()
    UNSEEN = auto()
    NOTIFY = auto()


class Finding(Record, frozen=True):
    status: Status
    topic: Topic
    subject: str | None
    """The tap, port or receiver."""
    text: str
    advice: str | None = None


class TapLevels(Record, frozen=True, kw_only=True):
    channels: tuple[int, ...]
    """Empty for a master that is the sum of the decks."""
    peak_dbfs: float | None
    loudness_lufs: float | None
    noise_floor_lufs: float | None
    """None unless the tap was at rest for a while."""


class Support(Record, frozen=True):
    evidence: Evidence
    unlock: str | None = None
    """What would make the metric available, or its evidence better."""


class Checkup(Record, frozen=True, kw_only=True):
    ok: bool
    listened_s: float
    taps: dict[Tap, TapLevels]
    findings: list[Finding]
    metrics: dict[str, Support]

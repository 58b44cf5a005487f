"""The events that other programs send, or that an events file holds."""

from enum import auto
from itertools import pairwise
from typing import Annotated

from msgspec import Meta, field
from msgspec.structs import force_setattr

from monitor.model.schema import Choice, Name, Record, Share, Text
from monitor.model.taps import Tap

DAY_S = 86_400
MAX_BEATS = 50_000
MAX_OSC_ARGS = 64
STILL_RATE = 1e-6
"""A slower playhead stands still. Dividing by its rate could overflow."""

Time = Annotated[float, Meta(ge=-1e10, le=1e10)]
TrackTime = Annotated[float, Meta(ge=-DAY_S, le=DAY_S)]
Byte = Annotated[int, Meta(ge=0, le=255)]


class Owner(Choice):
    AI = auto()
    HUMAN = auto()
    NONE = auto()


class Phase(Choice):
    START = auto()
    END = auto()


class Producer(Choice):
    """The parts of setwatch that make events of the same types as senders do."""

    TELEMETRY = auto()
    LOOKUP = auto()
    HOURS = auto()


class Stamped(Record, frozen=True, kw_only=True, omit_defaults=True, tag_field="type"):
    t: Time = 0.0
    """When it was true, on the run's clock. The engine reads no other time."""
    at: Time | None = None
    """The same as Unix time, from a live sender."""
    on_arrival: bool = False
    """`t` is only when it arrived, so it carries the sender's jitter."""
    source: Name | None = None
    """A name of the maker's own choice, which proves nothing."""
    producer: Producer | None = None
    """None from a sender, which cannot set it."""


class OwnerDeclared(Stamped, frozen=True, tag="owner"):
    owner: Owner
    planned: bool = False
    reason: Text | None = None


class Autopilot(Stamped, frozen=True, tag="autopilot"):
    on: bool


class Heartbeat(Stamped, frozen=True, tag="heartbeat"):
    pass


class Phrase(Record, frozen=True):
    beat: Annotated[float, Meta(ge=-MAX_BEATS, le=MAX_BEATS)]
    confidence: Share = 1.0


class Track(Stamped, frozen=True, tag="track"):
    deck: Tap
    title: Text | None = None
    path: Annotated[str, Meta(max_length=4096)] | None = None
    bpm: Annotated[float, Meta(ge=20, le=500)] | None = None
    first_beat_s: TrackTime | None = None
    beats_s: Annotated[tuple[TrackTime, ...], Meta(min_length=2, max_length=MAX_BEATS)] | None = (
        None
    )
    """A variable grid: the time of every beat, from beat 0."""
    key: Text | None = None
    key_confidence: Share | None = None
    key_model: Text | None = None
    phrases: Annotated[tuple[Phrase, ...], Meta(max_length=MAX_BEATS)] = ()
    same_track: bool = False
    """These fields correct the track that is loaded; nothing new was loaded."""
    first_downbeat: Annotated[float, Meta(ge=-MAX_BEATS, le=MAX_BEATS, multiple_of=1)] | None = None
    """The number of a beat that starts a bar."""
    downbeat_confidence: Share | None = None
    grid_confidence: Share | None = None
    grid_model: Text | None = None
    """The program or model that made the grid."""
    phrase_model: Text | None = None
    downbeat_model: Text | None = None

    def __post_init__(self) -> None:
        _require_decks(self.deck)
        if self.beats_s and any(later <= earlier for earlier, later in pairwise(self.beats_s)):
            raise ValueError("`beats_s` must increase")


class Transport(Stamped, frozen=True, tag="transport"):
    deck: Tap
    playing: bool
    position_s: TrackTime
    rate: Annotated[float, Meta(ge=-100, le=100)]
    keylock: bool | None = None
    snapshot: int | None = None
    """Positions from one source with the same number were read at the same instant."""

    def __post_init__(self) -> None:
        _require_decks(self.deck)
        if abs(self.rate) < STILL_RATE:
            force_setattr(self, "rate", 0.0)


class TransitionDeclared(Stamped, frozen=True, tag="transition"):
    phase: Phase
    outgoing: Tap = field(name="from")
    incoming: Tap = field(name="to")

    def __post_init__(self) -> None:
        _require_decks(self.outgoing, self.incoming)
        if self.outgoing is self.incoming:
            raise ValueError("`from` and `to` must be different decks")


class PlannedSilence(Stamped, frozen=True, tag="planned_silence"):
    """Windows add up. A duration of 0 ends the window that the same `source` opened."""

    duration_s: Annotated[float, Meta(ge=0, le=31 * DAY_S)]


class Midi(Stamped, frozen=True, tag="midi"):
    port: Name
    data: Annotated[tuple[Byte, ...], Meta(max_length=65_536)] = field(name="bytes")


class Osc(Stamped, frozen=True, tag="osc"):
    """One OSC message. An empty address stands for a packet that could not be read."""

    port: Name
    address: Text
    args: Annotated[tuple[float | Text | bool | None, ...], Meta(max_length=MAX_OSC_ARGS)] = ()


class Port(Stamped, frozen=True, tag="port"):
    port: Name
    connected: bool
    reason: Text | None = None


LiveEvent = (
    OwnerDeclared | Autopilot | Heartbeat | Track | Transport | TransitionDeclared | PlannedSilence
)
FileEvent = LiveEvent | Midi | Osc | Port


def _require_decks(*taps: Tap) -> None:
    if Tap.MASTER in taps:
        raise ValueError("`master` is not a deck; use deck1 to deck4")

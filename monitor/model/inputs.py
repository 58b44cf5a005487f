"""Inputs that the runtime makes itself. The journal keeps them in order with the users' events."""

from monitor.model.alerts import Alert, AudioCarry
from monitor.model.config import Config
from monitor.model.events import FileEvent, Stamped, Track, Transport
from monitor.model.ownership import ControlMap, OwnershipCarry
from monitor.model.recognition import Recognised
from monitor.model.schema import Record
from monitor.model.taps import Tap


class Carry(Record, frozen=True):
    """What one run hands to the next, dated on the next one's clock."""

    audio: AudioCarry
    control: OwnershipCarry
    decks: tuple[Track | Transport, ...]
    storage: Alert | None
    alerts: tuple[Alert, ...] = ()
    """Those that were active, for their owners."""


class Start(Stamped, frozen=True, tag="start"):
    """Every run's first input."""

    carry: Carry | None = None


class Gap(Stamped, frozen=True, tag="gap"):
    """Time that passed with no audio."""

    frames: int
    reason: str | None = None
    """What the driver knows of the cause, in words for the operator."""


class Tick(Stamped, frozen=True, tag="tick"):
    """The clock reached `t` ahead of the audio, so a decision need not wait for the next block."""


class Reload(Stamped, frozen=True, tag="reload"):
    config: Config


class Mapped(Stamped, frozen=True, tag="mapping"):
    """A port's mapping as it was read, so that a replay does not depend on the file."""

    port: str
    controls: ControlMap


class LookupMissed(Stamped, frozen=True, tag="lookup_missed"):
    deck: Tap
    reason: str


class StorageStatus(Stamped, frozen=True, tag="storage"):
    trouble: str | None


class StreamTitle(Stamped, frozen=True, tag="stream_title"):
    """What a stream calls its music from here on. It names no deck."""

    title: str


class ObserverFailed(Stamped, frozen=True, tag="observer_failed"):
    """A bug stopped an analysis that runs outside the engine."""

    name: str
    error: str


Input = (
    FileEvent
    | ObserverFailed
    | Start
    | Gap
    | Tick
    | Reload
    | Mapped
    | LookupMissed
    | StorageStatus
    | StreamTitle
    | Recognised
)

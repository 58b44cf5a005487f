"""What is known of a controller, and what the engine says of who has the set."""

from enum import auto

from msgspec import field

from monitor.model.alerts import Alert
from monitor.model.config import ControlRole, Role
from monitor.model.events import Owner
from monitor.model.schema import Choice, Record
from monitor.model.taps import Tap

# What a mapping or a profile says of a controller.


class Kind(Choice):
    FADER = auto()
    """A fader or a pot: it reports where it is."""
    FINE = auto()
    """The low byte of a 14-bit fader."""
    ENCODER = auto()
    """A jog wheel or an endless knob: it reports how far it turned."""
    BUTTON = auto()
    SWITCH = auto()
    """It latches, so off is as deliberate as on."""
    MOTORISED = auto()
    """A platter that turns by itself."""
    HANDBACK = auto()
    """A button that gives the set to the AI."""


class ControlSpec(Record, frozen=True, omit_defaults=True):
    """Whatever is left unset is worked out from the messages, or follows the port."""

    name: str | None = None
    deck: Tap | None = None
    mix: bool = True
    kind: Kind | None = None
    role: ControlRole | None = None
    jitter: int | None = None
    """How far it wanders untouched: steps of 127, peak to peak, or an encoder's ticks."""
    touch: str | None = None
    """The address of a motorised platter's touch sensor."""


UNKNOWN = ControlSpec()


class ControlMap(Record, frozen=True, omit_defaults=True):
    name: str | None = None
    controls: dict[str, ControlSpec] = field(default_factory=dict)
    """By address, such as "ch1 cc 19"."""


# What the engine says of who has the set. That is ownership, and a control is a fader or a button.
# Only the keys named `control` in a state and in a stored carry keep the word's other sense.


class Cause(Choice):
    START = auto()
    TAKEOVER = auto()
    HANDOVER = auto()
    HANDBACK = auto()
    AI_LOST = auto()
    DECLARED = auto()
    WITHDRAWN = auto()
    """The last change was a machine's doing. It is undone, and the span before it goes on."""


class OwnerChange(Record, frozen=True, kw_only=True, tag="owner_change", tag_field="fact"):
    """A span begins at `t`, which is never before the last one began."""

    t: float
    owner: Owner
    cause: Cause
    decided_s: float
    watched: bool = True
    """Whether any takeover could have been seen at `t`."""
    control: str | None = None
    port: str | None = None
    """The control that decided it, and its port. None if no gesture did."""
    reason: str | None = None


class Watch(Record, frozen=True, kw_only=True, tag="watch", tag_field="fact"):
    """From `t`, a takeover could or could not be seen. Before the first of these, it could not."""

    t: float
    watched: bool
    by_ports: bool
    """Every human port is connected, so it does not rest on the AI's word alone."""
    by_mixxx: bool = False
    """Mixxx reports its controls, so the mouse, the keyboard and HID controllers are seen."""


class Touch(Record, frozen=True, kw_only=True, tag="touch", tag_field="fact"):
    """The first gesture on a control during the current span."""

    t: float
    port: str
    control: str
    deck: Tap | None = None
    known: bool = False
    """A mapping or a profile says what the control does."""


class NoEffect(Record, frozen=True, kw_only=True, tag="no_effect", tag_field="fact"):
    """A controller's fader was moved, but none of the controls that Mixxx reports followed it."""

    t: float
    port: str
    control: str


class Contest(Record, frozen=True, kw_only=True, tag="contest", tag_field="fact"):
    """The AI acted from `t` to `end_s`, during the current span, which is a human's."""

    t: float
    end_s: float
    actions: int


OwnershipFact = OwnerChange | Watch | Touch | NoEffect | Contest
Statements = list[OwnershipFact | Alert]


class Note(Record, frozen=True, kw_only=True):
    """What the operator later said of a takeover. The last note that sets `planned` holds."""

    takeover: int
    text: str = ""
    planned: bool | None = None
    written_at: str
    start_s: float | None = None
    """The takeover's. If that is withdrawn, the next one gets its number but not its notes."""

    def is_on(self, number: int, start_s: float) -> bool:
        return self.takeover == number and self.start_s in (None, start_s)


class PortStatus(Record, frozen=True, kw_only=True):
    role: Role
    connected: bool
    messages: int
    malformed: int


class OwnershipState(Record, frozen=True, kw_only=True):
    owner: Owner
    cause: Cause
    since_s: float
    """When the current span began."""
    takeovers: int | None
    """Watched or not. None if this config could never see one."""
    handovers: int
    ai_seconds: float
    """Never decreases, so it stands still for a moment after a takeover is dated back."""
    per_ai_minute: float | None
    watched: bool
    autopilot: bool
    ports: dict[str, PortStatus]
    malformed: int
    unknown_port_events: int = 0
    withdrawn: int = 0
    """Takeovers that were announced, but proved to be a machine's and have left the count."""
    watching: tuple[str, ...] = ()
    """In what a takeover would be seen now: `controllers`, `mixxx` and `declarations`."""
    hurried: int = 0
    """Messages that were judged early, because too many were waiting."""


class OwnerCarry(Record, frozen=True, kw_only=True):
    owner: Owner
    declared: bool
    autopilot: bool
    claim_only: bool
    touched_s: float
    lost_s: float | None


class LivenessCarry(Record, frozen=True, kw_only=True):
    heartbeat_s: float | None
    silent_s: float | None
    losses: tuple[str, ...]
    alert: Alert | None
    auto_dj_s: float | None = None


class ControlMemory(Record, frozen=True, array_like=True):
    """Where a control stands, and what its messages have shown it to be."""

    address: int | str
    value: int
    two_valued: bool
    absolute: bool
    pairing: int
    reversals: int
    forward: int | None = None
    rotation: int | None = None


class PortCarry(Record, frozen=True, kw_only=True):
    connected: bool
    appeared: bool
    missing_s: float | None
    reason: str | None
    alert: Alert | None
    controls: tuple[ControlMemory, ...]
    reports_changes: bool = False


class OwnershipCarry(Record, frozen=True, kw_only=True):
    """What one run hands to the next. Times are on the new run's clock, so none is above 0."""

    ownership: OwnerCarry
    liveness: LivenessCarry
    ports: dict[str, PortCarry]
    auto_dj_alone: bool = False

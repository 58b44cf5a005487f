"""What a mapping or a profile says of a controller."""

from enum import auto

from msgspec import field

from monitor.config.control import ControlRole
from monitor.schema import Choice, Record
from monitor.taps import Tap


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

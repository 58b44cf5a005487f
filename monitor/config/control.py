"""The control ports and the ownership settings."""

from enum import auto
from typing import Annotated

from msgspec import Meta, field

from monitor.control.address import parse_selector
from monitor.events import Owner
from monitor.schema import Choice, Name, Section

Patterns = Annotated[tuple[Name, ...], Meta(max_length=256)]


class Role(Choice):
    HUMAN = auto()
    AI = auto()
    TELEMETRY = auto()


class ControlRole(Choice):
    """Whom the messages of a single control speak for."""

    HUMAN = auto()
    AI = auto()
    IGNORE = auto()


class Exceptions(Section, frozen=True):
    """Controls on a shared bus that do not have their port's role."""

    human: Patterns = ()
    ai: Patterns = ()
    ignore: Patterns = ()

    def __post_init__(self) -> None:
        if twice := {*self.human} & {*self.ai} | {*self.ignore} & {*self.human, *self.ai}:
            raise ValueError(f"{min(twice)!r} has two roles; keep one")

    @property
    def roles(self) -> dict[str, ControlRole]:
        return {pattern: role for role in ControlRole for pattern in getattr(self, role.value)}


class MidiPort(Section, frozen=True):
    port: Name
    role: Role
    mapping: Name | None = None
    exceptions: Exceptions = field(default=Exceptions(), name="except")

    def __post_init__(self) -> None:
        for pattern in self.exceptions.roles:
            parse_selector(pattern, for_role=True)


class OscPort(Section, frozen=True):
    role: Role
    listen: Name = "127.0.0.1:9473"
    port: Name = "osc"
    """Its name in the journal and in events files."""
    exceptions: Exceptions = field(default=Exceptions(), name="except")

    def __post_init__(self) -> None:
        for pattern in self.exceptions.roles:
            if not pattern.startswith(("/", "*")):
                raise ValueError(f'{pattern!r} is no OSC address; write it like "/deck/*/meter"')


class Ownership(Section, frozen=True):
    initial: Owner = Owner.NONE
    release_s: Annotated[float, Meta(ge=0.1, le=3600)] = 10.0
    self_reported: bool = False
    heartbeat_s: Annotated[float, Meta(ge=0.5, le=3600)] = 5.0
    """The AI is lost this long after its last heartbeat,"""
    silence_s: Annotated[float, Meta(ge=1, le=3600)] = 60.0
    """or after this much unplanned silence under it."""
    rescue_s: Annotated[float, Meta(ge=0, le=3600)] = 60.0
    """A human who steps in this soon after the AI was lost has made a takeover."""

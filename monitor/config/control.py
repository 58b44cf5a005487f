"""The control ports and the ownership settings."""

from enum import auto
from typing import Annotated

from msgspec import Meta

from monitor.events import Owner
from monitor.schema import Choice, Name, Section


class Role(Choice):
    HUMAN = auto()
    AI = auto()
    TELEMETRY = auto()


class MidiPort(Section, frozen=True):
    port: Name
    role: Role
    mapping: Name | None = None


class OscPort(Section, frozen=True):
    role: Role
    listen: Name = "127.0.0.1:9473"
    port: Name = "osc"
    """Its name in the journal and in events files."""


class Ownership(Section, frozen=True):
    initial: Owner = Owner.NONE
    release_s: Annotated[float, Meta(ge=0.1, le=3600)] = 10.0
    self_reported: bool = False

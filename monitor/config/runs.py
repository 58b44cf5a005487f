"""How runs are kept and labelled."""

from enum import auto
from typing import Annotated

from msgspec import Meta

from monitor.schema import Choice, Name, Section

Gigabytes = Annotated[float, Meta(ge=0, le=1e6)]


class Split(Choice):
    TUNING = auto()
    HELD_OUT = "held-out"


class Storage(Section, frozen=True):
    dir: Name | None = None
    record: bool | None = None
    """Unset: only experiments record."""
    max_clips_gb: Gigabytes = 2.0
    max_recording_gb: Gigabytes | None = None
    min_free_gb: Gigabytes = 0.2
    """Audio stops here, so that the journal always has room."""
    rollover_hour: Annotated[int, Meta(ge=0, le=23)] = 12


class Labels(Section, frozen=True):
    """A run with any of these is an experiment."""

    system: Name | None = None
    scenario: Name | None = None
    seed: int | None = None
    track_pool: Name | None = None
    starting_conditions: Name | None = None
    split: Split | None = None


class Library(Section, frozen=True):
    paths: tuple[Name, ...] = ()
    """Mixxx databases, rekordbox XML files or ANLZ folders, and Traktor NML files."""

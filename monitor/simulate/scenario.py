"""What can be chosen about a simulated set."""

from typing import Annotated

from msgspec import Meta

from monitor.config.audio import MAX_RATE, MIN_RATE
from monitor.schema import Name, Record


class Scenario(Record, frozen=True):
    seed: int = 0
    """Fixes the tracks and the timing."""
    rate: Annotated[int, Meta(ge=MIN_RATE, le=MAX_RATE)] = 48_000
    decks: Annotated[int, Meta(ge=2, le=4)] = 2
    beat_error_ms: Annotated[float, Meta(ge=0, le=200)] = 4.0
    """The AI's typical beat error. Each transition differs from it by a millisecond or so."""
    system: Name = "simulated"
    """Seeds those differences, so that two equally good systems differ by noise alone."""
    declared: bool = True
    """The AI sends heartbeats and its track, transport and transition events."""
    incidents: bool = True
    """There are takeovers, overloads and silences."""

"""How sure an estimate from deck audio must be before it is reported."""

from typing import Annotated

from msgspec import Meta

from monitor.schema import Section, Share


class Estimate(Section, frozen=True):
    min_pulse: Share = 0.15
    """How well the onsets must repeat at a tempo, as a correlation. Noise reaches 0.12."""
    min_attack: Share = 0.1
    """How sharply a deck's beats must start to be timed. A click is 0.8, and a pad under 0.1."""
    min_beat_confidence: Share = 0.7
    """How likely a beat offset must be, against the readings a part of a beat away."""
    min_tempo_change_bpm: Annotated[float, Meta(ge=0.2, le=20)] = 0.5
    """Smaller moves cannot be told from the wander of a tempo read from audio."""

"""What the estimator says about deck audio. Times are seconds on the run's clock."""

from monitor.model.schema import Record
from monitor.model.taps import Tap

KEY_MODEL = "setwatch-chroma/2"

SETTLE_S = 6.0
"""How long after an overlap to wait, so that the incoming deck has been heard alone."""


class TempoChange(Record, frozen=True):
    """A move from one steady tempo to another, as a step or as a ramp."""

    deck: Tap
    start_s: float
    end_s: float
    bpm_from: float
    bpm_to: float
    decided_s: float


class KeyEstimate(Record, frozen=True):
    tonic: int
    """The pitch class, with C as 0."""
    minor: bool
    confidence: float
    """From 0.5 up, the estimate is confident."""

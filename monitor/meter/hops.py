"""The hop: the 10 ms step in which audio is measured, whatever size the blocks have."""

from typing import Any

import numpy as np
from msgspec import Struct
from numpy.typing import NDArray

from monitor.model.taps import READINGS_PER_S, Block, Readings

HOPS_PER_S = 100
HOPS_PER_READING = HOPS_PER_S // READINGS_PER_S
MOMENTARY_HOPS = 40
SHORT_TERM_HOPS = 300

HOP = np.dtype(
    [
        ("frames", "i4"),  # frames heard; if none, the levels below are all 0
        ("garbled", "i4"),  # frames that came, but as NaN or infinity for the most part
        ("overloads", "i4"),  # frames in overloaded runs, on the worse channel
        ("scattered", "i4"),  # 1 if samples reached the ceiling, but singly, as those of static do
        ("flat_tops", "i4"),  # flat-topped peaks under the ceiling, on the worse channel
        ("peak", "f4"),
        ("power", "f4"),  # K-weighted mean square, summed over channels
        ("left", "f4"),  # the first channel's part of it
        ("right", "f4"),
        ("low_power", "f4"),  # mean square of the low band, averaged over channels
        ("spike", "f4"),  # the highest K-weighted square, summed over channels
    ]
)

Hops = NDArray[Any]
"""HOP rows shaped (hops, taps)."""


class Metered(Struct, frozen=True, gc=False):
    """What one call to the meter completed."""

    readings: Readings
    hops: Hops
    first_hop: int
    """Hop k starts at frame k * rate // HOPS_PER_S."""
    end_frame: int
    """How far the meter has come. It cuts the run's last hop short."""
    audio: Block | None = None
    """What it was given, which ends at `end_frame`. None for a gap."""

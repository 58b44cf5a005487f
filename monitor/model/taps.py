"""The taps, the audio that the engine takes, and the readings that it makes of them."""

from dataclasses import dataclass
from enum import auto
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.model.schema import Choice

Block = NDArray[np.float32]
"""Audio: C-contiguous, shaped (frames, columns), full scale at 1.0."""

READINGS_PER_S = 10
FLOOR_DB = -120.0

READING = np.dtype(
    [
        ("frames", "<u4"),  # frames heard; the rest of the 100 ms was a gap or past the run's end
        ("clipped", "<u4"),  # samples at or above the ceiling, over the tap's channels
        ("invalid", "<u4"),  # NaN or infinite samples
        ("peak", "<f4"),
        ("true_peak", "<f4"),
        ("power", "<f4"),  # K-weighted mean square of these 100 ms, summed over channels
        ("low_power", "<f4"),  # low-band mean square of these 100 ms, averaged over channels
        ("momentary", "<f4"),  # K-weighted power of the 400 ms that end here
        ("short_term", "<f4"),  # and of the 3 s
        ("max_momentary", "<f4"),  # the highest of each during these 100 ms
        ("max_short_term", "<f4"),
    ]
)

Readings = NDArray[Any]
"""READING rows shaped (readings, taps). Values are linear, and NaN where they are unknown."""


class Tap(Choice):
    MASTER = auto()
    DECK1 = auto()
    DECK2 = auto()
    DECK3 = auto()
    DECK4 = auto()


@dataclass(frozen=True)
class Layout:
    """Which columns of a block belong to each tap. The master comes first, then the decks."""

    rate: int
    columns: dict[Tap, tuple[int, ...]]

    @property
    def taps(self) -> list[Tap]:
        return list(self.columns)

    @property
    def decks(self) -> list[Tap]:
        return [tap for tap in self.columns if tap is not Tap.MASTER]

    @cached_property
    def width(self) -> int:
        return sum(len(columns) for columns in self.columns.values())

    def reading_frame(self, index: int) -> int:
        """The frame at which a reading starts."""
        return index * self.rate // READINGS_PER_S

    def of_reading(self, audio: Block, first: int, index: int) -> Block:
        """One reading's part of audio that starts with reading `first`."""
        origin = self.reading_frame(first)
        return audio[self.reading_frame(index) - origin : self.reading_frame(index + 1) - origin]


def with_master(block: Block, layout: Layout) -> Block:
    """The block at the layout's full width: with no master tap, the decks' sum stands in."""
    tapped = block.shape[1]
    if tapped == layout.width:
        return block
    full = np.zeros((len(block), layout.width), np.float32)
    full[:, :tapped] = block
    with np.errstate(over="ignore", invalid="ignore"):  # the meter counts such samples
        for deck in layout.decks:
            columns = layout.columns[deck]
            full[:, tapped:] += block[:, columns[0] : columns[-1] + 1]
    return full

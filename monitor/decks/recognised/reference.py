"""What is kept of a track, so that it can be recognised."""

from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from monitor.decks.recognised.bands import COLUMNS_PER_S, Floats, band_power, mono, reach
from monitor.decks.recognised.hashes import track_hashes
from monitor.model.events import Track

REFERENCE_VERSION = 1
STEP_DB, FLOOR_DB = 0.5, -124.0
POWER = (10 ** ((np.arange(256) * STEP_DB + FLOOR_DB) / 10)).astype(np.float32)
"""Of each value in `bands`."""


class ReferenceTrack(Protocol):
    """A track of the pool."""

    @property
    def id(self) -> str: ...

    @property
    def track(self) -> Track: ...

    def features(self, name: str) -> NDArray[Any]:
        """One of the arrays of `reference_features`."""


def reference_features(audio: Floats, rate: int) -> dict[str, NDArray[Any]]:
    """`bands` is the spectrogram, read only while the track may be playing. `hashes` is small, and
    goes into the pool's index."""
    columns = len(audio) * COLUMNS_PER_S // rate + 1
    power = band_power(np.pad(mono(audio), (reach(rate), reach(rate) + 1)), rate, columns)
    steps = (10 * np.log10(np.maximum(power, POWER[0])) - FLOOR_DB) / STEP_DB
    return {"bands": np.rint(steps.clip(0, 255)).astype(np.uint8), "hashes": track_hashes(power)}

"""The last half hour of each tap's level."""

import numpy as np
from numpy.typing import NDArray

from monitor.taps import READINGS_PER_S, Tap

HISTORY_S = 1800
CAPACITY = HISTORY_S * READINGS_PER_S

Series = NDArray[np.float64]
Levels = NDArray[np.float32]
"""Shaped (readings, taps)."""


class LevelHistory:
    """Loudness power and low-band power, one value per reading; NaN where nothing was heard."""

    def __init__(self, taps: list[Tap]) -> None:
        self._column = {tap: column for column, tap in enumerate(taps)}
        self._power = np.full((CAPACITY, len(taps)), np.nan, np.float32)
        self._low = self._power.copy()
        self._count = 0

    def add(self, power: Levels, low: Levels) -> None:
        """Add rows that do not straddle a multiple of the capacity."""
        first = self._count % CAPACITY
        self._power[first : first + len(power)] = power
        self._low[first : first + len(low)] = low
        self._count += len(power)

    def power(self, tap: Tap, start_s: float, end_s: float) -> Series:
        return self._read(self._power, tap, start_s, end_s)

    def low(self, tap: Tap, start_s: float, end_s: float) -> Series:
        return self._read(self._low, tap, start_s, end_s)

    def _read(self, ring: Levels, tap: Tap, start_s: float, end_s: float) -> Series:
        index = np.arange(round(start_s * READINGS_PER_S), round(end_s * READINGS_PER_S))
        kept = (index >= max(0, self._count - CAPACITY)) & (index < self._count)
        return np.where(kept, ring[index % CAPACITY, self._column[tap]], np.nan).astype(float)

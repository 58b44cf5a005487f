"""Each tap's recent level, and when a deck is audible."""

import math
from array import array
from collections import deque

import numpy as np
from numpy.typing import NDArray

from monitor.model.config import MixConfig
from monitor.model.levels import from_lufs
from monitor.model.taps import READINGS_PER_S, Tap

# The last half hour of each tap's level.

HISTORY_S = 1800
CAPACITY = HISTORY_S * READINGS_PER_S

Series = NDArray[np.float64]


class LevelHistory:
    """Loudness power and low-band power, one value per reading; NaN where nothing was heard."""

    def __init__(self, taps: list[Tap]) -> None:
        self._taps = taps
        self._width = 2 * len(taps)
        self._ring = array("f", [np.nan]) * (CAPACITY * self._width)
        self._count = 0

    def add(self, powers: list[float], lows: list[float]) -> None:
        first = self._count % CAPACITY * self._width
        self._ring[first : first + self._width] = array("f", powers + lows)
        self._count += 1

    def power(self, tap: Tap, start_s: float, end_s: float) -> Series:
        return self._read(self._taps.index(tap), start_s, end_s)

    def low(self, tap: Tap, start_s: float, end_s: float) -> Series:
        return self._read(len(self._taps) + self._taps.index(tap), start_s, end_s)

    def _read(self, column: int, start_s: float, end_s: float) -> Series:
        index = np.arange(round(start_s * READINGS_PER_S), round(end_s * READINGS_PER_S))
        kept = (index >= max(0, self._count - CAPACITY)) & (index < self._count)
        values = np.asarray(self._ring)[index % CAPACITY * self._width + column]
        return np.where(kept, values, np.nan).astype(float)


# When a deck is audible.

MOMENTARY_READINGS = 4
SPANS_KEPT = 64
AFTER_GAP = 5
"""A deck that is first heard within this many readings of a gap may have come in during it. It
can be between two notes, and before the fader it takes a moment to be found again."""


class Presence:
    """Momentary loudness decides whether a deck is audible, and the single readings inside its
    400 ms say from when and until when. Gaps in capture count neither way."""

    def __init__(self, rules: MixConfig) -> None:
        self.audible = False
        self.since_s = self.until_s = 0.0
        self.unheard_before_s = self.unheard_after_s = 0.0
        """The gaps in capture that touch those two edges."""
        self._earlier: deque[tuple[float, float]] = deque(maxlen=SPANS_KEPT)
        self._recent: deque[float] = deque(maxlen=MOMENTARY_READINGS)
        self._last_loud = 0
        self._quiet = 0
        # All that came before the run is one long gap.
        self._gap, self._gap_end = math.inf, 0
        self.configure(rules)

    def configure(self, rules: MixConfig) -> None:
        self._threshold = from_lufs(rules.audible_lufs)
        self._bridge = rules.bridge_s * READINGS_PER_S

    @property
    def quiet_s(self) -> float:
        return self._quiet / READINGS_PER_S

    def step(self, index: int, power: float) -> bool:
        """Take one reading. True if `audible` changed."""
        if power != power:
            self._miss(index)
            return False
        self._recent.append(power)
        if power > self._threshold:
            self._last_loud = index
        if sum(self._recent) > self._threshold * MOMENTARY_READINGS:
            self._quiet = index - self._last_loud
            self.until_s = (self._last_loud + 1) / READINGS_PER_S
            self.unheard_after_s = 0.0
            if self.audible:
                return False
            self._enter(index)
            return True
        self._quiet += 1
        if self.audible and self._quiet >= self._bridge:
            self.audible = False
            self._earlier.append((self.since_s, self.until_s))
            return True
        return False

    def heard_between(self, start_s: float, end_s: float) -> bool:
        return any(since < end_s and until > start_s for since, until in self._spans())

    def audible_since(self, t: float) -> float | None:
        """The start of the last audible span that began by `t`."""
        return max((since for since, _ in self._spans() if since <= t), default=None)

    def _spans(self) -> list[tuple[float, float]]:
        return [*self._earlier, (self.since_s, self.until_s)] if self.until_s else []

    def _enter(self, index: int) -> None:
        loud = [power > self._threshold for power in self._recent]
        first = index + 1 - len(loud) + loud.index(True)
        self.audible = True
        self.since_s = first / READINGS_PER_S
        after_gap = first <= self._gap_end + AFTER_GAP
        self.unheard_before_s = self._gap / READINGS_PER_S if after_gap else 0.0

    def _miss(self, index: int) -> None:
        self._recent.clear()
        self._gap = self._gap + 1 if index == self._gap_end else 1
        self._gap_end = index + 1
        if self._quiet < MOMENTARY_READINGS:
            self.unheard_after_s += 1 / READINGS_PER_S

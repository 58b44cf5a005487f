"""Tempo changes: moves from one steady tempo to another on a deck that keeps playing."""

from collections import deque
from statistics import median

from monitor.estimate.results import TempoChange
from monitor.estimate.tempo import in_octave_of
from monitor.taps import Tap

STEADY_S = 5
STEADY_SHARE = 0.001
LARGEST_SHARE = 0.18


class ChangeFinder:
    def __init__(self, deck: Tap) -> None:
        self._deck = deck
        self._recent: deque[float] = deque(maxlen=STEADY_S)
        self._steady: tuple[float, float] | None = None

    def reset(self) -> None:
        self._recent.clear()
        self._steady = None

    def add(self, now_s: float, bpm: float, least_bpm: float) -> list[TempoChange]:
        self._recent.append(in_octave_of(bpm, self._steady[1]) if self._steady else bpm)
        level = median(self._recent)
        if (
            len(self._recent) < STEADY_S
            or max(self._recent) - min(self._recent) > STEADY_SHARE * level
        ):
            return []
        before, self._steady = self._steady, (now_s, level)
        if before is None or not least_bpm <= abs(level - before[1]) <= LARGEST_SHARE * level:
            return []
        start_s = before[0] - 2
        return [TempoChange(self._deck, start_s, max(start_s, now_s - 9), before[1], level, now_s)]

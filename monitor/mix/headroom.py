"""The peak that the decks' sum reached before the master's clamp or limiter."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray

from monitor.mix.facts import SumPeak
from monitor.taps import READINGS_PER_S, Block, Layout, Tap

AT_CEILING = 0.89
"""A master within 1 dB of its highest peak so far may be held down there."""
CLAMPED = 0.98
EXACT, SIMILAR = 1e-4, 0.2
"""The share of the master's power that the sum leaves unexplained: where the master is the sum
times a gain, and where it is still the sum, but limited."""
MIN_PEAK = 0.01
FIT_STRIDE = 17
MIN_RISE = 1.001


class Headroom:
    """Learns the master's gain where the master is exactly the sum, and holds it while a limiter
    is at work. Audio is only read where its readings show that it could hold a new peak."""

    def __init__(self, layout: Layout) -> None:
        master = layout.columns[Tap.MASTER]
        sides = (0, -1)[: len(master)]
        self._master = np.array(master)
        self._decks = np.array([[layout.columns[deck][s] for deck in layout.decks] for s in sides])
        self._gain = 0.0
        self._master_peak = MIN_PEAK
        self._peak = 0.0
        # Compile now, not in the middle of the set.
        nothing = _read_only(np.zeros((2, layout.width), np.float32))
        _fit(nothing, self._master, self._decks, 1.0)
        _sum_peak(nothing, self._decks)

    def wants(self, index: int, peaks: list[float]) -> bool:
        master, most = peaks[0], self._gain * sum(peaks[1:])
        if index % READINGS_PER_S == 0:
            return master > MIN_PEAK
        if master > self._master_peak * AT_CEILING:
            gain_rose = master > most * MIN_RISE > 0
            return master > self._master_peak or most > self._peak * MIN_RISE or gain_rose
        return False

    def look(self, audio: Block, master_peak: float, t: float) -> list[SumPeak]:
        at_ceiling = master_peak > self._master_peak * AT_CEILING
        self._master_peak = max(self._master_peak, master_peak)
        audio = _read_only(audio)
        gain, unexplained = _fit(audio, self._master, self._decks, CLAMPED * master_peak)
        if unexplained < EXACT and (not at_ceiling or gain > self._gain):
            self._gain = gain
        if not (at_ceiling and self._gain and unexplained < SIMILAR):
            return []
        peak = self._gain * _sum_peak(audio, self._decks)
        if not (math.isfinite(peak) and peak > self._peak * MIN_RISE):
            return []
        self._peak = peak
        peak_db, gain_db = (round(20 * math.log10(value), 2) for value in (peak, self._gain))
        return [SumPeak(t=t, peak_dbfs=peak_db, master_gain_db=gain_db)]


def _read_only(audio: Block) -> Block:
    """So that the kernels have one signature, whatever the source."""
    view = audio.view()
    view.flags.writeable = False
    return view


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _fit(
    audio: Block, master: NDArray[np.int64], decks: NDArray[np.int64], ceiling: float
) -> tuple[float, float]:
    """The gain from the sum to the master, over samples under the ceiling, and its misfit."""
    sums = masters = both = 0.0
    for frame in range(0, len(audio), FIT_STRIDE):
        for side in range(len(master)):
            heard, total = audio[frame, master[side]], 0.0
            for deck in range(decks.shape[1]):
                total += audio[frame, decks[side, deck]]
            if abs(heard) < ceiling:
                sums += total * total
                masters += heard * heard
                both += total * heard
    if not both > 0:
        return 0.0, 1.0
    return both / sums, 1 - both * both / (sums * masters)


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def _sum_peak(audio: Block, decks: NDArray[np.int64]) -> float:
    peak = 0.0
    for frame in range(len(audio)):
        for side in range(decks.shape[0]):
            total = 0.0
            for deck in range(decks.shape[1]):
                total += audio[frame, decks[side, deck]]
            peak = max(peak, abs(total))
    return peak

"""The peak that the decks' sum reached before the master's clamp or limiter."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.decks.aligner import MAX_LAG_S, MAX_LEAD_S, TINY
from monitor.decks.track import Series
from monitor.meter.jit import compiled
from monitor.meter.mono import LOUDEST, read_only
from monitor.model.mix import SumPeak
from monitor.model.taps import READINGS_PER_S, Block, Layout, Tap

AT_CEILING = 0.89
"""A master within 1 dB of its highest peak so far may be held down there."""
CLAMPED = 0.98
"""Samples above this share of the master's peak are left out of a fit."""
EXACT, CLOSE, SIMILAR = 1e-4, 2e-3, 0.2
"""The share of the master's power that the sum leaves unexplained: where the master is the sum
times a gain, where that gain is moving, and where the master is limited."""
SLICES = 40
"""Of a reading. A hand on the master gain moves it little within one."""
MIN_PEAK, FULL_SCALE = 0.01, 0.998
MIN_RISE = 1.001
LEARN_EVERY, RELEARN_EVERY = READINGS_PER_S, 3 * READINGS_PER_S
SEARCH_READINGS = 5 * READINGS_PER_S
SUMS, MASTERS, BOTH, MASTER_PEAK, SUM_PEAK = range(5)


class Headroom:
    """Learns the master's gain and delay where the master is exactly the sum. Behind a clamp the
    gain still shows in the samples under it; behind a limiter the last one learnt is held."""

    def __init__(self, layout: Layout) -> None:
        master = layout.columns[Tap.MASTER]
        sides = (0, -1)[: len(master)]
        self._master = np.array(master)
        self._decks = np.array([[layout.columns[deck][s] for deck in layout.decks] for s in sides])
        self._lags = np.arange(-round(MAX_LEAD_S * layout.rate), round(MAX_LAG_S * layout.rate) + 1)
        self._lag = 0
        self._before = np.zeros((0, layout.width), np.float32)
        self._peaks_before = [0.0] * len(layout.taps)
        self._search_from = 0
        self._gain = 0.0
        self._master_peak = MIN_PEAK
        self._peak = 0.0
        self._slices(np.zeros((SLICES, layout.width), np.float32), 0, 1.0)  # compiles it now

    def wants(self, index: int, peaks: list[float]) -> bool:
        """Whether a reading's audio is needed. Most readings' own peaks show that it is not."""
        return bool(self._lag) or self._could_change_peak(index, peaks)

    def look(self, index: int, audio: Block, peaks: list[float]) -> list[SumPeak]:
        before, lag = self._before, self._lag
        if lag:  # a peak may straddle two readings
            self._before = audio[-abs(lag) :].copy()
            peaks, self._peaks_before = list(map(max, peaks, self._peaks_before)), peaks
            if not self._could_change_peak(index, peaks):
                return []
        master = peaks[0]
        at_ceiling = master > self._master_peak * AT_CEILING
        self._master_peak = max(self._master_peak, master)
        slices = self._slices(np.concatenate([before, audio]) if lag else audio, lag, master)
        gain, unexplained = _fit(*slices[:MASTER_PEAK].sum(axis=1).tolist())
        if unexplained < EXACT:
            self._search_from = index + SEARCH_READINGS
            if not at_ceiling or gain > self._gain:
                self._gain = gain
        elif index >= self._search_from and not (at_ceiling and self._gain):
            self._search_from = index + SEARCH_READINGS * (index >= SEARCH_READINGS)
            self._search(audio, master)
        if not (at_ceiling and self._gain):
            return []
        gains = gain if unexplained < EXACT else self._moving_gains(slices, unexplained)
        return self._rise(index, slices[SUM_PEAK], gains)

    def _could_change_peak(self, index: int, peaks: list[float]) -> bool:
        master = peaks[0]
        if index % (RELEARN_EVERY if self._gain else LEARN_EVERY) == 0:
            return master > MIN_PEAK
        if not master > self._master_peak * AT_CEILING:
            return False
        most = self._gain * sum(peaks[1:])
        gain_rose = master > most * MIN_RISE > 0
        overloaded = master > min(self._master_peak, FULL_SCALE)
        return gain_rose or overloaded or most > self._peak * MIN_RISE

    def _moving_gains(self, slices: Series, unexplained: float) -> Series:
        """The gain ahead of the clamp or limiter in each slice; 0 where it is unknown."""
        gains, misfits = _fit(*slices[:MASTER_PEAK])
        gains = gains * (misfits < CLOSE)
        clamped = gains * slices[SUM_PEAK] * CLAMPED > slices[MASTER_PEAK]
        if clamped.any() or unexplained >= SIMILAR:
            return np.asarray(gains)
        limited = slices[MASTER_PEAK] > self._master_peak * AT_CEILING
        return np.asarray(np.maximum(gains, self._gain * limited))

    def _rise(self, index: int, sum_peaks: Series, gains: Series | float) -> list[SumPeak]:
        peaks = sum_peaks * gains
        highest = int(peaks.argmax())
        if not LOUDEST > peaks[highest] > self._peak * MIN_RISE:
            return []
        self._peak = float(peaks[highest])
        gain = self._peak / sum_peaks[highest]
        peak_db, gain_db = (round(20 * math.log10(value), 2) + 0.0 for value in (self._peak, gain))
        return [SumPeak(t=(index + 1) / READINGS_PER_S, peak_dbfs=peak_db, master_gain_db=gain_db)]

    def _search(self, audio: Block, master_peak: float) -> None:
        """Take the likeliest delay, if the master is exactly the sum with it."""
        sound = np.where(np.abs(audio) < LOUDEST, audio, 0)
        master, total = np.fft.rfft([sound[:, self._master[0]], sound[:, self._decks[0]].sum(1)])
        cross = master * total.conj()
        likeness = np.fft.irfft(cross / (np.abs(cross) + TINY), len(audio))
        lag = int(self._lags[likeness[self._lags].argmax()])
        slices = self._slices(audio, lag, master_peak)
        gain, unexplained = _fit(*slices[:MASTER_PEAK].sum(axis=1).tolist())
        if unexplained < EXACT:
            self._lag, self._gain = lag, gain

    def _slices(self, audio: Block, lag: int, master_peak: float) -> Series:
        slices = np.zeros((SUM_PEAK + 1, SLICES))
        _add_up(read_only(audio), self._master, self._decks, lag, CLAMPED * master_peak, slices)
        return slices


def _fit(sums: Any, masters: Any, both: Any) -> tuple[Any, Any]:
    """The gain from the sum to the master, and its misfit: of numbers, or of arrays of them."""
    return both / (sums + TINY), 1 - both * abs(both) / (sums * masters + TINY)


@compiled()
def _add_up(
    audio: Block,
    master: NDArray[np.int64],
    decks: NDArray[np.int64],
    lag: int,
    ceiling: float,
    slices: Series,
) -> None:
    """Each slice's peaks, and its products over the samples under the ceiling."""
    first, frames = max(0, -lag), len(audio) - abs(lag)
    for part in range(SLICES):
        sums = masters = both = master_peak = sum_peak = 0.0
        for frame in range(first + frames * part // SLICES, first + frames * (part + 1) // SLICES):
            for side in range(len(master)):
                heard, total = audio[frame + lag, master[side]], 0.0
                for deck in range(decks.shape[1]):
                    total += audio[frame, decks[side, deck]]
                if abs(total) < LOUDEST:
                    master_peak, sum_peak = max(master_peak, abs(heard)), max(sum_peak, abs(total))
                    if abs(heard) < ceiling:
                        sums += total * total
                        masters += heard * heard
                        both += total * heard
        slices[SUMS, part], slices[MASTERS, part], slices[BOTH, part] = sums, masters, both
        slices[MASTER_PEAK, part], slices[SUM_PEAK, part] = master_peak, sum_peak

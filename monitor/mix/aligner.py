"""The spectra of the master and the decks, with each deck's delay to the master taken out."""

import numpy as np
from numpy.typing import NDArray

from monitor.taps import READINGS_PER_S, Block, Layout

Spectra = NDArray[np.complex128]

MAX_LEAD_S, MAX_LAG_S = 0.01, 0.05
"""How far the master may be ahead of a deck, and behind it."""
DECIDE_EVERY = 3
MEMORY = 0.8
PROMINENCE = 10.0
"""How far a delay must stand out from the others. Unrelated sounds reach about 4."""
MAX_SAMPLE = 1e3
TINY = 1e-30


class Aligner:
    def __init__(self, layout: Layout, bins: slice) -> None:
        self._columns = list(layout.columns.values())
        self._bins = bins
        self._size = layout.rate // READINGS_PER_S
        self._max_lead, self._max_lag = (round(s * layout.rate) for s in (MAX_LEAD_S, MAX_LAG_S))
        kept = self._max_lag + self._size + self._max_lead
        self._mono = np.zeros((len(self._columns), kept), np.float32)
        self._window = np.hanning(self._size).astype(np.float32)
        self._lags = np.zeros(len(layout.decks), int)
        self._known = np.zeros(len(layout.decks), bool)
        self._cross = np.zeros((len(layout.decks), bins.stop), complex)
        self._count = 0

    def spectra(self, audio: Block) -> Spectra:
        """Take one reading's audio. Returns a row for each tap, in bins of 10 Hz."""
        frames = len(audio)
        self._mono[:, :-frames] = self._mono[:, frames:]
        fresh = self._mono[:, -frames:]
        with np.errstate(over="ignore", invalid="ignore"):
            for mono, columns in zip(fresh, self._columns, strict=True):
                np.add(audio[:, columns[0]], audio[:, columns[-1]], out=mono)
        np.copyto(fresh, 0, where=~(np.abs(fresh) < MAX_SAMPLE))
        starts = [self._max_lag, *(self._max_lag - self._lags)]
        aligned = [
            mono[start : start + self._size] for mono, start in zip(self._mono, starts, strict=True)
        ]
        return np.fft.rfft(aligned * self._window)[:, self._bins].astype(complex)

    def follow(self, decks: Spectra, left_over: Spectra, in_the_mix: list[int]) -> bool:
        """Look for each deck in what the other decks leave unexplained of the master, so that a
        drum sample which two tracks share does not mislead. True if a delay changed."""
        cross = left_over * decks.conj()
        self._cross *= MEMORY
        self._cross[:, self._bins] += cross / (np.abs(cross) + TINY)
        self._count += 1
        if self._count % DECIDE_EVERY:
            return False
        likeness = np.fft.irfft(self._cross, self._size) ** 2
        half = self._size // 2
        lags = self._lags + (likeness.argmax(axis=1) + half) % self._size - half
        clear = likeness.max(axis=1) > PROMINENCE**2 * likeness.mean(axis=1)
        clear &= (lags >= -self._max_lead) & (lags <= self._max_lag)
        lags = np.where(clear, lags, self._lags)
        if heard := [deck for deck in in_the_mix if clear[deck]]:
            self._known[heard] = True
            # A deck not yet heard in the master is likely to be as late as the others.
            lags[~self._known & ~clear] = lags[heard[0]]
        moved = lags != self._lags
        self._cross[moved] = 0
        self._lags = lags
        return bool(moved.any())

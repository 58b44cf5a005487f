"""The spectra of the master and the decks, with each deck's delay to the master taken out."""

import numpy as np
from numpy.typing import NDArray

from monitor.meter.jit import compiled, kernel
from monitor.meter.mono import mix_down, read_only
from monitor.model.taps import READINGS_PER_S, Block, Layout

Spectra = NDArray[np.complex128]

MAX_LEAD_S, MAX_LAG_S = 0.01, 0.05
"""How far the master may be ahead of a deck, and behind it."""
MIN_RATE = 22_050
"""Audio is thinned towards this. What folds down does so alike on the master and the decks."""
DECIDE_EVERY = 3
CHECK_EVERY = 10
"""Once every deck that plays has been found, one reading in this many is searched."""
MEMORY = 0.8
PROMINENCE = 10.0
"""How far a delay must stand out from the others. Unrelated sounds reach about 4."""
RIGHT_GAIN = 0.9
"""So that a track whose sides are in opposite phase does not vanish. A mono tap needs 1."""
TINY = 1e-30


class Aligner:
    def __init__(self, layout: Layout, bins: slice) -> None:
        self._sides = np.array([(columns[0], columns[-1]) for columns in layout.columns.values()])
        stereo = all(len(columns) == 2 for columns in layout.columns.values())
        self._right_gain = RIGHT_GAIN if stereo else 1.0
        self._bins = bins
        self._size = layout.rate // READINGS_PER_S
        self._max_lead, self._max_lag = (round(s * layout.rate) for s in (MAX_LEAD_S, MAX_LAG_S))
        taps, decks = len(layout.taps), len(layout.decks)
        self._mono = np.zeros((taps, self._max_lag + self._size + self._max_lead), np.float32)
        steps = range(1, max(1, layout.rate // MIN_RATE) + 1)
        self._step = max(step for step in steps if self._size % step == 0)
        thinned = self._size // self._step
        self._window = np.hanning(thinned).astype(np.float32)
        self._windowed = np.zeros((taps, thinned))
        self._starts = np.full(taps, self._max_lag)
        self._known = np.zeros(decks, bool)
        self._cross = np.zeros((decks, bins.stop), complex)
        self._readings = self._searched = 0

    def spectra(self, audio: Block) -> Spectra:
        """Take one reading's audio. Returns a row for each tap, in bins of 10 Hz."""
        self._readings += 1
        _move_on(read_only(audio), self._sides, self._right_gain, self._mono)
        _cut_out(self._mono, self._starts, self._step, self._window, self._windowed)
        return np.fft.rfft(self._windowed)

    def wants_search(self, playing: NDArray[np.bool_]) -> bool:
        return self._readings % CHECK_EVERY == 0 or bool((playing > self._known).any())

    def search(self, decks: Spectra, left_over: Spectra, in_the_mix: NDArray[np.bool_]) -> bool:
        """Look for each deck in what the other decks leave unexplained of the master, so that a
        drum sample which two tracks share does not mislead. True if a delay changed."""
        cross = left_over * decks.conj()
        self._cross *= MEMORY
        self._cross[:, self._bins] += cross / (np.abs(cross) + TINY)
        self._searched += 1
        if self._searched % DECIDE_EVERY:
            return False
        likeness = np.fft.irfft(self._cross, self._size) ** 2
        half, before = self._size // 2, self._max_lag - self._starts[1:]
        lags = before + (likeness.argmax(axis=1) + half) % self._size - half
        clear = likeness.max(axis=1) > PROMINENCE**2 * likeness.mean(axis=1)
        clear &= (lags >= -self._max_lead) & (lags <= self._max_lag)
        lags = np.where(clear, lags, before)
        if (heard := in_the_mix & clear).any():
            self._known |= heard
            # A deck not yet heard in the master is likely to be as late as the others.
            lags[~self._known & ~clear] = lags[heard][0]
        moved = lags != before
        self._cross[moved] = 0
        self._starts[1:] = self._max_lag - lags
        return bool(moved.any())


@kernel
def _move_on(audio: Block, sides: NDArray[np.int64], right_gain: float, mono: Block) -> None:
    """Move each tap's row along, and write the sum of its left and right to the end."""
    kept = mono.shape[1] - len(audio)
    for tap in range(len(sides)):
        for frame in range(kept):
            mono[tap, frame] = mono[tap, frame + len(audio)]
        mix_down(audio, (sides[tap, 0], sides[tap, 1]), (1.0, right_gain), mono[tap][kept:])


@compiled()
def _cut_out(
    mono: Block, starts: NDArray[np.int64], step: int, window: Block, out: NDArray[np.float64]
) -> None:
    """Each row from its own start, thinned and windowed."""
    for tap in range(len(starts)):
        row = out[tap]
        row[:] = 0
        for skipped in range(step):
            thinned = mono[tap, starts[tap] + skipped :: step]
            for index in range(len(window)):
                row[index] += thinned[index] * window[index]

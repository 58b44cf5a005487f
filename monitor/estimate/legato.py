"""The pulse of a passage with no attacks, from when its notes change.

This takes a hundred spectra for each second, so it is only a second opinion.
"""

import numpy as np

from monitor.estimate.history import PITCH_RATE, Floats, History
from monitor.estimate.onsets import smooth
from monitor.estimate.tempo import LAGS, LAGS_PER_S

_WINDOW = np.hanning(256).astype(np.float32)
_FRAME_MS = 1000 * len(_WINDOW) // PITCH_RATE
_HOP_MS = 10
_LONGEST_S = 20
_COMPRESSION = 3
_NOTE_HOPS = 25
_MIN_MOVEMENT = 0.1  # from one note's length to the next; a buzz only ripples
_RISE_HOPS = 2
_TREND_HOPS = 31
_LEVEL_HOPS = 101


def note_repetition(history: History, start_s: int, end_s: int) -> Floats:
    """How alike the changes of note are to those before them, at every lag."""
    start_ms = 1000.0 * max(start_s, end_s - _LONGEST_S)
    starts_ms = np.arange(start_ms, 1000 * end_s - _FRAME_MS - _HOP_MS, _HOP_MS)
    spectra = history.spectra(starts_ms, _WINDOW)
    level = smooth(spectra.mean(axis=1), _LEVEL_HOPS) + np.float32(1e-8)
    loudness = np.log1p(spectra * (_COMPRESSION / level)[:, None])
    notes = np.add.reduceat(loudness, range(0, len(loudness), _NOTE_HOPS))[:-1]
    if np.abs(np.diff(notes, axis=0)).mean() <= _MIN_MOVEMENT * notes.mean():
        return np.zeros(LAGS, np.float32)
    changes = np.maximum(0, loudness[_RISE_HOPS:] - loudness[:-_RISE_HOPS]).sum(axis=1)
    changes = (changes - smooth(changes, _TREND_HOPS))[_TREND_HOPS:-_TREND_HOPS]
    size = 2 ** (len(changes) + LAGS).bit_length()
    finer = _HOP_MS * LAGS_PER_S // 1000
    correlation = np.fft.irfft(np.square(np.abs(np.fft.rfft(changes, size))), finer * size)[:LAGS]
    return np.asarray(correlation / (correlation[0] + 1e-6), np.float32)

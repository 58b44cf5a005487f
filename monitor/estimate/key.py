"""The key of a stretch of audio, from its spectral peaks."""

import numpy as np

from monitor.estimate.history import AUDIO_RATE, History
from monitor.estimate.results import KeyEstimate

SIZE = 4096
_WINDOW = np.hanning(SIZE).astype(np.float32)
_MAJOR = [6.35, 2.23, 3.48, 2.33, 4.38, 4.09, 2.52, 5.19, 2.39, 3.66, 2.29, 2.88]
_MINOR = [6.33, 2.68, 3.52, 5.38, 2.60, 3.53, 2.54, 4.75, 3.98, 2.69, 3.34, 3.17]
_PROFILES = np.array([np.roll(mode, tonic) for mode in (_MAJOR, _MINOR) for tonic in range(12)])


def estimate_key(history: History, start_s: float, end_s: float) -> KeyEstimate | None:
    if end_s - start_s < 4:
        return None
    frames = history.frames(np.linspace(start_s, end_s - SIZE / AUDIO_RATE, 48), SIZE)
    spectrum = np.abs(np.fft.rfft(frames * _WINDOW)).mean(axis=0)
    bins = np.arange(40, 1024)
    bins = bins[(spectrum[bins] > spectrum[bins - 1]) & (spectrum[bins] > spectrum[bins + 1])]
    if len(bins) < 12:
        return None
    pitch = 12 * np.log2(bins * AUDIO_RATE / SIZE / 440) + 69
    tuning = np.angle(spectrum[bins] @ np.exp(2j * np.pi * pitch)) / (2 * np.pi)
    chroma = np.bincount(np.round(pitch - tuning).astype(int) % 12, spectrum[bins], 12)
    fits = np.corrcoef(chroma, _PROFILES)[0, 1:]
    best = int(fits.argmax())
    return KeyEstimate(best % 12, best >= 12, float(max(0, fits[best])))

"""The key of a stretch of audio, from the peaks of its mean spectrum."""

import numpy as np
from numpy.typing import NDArray

from monitor.estimate.history import PITCH_RATE, History
from monitor.estimate.results import KeyEstimate

Values = NDArray[np.float64]

_MIN_S = 4.0
_SIZE = 2048
_FRAME_MS = 1000 * _SIZE / PITCH_RATE
_SPAN_MS = _FRAME_MS + 1  # with the filter that halves the rate
_MAX_FRAMES = 112
_WINDOW = np.hanning(_SIZE).astype(np.float32)
_FLOOR = np.full(21, 1 / 21)
_MIN_PEAK = 1.1  # times the floor around it
_MIN_PEAKS = 5
_QUIET = 0.01  # of the loudest frame: the ends of a fade, where there is mostly noise

# MIDI notes. The range fades at both ends, so that a pitch shift moves no note suddenly in or out.
_RANGE, _RANGE_WEIGHTS = (36, 48, 75, 93), (0, 1, 1, 0)
# Powers of a peak's height and frequency, which a pitch shift scales alike for every note.
_HEIGHT_POWER, _TILT_PER_OCTAVE = 1.4, 2**0.5

# How much of each degree a piece holds: most of the tonic, then its triad, then its scale.
_MAJOR = (4, 0, 1.5, 0, 2, 1.5, 0, 3, 0, 1.5, 0, 1.2)
_MINOR = (4, 0, 1.3, 2, 0, 1.5, 0, 3, 1.2, 0, 1.5, 0.2)
_OVERTONES = (0, 0, 7, 0, 4)  # semitones above the note, within the octave
_OVERTONE_DECAY = 0.6
_MINOR_FAVOUR = np.repeat([0, 0.06], 12)  # a riff with no third is usually heard as minor

# Each of these makes a confidence of 0.5, and the weakest decides.
_FIT = 0.5  # correlation with the best key
_LEAD = 0.025  # over the next best
_TONAL = 0.24  # how far the peaks stand out; noise reaches 0.17
_THIRD_NOTE = 0.05  # against the first: hum or one held note has no key
_IN_TUNE = 0.2  # how well the peaks keep to one grid of semitones
_OFF_QUARTER_TONE = 0.04  # semitones; a quarter tone out is as near to two keys


def _note(bins: Values) -> Values:
    return np.asarray(69 + 12 * np.log2(bins * PITCH_RATE / _SIZE / 440))


def _standard(values: Values) -> Values:
    centred = values - values.mean(axis=-1, keepdims=True)
    scaled: Values = centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-12)
    return scaled


def _sounding(degrees: tuple[float, ...], tonic: int) -> Values:
    partials = [
        np.roll(degrees, tonic + up) * _OVERTONE_DECAY**n for n, up in enumerate(_OVERTONES)
    ]
    return np.asarray(np.sum(partials, axis=0))


_BIN_WEIGHTS = np.interp(_note(np.arange(0.5, _SIZE // 2 + 1, dtype=float)), _RANGE, _RANGE_WEIGHTS)
_PROFILES = _standard(
    np.array([_sounding(mode, tonic) for mode in (_MAJOR, _MINOR) for tonic in range(12)])
)


def estimate_key(history: History, start_s: float, end_s: float) -> KeyEstimate | None:
    if end_s - start_s < _MIN_S:
        return None
    frames = min(_MAX_FRAMES, int(2000 * (end_s - start_s) / _FRAME_MS))
    spectrum = _mean_spectrum(history, np.linspace(start_s * 1000, end_s * 1000 - _SPAN_MS, frames))
    notes, heights = _peaks(spectrum)
    in_range = np.interp(notes, _RANGE, _RANGE_WEIGHTS)
    weights = in_range * heights**_HEIGHT_POWER * _TILT_PER_OCTAVE ** (notes / 12)
    if np.count_nonzero(weights) < _MIN_PEAKS:
        return None
    # A pitch fader detunes every note alike.
    grid = complex(weights @ np.exp(2j * np.pi * notes) / weights.sum())
    detune = float(np.angle(grid)) / (2 * np.pi)
    notes -= detune
    chroma = np.bincount(
        np.round(notes).astype(int) % 12, weights * np.cos(np.pi * notes) ** 2, minlength=12
    )
    fits = _PROFILES @ _standard(chroma.astype(np.float64)) + _MINOR_FAVOUR
    second, best = np.argsort(fits)[-2:].tolist()
    evidence = min(
        (max(0.0, fits[best]) / _FIT) ** 4,
        (fits[best] - fits[second]) / _LEAD,
        (heights @ in_range / (spectrum @ _BIN_WEIGHTS) * frames**0.5 / _TONAL) ** 4,
        (np.sort(chroma)[-3] / chroma.max() / _THIRD_NOTE) ** 2,
        (abs(grid) / _IN_TUNE) ** 2,
        (0.5 - abs(detune)) / _OFF_QUARTER_TONE,
    )
    return KeyEstimate(best % 12, best >= 12, float(evidence / (1 + evidence)))


def _mean_spectrum(history: History, starts_ms: Values) -> Values:
    """Every frame counts alike, so that a fader does not choose the chord."""
    spectra = history.spectra(starts_ms, _WINDOW)
    levels = spectra.mean(axis=1)
    return np.asarray(1 / (levels + _QUIET * levels.max() + 1e-12) @ spectra, np.float64)


def _peaks(spectrum: Values) -> tuple[Values, Values]:
    """The pitch of each peak, as a MIDI note, and how far it stands above the drums and noise."""
    floor = np.convolve(np.minimum(spectrum, np.convolve(spectrum, _FLOOR, "same")), _FLOOR, "same")
    left, middle, right = spectrum[:-2], spectrum[1:-1], spectrum[2:]
    bins = 1 + np.flatnonzero(
        (middle > np.maximum(left, right)) & (middle > _MIN_PEAK * floor[1:-1])
    )
    left, middle, right = np.log(spectrum[[bins - 1, bins, bins + 1]] + 1e-12)
    notes = _note(bins + (right - left) / (2 * (2 * middle - left - right)))
    return notes, (spectrum - floor)[bins]

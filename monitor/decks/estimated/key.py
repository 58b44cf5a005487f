"""The key of a stretch of audio, from the notes that its spectra show second by second."""

import numpy as np
from numpy.typing import NDArray

from monitor.decks.estimated.history import PITCH_RATE, History
from monitor.meter.jit import compiled
from monitor.model.schema import Record

Values = NDArray[np.float64]

KEY_MODEL = "setwatch-chroma/3"
_MIN_S = 4.0
_SIZE = 2048
_FRAME_MS = 1000 * _SIZE / PITCH_RATE
_SPAN_MS = _FRAME_MS + 1  # with the filter that halves the rate
_MAX_SLICES, _FRAMES_PER_SLICE = 28, 4
_WINDOW = np.hanning(_SIZE).astype(np.float32)
_FLOOR_BINS = 41
_MIN_PEAK = 1.5  # times the floor around it
_MIN_PEAKS = 5
_QUIET = 0.01  # of the loudest frame: the ends of a fade, where there is mostly noise

# MIDI notes. The range fades at both ends, so that a pitch shift moves no note suddenly in or out.
_RANGE, _RANGE_WEIGHTS = (28, 48, 76, 93), (0, 1, 1, 0)
_TILT_PER_OCTAVE = 2**0.5  # a pitch shift scales this alike for every note

# How much of each degree a piece holds: most of the tonic, then its triad, then its scale.
_MAJOR = (4, 0, 1.5, 0, 2, 1.5, 0, 3, 0, 1.5, 0, 1.2)
_MINOR = (4, 0, 1.3, 2, 0, 1.5, 0, 3, 1.2, 0, 1.5, 0.2)
_OVERTONES = (0, 0, 7, 0, 4)  # semitones above the note, within the octave
_OVERTONE_DECAY = 0.6
_MINOR_FAVOUR = np.repeat([0, 0.06], 12)  # a riff with no third is usually heard as minor

# Each of these makes a confidence of 0.5, and the weakest decides.
_FIT = 0.5  # correlation with the best key
_LEAD = 0.18  # over every other key, in standard errors
_SECTIONS, _SECTIONS_LEAD = 8, 0.3  # of a whole track, where an edit takes out many slices in a row
_LEAST_ERROR = 0.04  # of a lead: slices of a loop all agree, but an EQ or key lock still moves it
_THIRD_NOTE = 0.12  # against the first: one held note has no key
_MOVEMENT = 0.05  # between slices: nor has hum, though its overtones spell a chord
_OTHER_NOTES = 0.1  # in place of movement: a held chord is more than one note's overtones
_IN_TUNE = 0.22  # how well the peaks keep to one grid of semitones; noise reaches 0.17
_NOTES, _NEW_SOUNDS = 0.19, 0.48  # or a share of each: drums ring faintly, and always alike
_OFF_QUARTER_TONE = 0.04  # semitones; a quarter tone out is as near to two keys

_LOWEST_HUM_HZ = 30.0
_ON_OVERTONE = 0.004  # of the frequency; a tempered third is twice this from the overtone


class KeyEstimate(Record, frozen=True):
    tonic: int
    """The pitch class, with C as 0."""
    minor: bool
    confidence: float
    """From 0.5 up, the estimate is confident."""


def _note(bins: Values) -> Values:
    return np.asarray(69 + 12 * np.log2(bins * PITCH_RATE / _SIZE / 440))


def _weight(notes: Values) -> Values:
    return np.asarray(np.interp(notes, _RANGE, _RANGE_WEIGHTS) * _TILT_PER_OCTAVE ** (notes / 12))


_BIN_WEIGHTS = _weight(_note(np.arange(1.0, _SIZE // 2 + 1)))


def _standard(values: Values) -> Values:
    centred = values - values.mean(axis=-1, keepdims=True)
    scaled: Values = centred / (np.linalg.norm(centred, axis=-1, keepdims=True) + 1e-12)
    return scaled


def _sounding(degrees: tuple[float, ...], tonic: int) -> Values:
    partials = [
        np.roll(degrees, tonic + up) * _OVERTONE_DECAY**n for n, up in enumerate(_OVERTONES)
    ]
    return np.asarray(np.sum(partials, axis=0))


_PROFILES = _standard(
    np.array([_sounding(mode, tonic) for mode in (_MAJOR, _MINOR) for tonic in range(12)])
)


def estimate_key(
    history: History, start_s: float, end_s: float, slice_weights: Values | None = None
) -> KeyEstimate | None:
    """With `slice_weights`, each of so many slices counts by its weight and its clear notes."""
    if end_s - start_s < _MIN_S:
        return None
    count = min(_MAX_SLICES, int(end_s - start_s)) if slice_weights is None else len(slice_weights)
    spectra = _slice_spectra(history, start_s, end_s, count)
    slices, notes, heights = _peaks(spectra)
    weights = heights * _weight(notes)
    if np.count_nonzero(weights) < _MIN_PEAKS:
        return None
    # A pitch fader detunes every note alike.
    grid = complex(weights @ np.exp(2j * np.pi * notes) / weights.sum())
    detune = float(np.angle(grid)) / (2 * np.pi)
    notes -= detune
    cells = 12 * slices + np.round(notes).astype(int) % 12
    sums = np.bincount(cells, weights * np.cos(np.pi * notes) ** 2, 12 * len(spectra))
    chromas: Values = sums.astype(np.float64).reshape(-1, 12)
    # On a deck every slice has one vote, so that a few loud notes do not choose the key.
    shares = chromas / (chromas.sum(axis=1, keepdims=True) + 1e-12)
    if slice_weights is None:
        chromas, enough_lead = shares, _LEAD
    else:
        sections = np.array_split(chromas * slice_weights[:, None], _SECTIONS)
        chromas, enough_lead = np.array([each.sum(axis=0) for each in sections]), _SECTIONS_LEAD
    chroma = chromas.sum(axis=0)
    fits = _fits(chroma)
    best = int(fits.argmax())
    heard = np.sort(chroma - chroma.min())
    movement = np.abs(shares - shares.mean(axis=0)).sum(axis=1).mean()
    evidence = min(
        (max(0.0, fits[best]) / _FIT) ** 4,
        _lead(fits, _fits(chroma - chromas)) / enough_lead,
        (heard[-3] / (heard[-1] + 1e-12) / _THIRD_NOTE) ** 2,
        max(movement / _MOVEMENT, _off_overtones(notes + detune, weights) / _OTHER_NOTES) ** 2,
        (abs(grid) / _IN_TUNE) ** 2,
        _beyond_drums(spectra, weights) ** 8,
        (0.5 - abs(detune)) / _OFF_QUARTER_TONE,
    )
    return KeyEstimate(best % 12, best >= 12, float(evidence / (1 + evidence)))


def _fits(chromas: Values) -> Values:
    return np.asarray(_standard(chromas) @ _PROFILES.T + _MINOR_FAVOUR)


def _lead(fits: Values, without_each_slice: Values) -> float:
    """The best key's smallest lead, against how far another stretch of the piece would move it."""
    best = fits.argmax()
    leads = without_each_slice[:, [best]] - without_each_slice
    errors = np.sqrt((len(leads) - 1) * leads.var(axis=0) + _LEAST_ERROR**2)  # the jackknife
    return float(np.delete((fits[best] - fits) / errors, best).min())


def _beyond_drums(spectra: Values, peaks: Values) -> float:
    """By the peaks' share of the sound, and by how far the slices differ. Drums stay under 1."""
    sounds = spectra[:, 1:] * _BIN_WEIGHTS
    shapes = sounds / (np.linalg.norm(sounds, axis=1, keepdims=True) + 1e-12)
    change = np.linalg.norm(shapes - shapes.mean(axis=0), axis=1).mean()
    return float(peaks.sum() / sounds.sum() / _NOTES + change / _NEW_SOUNDS)


def _off_overtones(notes: Values, weights: Values) -> float:
    """The share of the peaks that no single note accounts for."""
    hz = 440 * 2 ** ((notes - 69) / 12)
    loudest = hz[weights.argmax()]
    overtones = np.outer(np.arange(1, max(2, loudest / _LOWEST_HUM_HZ)), hz / loudest)
    off = np.abs(overtones - np.round(overtones)) > _ON_OVERTONE * overtones
    return float((off @ weights).min() / weights.sum())


def _slice_spectra(history: History, start_s: float, end_s: float, slices: int) -> Values:
    """One for each second or more. Every frame counts alike, so that a fader does not matter."""
    starts_ms = np.linspace(start_s * 1000, end_s * 1000 - _SPAN_MS, slices * _FRAMES_PER_SLICE)
    spectra = history.spectra(starts_ms, _WINDOW)
    levels = spectra.mean(axis=1, keepdims=True)
    spectra /= levels + _QUIET * levels.max() + 1e-12
    return np.asarray(spectra.reshape(slices, _FRAMES_PER_SLICE, -1).sum(axis=1), np.float64)


def _peaks(spectra: Values) -> tuple[NDArray[np.intp], Values, Values]:
    """Each peak's slice, its pitch as a MIDI note, and how far it stands above drums and noise."""
    floor = _blur(np.minimum(spectra, _blur(spectra)))
    left, middle, right = spectra[:, :-2], spectra[:, 1:-1], spectra[:, 2:]
    slices, bins = np.nonzero(
        (middle > np.maximum(left, right)) & (middle > _MIN_PEAK * floor[:, 1:-1])
    )
    around = slices, bins + np.arange(3)[:, None]
    left, middle, right = np.log(spectra[around] + 1e-12)
    notes = _note(bins + 1 + (right - left) / (2 * (2 * middle - left - right)))
    # With its neighbours, since key lock smears a peak and its height varies between bins.
    return slices, notes, np.linalg.norm(np.maximum(0, spectra[around] - floor[around]), axis=0)


@compiled()
def _blur(spectra: Values) -> Values:
    """A centred moving average."""
    means, reach, bins = np.empty_like(spectra), _FLOOR_BINS // 2, spectra.shape[1]
    for row in range(len(spectra)):
        total = spectra[row, :reach].sum()
        for at in range(bins):
            coming = spectra[row, at + reach] if at + reach < bins else 0.0
            total += coming - (spectra[row, at - reach - 1] if at > reach else 0.0)
            means[row, at] = total * (1 / _FLOOR_BINS)
    return means

"""Tells a tap at rest, which has only hum and hiss on it, from one that plays."""

import numpy as np

from monitor.dsp.levels import to_lufs_array
from monitor.setup.likeness import TINY, Series
from monitor.taps import READINGS_PER_S, Block

REST_READINGS = 15
STEADY_DB = 2.0
"""Noise keeps its loudness within this. So does dense music, but its bands move."""
BAND_STEADY_DB = 3.0
BAND_EDGES_HZ = (400, 1200, 2000, 3000, 4500, 7000, 10_000)
NEGLIGIBLE = 1e-3
"""A band with less than this share of the power may do as it likes."""
FAINT_LUFS = -70.0
MAX_PAUSE_LUFS = -40.0
HUM_HZ = 200
TONE_SHARE = 0.1


def power_spectra(signal: Block, rate: int) -> Series:
    """One row for each reading."""
    size = rate // READINGS_PER_S
    frames = signal[: len(signal) // size * size].reshape(-1, size)
    frames = np.nan_to_num(frames, posinf=0, neginf=0).astype(float)
    return np.abs(np.fft.rfft(frames * np.hanning(size))) ** 2


def noise_floor(powers: Series, spectra: Series) -> float | None:
    """The loudness of the quietest stretch of readings, if it is at rest. Music hides the floor."""
    if len(powers) < REST_READINGS:
        return None
    lufs = to_lufs_array(powers)
    stretches = np.lib.stride_tricks.sliding_window_view(lufs, REST_READINGS)
    first = int(stretches.mean(axis=1).argmin())
    low, middle, high = np.percentile(stretches[first], [10, 50, 90])
    steady = high - low < STEADY_DB and _steady_bands(spectra[first : first + REST_READINGS])
    # A held note in the middle of louder music is steady too.
    alone = np.percentile(lufs, 90) - middle < STEADY_DB
    at_rest = high < FAINT_LUFS or (steady and (alone or middle < MAX_PAUSE_LUFS))
    return float(middle) if at_rest else None


def is_tone(spectra: Series) -> bool:
    """A note or a test tone, as against hiss or the mains."""
    powers = spectra.sum(axis=0)
    return bool(powers[HUM_HZ // READINGS_PER_S :].max() > TONE_SHARE * powers.sum())


def _steady_bands(spectra: Series) -> bool:
    edges = [hz // READINGS_PER_S for hz in BAND_EDGES_HZ]
    bands = np.add.reduceat(spectra, [edge for edge in edges if edge < spectra.shape[1]], axis=1)
    least = NEGLIGIBLE * np.median(spectra.sum(axis=1)) + TINY
    low, high = np.percentile(10 * np.log10(bands + least), [10, 90], axis=0)
    return bool((high - low).max() < BAND_STEADY_DB)

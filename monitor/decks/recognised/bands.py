"""The spectrogram in which tracks and sets are compared. It is the same at any sample rate."""

from functools import cache

import numpy as np
from numpy.typing import NDArray
from scipy import fft

Floats = NDArray[np.float32]
Doubles = NDArray[np.float64]

COLUMNS_PER_S = 50
WINDOW_S = 0.06
BANDS = 128
_KNEE_HZ, _SPACING, _FIRST = 467.0, 0.03, 2.5
"""Bands are 14 Hz apart under the knee, and half a semitone apart above it."""
_HALF_WIDTH = 1.5
"""Neighbours overlap, so that a change of pitch can be interpolated."""
_BATCH = 50
LOUDEST = 1e4
CANCELLED = 0.2
"""Of the channels' power. Unrelated channels keep half of it in their mean."""


def hz_of(band: Doubles) -> Doubles:
    return np.asarray(_KNEE_HZ * np.sinh((band + _FIRST) * _SPACING))


def band_of(hz: Doubles) -> Doubles:
    return np.asarray(np.arcsinh(hz / _KNEE_HZ) / _SPACING - _FIRST)


CENTRES_HZ = hz_of(np.arange(BANDS, dtype=float))


def smoothing(size: int, half_width: float) -> Floats:
    """The matrix by which a row becomes its triangular moving mean."""
    weights = np.maximum(1 - np.abs(np.arange(size)[:, None] - np.arange(size)) / half_width, 0)
    return np.asarray(weights / weights.sum(axis=0), np.float32)


def reach(rate: int) -> int:
    """How many frames a column takes in on either side of its centre."""
    return round(WINDOW_S * rate / 2)


def mono(audio: Floats) -> Floats:
    return mix_down(audio)[0]


def mix_down(audio: Floats) -> tuple[Floats, bool]:
    """Of about a second: the mean of the channels, or else the first; and whether they cancel, as
    they do when one is wired the wrong way round. Samples that are not sound count as silence."""
    with np.errstate(invalid="ignore", over="ignore"):
        if not np.vdot(audio, audio) < LOUDEST**2:
            audio = np.where(np.abs(audio) < LOUDEST, audio, 0)
    channels = audio.shape[1]
    mean: Floats = sum(audio.T[1:], audio.T[0]) / np.float32(channels)
    cancelled = bool(np.vdot(mean, mean) < CANCELLED * np.vdot(audio, audio) / channels)
    return audio[:, 0].copy() if cancelled else mean, cancelled


def band_power(padded: Floats, rate: int, columns: int) -> Floats:
    """Mean square by column and band. The first column is centred `reach` frames in."""
    window, size, weights = _analysis(rate)
    windows = np.lib.stride_tricks.sliding_window_view(padded, len(window))
    power = np.empty((columns, BANDS), np.float32)
    shaped = np.zeros((_BATCH, size), np.float32)
    for first in range(0, columns, _BATCH):
        starts = np.arange(first, min(first + _BATCH, columns)) * rate // COLUMNS_PER_S
        batch = shaped[: len(starts)]
        np.multiply(windows[starts], window, out=batch[:, : len(window)])
        spectrum = fft.rfft(batch)[:, : len(weights)]
        power[first : first + _BATCH] = (spectrum.real**2 + spectrum.imag**2) @ weights
    return power


@cache
def _analysis(rate: int) -> tuple[Floats, int, Floats]:
    window = np.hanning(2 * reach(rate) + 1)
    size = fft.next_fast_len(len(window), real=True)
    bands = band_of(fft.rfftfreq(size, 1 / rate))
    bands = bands[bands < BANDS + _HALF_WIDTH]
    distance = np.minimum(np.abs(bands[:, None] - np.arange(BANDS)) / _HALF_WIDTH, 1)
    weights = np.cos(np.pi / 2 * distance) ** 2 / _HALF_WIDTH * (distance < 1)
    weights *= 2 / (size * np.square(window).sum())
    return window.astype(np.float32), size, weights.astype(np.float32)

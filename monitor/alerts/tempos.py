"""Finds two unrelated tempos in one signal, as two families of lines in its onsets' spectrum."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.alerts.seconds import FAINT, Values
from monitor.meter.hops import HOPS_PER_S

WINDOW_S = 32  # parts tempos that are 1.5% apart
FFT_HOPS = 8192
BEATS_HZ = np.geomspace(80 / 60, 160 / 60, 700, endpoint=False)  # other octaves share their lines
HARMONICS = np.array([1, 2, 3, 4, 6, 8])
WEIGHTS = np.array([1, 1, 0.5, 1, 0.5, 1]) / 5
CLEAR = 1.7  # a family's mean log height over its surroundings; one found by chance has about 1.1
GROUP_BINS, GROUPS = 40, 48  # a line is measured against the five groups around it
STANDS_OUT = 0.5  # over any third family
FAINTLY = 1.2  # at one given tempo, chance has about 0.7
LINE_HZ = 0.05
# One rhythm has lines at these ratios of its tempo, and their octaves: triplets and dotted notes.
RELATED = np.log2([1, 3 / 2, 4 / 3, 2])
SAME_TEMPO = 0.008  # octaves

_HERTZ = np.arange(GROUPS * GROUP_BINS) * HOPS_PER_S / FFT_HOPS
_BINS = np.rint(np.outer(BEATS_HZ, HARMONICS) * FFT_HOPS / HOPS_PER_S).astype(int)
_AROUND = (abs(np.subtract.outer(range(GROUPS), range(GROUPS))) <= 2).astype(np.float32)
_WINDOW = (np.hanning(WINDOW_S * HOPS_PER_S) ** 0.6).astype(np.float32)


def two_tempos(flux: Values, known: tuple[float, ...]) -> tuple[tuple[float, ...], bool]:
    """The two of the last WINDOW_S in beats a second, or none, and whether they are clear.

    It takes less to find a `known` pair again.
    """
    spectra = np.fft.rfft(_onsets(flux, WINDOW_S) * _WINDOW, FFT_HOPS)[:, : len(_HERTZ)]
    powers = np.square(np.abs(spectra), dtype=np.float32)
    heights = _heights(powers, _HERTZ >= 0)
    if heights.max() < CLEAR:
        return (), False
    first = float(BEATS_HZ[heights.argmax()])
    heights = _heights(powers, _apart_from(first)) * (unrelated := ~related(BEATS_HZ, first))
    second = float(BEATS_HZ[heights.argmax()])
    if heights.max() >= CLEAR:
        # One rhythm in five or seven, or with dotted notes, has many such families.
        rest = _heights(powers, _apart_from(first) & _apart_from(second))
        if heights.max() - rest[unrelated & ~related(BEATS_HZ, second)].max() >= STANDS_OUT:
            return (first, second), True
    for one, other in zip(known, reversed(known), strict=True):
        if related(one, first) and heights[abs(BEATS_HZ / other - 1) < 0.002].max() >= FAINTLY:
            return known, False
    return (), False


def related(one: ArrayLike, other: float) -> NDArray[np.bool_]:
    octaves = np.log2(np.divide(one, other)) % 1
    return np.asarray(np.abs(np.subtract.outer(RELATED, octaves)).min(axis=0) < SAME_TEMPO)


def together_s(flux: Values, tempos: tuple[float, ...]) -> tuple[int, int]:
    """How long ago both tempos began to be heard, and how long ago one of them stopped."""
    span_s = min(WINDOW_S + 12, flux.shape[1] // HOPS_PER_S)
    onsets = _onsets(flux, span_s).reshape(len(flux), span_s, HOPS_PER_S)
    times = np.arange(span_s * HOPS_PER_S).reshape(span_s, HOPS_PER_S) / HOPS_PER_S
    began, stopped = [], []
    for tempo in tempos:
        waves = np.exp(-2j * np.pi * tempo * np.multiply.outer(HARMONICS[:4], times))
        lines = np.einsum("bst,hst->sbh", onsets, waves).reshape(span_s, -1)
        began.append(_best_length(lines[::-1]))
        stopped.append(span_s - _best_length(lines))
    return min(began), max(stopped)


def _onsets(flux: Values, span_s: int) -> Values:
    rises = np.maximum(flux[:, -span_s * HOPS_PER_S :], 0)
    return np.asarray(rises - rises.mean(axis=1, keepdims=True))


def _apart_from(tempo: float) -> NDArray[np.bool_]:
    """The bins that hold none of its lines."""
    off_hz = np.abs((_HERTZ + tempo / 4) % (tempo / 2) - tempo / 4)
    return np.asarray(off_hz > LINE_HZ + _HERTZ / 1000)


def _heights(powers: Values, kept: NDArray[np.bool_]) -> Values:
    """Of each tempo's family of lines, in the bins that are kept."""
    groups = np.vstack([powers * kept, kept]).reshape(-1, GROUPS, GROUP_BINS)
    around = (groups.sum(axis=2) @ _AROUND)[:, :, None]
    heights = (groups[:-1] * (around[-1] / (around[:-1] + FAINT))).mean(axis=0)
    return np.asarray(np.log1p(heights).take(_BINS) @ WEIGHTS)


def _best_length(lines: NDArray[np.complex128]) -> int:
    """The number of leading seconds over which the lines add up best."""
    powers = (np.abs(lines.cumsum(axis=0)) ** 2).sum(axis=1)
    return int((powers / np.arange(1, len(lines) + 1)).argmax()) + 1

"""What a sound that never changes is: a stuck buffer, static, hum or a tone, or else music."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from monitor.alerts.seconds import FAINT, Period, Values
from monitor.model.alerts import AlertKind

Spectrum = NDArray[np.float64]
"""Power in each hertz."""

LOWEST_HZ = 20
FLOOR_RATIO = 1.5  # of a band's edges: the floor is its median
LINE = 10.0  # times the floor
LINE_HZ = 3  # a line's half width
TONAL = 0.2  # of the power, in lines: with less, the sound is noise
NEARLY_ALL = 0.98
CHORD_LINES, CHORD = 12, 0.999  # a splice spreads more than this over its harmonics
BRIGHT_HZ, BRIGHT = 1000, 1e-3  # noise with less above this is a rumble, as in a drone
STILL = 0.8  # noise moves by 0.66, or 0.78 after a codec, and a wall of distorted guitars by 0.9
SPLICE_HZ, SPLICE = 5000, 1e-5
MAINS_HZ = np.outer((50, 60), np.linspace(0.99, 1.01, 101)).ravel()

STUCK = AlertKind.STUCK, "a short buffer repeats"
STATIC = AlertKind.NOISE, "static or hiss"
HUM = AlertKind.NOISE, "mains hum"


def name_texture(
    wave: Values, rate: int, period: Period, as_loud_as_music: bool, played: Callable[[], bool]
) -> tuple[AlertKind, str] | None:
    """The alert and its detail, or None for a held chord, a drone or a roll."""
    spectrum = _spectrum(wave, rate)
    lines = np.where(spectrum > LINE * _floor(spectrum), spectrum, 0)
    total = spectrum.sum()
    if lines.sum() > TONAL * total:
        # Weighted towards the treble, or a buffer of bass would pass for a tone.
        shares, hertz = _strongest(lines * np.arange(len(lines)))
        spliced = period is Period.EXACT and lines[SPLICE_HZ:].sum() > SPLICE * total
        tone = AlertKind.NOISE, f"a steady tone of {hertz} Hz"
        if shares[0] > NEARLY_ALL and hertz > 2 * MAINS_HZ.max():
            return tone
        if period and played():
            return None
        if _is_mains(lines) and not (spliced and as_loud_as_music):
            return HUM
        if shares[0] > NEARLY_ALL and not spliced:
            return tone
        return STUCK if period and (spliced or sum(shares) < CHORD) else None
    if period:
        return None if played() else STUCK
    bright = spectrum[BRIGHT_HZ:].sum() > BRIGHT * total
    return STATIC if bright and is_still(wave, rate) else None


def is_still(wave: Values, rate: int) -> bool:
    """By how much the log power of a narrow band varies between frames of 50 ms, up to 4 kHz."""
    size = rate // 20
    frames = wave[: len(wave) // size * size].reshape(-1, size)
    powers = np.abs(np.fft.rfft(frames * np.hanning(size))[:, 2:198]) ** 2
    logs = np.log(powers.reshape(len(frames), -1, 4).sum(axis=2) + FAINT)
    logs -= logs.mean(axis=1, keepdims=True)  # crackles and swells move all the bands alike
    return bool(logs.std(axis=0).mean() < STILL)


def _spectrum(wave: Values, rate: int) -> Spectrum:
    seconds = np.lib.stride_tricks.sliding_window_view(wave, rate)[:: rate // 2]
    spectrum: Spectrum = (np.abs(np.fft.rfft(seconds * np.hanning(rate))) ** 2).mean(axis=0)
    spectrum[:LOWEST_HZ] = 0
    return spectrum


def _floor(spectrum: Spectrum) -> Spectrum:
    count = int(np.log(len(spectrum) / LOWEST_HZ) / np.log(FLOOR_RATIO))
    edges = np.geomspace(LOWEST_HZ, len(spectrum), count).astype(int)
    medians = [np.median(spectrum[start:stop]) for start, stop in pairwise(edges)]
    return np.interp(np.arange(len(spectrum)), np.sqrt(edges[1:] * edges[:-1]), medians)


def _strongest(lines: Spectrum) -> tuple[list[float], int]:
    """The shares of the strongest lines, and the first one's frequency."""
    left, shares = lines / lines.sum(), []
    for _ in range(CHORD_LINES):
        peak = int(left.argmax())
        line = left[max(peak - LINE_HZ, 0) : peak + LINE_HZ + 1]
        shares.append(float(line.sum()))
        line[:] = 0
    return shares, int(lines.argmax())


def _is_mains(lines: Spectrum) -> bool:
    hertz = np.flatnonzero(lines > 1e-4 * lines.max())
    off_hz = np.abs((hertz + MAINS_HZ[:, None] / 2) % MAINS_HZ[:, None] - MAINS_HZ[:, None] / 2)
    weights = lines[hertz] * hertz
    return bool(((off_hz <= 2) @ weights).max() > NEARLY_ALL * weights.sum())

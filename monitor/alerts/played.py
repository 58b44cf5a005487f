"""Tells what a musician plays from the faults that it resembles: it is in time, or in tune."""

import math
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from monitor.alerts.seconds import FAINT, Cut, Values

Tempos = NDArray[np.float64]
"""In beats a second."""

FASTEST_HZ = 184 / 60
NOTE_VALUES = 96  # the lengths of notes, in sixteenths or in 32nds, are its divisors
IN_TIME = 0.003
IN_TUNE = 0.05  # semitones
LOWEST_NOTE_HZ = 27
ALIKE, UNLIKE = 0.05, 0.5  # of the power: how much a wave differs from itself at a lag
BUFFER_FRAMES = np.outer([1, 3], 256 << np.arange(8))  # the usual sizes
DRIFT = 1e-4  # between two converters' clocks

LONGEST_S = 0.75  # a longer hole is no rhythm
ALIKE_S = 0.003  # holes whose lengths differ by less were not made by hand
GATE_S, GATE_PERIOD_S = 0.02, 0.3
ON_GRID = 0.6  # the length of the mean phase: a hand that is 18 ms out has this on sixteenths
ONE_GRID = 0.9  # of that of the starts and of the ends, which both together must have


def is_played_period(wave: Values, rate: int, tempos: Tempos) -> bool:
    """Whether a wave that repeats is a loop of the music's beat or a held note, and no buffer."""
    errors = _differences(wave, rate)
    errors[: np.argmax(errors > UNLIKE) + 1] = np.inf
    least = 2 * errors.min() + 1e-6
    wave_lag, loop_lag = _first_dip(errors, max(least, ALIKE)), _first_dip(errors, least)
    if (abs(np.divide.outer([wave_lag, loop_lag], BUFFER_FRAMES) - 1) < DRIFT).any():
        return False
    lengths = 8 * tempos * loop_lag / rate
    whole = np.maximum(lengths.round(), 1)
    in_time = (abs(lengths / whole - 1) < IN_TIME) & (NOTE_VALUES % whole == 0)
    return bool(in_time.any()) or _is_note(errors, wave_lag, rate)


def _first_dip(errors: NDArray[np.float64], under: float) -> int:
    lag = int(np.argmax(errors <= under))
    return lag + int(errors[lag : lag + np.argmax(errors[lag:] > under) + 1].argmin())


def _is_note(errors: NDArray[np.float64], lag: int, rate: int) -> bool:
    waves = 1
    for _ in range((rate // 8 // lag).bit_length()):  # many waves give a finer pitch than one
        lag, waves = 2 * lag - 1 + int(errors[2 * lag - 1 : 2 * lag + 2].argmin()), 2 * waves
    hertz = rate * waves / lag
    semitones = 12 * math.log2(hertz / 440)
    return hertz > LOWEST_NOTE_HZ and abs(semitones - round(semitones)) < IN_TUNE


def are_played_cuts(cuts: Sequence[Cut], tempos: Tempos) -> bool:
    """Whether they keep to the music's eighths or sixteenths, as a fader or a gate does.

    A fault with a period may fall on the beat by chance. Its holes are hard-edged and all alike,
    so such holes must have their length in time too, unless they come as fast as a gate's.
    """
    if len(cuts) < 2:
        return False
    starts, ends, softs = np.transpose(cuts)
    length_s, period_s = np.median(ends - starts), np.median(np.diff(starts))
    grids = np.r_[2 * tempos, 4 * tempos, 8 * tempos[2 * tempos <= FASTEST_HZ]]
    grids = grids[NOTE_VALUES % np.maximum(np.round(grids * period_s), 1) == 0]
    phases = np.exp(2j * np.pi * np.multiply.outer(grids, [starts, ends])).mean(axis=2)
    each, both = abs(phases), abs(phases.mean(axis=1))
    whole = both > np.maximum(ON_GRID, ONE_GRID * each.mean(axis=1))
    alike = softs.mean() < 0.5 and np.median(abs(ends - starts - length_s)) < ALIKE_S
    gate = period_s < GATE_PERIOD_S and length_s > GATE_S
    in_time = (gate or not alike) and (each > ON_GRID).any()
    return bool(length_s < LONGEST_S and (in_time or (whole & (grids * length_s > 0.5)).any()))


def _differences(wave: Values, rate: int) -> NDArray[np.float64]:
    """Of the last second from the audio at each lag, as a share of its power."""
    back = wave[::-1].astype(float) - wave.mean()
    lags, size = int(1.1 * rate), 1 << (3 * rate).bit_length()
    shared = np.fft.irfft(np.fft.rfft(back, size) * np.fft.rfft(back[:rate], size).conj())[:lags]
    sums = np.r_[0, np.cumsum(back * back)]
    powers = sums[rate : rate + lags] - sums[:lags]
    return np.asarray(np.maximum(powers + powers[0] - 2 * shared, 0) / (powers[0] + FAINT))

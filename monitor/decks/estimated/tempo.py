"""Tempo, from how well a deck's onsets repeat after whole numbers of beats.

Each second of onsets is correlated once with the seconds before it. The tempo of any window is
then a search over the sum of those rows.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.decks.estimated.history import (
    BANDS,
    PITCH_RATE,
    POWER_RATE,
    Floats,
    History,
)
from monitor.decks.estimated.onsets import smooth
from monitor.meter.jit import compiled
from monitor.meter.lanes import ROW, add_rows

SLOWEST_BPM = 92.0
"""Tempos are reported in the octave above this."""
MIDDLE_BPM = SLOWEST_BPM * 2**0.5
LOCAL_S = 4
LOCAL_DELAY_S = 2.7
"""The tempo of the last LOCAL_S seconds was true about this long ago."""
QUIET_POWER = 1e-8  # -80 dBFS

LAGS_PER_S = 200
_HOP = POWER_RATE // LAGS_PER_S
_GROUPS = BANDS // 2
_AFTER, _BEFORE = 3, 5  # hops on either side of an onset
LAGS = 22 * ROW  # eight of the slowest beats
_CANDIDATES = 512
_MIN_SECONDS = 3
_REACH = 0.003  # of the period: two candidates either way
_MOVE_COST = 0.15  # in strength times seconds
_BLUR = (np.hanning(15) / 7).astype(np.float32)  # leaves nothing that repeats within 40 ms
_MIN_BROAD_SHARE = 0.2
_SILENT_HOPS = LAGS_PER_S * 6 // 10

# Lags in beats. Halves and doubles set the beat apart from dotted and triplet figures.
LONG_COMB = np.array([0.5, 1, 2, 3, 4, 6, 8])
SHORT_COMB = np.array([0.5, 1, 2, 3, 4])

_PERIODS = 60 * LAGS_PER_S / SLOWEST_BPM / 2 ** (np.arange(_CANDIDATES) / _CANDIDATES)


class Pulse(NamedTuple):
    bpm: float
    strength: float
    """The mean correlation of the onsets with themselves, over the comb."""


class Repetition:
    """How alike each second of a deck is to what came just before, at every lag."""

    def __init__(self, history: History) -> None:
        self._history = history
        self._onsets = np.zeros((_GROUPS, LAGS + LAGS_PER_S), np.float32)
        self._rows = np.zeros((history.seconds, LAGS), np.float32)
        self._quiet_hops = _SILENT_HOPS

    def add(self, second: int) -> bool:
        """Take a second that has just ended. Says whether the deck played through it."""
        lead = (_AFTER + _BEFORE) * _HOP
        power = self._history.power(second * POWER_RATE - lead, (second + 1) * POWER_RATE)
        row = self.row(second)
        self._quiet_hops, stopped = _correlate(power, self._onsets, row, self._quiet_hops)
        return not stopped

    def row(self, second: int) -> Floats:
        row: Floats = self._rows[second % len(self._rows)]
        return row

    def over(self, first_second: int, end_second: int) -> Floats:
        """The mean correlation at each lag, over the seconds that had any onsets."""
        mean: Floats = _mean(self._rows, first_second, end_second)
        return mean


class TempoPath:
    """The run of steady tempos that best fits a deck so far, when each move has a cost.

    A clear pulse pays for a move within a second, and a faint one by lasting.
    """

    def __init__(self) -> None:
        self._scores = np.zeros(_CANDIDATES)
        self._held_s = np.zeros(_CANDIDATES, np.int64)
        self._best = 0

    def add(self, row: Floats) -> None:
        self._best = _advance(self._scores, self._held_s, row)

    def clear(self) -> None:
        self._scores[:] = self._held_s[:] = 0

    @property
    def bpm(self) -> float:
        return float(60 * LAGS_PER_S / _PERIODS[self._best])

    @property
    def held_s(self) -> int:
        return int(self._held_s[self._best])


def strongest_pulse(correlation: Floats, comb: NDArray[np.float64]) -> Pulse:
    return Pulse(*_pulse(correlation, comb, _PERIODS[comb_strengths(correlation, comb).argmax()]))


def pulse_near(correlation: Floats, comb: NDArray[np.float64], bpm: float) -> Pulse:
    """The top of the peak that `bpm` is on, in the octave of `bpm`."""
    found, strength = _pulse(correlation, comb, 60 * LAGS_PER_S / in_octave_of(bpm, MIDDLE_BPM))
    return Pulse(in_octave_of(found, bpm), strength)


def in_octave_of(bpm: float, reference: float) -> float:
    return float(bpm * 2.0 ** round(math.log2(reference / bpm)))


@compiled(fastmath=True)
def _correlate(power: Floats, onsets: Floats, row: Floats, quiet_hops: int) -> tuple[int, bool]:
    """Append a second's onsets and fill its row. Also counts how long the deck has been quiet."""
    hops = power.shape[1] // _HOP
    coarse = np.zeros((BANDS, hops), np.float32)
    for band in range(BANDS):
        for hop in range(hops):
            for step in range(_HOP):
                coarse[band, hop] += power[band, hop * _HOP + step]
    stopped = False
    level = 0.0
    for hop in range(hops - LAGS_PER_S, hops):
        total = 0.0
        for band in range(BANDS):
            total += coarse[band, hop] / _HOP
        level += total / LAGS_PER_S
        quiet_hops = quiet_hops + 1 if total < QUIET_POWER else 0
        stopped |= quiet_hops >= _SILENT_HOPS
    for group in range(_GROUPS):
        for hop in range(LAGS):
            onsets[group, hop] = 0 if stopped else onsets[group, hop + LAGS_PER_S]
        onsets[group][LAGS:] = 0
    row[:] = 0
    if level < QUIET_POWER or not _add_onsets(coarse, level, onsets):
        return quiet_hops, stopped
    products = np.empty(ROW, np.float32)
    for group in range(_GROUPS):
        for first in range(0, LAGS, ROW):
            add_rows(onsets[group][LAGS:], onsets[group], first + 1, 1, products)
            for index in range(ROW):
                row[np.uint64(LAGS - 1 - first - index)] += products[index]
    return quiet_hops, stopped


@compiled(fastmath=True, error_model="numpy")
def _add_onsets(coarse: Floats, level: float, onsets: Floats) -> bool:
    """Rises in each band's power, with no mean and unit length, so that faders do not matter."""
    for band in range(BANDS):
        power, now = coarse[band], onsets[band // 2][LAGS:]
        floor = np.float32(0.1 * power.sum() / len(power) + 1e-4 * level)
        for hop in range(LAGS_PER_S):
            before = after = np.float32(0)
            for step in range(_BEFORE):
                before += power[hop + 1 + step] / np.float32(_BEFORE)
            for step in range(_AFTER):
                after += power[hop + 1 + _BEFORE + step] / np.float32(_AFTER)
            now[hop] += max(np.float32(0), (after - before) / (after + before + floor))
    length = 0.0
    for group in range(_GROUPS):
        now = onsets[group][LAGS:]
        mean = now.sum() / np.float32(LAGS_PER_S)
        for hop in range(LAGS_PER_S):
            now[hop] -= mean
            length += now[hop] * now[hop]
    scale = np.float32(1 / np.sqrt(length) if length > 0.01 else 0)
    for group in range(_GROUPS):
        for hop in range(LAGS_PER_S):
            onsets[group, LAGS + hop] *= scale
    return bool(scale > 0)


@compiled(fastmath=True)
def _mean(rows: Floats, first_second: int, end_second: int) -> Floats:
    total = np.zeros(LAGS, np.float32)
    for second in range(first_second, end_second):
        row = rows[second % len(rows)]
        for lag in range(LAGS):
            total[lag] += row[lag]
    # One second with a click in it must not speak for a silent window.
    return total / np.float32(max(total[0], _MIN_SECONDS))


@compiled()
def _comb(correlation: Floats, comb: NDArray[np.float64], period: float, shift: float) -> float:
    """The mean correlation at multiples of a period, read between lags on a cubic."""
    total = 0.0
    for beats in comb:
        lag = int(beats * period + shift)
        x = beats * period + shift - lag
        a, b = correlation[lag - 1], correlation[lag]
        c, d = correlation[lag + 1], correlation[lag + 2]
        total += b + x / 2 * (c - a + x * (2 * a - 5 * b + 4 * c - d + x * (3 * (b - c) + d - a)))
    return total / len(comb)


@compiled(fastmath=True)
def comb_strengths(correlation: Floats, comb: NDArray[np.float64]) -> NDArray[np.float64]:
    """The comb at each of the periods, read roughly."""
    totals = np.zeros(_CANDIDATES)
    for beats in comb:
        for candidate in range(_CANDIDATES):
            position = beats * _PERIODS[candidate]
            lag = np.uint32(np.int32(position))  # one instruction, as no wider conversion is
            left, right = correlation[lag], correlation[lag + np.uint32(1)]
            totals[candidate] += left + (position - lag) * (right - left)
    return totals / len(comb)


@compiled()
def _pulse(correlation: Floats, comb: NDArray[np.float64], best: float) -> tuple[float, float]:
    """Climb from a period to its peak, and give the tempo and strength there."""
    step, strength = _REACH * best, _comb(correlation, comb, best, 0.0)
    for _ in range(9):
        step /= 2
        for period in (best - step, best + step):
            score = _comb(correlation, comb, period, 0.0)
            if score > strength:
                best, strength = period, score
    # Hum and held chords also repeat, but so quickly that a blur wipes it out.
    broad = 0.0
    for tap, weight in enumerate(_BLUR):
        broad += weight * _comb(correlation, comb, best, tap - (len(_BLUR) - 1) / 2)
    return 60 * LAGS_PER_S / best, strength if broad > _MIN_BROAD_SHARE * strength else 0.0


@compiled()
def _advance(scores: NDArray[np.float64], held_s: NDArray[np.int64], row: Floats) -> int:
    """One step of the Viterbi algorithm: each tempo is kept, or moved to from the best."""
    top, strengths = scores.max(), comb_strengths(row, LONG_COMB)
    for candidate in range(_CANDIDATES):
        behind = top - scores[candidate]
        held_s[candidate] = 1 if behind > _MOVE_COST else held_s[candidate] + 1
        scores[candidate] = strengths[candidate] - min(behind, _MOVE_COST)
    return int(scores.argmax())


# The pulse of a passage with no attacks, from when its notes change.
# This takes a hundred spectra for each second, so it is only a second opinion.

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
    loudness = np.log(1 + spectra * (_COMPRESSION / level)[:, None])  # log1p is ten times slower
    notes = np.add.reduceat(loudness, range(0, len(loudness), _NOTE_HOPS))[:-1]
    if np.abs(np.diff(notes, axis=0)).mean() <= _MIN_MOVEMENT * notes.mean():
        return np.zeros(LAGS, np.float32)
    changes = np.maximum(0, loudness[_RISE_HOPS:] - loudness[:-_RISE_HOPS]).sum(axis=1)
    changes = (changes - smooth(changes, _TREND_HOPS))[_TREND_HOPS:-_TREND_HOPS]
    size = 2 ** (len(changes) + LAGS).bit_length()
    finer = _HOP_MS * LAGS_PER_S // 1000
    correlation = np.fft.irfft(np.square(np.abs(np.fft.rfft(changes, size))), finer * size)[:LAGS]
    return np.asarray(correlation / (correlation[0] + 1e-6), np.float32)

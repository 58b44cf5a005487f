"""Compares a second of sound with a track, by their detail.

Detail is what is left of a log spectrogram without its slow changes in time and in frequency.
EQ and level are not in it, nor is most of what two tracks in one key and tempo have in common.
"""

import math
from functools import lru_cache
from mmap import mmap
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.decks.recognised.bands import (
    BANDS,
    CENTRES_HZ,
    COLUMNS_PER_S,
    Doubles,
    Floats,
    band_of,
    smoothing,
)
from monitor.decks.recognised.reference import POWER
from monitor.meter.jit import compiled

STEP = COLUMNS_PER_S
"""The columns that are compared at a time."""
FROM_CENTRE = np.arange(STEP) - (STEP - 1) / 2
MASKED = 0.25
"""Whatever is this far under the sound around it would not survive in a mix."""
SILENT = 1e-11
LAG_STEP = 0.25
JUMP_COST = 2.5
"""In columns that match perfectly."""
KEPT_STEPS = 600

_AROUND = smoothing(BANDS, 6)
_FINE = np.eye(BANDS, dtype=np.float32) - _AROUND
_MASK, _MEAN = _AROUND * MASKED, np.full((1, STEP), 1 / STEP, np.float32)
_OVER_TIME = smoothing(STEP, 2).T.copy()
_AMPLITUDE = np.sqrt(POWER)


def floor_of(power: Floats) -> Floats:
    return np.asarray(_MEAN @ power @ _MASK + SILENT)


def detail(
    power: Floats, known: Floats | None = None, floor: Floats | None = None, *, steady: bool = False
) -> Floats:
    """Of one step, or of a stack of them. With `known`, only of what that does not explain.
    `steady` keeps the notes that last, so that each column stands alone."""
    floor = floor_of(power) if floor is None else floor
    level = power + floor
    if known is not None:
        level /= known + floor
    np.log(level, out=level)
    if not steady:
        level -= _MEAN @ level
    return np.asarray(level @ _FINE)


def lateness(left: Floats, sound: Floats, whole: Floats) -> float:
    """By how many columns a track's fitted `sound` trails the real one, to first order. `whole` is
    all that was fitted, with the floor, and `left` the detail that it does not explain."""
    amplitude, change = np.sqrt(sound), np.zeros_like(sound)
    change[1:-1] = amplitude[1:-1] * (amplitude[2:] - amplitude[:-2]) / whole[1:-1]
    change[1:-1] -= _MEAN @ change
    change = change @ _FINE
    # Differences over two columns understate the slope, and so overstate the lateness.
    return 0.8 * float(np.vdot(left, change) / (np.vdot(change, change) + 1e-6))


def correlation(one: Floats, other: Floats) -> float:
    return float(np.vdot(one, other) / math.sqrt(np.vdot(one, one) * np.vdot(other, other) + 1e-6))


class Alignment(NamedTuple):
    match: float
    """A correlation."""
    lag: float
    """In columns of the track, from where it was expected."""


class Template:
    """One track, ready to be compared. It is read as far as it is needed."""

    def __init__(self, bands: NDArray[np.uint8]) -> None:
        self._bands = np.asarray(bands).view()
        self._bands.flags.writeable = False  # as when mapped, or the kernel would compile twice
        self.columns = len(bands)
        self.release()

    def power(self, path: Doubles, pitch: float) -> Floats:
        """What it sounds like, played along these columns."""
        return np.asarray(_warp(self._bands, _AMPLITUDE, path, _bands_at(1 / pitch)))

    def release(self) -> None:
        """Memory that has not been written to takes no room."""
        steps = self.columns // STEP + 1
        self._read = np.zeros(steps, bool)
        self._details = np.frombuffer(mmap(-1, steps * STEP * BANDS * 4), np.float32).reshape(
            -1, BANDS
        )
        self._sizes = np.zeros(steps * STEP, np.float32)

    def detail(self, first: int, last: int) -> tuple[Floats, Floats]:
        """Of these columns, which may lie outside the track; and the size of each."""
        start, end = (min(max(each, 0), len(self._sizes)) for each in (first, last))
        steps = slice(start // STEP, -(-end // STEP))
        if not self._read[steps].all():
            if self._read.sum() > KEPT_STEPS:
                self.release()
            unread = np.flatnonzero(~self._read[steps]) + steps.start
            for some in np.split(unread, range(16, len(unread), 16)):
                columns = np.add.outer(some * STEP, np.arange(STEP))
                found = detail(POWER.take(self._bands.take(columns, axis=0, mode="clip")))
                self._details[columns] = found
                self._sizes[columns] = np.einsum("ijk,ijk->ij", found, found)
            self._read[steps] = True
        own, sizes = self._details[start:end], self._sizes[start:end]
        if len(own) == last - first:
            return own, sizes
        before = min(max(start - first, 0), last - first)
        padding = before, last - first - len(own) - before
        return np.pad(own, (padding, (0, 0))), np.pad(sizes, padding)

    def matches(self, target: Floats, paths: Doubles, reach: float) -> Doubles:
        """For each of some paths close together, the match at every lag within `reach`."""
        first, last = math.floor(paths.min() - reach) - 2, math.ceil(paths.max() + reach) + 3
        own, sizes = self.detail(first, last)
        sizes = sizes * np.vdot(target, target)
        return np.asarray(_along(target @ own.T, sizes, paths - first, round(reach / LAG_STEP)))

    def align(self, target: Floats, path: Doubles, reach: float, lag_cost: float) -> Alignment:
        return peak(self.matches(target, path[None], reach)[0], lag_cost)

    def compare(self, targets: Floats, paths: Doubles) -> Doubles:
        """The match of each of a stack of steps, in a way that is fair between places. `matches`
        is quicker, but up to 0.25 higher where a step falls on one of the track's own seconds,
        and 0.05 higher where it falls on its columns."""
        own = _OVER_TIME @ detail(self.power(paths.ravel(), 1).reshape(targets.shape))
        pairs = zip(_OVER_TIME @ targets, own, strict=True)
        return np.array([correlation(*pair) for pair in pairs])

    def scan(self, target: Floats, first: int, last: int) -> Floats:
        """The match of each column of the target with each of these columns of the track."""
        own, sizes = self.detail(first, last)
        sizes = np.sqrt(sizes)
        scale = math.sqrt(np.vdot(target, target) / len(target)) + 1e-6
        # Quiet columns would otherwise count as much as the rest, and loud ones attract paths.
        matches: Floats = (target / scale) @ own.T
        matches *= 1 / (0.7 * sizes + 0.3 * sizes.mean() + 1e-6)
        return matches

    def jumping(self, target: Floats, path: Doubles, reach: int, forward: bool) -> Doubles:
        """How far from `path` each column is, on the best path that is allowed to jump."""
        start = round(path[0])
        first, last = max(start - reach, min(start, 0)), min(start + reach, self.columns) + 2 * STEP
        if not -STEP <= start < last - 2 * STEP:
            return np.zeros(STEP)
        moved = np.rint(path - path[0]).astype(np.int64).clip(0, 2 * STEP - 1)
        matches, order = self.scan(target, first, last), 1 if forward else -1
        rows = np.arange(STEP)[::order].copy()
        return np.asarray(_best_path(matches, rows, moved, start - first) + first - start, float)


def peak(matches: Doubles, lag_cost: float = 0.0) -> Alignment:
    lags = (np.arange(len(matches)) - len(matches) // 2) * LAG_STEP
    best = int((matches - lag_cost * np.abs(lags))[1:-1].argmax()) + 1
    before, top, after = matches[best - 1 : best + 2].tolist()
    shift = (after - before) / (2 * max(2 * top - before - after, 1e-9))
    return Alignment(top, float(lags[best]) + min(max(shift, -1), 1) * LAG_STEP)


def unpitched(target: Floats, pitch: float) -> Floats:
    """Detail that was heard at this pitch, moved to the track's own bands."""
    if pitch == 1:
        return target
    return np.asarray(_shift(target, _bands_at(pitch)))


@lru_cache(maxsize=64)
def _bands_at(pitch: float) -> Doubles:
    return band_of(CENTRES_HZ * pitch).clip(0, BANDS - 1.001)


@compiled(fastmath=True)
def _shift(target: Floats, bands: Doubles) -> Floats:
    shifted = np.empty_like(target)
    for band in range(BANDS):
        below = int(bands[band])
        share = np.float32(bands[band] - below)
        for column in range(len(target)):
            low = target[column, below]
            shifted[column, band] = low + share * (target[column, below + 1] - low)
    return shifted


@compiled(fastmath=True)
def _warp(stored: NDArray[np.uint8], amplitude: Floats, path: Doubles, bands: Doubles) -> Floats:
    between = np.zeros((len(path), BANDS), np.float32)
    for column in range(len(path)):
        before = math.floor(path[column])
        share = np.float32(path[column] - before)
        if 0 <= before < len(stored) - 1:
            for band in range(BANDS):
                early = amplitude[stored[before, band]]
                between[column, band] = early + share * (
                    amplitude[stored[before + 1, band]] - early
                )
    power: Floats = _shift(between, bands)
    for column in range(len(path)):
        for band in range(BANDS):
            power[column, band] *= power[column, band]
    return power


@compiled(fastmath=True)
def _along(products: Floats, sizes: Floats, paths: Doubles, lags: int) -> Doubles:
    """Sums along paths. Cubic interpolation, as a straight one would favour whole columns."""
    matches = np.empty((len(paths), 2 * lags + 1))
    for which in range(len(paths)):
        for lag in range(2 * lags + 1):
            total, size = 0.0, 1e-3
            for row in range(len(products)):
                at = paths[which, row] + (lag - lags) * LAG_STEP
                i = int(at)
                x = at - i
                a, b = products[row, i - 1], products[row, i]
                c, d = products[row, i + 1], products[row, i + 2]
                total += b + x / 2 * (
                    c - a + x * (2 * a - 5 * b + 4 * c - d + x * (3 * (b - c) + d - a))
                )
                size += sizes[i] + x * (sizes[i + 1] - sizes[i])
            matches[which, lag] = total / math.sqrt(size)
    return matches


@compiled(fastmath=True)
def _best_path(
    matches: Floats, rows: NDArray[np.int64], moved: NDArray[np.int64], start: int
) -> NDArray[np.int64]:
    """Viterbi, over where the first column would be. Of equal jumps, the shorter wins."""
    states = matches.shape[1] - 2 * STEP
    cost, score = np.empty(states, np.float32), np.empty(states, np.float32)
    for state in range(states):
        cost[state] = JUMP_COST + 0.25 * math.sqrt(abs(state - start) / STEP)
        score[state] = -1e9
    score[start] = 0
    jumped, leaders = np.empty((STEP, states), np.bool_), np.empty(STEP, np.int64)
    leader = start
    for row in rows:
        leaders[row], lead, line = leader, score[leader], matches[row, moved[row] :]
        for state in range(states):
            jumped[row, state] = lead - cost[state] > score[state]
            score[state] = max(score[state], lead - cost[state]) + line[state]
        leader = int(score.argmax())
    path = np.empty(STEP, np.int64)
    for turn in range(STEP - 1, -1, -1):
        path[rows[turn]] = leader
        if jumped[rows[turn], leader]:
            leader = leaders[rows[turn]]
    return path

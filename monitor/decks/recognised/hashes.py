"""Triples of attacks, hashed by what a pitch fader leaves alone: intervals, and a ratio of times.

A track keeps few of its triples and a search tries many, so the index is small and yet a track is
found under another.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from monitor.decks.recognised.bands import COLUMNS_PER_S, Doubles, Floats, hz_of
from monitor.meter.jit import compiled

LOWEST_BAND, HIGHEST_BAND = 6, 112
"""From 120 Hz to 7 kHz."""
RISE_COLUMNS = 2
MIN_GAP, MIN_SPAN, MAX_SPAN = 3.0, 12.0, 63.0
"""In columns: from a triple's first attack to its second, and to its third."""
MAX_INTERVAL = 31.0
INTERVAL_STEP, RATIO_STEPS = 0.5, 24
"""Whole semitones, and halves, thirds and quarters of a span, fall in the middle of a step."""
KEYS = 128 * 128 * 32
PITCH_STEPS, SPAN_STEPS = 3, 4
"""To a semitone and to a column, in a stored hash."""

HASH = np.dtype([("key", "<u4"), ("column", "<u4"), ("pitch", "u1"), ("span", "u1")])


class Attacks(NamedTuple):
    """In order of time."""

    column: Doubles
    pitch: Doubles
    """In semitones above 100 Hz."""
    strength: Doubles


def attacks(power: Floats, per_s: int, wanted: NDArray[np.bool_] | None = None) -> Attacks:
    """The strongest rises in a spectrogram, among the `wanted` cells."""
    level = np.sqrt(power[:, LOWEST_BAND:HIGHEST_BAND])
    # Against its surroundings, so that EQ hardly changes which are the strongest.
    around = ndimage.uniform_filter(level, (COLUMNS_PER_S, 25), mode="nearest")
    rise = np.zeros_like(level)
    rise[RISE_COLUMNS:] = level[RISE_COLUMNS:] - level[:-RISE_COLUMNS]
    rise /= np.maximum(around, 0) ** 0.75 + np.float32(1e-4)
    allowed = level > 1e-5
    if wanted is not None:
        allowed &= wanted[:, LOWEST_BAND:HIGHEST_BAND]
    column, band, strength = _peaks(rise, allowed, per_s).T
    order = np.argsort(column, kind="stable")
    pitch = 12 * np.log2(hz_of(band + LOWEST_BAND) / 100)
    return Attacks(column[order], pitch[order], strength[order])


def track_hashes(power: Floats) -> NDArray[np.void]:
    found = attacks(power, per_s=9)
    first, second, third = triples(*found, 3, 1.0).T
    span = found.column[third] - found.column[first]
    hashes = np.empty(len(first), HASH)
    hashes["key"] = key_of(*np.rint(shape_of(found, first, second, third)).astype(np.int64))
    hashes["column"] = np.rint(found.column[first])
    hashes["pitch"] = np.rint(found.pitch[first] * PITCH_STEPS)
    hashes["span"] = np.rint(span * SPAN_STEPS)
    return hashes


Indices = NDArray[np.int64]


def shape_of(found: Attacks, first: Indices, second: Indices, third: Indices) -> Doubles:
    """The three parts of each triple's key, before rounding."""
    column, pitch, _ = found
    return np.array(
        [
            (pitch[second] - pitch[first]) / INTERVAL_STEP + 64,
            (pitch[third] - pitch[first]) / INTERVAL_STEP + 64,
            (column[second] - column[first]) / (column[third] - column[first]) * RATIO_STEPS,
        ]
    )


def key_of(second: Indices, third: Indices, ratio: Indices) -> Indices:
    return (second * 128 + third) * 32 + ratio


@compiled()
def _peaks(rise: Floats, allowed: NDArray[np.bool_], per_s: int) -> Doubles:
    """Column, band and height of local maxima that are among the highest of their second."""
    columns, bands = rise.shape
    found = np.empty((columns * bands // 9 + 1, 3))
    count = 0
    for t in range(3, columns - 3):
        for b in range(2, bands - 2):
            top = rise[t, b]
            if top <= 0 or top <= rise[t, b - 1] or top < rise[t, b + 1] or not allowed[t, b]:
                continue
            highest = top > rise[t - 1, b] and top >= rise[t + 1, b]
            for near in range(t - 3, t + 4):
                if not highest:
                    break
                for side in range(b - 2, b + 3):
                    highest &= rise[near, side] <= top
            if highest and count < len(found):
                before, after = rise[t - 1, b], rise[t + 1, b]
                below, above = rise[t, b - 1], rise[t, b + 1]
                found[count, 0] = t + (after - before) / (2 * (2 * top - before - after))
                found[count, 1] = b + (above - below) / (2 * (2 * top - below - above))
                found[count, 2] = top
                count += 1
    kept = np.empty((count, 3))
    total = start = 0
    for i in range(count):
        while found[start, 0] < found[i, 0] - COLUMNS_PER_S / 2:
            start += 1
        higher, j = 0, start
        while j < count and higher < per_s and found[j, 0] <= found[i, 0] + COLUMNS_PER_S / 2:
            higher += found[j, 2] > found[i, 2]
            j += 1
        if higher < per_s:
            for field in range(3):
                kept[total, field] = found[i, field]
            total += 1
    return kept[:total]


@compiled()
def triples(
    column: Doubles, pitch: Doubles, strength: Doubles, partners: int, slack: float
) -> Indices:
    """Each attack with every pair of its strongest `partners` in the time that follows it."""
    found = np.empty((len(column) * partners * (partners - 1) // 2, 3), np.int64)
    best = np.empty(partners + 1, np.int64)
    count = 0
    for first in range(len(column)):
        held = 0
        for other in range(first + 1, len(column)):
            gap = column[other] - column[first]
            if gap > MAX_SPAN * slack:
                break
            if gap >= MIN_GAP / slack and abs(pitch[other] - pitch[first]) <= MAX_INTERVAL:
                place = held
                while place and strength[best[place - 1]] < strength[other]:
                    best[place] = best[place - 1]
                    place -= 1
                best[place] = other
                held = min(held + 1, partners)
        for i in range(held):
            for j in range(i):
                second, third = min(best[i], best[j]), max(best[i], best[j])
                # Noise decides which of two attacks at one moment is first, so pitch orders them.
                if column[third] - column[second] < 1 and pitch[third] < pitch[second]:
                    second, third = third, second
                if MIN_SPAN / slack <= column[third] - column[first] <= MAX_SPAN * slack:
                    found[count, 0], found[count, 1], found[count, 2] = first, second, third
                    count += 1
    return found[:count]

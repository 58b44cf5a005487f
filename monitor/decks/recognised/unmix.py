"""Fits a second of sound as a sum of aligned tracks, each with a gain in each group of bands."""

from typing import NamedTuple

import numpy as np

from monitor.decks.recognised.bands import BANDS, Doubles, Floats, smoothing
from monitor.decks.recognised.matching import SILENT, STEP
from monitor.meter.jit import compiled

GROUPS = 16
WIDTH = BANDS // GROUPS
ROUNDS = 4
DEEPEST = 0.02
"""Errors further under the sound around them than this are no longer counted by their ratio."""
MISFIT = 0.3
"""The mean square of the weighted errors, up to which they are those of tracks that overlap."""

_OVER_TIME, _OVER_BANDS = smoothing(STEP, 6).T.copy(), smoothing(BANDS, 6)


class Gains(NamedTuple):
    """Of one track's power, by group."""

    value: Doubles
    """Noise can make it negative, so that the mean of a closed fader is zero."""
    weight: Doubles
    """In proportion to one over its variance, were the track too quiet to matter."""
    level: float
    """The median of the groups in which both the track and the sound are, so a filter leaves it."""
    by_band: Floats


def unmix(power: Floats, tracks: list[Floats]) -> list[Gains]:
    """A blur of the sound is fitted with them. It stands for a voice, for unknown music and for
    the smear of key lock, which a quiet track would otherwise be turned up to explain."""
    blur = np.square(_OVER_TIME @ np.sqrt(power) @ _OVER_BANDS)
    scale = np.float32(1 / (blur.mean() + SILENT))
    values, weights = _fit(power * scale, np.array([*tracks, blur]) * scale)
    found, heard = [], _balance(power)
    for value, weight, track in zip(values, weights, tracks, strict=False):
        shared = np.minimum(_balance(track), heard)
        sounding = np.sort(value[shared >= shared.max() * 1e-3])
        found.append(
            Gains(
                value,
                weight,
                float(sounding[len(sounding) // 2]),
                np.maximum(value, 0).astype(np.float32).repeat(WIDTH),
            )
        )
    return found


def _balance(power: Floats) -> Floats:
    """Each group's power against the loudest's."""
    groups = power.sum(axis=0).reshape(GROUPS, WIDTH).sum(axis=1)
    return np.asarray(groups / (groups.max() + SILENT))


@compiled(fastmath=True, error_model="numpy")
def _fit(power: Floats, parts: Floats) -> tuple[Doubles, Doubles]:
    """Least squares, reweighted so that errors count by their ratio and none counts for much."""
    count = len(parts)
    gains, signed = np.zeros((count, GROUPS)), np.zeros((count, GROUPS))
    weights, sums = np.zeros((count, GROUPS)), np.empty((count, count + 1, GROUPS))
    weight, row = np.empty((STEP, BANDS), np.float32), np.empty(BANDS, np.float32)
    spread = np.zeros((count, BANDS), np.float32)
    for turn in range(ROUNDS):
        for t in range(STEP):
            for b in range(BANDS):
                row[b] = np.float32(1e-6) + np.float32(DEEPEST) * parts[-1, t, b]
                row[b] += 0 if turn else (power[t, b] + parts[-1, t, b]) / 2
            for i in range(count):
                for b in range(BANDS):
                    row[b] += spread[i, b] * parts[i, t, b]
            for b in range(BANDS):
                weight[t, b] = np.float32(2) / (row[b] * (row[b] + power[t, b]))
        for i in range(count):
            for j in range(i, count + 1):
                other = parts[j] if j < count else power
                for b in range(BANDS):
                    row[b] = 0
                for t in range(STEP):
                    for b in range(BANDS):
                        row[b] += weight[t, b] * parts[i, t, b] * other[t, b]
                for g in range(GROUPS):
                    total = 0.0
                    for b in range(g * WIDTH, (g + 1) * WIDTH):
                        total += row[b]
                    sums[i, j, g] = total
                    if j < count:
                        sums[j, i, g] = total
        for g in range(GROUPS):
            for _ in range(25):
                for i in range(count):
                    left = sums[i, count, g]
                    for j in range(count):
                        left -= sums[i, j, g] * gains[j, g] * (j != i)
                    # The 0.1 keeps a track that is silent here from being turned up without end.
                    signed[i, g] = left / (sums[i, i, g] + 1e-1)
                    gains[i, g] = max(signed[i, g], 0.0)
            for i in range(count):
                for b in range(g * WIDTH, (g + 1) * WIDTH):
                    spread[i, b] = gains[i, g]
    # Under a voice or unknown music the fit is poor, and its gains mean little.
    misfit = np.zeros(GROUPS)
    for t in range(STEP):
        for b in range(BANDS):
            row[b] = power[t, b]
        for i in range(count):
            for b in range(BANDS):
                row[b] -= spread[i, b] * parts[i, t, b]
        for b in range(BANDS):
            misfit[b // WIDTH] += weight[t, b] * row[b] * row[b]
    for i in range(count):
        for g in range(GROUPS):
            weights[i, g] = sums[i, i, g] / max(misfit[g] / (STEP * WIDTH * MISFIT), 1.0)
    return signed, weights

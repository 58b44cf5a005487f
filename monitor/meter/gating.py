"""Integrated loudness (ITU-R BS.1770) and loudness range (EBU Tech 3342).

Both take the K-weighted powers of windows, and how many windows each stands for, as a histogram
holds them.
"""

import math

import numpy as np
from numpy.typing import NDArray

from monitor.model.levels import from_lufs, to_lufs

ABSOLUTE_GATE_LUFS = -70.0
INTEGRATED_GATE_LU = -10.0
RANGE_GATE_LU = -20.0
RANGE_QUANTILES = np.array([0.10, 0.95])

Values = NDArray[np.float64]


def integrated_lufs(momentary: Values, counts: Values) -> float | None:
    """None if nothing passes the gates."""
    powers, counts = _gate(momentary, counts, INTEGRATED_GATE_LU)
    return to_lufs(_mean(powers, counts))


def loudness_range_lu(short_term: Values, counts: Values) -> float | None:
    """The powers must be in ascending order. None if nothing passes the gates."""
    powers, counts = _gate(short_term, counts, RANGE_GATE_LU)
    if not len(powers):
        return None
    ranks = counts.cumsum()
    low, high = powers[ranks.searchsorted((ranks[-1] - 1) * RANGE_QUANTILES + 0.5, "right")]
    return 10 * math.log10(high / low)


def _gate(powers: Values, counts: Values, relative_lu: float) -> tuple[Values, Values]:
    audible = powers > from_lufs(ABSOLUTE_GATE_LUFS)
    powers, counts = powers[audible], counts[audible]
    foreground = powers > _mean(powers, counts) * 10 ** (relative_lu / 10)
    return powers[foreground], counts[foreground]


def _mean(powers: Values, counts: Values) -> float:
    return float((powers * counts).sum() / counts.sum()) if len(powers) else math.nan

"""What the meter shows, and the conversions from its linear readings to decibels."""

import math

import numpy as np
from numpy.typing import ArrayLike, NDArray

from monitor.model.schema import Record
from monitor.model.taps import FLOOR_DB

LUFS_OFFSET = -0.691  # ITU-R BS.1770: cancels the K-weighting's gain at 997 Hz
_TINY = 1e-30  # far below the floor; keeps the logarithm of silence finite


class Levels(Record, frozen=True, kw_only=True):
    """One tap, now. Unknown is None, and digital silence is FLOOR_DB."""

    peak_dbfs: float | None = None
    true_peak_dbtp: float | None = None
    momentary_lufs: float | None = None
    short_term_lufs: float | None = None
    low_band_dbfs: float | None = None
    integrated_lufs: float | None = None
    lra_lu: float | None = None
    clipped_samples: int = 0
    invalid_samples: int = 0


def to_db(amplitude: float) -> float | None:
    """A peak in dBFS. NaN is unknown."""
    return _decibels(amplitude, 20, 0)


def power_to_db(power: float) -> float | None:
    """A mean square, such as `low_power`, in dBFS. NaN is unknown."""
    return _decibels(power, 10, 0)


def to_lufs(power: float) -> float | None:
    """A K-weighted power in LUFS. NaN is unknown."""
    return _decibels(power, 10, LUFS_OFFSET)


def to_db_array(amplitudes: ArrayLike) -> NDArray[np.float64]:
    """As `to_db`, but NaN stays NaN, as in the other array forms."""
    return _decibels_array(amplitudes, 20, 0)


def power_to_db_array(powers: ArrayLike) -> NDArray[np.float64]:
    return _decibels_array(powers, 10, 0)


def to_lufs_array(powers: ArrayLike) -> NDArray[np.float64]:
    return _decibels_array(powers, 10, LUFS_OFFSET)


def from_db(dbfs: float) -> float:
    """The amplitude of a level."""
    return math.pow(10, dbfs / 20)


def from_lufs(lufs: float) -> float:
    """The K-weighted power of a loudness."""
    return math.pow(10, (lufs - LUFS_OFFSET) / 10)


def _decibels(value: float, scale: float, offset: float) -> float | None:
    if value > _TINY and (level := scale * math.log10(value) + offset) > FLOOR_DB:
        return level
    return None if math.isnan(value) else FLOOR_DB


def _decibels_array(values: ArrayLike, scale: float, offset: float) -> NDArray[np.float64]:
    linear = np.maximum(np.asarray(values, np.float64), _TINY)
    return np.asarray(np.maximum(scale * np.log10(linear) + offset, FLOOR_DB))

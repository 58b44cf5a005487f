"""Each tap's levels over a whole run, from its readings."""

import numpy as np
from numpy.typing import NDArray

from monitor.dsp.gating import integrated_lufs, loudness_range_lu
from monitor.dsp.levels import to_db, to_lufs
from monitor.schema import Record
from monitor.taps import Layout, Readings, Tap

DIGITS = 3


class TapResult(Record, frozen=True, kw_only=True):
    peak_dbfs: float | None
    true_peak_dbtp: float | None
    integrated_lufs: float | None
    lra_lu: float | None
    max_momentary_lufs: float | None
    max_short_term_lufs: float | None
    heard_s: float
    clipped_samples: int
    invalid_samples: int


def summarise_taps(readings: Readings, layout: Layout) -> dict[Tap, TapResult]:
    return {
        tap: _summarise(readings[:, index], layout.rate) for index, tap in enumerate(layout.taps)
    }


def peak_dbfs(readings: Readings) -> float | None:
    """The highest sample in one tap's readings."""
    return _rounded(to_db(_highest(readings["peak"])))


def _summarise(readings: Readings, rate: int) -> TapResult:
    momentary = readings["momentary"].astype(np.float64)
    short_term = np.sort(readings["short_term"]).astype(np.float64)
    once = np.ones(len(readings))
    return TapResult(
        peak_dbfs=peak_dbfs(readings),
        true_peak_dbtp=_rounded(to_db(_highest(readings["true_peak"]))),
        integrated_lufs=_rounded(integrated_lufs(momentary, once)),
        lra_lu=_rounded(loudness_range_lu(short_term, once)),
        max_momentary_lufs=_rounded(to_lufs(_highest(readings["max_momentary"]))),
        max_short_term_lufs=_rounded(to_lufs(_highest(readings["max_short_term"]))),
        heard_s=round(int(readings["frames"].sum()) / rate, DIGITS),
        clipped_samples=int(readings["clipped"].sum()),
        invalid_samples=int(readings["invalid"].sum()),
    )


def _highest(values: NDArray[np.float32]) -> float:
    return float(np.fmax.reduce(values, initial=np.nan))


def _rounded(level: float | None) -> float | None:
    return None if level is None else round(level, DIGITS) + 0.0  # never -0.0

"""Each tap's levels over a whole run, from its readings."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from monitor.meter.gating import ABSOLUTE_GATE_LUFS, Values, integrated_lufs, loudness_range_lu
from monitor.model.levels import from_lufs, to_db, to_lufs
from monitor.model.schema import Record
from monitor.model.taps import READINGS_PER_S, Layout, Readings, Tap

BINS_PER_LU = 100
BINS = 140 * BINS_PER_LU  # upwards from the absolute gate
GATE = from_lufs(ABSOLUTE_GATE_LUFS)


class ReadingStats:
    """`totals`, `highest` and the histograms are by a reading's field, and then by tap."""

    def __init__(self, layout: Layout, chunks: Iterable[Readings]) -> None:
        self.layout = layout
        taps = len(layout.taps)
        self.totals = {name: np.zeros(taps, np.int64) for name in ("frames", "clipped", "invalid")}
        self.highest = {
            name: np.full(taps, np.nan)
            for name in ("peak", "true_peak", "max_momentary", "max_short_term")
        }
        self._windows = {name: np.zeros((taps, 2, BINS)) for name in ("momentary", "short_term")}
        self._readings = self._last_frames = 0
        self._bends = [np.zeros((2, 1))]
        for readings in chunks:
            if len(readings):
                self._add(readings)

    @property
    def gap_s(self) -> float:
        """The master's. The last reading may be cut short by the run's end, which is no gap."""
        heard = int(self.totals["frames"][0]) - self._last_frames
        unheard = self.layout.reading_frame(max(0, self._readings - 1)) - heard
        return round(unheard / self.layout.rate, 3)

    def windows(self, name: str, tap: int) -> tuple[Values, Values]:
        """The powers of a tap's loudness windows, ascending, and how many each stands for."""
        counts, sums = self._windows[name][tap]
        return sums[counts > 0] / counts[counts > 0], counts[counts > 0]

    def heard_by(self, times: Values, duration_s: float) -> Values:
        """How much of the master had been heard by each of these times, in seconds."""
        readings, frames = np.concatenate(self._bends, axis=1)
        ends = np.minimum(readings / READINGS_PER_S, duration_s)
        return np.asarray(np.interp(times, ends, frames / self.layout.rate))

    def _add(self, readings: Readings) -> None:
        self._add_bends(readings["frames"][:, 0].astype(np.int64))
        for name, totals in self.totals.items():
            totals += readings[name].sum(axis=0, dtype=np.int64)
        for name, highest in self.highest.items():
            np.fmax(highest, np.fmax.reduce(readings[name], axis=0), out=highest)
        for name, histograms in self._windows.items():
            for (counts, sums), column in zip(histograms, readings[name].T, strict=True):
                powers = column[column > GATE].astype(np.float64)
                bins = np.minimum(10 * BINS_PER_LU * np.log10(powers / GATE), BINS - 1).astype(int)
                counts += np.bincount(bins, minlength=BINS)
                sums += np.bincount(bins, powers, BINS)

    def _add_bends(self, frames: NDArray[np.int64]) -> None:
        """Heard time rises in a straight line, except where a gap begins or ends."""
        # At some rates, whole readings differ in length by a frame.
        bends = np.append(np.flatnonzero(np.abs(np.diff(frames)) > 1), len(frames) - 1)
        heard = self.totals["frames"][0] + frames.cumsum()[bends]
        self._bends.append(np.array([self._readings + bends + 1, heard], np.float64))
        self._readings += len(frames)
        self._last_frames = int(frames[-1])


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


def summarise_taps(stats: ReadingStats) -> dict[Tap, TapResult]:
    return {tap: _summarise(stats, index) for index, tap in enumerate(stats.layout.taps)}


def peak_dbfs(stats: ReadingStats, tap: int) -> float | None:
    return _rounded(to_db(stats.highest["peak"][tap]))


def _summarise(stats: ReadingStats, tap: int) -> TapResult:
    highest, totals = stats.highest, stats.totals
    return TapResult(
        peak_dbfs=peak_dbfs(stats, tap),
        true_peak_dbtp=_rounded(to_db(highest["true_peak"][tap])),
        integrated_lufs=_rounded(integrated_lufs(*stats.windows("momentary", tap))),
        lra_lu=_rounded(loudness_range_lu(*stats.windows("short_term", tap))),
        max_momentary_lufs=_rounded(to_lufs(highest["max_momentary"][tap])),
        max_short_term_lufs=_rounded(to_lufs(highest["max_short_term"][tap])),
        heard_s=round(int(totals["frames"][tap]) / stats.layout.rate, DIGITS),
        clipped_samples=int(totals["clipped"][tap]),
        invalid_samples=int(totals["invalid"][tap]),
    )


def _rounded(level: float | None) -> float | None:
    return None if level is None else round(level, DIGITS) + 0.0  # never -0.0

"""Whether what plays now has been played before, judged by how its levels rise and fall."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from monitor.alerts.seconds import FAINT, Values, add_probes
from monitor.meter.hops import HOPS_PER_S
from monitor.meter.jit import summing

PROBES = 16
CANDIDATES = 4
SAME = 0.035  # of the flux's power. Two lossy copies differ by 0.01, and monotonous music by 0.1.
STILL_SAME = 0.15
ROUNDING = 0.015  # what remains between exact copies, as the hops fall differently in each
MOMENT_S = 2
NOTE_DB, OTHER_NOTES = 8.0, 0.01  # so large a change, in so large a share of the spectrum
UNHEARD = 0.01  # of its mean power
LEAST_FLUX_DB = 0.5  # a sound that moves less has no shape to know it by


class Match(NamedTuple):
    lag: int
    """In hops."""
    tolerance: float
    """The most that a moment may differ: an exact copy gets less than a lossy one."""

    def goes_on(self, flux: Values, ago_s: int = 0) -> bool | None:
        """None if the flux does not reach back so far."""
        error = mismatch(flux, self.lag, MOMENT_S, ago_s)
        return None if math.isnan(error) else error < self.tolerance

    def lasted_s(self, flux: Values, at_least_s: int) -> int:
        ago_s = max(at_least_s - 10, 0)
        while self.goes_on(flux, ago_s):
            ago_s += 1
        return ago_s + 1


def find_match(
    flux: Values, span_s: int, shortest_s: float, longest_s: float, same: float = SAME
) -> Match | None:
    """The shortest lag at which the whole of the last `span_s` was heard before."""
    span, shortest = span_s * HOPS_PER_S, int(shortest_s * HOPS_PER_S)
    longest = min(int(longest_s * HOPS_PER_S), len(flux[0]) - span - 2)
    if longest <= shortest:
        return None
    errors = np.zeros(longest - shortest, np.float32)
    for band in flux:
        add_probes(band, PROBES, span, longest, errors)
    candidates = []
    for _ in range(CANDIDATES):
        index = int(errors.argmin())
        errors[max(index - 2, 0) : index + 3] = np.inf
        candidates.append((mismatch(flux, longest - index, span_s), longest - index))
    error, lag = min(candidates)
    if error >= same:
        return None
    for part in (round(lag / count) for count in range(lag // shortest, 1, -1)):
        if (own := mismatch(flux, part, span_s)) < min(2 * error + ROUNDING, same):
            error, lag = own, part
            break
    return Match(lag, min(6 * error + ROUNDING, STILL_SAME))


def mismatch(flux: Values, lag: int, span_s: int, ago_s: int = 0) -> float:
    """The share of a span's flux that the flux `lag` hops earlier leaves unexplained, or NaN."""
    stop = len(flux[0]) - ago_s * HOPS_PER_S
    start = stop - span_s * HOPS_PER_S
    if start - lag < 1:
        return np.nan
    error = power = 0.0
    for band in flux:
        sums = _compare(band, start, stop, lag)
        error, power = error + sums[0], power + sums[1]
    return error / power if power > LEAST_FLUX_DB**2 * (stop - start) else np.inf


def same_notes(seconds: Sequence[Values], span_s: int) -> bool:
    """Whether their first and last spans have the same spectrum, at whatever level."""
    audio = np.array(seconds)
    powers = np.abs(np.fft.rfft(audio * np.hanning(audio.shape[1]) ** 0.5)) ** 2
    first, last = (span.mean(axis=0) for span in (powers[:span_s], powers[-span_s:]))
    floor = UNHEARD * last.mean() + FAINT
    changes_db = 10 * np.log10((last + floor) / (first + floor))
    return bool(np.mean(abs(changes_db - np.median(changes_db)) > NOTE_DB) < OTHER_NOTES)


def warm_up() -> None:
    """Calls the kernels, which a run would not need until its first minute was over."""
    find_match(np.zeros((1, 3 * HOPS_PER_S), np.float32), 1, 0.2, 1)


@summing
def _compare(flux: Any, start: int, stop: int, lag: int) -> tuple[Any, Any]:
    """The error and the power. The lag is seldom whole hops, so a small shift is fitted out."""
    now, earlier = flux[start:stop], flux[start - lag - 1 :]
    power = error = along = slopes = np.float32(0)
    for hop in range(len(now)):
        difference, slope = now[hop] - earlier[hop + 1], earlier[hop + 2] - earlier[hop]
        power += now[hop] * now[hop]
        error += difference * difference
        along += difference * slope
        slopes += slope * slope
    return error - along * along / (slopes + 1e-9), power

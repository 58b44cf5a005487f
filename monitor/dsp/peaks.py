"""Sample peak and true peak, straight from interleaved samples."""

from typing import Any

import numpy as np

from monitor.dsp.jit import step
from monitor.dsp.lanes import SINGLES, larger, load_singles, smaller, store
from monitor.dsp.runs import (
    CORNER_STEP,
    DITHER,
    FLAT_TOLERANCE,
    LOOK_AHEAD,
    MAX_DITHER,
    MIN_DITHERED_RUN,
    MIN_FLAT_STEP,
    SHARP,
)

TAPS = 12  # samples behind each interpolated point
SHORT_RUN = TAPS - 1 - LOOK_AHEAD  # as far back as the interpolator loads anyway
PEAK, TRUE_PEAK, CORNER = range(3)


def _interpolator(offset: float) -> Any:
    """Hann-windowed sinc weights for the point `offset` past the middle of TAPS samples."""
    distance = np.arange(TAPS) - (TAPS - 1) / 2 - offset
    return np.sinc(distance) * np.cos(np.pi * distance / TAPS) ** 2


# Four times oversampling needs three points between two samples. The middle one's weights are
# symmetric and the outer two mirror each other, so sums and differences of pairs halve the work.
_MIDDLE = _interpolator(0).astype(np.float32)
_EVEN = ((_interpolator(0.25) + _interpolator(-0.25)) / 2).astype(np.float32)
_ODD = ((_interpolator(0.25) - _interpolator(-0.25)) / 2).astype(np.float32)
_ONES_THEN_ZEROS = np.repeat(np.array([1, 0], np.float32), SINGLES)


@step
def find_peaks(meter: Any, samples: Any, start: int, stop: int) -> None:
    """Raise each channel's peaks, and mark those in which a flat top may have ended.

    Vectors that lie a `period` apart have the same column in each lane, so they share maxima.
    """
    width, period, maxima = meter.width, meter.period, meter.maxima
    column = 0
    for first in range(start, start + period, SINGLES):
        peak = true_peak = corner = load_singles(_ONES_THEN_ZEROS, SINGLES)
        for index in range(first, stop, period):
            inside = load_singles(_ONES_THEN_ZEROS, max(SINGLES - (stop - index), 0))
            peak = larger(peak, abs(load_singles(samples, index)) * inside)
            corner = larger(corner, _corner(samples, index - LOOK_AHEAD * width, width))
            if index < meter.joined:  # interpolating across a gap would invent peaks
                inside = inside * 0.0
            true_peak = larger(true_peak, _between(samples, index, width) * inside)
        store(maxima[PEAK], 0, peak)
        store(maxima[TRUE_PEAK], 0, true_peak)
        store(maxima[CORNER], 0, corner)
        for lane in range(SINGLES):
            channel = meter.channels[column]
            channel.peak = max(channel.peak, float(maxima[PEAK, lane]))
            channel.true_peak = max(channel.true_peak, float(maxima[TRUE_PEAK, lane]))
            channel.corner |= maxima[CORNER, lane] > 0
            column = column + 1 if column + 1 < width else 0


@step
def _between(samples: Any, newest: int, width: int) -> Any:
    """The highest of the three points in the middle of the TAPS frames that end at `newest`."""
    oldest = newest - (TAPS - 1) * width
    early, late = load_singles(samples, oldest), load_singles(samples, newest)
    middle, even = (early + late) * _MIDDLE[0], (early + late) * _EVEN[0]
    odd = (early - late) * _ODD[0]
    for tap in range(1, TAPS // 2):
        early = load_singles(samples, oldest + tap * width)
        late = load_singles(samples, newest - tap * width)
        middle = middle + (early + late) * _MIDDLE[tap]
        even = even + (early + late) * _EVEN[tap]
        odd = odd + (early - late) * _ODD[tap]
    return larger(abs(middle), abs(even) + abs(odd))


@step
def _corner(samples: Any, index: int, width: int) -> Any:
    """Positive where equal samples end at `index` with a step that may be sharp for their run."""
    last = load_singles(samples, index)
    level = abs(last)
    tolerance = level * FLAT_TOLERANCE
    ripple = larger(
        abs(load_singles(samples, index - width) - last),
        abs(load_singles(samples, index - 2 * width) - last),
    )
    earliest = load_singles(samples, index - (MIN_DITHERED_RUN - 1) * width)
    dithered = smaller(level * MAX_DITHER, DITHER) - larger(ripple, abs(earliest - last))
    flat = larger(tolerance - ripple, dithered)
    drop = abs(load_singles(samples, index + width) - last)
    lasting = tolerance - abs(load_singles(samples, index - SHORT_RUN * width) - last)
    sharp = larger(drop - level * (SHARP / SHORT_RUN), smaller(lasting, drop - level * CORNER_STEP))
    return smaller(smaller(flat, sharp), drop - MIN_FLAT_STEP)

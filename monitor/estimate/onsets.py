"""Where notes start in each band, to the millisecond, whatever the fader and the EQ are doing."""

import numpy as np
from numpy.typing import NDArray

from monitor.dsp.jit import compiled
from monitor.estimate.history import BANDS, Floats

# Power is compared across each moment. A low band needs longer, to span a cycle.
_AFTER_MS = (16, 10, 6, 5, 4, 4)
_BEFORE_MS = (32, 24, 16, 12, 12, 12)
_MARGIN_MS = 32
_STRIDE_MS = 100
_LEVEL_STRIDES = 8  # on either side
_BAND_FLOOR = 0.2  # rises well under a band's usual power hardly count,
_MIX_FLOOR = 1e-4  # nor do those in a band that is all but empty


def smooth(curve: Floats, width: int) -> Floats:
    """A centred moving average."""
    return np.convolve(curve, np.full(width, 1 / width, np.float32), "same").astype(np.float32)


@compiled(fastmath=True, error_model="numpy")
def find_onsets(power: Floats) -> tuple[Floats, Floats]:
    """Each band's rise from 0 to 1, and its amplitude against that of the seconds around it."""
    length = power.shape[1]
    usual = _usual_power(power)
    rises, amplitudes = np.zeros_like(power), np.zeros_like(power)
    before, after = np.empty(_STRIDE_MS, np.float32), np.empty(_STRIDE_MS, np.float32)
    for band in range(BANDS):
        for stride in range(usual.shape[1]):
            start = max(stride * _STRIDE_MS, _MARGIN_MS)
            count = min((stride + 1) * _STRIDE_MS, length - _MARGIN_MS) - start
            _average(power[band][start - _BEFORE_MS[band] :], _BEFORE_MS[band], before, count)
            _average(power[band][start:], _AFTER_MS[band], after, count)
            level = usual[band, stride]
            floor = np.float32(_BAND_FLOOR) * level
            rise, amplitude = rises[band][start:], amplitudes[band][start:]
            for at in range(count):
                change = (after[at] - before[at]) / (after[at] + before[at] + floor)
                rise[at] = max(np.float32(0), change)
                amplitude[at] = np.sqrt(after[at] / level)
    return rises, amplitudes


@compiled(fastmath=True)
def _average(power: Floats, width: int, means: Floats, count: int) -> None:
    weight = np.float32(1 / width)
    for at in range(count):
        means[at] = 0
    for step in range(width):
        for at in range(count):
            means[at] += weight * power[np.uint64(at + step)]


@compiled(fastmath=True)
def _usual_power(power: Floats) -> Floats:
    strides = power.shape[1] // _STRIDE_MS
    means = np.zeros((BANDS, strides), np.float32)
    for band in range(BANDS):
        for stride in range(strides):
            total = np.float32(0)
            for at in range(_STRIDE_MS):
                total += power[band, np.uint64(stride * _STRIDE_MS + at)]
            means[band, stride] = total / _STRIDE_MS
    usual = np.zeros_like(means)
    for stride in range(strides):
        first, end = max(0, stride - _LEVEL_STRIDES), min(strides, stride + _LEVEL_STRIDES + 1)
        mix = 0.0
        for band in range(BANDS):
            for near in range(first, end):
                usual[band, stride] += means[band, near] / (end - first)
            mix += usual[band, stride]
        for band in range(BANDS):
            usual[band, stride] += _MIX_FLOOR * mix + 1e-14
    return usual


@compiled(fastmath=True)
def cut(curves: Floats, edges_ms: NDArray[np.float64], cells: int) -> Floats:
    """Lay curves out as (spans between edges, curves, cells), each cell the mean of its part."""
    spans = len(edges_ms) - 1
    table = np.zeros((spans, len(curves), cells), np.float32)
    for span in range(spans):
        width = (edges_ms[span + 1] - edges_ms[span]) / cells
        taken = max(1, round(width))
        for cell in range(cells):
            first = round(edges_ms[span] + cell * width - (taken - 1) / 2)
            if first < 0 or first + taken > curves.shape[1]:
                continue
            for curve in range(len(curves)):
                total = np.float32(0)
                for at in range(taken):
                    total += curves[curve, np.uint64(first + at)]
                table[span, curve, cell] = total / np.float32(taken)
    return table

"""The meter's one pass: buffer samples, and measure each hop as it fills.

Audio is only ever measured in spans that end at a hop's end or at a gap, so the size of the
blocks cannot change a bit of the outcome.
"""

import math
from typing import Any

import numpy as np

from monitor.dsp.filters import ENERGY, LOW_ENERGY, SPIKE, weigh
from monitor.dsp.hops import HOPS_PER_READING, HOPS_PER_S
from monitor.dsp.jit import kernel, step
from monitor.dsp.lanes import DOUBLES
from monitor.dsp.peaks import TAPS, find_peaks
from monitor.dsp.runs import count_flat_tops, count_overloads
from monitor.dsp.windows import close_reading, close_tap, close_windows

AUDIO, GAP, END = range(3)
LOUDEST = np.float32(1000)  # +60 dBFS. Larger samples read as this, so that no sum overflows.
FAINTEST = np.float32(1e-15)  # smaller samples read as 0, as denormal numbers are slow


@kernel
def advance(
    state: Any, samples: Any, block: Any, frames: int, kind: int, hops: Any, readings: Any
) -> None:
    """Take `frames` of AUDIO from the flat `block`, or of a GAP, or END the run.

    `hops` has a zeroed row for each hop that this completes. `readings` has the reading under way,
    then blank ones.
    """
    meter = state[0]
    first_hop, first_frame = meter.hop, meter.frame
    stop = first_frame + frames
    for row in range(len(hops) + 1):
        hop_end = (meter.hop + 1) * meter.rate // HOPS_PER_S
        count = min(hop_end, stop) - meter.frame
        if kind == AUDIO:
            _take(meter, samples, block, (meter.frame - first_frame) * meter.width, count)
        meter.frame += count
        if row < len(hops) or kind == GAP:
            _measure(meter, samples)
        if kind == GAP:
            meter.joined = meter.filled + (TAPS - 1) * meter.width
        if row == len(hops):
            break
        reading = meter.hop // HOPS_PER_READING - first_hop // HOPS_PER_READING
        for tap in range(hops.shape[1]):
            close_tap(meter, tap, hops[row, tap], readings[reading, tap])
        _start_hop(meter)
        if meter.hop % HOPS_PER_READING == 0 and kind != END:
            for tap in range(hops.shape[1]):
                close_reading(readings[reading, tap])
                close_windows(meter, tap, readings[reading, tap])
    if kind == END:  # no window ends with a reading that is cut short
        for tap in range(hops.shape[1]):
            close_reading(readings[0, tap])


@step
def _take(meter: Any, samples: Any, block: Any, offset: int, frames: int) -> None:
    """Append frames to the buffer, with 0 in place of NaN and infinity."""
    count = frames * meter.width
    source, target = block[offset : offset + count], samples[meter.filled : meter.filled + count]
    meter.filled += count
    wild = False
    for index in range(len(source)):
        size = abs(source[index])
        wild |= not size <= LOUDEST
        target[index] = source[index] if size >= FAINTEST else np.float32(0)
    if not wild:
        return
    for index in range(len(source)):
        if not math.isfinite(source[index]):
            target[index] = 0
            meter.channels[index % meter.width].invalid += 1
        elif abs(source[index]) > LOUDEST:
            target[index] = math.copysign(LOUDEST, source[index])


@step
def _measure(meter: Any, samples: Any) -> None:
    """Add the buffered frames to each channel's hop."""
    start, stop, width = meter.measured, meter.filled, meter.width
    if start == stop:
        return
    find_peaks(meter, samples, start, stop)
    for column in range(0, width, DOUBLES):
        weigh(meter, samples, start, stop, column)
    for column in range(width):
        channel = meter.channels[column]
        channel.energy += meter.sums[ENERGY, column]
        channel.low_energy += meter.sums[LOW_ENERGY, column]
        channel.spike = max(channel.spike, meter.sums[SPIKE, column])
        if channel.peak >= meter.ceiling:
            count_overloads(meter, samples, start + column, stop, channel)
        else:
            channel.run = 0
        if channel.corner and not channel.overloads:  # the corners of an overload are no news
            count_flat_tops(meter, samples, start + column, stop, channel)
        channel.corner = False
    meter.heard += (stop - start) // width
    meter.measured = stop
    if len(samples) - stop < meter.history:  # which is longer than a hop and a vector
        _rewind(meter, samples)


@step
def _rewind(meter: Any, samples: Any) -> None:
    """Move the history to the front of the buffer."""
    shift = meter.filled - meter.history
    history = samples[shift : meter.filled]
    for index in range(len(history)):
        samples[index] = history[index]
    meter.measured = meter.filled = meter.history
    meter.joined = max(meter.joined - shift, 0)


@step
def _start_hop(meter: Any) -> None:
    meter.hop += 1
    meter.heard = 0
    for column in range(meter.width):
        channel = meter.channels[column]
        channel.energy = channel.low_energy = channel.spike = 0.0
        channel.peak = channel.true_peak = 0.0
        channel.clipped = channel.invalid = channel.overloads = channel.flat_tops = 0

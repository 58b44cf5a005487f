"""The meter's one pass: buffer samples, and measure each hop as it fills.

Audio is only ever measured in spans that end at a hop's end or at a gap, so the size of the
blocks cannot change a bit of the outcome.
"""

import math
from typing import Any

import numpy as np

from monitor.meter.filters import COEFFICIENTS, DELAYS, ENERGY, LOW_ENERGY, SPIKE
from monitor.meter.gating import ABSOLUTE_GATE_LUFS
from monitor.meter.hops import HOPS_PER_READING, HOPS_PER_S, MOMENTARY_HOPS, SHORT_TERM_HOPS
from monitor.meter.jit import kernel, step
from monitor.meter.lanes import COLUMNS, WIDE
from monitor.meter.mono import LOUDEST
from monitor.meter.peaks import (
    CHUNK,
    NOTES,
    TAPS,
    count_flat_tops,
    count_overloads,
    find_corners,
    find_true_peaks,
    survey,
)
from monitor.model.config import MAX_RATE
from monitor.model.levels import from_lufs
from monitor.model.taps import Tap

# All that the meter's kernel remembers, as one record, so that a call has few arguments.

MAX_COLUMNS = 2 * len(Tap)
HISTORY_HOPS = 2  # the longest flat top that can be recognised
BINS_PER_LU = 10
BINS = 100 * BINS_PER_LU  # upwards from the absolute gate

CHANNEL = np.dtype(
    [
        # The hop so far.
        ("energy", "f8"),
        ("low_energy", "f8"),
        ("spike", "f8"),
        ("peak", "f8"),
        ("true_peak", "f8"),
        ("clipped", "i8"),
        ("invalid", "i8"),
        ("overloads", "i8"),
        ("runs", "i8"),  # at the ceiling
        ("flat_tops", "i8"),
        ("corner", "?"),  # worth a search for flat tops
        # The run at the ceiling that is under way.
        ("run", "i8"),
        ("run_counted", "i8"),
        ("run_step", "f8"),
        ("run_over", "?"),
        # The highest sample of the history and the hop, or higher; and of the hops that make it up.
        ("recent_peak", "f8"),
        ("peaks", "f8", (HISTORY_HOPS,)),
        ("rails", "f8", (2,)),  # the levels of the last negative and positive flat tops
    ],
    align=True,
)

# What `Meter.levels` shows, linear and NaN where unknown.
LIVE = np.dtype(
    [
        ("peak", "f8"),
        ("true_peak", "f8"),
        ("momentary", "f8"),
        ("short_term", "f8"),
        ("low_power", "f8"),
        ("clipped", "i8"),
        ("invalid", "i8"),
        ("shown", "?"),  # the peaks have been read, so the next hop starts them afresh
    ],
    align=True,
)

TAP = np.dtype(
    [
        ("channels", "i8"),
        ("columns", "i8", (2,)),
        # Windows over the latest hops, with two more rows each. See `_slide`.
        ("momentary", "f8", (MOMENTARY_HOPS + 2, 3)),
        ("short_term", "f8", (SHORT_TERM_HOPS + 2, 3)),
        # Histograms of momentary and short-term power, for gating in constant memory.
        ("counts", "f8", (2, BINS)),
        ("powers", "f8", (2, BINS)),
    ],
    align=True,
)

METER = np.dtype(
    [
        ("rate", "i8"),
        ("width", "i8"),
        ("ceiling", "f8"),
        ("frame", "i8"),  # frames taken, gaps included
        ("hop", "i8"),  # the hop under way
        ("heard", "i8"),  # its frames that have been measured
        # Positions in the buffer of interleaved samples.
        ("history", "i8"),  # how many stay behind those not yet measured
        ("measured", "i8"),
        ("filled", "i8"),
        ("joined", "i8"),  # from here on, interpolation does not reach back into a gap
        ("filters", "f4", (1, COEFFICIENTS * COLUMNS)),
        ("delays", "f4", (-(-MAX_COLUMNS // COLUMNS), DELAYS * COLUMNS)),
        # Room for the work on one hop.
        ("sums", "f4", (3, WIDE)),
        ("known", "f4", (WIDE,)),  # by column: a true peak under this would change nothing
        ("chunks", "f4", (MAX_RATE // HOPS_PER_S // CHUNK + 2, NOTES, WIDE)),
        ("found", "f4", (CHUNK * MAX_COLUMNS,)),
        ("channels", CHANNEL, (MAX_COLUMNS,)),
        ("live", LIVE, (len(Tap),)),
        ("taps", TAP, (len(Tap),)),
    ],
    align=True,
)


# From a finished hop of a tap's channels to its loudness windows, live levels and reading.

Sums = tuple[float, float, float]
"""Frames heard, energy and low-band energy."""

SCATTERED_RUN = 1.7  # samples at the ceiling, on average: white noise has under 1.5, and music 3
MIN_HEARD = 0.9  # of a window, for its loudness to be known
_GATE = from_lufs(ABSOLUTE_GATE_LUFS)


@step
def close_tap(meter: Any, index: int, hop: Any, reading: Any) -> None:
    """Fill in `hop`, and add it to `reading`, whose powers are sums until it is closed."""
    tap, live = meter.taps[index], meter.live[index]
    left, right = meter.channels[tap.columns[0]], meter.channels[tap.columns[1]]
    # A mono tap names its column twice.
    share = tap.channels / 2
    invalid = int((left.invalid + right.invalid) * share)
    reading.invalid += invalid
    live.invalid += invalid
    frames = meter.heard
    if 2 * max(left.invalid, right.invalid) > frames:
        hop.garbled, frames = frames, 0

    if frames == 0:
        lately, _, _ = _slide(tap.momentary, meter.hop, (0.0, 0.0, 0.0))
        _slide(tap.short_term, meter.hop, (0.0, 0.0, 0.0))
        live.momentary = live.short_term = live.low_power = math.nan
        if live.shown or lately == 0:
            live.peak = live.true_peak = math.nan
        return

    energy = (left.energy + right.energy) * share
    low_energy = (left.low_energy + right.low_energy) / 2
    clipped = int((left.clipped + right.clipped) * share)
    peak = max(left.peak, right.peak)
    true_peak = max(peak, max(left.true_peak, right.true_peak))

    hop.frames, hop.peak, hop.power = frames, peak, energy / frames
    hop.left, hop.right = left.energy / frames, right.energy / frames
    hop.low_power = low_energy / frames
    hop.spike = (left.spike + right.spike) * share
    hop.overloads = max(left.overloads, right.overloads)
    hop.scattered = 0 < left.clipped + right.clipped < SCATTERED_RUN * (left.runs + right.runs)
    hop.flat_tops = max(left.flat_tops, right.flat_tops)

    sums = float(frames), energy, low_energy
    live.momentary, live.low_power = _powers(meter, tap.momentary, sums)
    live.short_term, _ = _powers(meter, tap.short_term, sums)
    if live.shown:
        live.peak, live.true_peak, live.shown = 0.0, 0.0, False
    live.peak, live.true_peak = _highest(live.peak, peak), _highest(live.true_peak, true_peak)
    live.clipped += clipped

    reading.frames += frames
    reading.clipped += clipped
    reading.power += energy
    reading.low_power += low_energy
    reading.peak = _highest(float(reading.peak), peak)
    reading.true_peak = _highest(float(reading.true_peak), true_peak)
    reading.max_momentary = _highest(float(reading.max_momentary), live.momentary)
    reading.max_short_term = _highest(float(reading.max_short_term), live.short_term)


@step
def close_reading(reading: Any) -> None:
    reading.power /= reading.frames  # 0 / 0 is NaN: unknown
    reading.low_power /= reading.frames


@step
def close_windows(meter: Any, index: int, reading: Any) -> None:
    """Keep the windows that end with this reading, and count them for gating."""
    tap, live = meter.taps[index], meter.live[index]
    reading.momentary, reading.short_term = live.momentary, live.short_term
    for window, power in enumerate((live.momentary, live.short_term)):
        if power > _GATE:
            slot = min(int(10 * BINS_PER_LU * math.log10(power / _GATE)), BINS - 1)
            tap.counts[window, slot] += 1
            tap.powers[window, slot] += power


@step
def _powers(meter: Any, window: Any, sums: Sums) -> tuple[float, float]:
    """NaN if the window starts before the run, or too much of it is missing."""
    (frames, energy, low_energy), hops = _slide(window, meter.hop, sums), len(window) - 2
    known = meter.hop + 1 >= hops and frames >= MIN_HEARD * hops * meter.rate / HOPS_PER_S
    return (energy / frames, low_energy / frames) if known else (math.nan, math.nan)


@step
def _slide(window: Any, hop: int, sums: Sums) -> Sums:
    """Add a hop, and return the window's sums.

    Nothing is subtracted, as that would keep a trace of every loud moment. Once a lap, each row
    becomes the sum of the rows from it on. The two extra rows hold 0, and this lap's sum so far.
    """
    hops = len(window) - 2
    slot, lap = hop % hops, window[hops + 1]
    for part, value in enumerate(sums):
        if slot == 0:
            lap[part] = 0
            for row in range(hops - 1, 0, -1):
                window[row, part] += window[row + 1, part]
        window[slot, part] = value
        lap[part] += value
    older = window[slot + 1]
    return lap[0] + older[0], lap[1] + older[1], lap[2] + older[2]


@step
def _highest(held: float, value: float) -> float:
    """The larger of those that are known."""
    return value if value > held or math.isnan(held) else held


# The pass over a block.

AUDIO, GAP, END = range(3)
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
        reading = meter.hop // HOPS_PER_READING - first_hop // HOPS_PER_READING
        if row < len(hops) or kind == GAP:
            _measure(meter, samples, readings[reading], row < len(hops))
        if kind == GAP:
            meter.joined = meter.filled + (TAPS - 1) * meter.width
        if row == len(hops):
            break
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
    """Append frames to the buffer. NaN and infinity become 0, and the rest is held to LOUDEST."""
    count = frames * meter.width
    source, target = block[offset : offset + count], samples[meter.filled : meter.filled + count]
    meter.filled += count
    out_of_range = False
    for index in range(len(source)):
        size = abs(source[index])
        out_of_range |= not size <= LOUDEST
        target[index] = source[index] if size >= FAINTEST else np.float32(0)
    if not out_of_range:
        return
    for index in range(len(source)):
        if not math.isfinite(source[index]):
            target[index] = 0
            meter.channels[index % meter.width].invalid += 1
        elif abs(source[index]) > LOUDEST:
            target[index] = math.copysign(LOUDEST, source[index])


@step
def _measure(meter: Any, samples: Any, reading: Any, closing: bool) -> None:
    """Add the buffered frames to each channel's hop, which may be `closing` with them."""
    start, stop, width = meter.measured, meter.filled, meter.width
    if start == stop:
        return
    for column in range(0, width, COLUMNS):
        survey(meter, samples, start, stop, column)
    _recall_peaks(meter, reading, closing)
    find_true_peaks(meter, samples, start, stop)
    find_corners(meter, samples, start, stop)
    for column in range(width):
        channel = meter.channels[column]
        channel.energy += meter.sums[ENERGY, column]
        channel.low_energy += meter.sums[LOW_ENERGY, column]
        channel.spike = max(channel.spike, meter.sums[SPIKE, column])
        if channel.peak >= meter.ceiling:
            count_overloads(meter, samples, start, stop, column)
        else:
            channel.run = 0
        # Spans that gaps cut short may not make up the history.
        whole = stop - start >= meter.history // HISTORY_HOPS - width
        channel.recent_peak = _recent_peak(channel.peaks, channel.peak if whole else math.inf)
        if channel.corner and not channel.overloads:  # the corners of an overload are no news
            count_flat_tops(meter, samples, start, stop, column)
        channel.corner = False
    meter.heard += (stop - start) // width
    meter.measured = stop
    if len(samples) - stop < meter.history:  # which is longer than a hop and a chunk
        _rewind(meter, samples)


@step
def _recent_peak(peaks: Any, latest: float) -> float:
    highest = latest
    for index in range(HISTORY_HOPS):
        highest = max(highest, peaks[index])
        peaks[index], latest = latest, peaks[index]
    return highest


@step
def _recall_peaks(meter: Any, reading: Any, closing: bool) -> None:
    """Set `meter.known`: the level under which a true peak need not be looked for.

    It matters only if it would raise the peak of its reading, or the live one since that was shown.
    """
    for column in range(WIDE):
        meter.known[column] = math.inf
    for index in range(len(reading)):
        columns, live = meter.taps[index].columns, meter.live[index]
        known = max(meter.channels[columns[0]].peak, meter.channels[columns[1]].peak)
        held = float(reading[index].true_peak)
        if closing and not live.shown and held > known and live.true_peak > known:
            known = min(held, live.true_peak)
        for column in columns:
            meter.known[column] = min(meter.known[column], known)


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
        channel.clipped = channel.invalid = channel.runs = 0
        channel.overloads = channel.flat_tops = 0

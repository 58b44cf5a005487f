"""From a finished hop of a tap's channels to its loudness windows, live levels and reading."""

import math
from typing import Any

from monitor.dsp.gating import ABSOLUTE_GATE_LUFS
from monitor.dsp.hops import HOPS_PER_S, MOMENTARY_HOPS, SHORT_TERM_HOPS
from monitor.dsp.jit import step
from monitor.dsp.lanes import DOUBLES, load_doubles, store
from monitor.dsp.levels import from_lufs
from monitor.dsp.state import BINS, BINS_PER_LU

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
        _remember(tap, meter.hop, 0.0, 0.0, 0.0)
        live.momentary = live.short_term = live.low_power = math.nan
        stop = _ring_end(meter)
        if live.shown or _total(meter, tap.frames, stop - MOMENTARY_HOPS, stop) == 0:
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
    hop.flat_tops = max(left.flat_tops, right.flat_tops)

    _remember(tap, meter.hop, float(frames), energy, low_energy)
    _measure_windows(meter, tap, live)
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
def _remember(tap: Any, hop: int, frames: float, energy: float, low_energy: float) -> None:
    for slot in range(hop % SHORT_TERM_HOPS, 2 * SHORT_TERM_HOPS, SHORT_TERM_HOPS):
        tap.frames[slot], tap.energy[slot], tap.low_energy[slot] = frames, energy, low_energy


@step
def _ring_end(meter: Any) -> Any:
    return meter.hop % SHORT_TERM_HOPS + SHORT_TERM_HOPS + 1


@step
def _measure_windows(meter: Any, tap: Any, live: Any) -> None:
    """Summed afresh each hop: a running sum would keep a trace of every loud moment."""
    stop = _ring_end(meter)
    short, long = stop - MOMENTARY_HOPS, stop - SHORT_TERM_HOPS
    frames = _heard(meter, tap, short, stop)
    live.momentary = _total(meter, tap.energy, short, stop) / frames
    live.low_power = _total(meter, tap.low_energy, short, stop) / frames
    live.short_term = _total(meter, tap.energy, long, stop) / _heard(meter, tap, long, stop)


@step
def _heard(meter: Any, tap: Any, start: int, stop: int) -> float:
    """The frames in a window; NaN if it starts before the run, or too much of it is missing."""
    frames, hops = _total(meter, tap.frames, start, stop), stop - start
    known = meter.hop + 1 >= hops and frames >= MIN_HEARD * hops * meter.rate / HOPS_PER_S
    return frames if known else math.nan


@step
def _total(meter: Any, ring: Any, start: int, stop: int) -> float:
    lanes = load_doubles(ring, start)
    rest = stop - (stop - start) % DOUBLES
    for index in range(start + DOUBLES, rest, DOUBLES):
        lanes = lanes + load_doubles(ring, index)
    scratch = meter.sums[0]
    store(scratch, 0, lanes)
    total = 0.0
    for index in range(DOUBLES):
        total += scratch[index]
    for index in range(rest, stop):
        total += ring[index]
    return total


@step
def _highest(held: float, value: float) -> float:
    """The larger of those that are known."""
    return value if value > held or math.isnan(held) else held

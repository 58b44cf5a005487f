"""Sample peak, true peak and the runs of samples that show clipping."""

from typing import Any

import numpy as np

from monitor.meter.filters import end_weighing, start_weighing, weigh, weigh_span
from monitor.meter.jit import step
from monitor.meter.lanes import (
    AVX_512,
    COLUMNS,
    WIDE,
    any_positive,
    larger,
    load_columns,
    load_wide,
    smaller,
    store,
)

# Runs of samples that show clipping: at the ceiling, or flat below it.
# What tells a clipped peak from a legal one is its corner. A rounded peak that stays within a thin
# band for n samples enters it with a step of a few bands over n at most, while the step into a
# clipped one, times n, is about four times the depth that was cut off.

MIN_RUN = 3
SHARP = 0.03  # step times run length, as a share of the level
OVER = 1.002  # times the ceiling; by default, just past full scale
STEEP = 0.1  # after such a step two samples are a run: clipped treble has no longer ones
DENSE_OVERS = 8  # in one hop, these many are no strays even if they form no run

FLAT_TOLERANCE = 2.0**-12  # of the level: samples that differ by less are equal
DITHER = 2.5 / 32768  # so are those that differ by less than this, after dither to 16 bits
MAX_DITHER = 2.0**-8  # of the level
MIN_DITHERED_RUN = 5  # shorter ones come by chance in quiet music
CORNER_STEP = 2.0**-10  # of the level
MIN_FLAT_STEP = 6 / 32768  # rounding to 16 bits makes smaller corners
MIN_FLAT_LEVEL = 0.003
LOOK_AHEAD = 4  # frames of slope that must follow a flat top

CHUNK = WIDE  # frames, so that a chunk is whole vectors, and longer than TAPS
# What `survey` notes of each chunk: its peak, the most that a point between its samples can be,
# and a value that is positive if it may hold a flat top.
PEAK, REACH, FLAT = range(NOTES := 3)


@step
def count_overloads(meter: Any, samples: Any, start: int, stop: int, column: int) -> None:
    """Count one column's samples at the ceiling, and those of them that are real overload."""
    width, channel = meter.width, meter.channels[column]
    overs = overloads = 0
    for chunk, first in enumerate(range(start + column, stop, CHUNK * width), 1):
        if meter.chunks[chunk, PEAK, column] < meter.ceiling:
            channel.run = 0
            continue
        for index in range(first, min(first + CHUNK * width, stop), width):
            if abs(samples[index]) < meter.ceiling:
                channel.run = 0
            else:
                overs += abs(samples[index]) > meter.ceiling * OVER
                overloads += _extend_run(meter, samples, index, channel)
    channel.overloads += max(overloads, overs if overs >= DENSE_OVERS else 0)


@step
def _extend_run(meter: Any, samples: Any, index: int, channel: Any) -> int:
    """Take a sample at the ceiling, and return how many more now count as overload."""
    width, ceiling = meter.width, meter.ceiling
    sample, before = samples[index], samples[index - width]
    over = abs(sample) > ceiling * OVER
    if channel.run == 0 or sample * before < 0:
        channel.run, channel.run_counted, channel.run_over = 0, 0, False
        channel.runs += 1
        # The sample before may lie just under the ceiling by chance, but not the last two.
        longer_step = abs(sample - samples[index - 2 * width]) / 3
        channel.run_step = max(abs(sample - before), longer_step) / ceiling
    elif abs(sample - before) > DITHER and not (over or channel.run_over):
        # A clamp gives equal samples. A limiter's peak wanders about just under its ceiling.
        channel.run = channel.run_counted = 0
    channel.clipped += 1
    channel.run += 1
    channel.run_over |= over
    sharp = channel.run_over or channel.run_step * channel.run > SHARP
    steep = channel.run == 2 and channel.run_step > STEEP
    if not (steep or (sharp and channel.run >= MIN_RUN)):
        return 0
    more: int = channel.run - channel.run_counted
    channel.run_counted = channel.run
    return more


@step
def count_flat_tops(meter: Any, samples: Any, start: int, stop: int, column: int) -> None:
    """Count one column's flat tops that repeat the level of the one before on their rail."""
    width, channel = meter.width, meter.channels[column]
    earliest, end = start - LOOK_AHEAD * width + column, stop - LOOK_AHEAD * width
    for chunk, first in enumerate(range(start - CHUNK * width + column, end, CHUNK * width)):
        if meter.chunks[chunk, FLAT, column] <= 0:
            continue
        for index in range(max(first, earliest), min(first + CHUNK * width, end), width):
            level = abs(samples[index])
            if abs(samples[index - width] - samples[index]) >= _tolerance(level):
                continue
            if MIN_FLAT_LEVEL < level < meter.ceiling and _ends_flat_top(meter, samples, index):
                rail = int(samples[index] > 0)
                if abs(level - channel.rails[rail]) < _tolerance(level):
                    channel.flat_tops += 1
                channel.rails[rail] = level


@step
def _tolerance(level: float) -> float:
    return max(level * FLAT_TOLERANCE, min(DITHER, level * MAX_DITHER))


@step
def _ends_flat_top(meter: Any, samples: Any, last: int) -> bool:
    width, top = meter.width, samples[last]
    level, sign = abs(top), 1.0 if top > 0 else -1.0
    tolerance, least_step = _tolerance(level), max(level * CORNER_STEP, MIN_FLAT_STEP)
    step_out = level - sign * samples[last + width]
    if step_out <= least_step:
        return False

    horizon = last - meter.history + 2 * (LOOK_AHEAD + 1) * width
    first, ripple = last, 0.0
    while first > horizon and abs(samples[first - width] - top) < tolerance:
        first -= width
        ripple = max(ripple, abs(samples[first] - top))
    run = (last - first) // width + 1
    corner = min(step_out, level - sign * samples[first - width])
    if run < MIN_RUN or corner <= least_step or corner * run < SHARP * level:
        return False
    if ripple >= level * FLAT_TOLERANCE and run < MIN_DITHERED_RUN:
        return False

    # Square waves and bit-crushed sounds jump from one flat to the next, with no slope between.
    for frame in range(1, LOOK_AHEAD):
        after, before = last + frame * width, first - frame * width
        if abs(samples[after + width] - samples[after]) < tolerance:
            return False
        if abs(samples[before - width] - samples[before]) < tolerance:
            return False
    # Nothing passes the rail at which a signal was clipped.
    if meter.channels[last % width].recent_peak <= level + 2 * tolerance:
        return True
    for index in range(first, horizon, -width):
        if sign * samples[index] > level + 2 * tolerance:
            return False
    return True


TAPS = 12  # samples behind each interpolated point
SHORT_RUN = TAPS - 1 - LOOK_AHEAD  # as far back as the interpolator loads anyway


def _interpolator(offset: float) -> Any:
    """Hann-windowed sinc weights for the point `offset` past the middle of TAPS samples."""
    distance = np.arange(TAPS) - (TAPS - 1) / 2 - offset
    return np.sinc(distance) * np.cos(np.pi * distance / TAPS) ** 2


# Four times oversampling needs three points between two samples. The middle one's weights are
# symmetric and the outer two mirror each other, so sums and differences of pairs halve the work.
_MIDDLE = _interpolator(0).astype(np.float32)
_EVEN = ((_interpolator(0.25) + _interpolator(-0.25)) / 2).astype(np.float32)
_ODD = ((_interpolator(0.25) - _interpolator(-0.25)) / 2).astype(np.float32)
_ONES_THEN_ZEROS = np.repeat(np.array([1, 0], np.float32), WIDE)


def _bound(offset: float) -> tuple[float, float]:
    """A point is the straight line between two samples, plus a weighted sum of bends (second
    differences), plus a little of two more samples. Returns the most that it can be, for each
    unit of the highest sample and of the largest bend."""
    off_line = _interpolator(offset)
    off_line[TAPS // 2 - 1 : TAPS // 2 + 1] -= 0.5 - offset, 0.5 + offset
    of_bends, of_samples = np.polydiv(off_line, [1, -2, 1])
    return 1 + np.abs(of_samples).sum(), np.abs(of_bends).sum()


_ROUNDING = np.float32(1.001)
_PER_PEAK, _PER_BEND = np.max([*map(_bound, (-0.25, 0, 0.25))], 0).astype(np.float32) * _ROUNDING


@step
def survey(meter: Any, samples: Any, start: int, stop: int, column: int) -> None:
    """Filter COLUMNS columns, raise their sample peaks, and note each chunk's PEAK, REACH and FLAT.

    Interpolation is the meter's dearest work, and most chunks cannot hold the highest point.
    With 32 registers, one loop for the filters and the notes is a tenth quicker than two. With 16
    it is as much slower.
    """
    width, weighing = meter.width, start_weighing(meter, column)
    if not AVX_512:
        weigh_span(meter, samples, start, stop, column)
    nothing = load_columns(_ONES_THEN_ZEROS, WIDE)
    highest = peak = bend = nothing
    # Chunk 0 comes before `start`, as the first points and corners rest on it.
    for chunk, first in enumerate(range(start - CHUNK * width, stop, CHUNK * width)):
        last = load_columns(samples, first + column - width)
        rise = last - load_columns(samples, first + column - 2 * width)
        peak_before, bend_before = peak, bend
        peak, bend, ripple = nothing, nothing, nothing + np.inf
        for index in range(first + column, min(first + CHUNK * width, stop) + column, width):
            sample, last_rise = load_columns(samples, index), rise
            rise, last = sample - last, sample
            peak, bend = larger(peak, abs(sample)), larger(bend, abs(rise - last_rise))
            ripple = smaller(ripple, larger(abs(rise), abs(rise + last_rise)))
            if AVX_512 and chunk:
                weighing = weigh(meter, index, rise, weighing)
        notes = meter.chunks[chunk]
        reach = larger(peak, peak_before) * _PER_PEAK + larger(bend, bend_before) * _PER_BEND
        tolerance = larger(peak * FLAT_TOLERANCE, DITHER) * _ROUNDING
        store(notes[PEAK], column, peak)
        store(notes[REACH], column, reach)
        store(notes[FLAT], column, smaller(tolerance - ripple, peak - MIN_FLAT_LEVEL))
        if chunk:
            highest = larger(highest, peak)
    if AVX_512:
        end_weighing(meter, column, weighing)
    store(meter.found, 0, highest)
    for lane in range(min(COLUMNS, width - column)):
        channel = meter.channels[column + lane]
        channel.peak = max(channel.peak, float(meter.found[lane]))


@step
def find_true_peaks(meter: Any, samples: Any, start: int, stop: int) -> None:
    """Raise each channel's true peak, wherever that could pass `meter.known`."""
    width, found, any_found = meter.width, meter.found, False
    known = load_wide(meter.known, 0)
    for chunk, first in enumerate(range(start, stop, CHUNK * width), 1):
        if not any_positive(load_wide(meter.chunks[chunk, REACH], 0) - known):
            continue
        # Interpolating across a gap would invent peaks.
        for index in range(first, first + CHUNK * width, COLUMNS):  # longer ones spill
            count = min(max(stop - index, 0), COLUMNS) if index >= meter.joined else 0
            inside = load_columns(_ONES_THEN_ZEROS, WIDE - count)
            highest = _between(samples, index, width) * inside
            if any_found:
                # `abs` only keeps the compiler from making this a masked store.
                highest = abs(larger(highest, load_columns(found, index - first)))
            store(found, index - first, highest)
        any_found = True
    if any_found:
        for column in range(width):
            channel = meter.channels[column]
            channel.true_peak = max(channel.true_peak, _most(meter, column))


@step
def find_corners(meter: Any, samples: Any, start: int, stop: int) -> None:
    """Mark the channels in which a flat top may have ended."""
    width = meter.width
    earliest, end = start - LOOK_AHEAD * width, stop - LOOK_AHEAD * width
    for chunk, first in enumerate(range(start - CHUNK * width, end, CHUNK * width)):
        if not any_positive(load_wide(meter.chunks[chunk, FLAT], 0) * _ones(width)):
            continue
        for index in range(max(first, earliest), min(first + CHUNK * width, end), WIDE):
            corners = corner_at(samples, index, width)
            if any_positive(corners):
                store(meter.found, 0, corners)
                for lane in range(WIDE):
                    if meter.found[lane] > 0:
                        meter.channels[(index - first + lane) % width].corner = True


@step
def _most(meter: Any, column: int) -> float:
    most = np.float32(0)
    for frame in range(CHUNK):
        most = max(most, meter.found[np.uint64(frame * meter.width + column)])
    return float(most)


@step
def _ones(count: int) -> Any:
    """In the first lanes, and then zeros."""
    return load_wide(_ONES_THEN_ZEROS, WIDE - min(max(count, 0), WIDE))


@step
def _between(samples: Any, newest: int, width: int) -> Any:
    """The highest of the three points in the middle of the TAPS frames that end at `newest`."""
    oldest = newest - (TAPS - 1) * width
    early, late = load_columns(samples, oldest), load_columns(samples, newest)
    middle, even = (early + late) * _MIDDLE[0], (early + late) * _EVEN[0]
    odd = (early - late) * _ODD[0]
    for tap in range(1, TAPS // 2):
        early = load_columns(samples, oldest + tap * width)
        late = load_columns(samples, newest - tap * width)
        middle = middle + (early + late) * _MIDDLE[tap]
        even = even + (early + late) * _EVEN[tap]
        odd = odd + (early - late) * _ODD[tap]
    return larger(abs(middle), abs(even) + abs(odd))


@step
def corner_at(samples: Any, index: int, width: int) -> Any:
    """Positive where equal samples end at `index` with a step that may be sharp for their run."""
    last = load_wide(samples, index)
    level = abs(last)
    tolerance = level * FLAT_TOLERANCE
    ripple = larger(
        abs(load_wide(samples, index - width) - last),
        abs(load_wide(samples, index - 2 * width) - last),
    )
    earliest = load_wide(samples, index - (MIN_DITHERED_RUN - 1) * width)
    dithered = smaller(level * MAX_DITHER, DITHER) - larger(ripple, abs(earliest - last))
    flat = larger(tolerance - ripple, dithered)
    drop = abs(load_wide(samples, index + width) - last)
    lasting = tolerance - abs(load_wide(samples, index - SHORT_RUN * width) - last)
    sharp = larger(drop - level * (SHARP / SHORT_RUN), smaller(lasting, drop - level * CORNER_STEP))
    return smaller(smaller(flat, sharp), drop - MIN_FLAT_STEP)

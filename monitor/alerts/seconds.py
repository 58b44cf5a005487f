"""The few features of the master that every programme alert shares, measured once a second."""

import math
from collections import deque
from collections.abc import Sequence
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.meter.hops import HOPS_PER_READING, HOPS_PER_S
from monitor.meter.jit import kernel, step, summing
from monitor.meter.mono import mix_down, read_only
from monitor.model.taps import Block, Layout, Tap

Values = NDArray[np.float32]

BASS, LOUDNESS, TREBLE = BANDS = range(3)
HISTORY_HOPS = 20 * 60 * HOPS_PER_S
FAINT = 1e-10  # a power under any real signal's, for logarithms and ratios
KEPT_HOPS = HOPS_PER_READING
MAX_FLUX_DB = 15.0
WAVE_S = 3
SKETCH_S, SKETCH_HZ = 115, 2000
FEW_BLOCKS = 16  # it is quicker to join more than these first
SIDES_HZ, MEAN_FRAMES = 4000, 6
CLEARLY = 1.1  # a pure tone matches as well at half a wave as it opposes at none
CELLS_PER_HOP = 10
CELLS_PER_S = CELLS_PER_HOP * HOPS_PER_S

# A cut's powers are shares of the sound around it.
HOLE = 10 ** (-35 / 10)
EMPTY = 10 ** (-60 / 10)  # a hole of a few cells must be this deep
EDGE = 10 ** (-22 / 10)  # sound that was already weaker than this has died away, not been cut
STEP, STEP_CELLS = 10 ** (16 / 10), 6
SHARP_HOLE_CELLS, ABRUPT_HOLE_CELLS = 10, 30  # or this long, as an input's hiss may fill it
SHEER = 10 ** (26 / 10)  # or this much under the sound just before, as no bass wave is
SOFT = 0.2  # of the sound just before: what a fade of a few cells has left near its end
MAX_CUTS = 32  # in a second, whose edges are kept
REST_CELLS = 20
SMEAR_CELLS = 24  # lossy coding spreads a cut over so many
KEPT_CELLS = 64

PROBES = 12
CHECKS = 512
MAX_CANDIDATES = 400
LONG_LAGS_S = 0.55, 1.1  # an octave, so that every shorter period has a multiple in it
SHORT_LAGS_S = 0.04, 0.26  # wider, as few multiples of a drifting period are whole frames
NEAR = 10 ** (-14 / 10)  # of the power: what lossy coding leaves between two copies
EXACT = 10 ** (-70 / 10)

CUTS = np.dtype(
    [
        ("around", "f8"),  # the power of the last second of sound
        ("hole_cells", "i8"),
        ("sharp", "?"),  # the hole began from one cell to the next
        ("abrupt", "?"),  # or at least within a codec's frame
        ("soft", "?"),
        ("counted", "?"),
    ],
    align=True,
)


class Period(IntEnum):
    """Whether the waveform repeats."""

    NONE = 0
    SHORT = 1
    """Closely, and faster than any beat."""
    EXACT = 2
    """Sample for sample, within about a second."""


Cut = Sequence[float]
"""Its start, its end, and 1 if the sound was faded out for it."""


class SecondFeatures(NamedTuple):
    power: float
    """K-weighted."""
    tenths_db: list[list[float]]
    """The loudness in each 100 ms, and the bass and treble against it, each from the lowest up."""
    step_db: float
    """The loudness's largest change from one of those to the next."""
    correlation: float
    """Of left and right, chiefly in the bass: 1 for mono, and -1 if they cancel."""
    period: Period
    cuts: int
    """How many times the sound was cut off."""
    rests: int
    """How many times it died away instead, as between short notes."""
    first_cut_s: float
    """From the second's start, so below 0 if it took a moment to be sure."""
    cut_until_s: float
    """The last moment that lay in a cut, or NaN."""
    ended: list[Cut]
    """The cuts that ended in it."""


class Tail:
    """The latest values of a few series, each in one piece. They are seldom moved."""

    def __init__(self, rows: int, kept: int, slack: int) -> None:
        self._buffer = np.zeros((rows, kept + slack), np.float32)
        self._kept, self._end = kept, 0
        self.values = self._buffer[:, :0]

    def extend(self, count: int) -> Values:
        """Room for so many more, to be filled in."""
        if self._end + count > self._buffer.shape[1]:
            self._buffer[:, : self._kept], self._end = self.values, self._kept
        self._end += count
        self.values = self._buffer[:, max(self._end - self._kept, 0) : self._end]
        return self.values[:, -count:]


class Features:
    """Memory is fixed: HISTORY_HOPS of flux, WAVE_S of audio, and SKETCH_S of sketches."""

    def __init__(self, layout: Layout) -> None:
        self.rate = layout.rate
        self._wave = Tail(1, WAVE_S * layout.rate, 6 * layout.rate)
        self._flux = Tail(len(BANDS), HISTORY_HOPS, HISTORY_HOPS // 4)
        self._wave.extend(WAVE_S * layout.rate)
        self.sketches: deque[Values] = deque(maxlen=SKETCH_S)
        """A few samples of each second. Their notes alias, but always to the same place."""
        self._searched = False
        self._columns = layout.columns[Tap.MASTER]
        self._cells = np.zeros(KEPT_CELLS + CELLS_PER_S, np.float32)
        self._sides = np.zeros((2, SIDES_HZ), np.float32)
        self._cuts = np.zeros(1, CUTS)
        self._ended = np.zeros((MAX_CUTS, 3))
        self._tenths = np.zeros((len(BANDS), 10), np.float32)
        self._errors = np.zeros(layout.rate, np.float32)
        self._bands = np.zeros((len(BANDS), KEPT_HOPS + HOPS_PER_S), np.float32)

    @property
    def wave(self) -> Values:
        """The latest audio, in one channel."""
        return self._wave.values.reshape(-1)

    @property
    def flux(self) -> Values:
        """By how many dB each band has just risen or fallen, shaped (bands, hops up to now)."""
        return self._flux.values

    def measure(self, blocks: list[Block], hops: Values, longest_cut_s: float) -> SecondFeatures:
        """`hops` has the meter's bass and loudness for the second that `blocks` make up."""
        new, first = self._wave.extend(self.rate)[0], 0
        for block in blocks if len(blocks) <= FEW_BLOCKS else [np.concatenate(blocks)]:
            audio = read_only(block)
            _mix_down(audio, self._columns[0], self._columns[-1], first, new, self._sides)
            first += len(audio)
        self.sketches.append(new[:: self.rate // SKETCH_HZ].copy())
        bands, wave = self._bands, self.wave
        bands[:TREBLE, KEPT_HOPS:] = hops
        _add_cells(wave, self.rate, self._cells, bands[TREBLE, KEPT_HOPS:])
        count, rests, first_s, until_s, ended = _find_cuts(
            self._cuts, self._cells, int(longest_cut_s * CELLS_PER_S), self._ended
        )
        power, step_db = _add_levels(bands, self._flux.extend(HOPS_PER_S), self._tenths)
        return SecondFeatures(
            power,
            self._tenths.tolist(),
            step_db,
            _correlation(self._sides),
            self._period(wave),
            count,
            rests,
            first_s,
            until_s,
            self._ended[:ended].tolist(),
        )

    def skip(self) -> None:
        """A second with a gap in it has no flux, and is no cut."""
        self._flux.extend(HOPS_PER_S)[:] = 0
        self._cuts[0] = 0

    def sides_are_delayed(self) -> bool:
        """Whether the last second's sides match at some lag better than they oppose at any.

        A delay opposes the notes whose half wave it fits, and a reversed cable opposes them all.
        So the spectrum is partly flattened, lest one bass note decide.
        """
        sides = np.nan_to_num(self._sides).clip(-1e3, 1e3) * np.hanning(SIDES_HZ)
        left, right = np.fft.rfft(sides, 2 * SIDES_HZ)
        shared = (left * right.conj())[: SIDES_HZ // 2]
        matches = np.fft.irfft(shared / (abs(shared) + FAINT) ** 0.75, 2 * SIDES_HZ)
        return bool(matches.max() > -CLEARLY * matches.min())

    def _period(self, wave: Values) -> Period:
        """Until one is found, every other second is enough."""
        if self._searched:
            self._searched = False
            return Period.NONE
        error = _repeat_error(wave, self._errors, self.rate, *LONG_LAGS_S)
        if error < EXACT:
            return Period.EXACT
        if error < NEAR and _repeat_error(wave, self._errors, self.rate, *SHORT_LAGS_S) < NEAR:
            return Period.SHORT
        self._searched = True
        return Period.NONE


@kernel
def _add_levels(bands: Any, flux: Any, tenths: Any) -> tuple[float, float]:
    """Fill the second's `flux` and `tenths`, and return its `power` and `step_db`."""
    power = _mean(bands[LOUDNESS], KEPT_HOPS, KEPT_HOPS + HOPS_PER_S)
    loudness, step_db = _tenth_db(bands[LOUDNESS], -1), 0.0
    for tenth in range(10):
        before, loudness = loudness, _tenth_db(bands[LOUDNESS], tenth)
        step_db = max(step_db, abs(loudness - before))
        for band in range(len(bands)):
            level = loudness if band == LOUDNESS else _tenth_db(bands[band], tenth) - loudness
            slot = tenth
            while slot and tenths[band, slot - 1] > level:
                tenths[band, slot] = tenths[band, slot - 1]
                slot -= 1
            tenths[band, slot] = level
    for band in range(len(bands)):
        powers = bands[band]
        for hop in range(HOPS_PER_S):
            rise = _smoothed(powers, KEPT_HOPS + hop) / _smoothed(powers, KEPT_HOPS + hop - 3)
            flux[band, hop] = min(max(_decibels(rise), -MAX_FLUX_DB), MAX_FLUX_DB)
        for hop in range(KEPT_HOPS):
            powers[hop] = powers[HOPS_PER_S + hop]
    return power, step_db


@step
def _tenth_db(powers: Any, tenth: int) -> Any:
    first = KEPT_HOPS + tenth * HOPS_PER_READING
    return _decibels(_mean(powers, first, first + HOPS_PER_READING) + FAINT)


@step
def _smoothed(powers: Any, hop: int) -> Any:
    """Over 50 ms, so that it hardly matters where the hops fall in the music."""
    near = powers[hop - 1] + powers[hop - 3]
    return powers[hop] + 2 * near + 3 * powers[hop - 2] + powers[hop - 4] + 100 * FAINT


@step
def _decibels(power: float) -> Any:
    return np.log(np.float32(power)) * np.float32(10 / math.log(10))


@kernel
def _mix_down(audio: Any, left: int, right: int, first: int, second: Any, sides: Any) -> None:
    """Put `audio` in the second from frame `first`, and a few of its frames in `sides`."""
    # Unequal shares, so that channels that are out of phase do not cancel.
    mix_down(audio, (left, right), (1.0, 0.5), second[first:])
    stride = len(second) // SIDES_HZ + 1
    for index in range(-(-first // stride), -(-(first + len(audio)) // stride)):
        frame = index * stride - first
        sides[0, index], sides[1, index] = audio[frame, left], audio[frame, right]


@summing
def _add_cells(wave: Any, rate: int, cells: Any, treble: Any) -> None:
    """The last second's power in each millisecond, and its treble in each hop."""
    new, zero = wave[-rate:], np.float32(0)
    for hop in range(HOPS_PER_S):
        start, stop = hop * rate // HOPS_PER_S, (hop + 1) * rate // HOPS_PER_S
        now, before, total = new[start:stop], wave[len(wave) - rate + start - 1 :], zero
        for frame in range(len(now)):
            total += (now[frame] - before[frame]) * (now[frame] - before[frame])
        treble[hop] = total / len(now)
    for cell in range(KEPT_CELLS):
        cells[cell] = cells[CELLS_PER_S + cell]
    for cell in range(CELLS_PER_S):
        now, total = new[cell * rate // CELLS_PER_S : (cell + 1) * rate // CELLS_PER_S], zero
        for frame in range(len(now)):
            total += now[frame] * now[frame]
        cells[KEPT_CELLS + cell] = total / len(now)


@summing
def _correlation(sides: Any) -> float:
    """Of short sums, which leave the bass: that is in the middle even in wide stereo."""
    left, right, zero, most = sides[0], sides[1], np.float32(0), np.float32(1e3 * MEAN_FRAMES)
    shared, power = zero, np.float32(FAINT * MEAN_FRAMES**2)
    for group in range((SIDES_HZ - 1) // MEAN_FRAMES):
        one = other = zero
        for frame in range(MEAN_FRAMES):
            one += left[MEAN_FRAMES * group + frame]
            other += right[MEAN_FRAMES * group + frame]
        audio = (abs(one) < most) & (abs(other) < most)
        shared += one * other if audio else zero
        power += one * one + other * other if audio else zero
    return float(2 * shared / power)


@kernel
def _find_cuts(
    state: Any, cells: Any, longest: int, ended: Any
) -> tuple[int, int, float, float, int]:
    """A cut is a hole in the sound that begins too suddenly to be a note's decay."""
    cuts = state[0]
    count, rests, first_s, until_s, row = 0, 0, math.nan, math.nan, 0
    for cell in range(KEPT_CELLS, len(cells)):
        power = cells[cell]
        if power >= HOLE * cuts.around:
            cuts.around += (power - cuts.around) * (1 / CELLS_PER_S)
            rests += cuts.hole_cells >= REST_CELLS and not cuts.counted
            if cuts.hole_cells and cuts.counted and row < len(ended):
                ended[row, 0] = (cell - KEPT_CELLS - cuts.hole_cells) / CELLS_PER_S
                ended[row, 1], ended[row, 2] = (cell - KEPT_CELLS) / CELLS_PER_S, cuts.soft
                row += 1
            cuts.hole_cells = 0
            continue
        if cuts.hole_cells == 0:
            edge = EDGE * cuts.around
            cuts.sharp = min(_mean(cells, cell - 3, cell), _mean(cells, cell - 9, cell)) > edge
            cuts.abrupt = _falls_at_once(cells, cell, edge)
            cuts.soft, cuts.counted = _fades(cells, cell, edge), False
        cuts.hole_cells += 1
        now_s = (cell - KEPT_CELLS + 1) / CELLS_PER_S
        lasts = cuts.abrupt and cuts.hole_cells >= ABRUPT_HOLE_CELLS
        clear = power < EMPTY * cuts.around or cuts.hole_cells >= SHARP_HOLE_CELLS
        if cuts.hole_cells == 2:
            clear |= cells[cell - 3] > SHEER * max(power, cells[cell - 1])
        clear &= cuts.hole_cells > 1  # an 8-bit instrument's wave can rest at zero for one cell
        if not cuts.counted and (lasts or (cuts.sharp and clear)):
            cuts.counted = True
            first_s = first_s if count else now_s - cuts.hole_cells / CELLS_PER_S
            count += 1
        if cuts.counted:
            until_s = now_s
        if cuts.hole_cells > longest:  # silence, or a quiet passage: the new normal
            cuts.around = power
    return count, rests, first_s, until_s, row


@step
def _fades(cells: Any, hole: int, edge: float) -> Any:
    """Judged where the sound ends, as a codec's tail may follow it."""
    last = hole - 1
    while cells[last] < edge and last > hole - SMEAR_CELLS:
        last -= 1
    return cells[last - 1] < SOFT * _mean(cells, last - 12, last - 2)


@step
def _falls_at_once(cells: Any, hole: int, edge: float) -> bool:
    """A codec leaves a faint tail after a cut, but the quickest release of a note has no step."""
    tail = cells[hole]
    for cut in range(hole - 1, hole - SMEAR_CELLS, -1):
        if _mean(cells, cut - STEP_CELLS, cut) > max(edge, STEP * tail):
            return True
        tail = max(tail, cells[cut])
    return False


@step
def _mean(values: Any, start: int, stop: int) -> float:
    total = 0.0
    for index in range(start, stop):
        total += values[index]
    return total / (stop - start)


@summing
def _repeat_error(wave: Any, errors: Any, rate: int, shortest_s: float, longest_s: float) -> float:
    """The least share of the last second's power by which it differs from itself at any lag.

    A few samples are tried at every lag, and the whole second only at the lags that they allow.
    """
    longest = int(longest_s * rate)
    errors = errors[: longest - int(shortest_s * rate)]
    errors[:] = 0
    start, probed, power, offset = len(wave) - rate, 0.0, 0.0, 0.0
    for check in range(CHECKS):  # DC is the same at every lag, so it must not count as power
        offset += wave[start + spread(check, rate)] / CHECKS
    for probe in range(PROBES):
        probed += (wave[start + spread(probe, rate)] - offset) ** 2
    add_probes(wave, PROBES, rate, longest, errors)
    for check in range(CHECKS):
        power += (wave[start + spread(check, rate)] - offset) ** 2

    least, allowed, tries = NEAR * power, np.float32(3 * NEAR * probed), 0
    for index in range(len(errors)):
        if errors[index] < allowed:
            error = 0.0
            for check in range(CHECKS):
                at = start + spread(check, rate)
                error += (wave[at] - wave[at - longest + index]) ** 2
                if error >= least:
                    break
            least = min(least, error)
            tries += 1
            if tries >= MAX_CANDIDATES:  # a smooth sound fits many lags: go on with the best only
                allowed = min(allowed, errors[index])
    return least / power if least < NEAR * power else 1.0


@summing
def add_probes(series: Any, probes: int, span: int, longest: int, errors: Any) -> None:
    """How far a few values of the last `span` differ from those at each lag, from the longest."""
    start = len(series) - span
    for probe in range(0, probes, 2):  # in pairs, which halves the passes over `errors`
        one, other = start + spread(probe, span), start + spread(probe + 1, span)
        first, before_first = series[one], series[one - longest :]
        second, before_second = series[other], series[other - longest :]
        for index in range(len(errors)):
            a, b = first - before_first[index], second - before_second[index]
            errors[index] += a * a + b * b


@step
def spread(index: int, count: int) -> int:
    """Positions that are spread evenly however many are taken, and follow no period."""
    return ((index * 40_503) & 0xFFFF) * count >> 16

"""The last few minutes of one deck, reduced in one pass to what the estimates need.

That is mono audio at 4 kHz, for pitch, and the power of six bands each millisecond, for rhythm.
Neither depends on the sound card's rate. Both are kept as the upper halves of their floats, which
is exact to 0.4% at any level.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.meter.jit import kernel, step, summing
from monitor.meter.lanes import (
    ROW,
    WIDE,
    add_rows,
    load_columns,
    load_wide,
    over,
    store,
    total,
)
from monitor.meter.mono import LOUDEST, mix_down, read_only
from monitor.model.taps import READINGS_PER_S, Block

Floats = NDArray[np.float32]
Halves = NDArray[np.uint16]

HISTORY_S = 220  # the longest window, and the wait before a transition is measured
AUDIO_RATE = 8000
PITCH_RATE = AUDIO_RATE // 2
POWER_RATE = 1000
CROSSOVERS_HZ = (140.0, 400.0, 1000.0, 2200.0)
BANDS = len(CROSSOVERS_HZ) + 2  # the last is the treble that 8 kHz audio cannot hold

_SAMPLES = AUDIO_RATE // READINGS_PER_S
_HOPS = POWER_RATE // READINGS_PER_S
_HOP = _SAMPLES // _HOPS  # samples, which fill a vector of COLUMNS
_HALF_BAND = 6  # earlier samples that the filter from 8 to 4 kHz needs
_STATES = 2 * len(CROSSOVERS_HZ)
_PHASES = 32
_TAPS_AT_48K = 32
_CUTOFF_HZ = 3400
_TREBLE_PEAK_HZ = 12_000
_TINY = 1e-12
_SPECTRA_SAMPLES = 1 << 15  # are transformed at a time, so that they stay in the cache
_STEREO_STRIDE = 17  # frames; a few hundred a reading show the polarity
_STEREO_MEMORY = 0.9  # per reading
_OPPOSED = 10  # times more power in the channels' difference than in their sum


def _crossovers_over_a_hop() -> Floats:
    """Butterworth state-variable filters that peel off one band after another, as a matrix.

    Its rows are what each of a hop's samples adds, and then each state. Its columns are the hop's
    samples in each band, and then the next states.
    """
    samples, states = np.split(np.eye(_HOP + _STATES), [_HOP])
    bands = []
    for hz, (band, low) in zip(CROSSOVERS_HZ, np.split(states, len(CROSSOVERS_HZ)), strict=True):
        warped = math.tan(math.pi * hz / AUDIO_RATE)
        damping = warped + math.sqrt(2)
        for sample in samples:
            sample[:] = (sample - low - damping * band) / (1 + warped * damping)  # the high-pass
            rise = warped * (band + warped * sample)
            bands.append(low + rise)
            band += 2 * warped * sample
            low += 2 * rise
    return np.ascontiguousarray(np.transpose([*bands, *samples, *states]), np.float32)


_CROSSOVERS = _crossovers_over_a_hop().reshape(_HOP + _STATES, ROW)  # as `add_rows` needs


class History:
    def __init__(self, rate: int, columns: tuple[int, ...], seconds: int = HISTORY_S) -> None:
        self.seconds = seconds
        self._rate = rate
        self._left, self._right = columns[0], columns[-1]
        self._filters = _resampling_filters(rate)
        self._mono = np.zeros(self._filters.shape[1] + rate // READINGS_PER_S + 1, np.float32)
        self._crossovers = np.zeros(_HOP + _STATES + ROW, np.float32)
        self._stereo = np.array([0.0, 0.0, 1.0])
        self._samples = np.zeros(_HALF_BAND + _SAMPLES, np.float32)
        self._audio = np.zeros(seconds * PITCH_RATE, np.uint16)
        self._power = np.zeros((BANDS, seconds * POWER_RATE), np.uint16)

    def add(self, audio: Block, first_reading: int, readings: int) -> None:
        """Audio with no frames stands for silence."""
        _reduce(
            read_only(audio), self._left, self._right, self._rate, first_reading, readings,
            self._filters, self._stereo, self._mono, self._samples, self._crossovers,
            self._audio, self._power,
        )  # fmt: skip

    def power(self, start_ms: int, end_ms: int) -> Floats:
        """Shaped (bands, milliseconds)."""
        power = np.empty((BANDS, end_ms - start_ms), np.float32)
        _read_bands(self._power, int(start_ms), power)
        return power

    def spectra(self, starts_ms: NDArray[np.float64], window: Floats) -> Floats:
        """Magnitudes of windowed stretches of the audio at PITCH_RATE, shaped (starts, bins)."""
        starts = (starts_ms * (PITCH_RATE / 1000)).astype(np.int64) + _HALF_BAND // 2
        spectra = np.empty((len(starts), len(window) // 2 + 1), np.float32)
        count = max(1, _SPECTRA_SAMPLES // len(window))
        for first in range(0, len(starts), count):
            some = starts[first : first + count]
            frames = np.empty((len(some), len(window)), np.float32)
            _read_frames(self._audio, some, window, frames)
            # With no `norm`, numpy works in double precision and takes several times as long.
            np.abs(np.fft.rfft(frames, norm="forward"), out=spectra[first : first + count])
        return spectra


def _resampling_filters(rate: int) -> Floats:
    """One windowed-sinc low-pass for each position of an output between two input samples."""
    taps = _TAPS_AT_48K * max(1, round(rate / 48_000))
    time = np.arange(taps) - (taps / 2 - 1) - np.arange(_PHASES)[:, None] / _PHASES
    filters = np.sinc(2 * _CUTOFF_HZ / rate * time) * np.cos(np.pi * time / taps) ** 2
    return np.asarray(filters / filters.sum(axis=1, keepdims=True), np.float32)


@kernel
def _reduce(
    block: Block, left: int, right: int, rate: int, first_reading: int, readings: int,
    filters: Floats, stereo: NDArray[np.float64], mono: Floats, samples: Floats, crossovers: Floats,
    audio: Halves, power: Halves,
) -> None:  # fmt: skip
    """Take one reading at a time, so that the result cannot depend on how many came together."""
    taps = filters.shape[1]
    origin = first_reading * rate // READINGS_PER_S
    for reading in range(first_reading, first_reading + readings):
        start = reading * rate // READINGS_PER_S - origin
        frames = (reading + 1) * rate // READINGS_PER_S - origin - start
        slot = reading % (power.shape[1] // _HOPS)
        hop = slot * _HOPS
        piece = block[start : start + frames]
        # The polarity seldom changes, and is quicker to judge once the piece is in the cache.
        before = stereo[2]
        sound = mix_down(piece, (left, right), (0.5, 0.5 * before), mono[taps:])
        if _polarity(piece, left, right, stereo) != before:
            sound = mix_down(piece, (left, right), (0.5, -0.5 * before), mono[taps:])
        if sound:
            _resample(mono, frames, filters, samples[_HALF_BAND:])
            _split(samples[_HALF_BAND:], crossovers, power, hop)
            _treble(mono, frames, max(1, rate // (2 * _TREBLE_PEAK_HZ - 2000)), power[-1], hop)
        else:
            mono[frames : frames + taps] = 0
            samples[_HALF_BAND:] = 0
            crossovers[:] = 0
            for band in range(BANDS):
                power[band][hop : hop + _HOPS] = 0
        _halve_rate(samples, audio[slot * _SAMPLES // 2 :])
        for tap in range(taps):
            mono[tap] = mono[frames + tap]


@step
def _polarity(block: Block, left: int, right: int, stereo: NDArray[np.float64]) -> float:
    """-1 while the channels would cancel, as with a miswired cable or a "surround" effect.

    `stereo` holds the recent power of their sum and of their difference, and the last answer.
    """
    mid, side = stereo[0] * _STEREO_MEMORY, stereo[1] * _STEREO_MEMORY
    for frame in range(0, len(block), _STEREO_STRIDE):
        one, other = block[frame, left], block[frame, right]
        if abs(one) + abs(other) < LOUDEST:
            mid += (one + other) ** 2
            side += (one - other) ** 2
    stereo[0], stereo[1] = (mid, side) if mid + side > _TINY else (0.0, 0.0)
    if side > _OPPOSED * mid or mid > side:
        stereo[2] = 1.0 if mid > side else -1.0
    return float(stereo[2])


@step
def _resample(mono: Floats, frames: int, filters: Floats, samples: Floats) -> None:
    taps = filters.shape[1]
    for index in range(_SAMPLES):
        position = np.uint64(index * frames * _PHASES) // np.uint64(_SAMPLES)
        first = np.int64(position // np.uint64(_PHASES))
        phase = np.int64(position % np.uint64(_PHASES)) * taps
        sums = _products(filters, phase, mono, first)
        for tap in range(_TAPS_AT_48K, taps, _TAPS_AT_48K):
            sums = sums + _products(filters, phase + tap, mono, first + tap)
        samples[index] = total(sums)


@step
def _products(filters: Floats, tap: Any, mono: Floats, frame: Any) -> Any:
    """Of _TAPS_AT_48K taps."""
    early = load_wide(filters, tap) * load_wide(mono, frame)
    return early + load_wide(filters, tap + WIDE) * load_wide(mono, frame + WIDE)


@step
def _split(samples: Floats, crossovers: Floats, power: Halves, first_hop: int) -> None:
    """`crossovers` has room for a hop's samples, then the states, then room for what they give."""
    given, found = crossovers[: _HOP + _STATES], crossovers[_HOP + _STATES :]
    for hop in range(_HOPS):
        store(given, 0, load_columns(samples, hop * _HOP))
        add_rows(given, _CROSSOVERS, 0, ROW, found)
        store(given, _HOP, load_columns(found, ROW - _STATES))
        for band in range(BANDS - 1):
            sound = load_columns(found, band * _HOP)
            power[band, np.uint64(first_hop + hop)] = _half(total(sound * sound) / np.float32(_HOP))
    store(given, _HOP, over(load_columns(given, _HOP), _TINY))


@summing
def _treble(mono: Floats, frames: int, lag: int, power: Halves, first_hop: int) -> None:
    """The power of the second difference: a high-pass that needs no state."""
    one, two = np.uint64(lag), np.uint64(2 * lag)
    for hop in range(_HOPS):
        start, end = hop * frames // _HOPS, (hop + 1) * frames // _HOPS
        energy = np.float32(0)
        for offset in range(end - start):
            at = np.uint64(start + offset)
            bend = mono[at] + mono[at + two] - np.float32(2) * mono[at + one]
            energy += bend * bend
        power[first_hop + hop] = _half(energy / np.float32(16 * (end - start)))


@step
def _halve_rate(samples: Floats, audio: Halves) -> None:
    """With a seven-tap half-band filter, whose last samples are kept for the next reading."""
    for at in range(_SAMPLES // 2):
        near = samples[2 * at + 2] + samples[2 * at + 4]
        far = samples[2 * at] + samples[2 * at + 6]
        audio[at] = _half(np.float32(16) * samples[2 * at + 3] + np.float32(9) * near - far)
    for at in range(_HALF_BAND):
        samples[at] = samples[_SAMPLES + at]


@step
def _half(value: Any) -> Any:
    """The upper half of its bits, rounded."""
    return np.uint16((np.float32(value).view(np.uint32) + np.uint32(0x8000)) >> np.uint32(16))


@step
def _read(ring: Halves, start: int, values: Floats) -> None:
    done = 0
    while done < len(values):
        first = (start + done) % len(ring)
        halves, rest = ring[first : first + len(values) - done], values[done:]
        for at in range(len(halves)):
            rest[at] = np.uint32(np.uint32(halves[at]) << np.uint32(16)).view(np.float32)
        done += len(halves)


@kernel
def _read_bands(rings: Halves, start: int, power: Floats) -> None:
    for band in range(BANDS):
        _read(rings[band], start, power[band])


@kernel
def _read_frames(ring: Halves, starts: NDArray[np.int64], window: Floats, frames: Floats) -> None:
    for index in range(len(starts)):
        frame = frames[index]
        _read(ring, starts[index], frame)
        for at in range(len(window)):
            frame[at] *= window[at]

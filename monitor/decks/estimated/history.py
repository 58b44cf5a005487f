"""The last few minutes of one deck, reduced in one pass to what the estimates need.

That is mono audio at 8 kHz, for pitch, and the power of six bands each millisecond, for rhythm.
Neither depends on the sound card's rate.
"""

import math

import numpy as np
from numpy.typing import NDArray

from monitor.meter.jit import compiled
from monitor.model.taps import READINGS_PER_S, Block

Floats = NDArray[np.float32]

HISTORY_S = 220  # the longest window, and the wait before a transition is measured
AUDIO_RATE = 8000
PITCH_RATE = AUDIO_RATE // 2
POWER_RATE = 1000
CROSSOVERS_HZ = (140.0, 400.0, 1000.0, 2200.0)
BANDS = len(CROSSOVERS_HZ) + 2  # the last is the treble that 8 kHz audio cannot hold

_SAMPLES = AUDIO_RATE // READINGS_PER_S
_HOPS = POWER_RATE // READINGS_PER_S
_PHASES = 32
_TAPS_AT_48K = 32
_CUTOFF_HZ = 3400
_TREBLE_PEAK_HZ = 12_000
_LOUDEST = 1000.0  # anything beyond it, NaN included, is not audio
_TINY = 1e-12
_STEREO_STRIDE = 17  # frames; a few hundred a reading show the polarity
_STEREO_MEMORY = 0.9  # per reading
_OPPOSED = 10  # times more power in the channels' difference than in their sum


def _crossover_gains(hz: float) -> tuple[float, ...]:
    """A Butterworth state-variable filter, solved so that each state is one step from the last."""
    warped = math.tan(math.pi * hz / AUDIO_RATE)
    drive = 2 * warped / (1 + warped * (warped + math.sqrt(2)))
    keep = 1 - drive * (warped + math.sqrt(2))
    return keep, drive, warped * (1 + keep), warped * drive, 1 / (2 * warped)


_GAINS = tuple(_crossover_gains(hz) for hz in CROSSOVERS_HZ)


class History:
    def __init__(self, rate: int, columns: tuple[int, ...], seconds: int = HISTORY_S) -> None:
        self.seconds = seconds
        self._rate = rate
        self._left, self._right = columns[0], columns[-1]
        self._filters = _resampling_filters(rate)
        self._mono = np.zeros(self._filters.shape[1] + rate // READINGS_PER_S + 1, np.float32)
        self._crossovers = np.zeros(2 * len(CROSSOVERS_HZ))
        self._stereo = np.array([0.0, 0.0, 1.0])
        self._audio = np.zeros(seconds * AUDIO_RATE, np.float32)
        self._power = np.zeros((BANDS, seconds * POWER_RATE), np.float32)

    def add(self, audio: Block, first_reading: int, readings: int) -> None:
        audio = np.ascontiguousarray(audio).view()
        audio.flags.writeable = False  # so that the kernel has one signature, whatever the source
        _reduce(
            audio, self._left, self._right, self._rate, first_reading, readings,
            self._filters, self._stereo, self._mono, self._crossovers, self._audio, self._power,
        )  # fmt: skip

    def power(self, start_ms: int, end_ms: int) -> Floats:
        """Shaped (bands, milliseconds)."""
        return unwrap(self._power, start_ms, end_ms)

    def spectra(self, starts_ms: NDArray[np.float64], window: Floats) -> Floats:
        """Magnitudes of windowed stretches of the audio at PITCH_RATE, shaped (starts, bins)."""
        frames = np.empty((len(starts_ms), len(window)), np.float32)
        _gather(self._audio, (starts_ms * (AUDIO_RATE / 1000)).astype(np.int64), window, frames)
        # With no `norm`, numpy works in double precision and takes several times as long.
        return np.asarray(np.abs(np.fft.rfft(frames, norm="forward")), np.float32)


def unwrap(ring: Floats, start: int, end: int) -> Floats:
    """A copy of a span of a ring's last axis."""
    size = ring.shape[-1]
    first = start % size
    over = first + end - start - size
    if over <= 0:
        return ring[..., first : first + end - start].copy()
    return np.concatenate((ring[..., first:], ring[..., :over]), axis=-1)


def _resampling_filters(rate: int) -> Floats:
    """One windowed-sinc low-pass for each position of an output between two input samples."""
    taps = _TAPS_AT_48K * max(1, round(rate / 48_000))
    time = np.arange(taps) - (taps / 2 - 1) - np.arange(_PHASES)[:, None] / _PHASES
    filters = np.sinc(2 * _CUTOFF_HZ / rate * time) * np.cos(np.pi * time / taps) ** 2
    return np.asarray(filters / filters.sum(axis=1, keepdims=True), np.float32)


@compiled()
def _reduce(
    block: Block, left: int, right: int, rate: int, first_reading: int, readings: int,
    filters: Floats, stereo: NDArray[np.float64], mono: Floats, crossovers: NDArray[np.float64],
    audio: Floats, power: Floats,
) -> None:  # fmt: skip
    """Take one reading at a time, so that the result cannot depend on how many came together."""
    taps = filters.shape[1]
    origin = first_reading * rate // READINGS_PER_S
    for reading in range(first_reading, first_reading + readings):
        start = reading * rate // READINGS_PER_S - origin
        frames = (reading + 1) * rate // READINGS_PER_S - origin - start
        slot = reading % (len(audio) // _SAMPLES)
        samples = audio[slot * _SAMPLES : (slot + 1) * _SAMPLES]
        hop = slot * _HOPS
        piece = block[start : start + frames]
        if _mix(piece, left, right, _polarity(piece, left, right, stereo), mono[taps:]):
            _resample(mono, frames, filters, samples)
            _split(samples, crossovers, power, hop)
            _treble(mono, frames, max(1, rate // (2 * _TREBLE_PEAK_HZ - 2000)), power[-1], hop)
        else:
            samples[:] = 0
            crossovers[:] = 0
            for band in range(BANDS):
                power[band][hop : hop + _HOPS] = 0
        for tap in range(taps):
            mono[tap] = mono[frames + tap]


@compiled()
def _polarity(block: Block, left: int, right: int, stereo: NDArray[np.float64]) -> np.float32:
    """-1 while the channels would cancel, as with a miswired cable or a "surround" effect.

    `stereo` holds the recent power of their sum and of their difference, and the last answer.
    """
    mid, side = stereo[0] * _STEREO_MEMORY, stereo[1] * _STEREO_MEMORY
    for frame in range(0, len(block), _STEREO_STRIDE):
        one, other = block[frame, left], block[frame, right]
        if abs(one) + abs(other) < _LOUDEST:
            mid += (one + other) ** 2
            side += (one - other) ** 2
    stereo[0], stereo[1] = (mid, side) if mid + side > _TINY else (0.0, 0.0)
    if side > _OPPOSED * mid or mid > side:
        stereo[2] = 1.0 if mid > side else -1.0
    return np.float32(stereo[2])


@compiled()
def _mix(block: Block, left: int, right: int, polarity: np.float32, mono: Floats) -> bool:
    """Mix to mono, and say whether there was any sound."""
    sound = False
    for frame in range(len(block)):
        one, other = block[frame, np.uint64(left)], block[frame, np.uint64(right)]
        mono[frame] = np.float32(0.5) * (one + polarity * other)
    for frame in range(len(block)):
        size = abs(mono[frame])
        valid = (size > np.float32(_TINY)) & (size < np.float32(_LOUDEST))
        mono[frame] = mono[frame] if valid else np.float32(0)
        sound |= valid
    return sound


@compiled(fastmath=True)
def _resample(mono: Floats, frames: int, filters: Floats, samples: Floats) -> None:
    for index in range(_SAMPLES):
        position = np.uint64(index * frames * _PHASES // _SAMPLES)
        first, phase = position // np.uint64(_PHASES), position % np.uint64(_PHASES)
        total = np.float32(0)
        for tap in range(filters.shape[1]):
            total += filters[phase, tap] * mono[first + np.uint64(tap)]
        samples[index] = total


@compiled(fastmath=True)
def _crossover(
    sample: float, gains: tuple[float, ...], band: float, low: float
) -> tuple[float, float, float, float]:
    """One sample's low-pass and high-pass, and the filter's new state."""
    next_band = gains[0] * band + gains[1] * (sample - low)
    next_low = low + gains[2] * band + gains[3] * (sample - low)
    return (low + next_low) / 2, gains[4] * (next_band - band), next_band, next_low


@compiled(fastmath=True)
def _split(samples: Floats, state: NDArray[np.float64], power: Floats, first_hop: int) -> None:
    """Peel off one band after another. The state is spelt out so that it stays in registers."""
    a0, b0, a1, b1 = state[0], state[1], state[2], state[3]
    a2, b2, a3, b3 = state[4], state[5], state[6], state[7]
    size = _SAMPLES // _HOPS
    for hop in range(_HOPS):
        p0 = p1 = p2 = p3 = p4 = 0.0
        for index in range(size):
            sample = np.float64(samples[hop * size + index])
            band0, rest, a0, b0 = _crossover(sample, _GAINS[0], a0, b0)
            band1, rest, a1, b1 = _crossover(rest, _GAINS[1], a1, b1)
            band2, rest, a2, b2 = _crossover(rest, _GAINS[2], a2, b2)
            band3, rest, a3, b3 = _crossover(rest, _GAINS[3], a3, b3)
            p0 += band0 * band0
            p1 += band1 * band1
            p2 += band2 * band2
            p3 += band3 * band3
            p4 += rest * rest
        for band, total in enumerate((p0, p1, p2, p3, p4)):
            power[band, first_hop + hop] = total / size
    for index, value in enumerate((a0, b0, a1, b1, a2, b2, a3, b3)):
        state[index] = value if abs(value) > _TINY else 0.0


@compiled(fastmath=True)
def _treble(mono: Floats, frames: int, lag: int, power: Floats, first_hop: int) -> None:
    """The power of the second difference: a high-pass that needs no state."""
    one, two = np.uint64(lag), np.uint64(2 * lag)
    for hop in range(_HOPS):
        start, end = hop * frames // _HOPS, (hop + 1) * frames // _HOPS
        total = np.float32(0)
        for offset in range(end - start):
            at = np.uint64(start + offset)
            bend = mono[at] + mono[at + two] - np.float32(2) * mono[at + one]
            total += bend * bend
        power[first_hop + hop] = total / (16 * (end - start))


@compiled(fastmath=True)
def _gather(audio: Floats, starts: NDArray[np.int64], window: Floats, frames: Floats) -> None:
    """Halve the rate with a seven-tap half-band filter."""
    size = 2 * len(window) + 5
    wrapped = np.empty(size, np.float32)
    for frame in range(len(starts)):
        first = starts[frame] % len(audio)
        samples = audio[first : first + size]
        if len(samples) < size:
            for at in range(size):
                wrapped[at] = audio[(first + at) % len(audio)]
            samples = wrapped
        for at in range(len(window)):
            near = samples[2 * at + 2] + samples[2 * at + 4]
            far = samples[2 * at] + samples[2 * at + 6]
            middle = np.float32(16) * samples[2 * at + 3]
            frames[frame, at] = window[at] * (middle + np.float32(9) * near - far)

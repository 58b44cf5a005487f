"""K-weighting and the low band, run on all channels at once.

Single precision is twice as quick as double. Here it gives the loudness to 0.0001 dB, and its noise
in the low band lies about 120 dB under the signal. For that, the filters take the steps between
samples, which hold no DC, and each pair of poles keeps a level and a slope. The usual coefficients,
near -2 and 1, would lose a low corner frequency in rounding.
"""

import math
from typing import Any

import numpy as np

from monitor.meter.jit import inlined, step
from monitor.meter.lanes import COLUMNS, larger, load_columns, over, store

LOW_BAND_HZ = 150.0
DC_CORNER_HZ = 5.0
BUTTERWORTH_Q = (0.5411961001461969, 1.3065629648763764)

# The analogue prototypes of the two filters that ITU-R BS.1770 tabulates for 48 kHz.
SHELF_HZ, SHELF_Q, SHELF_DB = 1681.974450955533, 0.7071752369554196, 3.999843853973347
SHELF_MID_EXPONENT = 0.4996667741545416
HIGH_PASS_HZ, HIGH_PASS_Q = 38.13547087602444, 0.5003270373238773
HIGH_PASS_GAIN = 1.004994898714688  # the table's numerator is not normalised

# The coefficients. A pair of poles has two: the shares of its slope and of its level.
SHELF, HIGH_PASS, LOW_A, LOW_B = 0, 2, 4, 6
OF_LEVEL, OF_SLOPE = 8, 9  # the shelf's zeros, as shares of its level and of its last slope
DC_KEEP, POWER_GAIN, LOW_POWER_GAIN = 10, 11, 12
COEFFICIENTS = 13
DELAYS = 9  # one for the DC blocker, and two for each pair of poles
ENERGY, LOW_ENERGY, SPIKE = range(3)
NEGLIGIBLE = np.float32(1e-15)


def design(rate: int) -> Any:
    """The coefficients, by the bilinear transform, each repeated to fill a vector.

    The high-pass's zeros are the step and its own slope. So far under half the sample rate, the
    low band's zeros would change nothing, nor does its lag of two samples.
    """
    k, gain = math.tan(math.pi * SHELF_HZ / rate), 10 ** (SHELF_DB / 20)
    band = gain**SHELF_MID_EXPONENT * k / SHELF_Q
    level, slope, last_slope = 4 * k * k, gain + band + k * k, band - gain - k * k
    shelf, shelf_scale = _poles(SHELF_HZ / rate, SHELF_Q)
    high_pass, high_pass_scale = _poles(HIGH_PASS_HZ / rate, HIGH_PASS_Q)
    scale = slope * shelf_scale * high_pass_scale * HIGH_PASS_GAIN
    low_a, low_b = (_poles(LOW_BAND_HZ / rate, q)[0] for q in BUTTERWORTH_Q)
    zeros, dc_keep = (level / slope, last_slope / slope), 1 - 2 * math.pi * DC_CORNER_HZ / rate
    gains = scale**2, (low_a[1] * low_b[1]) ** 2
    return np.repeat([*shelf, *high_pass, *low_a, *low_b, *zeros, dc_keep, *gains], COLUMNS)


def _poles(cycles: float, q: float) -> tuple[tuple[float, float], float]:
    """A second-order section's poles, and the factor that normalised its denominator."""
    k = math.tan(math.pi * cycles)
    scale = 1 / (1 + k / q + k * k)
    return ((1 - k / q - 3 * k * k) * scale, 4 * k * k * scale), scale


Weighing = tuple[Any, ...]
"""Of COLUMNS columns: the DC blocker, four pairs of poles, and the sums so far."""


@inlined
def start_weighing(meter: Any, column: int) -> Weighing:
    """Lanes past the last column hold the next frame's samples, and nobody reads them."""
    delays = meter.delays[column // COLUMNS]
    poles = _pair(delays, 1), _pair(delays, 3), _pair(delays, 5), _pair(delays, 7)
    nothing = over(_at(delays, 0), np.float32(np.inf))  # zeros
    return _at(delays, 0), poles, (nothing, nothing, nothing)


@inlined
def weigh(meter: Any, index: int, change: Any, state: Weighing) -> Weighing:
    """Take the step from the frame before to the one at `index`."""
    without_dc, (shelf, high_pass, low_a, low_b), (energy, low_energy, spike) = state
    # This index is always 0, but the compiler cannot tell. If it could, it would keep the
    # coefficients in registers, and push the state, which is needed sooner, out to memory.
    filters = meter.filters[np.uint64(index) >> np.uint64(63)]
    without_dc = change + without_dc * _at(filters, DC_KEEP)
    low_a = _recur(filters, LOW_A, without_dc, low_a)
    low_b = _recur(filters, LOW_B, low_a[0], low_b)
    low_energy = low_energy + low_b[0] * low_b[0]

    last_slope, shelf = shelf[1], _recur(filters, SHELF, change, shelf)
    shelved = shelf[1] + last_slope * _at(filters, OF_SLOPE) + shelf[0] * _at(filters, OF_LEVEL)
    high_pass = _recur(filters, HIGH_PASS, shelved, high_pass)
    energy, spike = energy + high_pass[1] * high_pass[1], larger(spike, abs(high_pass[1]))
    return without_dc, (shelf, high_pass, low_a, low_b), (energy, low_energy, spike)


@inlined
def end_weighing(meter: Any, column: int, state: Weighing) -> None:
    """Leaves the sums in `meter.sums`."""
    without_dc, (shelf, high_pass, low_a, low_b), (energy, low_energy, spike) = state
    for slot, delay in enumerate((without_dc, *shelf, *high_pass, *low_a, *low_b)):
        # Or silence would decay into denormal numbers, which are slow.
        store(meter.delays[column // COLUMNS], slot * COLUMNS, over(delay, NEGLIGIBLE))
    filters = meter.filters[0]
    store(meter.sums[ENERGY], column, energy * _at(filters, POWER_GAIN))
    store(meter.sums[LOW_ENERGY], column, low_energy * _at(filters, LOW_POWER_GAIN))
    store(meter.sums[SPIKE], column, spike * spike * _at(filters, POWER_GAIN))


@step
def weigh_span(meter: Any, samples: Any, start: int, stop: int, column: int) -> None:
    state = start_weighing(meter, column)
    for index in range(start + column, stop + column, meter.width):
        change = load_columns(samples, index) - load_columns(samples, index - meter.width)
        state = weigh(meter, index, change, state)
    end_weighing(meter, column, state)


@step
def _at(vectors: Any, slot: int) -> Any:
    return load_columns(vectors, slot * COLUMNS)


@step
def _pair(vectors: Any, slot: int) -> tuple[Any, Any]:
    return _at(vectors, slot), _at(vectors, slot + 1)


@step
def _recur(filters: Any, poles: int, value: Any, state: tuple[Any, Any]) -> tuple[Any, Any]:
    """One step of a pair of poles. The state is its last output but one, and the step since.

    With the last output in its place, each step would wait for two multiplications, not one.
    """
    (level, slope), (keep, pull) = state, _pair(filters, poles)
    return level + slope, value - level * pull + slope * keep

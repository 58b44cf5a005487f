"""K-weighting and the low band, run on all channels at once."""

import math
from typing import Any

import numpy as np

from monitor.meter.jit import step
from monitor.meter.lanes import DOUBLES, larger, load_doubles, store

LOW_BAND_HZ = 150.0
DC_CORNER_HZ = 5.0
BUTTERWORTH_Q = (0.5411961001461969, 1.3065629648763764)

# The analogue prototypes of the two filters that ITU-R BS.1770 tabulates for 48 kHz.
SHELF_HZ, SHELF_Q, SHELF_DB = 1681.974450955533, 0.7071752369554196, 3.999843853973347
SHELF_MID_EXPONENT = 0.4996667741545416
HIGH_PASS_HZ, HIGH_PASS_Q = 38.13547087602444, 0.5003270373238773
HIGH_PASS_GAIN = 1.004994898714688  # the table's numerator is not normalised

POLES = np.dtype([("a1", "f8"), ("a2", "f8")])
FILTERS = np.dtype(
    [
        ("zeros", "f8", (3,)),  # the shelf's; the high-pass's are a second difference
        ("shelf", POLES),
        ("high_pass", POLES),
        # So far under half the sample rate, the low band's zeros would change nothing.
        ("low_a", POLES),
        ("low_b", POLES),
        ("low_gain", "f8"),
        ("dc_rate", "f8"),
    ]
)
DELAYS = 11  # two for the input and for each section, and one for the DC blocker
ENERGY, LOW_ENERGY, SPIKE = range(3)
NEGLIGIBLE = 1e-20


def design(rate: int) -> tuple[Any, ...]:
    """A FILTERS record, by the bilinear transform."""
    k, gain = math.tan(math.pi * SHELF_HZ / rate), 10 ** (SHELF_DB / 20)
    band = gain**SHELF_MID_EXPONENT * k / SHELF_Q
    zeros = np.array([gain + band + k * k, 2 * (k * k - gain), gain - band + k * k])
    shelf, shelf_scale = _poles(SHELF_HZ / rate, SHELF_Q)
    high_pass, high_pass_scale = _poles(HIGH_PASS_HZ / rate, HIGH_PASS_Q)
    zeros *= shelf_scale * high_pass_scale * HIGH_PASS_GAIN
    low = [_poles(LOW_BAND_HZ / rate, q)[0] for q in BUTTERWORTH_Q]
    low_gain = math.prod(1 + a1 + a2 for a1, a2 in low)
    return zeros, shelf, high_pass, *low, low_gain, 2 * math.pi * DC_CORNER_HZ / rate


def _poles(cycles: float, q: float) -> tuple[tuple[float, float], float]:
    """A second-order section's denominator, and the factor that normalised it."""
    k = math.tan(math.pi * cycles)
    scale = 1 / (1 + k / q + k * k)
    return (2 * (k * k - 1) * scale, (1 - k / q + k * k) * scale), scale


@step
def weigh(meter: Any, samples: Any, start: int, stop: int, column: int) -> None:
    """Filter DOUBLES columns from `column`, and leave their sums in `meter.sums`.

    Lanes past the last column hold the next frame's samples, and nobody reads them.
    """
    filters, delays = meter.filters, meter.delays[column // DOUBLES]
    b0, b1, b2 = filters.zeros[0], filters.zeros[1], filters.zeros[2]
    raw, shelved, weighted = _pair(delays, 0), _pair(delays, 2), _pair(delays, 4)
    low_a, low_b, dc = _pair(delays, 6), _pair(delays, 8), load_doubles(delays, 10 * DOUBLES)
    energy = low_energy = spike = dc * 0.0

    for index in range(start + column, stop + column, meter.width):
        sample = load_doubles(samples, index)
        last, before = shelved
        shelved = _recur(filters.shelf, sample * b0 + raw[0] * b1 + raw[1] * b2, shelved)
        weighted = _recur(filters.high_pass, (shelved[0] - last) - (last - before), weighted)
        raw = sample, raw[0]
        square = weighted[0] * weighted[0]
        energy, spike = energy + square, larger(spike, square)

        alternating = sample - dc
        dc = dc + alternating * filters.dc_rate
        low_a = _recur(filters.low_a, alternating, low_a)
        low_b = _recur(filters.low_b, low_a[0], low_b)
        low_energy = low_energy + low_b[0] * low_b[0]

    for slot, delay in enumerate((*raw, *shelved, *weighted, *low_a, *low_b, dc)):
        store(delays, slot * DOUBLES, delay)
    for slot in range(DELAYS * DOUBLES):
        # Or silence would decay into denormal numbers, which are slow.
        delays[slot] = delays[slot] if abs(delays[slot]) > NEGLIGIBLE else 0.0
    store(meter.sums[ENERGY], column, energy)
    store(meter.sums[LOW_ENERGY], column, low_energy * filters.low_gain**2)
    store(meter.sums[SPIKE], column, spike)


@step
def _pair(delays: Any, slot: int) -> tuple[Any, Any]:
    return load_doubles(delays, slot * DOUBLES), load_doubles(delays, (slot + 1) * DOUBLES)


@step
def _recur(poles: Any, value: Any, outputs: tuple[Any, Any]) -> tuple[Any, Any]:
    """One step of a pair of poles. `outputs` are its last two, the newest first."""
    return value - outputs[1] * poles.a2 - outputs[0] * poles.a1, outputs[0]

"""K-weighting and the low band, run on all channels at once."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from monitor.dsp.jit import step
from monitor.dsp.lanes import DOUBLES, larger, load_doubles, store

LOW_BAND_HZ = 150.0
DC_CORNER_HZ = 5.0
BUTTERWORTH_Q = (0.5411961001461969, 1.3065629648763764)

# The analogue prototypes of the two filters that ITU-R BS.1770 tabulates for 48 kHz.
SHELF_HZ, SHELF_Q, SHELF_DB = 1681.974450955533, 0.7071752369554196, 3.999843853973347
SHELF_MID_EXPONENT = 0.4996667741545416
HIGH_PASS_HZ, HIGH_PASS_Q = 38.13547087602444, 0.5003270373238773
HIGH_PASS_GAIN = 1.004994898714688  # the table's numerator is not normalised

BIQUAD = np.dtype([(name, "f8") for name in ("b0", "b1", "b2", "a1", "a2")])
DELAYS = 9  # two for each biquad, and one for the DC blocker
ENERGY, LOW_ENERGY, SPIKE = range(3)
NEGLIGIBLE = 1e-20


def design(rate: int) -> NDArray[Any]:
    """The shelf, the high-pass, and the low band's two sections."""
    gain = 10 ** (SHELF_DB / 20)
    sections = [
        _biquad(SHELF_HZ / rate, SHELF_Q, high=gain, band=gain**SHELF_MID_EXPONENT, low=1),
        _biquad(HIGH_PASS_HZ / rate, HIGH_PASS_Q, high=HIGH_PASS_GAIN),
        *(_biquad(LOW_BAND_HZ / rate, q, low=1) for q in BUTTERWORTH_Q),
    ]
    return np.array(sections, BIQUAD)


def _biquad(
    cycles: float, q: float, high: float = 0, band: float = 0, low: float = 0
) -> tuple[float, ...]:
    """The bilinear transform of a second-order section with these three gains."""
    k = math.tan(math.pi * cycles)
    terms = (
        high + band * k / q + low * k * k,
        2 * (low * k * k - high),
        high - band * k / q + low * k * k,
        2 * (k * k - 1),
        1 - k / q + k * k,
    )
    return tuple(term / (1 + k / q + k * k) for term in terms)


@step
def weigh(meter: Any, samples: Any, start: int, stop: int, column: int) -> None:
    """Filter DOUBLES columns from `column`, and leave their sums in `meter.sums`.

    Lanes past the last column hold the next frame's samples, and nobody reads them.
    """
    shelf, high_pass, low_a, low_b = (
        meter.biquads[0],
        meter.biquads[1],
        meter.biquads[2],
        meter.biquads[3],
    )
    delays = meter.delays[column // DOUBLES]
    s1, s2 = load_doubles(delays, 0), load_doubles(delays, DOUBLES)
    h1, h2 = load_doubles(delays, 2 * DOUBLES), load_doubles(delays, 3 * DOUBLES)
    a1, a2 = load_doubles(delays, 4 * DOUBLES), load_doubles(delays, 5 * DOUBLES)
    b1, b2 = load_doubles(delays, 6 * DOUBLES), load_doubles(delays, 7 * DOUBLES)
    dc = load_doubles(delays, 8 * DOUBLES)
    dc_rate = 2 * math.pi * DC_CORNER_HZ / meter.rate
    energy = low_energy = spike = dc * 0.0

    for index in range(start + column, stop + column, meter.width):
        sample = load_doubles(samples, index)
        weighted, s1, s2 = _filter(shelf, sample, s1, s2)
        weighted, h1, h2 = _filter(high_pass, weighted, h1, h2)
        square = weighted * weighted
        energy, spike = energy + square, larger(spike, square)

        low = sample - dc
        dc = dc + low * dc_rate
        low, a1, a2 = _filter(low_a, low, a1, a2)
        low, b1, b2 = _filter(low_b, low, b1, b2)
        low_energy = low_energy + low * low

    for slot, delay in enumerate((s1, s2, h1, h2, a1, a2, b1, b2, dc)):
        store(delays, slot * DOUBLES, delay)
    for slot in range(DELAYS * DOUBLES):
        if abs(delays[slot]) < NEGLIGIBLE:  # or silence would decay into slow denormal numbers
            delays[slot] = 0.0
    store(meter.sums[ENERGY], column, energy)
    store(meter.sums[LOW_ENERGY], column, low_energy)
    store(meter.sums[SPIKE], column, spike)


@step
def _filter(biquad: Any, sample: Any, first: Any, second: Any) -> tuple[Any, Any, Any]:
    """One step in transposed direct form II: the output and the two new delays."""
    out = sample * biquad.b0 + first
    return (
        out,
        (sample * biquad.b1 + second) - out * biquad.a1,
        sample * biquad.b2 - out * biquad.a2,
    )

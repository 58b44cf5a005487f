"""The commonest samples of a WAV file as floats, in one pass where numpy needs up to five."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from drivers import readers
from monitor.meter.jit import compiled
from monitor.meter.lanes import WIDE, load_24_bit, store
from monitor.model.taps import Block

SAMPLE_BYTES = {"<i2": 2, "<i3": 3}


def to_floats(data: NDArray[np.uint8], kind: str) -> Block:
    if kind not in SAMPLE_BYTES:
        return readers.to_floats(data, kind)
    samples = np.empty(len(data) // SAMPLE_BYTES[kind], np.float32)
    _convert(data, samples)
    return samples


def warm_up() -> None:
    to_floats(np.zeros(2, np.uint8), "<i2")


@compiled()
def _convert(data: Any, samples: Any) -> None:
    if len(data) == 2 * len(samples):
        shorts = data.view(np.int16)
        for at in range(len(samples)):
            samples[at] = np.float32(shorts[at]) * np.float32(2.0**-15)
    else:
        whole = max(0, len(samples) // WIDE - 1) * WIDE  # a load reads on into the next
        for at in range(0, whole, WIDE):
            store(samples, at, load_24_bit(data, 3 * at) * 2.0**-31)
        for at in range(whole, len(samples)):  # to the top of 32 bits, which gives each its sign
            word = np.int32(data[3 * at] << 8 | data[3 * at + 1] << 16 | data[3 * at + 2] << 24)
            samples[at] = np.float32(word) * np.float32(2.0**-31)

"""Brings a tap down to mono, a lower rate and fewer bits, for listening to."""

import math
from typing import Any

import numpy as np

from monitor.meter.jit import kernel

BITS = 14
TOP = 2.0 ** (BITS - 1) - 1


@kernel
def downmix(
    history: Any, frame: int, block: Any, left: int, right: int, step: int, rest: Any
) -> None:
    """Into the ring `history`, each of whose samples is the mean of `step` frames.

    `rest` holds the sum so far, of a sample that the block leaves unfinished.
    """
    place, count, total = frame // step % len(history), frame % step, rest[0]
    for row in range(len(block)):
        total += block[row, left] + block[row, right]
        count += 1
        if count == step:
            level = 0.0 if math.isnan(total) else min(max(total * (TOP / 2 / step), -TOP), TOP)
            history[place] = int(np.rint(level)) << 16 - BITS
            place, count, total = place + 1 if place + 1 < len(history) else 0, 0, 0.0
    rest[0] = total

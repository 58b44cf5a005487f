"""Two columns of a block as one channel, for the analyses that need no more."""

import numpy as np
from numpy.typing import NDArray

from monitor.meter.jit import step
from monitor.meter.lanes import (
    COLUMNS,
    any_positive,
    larger,
    load_columns,
    load_every,
    over,
    store,
    under,
)
from monitor.model.taps import Block

FAINTEST = np.float32(1e-12)  # the squares of much smaller samples are denormal numbers, and slow
LOUDEST = np.float32(1000)  # anything beyond it, NaN included, is not audio
_ZEROS = np.zeros(COLUMNS, np.float32)


@step
def mix_down(
    block: Block, columns: tuple[int, int], gains: tuple[float, float], mono: NDArray[np.float32]
) -> bool:
    """Fill the start of `mono`, with 0 for what is not audio. Says whether there was any sound.

    The gains must be powers of two, or rounding would depend on where a block ends.
    """
    width, whole = block.shape[1], len(block) // COLUMNS * COLUMNS
    loudest = load_columns(_ZEROS, 0)
    for frame in range(0, whole, COLUMNS):
        left = load_every(block, frame * width + columns[0], width) * gains[0]
        right = load_every(block, frame * width + columns[1], width) * gains[1]
        mixed = under(over(left + right, FAINTEST), LOUDEST)
        store(mono, frame, mixed)
        loudest = larger(loudest, abs(mixed))
    sound: bool = any_positive(loudest)
    for frame in range(whole, len(block)):
        left = block[frame, columns[0]] * np.float32(gains[0])
        sample = left + block[frame, columns[1]] * np.float32(gains[1])
        mono[frame] = sample if FAINTEST < abs(sample) < LOUDEST else 0
        sound |= mono[frame] != 0
    return sound

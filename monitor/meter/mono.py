"""A tap of a block as one channel, for the analyses that need no more."""

import numpy as np
from numpy.typing import NDArray

from monitor.meter.jit import step
from monitor.meter.lanes import (
    COLUMNS,
    any_positive,
    larger,
    load_columns,
    load_pairs,
    over,
    store,
    under,
)
from monitor.model.taps import Block

FAINTEST = np.float32(1e-12)  # the squares of much smaller samples are denormal numbers, and slow
LOUDEST = np.float32(1000)  # +60 dBFS. Anything beyond it is not audio, and could overflow a sum.
_ZEROS = np.zeros(COLUMNS, np.float32)


def read_only(audio: Block) -> Block:
    """So that a kernel has one signature, whatever the source."""
    view = np.ascontiguousarray(audio, np.float32).view()
    view.setflags(write=False)
    return view


@step
def mix_down(
    block: Block, columns: tuple[int, int], gains: tuple[float, float], mono: NDArray[np.float32]
) -> bool:
    """Fill the start of `mono`, with 0 for what is not audio. Says whether there was any sound.

    The columns are neighbours, or the same one twice. Unless the gains are powers of two, rounding
    depends on where a block ends.
    """
    width, stereo = block.shape[1], columns[1] > columns[0]
    whole = max(0, len(block) - (not stereo)) // COLUMNS * COLUMNS  # no pair may pass the end
    loudest = load_columns(_ZEROS, 0)
    for frame in range(0, whole, COLUMNS):
        left, right = load_pairs(block, frame * width + columns[0], width)
        mixed = left * gains[0] + (right if stereo else left) * gains[1]
        mixed = under(over(mixed, FAINTEST), LOUDEST)
        store(mono, frame, mixed)
        loudest = larger(loudest, abs(mixed))
    sound: bool = any_positive(loudest)
    for frame in range(whole, len(block)):
        left = block[frame, columns[0]] * np.float32(gains[0])
        sample = left + block[frame, columns[1]] * np.float32(gains[1])
        mono[frame] = sample if FAINTEST < abs(sample) < LOUDEST else 0
        sound |= mono[frame] != 0
    return sound

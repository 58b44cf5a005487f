"""Unpacks 24-bit samples, which libsndfile does at about the cost of all the analysis."""

import numpy as np
from numba import njit
from numpy.typing import NDArray


@njit(cache=True, nogil=True)  # type: ignore[untyped-decorator]
def unpack(packed: NDArray[np.uint8], samples: NDArray[np.float32]) -> None:
    """`packed` is little-endian."""
    for index in range(len(samples)):
        low, middle, high = packed[3 * index], packed[3 * index + 1], packed[3 * index + 2]
        word = np.int32((high << 24) | (middle << 16) | (low << 8))
        samples[index] = np.float32(word) * np.float32(2**-31)

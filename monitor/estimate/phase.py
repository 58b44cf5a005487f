"""Which of a beat's four sixteenth notes is the beat.

The loudest onset is often an off-beat bass note or hi-hat, so several cues are weighed together:
the kick and the snare fall on the beat, the snare on every other one, and harmony changes there.
"""

import numpy as np
from numba import njit
from numpy.typing import NDArray

from monitor.estimate.grid import Times
from monitor.estimate.history import BANDS, Floats, History
from monitor.estimate.onsets import cut, smooth

SIXTEENTHS = 4

# A softmax over the four positions, fitted by benchmarks/fit_beat.py. Low bands come first.
WEIGHTS = np.array([
    0.66, 0.81, 2.26, 1.21, 1.29, -0.13,  # attack
    -0.10, -4.07, -2.90, 0.57, -1.15, -1.08,  # what follows
    0.57, -1.26, -2.20, -1.00, 2.30, 2.52,  # backbeat
    -0.95, 1.25, 1.86,  # bass
    0.10, 1.88, 4.66,  # change of harmony
    1.24,  # break in the pattern
])  # fmt: skip

_FRAME = 512  # 128 ms, and 7.8 Hz a bin
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_LOWEST_BIN, _MELODY_BIN = 4, 32
_BASS_BINS = (4, 8, 12, 18)
_CELLS = 8
_LEAST_CHANGE, _LEAST_BREAK = 0.005, 1.0  # so that a share of next to nothing decides nothing
_BAR = 4 * SIXTEENTHS + 1


def beat_chances(cues: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    scores = cues @ weights
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def beat_cues(
    history: History, start_ms: int, amplitudes: Floats, ticks: Times
) -> NDArray[np.float64]:
    """Shaped (sixteenths, cues). The ticks count from `start_ms`, and each is on a sixteenth."""
    beats = (len(ticks) - 3) // 2 * 2  # in pairs, and ending inside the window
    sixteenths = np.interp(
        np.arange(beats * SIXTEENTHS + 1) / SIXTEENTHS, np.arange(len(ticks)), ticks
    )
    shape = cut(amplitudes, sixteenths, _CELLS).reshape(-1, 2, SIXTEENTHS, BANDS, _CELLS).mean(0)
    body = shape[..., :-1].mean(axis=-1)
    spectra = history.spectra(start_ms + sixteenths[:-1], _WINDOW)
    spectra /= smooth(spectra.mean(axis=1), _BAR)[:, None] + np.float32(1e-12)  # undoes fades
    return np.hstack([
        shape[..., :3].mean(axis=(0, -1)),
        np.roll(body.mean(axis=0), -1, axis=0),
        np.abs(body[0] - body[1]),
        _pitch_cues(spectra),
    ])  # fmt: skip


def _pitch_cues(spectra: Floats) -> NDArray[np.float64]:
    """Each cue at each sixteenth, as a share of its mean over the four."""
    softened = np.sqrt(spectra)
    bass = np.add.reduceat(spectra[:, : _BASS_BINS[-1]], _BASS_BINS[:-1], axis=1)
    change = [
        _change(spectra, _LOWEST_BIN, _MELODY_BIN),
        _change(spectra, _MELODY_BIN, spectra.shape[1]),
        _change(softened, _LOWEST_BIN, spectra.shape[1]),
    ]
    unlike = np.abs(softened[SIXTEENTHS:] - softened[:-SIXTEENTHS]).sum(axis=1)
    breaks = np.maximum(0, np.diff(unlike, prepend=unlike[0]))
    cues = np.column_stack([
        bass.reshape(-1, SIXTEENTHS, bass.shape[1]).mean(axis=0),
        *change,
        np.sqrt(np.square(breaks).reshape(-1, SIXTEENTHS).mean(axis=0) + _LEAST_BREAK**2),
    ])  # fmt: skip
    shares: NDArray[np.float64] = cues / (cues.mean(axis=0) + 1e-9)
    return shares


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _change(spectra: Floats, first_bin: int, end_bin: int) -> NDArray[np.float64]:
    """The cosine distance between the half beats on either side of each sixteenth, summed."""
    total = np.full(SIXTEENTHS, _LEAST_CHANGE * len(spectra) / SIXTEENTHS)
    for at in range(2, len(spectra) - 1):
        both = old = new = np.float32(1e-12)
        for offset in range(end_bin - first_bin):
            index = np.uint64(first_bin + offset)
            before = spectra[at - 2, index] + spectra[at - 1, index]
            after = spectra[at, index] + spectra[at + 1, index]
            both += before * after
            old += before * before
            new += after * after
        total[at % SIXTEENTHS] += max(0.0, 1 - both / np.sqrt(float(old) * new))
    return total

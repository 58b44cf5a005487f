"""Which of a beat's four sixteenth notes is the beat.

The loudest onset is often an off-beat bass note or hi-hat, so several cues are weighed together:
the kick and the snare fall on the beat, the snare on every other one, and bars begin there.
"""

from itertools import pairwise

import numpy as np
from numba import njit
from numpy.typing import NDArray

from monitor.estimate.grid import Times
from monitor.estimate.history import BANDS, Floats, History
from monitor.estimate.onsets import cut, smooth

SIXTEENTHS = 4

# A softmax over the four positions, fitted by benchmarks/fit_beat.py. Low bands come first.
WEIGHTS = np.array([
    1.17, 1.58, 2.33, 1.08, 1.58, 0.18,  # attack
    -0.53, -3.09, -2.83, -0.67, -1.22, -1.21,  # what follows
    -0.22, -1.10, -2.28, -0.56, 2.26, 1.62,  # backbeat
    -0.75, 1.35, 1.52,  # bass
    0.31, 0.28, 0.55,  # change from half bar to half bar
    0.36, 0.62, 0.09,  # change from bar to bar
    0.97,  # break in the pattern
])  # fmt: skip

_FRAME = 512  # 128 ms, and 7.8 Hz a bin
_WINDOW = np.hanning(_FRAME).astype(np.float32)
_REGISTER_BINS = (4, 32, 96, _FRAME // 2 + 1)
_BASS_BINS = (4, 8, 12, 18)
_CELLS = 8
_LEAST_CHANGE, _LEAST_BREAK = 0.003, 1.0  # so that a share of next to nothing decides nothing
_BAR = 4 * SIXTEENTHS
_COPY_WEIGHT, _COPY_POWER = 4, 6


def beat_chances(cues: NDArray[np.float64], weights: NDArray[np.float64]) -> NDArray[np.float64]:
    scores = cues @ weights
    odds = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return np.asarray(odds / odds.sum(axis=-1, keepdims=True))


def beat_cues(
    history: History, start_ms: int, amplitudes: Floats, ticks: Times
) -> tuple[NDArray[np.float64], Floats]:
    """The cues and the groove, with a row for each sixteenth.

    The ticks count from `start_ms`, and each is on a sixteenth.
    """
    beats = (len(ticks) - 3) // 2 * 2  # in pairs, and ending inside the window
    sixteenths = np.interp(
        np.arange(beats * SIXTEENTHS + 1) / SIXTEENTHS, np.arange(len(ticks)), ticks
    )
    shape = cut(amplitudes, sixteenths, _CELLS).reshape(-1, 2, SIXTEENTHS, BANDS, _CELLS).mean(0)
    body = shape[..., :-1].mean(axis=-1)
    spectra = history.spectra(start_ms + sixteenths[:-1], _WINDOW)
    spectra /= smooth(spectra.mean(axis=1), _BAR + 1)[:, None] + np.float32(1e-12)  # undoes fades
    cues = np.hstack([
        shape[..., :3].mean(axis=(0, -1)),
        np.roll(body.mean(axis=0), -1, axis=0),
        np.abs(body[0] - body[1]),
        _pitch_cues(spectra),
    ])  # fmt: skip
    return cues, _groove(shape.mean(axis=0).reshape(SIXTEENTHS, -1))


def groove_odds(ours: Floats, theirs: Floats) -> NDArray[np.float64]:
    """In favour of their beat being 0 to 3 sixteenths later, going by how alike the two sound.

    Only a near copy counts, such as the same track on both decks.
    """
    products = ours @ theirs.T
    likeness = np.array([np.roll(products, -late, axis=1).trace() for late in range(SIXTEENTHS)])
    return np.asarray(np.exp(_COPY_WEIGHT * np.maximum(0, likeness) ** _COPY_POWER), np.float64)


def _groove(shape: Floats) -> Floats:
    """What sets each sixteenth apart from the others, at unit length."""
    apart = shape - shape.mean(axis=0)
    return np.asarray(apart / (np.linalg.norm(apart) + 1e-9), np.float32)


def _pitch_cues(spectra: Floats) -> NDArray[np.float64]:
    """Each cue at each sixteenth, as a share of its mean over the four."""
    softened = np.sqrt(spectra)
    bass = np.add.reduceat(spectra[:, : _BASS_BINS[-1]], _BASS_BINS[:-1], axis=1)
    change = [
        _change(softened, first_bin, end_bin, span)
        for span in (_BAR // 2, _BAR)
        for first_bin, end_bin in pairwise(_REGISTER_BINS)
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
def _change(spectra: Floats, first_bin: int, end_bin: int, span: int) -> NDArray[np.float64]:
    """How much the sound turns at each sixteenth, counting only where it turns the most.

    A span of whole beats holds the same drums wherever it starts, so a syncopated rhythm cannot
    move these peaks. What is left is new chords and new parts, and those come on a beat.
    """
    distances = _distances(spectra, first_bin, end_bin, span)
    total = np.full(SIXTEENTHS, _LEAST_CHANGE**2)
    for at in range(1, len(distances) - 1):
        highest = True
        for near in range(max(0, at - SIXTEENTHS + 1), min(len(distances), at + SIXTEENTHS)):
            highest &= distances[at] >= distances[near]
        if highest:
            total[at % SIXTEENTHS] += distances[at] ** 2 * SIXTEENTHS / len(spectra)
    for sixteenth in range(SIXTEENTHS):
        total[sixteenth] = np.sqrt(total[sixteenth])
    return total


@njit(cache=True, nogil=True, fastmath=True)  # type: ignore[untyped-decorator]
def _distances(spectra: Floats, first_bin: int, end_bin: int, span: int) -> NDArray[np.float64]:
    """The cosine distance between the spans on either side of each sixteenth that has both."""
    bins = end_bin - first_bin
    sums = np.zeros((len(spectra) + 1, bins), np.float32)
    for at in range(len(spectra)):
        for index in range(bins):
            sums[at + 1, index] = sums[at, index] + spectra[at, np.uint64(first_bin + index)]
    distances = np.zeros(max(0, len(sums) - 2 * span))
    for at in range(len(distances)):
        first, middle, last = sums[at], sums[at + span], sums[at + 2 * span]
        both = old = new = np.float32(1e-12)
        for index in range(bins):
            before, after = middle[index] - first[index], last[index] - middle[index]
            both += before * after
            old += before * before
            new += after * after
        distances[at] = 1 - both / np.sqrt(float(old) * new)
    return distances

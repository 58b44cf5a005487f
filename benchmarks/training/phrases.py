"""Fit the weights that find a bar's place in its phrase, taking phrases from a track's start.

python -m benchmarks.training.phrases monitor/tracks/phrases.npy CORPUS/tune
"""

import numpy as np
from scipy import optimize, special

from benchmarks.training.labelled import examples_and_file
from monitor.tracks.phrases import PHRASE_BARS, in_bars, phrase_cues
from monitor.tracks.sounds import Sounds

BARS, PASSAGES, DECAY = 16, 4, 0.7
LATE = np.array([1, 0.01, 0.05, 0.01, 0.2, 0.01, 0.05, 0.01])
"""The odds that the true phrases are so many bars from the label, since intros vary in length."""


def example(_: np.ndarray, sounds: Sounds, start: int) -> list[np.ndarray]:
    """For some passages, the sums of the cues by their labelled place."""
    heard = in_bars(sounds, start % 4)
    if len(heard[0]) <= BARS:
        return []
    cues = phrase_cues(heard)
    return [
        np.roll(cues[first:][:BARS].reshape(-1, PHRASE_BARS, cues.shape[1]).sum(0), late, axis=0)
        for first in np.linspace(1, len(cues) - BARS, PASSAGES).astype(int)
        for late in [first - start // 4]
    ]


def fit(passages: np.ndarray) -> np.ndarray:
    counts = np.stack([np.roll(passages, -late, 1) for late in range(PHRASE_BARS)], 1)
    counts = counts.reshape(len(passages), PHRASE_BARS, -1)

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        chances = special.softmax(counts @ weights, axis=1)
        right = chances @ LATE
        slope = np.einsum("pl,plw->w", chances * (1 - LATE / right[:, None]), counts) / len(counts)
        return DECAY * weights @ weights - np.log(right).mean(), slope + 2 * DECAY * weights

    best = optimize.minimize(loss, np.zeros(counts.shape[2]), jac=True, method="L-BFGS-B")
    return best.x.reshape(PHRASE_BARS, -1).T


if __name__ == "__main__":
    examples, file = examples_and_file(__doc__, example)
    np.save(file, np.float16(fit(np.concatenate(examples))))

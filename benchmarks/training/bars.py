"""Fit the network that finds bar lines. It needs autograd, which setwatch itself does not.

python -m benchmarks.training.bars monitor/tracks/bars.npz CORPUS/tune
"""

import autograd
import autograd.numpy as xp
import numpy as np

from benchmarks.training.labelled import examples_and_file
from monitor.tracks.bars import bar_cues, downbeat_votes
from monitor.tracks.sounds import Sounds

WIDTH = 64
STEPS, BATCH, BEATS, RATE, DECAY = 2000, 24, 32, 4e-3, 0.1
DROPPED, JITTER = 0.3, 0.3
MISLABELLED = 0.03  # so that no passage pulls without limit
HINT = 0.3  # how much it counts that each bar should know the downbeat by itself

Example = tuple[np.ndarray, int]
"""A track's cues, and the number of a downbeat among them."""


def example(cues: np.ndarray, sounds: Sounds, downbeat: int) -> Example:
    return bar_cues(cues, sounds), downbeat


def surprise(scores, truth):
    odds = xp.exp(scores - xp.max(scores, -1, keepdims=True))
    return -xp.mean(xp.log(xp.sum(odds * truth, -1) / xp.sum(odds, -1) + MISLABELLED))


def loss(weights, cues, truth):
    votes = downbeat_votes(xp, weights, cues)
    return surprise(xp.mean(votes, 1), truth) + HINT * surprise(votes, truth[:, None])


def batch(examples: list[Example], random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    passages, places = [], []
    for index in random.integers(len(examples), size=BATCH):
        cues, downbeat = examples[index]
        start = random.integers(len(cues) - BEATS + 1)
        gains = random.normal(1, JITTER, cues.shape[1]) * (random.random(cues.shape[1]) > DROPPED)
        passages.append(cues[start : start + BEATS] * np.float32(gains / (1 - DROPPED)))
        places.append((downbeat - start) % 4)
    return np.stack(passages), np.eye(4, dtype=np.float32)[places]


def fit(examples: list[Example]) -> dict[str, np.ndarray]:
    """By AdamW."""
    random = np.random.default_rng(0)

    def matrix(rows: int, columns: int, gain: float) -> np.ndarray:
        return np.float32(random.normal(0, gain / rows**0.5, (rows, columns)))

    weights = {
        "own": matrix(examples[0][0].shape[1], WIDTH, 0.5),
        "own_bias": matrix(1, WIDTH, 0),
        "around": matrix(3 * WIDTH, WIDTH, 1),
        "around_bias": matrix(1, WIDTH, 0),
        "places": matrix(WIDTH, 4, 0.1),
    }
    means, squares = dict.fromkeys(weights, 0), dict.fromkeys(weights, 0)
    for step in range(1, STEPS + 1):
        rate = RATE * (1 - step / STEPS)
        for name, slope in autograd.grad(loss)(weights, *batch(examples, random)).items():
            means[name] = 0.9 * means[name] + 0.1 * slope
            squares[name] = 0.99 * squares[name] + 0.01 * slope**2
            move = means[name] / (np.sqrt(squares[name] / (1 - 0.99**step)) + 1e-8)
            weights[name] = np.float32(weights[name] * (1 - rate * DECAY) - rate * move)
    return weights


if __name__ == "__main__":
    examples, file = examples_and_file(__doc__, example)
    np.savez(file, **{name: np.float16(values) for name, values in fit(examples).items()})

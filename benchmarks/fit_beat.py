"""Fit the weights that tell the beat from the other sixteenths, in monitor/estimate/phase.py.

python -m benchmarks.fit_beat MUSIC [--blends 315]
"""

import argparse
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy.optimize import minimize

from benchmarks import sets
from monitor.config.estimate import Estimate
from monitor.estimate.deck import Deck
from monitor.estimate.phase import SIXTEENTHS, beat_chances
from monitor.taps import READINGS_PER_S, Layout, Tap

RIDGE = 0.005
FOLDS = 6
LAYOUT = Layout(sets.RATE, {Tap.DECK1: (0, 1)})


def examples(blend: sets.Blend) -> Iterator[tuple[str, np.ndarray]]:
    """Each deck's track, and its cues with the true beat first."""
    overlap = blend.start_s, blend.end_s
    sides = (
        (blend.outgoing, 0.0, (0.0, blend.end_s)),
        (blend.incoming, blend.offset_ms, (blend.start_s, blend.length_s // 1)),
    )
    for audio, (track, beat_ms, context) in zip(sets.mix_blend(blend)[1], sides, strict=True):
        deck = Deck(Tap.DECK1, LAYOUT, Estimate())
        for second in range(int(blend.length_s)):
            deck.history.add(audio[second * sets.RATE :], second * READINGS_PER_S, READINGS_PER_S)
            deck.follow_tempo(second + 1)
        if beats := deck.beats(blend.bpm, overlap, context):
            turns = np.exp(2j * np.pi * (beat_ms - beats.ticks_ms) * blend.bpm / 60_000)
            late = np.angle(turns.mean()) / (2 * np.pi) * SIXTEENTHS
            if abs(late - round(late)) < 0.15:
                yield track.path.name, np.roll(beats.cues, -round(late), axis=0)


def fit(cues: np.ndarray, names: np.ndarray) -> np.ndarray:
    """Each track counts alike, and each cue is shrunk in proportion to its spread."""
    spread = (cues - cues.mean(axis=1, keepdims=True)).std(axis=(0, 1))
    counts = Counter(names)
    shares = [1 / counts[name] for name in names]

    def loss(weights: np.ndarray) -> float:
        surprise = -np.log(beat_chances(cues, weights / spread)[:, 0])
        return np.average(surprise, weights=shares) + RIDGE * weights @ weights

    return minimize(loss, np.zeros(len(spread))).x / spread


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("music", type=Path, help="a folder of tracks with a tracks.csv")
    parser.add_argument("--blends", type=int, default=315)
    options = parser.parse_args()
    blends = sets.plan_blends(sets.read_tracks(options.music), options.blends, seed=1)
    names, cues = map(np.array, zip(*(each for b in blends for each in examples(b)), strict=True))
    folds = np.unique(names, return_inverse=True)[1] % FOLDS
    right = sum(
        np.sum((cues[out] @ fit(cues[~out], names[~out])).argmax(axis=1) == 0)
        for out in (folds == fold for fold in range(FOLDS))
    )
    print(f"Right on {right} of {len(names)} decks, each with its track left out of the fit.")
    print(fit(cues, names).round(2).tolist())


if __name__ == "__main__":
    main()

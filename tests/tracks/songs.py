"""Synthetic tracks with known beats, bars and phrases."""

import numpy as np

from tests.decks.music import chords, clock, drums
from tests.media import encode

RATE = 16_000


def song(seconds=24, bpm=128, downbeat_s=0.25, seed=0, beats=None):
    """A minor. The hats come and go with each phrase of eight bars."""
    time = clock(seconds, RATE)
    beats = (time - downbeat_s) * bpm / 60 if beats is None else beats
    sound = drums(beats, seed, hats=0.12 * (beats // 32 % 2)) + chords(time, beats / 4)
    return sound.astype(np.float32)[:, None]


def save(path, tags=None, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    return encode(path, song(**options), RATE, **tags or {})

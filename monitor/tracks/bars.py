"""Which beat starts a bar, in 4/4.

Chords change, parts come and go, repeats begin and fills end on bar lines. A small network weighs
those changes at each beat, and the whole track votes. `xp` is numpy, or autograd's while it is
being fitted.
"""

from collections.abc import Mapping
from functools import cache
from importlib.resources import files
from typing import Any

import numpy as np

from monitor.decks.estimated.history import Floats
from monitor.decks.estimated.network import TWELFTHS
from monitor.tracks.merge import BAR_BEATS
from monitor.tracks.sounds import Sounds, novelty, standard, turns

_SPANS = (1, 2, 4, 8, 16)
_LAGS = (1, 4, 8, 16)
_REPEAT_BARS = 16
_NEAREST_SPANS, _REPEAT_SPANS = (2, 4), (4, 8)
_REACHES = (-1, 0, 1)


def find_downbeat(cues: Floats, sounds: Sounds) -> tuple[int, float]:
    """The first beat that starts a bar, and the chance that it does."""
    votes = downbeat_votes(np, _weights(), bar_cues(cues, sounds))
    scores = votes.mean(axis=0, dtype=np.float64)
    odds = np.exp(scores - scores.max())
    return int(odds.argmax()), float(odds.max() / odds.sum())


def bar_cues(cues: Floats, sounds: Sounds) -> Floats:
    """A row for each beat, saying how it differs from the track's other beats."""
    changes = [novelty(sound, span) for sound in sounds for span in _SPANS]
    for sound in sounds:
        for lag in _LAGS:
            step = sound[lag:] - sound[:-lag]
            for part in (step.clip(min=0), step.clip(max=0)):
                changes.append(np.pad(np.linalg.norm(part, axis=1), (lag, 0), "median"))
        changes += _repeats(sound)
    onsets = [
        cues[:, 0],
        cues[:, 1 : TWELFTHS // 2].mean(axis=1),
        cues[:, TWELFTHS // 2 :].mean(axis=1),
    ]
    return standard(np.hstack([np.transpose(changes), *onsets]))


def _repeats(sound: Floats) -> list[Floats]:
    """Where the music starts or stops repeating itself, which shows even if no part changes."""
    lags = range(BAR_BEATS, len(sound), BAR_BEATS)[:_REPEAT_BARS]
    earlier, later = np.full((2, len(sound), len(lags)), np.nan, np.float32)
    for column, lag in enumerate(lags):
        apart = np.linalg.norm(sound[lag:] - sound[:-lag], axis=1)
        earlier[lag:, column] = later[:-lag, column] = apart
    signs = []
    for side in (earlier, later):
        nearest = np.fmin.reduce(side, axis=1)
        nearest[np.isnan(nearest)] = np.nanmedian(nearest)
        signs += [nearest, *(np.pad(turns(nearest, n), (n, n - 1)) for n in _NEAREST_SPANS)]
    both = np.hstack([earlier, later])
    both = np.where(np.isnan(both), np.nanmean(both, axis=0), both)
    return signs + [novelty(both, span) for span in _REPEAT_SPANS]


def downbeat_votes(xp: Any, weights: Mapping[str, Any], cues: Any) -> Any:
    """From (..., beats, cues), the log odds that each of every four beats is the downbeat."""
    own = xp.maximum(0, cues @ weights["own"] + weights["own_bias"])
    around = xp.concatenate([xp.roll(own, reach, -2) for reach in _REACHES], -1)
    places = xp.maximum(0, around @ weights["around"] + weights["around_bias"]) @ weights["places"]
    bars = places.shape[-2] // BAR_BEATS
    return sum(
        xp.roll(places[..., beat : bars * BAR_BEATS : BAR_BEATS, :], beat, -1)
        for beat in range(BAR_BEATS)
    )


@cache
def _weights() -> dict[str, Floats]:
    with files(__package__).joinpath("bars.npz").open("rb") as file:
        return {name: values.astype(np.float32) for name, values in np.load(file).items()}

"""Where a track's phrases start: every eight bars, except where the music says otherwise."""

import numpy as np
from numpy.typing import NDArray

from monitor.tracks.merge import BAR_BEATS
from monitor.tracks.sounds import Sounds, novelty, standard

Values = NDArray[np.float64]

_LONGEST_BARS = 12
_LENGTH_CHANCES = np.full(_LONGEST_BARS + 1, 0.002)
_LENGTH_CHANCES[[0, 2, 4, 6, 8, 10, 12]] = 0, 0.005, 0.03, 0.005, 0.93, 0.005, 0.01
_SPANS_BARS = (1, 2, 4, 8)
_EVIDENCE = 1.5  # log odds of a boundary, for each standard deviation of change
_LEAST_CHANCE = 0.2


def find_phrases(sounds: Sounds, first_downbeat: int) -> list[tuple[int, float]]:
    """The beat on which each phrase starts, and the chance that one does."""
    changes = [
        standard(novelty(sound, bars * BAR_BEATS)[first_downbeat::BAR_BEATS])
        for sound in (sounds.levels, sounds.rhythm, sounds.notes)
        for bars in _SPANS_BARS
    ]
    change = np.mean(changes, axis=0)
    padded = np.pad(change, 1, "edge")
    peaks = standard(change - (padded[2:] + padded[:-2]) / 4)
    chances = _boundary_chances(_EVIDENCE * peaks.astype(np.float64))
    return [
        (first_downbeat + BAR_BEATS * int(bar), float(chances[bar]))
        for bar in np.flatnonzero(chances > _LEAST_CHANCE)
    ]


def _boundary_chances(evidence: Values) -> Values:
    """Over every way to cut the bars into phrases. The track may start and end within one."""
    before, after = _forward(evidence), _forward(evidence[::-1])[::-1]
    ends = np.log(_unfinished()[: len(evidence)])
    total = np.logaddexp.reduce(before[::-1][: len(ends)] + ends)
    return np.asarray(np.exp(before + after - evidence - total).clip(0, 1))


def _forward(evidence: Values) -> Values:
    """For each bar, the log weight of all cuts up to it that start a phrase there."""
    weights = np.full(len(evidence), -np.inf)
    weights[:_LONGEST_BARS] = np.log(_unfinished()[: len(evidence)])
    lengths = np.log(_LENGTH_CHANCES[1:])
    for bar, own in enumerate(evidence):
        earlier = weights[:bar][::-1][:_LONGEST_BARS]
        ways = np.append(earlier + lengths[: len(earlier)], weights[bar])
        weights[bar] = own + np.logaddexp.reduce(ways)
    return weights


def _unfinished() -> Values:
    """The chance that a phrase lasts more than 0 bars, more than 1, and so on."""
    return np.cumsum(_LENGTH_CHANCES[:0:-1])[::-1]

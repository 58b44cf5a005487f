"""Where a track's phrases start: every eight bars, except where the music says otherwise."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from monitor.decks.estimated.history import Floats
from monitor.tracks.merge import BAR_BEATS
from monitor.tracks.sounds import Sounds, novelty, standard

Values = NDArray[np.float64]

_MIN_BARS = 10
_LONGEST_BARS = 12
_LENGTH_CHANCES = np.full(_LONGEST_BARS, 0.0004)  # from one bar up
_LENGTH_CHANCES[[1, 3, 5, 7, 9, 11]] = 0.001, 0.006, 0.001, 0.9866, 0.001, 0.002
_LOG_LENGTHS = np.log(_LENGTH_CHANCES)
_LOG_UNFINISHED = np.log(np.cumsum(_LENGTH_CHANCES[::-1])[::-1])  # after 0 bars, after 1, ...
_SPANS_BARS = (1, 2, 4)
_LAGS_BARS = (1, 2, 4)
_EVIDENCE = 1.3  # log odds of a boundary, for each standard deviation of change


def find_phrases(sounds: Sounds, first_downbeat: int) -> list[tuple[int, float]]:
    """The beat on which each phrase starts, and the chance that one does."""
    count = (len(sounds.levels) - first_downbeat) // BAR_BEATS
    if count < _MIN_BARS:
        return []
    beats = slice(first_downbeat, first_downbeat + count * BAR_BEATS)
    changes = [
        change
        for sound in (sounds.levels, sounds.rhythm, sounds.notes)
        for change in _changes(sound[beats].reshape(count, BAR_BEATS, -1))
    ]
    change = np.pad(np.mean(changes, axis=0), 1, "edge")
    peaks = standard(change[1:-1] - (change[2:] + change[:-2]) / 4)
    evidence = _EVIDENCE * peaks.astype(np.float64)
    chances = _boundary_chances(evidence)
    return [(first_downbeat + BAR_BEATS * bar, float(chances[bar])) for bar in _best_cut(evidence)]


def _changes(bars: Floats) -> Iterator[Floats]:
    """Signs that each bar starts something. Where a sign cannot be read, near an end, it is 0."""
    means, patterns = bars.mean(axis=1), bars.reshape(len(bars), -1)
    yield from (novelty(means, span) for span in _SPANS_BARS)
    yield np.pad(standard(np.linalg.norm(np.diff(means, axis=0).clip(min=0), axis=1)), (1, 0))
    # A phrase's first bar repeats none just before it, and the last is not repeated just after.
    reach = max(_LAGS_BARS)
    apart = [np.linalg.norm(patterns[lag:] - patterns[:-lag], axis=1) for lag in _LAGS_BARS]
    from_earlier = np.min([each[reach - len(bars) :] for each in apart], axis=0)
    from_later = np.min([each[: len(bars) - reach] for each in apart], axis=0)
    yield np.pad(standard(np.diff(from_earlier)), (reach + 1, 0))
    yield np.pad(standard(-np.diff(from_later)), (1, reach))


def _best_cut(evidence: Values) -> list[int]:
    """The likeliest bars to start the phrases. The track may start and end within one."""
    weights = _forward(evidence, np.maximum)
    starts = [len(weights) - 1 - int(_before(weights, len(weights), _LOG_UNFINISHED).argmax())]
    while (ways := _ways_to(weights, starts[-1])).argmax() < len(ways) - 1:
        starts.append(starts[-1] - 1 - int(ways.argmax()))
    return starts[::-1]


def _boundary_chances(evidence: Values) -> Values:
    """Over every way to cut the bars into phrases."""
    before, after = _forward(evidence, np.logaddexp), _forward(evidence[::-1], np.logaddexp)[::-1]
    total = np.logaddexp.reduce(_before(before, len(before), _LOG_UNFINISHED))
    return np.asarray(np.exp(before + after - evidence - total).clip(0, 1))


def _forward(evidence: Values, combine: np.ufunc) -> Values:
    """For each bar, the log weight of the cuts up to it that start a phrase there."""
    weights = np.zeros(len(evidence))
    for bar, own in enumerate(evidence):
        weights[bar] = own + combine.reduce(_ways_to(weights, bar))
    return weights


def _ways_to(weights: Values, bar: int) -> Values:
    """After a phrase of each length, and last as the track's first boundary."""
    first = _LOG_UNFINISHED[bar] if bar < _LONGEST_BARS else -np.inf
    return np.append(_before(weights, bar, _LOG_LENGTHS), first)


def _before(weights: Values, bar: int, by_length: Values) -> Values:
    earlier = weights[:bar][::-1][:_LONGEST_BARS]
    return earlier + by_length[: len(earlier)]

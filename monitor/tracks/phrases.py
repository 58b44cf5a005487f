"""Where a track's phrases start: every eight bars, except where the music says otherwise."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.decks.estimated.history import Floats
from monitor.tracks.merge import BAR_BEATS
from monitor.tracks.sounds import Sounds, standard

Values = NDArray[np.float64]

_MIN_BARS = 10
_LONGEST_BARS = 12
_LOG_LENGTHS = np.array([-20.0, -14, -20, -7, -20, -14, -20, 0, -20, -14, -20, -9])  # from 1 bar up
_LOG_UNFINISHED = np.logaddexp.accumulate(_LOG_LENGTHS[::-1])[::-1]  # after 0 bars, after 1, ...
_SPANS_BARS = (2, 4)
_LAGS_BARS = (1, 2, 4)
_LEAST_CHANGE = 0.25  # of the variance from beat to beat
# Log odds of a boundary, for each standard deviation of change and for its square. So a drop or a
# break starts a phrase wherever it falls, and what lies beyond it has little say.
_EVIDENCE, _STRONG_EVIDENCE = 3.5, 0.7
_REPEATS = 3  # the signs of a boundary repeat each other, so its odds come out too high


def find_phrases(sounds: Sounds, first_downbeat: int) -> list[tuple[int, float]]:
    """The beat on which each phrase starts, and the chance that one does."""
    count = (len(sounds.levels) - first_downbeat) // BAR_BEATS
    if count < _MIN_BARS:
        return []
    beats = slice(first_downbeat, first_downbeat + count * BAR_BEATS)
    heard = [
        sound[beats].reshape(count, BAR_BEATS, -1)
        for sound in (sounds.levels, sounds.rhythm, sounds.notes)
    ]
    if all(map(_is_one_loop, heard)):
        return []
    levels, rhythm, notes = map(_change, heard)
    change = standard(levels + rhythm + 2 * notes).astype(np.float64)
    evidence = _EVIDENCE * change + _STRONG_EVIDENCE * change.clip(min=0) ** 2
    chances = _boundary_chances(evidence)
    odds, against = chances ** (1 / _REPEATS), (1 - chances) ** (1 / _REPEATS)
    chances = odds / (odds + against)
    return [(first_downbeat + BAR_BEATS * bar, float(chances[bar])) for bar in _best_cut(evidence)]


def _is_one_loop(bars: Floats) -> bool:
    """Then any bar could start a phrase. The first and last may be cut short."""
    lag, inner = max(_LAGS_BARS), bars[1:-1]
    change = np.square(inner[lag:] - inner[:-lag]).mean(axis=(1, 2)).max()
    return bool(change < _LEAST_CHANGE * inner.var(axis=(0, 1)).mean())


def _change(bars: Floats) -> Floats:
    """The sum of the signs that each bar starts something. Near an end, some cannot be read."""
    apart = _distances(bars.reshape(len(bars), -1))
    entries = np.linalg.norm(np.diff(bars.mean(axis=1), axis=0).clip(min=0), axis=1)
    # A phrase's first bar repeats none just before it, and the last is not repeated just after.
    reach = max(_LAGS_BARS)
    lagged = [apart.diagonal(lag) for lag in _LAGS_BARS]
    from_earlier = np.min([each[reach - len(bars) :] for each in lagged], axis=0)
    from_later = np.min([each[: len(bars) - reach] for each in lagged], axis=0)
    endings = 2 * standard(-np.diff(from_later)) + standard(-np.diff(lagged[-1]))
    return np.asarray(
        np.pad(standard(entries), (1, 0))
        + np.pad(standard(np.diff(from_earlier)), (reach + 1, 0))
        + np.pad(endings, (1, reach))
        + 2 * sum(_contrast(apart, span) for span in _SPANS_BARS)
    )


def _distances(rows: Floats) -> Floats:
    """Between every two rows."""
    rows = rows - rows.mean(axis=0)
    squares = np.square(rows).sum(axis=1)
    return np.asarray(np.sqrt((squares[:, None] + squares - 2 * rows @ rows.T).clip(min=0)))


def _contrast(apart: Floats, span: int) -> Floats:
    """Foote's novelty: how much more the bars on either side differ across a line than within."""
    sides = np.repeat([-1, 1], span)
    squares = sliding_window_view(apart, (2 * span, 2 * span))
    return np.pad(standard(-np.einsum("bbij,i,j->b", squares, sides, sides)), (span, span - 1))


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

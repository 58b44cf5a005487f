"""Where a track's phrases start: every eight bars, except where the music says otherwise.

Much music fits two counts about equally well, most often four bars apart. If the intro could tip
that choice, each edit of a track would have other phrases. So what follows a bar decides between
those two, and what came before has a say only among the rest, and only where it is clear.
"""

from functools import cache
from importlib.resources import files

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from monitor.decks.estimated.history import Floats
from monitor.tracks.merge import BAR_BEATS
from monitor.tracks.sounds import Sounds

Values = NDArray[np.float64]

PHRASE_BARS = 8
_MIN_BARS = 10
_LAST_BARS = 28  # little follows these, so they are judged together
_CLEAR_LEAD = 1.0  # in log odds
_LAGS_BARS = (1, 2, 4)
_SPANS_BARS = (2, 4)
_CONTRAST_GAINS = (0.09, 0.09, 0.18)  # of the levels, rhythm and notes
_LEAST_CHANGE = 0.25  # of the variance from beat to beat

# The log odds that a phrase ends with a bar, by that bar's place in it.
_ENDING = np.array([-6, -4.5, -6, -2.25, -6, -4.5, -6, 0])
# A marked change starts a phrase wherever it falls. Levels are logs of power.
_STRONG_EVIDENCE, _STRONG_GAIN = 1.5, 0.5
_DROP_BARS, _DROP_LEVEL = 2, 1.0
_PART_BARS, _PART_LEVEL = 4, 1.5
_LEVEL_GAIN = 3.0


def find_phrases(sounds: Sounds, first_downbeat: int) -> list[tuple[int, float]]:
    """The beat on which each phrase starts, and the chance that one does."""
    by_bar = in_bars(sounds, first_downbeat)
    if len(by_bar[0]) < _MIN_BARS or all(map(_is_one_loop, by_bar)):
        return []
    evidence = phrase_cues(by_bar) @ _weights()
    evidence[:, 0] += _STRONG_GAIN * (evidence[:, 0] - _STRONG_EVIDENCE).clip(min=0)
    evidence[:, 0] += _LEVEL_GAIN * _drops_and_parts(by_bar[0].mean(axis=1))
    evidence[:, 0] += np.dot(_CONTRAST_GAINS, [_contrast(bars) for bars in by_bar])
    scores = _scores_from_later(evidence) + _scores_from_earlier(evidence)
    # Against the next best count alone. Were a near-tie left out, it would leave a hole.
    chances = 1 / (1 + np.exp(scores[:, 1:].max(axis=1) - scores.max(axis=1)))
    starts = np.flatnonzero(scores.argmax(axis=1) == 0).tolist()
    return [(first_downbeat + BAR_BEATS * bar, float(chances[bar])) for bar in starts]


def in_bars(sounds: Sounds, first_downbeat: int) -> list[Floats]:
    """The levels, rhythm and notes, each shaped (bars, beats, values)."""
    count = max(0, len(sounds.levels) - first_downbeat) // BAR_BEATS
    return [
        sound[first_downbeat:][: count * BAR_BEATS].reshape(count, BAR_BEATS, sound.shape[1])
        for sound in (sounds.levels, sounds.rhythm, sounds.notes)
    ]


def phrase_cues(by_bar: list[Floats]) -> Values:
    """A row for each bar. A cue is 0 where it would run over an end."""
    return np.transpose(
        [_against_later(sign, len(bars)) for bars in by_bar for sign in _signs(bars)]
    )


def _signs(bars: Floats) -> list[Floats]:
    """Of a change at each bar line, from the second."""
    steps = np.diff(bars.mean(axis=1), axis=0)
    fills = bars[:-2, -1] - bars[2:, -1]
    crashes = bars[1:-2, 0] - np.maximum(bars[2:-1, 0], bars[3:, 0])
    changes = steps.clip(min=0), steps.clip(max=0), fills, crashes.clip(min=0)
    # A phrase's last bar is not repeated just after, and its first often is.
    apart = [np.linalg.norm(bars[lag:] - bars[:-lag], axis=(1, 2)) for lag in _LAGS_BARS]
    apart.append(np.min([each[: len(apart[-1])] for each in apart], axis=0))
    return [*(np.linalg.norm(each, axis=1) for each in changes), *map(np.diff, apart)]


def _against_later(sign: Floats, bars: int) -> Values:
    """In standard deviations from the mean of the sign from there on."""
    moments = np.cumsum(np.vander(sign[::-1].astype(np.float64), 3), axis=0)[::-1]
    squares, sums, counts = moments[np.arange(len(sign)).clip(max=max(0, bars - 1 - _LAST_BARS))].T
    spreads = np.sqrt((squares / counts - (sums / counts) ** 2).clip(min=0))
    return np.pad((sign - sums / counts) / (spreads + 1e-6), (1, bars - 1 - len(sign)))


def _contrast(bars: Floats) -> Values:
    """Foote's novelty: how much more the bars on either side differ across a line than within."""
    rows = bars.reshape(len(bars), -1).astype(np.float64)
    squares = np.square(rows).sum(axis=1)
    apart = np.sqrt((squares[:, None] + squares - 2 * rows @ rows.T).clip(min=0))
    contrast = np.zeros(len(bars))
    for span in _SPANS_BARS:
        sides = np.repeat([-1, 1], span)
        around = sliding_window_view(apart, (2 * span, 2 * span))
        sign = -np.einsum("bbij,i,j->b", around, sides, sides)
        contrast += np.pad(_against_later(sign, len(sign) + 1), span - 1)
    return contrast


def _is_one_loop(bars: Floats) -> bool:
    """Then any bar could start a phrase. The first and last may be cut short."""
    lag, inner = max(_LAGS_BARS), bars[1:-1]
    change = np.square(inner[lag:] - inner[:-lag]).mean(axis=(1, 2)).max()
    return bool(change < _LEAST_CHANGE * inner.var(axis=(0, 1)).mean())


def _drops_and_parts(levels: Floats) -> Floats:
    """How clearly at each bar the bass comes in, or any band comes or goes, and stays so."""
    drops = _lasting_rises(levels[:, :1], _DROP_BARS) - _DROP_LEVEL
    parts = _lasting_rises(np.hstack([levels, -levels]), _PART_BARS) - _PART_LEVEL
    return np.asarray(drops.clip(min=0) + parts.clip(min=0))


def _lasting_rises(levels: Floats, bars: int) -> Floats:
    after = sliding_window_view(levels[1:], bars, axis=0).min(axis=2)
    return np.pad((after - levels[: len(after)]).max(axis=1), (1, bars - 1))


def _scores_from_later(evidence: Values) -> Values:
    """For each bar and place in a phrase, the log weight of the best count from there on."""
    scores = evidence.copy()
    for bar in reversed(range(len(scores) - 1)):
        later = scores[bar + 1]
        scores[bar] += np.maximum(np.append(later[1:], -np.inf), later[0] + _ENDING)
    return scores


def _scores_from_earlier(evidence: Values) -> Values:
    """The same of the best count up to each bar, as far as that has a say."""
    scores, earlier = np.empty_like(evidence), np.zeros(PHRASE_BARS)
    last = max(0, len(scores) - _LAST_BARS)
    for bar, own in enumerate(evidence):
        either_half = np.maximum(earlier, np.roll(earlier, PHRASE_BARS // 2))
        clear = np.minimum(either_half, either_half.max() - _CLEAR_LEAD)
        scores[bar] = earlier if bar > last else clear
        earlier = own + (clear if bar == last else earlier)
        earlier = np.append((earlier + _ENDING).max(), earlier[:-1])
    return scores


@cache
def _weights() -> Values:
    """The log odds that each cue gives for each place in a phrase."""
    with files(__package__).joinpath("phrases.npy").open("rb") as file:
        return np.asarray(np.load(file), np.float64)

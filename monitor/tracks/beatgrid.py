"""A whole track's beats: at one tempo if that fits, and otherwise following the music."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from monitor.decks.estimated.beats import at_strongest_onset, twelfth_onsets
from monitor.decks.estimated.history import POWER_RATE, Floats, History
from monitor.decks.estimated.network import TWELFTHS, beat_cues, twelfth_chances
from monitor.decks.estimated.onsets import (
    Times,
    beat_lengths,
    find_onsets,
    follow,
    step_patterns,
    straighten,
)
from monitor.decks.estimated.tempo import (
    LOCAL_DELAY_S,
    LOCAL_S,
    LONG_COMB,
    MIDDLE_BPM,
    SHORT_COMB,
    SLOWEST_BPM,
    Repetition,
    comb_strengths,
    in_octave_of,
    pulse_near,
    strongest_pulse,
)

MIN_BEATS = 16

_MIN_PULSE = 0.04  # noise stays under this over a whole track
_RIVAL_PULSE = 0.5  # of the strongest; a dotted figure can outweigh the beat
_TEMPO_DOUBT = 0.001  # of the comb's tempo
_DRIFT_STEP = 0.01  # beats over the whole track
_ROUND_BPM_MS = 1.5  # a whole-numbered tempo is taken if it moves no beat further
_PASSAGE_BEATS = 32
_LEAST_CHANCE = 0.02  # no passage can rule a twelfth out
_SURE_PASSAGES = 3  # a track's passages repeat each other, and so do their mistakes
_CLEAR_ATTACK = 0.06

_SHARPER = 1.2  # how much better a variable grid must fit
_WIDEST_MOVE = 1.28  # short of 4/3, which is how a dotted figure reads
_SLIDE_COST, _JUMP_COST = 0.02, 0.8  # in strength times seconds; a slide is by 0.14%
_SMOOTH_BEATS = 7
_EARLIEST_MS = 20  # a track that starts on a beat may seem to start just after it


class Beatgrid(NamedTuple):
    beats_ms: Times
    bpm: float | None
    """None if the grid is variable."""
    confidence: float
    cues: Floats
    """Shaped (beats, twelfths, cues), from the first beat."""


class _Reading(NamedTuple):
    """What the network makes of a grid that ticks in step with the music."""

    ticks: Times
    profile: Floats
    cues: Floats
    chances: Times
    """Shaped (passages, twelfths + 1), as `twelfth_chances` gives them."""

    @property
    def right_tempo(self) -> float:
        return float(1 - self.chances[:, TWELFTHS].mean())


def find_beatgrid(history: History) -> Beatgrid | None:
    """None for a track with no pulse, or too short to show one."""
    repetition = Repetition(history)
    for second in range(history.seconds):
        repetition.add(second)
    length_ms = history.seconds * POWER_RATE
    rises, amplitudes = find_onsets(history.power(0, length_ms))
    onsets = rises[0::2] + rises[1::2]

    def read(ticks: Times) -> _Reading:
        ticks, profile = at_strongest_onset(rises, ticks)
        ticks = _filled(ticks, length_ms)
        cues = beat_cues(history, 0, rises, amplitudes, ticks)
        return _Reading(ticks, profile, cues, _passage_chances(cues))

    grids = [
        _best_fit(onsets, repetition, bpm, history.seconds)
        for bpm in _tempos(repetition.over(0, history.seconds))
        if history.seconds * bpm / 60 >= MIN_BEATS
    ]
    if not grids:
        return None
    readings = [(read(ticks), bpm) for ticks, bpm in grids]
    reading, bpm = max(readings, key=lambda each: each[0].right_tempo)
    return _on_the_beat(reading, bpm, length_ms)


def _tempos(correlation: Floats) -> list[float]:
    best = strongest_pulse(correlation, LONG_COMB)
    if best.strength < _MIN_PULSE:
        return []
    rivals = [
        pulse_near(correlation, LONG_COMB, in_octave_of(best.bpm * ratio, MIDDLE_BPM))
        for ratio in (3 / 4, 4 / 3)
    ]
    return [best.bpm, *(r.bpm for r in rivals if r.strength > _RIVAL_PULSE * best.strength)]


def _best_fit(
    onsets: Floats, repetition: Repetition, bpm: float, seconds: int
) -> tuple[Times, float | None]:
    length_ms = seconds * POWER_RATE
    guess = np.arange(0, length_ms, 60_000 / bpm)
    reach = max(0.1, _TEMPO_DOUBT * len(guess))
    drifts = np.arange(-reach, reach, _DRIFT_STEP)
    steady, sharpness = straighten(step_patterns(onsets, guess), guess, drifts)
    bpm = 60_000 / float(steady[1] - steady[0])

    ticks = _ticks_along(_tempo_path(repetition, bpm, seconds))
    for _ in range(2):
        ticks, tightness = follow(step_patterns(onsets, ticks), ticks)
        ticks = _smoothed(ticks)
    if tightness > _SHARPER * sharpness:
        return ticks, None
    if abs(round(bpm) / bpm - 1) * length_ms / 2 < _ROUND_BPM_MS:
        bpm = float(round(bpm))
    return np.arange(0, length_ms, 60_000 / bpm), bpm


def _tempo_path(repetition: Repetition, bpm: float, seconds: int) -> Times:
    """Each second's tempo, by the Viterbi algorithm: a move must pay for itself in pulse."""
    strengths = np.array([comb_strengths(repetition.row(s), SHORT_COMB) for s in range(seconds)])
    per_octave = strengths.shape[1]
    reach = int(per_octave * np.log2(_WIDEST_MOVE))
    steps = round(per_octave * np.log2(bpm / SLOWEST_BPM)) + np.arange(-reach, reach + 1)
    scores = strengths.take(steps, axis=1, mode="wrap")
    slope = _SLIDE_COST * np.arange(len(steps))
    for last, now in pairwise(scores):
        up = np.maximum.accumulate(last + slope) - slope
        down = np.maximum.accumulate((last - slope)[::-1])[::-1] + slope
        now += np.maximum(np.maximum(up, down), last.max() - _JUMP_COST)
    path = [int(scores[-1].argmax())]
    for earlier in scores[-2::-1]:
        costs = np.minimum(np.abs(slope - slope[path[-1]]), _JUMP_COST)
        path.append(int((earlier - costs).argmax()))
    return np.asarray(SLOWEST_BPM * 2 ** (steps[path[::-1]] / per_octave))


def _ticks_along(bpms: Times) -> Times:
    seconds = np.arange(len(bpms) + 1)
    # A second is compared with those before it, so its tempo was true a little earlier.
    true_s = seconds[:-1] + (LOCAL_S + 1) / 2 - LOCAL_DELAY_S
    beats = np.append(0, np.cumsum(np.interp(seconds[:-1] + 0.5, true_s, bpms) / 60))
    return np.asarray(np.interp(np.arange(beats[-1]), beats, seconds * 1000.0))


def _smoothed(ticks: Times) -> Times:
    window = np.hanning(_SMOOTH_BEATS + 2)[1:-1]
    padded = np.pad(ticks, _SMOOTH_BEATS // 2, "reflect", reflect_type="odd")
    return np.convolve(padded, window / window.sum(), "valid")


def _filled(ticks: Times, length_ms: int) -> Times:
    """Run on or cut back at each end, from the last tick before the track to the last in it."""
    longer = np.pad(ticks, 3, "reflect", reflect_type="odd")
    return np.asarray(
        longer[(longer + beat_lengths(longer) >= -_EARLIEST_MS) & (longer < length_ms)]
    )


def _passage_chances(cues: Floats) -> Times:
    length = _PASSAGE_BEATS * TWELFTHS
    last = max(0, len(cues) - length)
    starts = np.linspace(0, last // TWELFTHS, last // length + 2).astype(int) * TWELFTHS
    return np.array([twelfth_chances(cues[start : start + length]) for start in np.unique(starts)])


def _on_the_beat(reading: _Reading, bpm: float | None, length_ms: int) -> Beatgrid:
    ticks, profile, cues, chances = reading
    votes = np.log(chances[:, :TWELFTHS] + chances[:, TWELFTHS:] / TWELFTHS + _LEAST_CHANCE)
    odds = np.exp(votes.mean(axis=0) * min(len(votes), _SURE_PASSAGES))
    twelfth = int(odds.argmax())
    places, attacks = twelfth_onsets(profile, ticks)
    beats = ticks + places[twelfth] * beat_lengths(ticks)
    doubts = (
        odds[twelfth] / odds.sum(),
        2 * reading.right_tempo,
        attacks[twelfth] / _CLEAR_ATTACK / 2,
    )
    by_beat = cues[twelfth : twelfth - TWELFTHS].reshape(-1, TWELFTHS, cues.shape[1])
    first, end = np.searchsorted(beats, [-_EARLIEST_MS, length_ms])
    return Beatgrid(beats[first:end], bpm, float(min(doubts)), by_beat[first:])

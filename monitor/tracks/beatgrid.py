"""A whole track's beats: at one tempo if that fits, and otherwise following the music."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.decks.estimated.beats import at_strongest_onset, twelfth_onsets
from monitor.decks.estimated.history import BANDS, POWER_RATE, Floats, History
from monitor.decks.estimated.network import BAR, TWELFTHS, beat_cues, twelfth_chances
from monitor.decks.estimated.onsets import (
    Spectra,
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
from monitor.tracks.merge import BAR_BEATS

_MIN_BEATS = 20
_MIN_PULSE = 0.04  # noise stays under this over a whole track
_RIVAL_PULSE = 0.5  # of the strongest; a dotted figure can outweigh the beat
_TEMPO_DOUBT = 0.001  # of the comb's tempo
_DRIFT_STEP = 0.01  # beats over the whole track
_ROUND_BPM_MS = 1.5  # a whole-numbered tempo is taken if it moves no beat further
_EARLIEST_MS = 20  # a track that starts on a beat may seem to start just after it

_STRETCH_BEATS, _STRETCH_MS = 128, 30_000
_ONSET_REACH_S = 1
_CUE_REACH_BEATS = 7  # a cue depends on nothing further away
_PASSAGE_BEATS = 32
_LEAST_CHANCE = 0.02  # no passage can rule a twelfth out
_SURE_PASSAGES = 3  # a track's passages repeat each other, and so do their mistakes
_BEYOND_DOUBT = 0.9  # with this much agreement, no other tempo is tried
_CLEAR_ATTACK = 0.06  # gives a confidence of 0.5

# A variable grid always fits the onsets a little better, as it also follows slow instruments.
_SHARPER, _FAR_SHARPER = 1.2, 3.0
_MORE_AGREEMENT = 0.1  # the network must be this much surer of one that is not far sharper
_WIDEST_MOVE = 1.28  # short of 4/3, which is how a dotted figure reads
_SLIDE_COST, _JUMP_COST = 0.02, 0.8  # in strength times seconds; a slide is by 0.14%
_SLIP_BARS, _SLIP_COST = 4, 20.0  # in log odds: five bars that are sure of another beat
_SMOOTH_BEATS = 7


class Beatgrid(NamedTuple):
    beats_ms: Times
    bpm: float | None
    """None if the grid is variable."""
    confidence: float
    cues: Floats
    """Shaped (beats, twelfths, cues), from the first beat."""


class _Trial(NamedTuple):
    """A grid that ticks in step with the music, and what the network makes of it."""

    ticks: Times
    bpm: float | None
    profile: Floats
    cues: Floats
    chances: Times
    """A row for each passage, as `twelfth_chances` gives it."""

    @property
    def right_tempo(self) -> float:
        return float(1 - self.chances[:, TWELFTHS].mean())

    @property
    def agreement(self) -> float:
        """The share of the track that puts the beat on one and the same twelfth."""
        return float(self.chances[:, :TWELFTHS].mean(axis=0).max())


def find_beatgrid(history: History, length_s: float) -> Beatgrid | None:
    """None for a track with no pulse, or too short to show one."""
    search = _Search(history, length_s)
    correlation = search.repetition.over(0, history.seconds)
    bpm, strength = strongest_pulse(correlation, LONG_COMB)
    if strength < _MIN_PULSE or length_s * bpm / 60 < _MIN_BEATS:
        return None
    trials = [search.near(bpm)]
    for ratio in (3 / 4, 4 / 3) if trials[0].agreement < _BEYOND_DOUBT else ():
        rival = pulse_near(correlation, LONG_COMB, in_octave_of(bpm * ratio, MIDDLE_BPM))
        # Where the tempo varies, the strongest pulse of the whole says little.
        if rival.strength > _RIVAL_PULSE * strength or trials[0].bpm is None:
            trials.append(search.near(rival.bpm))
    best = max(trials, key=lambda trial: trial.right_tempo + trial.agreement)
    return _on_the_beat(best, search.length_ms)


class _Search:
    def __init__(self, history: History, length_s: float) -> None:
        self.length_ms = int(length_s * 1000)
        self.repetition = Repetition(history)
        for second in range(history.seconds):
            self.repetition.add(second)
        self._history = history
        self._rises = np.empty((BANDS, history.seconds * POWER_RATE), np.float32)
        for first in range(0, self._rises.shape[1], _STRETCH_MS):
            start, rises, _ = self._onsets_around(first, first + _STRETCH_MS)
            self._rises[:, first:][:, :_STRETCH_MS] = rises[:, first - start :][:, :_STRETCH_MS]

    def near(self, bpm: float) -> _Trial:
        """The best grid at about this tempo."""
        bpm, sharpness = self._steady_tempo(bpm)
        ticks, _ = self._followed(_ticks_along(self._tempo_path(bpm)))
        ticks, tightness = self._followed(ticks)
        if tightness > _FAR_SHARPER * sharpness:
            return self._variable(ticks)
        steady = self._trial(np.arange(0, self.length_ms, 60_000 / bpm), bpm)
        if tightness <= _SHARPER * sharpness:
            return steady
        variable = self._variable(ticks)
        return variable if variable.agreement > steady.agreement + _MORE_AGREEMENT else steady

    def _steady_tempo(self, bpm: float) -> tuple[float, float]:
        """Also how sharply the onsets pile up at it."""
        guess = np.arange(0, self.length_ms, 60_000 / bpm)
        reach = max(0.1, _TEMPO_DOUBT * len(guess))
        drifts = np.arange(-reach, reach, _DRIFT_STEP)
        ticks, sharpness = straighten(self._patterns(guess), guess, drifts)
        bpm = 60_000 / float(ticks[1] - ticks[0])
        is_round = abs(round(bpm) / bpm - 1) * self.length_ms / 2 < _ROUND_BPM_MS
        return float(round(bpm)) if is_round else bpm, sharpness

    def _tempo_path(self, bpm: float) -> Times:
        """Each second's tempo. A move must pay for itself in pulse."""
        rows = map(self.repetition.row, range(self._history.seconds))
        strengths = np.array([comb_strengths(row, SHORT_COMB) for row in rows])
        per_octave = strengths.shape[1]
        reach = int(per_octave * np.log2(_WIDEST_MOVE))
        steps = round(per_octave * np.log2(bpm / SLOWEST_BPM)) + np.arange(-reach, reach + 1)
        path = _best_path(strengths.take(steps, axis=1, mode="wrap"), _SLIDE_COST, _JUMP_COST)
        return np.asarray(SLOWEST_BPM * 2 ** (steps[path] / per_octave))

    def _followed(self, ticks: Times) -> tuple[Times, float]:
        """Only the sixteenth notes guide it, or a new rhythm would pull it to another of them."""
        patterns = self._patterns(ticks)
        patterns[..., np.arange(1, patterns.shape[-1] + 1) % 4 > 0] = 0
        ticks, tightness = follow(patterns, ticks)
        window = np.hanning(_SMOOTH_BEATS + 2)[1:-1]
        padded = np.pad(ticks, _SMOOTH_BEATS // 2, "reflect", reflect_type="odd")
        return np.convolve(padded, window / window.sum(), "valid"), tightness

    def _variable(self, ticks: Times) -> _Trial:
        """Across a break or a sudden change it can slip by some sixteenths, which is put right."""
        trial = self._trial(ticks, None)
        bars = len(trial.cues) // BAR
        starts = (np.arange(bars) - _SLIP_BARS // 2).clip(max=bars - _SLIP_BARS).clip(min=0)
        passages = (trial.cues[start * BAR :][: _SLIP_BARS * BAR] for start in starts)
        votes = _votes(np.array([twelfth_chances(passage) for passage in passages]))
        path = _best_path(votes, _SLIP_COST, _SLIP_COST)
        slips = np.unwrap((path - path[0]) / TWELFTHS, period=1)
        if not slips.any():
            return trial
        shifts = np.interp(np.arange(len(trial.ticks)), BAR_BEATS * np.arange(bars), slips)
        ticks, _ = self._followed(trial.ticks + shifts * beat_lengths(trial.ticks))
        return self._trial(ticks, None)

    def _trial(self, ticks: Times, bpm: float | None) -> _Trial:
        ticks, profile = at_strongest_onset(self._rises, ticks)
        # From the last tick before the track, to the last in it.
        ticks = np.pad(ticks, 3, "reflect", reflect_type="odd")
        ticks = ticks[(ticks + beat_lengths(ticks) >= -_EARLIEST_MS) & (ticks < self.length_ms)]
        cues = np.concatenate([*self._cues(ticks)])
        last = max(0, len(cues) // TWELFTHS - _PASSAGE_BEATS)
        starts = np.unique(np.linspace(0, last, last // _PASSAGE_BEATS + 2).astype(int))
        passages = (cues[start * TWELFTHS :][: _PASSAGE_BEATS * TWELFTHS] for start in starts)
        return _Trial(ticks, bpm, profile, cues, np.array([*map(twelfth_chances, passages)]))

    def _cues(self, ticks: Times) -> Iterator[Floats]:
        """A stretch at a time, as its spectra take twenty times the room of its cues."""
        for first in range(0, len(ticks) - 1, _STRETCH_BEATS):
            lead = min(first, _CUE_REACH_BEATS)
            near = ticks[first - lead : first + _STRETCH_BEATS + _CUE_REACH_BEATS + 1]
            start, rises, amplitudes = self._onsets_around(near[0], near[-1])
            cues = beat_cues(self._history, start, rises, amplitudes, near - start)
            yield cues[lead * TWELFTHS :][: _STRETCH_BEATS * TWELFTHS]

    def _onsets_around(self, first_ms: float, end_ms: float) -> tuple[int, Floats, Floats]:
        """Where they start, and what `find_onsets` would give of the whole track there."""
        start = max(0, int(first_ms) // POWER_RATE - _ONSET_REACH_S) * POWER_RATE
        end = min(self._history.seconds, int(end_ms) // POWER_RATE + 1 + _ONSET_REACH_S)
        return start, *find_onsets(self._history.power(start, end * POWER_RATE))

    def _patterns(self, ticks: Times) -> Spectra:
        """Of each pair of bands."""
        pairs = self._rises.reshape(BANDS // 2, 2, -1)
        return np.hstack([step_patterns(pair.sum(axis=0, keepdims=True), ticks) for pair in pairs])


def _on_the_beat(trial: _Trial, length_ms: int) -> Beatgrid:
    votes = _votes(trial.chances)
    odds = np.exp(votes.mean(axis=0) * min(len(votes), _SURE_PASSAGES))
    twelfth = int(odds.argmax())
    places, attacks = twelfth_onsets(trial.profile, trial.ticks)
    beats = trial.ticks + places[twelfth] * beat_lengths(trial.ticks)
    confidence = min(
        odds[twelfth] / odds.sum(), 2 * trial.right_tempo, attacks[twelfth] / _CLEAR_ATTACK / 2
    )
    cues = trial.cues[twelfth : twelfth - TWELFTHS].reshape(-1, TWELFTHS, trial.cues.shape[1])
    first, end = np.searchsorted(beats, [-_EARLIEST_MS, length_ms])
    return Beatgrid(beats[first:end], trial.bpm, max(0.0, float(confidence)), cues[first : end - 1])


def _votes(chances: Times) -> Times:
    """Each passage's log odds for each twelfth."""
    odds = chances[:, :TWELFTHS] + chances[:, TWELFTHS:] / TWELFTHS + _LEAST_CHANCE
    return np.asarray(np.log(odds))


def _best_path(gains: Times, slide_cost: float, jump_cost: float) -> NDArray[np.intp]:
    """A column for each row, by the Viterbi algorithm. A move costs by its length, up to a jump."""
    scores, slope = gains.copy(), slide_cost * np.arange(gains.shape[1])
    for last, now in pairwise(scores):
        up = np.maximum.accumulate(last + slope) - slope
        down = np.maximum.accumulate((last - slope)[::-1])[::-1] + slope
        now += np.maximum(np.maximum(up, down), last.max() - jump_cost)
    path = [scores[-1].argmax()]
    for earlier in scores[-2::-1]:
        path.append((earlier - np.minimum(np.abs(slope - slope[path[-1]]), jump_cost)).argmax())
    return np.array(path[::-1])


def _ticks_along(bpms: Times) -> Times:
    """From the tempo of each second."""
    seconds = np.arange(len(bpms) + 1)
    # A second is compared with those before it, so its tempo was true a little earlier.
    true_s = seconds[:-1] + (LOCAL_S + 1) / 2 - LOCAL_DELAY_S
    beats = np.append(0, np.cumsum(np.interp(seconds[:-1] + 0.5, true_s, bpms) / 60))
    return np.asarray(np.interp(np.arange(beats[-1]), beats, seconds * 1000.0))

"""Tempo changes: moves from one steady tempo to another on a deck that keeps playing."""

from typing import NamedTuple

import numpy as np

from monitor.decks.estimated.history import Floats
from monitor.decks.estimated.tempo import (
    LAGS,
    LOCAL_DELAY_S,
    LOCAL_S,
    LONG_COMB,
    MIDDLE_BPM,
    SHORT_COMB,
    Repetition,
    TempoPath,
    in_octave_of,
    pulse_near,
)
from monitor.model.config import EstimateConfig
from monitor.model.schema import Record
from monitor.model.taps import Tap

LARGEST_SHARE = 0.18
"""Pitch faders reach 16%. A larger sudden leap is another track, or another way to count."""

_HOLD_S = 6  # a nudge or a seek lasts less
_MAX_HOLD_S = 24
_ARRIVAL_S = 2  # the start of a steady stretch may still be the end of a ramp
_PATH_DELAY_S = 8  # the path leaves a tempo this late on the slowest ramps
_NUDGE_S = 0.12  # a new tempo must gain or lose more time than nudges do
_REVIEW_S = 3
_RAMP_S = 2  # between two steady tempos; a leap takes less
_FIGURE_S = 40  # a rhythm that lasts longer may be another track
_CLEARER, _FAINTER, _ECHO_CLARITY = 1.2, 0.75, 1 / 3
_BLUR_S = 0.75  # a reading spans seconds, which widens a change by about this at each end

# Shares of the tempo.
_SAME, _NEAR = 0.001, 0.002
_DRIFT = 0.0012  # from one half of a steady stretch to the other
_WOULD_SHOW = 0.01
_FIGURE_LEAP = 0.1  # under that of a figure in sevens
_DOUBT = 0.0025  # at a clarity of 1

_MATCH, _MATCH_PER_SHARE = 0.3, 3.0  # the larger a leap, the likelier it is only another figure
_RAMP_MATCH = 0.7  # enough for a ramp of any size
_SHORTEST_LAG = 20  # below it, every onset matches itself


class TempoChange(Record, frozen=True):
    """A move from one steady tempo to another, as a step or as a ramp."""

    deck: Tap
    start_s: float
    end_s: float
    bpm_from: float
    bpm_to: float
    decided_s: float


class _SteadyTempo(NamedTuple):
    bpm: float
    clarity: float
    """The strength that would stand as far above chance in a reading of LOCAL_S seconds."""
    correlation: Floats


class _Aside(NamedTuple):
    """The tempo before what may be a passing figure."""

    steady: _SteadyTempo
    left_s: int


class ChangeFinder:
    def __init__(self, deck: Tap, repetition: Repetition) -> None:
        self._deck = deck
        self._repetition = repetition
        self._path = TempoPath()
        self._before: _SteadyTempo | None = None
        self._left_s = 0  # when `_before` was last heard
        self._aside: _Aside | None = None
        self._away_s = 0  # how long the path has been above it, or below it if negative
        self._now_s = 0

    def add(self, now_s: int, gates: EstimateConfig) -> list[TempoChange]:
        """Take a second that the deck has played through."""
        self._now_s = now_s
        self._path.add(self._repetition.row(now_s - 1))
        before = self._before
        if before and self._stays(before, gates) and now_s % _REVIEW_S:
            return []
        after = self._latest(gates) if self._path.held_s >= _HOLD_S else None
        if after is None:
            return []
        if before and not _differ(before, after, gates):
            self._before = _reviewed(before, after)
            return []
        if self._still_moving(before, after):
            return []
        changes = self._change(before, after, now_s, gates) if before else []
        self._before, self._left_s, self._away_s = after, now_s, 0
        return changes

    def stop(self, now_s: float, gates: EstimateConfig) -> list[TempoChange]:
        """The deck fell silent or the run ended. A ramp that was under way counts so far."""
        before, changes = self._before, []
        if before and abs(self._away_s) >= _HOLD_S:
            after = self._latest(gates)
            if after and _differ(before, after, gates):
                changes = self._change(before, after, now_s, gates)
        self._before = self._aside = None
        self._path.clear()
        return changes

    def _stays(self, before: _SteadyTempo, gates: EstimateConfig) -> bool:
        """Follow where the path is against the steady tempo, and say whether it is still there."""
        move = in_octave_of(self._path.bpm, before.bpm) / before.bpm - 1
        if abs(move) > _NEAR:
            self._away_s = max(0, self._away_s) + 1 if move > 0 else min(0, self._away_s) - 1
            return False
        delay_s = 0 if self._heard(before.bpm, self._now_s, gates) else _PATH_DELAY_S
        self._left_s, self._away_s = max(self._left_s, self._now_s - delay_s), 0
        return True

    def _heard(self, bpm: float, at_s: int, gates: EstimateConfig) -> bool:
        pulse = pulse_near(self._repetition.over(at_s - LOCAL_S, at_s), SHORT_COMB, bpm)
        return pulse.strength >= gates.min_pulse and abs(pulse.bpm / bpm - 1) <= _SAME

    def _window(self) -> tuple[int, int]:
        """The seconds that the path's latest tempo is measured over."""
        length_s = min(_MAX_HOLD_S, max(LOCAL_S, self._path.held_s - _ARRIVAL_S))
        return self._now_s - length_s, self._now_s

    def _latest(self, gates: EstimateConfig) -> _SteadyTempo | None:
        first_s, end_s = self._window()
        correlation = self._repetition.over(first_s, end_s)
        bpm = in_octave_of(self._path.bpm, self._before.bpm if self._before else MIDDLE_BPM)
        pulse = pulse_near(correlation, LONG_COMB, bpm)
        clarity = pulse.strength * ((end_s - first_s) / LOCAL_S) ** 0.5
        return _SteadyTempo(pulse.bpm, clarity, correlation) if clarity > gates.min_pulse else None

    def _still_moving(self, before: _SteadyTempo | None, after: _SteadyTempo) -> bool:
        """A slow ramp looks steady for a while. Wait until it would have shown, had it gone on."""
        if before is None:
            return abs(self._drift(after)) > _DRIFT
        held_s, move = self._path.held_s, after.bpm / before.bpm - 1
        moving_s = max(1, self._now_s - held_s - self._left_s + LOCAL_DELAY_S)
        slight = abs(move) * held_s < max(_NUDGE_S, _WOULD_SHOW * moving_s)
        if held_s < _MAX_HOLD_S and (slight or _is_faint(after, before)):
            return True
        return bool(self._drift(after) * np.sign(move) > _DRIFT)

    def _drift(self, steady: _SteadyTempo) -> float:
        first_s, end_s = self._window()
        middle_s = (first_s + end_s) // 2
        early, late = (
            pulse_near(self._repetition.over(*half), LONG_COMB, steady.bpm).bpm
            for half in ((first_s, middle_s), (middle_s, end_s))
        )
        return late / early - 1

    def _change(
        self, before: _SteadyTempo, after: _SteadyTempo, now_s: float, gates: EstimateConfig
    ) -> list[TempoChange]:
        """A dotted figure can take over the pulse for a while. It is looked past, if it ends."""
        aside, self._aside = self._aside, None
        if aside and now_s - aside.left_s <= _FIGURE_S and _is_figure(before, aside.steady):
            resumed = after._replace(bpm=in_octave_of(after.bpm, aside.steady.bpm))
            if not _differ(aside.steady, resumed, gates):
                return []
            if _same_rhythm(aside.steady, resumed):
                return [self._dated(aside.steady, aside.left_s, resumed, now_s, gates)]
        else:
            aside = _Aside(before, self._left_s)
        moving_s = self._now_s - self._path.held_s - self._left_s
        if _same_rhythm(before, after, moving_s >= _RAMP_S):
            return [self._dated(before, self._left_s, after, now_s, gates)]
        self._aside = aside
        return []

    def _dated(
        self,
        before: _SteadyTempo,
        left_s: int,
        after: _SteadyTempo,
        now_s: float,
        gates: EstimateConfig,
    ) -> TempoChange:
        seconds = range(max(left_s + 1, self._window()[0] - _PATH_DELAY_S), self._now_s)
        reached_s = next((s for s in seconds if self._heard(after.bpm, s, gates)), self._now_s)
        start_s = left_s - LOCAL_DELAY_S + _BLUR_S
        end_s = max(start_s + _BLUR_S, reached_s - LOCAL_DELAY_S - _BLUR_S)
        octave = in_octave_of(before.bpm, MIDDLE_BPM) / before.bpm
        bpms = before.bpm * octave, after.bpm * octave
        return TempoChange(self._deck, start_s, end_s, *bpms, decided_s=float(now_s))


def _differ(before: _SteadyTempo, after: _SteadyTempo, gates: EstimateConfig) -> bool:
    """The fainter a pulse, the less exactly it is read."""
    doubt_bpm = before.bpm * _DOUBT / min(before.clarity, after.clarity)
    return abs(after.bpm - before.bpm) >= max(gates.min_tempo_change_bpm, doubt_bpm)


def _is_figure(heard: _SteadyTempo, earlier: _SteadyTempo) -> bool:
    """A clear pulse at a nearby tempo is the next track, and its changes are its own."""
    leap = abs(in_octave_of(heard.bpm, earlier.bpm) / earlier.bpm - 1)
    return leap > _FIGURE_LEAP or _is_faint(heard, earlier)


def _is_faint(heard: _SteadyTempo, earlier: _SteadyTempo) -> bool:
    """As an echo is, which rings on at a tempo of its own through a breakdown."""
    return heard.clarity < _ECHO_CLARITY * earlier.clarity


def _reviewed(before: _SteadyTempo, again: _SteadyTempo) -> _SteadyTempo:
    """Only a much clearer pulse corrects the tempo, or a slow ramp would carry it along."""
    if again.clarity > _CLEARER * before.clarity:
        return again
    return again._replace(bpm=before.bpm) if again.clarity > _FAINTER * before.clarity else before


def _same_rhythm(before: _SteadyTempo, after: _SteadyTempo, ramped: bool = False) -> bool:
    """A pitch fader stretches the whole pattern. An echo or a figure in sevens brings a new one."""
    ratio = after.bpm / before.bpm
    if abs(ratio - 1) > LARGEST_SHARE and not ramped:
        return False
    lags = np.arange(_SHORTEST_LAG, int(LAGS * min(1, ratio)) - 1)
    undone = np.interp(lags / ratio, np.arange(LAGS), after.correlation)
    _, stretched, plain = np.corrcoef([before.correlation[lags], undone, after.correlation[lags]])[
        0
    ]
    needed = _MATCH + _MATCH_PER_SHARE * abs(ratio - 1)
    return bool(stretched > max(plain, min(needed, _RAMP_MATCH) if ramped else needed))

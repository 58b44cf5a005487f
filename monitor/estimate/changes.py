"""Tempo changes: moves from one steady tempo to another on a deck that keeps playing."""

from collections import deque
from itertools import takewhile
from statistics import median
from typing import NamedTuple

from monitor.estimate.history import Floats
from monitor.estimate.results import TempoChange
from monitor.estimate.tempo import (
    LOCAL_DELAY_S,
    MIDDLE_BPM,
    SHORT_COMB,
    in_octave_of,
    pulse_strength,
)
from monitor.taps import Tap

LARGEST_SHARE = 0.18
"""Pitch faders reach 16%. A larger leap is another track, or another way to count this one."""

_STEADY_READINGS = 5  # a nudge or a seek disturbs fewer
_STEADY_SHARE = 0.001
_MAX_WAIT_READINGS = 30
_RECOUNT_SHARE = 0.03
_STILL_FITS = 0.5
_CLEAR_PULSE, _FADED = 0.35, 0.75
_BLUR_S = 0.75  # a reading spans seconds, which widens a change by about this at each end


class Reading(NamedTuple):
    at_s: float
    bpm: float
    correlation: Floats

    def fit(self, bpm: float) -> float:
        return pulse_strength(self.correlation, SHORT_COMB, bpm)


class ChangeFinder:
    """Takes a confident tempo about once a second."""

    def __init__(self, deck: Tap) -> None:
        self._deck = deck
        self._recent: deque[Reading] = deque(maxlen=_MAX_WAIT_READINGS)
        self._before: Reading | None = None  # the steady tempo, when it was last heard

    def add(self, reading: Reading, least_bpm: float) -> list[TempoChange]:
        if self._recent:
            reference = self._before or self._recent[-1]
            reading = reading._replace(bpm=in_octave_of(reading.bpm, reference.bpm))
        self._recent.append(reading)
        before = self._before
        if before and _same(reading.bpm, before.bpm):
            self._before = before._replace(at_s=reading.at_s)
            return []
        level = median(each.bpm for each in self._latest())
        held = list(takewhile(lambda each: _same(each.bpm, level), reversed(self._recent)))
        if len(held) < _STEADY_READINGS:
            return []
        if before and (abs(level - before.bpm) < least_bpm or _still_moving(before, held, level)):
            return []
        if before and _faint(reading, before):
            return []
        self._before = reading._replace(bpm=level)
        return self._change(before, self._before, held[-1].at_s, reading.at_s) if before else []

    def stop(self, now_s: float, least_bpm: float) -> list[TempoChange]:
        """The deck fell silent or the run ended. A ramp that was under way counts so far."""
        before, latest = self._before, self._latest()
        self._before = None
        self._recent.clear()
        if before is None or len(latest) < _STEADY_READINGS:
            return []
        moves = [(each.bpm - before.bpm) / least_bpm for each in latest]
        after = sorted(latest[-3:], key=lambda each: each.bpm)[1]
        if (min(moves) < 1 and max(moves) > -1) or _faint(after, before):
            return []
        reached = next(each for each in latest if _same(each.bpm, after.bpm))
        return self._change(before, after, reached.at_s, now_s)

    def _latest(self) -> list[Reading]:
        return list(self._recent)[-_STEADY_READINGS:]

    def _change(
        self, before: Reading, after: Reading, reached_s: float, now_s: float
    ) -> list[TempoChange]:
        share = abs(after.bpm / before.bpm - 1)
        if share > LARGEST_SHARE or (share > _RECOUNT_SHARE and _recounted(before, after)):
            return []
        start_s = before.at_s - LOCAL_DELAY_S + _BLUR_S
        end_s = max(start_s + _BLUR_S, reached_s - LOCAL_DELAY_S - _BLUR_S)
        octave = in_octave_of(before.bpm, MIDDLE_BPM) / before.bpm
        bpms = before.bpm * octave, after.bpm * octave
        return [TempoChange(self._deck, start_s, end_s, *bpms, decided_s=now_s)]


def _same(bpm: float, other: float) -> bool:
    return abs(bpm - other) <= _STEADY_SHARE * other


def _still_moving(before: Reading, held: list[Reading], level: float) -> bool:
    """A slow ramp looks steady for a while. Wait until it would have shown, had it gone on."""
    moved = abs(level / before.bpm - 1) - 2 * _STEADY_SHARE
    per_s = moved / max(1.0, held[-1].at_s - before.at_s)
    return len(held) < _MAX_WAIT_READINGS and per_s * len(held) < 4 * _STEADY_SHARE


def _faint(after: Reading, before: Reading) -> bool:
    """In a breakdown, a sweeping echo can be the clearest pulse left."""
    return after.fit(after.bpm) < min(_CLEAR_PULSE, _FADED * before.fit(before.bpm))


def _recounted(before: Reading, after: Reading) -> bool:
    """A figure in sevens or fives suggests a new tempo, but the old one still fits it too."""
    return any(
        heard.fit(other.bpm) > _STILL_FITS * heard.fit(heard.bpm)
        for heard, other in ((before, after), (after, before))
    )

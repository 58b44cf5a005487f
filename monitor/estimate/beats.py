"""A deck's beats, and the offset between two decks' beats."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.estimate.grid import Times, beat_lengths, lock_grid, peak
from monitor.estimate.history import Floats, History
from monitor.estimate.onsets import cut, find_onsets
from monitor.estimate.phase import SIXTEENTHS, WEIGHTS, beat_chances, beat_cues, groove_odds

MIN_BEATS = 8

_CELLS = 384
_FULL_TRUST_BEATS = 32  # fewer say less about where the beat is
_REACH_MS = 20  # how far from a sixteenth its onset may be
_OFF_BEAT_SHARE = np.float32(0.23)
_TIMING_WEIGHTS = np.array([1, 2, 2, 2, 2, 2], np.float32) / 11  # bass notes start slowly


class Beats(NamedTuple):
    ticks_ms: Times
    """One for each beat, on the run's clock, at the likeliest of its four sixteenths."""
    chances: NDArray[np.float64]
    """That the beat is on the tick, or one, two or three sixteenths after it."""
    cues: NDArray[np.float64]
    """The evidence for each of those four."""
    groove: Floats
    """How each of those four sounds."""
    attack: float
    """How sharply the beat starts, from 0 to 1."""


class Offsets(NamedTuple):
    ms: Times
    """At each beat of the outgoing deck; positive when the incoming deck is late."""
    confidence: float


def find_beats(history: History, start_ms: int, end_ms: int, guesses: list[Times]) -> Beats | None:
    """Each guess is a grid at about the right tempo, counted from `start_ms`."""
    if min(map(len, guesses)) <= MIN_BEATS:
        return None
    rises, amplitudes = find_onsets(history.power(start_ms, end_ms))
    ticks = lock_grid(rises[0::2] + rises[1::2], guesses)
    lengths = beat_lengths(ticks)
    profile = _profile(rises, ticks)
    strongest = int(profile.argmax())
    cues, groove = beat_cues(history, start_ms, amplitudes, ticks + strongest / _CELLS * lengths)
    likeliest = int((cues @ WEIGHTS).argmax())
    cues, groove = np.roll(cues, -likeliest, axis=0), np.roll(groove, -likeliest, axis=0)
    reach = round(_REACH_MS / lengths.mean() * _CELLS)
    first = strongest + likeliest * _CELLS // SIXTEENTHS - reach
    onset = profile.take(np.arange(first, first + 2 * reach + 1), mode="wrap")
    ticks += start_ms + ((first + peak(onset)) / _CELLS % 1) * lengths
    attack = float(onset.max() - np.sort(profile)[_CELLS // 2])
    trust = min(1.0, len(ticks) / _FULL_TRUST_BEATS)
    return Beats(ticks, beat_chances(cues, trust * WEIGHTS), cues, groove, attack)


def _profile(rises: Floats, ticks: Times) -> Floats:
    """The onsets over one beat. Those on the off-beat help to time a soft beat."""
    profile: Floats = cut((_TIMING_WEIGHTS @ rises)[None], ticks, _CELLS).mean(axis=(0, 1))
    return profile + _OFF_BEAT_SHARE * (np.roll(profile, _CELLS // 2) - profile)


def beat_offsets(outgoing: Beats, incoming: Beats, start_ms: float, end_ms: float) -> Offsets:
    """The likeliest reading. No offset is favoured for being small: that would flatter the DJ."""
    readings = np.correlate(np.tile(incoming.chances, 2)[:-1], outgoing.chances)
    readings *= groove_odds(outgoing.groove, incoming.groove)
    late = int(np.argmax(readings))
    ours, theirs = _extended(outgoing.ticks_ms), _extended(incoming.ticks_ms)
    anchors = ours[(ours >= max(start_ms, theirs[0])) & (ours <= min(end_ms, theirs[-1]))]
    beats = np.interp(anchors, theirs, np.arange(len(theirs)))
    behind = (late / SIXTEENTHS - beats + 0.5) % 1 - 0.5
    length = np.interp(anchors, theirs, beat_lengths(theirs))
    return Offsets(behind * length, float(readings[late] / readings.sum()))


def _extended(ticks: Times) -> Times:
    """A bar more at each end, for the first and last moments of a fade."""
    bar = np.arange(1, 5)
    before = ticks[0] - bar[::-1] * (ticks[4] - ticks[0]) / 4
    after = ticks[-1] + bar * (ticks[-1] - ticks[-5]) / 4
    return np.concatenate([before, ticks, after])

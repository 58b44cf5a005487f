"""A deck's beats, and the offset between two decks' beats."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from monitor.decks.estimated.history import Floats, History
from monitor.decks.estimated.network import (
    LATER,
    SHAPE,
    TWELFTHS,
    beat_chances,
    beat_cues,
    groove_odds,
)
from monitor.decks.estimated.onsets import Times, beat_lengths, cut, find_onsets, lock_grid, peak

MIN_BEATS = 8

_CELLS = 384
_REACH_MS = 22  # how far from a twelfth its onset may be
_SAME_READING_MS = 20
_OFF_BEAT_SHARE = np.float32(0.23)
_TIMING_WEIGHTS = np.array([1, 1, 1, 2, 3, 3], np.float32) / 11  # low notes start slowly


class Beats(NamedTuple):
    ticks_ms: Times
    """One for each beat, on the run's clock, at the strongest onset."""
    places: NDArray[np.float64]
    """How long after a tick the onset of each twelfth comes, in beats."""
    chances: NDArray[np.float64]
    """That each twelfth is the beat."""
    groove: Floats
    """How each twelfth sounds."""
    attack: float
    """How sharply the likeliest starts, from 0 to 1."""
    sixteenth_attack: float
    """The same of the sharper of the sixteenths beside it."""


class Offsets(NamedTuple):
    ms: Times
    """At each beat of the outgoing deck; positive when the incoming deck is late."""
    confidence: float
    anchors_ms: Times
    sixteenth_attack: float


def find_beats(history: History, start_ms: int, end_ms: int, guesses: list[Times]) -> Beats | None:
    """Each guess is a grid at about the right tempo, counted from `start_ms`."""
    if min(map(len, guesses)) <= MIN_BEATS:
        return None
    rises, amplitudes = find_onsets(history.power(start_ms, end_ms))
    ticks = lock_grid(rises[0::2] + rises[1::2], guesses)
    ticks, profile = at_strongest_onset(rises, ticks)
    inside = ticks[:-1]  # the last may now be past the window's end
    cues = beat_cues(history, start_ms, rises, amplitudes, inside)
    chances = beat_chances(cues)
    places, attacks = twelfth_onsets(profile, ticks)
    beat, sixteenth = int(chances.argmax()), TWELFTHS // 4
    beside = attacks.take([beat - sixteenth, beat + sixteenth], mode="wrap").max()
    groove = cues[:, SHAPE].reshape(len(inside) - 1, TWELFTHS, -1).mean(axis=0)
    return Beats(start_ms + ticks, places, chances, groove, float(attacks[beat]), float(beside))


def at_strongest_onset(rises: Floats, ticks: Times) -> tuple[Times, Floats]:
    """The ticks moved there, and the onsets over a beat. The off-beat helps to time a soft one."""
    onsets = np.asarray(_TIMING_WEIGHTS @ rises, np.float32)
    profile: Floats = cut(onsets[None], ticks, _CELLS).mean(axis=(0, 1))
    profile += _OFF_BEAT_SHARE * (np.roll(profile, _CELLS // 2) - profile)
    strongest = int(profile.argmax())
    return ticks + strongest / _CELLS * beat_lengths(ticks), np.roll(profile, -strongest)


def twelfth_onsets(profile: Floats, ticks: Times) -> tuple[Times, Floats]:
    """How long after a tick each twelfth's onset comes, in beats, and how sharply it starts."""
    reach = round(_REACH_MS / beat_lengths(ticks).mean() * _CELLS)
    firsts = np.arange(0, _CELLS, _CELLS // TWELFTHS) - reach
    onsets = profile.take(firsts[:, None] + np.arange(2 * reach + 1), mode="wrap")
    places = (firsts + [peak(onset) for onset in onsets]) / _CELLS
    return places, onsets.max(axis=1) - np.sort(profile)[_CELLS // 2]


def beat_offsets(outgoing: Beats, incoming: Beats, start_ms: float, end_ms: float) -> Offsets:
    """The likeliest reading. No offset is favoured for being small: that would flatter the DJ."""
    odds = outgoing.chances[:, None] * incoming.chances[LATER]  # by our twelfth and their lateness
    odds *= groove_odds(outgoing.groove, incoming.groove)
    late = odds.sum(axis=0).argmax()
    beat = odds[:, late].argmax()
    ours = _extended(outgoing.ticks_ms, outgoing.places[beat])
    theirs = _extended(incoming.ticks_ms, incoming.places[LATER[beat, late]])
    anchors = ours[(ours >= max(start_ms, theirs[0])) & (ours <= min(end_ms, theirs[-1]))]
    lengths = beat_lengths(theirs)
    behind = _nearest(-np.interp(anchors, theirs, np.arange(len(theirs))))
    readings = incoming.places[LATER] - outgoing.places[:, None]
    same = np.abs(_nearest(readings - readings[beat, late])) * lengths.mean() < _SAME_READING_MS
    confidence = float(odds[same].sum() / odds.sum())
    beside = max(outgoing.sixteenth_attack, incoming.sixteenth_attack)
    return Offsets(behind * np.interp(anchors, theirs, lengths), confidence, anchors, beside)


def _nearest(beats: Times) -> Times:
    """Less whole beats."""
    return (beats + 0.5) % 1 - 0.5


def _extended(ticks: Times, place: float) -> Times:
    """The beats, with a bar more at each end for the first and last moments of a fade."""
    ticks = ticks + math.remainder(place, 1) * beat_lengths(ticks)
    bar = np.arange(1, 5)
    before = ticks[0] - bar[::-1] * (ticks[4] - ticks[0]) / 4
    after = ticks[-1] + bar * (ticks[-1] - ticks[-5]) / 4
    return np.concatenate([before, ticks, after])

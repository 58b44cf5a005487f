"""Fills the gaps in what is known of a track, and never overrules it."""

import math
from collections.abc import Sequence
from itertools import starmap

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.model.events import MAX_BEATS, Phrase, Track
from monitor.model.taps import Tap

BLANK = Track(Tap.DECK1)
"""A track of which nothing is known. Until it is loaded, its deck means nothing."""

FIELDS = (
    *("bpm", "first_beat_s", "beats_s", "grid_confidence", "grid_model"),
    *("first_downbeat", "downbeat_confidence", "downbeat_model"),
    *("key", "key_confidence", "key_model"),
    *("phrases", "phrase_model"),
)
"""Those of a `track` event that describe the music."""

BAR_BEATS = 4
SAME_BPM = 0.01  # further apart, and one's first beat would not hold for the other's tempo
ROUNDED_BPM = 0.5  # tags and senders often give whole numbers
SNAP_BEATS = 0.2  # decoders differ by up to 50 ms on where an MP3 starts
TIE = 0.05  # so that all the phrases that lie halfway between two lines go the same way


def has_grid(track: Track) -> bool:
    return bool(track.beats_s) or (track.bpm is not None and track.first_beat_s is not None)


def is_complete(track: Track) -> bool:
    has_bars = track.first_downbeat is not None
    return has_grid(track) and has_bars and bool(track.key and track.phrases)


def completed(track: Track, sources: Sequence[Track]) -> Track:
    """Each gap is filled by the first source that can fill it."""
    for source in sources:
        if not has_grid(track) and has_grid(track := _with_grid(track, source)):
            track = _with(track, source, "grid_confidence", "grid_model")
        if not track.key and source.key:
            track = _with(track, source, "key", "key_confidence", "key_model")
    for source in sources:
        if track.first_downbeat is None and (beat := _downbeat_on(track, source)) is not None:
            track = replace(track, first_downbeat=beat)
            track = _with(track, source, "downbeat_confidence", "downbeat_model")
        if not track.phrases and (phrases := _phrases_on(track, source)):
            track = _with(replace(track, phrases=phrases), source, "phrase_model")
    return track


def with_analysis(track: Track, analysis: Track, duration_s: float) -> Track:
    """What the user gave, with setwatch's own analysis in its gaps."""
    track = _with_bars_of_phrases(track)
    known = completed(track, [_grid_at_tempo_of(track, analysis, duration_s), analysis])
    if track.first_beat_s is not None and not known.beats_s:  # the user has placed every beat
        known = _with(known, track, "grid_confidence")
    if track.phrases or not known.phrases:
        return known
    if not _in_step(analysis, known, _surest_bar(analysis)):
        return _with(known, track, "phrases", "phrase_model")
    # The analysis found its phrases on its own beats and bar lines, which may not be the user's.
    first, step = (0, 1) if known.first_downbeat is None else (known.first_downbeat, BAR_BEATS)
    phrases = {
        float(first + step * round((phrase.beat - first) / step + TIE)): phrase.confidence
        for phrase in known.phrases
    }
    return replace(known, phrases=tuple(starmap(Phrase, phrases.items())))


def _with_bars_of_phrases(track: Track) -> Track:
    """Phrases start on bar lines, so those that agree say where the bars are."""
    places = {float(phrase.beat) % BAR_BEATS for phrase in track.phrases}
    if track.first_downbeat is not None or len(places) != 1 or not min(places).is_integer():
        return track
    return replace(
        track,
        first_downbeat=int(min(places)),
        downbeat_confidence=max(phrase.confidence for phrase in track.phrases),
        downbeat_model=track.phrase_model,
    )


def _grid_at_tempo_of(track: Track, analysis: Track, duration_s: float) -> Track:
    """A tempo that was given alone may be rounded, or be half or twice the one that was found."""
    if not (track.bpm and analysis.bpm and analysis.first_beat_s is not None):
        return BLANK
    bpm = analysis.bpm * 2.0 ** round(math.log2(track.bpm / analysis.bpm))
    downbeat_s = analysis.first_beat_s + (analysis.first_downbeat or 0) * 60 / analysis.bpm
    first_s = round(downbeat_s % (60 / bpm), 4)
    grid = _with(BLANK, analysis, "grid_confidence", "grid_model")
    if not SAME_BPM < abs(bpm - track.bpm) <= ROUNDED_BPM:
        return replace(grid, bpm=bpm, first_beat_s=first_s)
    return replace(grid, beats_s=tuple(np.arange(first_s, duration_s, 60 / bpm).round(4).tolist()))


def _with(track: Track, source: Track, *names: str) -> Track:
    return replace(track, **{name: getattr(source, name) for name in names})


def _with_grid(track: Track, source: Track) -> Track:
    if source.beats_s:
        beats_s = source.beats_s
        if track.first_beat_s is not None:  # the sender has said which beat is beat 0
            beats_s = beats_s[int(np.abs(np.array(beats_s) - track.first_beat_s).argmin()) :]
        return replace(track, beats_s=beats_s) if len(beats_s) > 1 else track
    if track.bpm and source.bpm and abs(track.bpm - source.bpm) > SAME_BPM:
        return track
    first_beat_s = source.first_beat_s if track.first_beat_s is None else track.first_beat_s
    return replace(track, bpm=track.bpm or source.bpm, first_beat_s=first_beat_s)


def _downbeat_on(track: Track, source: Track) -> float | None:
    """The source's first downbeat on the track's grid, if the two grids agree on its bars."""
    if source.first_downbeat is None or not has_grid(source):
        return source.first_downbeat
    if not has_grid(track):
        return None
    start = _surest_bar(source)
    beat = _snapped(_renumbered([start], source, track))[0]
    return int(beat) % BAR_BEATS if beat.is_integer() and _in_step(source, track, start) else None


def _surest_bar(track: Track) -> float:
    """A phrase also starts a bar on a grid of half the tempo, as only every other downbeat does."""
    first = track.first_downbeat or 0
    starts = [phrase for phrase in track.phrases if (phrase.beat - first) % BAR_BEATS == 0]
    return max(starts, key=lambda phrase: phrase.confidence).beat if starts else first


def _in_step(source: Track, track: Track, beat: float) -> bool:
    """Whether the grids have one tempo at this beat of the source, or one has twice the other's."""
    start, end = _renumbered([beat, beat + 4 * BAR_BEATS], source, track)
    return any(abs(end - start - bars * BAR_BEATS) <= SNAP_BEATS for bars in (2, 4, 8))


def _phrases_on(track: Track, source: Track) -> tuple[Phrase, ...]:
    """The source's phrases, numbered by the track's grid."""
    if not has_grid(source):
        return source.phrases
    if not has_grid(track):
        return ()
    beats = _snapped(_renumbered([phrase.beat for phrase in source.phrases], source, track))
    return tuple(
        Phrase(beat, phrase.confidence)
        for beat, phrase in zip(beats, source.phrases, strict=True)
        if abs(beat) < MAX_BEATS
    )


def _renumbered(beats: Sequence[float], source: Track, track: Track) -> NDArray[np.float64]:
    numbers, times = _knots(track)
    return np.interp(np.interp(beats, *_knots(source)), times, numbers)


def _snapped(beats: NDArray[np.float64]) -> list[float]:
    near = np.abs(beats - beats.round()) <= SNAP_BEATS
    return [float(beat) + 0.0 for beat in np.where(near, beats.round(), beats.round(3))]


def _knots(track: Track) -> tuple[list[float], list[float]]:
    """Beat numbers and their times, run on at both ends at the tempo there."""
    if track.beats_s:
        times = list(track.beats_s)
    else:
        assert track.bpm is not None and track.first_beat_s is not None
        times = [track.first_beat_s, track.first_beat_s + 60 / track.bpm]
    before = times[0] - MAX_BEATS * (times[1] - times[0])
    after = times[-1] + MAX_BEATS * (times[-1] - times[-2])
    return [-MAX_BEATS, *range(len(times)), len(times) - 1 + MAX_BEATS], [before, *times, after]

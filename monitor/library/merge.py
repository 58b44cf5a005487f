"""Fills the gaps in what is known of a track, and never overrules it."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from monitor.events import MAX_BEATS, Phrase, Track

SAME_BPM = 0.01  # further apart, and one's first beat would not hold for the other's tempo
SNAP_BEATS = 0.15  # decoders differ by some 30 ms on where an MP3 starts


def has_grid(track: Track) -> bool:
    return bool(track.beats_s) or (track.bpm is not None and track.first_beat_s is not None)


def completed(track: Track, sources: Sequence[Track]) -> Track:
    """Each gap is filled by the first source that can fill it."""
    for source in sources:
        if not has_grid(track):
            track = _with_grid(track, source)
        if not track.key and source.key:
            track = replace(
                track,
                key=source.key,
                key_confidence=source.key_confidence,
                key_model=source.key_model,
            )
    for source in sources:
        if not track.phrases:
            track = replace(track, phrases=_phrases_on(track, source))
    return track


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


def _phrases_on(track: Track, source: Track) -> tuple[Phrase, ...]:
    """The source's phrases, numbered by the track's grid."""
    if not has_grid(source):
        return source.phrases
    if not has_grid(track):
        return ()
    (source_beats, source_times), (beats, times) = _knots(source), _knots(track)
    phrases = []
    for phrase in source.phrases:
        beat = float(np.interp(np.interp(phrase.beat, source_beats, source_times), times, beats))
        beat = round(beat, 0 if abs(beat - round(beat)) <= SNAP_BEATS else 3)
        if abs(beat) < MAX_BEATS:
            phrases.append(Phrase(beat + 0.0, phrase.confidence))
    return tuple(phrases)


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

"""Looks up what a `track` event leaves out: its grid, its key and its phrases."""

import json
from collections.abc import Sequence
from contextlib import suppress
from os.path import normpath
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from monitor.model.documents import convert, read_text
from monitor.model.errors import InputError
from monitor.model.events import MAX_BEATS, Phrase, Track
from monitor.model.schema import MAX_TEXT, Record, fold_keys, valid_text
from monitor.model.taps import Tap
from monitor.tracks.index import LibraryIndex, file_name, shared_depth
from monitor.tracks.libraries import Listing, plain_path

# Fills the gaps in what is known of a track, and never overrules it.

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


# Reads the JSON file that may lie beside a track.

MAX_SIDECAR_BYTES = 4 << 20
ANALYSIS = ("bpm", "first_beat_s", "beats_s", "key", "key_confidence", "key_model", "phrases")


def read_sidecar(audio: Path, deck: Tap) -> Track | None:
    """`x.mp3.json`, else `x.json`. Raises InputError unless it holds a `track` event's fields."""
    path = _find(audio)
    if path is None:
        return None
    try:
        document = fold_keys(json.loads(read_text(path, MAX_SIDECAR_BYTES)))
        if not isinstance(document, dict):
            raise ValueError("it must hold one JSON object")
        fields = {name: document[name] for name in ANALYSIS if document.get(name) is not None}
        return convert(fields | {"deck": deck}, Track)
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def _find(audio: Path) -> Path | None:
    for stem in (audio.name, audio.stem):
        for suffix in (".json", ".JSON"):
            with suppress(OSError):  # a name that is too long, or a folder that is closed to us
                path = audio.parent / (stem + suffix)
                if path.is_file():
                    return path
    return None


# Looks up what a `track` event leaves out: its grid, its key and its phrases.

SOURCE = "library"


class Miss(Record, frozen=True):
    reason: str


class Catalogue:
    """The user's libraries. It reads files, so keep it off the audio's thread, and on one."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """Raises InputError for a path that is missing or is no library."""
        self._libraries = [LibraryIndex(path) for path in paths]

    def look_up(self, track: Track, base: Path) -> Track | Miss | None:
        """What the event leaves out, why that is not to be had, or None if nothing is needed.

        A relative path follows `base`.
        """
        if not (track.path or track.title) or _is_complete(track):
            return None
        location = normpath(base.absolute() / plain_path(track.path)) if track.path else ""
        try:
            sidecar = read_sidecar(Path(location), track.deck) if location else None
        except InputError as error:
            return _miss(str(error))
        known = completed(track, [sidecar] if sidecar else [])
        if not _is_complete(known):
            found = self._complete(track, sidecar, location)
            if isinstance(found, Track):
                known = found
            elif known == track:
                return None if has_grid(track) and track.key else found
        added = {
            name: value
            for name in ANALYSIS
            if (value := getattr(known, name)) != getattr(track, name)
        }
        return Track(track.deck, t=track.t, source=SOURCE, same_track=True, **added)

    def _complete(self, track: Track, sidecar: Track | None, location: str) -> Track | Miss:
        for library in self._libraries:
            library.refresh(location)
        listings = self._by_path(location) or self._by_title(track.title or "")
        name = track.path or track.title
        if not listings:
            return _miss(f'"{name}": {self._why_not(location, track.title or "")}')
        sources, faults = [sidecar] if sidecar else [], []
        for listing in listings:
            key = listing.key and listing.key[:MAX_TEXT]
            sources.append(Track(track.deck, key=key, key_model=listing.program))
            try:
                sources.append(convert(listing.timing() | {"deck": track.deck}, Track))
            except Exception as error:  # the formats' parsers raise all kinds on damaged data
                faults.append(f"impossible grid in the {listing.program} library: {error}")
        known = completed(track, sources)
        if faults and not has_grid(known):
            return _miss(f'"{name}": {faults[0]}')
        return (
            known if known != track else _miss(f'"{name}": the library has no analysis that fits')
        )

    def _by_path(self, location: str) -> list[Listing]:
        """At most one track from each library, the closest match first."""
        namesakes = [library.named(location) for library in self._libraries]
        # Where several files have this name, the name alone is proof in no library.
        needed = 1 if all(len(listings) < 2 for listings in namesakes) else 2
        matches = []
        for listings in filter(None, namesakes):
            depths = [shared_depth(location, listing.location) for listing in listings]
            best = max(depths)
            if best >= needed and depths.count(best) == 1:
                matches.append((best, listings[depths.index(best)]))
        return [listing for _, listing in sorted(matches, key=lambda match: -match[0])]

    def _by_title(self, title: str) -> list[Listing]:
        found = [library.titled(title) for library in self._libraries] if title.strip() else []
        # A real title counts before a file's name that stands in for one.
        titled = [[listing for listing in on_shelf if listing.title] for on_shelf in found]
        found = titled if any(titled) else found
        listings = [listing for on_shelf in found for listing in on_shelf]
        names = {file_name(listing.location) for listing in listings}
        if len(names) != 1 or any(len(on_shelf) > 1 for on_shelf in found):
            return []
        # ANLZ files hold no titles, so they are found by way of the path.
        for library in self._libraries:
            library.refresh(listings[0].location)
        by_path = self._by_path(listings[0].location)
        return listings + [
            listing for listing in by_path if not (listing.title or listing in listings)
        ]

    def _why_not(self, location: str, title: str) -> str:
        if not self._libraries:
            return "no JSON file beside it, and no library in `library.paths`"
        if any(
            library.named(location) or (title and library.titled(title))
            for library in self._libraries
        ):
            return "ambiguous: several tracks in the library fit; send the full path"
        problems = [library.problem for library in self._libraries if library.problem]
        return "; ".join(["no match in the library", *problems])


def _is_complete(track: Track) -> bool:
    return has_grid(track) and bool(track.key and track.phrases)


def _miss(reason: str) -> Miss:
    """Long paths lose their start, so that the cause at the end is kept."""
    return Miss(valid_text(reason[-MAX_TEXT:]))

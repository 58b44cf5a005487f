"""Looks up what is known of a track: in its JSON file, in DJ libraries, and last by analysis."""

import json
from collections.abc import Callable, Sequence
from contextlib import suppress
from os.path import normpath
from pathlib import Path

from msgspec.structs import replace

from monitor.model.documents import convert, read_text
from monitor.model.errors import InputError
from monitor.model.events import Producer, Track
from monitor.model.schema import MAX_TEXT, Record, fold_keys, valid_text
from monitor.tracks.cache import Analysis
from monitor.tracks.files import is_audio_file
from monitor.tracks.index import LibraryIndex, file_name, shared_depth
from monitor.tracks.libraries import Listing, plain_path
from monitor.tracks.merge import BLANK, FIELDS, completed, has_grid, is_complete, with_analysis

MAX_SIDECAR_BYTES = 4 << 20


class Miss(Record, frozen=True):
    reason: str


class Catalogue:
    """It reads files, so keep it off the audio's thread, and on one."""

    def __init__(
        self,
        paths: Sequence[Path],
        opened: Sequence[LibraryIndex] = (),
        analyse: Callable[[Path], Analysis] | None = None,
    ) -> None:
        """Raises InputError for a path that is missing or is no library."""
        self._libraries = [*map(LibraryIndex, paths), *opened]
        self._analyse = analyse

    def look_up(self, track: Track, base: Path) -> Track | Miss | None:
        """What the event leaves out, why that is not to be had, or None if nothing is needed.

        A relative path follows `base`.
        """
        if not (track.path or track.title) or is_complete(track):
            return None
        location = normpath(base.absolute() / plain_path(track.path)) if track.path else ""
        try:
            sidecar = read_sidecar(Path(location)) if location else BLANK
        except InputError as error:
            return _miss(str(error))
        known = completed(track, [sidecar])
        if not is_complete(known):
            known, cause = self._complete(track, sidecar, location)
            if known == track:
                enough = has_grid(track) and track.key
                return None if enough else _miss(f'"{track.path or track.title}": {cause}')
        added = {
            name: value
            for name in FIELDS
            if (value := getattr(known, name)) != getattr(track, name)
        }
        return Track(
            track.deck,
            t=track.t,
            source="library",
            producer=Producer.LOOKUP,
            same_track=True,
            **added,
        )

    def given(self, audio: Path, *, only_one: bool) -> tuple[Track, list[str]]:
        """What the user's files say of a track, and their faults.

        `only_one` says that no other track's file has its name.
        """
        listings = self._by_path(str(audio), only_one=only_one)
        sources, faults = _listed(listings)
        try:
            sources.insert(0, read_sidecar(audio))
        except InputError as error:
            faults.append(f"its JSON file is left out: {error}")
        title = next((source.title for source in sources if source.title), None)
        return replace(completed(BLANK, sources), title=title), faults

    def _complete(self, track: Track, sidecar: Track, location: str) -> tuple[Track, str]:
        """Also why there is no more to be had."""
        for library in self._libraries:
            library.refresh(location)
        listings = self._by_path(location) or self._by_title(track.title or "")
        sources, faults = _listed(listings)
        known = completed(track, [sidecar, *sources])
        places = (Path(each) for each in (location, *(listing.location for listing in listings)))
        audio = next(filter(is_audio_file, places), None)
        if audio and self._analyse and not is_complete(known):
            analysis = self._analyse(audio)
            known = with_analysis(known, analysis.track, analysis.duration_s)
            return known, analysis.failure or "no beat or key that fits was found in it"
        if faults and not has_grid(known):
            return completed(track, [sidecar]), faults[0]
        if listings:
            return known, "the library has no analysis that fits"
        return known, self._why_not(location, track.title or "")

    def _by_path(self, location: str, *, only_one: bool = True) -> list[Listing]:
        """At most one track from each library, the closest match first."""
        namesakes = [library.named(location) for library in self._libraries]
        # Where several files have this name, the name alone is proof in no library.
        needed = 1 if only_one and all(len(listings) < 2 for listings in namesakes) else 2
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
        titled = [[listing for listing in matches if listing.title] for matches in found]
        found = titled if any(titled) else found
        listings = [listing for matches in found for listing in matches]
        names = {file_name(listing.location) for listing in listings}
        if len(names) != 1 or any(len(matches) > 1 for matches in found):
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
            return "no such audio file, no JSON file beside it, and no library in `library.paths`"
        if any(
            library.named(location) or (title and library.titled(title))
            for library in self._libraries
        ):
            return "ambiguous: several tracks in the library fit; send the full path"
        problems = [library.problem for library in self._libraries if library.problem]
        return "; ".join(["no match in the library", *problems])


def read_sidecar(audio: Path) -> Track:
    """`x.mp3.json`, else `x.json`. Raises InputError unless it holds a `track` event's fields."""
    path = find_sidecar(audio)
    if path is None:
        return BLANK
    try:
        document = fold_keys(json.loads(read_text(path, MAX_SIDECAR_BYTES)))
        if not isinstance(document, dict):
            raise ValueError("it must hold one JSON object")
        fields = {name: document[name] for name in FIELDS if document.get(name) is not None}
        if isinstance(title := document.get("title"), str):
            fields["title"] = title[:MAX_TEXT]
        return convert(fields | {"deck": BLANK.deck}, Track)
    except RecursionError as error:
        raise InputError(f"{path}: nested too deeply") from error
    except ValueError as error:
        raise InputError(f"{path}: {error}") from error


def find_sidecar(audio: Path) -> Path | None:
    for stem in (audio.name, audio.stem):
        for suffix in (".json", ".JSON"):
            with suppress(OSError):  # a name that is too long, or a folder that is closed to us
                path = audio.parent / (stem + suffix)
                if path.is_file():
                    return path
    return None


def _listed(listings: Sequence[Listing]) -> tuple[list[Track], list[str]]:
    """What the listings say, and their faults."""
    sources, faults = [], []
    for listing in listings:
        key = listing.key and listing.key[:MAX_TEXT]
        title = listing.title and " - ".join(filter(None, (listing.artist, listing.title)))
        sources.append(replace(BLANK, title=title[:MAX_TEXT], key=key, key_model=listing.program))
        try:
            timing = listing.timing() | {"deck": BLANK.deck, "grid_model": listing.program}
            sources.append(convert(timing, Track))
        except Exception as error:  # the formats' parsers raise all kinds on damaged data
            faults.append(f"impossible grid in the {listing.program} library: {error}")
    return sources, faults


def _miss(reason: str) -> Miss:
    """Long paths lose their start, so that the cause at the end is kept."""
    return Miss(valid_text(reason[-MAX_TEXT:]))

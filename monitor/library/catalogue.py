"""Looks up what a `track` event leaves out: its grid, its key and its phrases."""

from collections.abc import Sequence
from os.path import normpath
from pathlib import Path

from monitor.documents import convert
from monitor.errors import InputError
from monitor.events import Track
from monitor.library.listing import Listing, plain_path
from monitor.library.merge import completed, has_grid
from monitor.library.shelf import Shelf, file_name, shared_depth
from monitor.library.sidecar import ANALYSIS, read_sidecar
from monitor.schema import MAX_TEXT, Record, valid_text

SOURCE = "library"


class Miss(Record, frozen=True):
    reason: str


class Catalogue:
    """The user's libraries. It reads files, so keep it off the audio's thread, and on one."""

    def __init__(self, paths: Sequence[Path]) -> None:
        """Raises InputError for a path that is missing or is no library."""
        self._shelves = [Shelf(path) for path in paths]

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
        for shelf in self._shelves:
            shelf.refresh(location)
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
        namesakes = [shelf.named(location) for shelf in self._shelves]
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
        found = [shelf.titled(title) for shelf in self._shelves] if title.strip() else []
        # A real title counts before a file's name that stands in for one.
        titled = [[listing for listing in on_shelf if listing.title] for on_shelf in found]
        found = titled if any(titled) else found
        listings = [listing for on_shelf in found for listing in on_shelf]
        names = {file_name(listing.location) for listing in listings}
        if len(names) != 1 or any(len(on_shelf) > 1 for on_shelf in found):
            return []
        # ANLZ files hold no titles, so they are found by way of the path.
        for shelf in self._shelves:
            shelf.refresh(listings[0].location)
        by_path = self._by_path(listings[0].location)
        return listings + [
            listing for listing in by_path if not (listing.title or listing in listings)
        ]

    def _why_not(self, location: str, title: str) -> str:
        if not self._shelves:
            return "no JSON file beside it, and no library in `library.paths`"
        if any(shelf.named(location) or (title and shelf.titled(title)) for shelf in self._shelves):
            return "ambiguous: several tracks in the library fit; send the full path"
        problems = [shelf.problem for shelf in self._shelves if shelf.problem]
        return "; ".join(["no match in the library", *problems])


def _is_complete(track: Track) -> bool:
    return has_grid(track) and bool(track.key and track.phrases)


def _miss(reason: str) -> Miss:
    """Long paths lose their start, so that the cause at the end is kept."""
    return Miss(valid_text(reason[-MAX_TEXT:]))

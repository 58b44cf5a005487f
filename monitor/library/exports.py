"""Reads the XML collections of rekordbox and Traktor, a track at a time."""

import re
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from xml.etree.ElementTree import Element, ParseError

from defusedxml.ElementTree import iterparse

from monitor.control.telemetry import mixxx_key
from monitor.errors import InputError
from monitor.library.listing import Fields, Listing, grid_of_markers, plain_path

MAX_XML_BYTES = 1 << 30  # 50,000 tracks take under a tenth of this
LEADING_BLANKS = re.compile(rb"(\xef\xbb\xbf)?\s*")  # XML allows none before its declaration
TRAKTOR_GRID_CUE = "4"
TRAKTOR_KEYS = {str(number): mixxx_key(number + 1) for number in range(24)}


def read_rekordbox(path: Path) -> Iterator[Listing]:
    for track in _tracks(path, "DJ_PLAYLISTS", "TRACK", "a rekordbox XML export"):
        markers = [(mark.get("Inizio", ""), mark.get("Bpm", "")) for mark in track.findall("TEMPO")]
        yield Listing(
            location=plain_path(track.get("Location", "")),
            artist=track.get("Artist", ""),
            title=track.get("Name", ""),
            key=track.get("Tonality") or None,
            program="rekordbox",
            timing=partial(_grid, markers, 1, track.get("TotalTime")),
        )


def read_traktor(path: Path) -> Iterator[Listing]:
    for entry in _tracks(path, "NML", "ENTRY", "a Traktor collection"):
        location, info = _child(entry, "LOCATION"), _child(entry, "INFO")
        bpm = _child(entry, "TEMPO").get("BPM", "")
        markers = [
            (cue.get("START", ""), _child(cue, "GRID").get("BPM", bpm))
            for cue in entry.findall("CUE_V2")
            if cue.get("TYPE") == TRAKTOR_GRID_CUE
        ]
        # Traktor's own analysis comes before the key in the file's tags.
        key = TRAKTOR_KEYS.get(_child(entry, "MUSICAL_KEY").get("VALUE", "")) or info.get("KEY")
        yield Listing(
            location=plain_path("/".join(location.get(p, "") for p in ("VOLUME", "DIR", "FILE"))),
            artist=entry.get("ARTIST", ""),
            title=entry.get("TITLE", ""),
            key=key or None,
            program="traktor",
            timing=partial(_grid, markers, 1000, info.get("PLAYTIME")),
        )


def _grid(markers: Sequence[tuple[str, str]], units_per_s: int, length_s: str | None) -> Fields:
    numbers = [(float(start) / units_per_s, float(bpm)) for start, bpm in markers]
    return grid_of_markers(numbers, float(length_s or 0))


def _child(parent: Element, tag: str) -> dict[str, str]:
    child = parent.find(tag)
    return {} if child is None else child.attrib


def _tracks(path: Path, root_tag: str, track_tag: str, kind: str) -> Iterator[Element]:
    if path.stat().st_size > MAX_XML_BYTES:
        raise InputError(f"{path}: larger than {MAX_XML_BYTES >> 30} GB; is it the right file?")
    try:
        with path.open("rb") as file:
            if padding := LEADING_BLANKS.match(file.read(1024)):
                file.seek(padding.end())
            elements = iterparse(file, events=("start", "end"))
            _, root = next(elements)
            if root.tag != root_tag:
                raise InputError(f"{path}: not {kind}: it does not start with <{root_tag}>")
            for event, element in elements:
                if event == "end" and element.tag == "COLLECTION":
                    return  # the playlists that follow use the same tags
                if event == "end" and element.tag == track_tag:
                    yield element
                    element.clear()
    except (ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path}: not {kind}: {error}") from error

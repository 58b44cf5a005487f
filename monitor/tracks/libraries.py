"""Reads the libraries of rekordbox, Traktor and Mixxx, without ever writing to them."""

import re
import sqlite3
import struct
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote
from xml.etree.ElementTree import Element, ParseError

import numpy as np
from defusedxml.ElementTree import iterparse

from monitor.decks.telemetry import MAX_BPM, MIN_BPM, mixxx_key
from monitor.model.errors import InputError
from monitor.model.events import DAY_S, MAX_BEATS

# One track of a DJ library, in the same shape whichever program wrote it.

STEADY_S = 0.0015  # libraries round the times of beats to the millisecond

Fields = dict[str, Any]
"""Some fields of a `track` event, not yet validated."""


class Listing(NamedTuple):
    location: str
    """The file's path, with forward slashes."""
    artist: str
    title: str
    key: str | None
    program: str
    timing: Callable[[], Fields]
    """Reads the grid and the phrases, which only the tracks that are played need."""


def plain_path(location: str) -> str:
    """A file URL, a Windows path or a Traktor one, as a path with forward slashes."""
    if url := re.match(r"file:(//localhost|//)?", location, re.IGNORECASE):
        location = unquote(location[url.end() :])
    return location.replace("\\", "/").replace("/:", "/")


def folded(text: str) -> str:
    """Without the differences of letter case, spacing and Unicode form that programs bring in."""
    return " ".join(unicodedata.normalize("NFC", text).casefold().split())


def grid_of_beats(beats_s: Sequence[float], bpm: float | None = None) -> Fields:
    """A constant grid if the beats keep to `bpm`, else a variable one."""
    if len(beats_s) < 2:
        return {}
    _check_tempo(60 / max(float(np.median(np.diff(beats_s))), 1e-6))
    if bpm:
        steady = beats_s[0] + np.arange(len(beats_s)) * 60 / bpm
        if np.abs(steady - beats_s).max() <= STEADY_S:
            return {"bpm": bpm, "first_beat_s": beats_s[0]}
    return {"beats_s": beats_s}


def grid_of_markers(markers: Sequence[tuple[float, float]], length_s: float) -> Fields:
    """From (time, BPM) markers. Each is on a beat, and holds until the next."""
    for start_s, bpm in markers:
        _check_tempo(bpm)
        if not abs(start_s) < DAY_S:
            raise ValueError(f"a beat at {start_s:g} s")
    if len(markers) < 2:
        return {"first_beat_s": markers[0][0], "bpm": markers[0][1]} if markers else {}
    ordered = sorted(dict(markers).items())
    last_s, last_bpm = ordered[-1]
    ends = [start_s for start_s, _ in ordered[1:]] + [max(last_s + 120 / last_bpm, length_s)]
    beats_s: list[float] = []
    for (start_s, bpm), end_s in zip(ordered, ends, strict=True):
        count = round((end_s - start_s) * bpm / 60)
        if len(beats_s) + count > MAX_BEATS:
            raise ValueError(f"more than {MAX_BEATS} beats")
        beats_s += [start_s + beat * 60 / bpm for beat in range(count)]
    return grid_of_beats(beats_s, ordered[0][1])


def _check_tempo(bpm: float) -> None:
    if not MIN_BPM <= bpm <= MAX_BPM:
        raise ValueError(f"a tempo of {bpm:g} BPM")


# Reads rekordbox's analysis files: the grid in ANLZ*.DAT, the phrases in ANLZ*.EXT.

# The file and each of its sections start with a name, the header's length and the whole length.
HEADER = struct.Struct(">4sII")
MAX_SECTION_BYTES = 1 << 20
MAX_SECTIONS = 100
PATH_OFFSET = 16


def analysis_files(folder: Path) -> list[Path]:
    """The .DAT files under a folder. One of them may stand in for it."""
    if folder.is_file():
        return [folder]
    return sorted(folder.rglob("[Aa][Nn][Ll][Zz]*.[Dd][Aa][Tt]"))


def read_anlz(folder: Path) -> Iterator[Listing]:
    if find_spec("pyrekordbox") is None:
        raise InputError(
            f"{folder}: ANLZ files need an extra; in setwatch's folder: pip install '.[library]'"
        )
    found = False
    for file in analysis_files(folder):
        try:
            location = _section(file, b"PPTH")[PATH_OFFSET:].decode("utf-16-be").rstrip("\0")
        except (OSError, ValueError):
            continue  # one damaged file must not hide the other tracks
        found = True
        yield Listing(plain_path(location), "", "", None, "rekordbox", partial(_timing, file))
    if not found:
        raise InputError(f"{folder}: holds no rekordbox ANLZ files; name the USBANLZ folder")


def _timing(file: Path) -> Fields:
    grid = _parsed(file, b"PQTZ")
    if grid is None or not grid.entries:
        return {}
    fields = grid_of_beats([beat.time / 1000 for beat in grid.entries], grid.entries[0].tempo / 100)
    if fields:
        fields["first_downbeat"] = _next_downbeat(grid.entries[0].beat)
    for sibling in file.parent.glob(f"{file.stem}.[Ee][Xx][Tt]"):
        if structure := _parsed(sibling, b"PSSI"):
            fields["phrases"] = [{"beat": phrase.beat - 1} for phrase in structure.entries]
    return fields


def _parsed(file: Path, name: bytes) -> Any:
    """One section, alone: parsing the waveforms beside it would take ten times as long."""
    from pyrekordbox.anlz import AnlzFile  # slow to import, and optional

    section = _section(file, name)
    if not section:
        return None
    header_bytes = 28
    header = HEADER.pack(b"PMAI", header_bytes, header_bytes + len(section))
    return AnlzFile.parse(header.ljust(header_bytes, b"\0") + section).tags[0].content


def _section(file: Path, wanted: bytes) -> bytes:
    """Empty if the file has no such section. Raises ValueError if the file is damaged."""
    if not file.is_file():
        raise ValueError(f"{file.name} is missing")
    with file.open("rb") as stream:

        def header_at(offset: int) -> tuple[bytes, int, int]:
            stream.seek(offset)
            return HEADER.unpack(stream.read(HEADER.size).ljust(HEADER.size, b"\0"))

        name, offset, end = header_at(0)
        if name != b"PMAI":
            raise ValueError(f"{file.name} is no ANLZ file")
        for _ in range(MAX_SECTIONS):
            if offset >= end:
                return b""
            name, _, length = header_at(offset)
            if name == wanted and HEADER.size <= length <= MAX_SECTION_BYTES:
                stream.seek(offset)
                return stream.read(length)
            offset += length
    raise ValueError(f"{file.name} is damaged")


# Reads the XML collections of rekordbox and Traktor, a track at a time.

MAX_XML_BYTES = 1 << 30  # 50,000 tracks take under a tenth of this
LEADING_BLANKS = re.compile(rb"(\xef\xbb\xbf)?\s*")  # XML allows none before its declaration
TRAKTOR_GRID_CUE = "4"
TRAKTOR_KEYS = {str(number): mixxx_key(number + 1) for number in range(24)}


def read_rekordbox(path: Path) -> Iterator[Listing]:
    for track in _tracks(path, "DJ_PLAYLISTS", "TRACK", "a rekordbox XML export"):
        markers = [mark.attrib for mark in track.findall("TEMPO")]
        yield Listing(
            location=plain_path(track.get("Location", "")),
            artist=track.get("Artist", ""),
            title=track.get("Name", ""),
            key=track.get("Tonality") or None,
            program="rekordbox",
            timing=partial(_rekordbox_grid, markers, track.get("TotalTime")),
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
            timing=partial(_grid_of_markers, markers, 1000, info.get("PLAYTIME")),
        )


def _rekordbox_grid(markers: Sequence[dict[str, str]], length_s: str | None) -> Fields:
    fields = _grid_of_markers(
        [(m.get("Inizio", ""), m.get("Bpm", "")) for m in markers], 1, length_s
    )
    first = min(markers, key=lambda mark: float(mark["Inizio"]), default={})
    if fields and first.get("Metro") == "4/4" and first.get("Battito", "").isdecimal():
        fields["first_downbeat"] = _next_downbeat(int(first["Battito"]))
    return fields


def _next_downbeat(place: int) -> int:
    """How many beats later a bar starts. rekordbox counts the places in a bar from 1."""
    return (1 - place) % 4


def _grid_of_markers(
    markers: Sequence[tuple[str, str]], units_per_s: int, length_s: str | None
) -> Fields:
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


# Reads Mixxx's database, without ever writing to it.

LOCK_WAIT_S = 0.5
QUERY = """
    SELECT CAST(files.location AS TEXT), CAST(artist AS TEXT), CAST(title AS TEXT),
           CAST(key AS TEXT), CAST(key_id AS INTEGER), samplerate, beats_version, beats
    FROM library JOIN track_locations AS files ON files.id = library.location
    WHERE NOT coalesce(mixxx_deleted, 0) AND files.location IS NOT NULL
"""


class LockedError(InputError):
    """Mixxx is writing. The database is sound, and can be read later."""


def read_mixxx(path: Path) -> Iterator[Listing]:
    try:
        address = f"{path.absolute().as_uri()}?mode=ro"
        with closing(sqlite3.connect(address, uri=True, timeout=LOCK_WAIT_S)) as database:
            database.text_factory = partial(bytes.decode, errors="replace")
            rows = database.execute(QUERY).fetchall()  # at once: Mixxx cannot write meanwhile
    except sqlite3.Error as error:
        if getattr(error, "sqlite_errorname", "").startswith("SQLITE_BUSY"):
            raise LockedError(f"{path}: locked by another program") from error
        raise InputError(
            f"{path}: not a Mixxx database ({error}); name Mixxx's mixxxdb.sqlite or, for "
            "rekordbox, an exported XML file"
        ) from error
    for location, artist, title, key_text, key_number, *beats in rows:
        key = mixxx_key(key_number or 0) or key_text or None
        yield Listing(location, artist or "", title or "", key, "mixxx", partial(_grid, *beats))


def _grid(sample_rate: int, version: str | None, blob: bytes | None) -> Fields:
    if not blob:
        return {}
    if not sample_rate or sample_rate < 0:
        raise ValueError("no sample rate")
    if version == "BeatGrid-2.0":
        grid = dict(_fields(blob))
        (bpm,) = struct.unpack("<d", struct.pack("<Q", dict(_fields(grid[1]))[1]))
        return grid_of_markers([(_frame(dict(_fields(grid[2]))) / sample_rate, bpm)], 0)
    if version == "BeatMap-1.0":
        beats = [dict(_fields(beat)) for number, beat in _fields(blob) if number == 1]
        enabled = [beat for beat in beats if beat.get(2, True)]
        return grid_of_beats([_frame(beat) / sample_rate for beat in enabled])
    raise ValueError(f"the unknown format {version}")


def _frame(beat: dict[int, Any]) -> int:
    return int.from_bytes(beat.get(1, 0).to_bytes(8), signed=True)


def _fields(message: bytes) -> list[tuple[int, Any]]:
    """The numbered fields of a protobuf message, read with no schema."""
    from google.protobuf.empty_pb2 import Empty  # slow to import, and only Mixxx needs it
    from google.protobuf.unknown_fields import UnknownFieldSet

    parsed = Empty.FromString(message)
    return [(field.field_number, field.data) for field in UnknownFieldSet(parsed)]

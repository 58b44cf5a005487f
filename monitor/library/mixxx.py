"""Reads Mixxx's database, without ever writing to it."""

import sqlite3
import struct
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from monitor.control.telemetry import mixxx_key
from monitor.errors import InputError
from monitor.library.listing import Fields, Listing, grid_of_beats, grid_of_markers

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
    parsed = Empty.FromString(message)
    return [(field.field_number, field.data) for field in UnknownFieldSet(parsed)]

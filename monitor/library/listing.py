"""One track of a DJ library, in the same shape whichever program wrote it."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from monitor.control.telemetry import MAX_BPM, MIN_BPM
from monitor.events import DAY_S, MAX_BEATS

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

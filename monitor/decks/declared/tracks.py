"""What has been loaded on a deck, put together from the sender, the library and telemetry."""

from collections import deque
from typing import Any

import numpy as np
from msgspec.structs import replace

from monitor.decks.track import Grid, LoadedTrack, Series, tempo_distance
from monitor.model.events import Producer, Track

FIELD_GROUPS = (
    ("title",),
    ("path",),
    ("bpm",),
    ("first_beat_s",),
    ("beats_s",),
    ("key", "key_confidence", "key_model"),
    ("phrases", "phrase_model"),
    ("first_downbeat", "downbeat_confidence", "downbeat_model"),
)
"""A group is given when its first field is, and is replaced as a whole."""
GRID_FIELDS = ("beats_s", "grid_confidence", "grid_model")
NAME_GROUPS = 2
UNSET = (None, ())
SAME_LOAD_S = 10.0
"""A sender and the telemetry may report one load this far apart."""
SAME_TEMPO = 0.02
LOADS_KEPT = 16
REPORTS_KEPT = 4096


def is_telemetry(track: Track) -> bool:
    return track.producer is Producer.TELEMETRY


def _merged(base: Track, over: Track) -> Track:
    changes: dict[str, Any] = {}
    for group in FIELD_GROUPS:
        if getattr(over, group[0]) not in UNSET:
            changes |= {name: getattr(over, name) for name in group}
    if over.beats_s or (over.bpm is not None and over.first_beat_s is not None):
        changes |= {name: getattr(over, name) for name in GRID_FIELDS}
    return replace(base, **changes)


class Load(LoadedTrack):
    """One track's stay on a deck. What the sender names wins over what telemetry reports."""

    def __init__(self, t: float, replaces: bool) -> None:
        super().__init__(None)
        self.t = t
        self.replaces = replaces
        self.reports: deque[Track] = deque(maxlen=REPORTS_KEPT)
        """Telemetry's grid follows the beat phase, so each version holds only from its time."""

    def take(self, track: Track) -> None:
        if is_telemetry(track):
            merged = _merged(self.reports[-1], track) if self.reports else track
            self.reports.append(replace(merged, t=track.t))
            return
        if self.named is None:
            self.named = track
        elif track.producer is Producer.LOOKUP:
            merged = _merged(track, self.named)
            self.named = replace(merged, source=self.named.source, producer=self.named.producer)
        else:
            self.named = _merged(self.named, track)
        self.grid = Grid.of(self.named)

    @property
    def versions(self) -> list[Track]:
        latest = self.reports[-1] if self.reports else None
        return [track for track in (self.named, latest) if track]

    @property
    def has_grid(self) -> bool:
        return bool(self.grid or (self.reports and Grid.of(self.reports[-1])))

    def locate(self, times_s: Series, positions_s: Series) -> tuple[Series, Series]:
        if self.grid:
            return self.grid.locate(positions_s)
        beats, lengths_s = np.full((2, len(times_s)), np.nan)
        gridded = [t for t in self.reports if t.bpm is not None and t.first_beat_s is not None]
        version = np.searchsorted([track.t for track in gridded[1:]], times_s, side="right")
        for index in np.unique(version) if gridded else ():
            grid, chosen = Grid.of(gridded[index]), version == index
            assert grid
            beats[chosen], lengths_s[chosen] = grid.locate(positions_s[chosen])
        return beats, lengths_s

    def accepts(self, track: Track) -> bool:
        """Whether an event that announces a load is another word on this one."""
        if is_telemetry(track):
            return not self.reports and self._agrees(track)
        if self.named is None:
            return self._agrees(track)
        # The same track, sent again. One with a name may add fields, or leave some out.
        pairs = [(getattr(track, name), getattr(self.named, name)) for name, *_ in FIELD_GROUPS]
        if not any(new and new == old for new, old in pairs[:NAME_GROUPS]):
            return all(new == old for new, old in pairs)
        return all(new == old or new in UNSET or old in UNSET for new, old in pairs)

    def _agrees(self, track: Track) -> bool:
        return not (track.bpm and self.bpm) or tempo_distance(track.bpm, self.bpm) <= SAME_TEMPO


class Tracks:
    def __init__(self) -> None:
        self._loads: list[Load] = []

    def at(self, t: float) -> Load | None:
        for load in reversed(self._loads):
            if load.t <= t:
                return load
        return None

    def add(self, track: Track) -> None:
        (self._load_for(track) or self._new_load(track)).take(track)

    def _load_for(self, track: Track) -> Load | None:
        if track.producer is Producer.LOOKUP and track.same_track:
            asked = (load for load in self._loads if load.named and load.named.t == track.t)
            return next(asked, None) or self.at(track.t)
        load = self.at(track.t)
        return load if load and (track.same_track or load.accepts(track)) else None

    def _new_load(self, track: Track) -> Load:
        earlier = self.at(track.t)
        load = Load(track.t, replaces=earlier is not None)
        if earlier:
            # The other source may have told of this load a moment ago.
            first_report = earlier.reports[0] if earlier.reports else None
            other = earlier.named if is_telemetry(track) else first_report
            own = first_report if is_telemetry(track) else earlier.named
            fresh = other and track.t - other.t <= SAME_LOAD_S
            if other and fresh and (own is None or other.t - own.t > SAME_LOAD_S):
                load.take(other)
                if not load.accepts(track):
                    load = Load(track.t, replaces=True)
        self._loads = sorted([*self._loads, load], key=lambda each: each.t)[-LOADS_KEPT:]
        return load

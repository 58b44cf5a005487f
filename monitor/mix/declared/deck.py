"""All that has been declared of one deck."""

import math

from msgspec.structs import replace

from monitor.events import DAY_S, Track, Transport
from monitor.mix.declared.grid import Grid
from monitor.mix.declared.playhead import Playhead
from monitor.mix.declared.tracks import Load, Tracks
from monitor.mix.facts import Flaw
from monitor.mix.keys import Key, parse_key

LATE_TRACK_S = 5.0
"""A track may be announced this long after the transport event that started it."""
AHEAD_S = 1.0
"""The latest events may be stamped a little ahead of the audio."""


def semitones(transport: Transport | None) -> int:
    """How far the rate shifts the key."""
    if transport is None or transport.keylock or transport.rate <= 0:
        return 0
    return round(12 * math.log2(transport.rate))


def _valid_from(load: Load | None) -> float:
    """Positions from before this are of the previous track."""
    return load.t - LATE_TRACK_S if load and load.replaces else -math.inf


class Deck:
    def __init__(self) -> None:
        self.tracks = Tracks()
        self.playhead = Playhead()

    def load(self, track: Track) -> list[tuple[Flaw, str | None]]:
        """Take a track, and return what is wrong with it."""
        flaws: list[tuple[Flaw, str | None]] = []
        if (grid := Grid.of(track)) and not grid.possible:
            flaws.append((Flaw.IMPOSSIBLE_GRID, track.title or track.path))
            track = replace(track, beats_s=None, first_beat_s=None)
        if track.key and parse_key(track.key) is None:
            flaws.append((Flaw.UNKNOWN_KEY_SPELLING, track.key))
        self.tracks.add(track)
        return flaws

    def transport(self, t: float) -> Transport | None:
        """The event in force for the track that is loaded at `t`."""
        event = self.playhead.last(t)
        return event if event and event.t >= _valid_from(self.tracks.at(t)) else None

    def transports(self, load: Load | None, start_s: float, end_s: float) -> list[Transport]:
        events = self.playhead.between(start_s, end_s)
        return [event for event in events if event.t >= _valid_from(load)]

    def bpm(self, t: float) -> float | None:
        """The tempo being played."""
        load, event = self.tracks.at(t), self.transport(t)
        bpm = load.bpm_at(_position_s(event, t)) if load and event else None
        return bpm * event.rate if bpm and event and event.rate > 0 else None

    def key(self, t: float) -> Key | None:
        """The key being played."""
        load = self.tracks.at(t)
        key = parse_key(load.keyed.key or "") if load and load.keyed else None
        return key.transposed(semitones(self.transport(t))) if key else None

    def carry(self, t: float) -> list[Track | Transport]:
        """The events that would restore this deck in a run that begins at `t`."""
        load = self.tracks.at(math.inf)
        events: list[Track | Transport] = [
            replace(track, t=0.0, at=None, same_track=index > 0)
            for index, track in enumerate(load.versions if load else ())
        ]
        # No track is a day long, so past that the deck's sender has gone quiet.
        if (event := self.transport(t + AHEAD_S)) and abs(_position_s(event, t)) <= DAY_S:
            events.append(replace(event, t=0.0, at=None, position_s=_position_s(event, t)))
        return events


def _position_s(event: Transport, t: float) -> float:
    return event.position_s + event.rate * event.playing * (t - event.t)

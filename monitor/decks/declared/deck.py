"""All that has been declared of a deck, and the phase between two such decks."""

import math
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from monitor.decks.declared.playhead import MIN_EVENTS, Motion, Playhead, paired
from monitor.decks.declared.tracks import Grid, Load, Tracks
from monitor.decks.keys import Key, parse_key
from monitor.decks.levels import Series
from monitor.model.events import DAY_S, Track, Transport
from monitor.model.mix import MissingReason, RejectionReason

# All that has been declared of one deck.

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

    def load(self, track: Track) -> list[tuple[RejectionReason, str | None]]:
        """Take a track, and return what is wrong with it."""
        flaws: list[tuple[RejectionReason, str | None]] = []
        if (grid := Grid.of(track)) and not grid.possible:
            flaws.append((RejectionReason.IMPOSSIBLE_GRID, track.title or track.path))
            track = replace(track, beats_s=None, first_beat_s=None)
        if track.key and parse_key(track.key) is None:
            flaws.append((RejectionReason.UNKNOWN_KEY_SPELLING, track.key))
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


# The phase between two decks' beats, from their grids and declared positions.

SEARCH_STEP_S = 0.01
JUST_AFTER_S = 1e-6
UNEVEN_JITTER = 2.0
CONTEXT_S = 8.0
"""How far back to look for more events, when a span holds too few to filter their jitter."""


@dataclass(frozen=True)
class Beats:
    """A deck's way through its beatgrid."""

    load: Load
    motion: Motion

    def at(self, times_s: Series) -> tuple[Series, Series]:
        """Beat numbers, and how long a beat lasts as played. NaN unless it plays forwards."""
        positions_s, speeds = self.motion.at(times_s)
        beats, lengths_s = self.load.locate(times_s, positions_s)
        speeds = np.where(speeds > 0, speeds, np.nan)
        return np.where(np.isnan(speeds), np.nan, beats), lengths_s / speeds

    def anchors(self, start_s: float, end_s: float) -> Series:
        """When its beats sounded. A seek past a beat does not sound it; a loop onto one does."""
        times_s = np.arange(start_s, end_s + SEARCH_STEP_S, SEARCH_STEP_S) + JUST_AFTER_S
        beats, periods_s = self.at(times_s)
        since_beat_s = beats % 1 * periods_s
        anchors_s = (times_s - since_beat_s)[since_beat_s < SEARCH_STEP_S * 1.5]
        anchors_s = anchors_s[np.diff(anchors_s, prepend=-np.inf) > 2 * SEARCH_STEP_S]
        inside = (anchors_s > start_s - JUST_AFTER_S) & (anchors_s < end_s + JUST_AFTER_S)
        return np.asarray(anchors_s[inside] + 2 * JUST_AFTER_S)


@dataclass(frozen=True)
class Pair:
    outgoing: Beats
    incoming: Beats

    def offsets_ms(self, times_s: Series) -> Series:
        """How late the incoming deck is at each of the times when both play. The slower of two
        decks at half and double tempo is counted in half beats."""
        ours, our_periods_s = self.outgoing.at(times_s)
        theirs, their_periods_s = self.incoming.at(times_s)
        ratios = 2 ** np.round(np.log2(their_periods_s / our_periods_s))
        our_parts, their_parts = np.maximum(1 / ratios, 1), np.maximum(ratios, 1)
        apart = ours * our_parts - theirs * their_parts
        offsets_ms = (apart - np.round(apart)) * their_periods_s / their_parts * 1000
        return np.asarray(offsets_ms[~np.isnan(offsets_ms)])

    def error_ms(self, times_s: Series) -> float:
        """The standard error of those offsets."""
        motions = self.outgoing.motion, self.incoming.motion
        less_s, more_s = sorted(motion.jitter_s for motion in motions)
        # The usual delay cancels between two decks only if their events are delayed alike.
        uneven_s = more_s - less_s if more_s > UNEVEN_JITTER * less_s else 0.0
        return 1000 * math.hypot(uneven_s, *(motion.error_s(times_s) for motion in motions))


def events_over(deck: Deck, load: Load | None, start_s: float, end_s: float) -> list[Transport]:
    events = deck.transports(load, start_s, end_s)
    if len(events) < 2 * MIN_EVENTS and any(event.on_arrival for event in events):
        return deck.transports(load, start_s - CONTEXT_S, end_s)
    return events


def pair_over(
    decks: list[tuple[Deck, Load | None]], start_s: float, end_s: float, jitter_s: float
) -> Pair | MissingReason:
    """The outgoing and the incoming deck over a span, or what is lacking."""
    loads = [load for _, load in decks if load and load.has_grid]
    if len(loads) < len(decks):
        return MissingReason.NO_GRID
    ours, theirs = (events_over(deck, load, start_s, end_s) for deck, load in decks)
    if not (ours and theirs):
        return MissingReason.NO_POSITION
    together = paired(ours, theirs)
    motions = [
        Motion(events, None if together else jitter_s) for events in together or (ours, theirs)
    ]
    return Pair(*map(Beats, loads, motions))

"""What senders and telemetry state of the decks, as a source of evidence."""

import math

from msgspec.structs import replace

from monitor.decks.declared.playhead import MIN_EVENTS, DeclaredPlayhead, TransportLog, paired
from monitor.decks.declared.ramps import Move, Ramps
from monitor.decks.declared.tracks import Load, Tracks
from monitor.decks.evidence import DECKS, Passage, Playhead, TempoMove
from monitor.decks.keys import parse_key
from monitor.decks.playheads import PlayheadSource, position_at
from monitor.decks.track import Grid, LoadedTrack
from monitor.model.config import Config
from monitor.model.events import DAY_S, Track, Transport
from monitor.model.metric import Evidence
from monitor.model.mix import RejectionReason
from monitor.model.taps import Tap

LATE_TRACK_S = 5.0
"""A track may be announced this long after the transport event that started it."""
AHEAD_S = 1.0
"""The latest events may be stamped a little ahead of the audio."""
UNEVEN_JITTER = 2.0
CONTEXT_S = 8.0
"""How far back to look for more events, when a span holds too few to filter their jitter."""


class Declared(PlayheadSource):
    evidence = Evidence.DECLARED
    listens = False

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self._tracks = {deck: Tracks() for deck in DECKS}
        self._logs = {deck: TransportLog() for deck in DECKS}
        self._ramps = {deck: Ramps(config.mix) for deck in DECKS}
        self._ramping: dict[Tap, Load | None] = {}
        self._moves: list[TempoMove] = []

    def configure(self, config: Config) -> None:
        super().configure(config)
        for ramps in self._ramps.values():
            ramps.rules = config.mix

    def load(self, track: Track) -> list[tuple[RejectionReason, str | None]]:
        """Take a track, and return what is wrong with it."""
        faults: list[tuple[RejectionReason, str | None]] = []
        if (grid := Grid.of(track)) and not grid.possible:
            faults.append((RejectionReason.IMPOSSIBLE_GRID, track.title or track.path))
            track = replace(track, beats_s=None, first_beat_s=None)
        if track.key and parse_key(track.key) is None:
            faults.append((RejectionReason.UNKNOWN_KEY_SPELLING, track.key))
        self._tracks[track.deck].add(track)
        return faults

    def add_position(self, event: Transport) -> None:
        self._logs[event.deck].add(event)

    def add_rate(self, event: Transport) -> None:
        """Apart from `add_position`, so that a bug here costs only the tempo changes."""
        deck, ramps = event.deck, self._ramps[event.deck]
        load = self.track(deck, event.t)
        if load and load.replaces and load is not self._ramping.get(deck):
            self._keep(deck, ramps.interrupt(event.t))
        self._ramping[deck] = load
        if self._logs[deck].leads(event):
            self._keep(deck, ramps.add(event, load.bpm_at(event.position_s) if load else None))

    def carry(self, deck: Tap, t: float) -> list[Track | Transport]:
        """The events that would restore a deck in a run that begins at `t`."""
        load = self.track(deck, math.inf)
        events: list[Track | Transport] = [
            replace(track, t=0.0, at=None, same_track=index > 0)
            for index, track in enumerate(load.versions if load else ())
        ]
        # No track is a day long, so past that the deck's sender has gone quiet.
        if (event := self.transport(deck, t + AHEAD_S)) and abs(position_at(event, t)) <= DAY_S:
            start_s = -self.rules.latency_s(event.source)  # which the next run adds again
            events.append(replace(event, t=start_s, at=None, position_s=position_at(event, t)))
        return events

    def track(self, deck: Tap, t: float) -> Load | None:
        return self._tracks[deck].at(t)

    def transport(self, deck: Tap, t: float) -> Transport | None:
        event = self._logs[deck].last(t)
        return event if event and event.t >= _valid_from(self.track(deck, t)) else None

    def playhead(self, passage: Passage) -> DeclaredPlayhead | None:
        events = self._events(passage)
        return DeclaredPlayhead(events, self.rules.arrival_jitter_s) if events else None

    def playheads(self, *passages: Passage) -> tuple[list[Playhead], float] | None:
        ours, theirs = map(self._events, passages)
        if not (ours and theirs):
            return None
        together = paired(ours, theirs)
        jitter_s = None if together else self.rules.arrival_jitter_s
        playheads = [DeclaredPlayhead(events, jitter_s) for events in together or (ours, theirs)]
        less_s, more_s = sorted(playhead.jitter_s for playhead in playheads)
        # The usual delay cancels between two decks only if their events are delayed alike.
        return [*playheads], more_s - less_s if more_s > UNEVEN_JITTER * less_s else 0.0

    def inconsistency(self, passage: Passage) -> RejectionReason | None:
        playhead = self.playhead(passage)
        strays = playhead and playhead.strays_from_rate(passage.tracks.get(self.evidence))
        return RejectionReason.PLAYHEAD_DISAGREES_WITH_RATE if strays else None

    def tempo_moves(self, until_s: float) -> list[TempoMove]:
        for deck, ramps in self._ramps.items():
            if ramps.due_s < until_s:
                self._keep(deck, ramps.settle())
        moves, self._moves = self._moves, []
        return moves

    def _keep(self, deck: Tap, moves: list[Move]) -> None:
        for move in moves:
            span_s, rates = (move.first.t, move.last.t), (move.rate_from, move.rate_to)
            self._moves.append(TempoMove(deck, *span_s, *rates, move.rate_per_s, move.track_bpm))

    def _events(self, passage: Passage) -> list[Transport]:
        log, from_s = self._logs[passage.deck], _valid_from(passage.tracks.get(self.evidence))

        def since(start_s: float) -> list[Transport]:
            return [event for event in log.between(start_s, passage.end_s) if event.t >= from_s]

        events = since(passage.start_s)
        few = len(events) < 2 * MIN_EVENTS and any(event.on_arrival for event in events)
        return since(passage.start_s - CONTEXT_S) if few else events


def _valid_from(load: LoadedTrack | None) -> float:
    """Positions from before this are of the previous track."""
    return load.t - LATE_TRACK_S if isinstance(load, Load) and load.replaces else -math.inf

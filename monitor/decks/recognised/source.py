"""The decks, as recognition shows them."""

import math
from collections.abc import Iterator
from dataclasses import replace

from monitor.decks.evidence import (
    DECKS,
    Answer,
    BandLevels,
    BeatOffset,
    Passage,
    PlayedKey,
    Playhead,
    Reply,
    Span,
    TempoMove,
)
from monitor.decks.playheads import PlayheadSource
from monitor.decks.recognised.play import MARGIN_S, Play
from monitor.decks.track import LoadedTrack
from monitor.model.config import Config
from monitor.model.events import Transport
from monitor.model.metric import Evidence
from monitor.model.recognition import Recognised, stretch_at
from monitor.model.taps import Tap

PLAYS_KEPT = 32
LEVEL_ERROR_DB, GONE_DB = 2.0, 20.0
STALE_S = 10.0
"""A play is not taken to go on for longer than this past the last that was heard of it."""
APART_S = 10.0
"""Two plays this close do not share a deck."""


class Recognition(PlayheadSource):
    evidence = Evidence.RECOGNISED

    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.plays: list[Play] = []
        """The recent ones, in the order of their starts."""
        self.from_master = False
        """No deck has a tap, so levels and blends are recognition's too, and it names the decks."""
        self._heard_s = 0.0

    def apply(self, event: Recognised) -> list[Play]:
        """Returns the plays that it changed."""
        self._heard_s = event.heard_s
        plays, changed = {play.number: play for play in self.plays}, []
        for news in event.plays:
            if news.play not in plays and news.start:
                self.from_master = news.tap is Tap.MASTER
                deck = self._free_deck(news.start.t) if self.from_master else news.tap
                plays[news.play] = Play(news, deck)
                self.plays.append(plays[news.play])
            if play := plays.get(news.play):
                play.update(news)
                changed.append(play)
        self.plays = sorted((p for p in self.plays if not p.withdrawn), key=lambda p: p.start_s)
        if len(self.plays) > PLAYS_KEPT:
            self.plays.remove(min(self.plays, key=lambda play: play.end_s))
        return changed

    def move_to(self, play: Play, deck: Tap) -> None:
        """Another source has shown which deck a play is on. One that was in its way swaps."""
        for other in self._on(deck):
            if other is not play and other.end_s > play.start_s and other.start_s < play.end_s:
                other.deck = play.deck
        play.deck = deck

    def track(self, deck: Tap, t: float) -> LoadedTrack | None:
        play = self._at(deck, t)
        return play.track if play else None

    def transport(self, deck: Tap, t: float) -> Transport | None:
        play = self._at(deck, t)
        if not (play and play.stretches):
            return None
        on = stretch_at(play.stretches, t)
        position_s, rate = on.position_at(t), on.rate_at(t)
        return Transport(deck, True, position_s, rate, play.key_lock, t=t)

    def playhead(self, passage: Passage) -> Playhead | None:
        return self._play_of(passage)

    def key(self, passage: Passage) -> Reply[PlayedKey]:
        reply, play = super().key(passage), self._play_of(passage)
        start_s, end_s = passage.start_s, passage.end_s
        span_s = (start_s, end_s) if start_s < end_s else (passage.t, passage.t)
        if isinstance(reply, Answer) and play and (shift := play.key_shift(*span_s)) is not None:
            return replace(reply, value=reply.value._replace(shift=shift, shift_assumed=False))
        return reply

    def beat_offset(self, outgoing: Passage, incoming: Passage) -> Reply[BeatOffset]:
        """A play is followed for some seconds after it has gone, and has no beats to show then."""
        if outgoing.live:
            plays = (self._at(each.deck, each.t) for each in (outgoing, incoming))
            levels_db = [db for play in plays if play and (db := play.latest_db) is not None]
            if levels_db and max(levels_db) - min(levels_db) > GONE_DB:
                return None
        return super().beat_offset(outgoing, incoming)

    def tempo_moves(self, until_s: float) -> list[TempoMove]:
        if until_s == -math.inf:
            return []
        heard_s = self._heard_s
        recent = [play for play in self.plays if play.end_s > heard_s - 6 * STALE_S]
        return [move for play in recent for move in play.tempo_moves(heard_s, self.rules)]

    def levels(self, deck: Tap, start_s: float, end_s: float) -> Reply[BandLevels]:
        play = self._heard_in(deck, start_s, end_s)
        return Answer(play.levels(start_s, end_s), self.evidence, LEVEL_ERROR_DB) if play else None

    def own_levels(self, deck: Tap, start_s: float, end_s: float) -> BandLevels | None:
        play = self._heard_in(deck, start_s, end_s)
        return play.own_levels(start_s, end_s) if play else None

    def audible(self, deck: Tap) -> bool | None:
        plays = list(self._on(deck)) if self.from_master else []
        return any(not play.end for play in plays) if plays else None

    def audible_spans(self, deck: Tap) -> list[Span] | None:
        plays = self._on(deck) if self.from_master else ()
        return [(play.start_s, play.end_s) for play in plays] or None

    def _on(self, deck: Tap) -> Iterator[Play]:
        return (play for play in self.plays if play.deck is deck)

    def _heard_in(self, deck: Tap, start_s: float, end_s: float) -> Play | None:
        """The play in the master that has most of a span, or is nearest to it, if it is named."""
        plays = self._on(deck) if self.from_master else ()
        play = max(plays, key=lambda p: min(p.end_s, end_s) - max(p.start_s, start_s), default=None)
        return play if play and play.track else None

    def _play_of(self, passage: Passage) -> Play | None:
        track = passage.tracks.get(self.evidence)
        return next((p for p in self._on(passage.deck) if p.track is track and p.stretches), None)

    def _at(self, deck: Tap, t: float) -> Play | None:
        near = [
            play
            for play in self._on(deck)
            if play.start_s - MARGIN_S <= t < min(play.end_s + MARGIN_S, self._heard_s + STALE_S)
        ]
        return max(near, key=lambda play: (play.start_s <= t, play.start_s), default=None)

    def _free_deck(self, start_s: float) -> Tap:
        """The first that has been free for a while, or else the one that was freed first."""

        def busy_until_s(deck: Tap) -> float:
            return max(start_s - APART_S, *(play.end_s for play in self._on(deck)), -math.inf)

        return min(DECKS, key=busy_until_s)

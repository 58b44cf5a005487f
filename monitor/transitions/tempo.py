"""Tempo changes on audible decks, and how much of the decks' time was watched for them."""

import math
from collections import Counter, defaultdict, deque

from msgspec.structs import replace

from monitor.decks.evidence import DECKS, Answer, TempoMove
from monitor.model.metric import Evidence
from monitor.model.mix import NO_TIME, DeckTime, TempoChanged
from monitor.model.taps import Tap
from monitor.transitions.context import MixContext

PRESUMED_KEPT = 64
CHECKED_S = 10.0
EDGE_S = 0.2
"""A rate that is set just as a deck comes in was never heard to change."""


class TempoWatch:
    def __init__(self, context: MixContext) -> None:
        self._context = context
        self._presumed: deque[TempoChanged] = deque(maxlen=PRESUMED_KEPT)
        """Changes on decks that are only presumed to have been audible."""
        self._unheard: list[Answer[TempoMove]] = []
        """Declared ahead of the audio, which has yet to tell whether they were audible."""
        self._watched_s: defaultdict[Evidence, float] = defaultdict(float)
        self._unfollowed_s: Counter[Tap] = Counter()
        """Since the last tally: audible, with no source following its playhead."""
        self._unchecked_s: Counter[Tap] = Counter()
        """Since the last tally: followed by a claim that no audio can check."""
        self._doubted: set[Tap] = set()
        self._tracked_s = dict.fromkeys(DECKS, 0.0)
        self._stated = NO_TIME

    def tick(self) -> None:
        """Call once a second."""
        context, now_s = self._context, self._context.now_s
        for deck in DECKS:
            if (heard := context.decks.audible(deck)) is False:
                continue
            answer = context.decks.playing(deck, now_s)
            playing = answer if answer and answer.value else None
            if heard is None and playing and context.windows.on_air(deck, now_s):
                self._unchecked_s[deck] += 1
            elif heard and context.audible(deck, now_s - 1, math.inf):
                if playing:
                    self._watched_s[playing.evidence] += 1
                else:
                    self._unfollowed_s[deck] += 1
        self.decide(now_s)

    def decide(self, until_s: float) -> None:
        context = self._context
        moves = [*self._unheard, *context.decks.tempo_moves(until_s, context.now_s)]
        self._unheard, heard_s = [], max(until_s, context.now_s)
        for move in moves:
            if max(move.value.start_s, move.value.end_s - EDGE_S) >= heard_s:
                self._unheard.append(move)
                continue
            fact, deck = self._fact(move.value, move.evidence), move.value.deck
            context.facts.append(fact)
            if context.decks.audible(deck) is None and not context.windows.naming(deck):
                self._presumed.append(fact)

    def tally(self) -> None:
        """Call when the sources have been fed exactly until now."""
        watched_s = self._watched_s
        for deck in list(self._unchecked_s):
            kind = Evidence.DECLARED if self._believable(deck) else Evidence.UNAVAILABLE
            watched_s[kind] += self._unchecked_s.pop(deck)
        for deck, before_s in self._tracked_s.items():
            self._tracked_s[deck] = max(before_s, self._context.decks.tracked_s(deck))
            audible_s = self._unfollowed_s.pop(deck, 0)
            tracked_s = min(audible_s, self._tracked_s[deck] - before_s)
            watched_s[Evidence.ESTIMATED] += tracked_s
            watched_s[Evidence.UNAVAILABLE] += audible_s - tracked_s
        time = DeckTime(
            t=0,
            declared_s=watched_s[Evidence.DECLARED],
            recognised_s=watched_s[Evidence.RECOGNISED],
            estimated_s=round(watched_s[Evidence.ESTIMATED], 1),
            unwatched_s=round(watched_s[Evidence.UNAVAILABLE], 1),
        )
        if time != self._stated:
            self._stated = time
            self._context.facts.append(replace(time, t=self._context.now_s))

    def reconsider(self) -> None:
        """Call when a window is declared: a deck with no tap may turn out to have been cued."""
        context = self._context
        for change in [each for each in self._presumed if context.windows.naming(each.deck)]:
            self._presumed.remove(change)
            if not context.audible(change.deck, change.start_s, change.end_s - EDGE_S):
                context.facts.append(replace(change, t=context.now_s, audible=False))

    def _believable(self, deck: Tap) -> bool:
        """A rate that its own positions belie would hide any change."""
        context = self._context
        reason = context.decks.inconsistency(deck, (context.now_s - CHECKED_S, context.now_s))
        if reason and deck not in self._doubted:
            context.reject(deck, reason)
        (self._doubted.add if reason else self._doubted.discard)(deck)
        return reason is None

    def _fact(self, move: TempoMove, evidence: Evidence) -> TempoChanged:
        def bpm(rate: float | None) -> float | None:
            if rate is None or move.bpm_at_rate_one is None:
                return None
            return round(float(rate * move.bpm_at_rate_one), 3)

        return TempoChanged(
            t=self._context.now_s,
            deck=move.deck,
            start_s=float(move.start_s),
            end_s=float(move.end_s),
            change_percent=round(float(100 * (move.rate_to / move.rate_from - 1)), 3),
            bpm_from=bpm(move.rate_from),
            bpm_to=bpm(move.rate_to),
            change_bpm=bpm(move.rate_to - move.rate_from),
            bpm_per_s=bpm(move.rate_per_s),
            evidence=evidence,
            audible=self._context.audible(move.deck, move.start_s, move.end_s - EDGE_S),
        )

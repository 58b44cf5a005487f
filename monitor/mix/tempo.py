"""Tempo changes on audible decks: declared where a deck has transport events, else estimated."""

import math
from collections import Counter, deque

from msgspec.structs import replace

from monitor.estimate.results import TempoChange
from monitor.events import Transport
from monitor.metric import Evidence
from monitor.mix.booth import Booth
from monitor.mix.declared.ramps import Move, Ramps
from monitor.mix.declared.tracks import Load
from monitor.mix.facts import DeckTime, TempoChanged
from monitor.taps import Tap

PRESUMED_KEPT = 64
EDGE_S = 0.2
"""A rate that is set just as a deck comes in was never heard to change."""


class TempoWatch:
    def __init__(self, booth: Booth) -> None:
        self._booth = booth
        self._ramps = {deck: Ramps(booth.rules) for deck in booth.decks}
        self._loads: dict[Tap, Load | None] = {}
        self._estimates: list[TempoChange] = []
        self._presumed: deque[TempoChanged] = deque(maxlen=PRESUMED_KEPT)
        self._declared_s = self._estimated_s = self._unwatched_s = 0.0
        self._undeclared_s: Counter[Tap] = Counter()
        self._tracked_s = dict.fromkeys(booth.layout.decks, 0.0)
        self._stated = (0.0, 0.0, 0.0)

    def transport(self, event: Transport) -> list[TempoChanged]:
        deck, ramps = self._booth.decks[event.deck], self._ramps[event.deck]
        ramps.rules = self._booth.rules
        load, moves = deck.tracks.at(event.t), []
        if load and load.replaces and load is not self._loads.get(event.deck):
            moves = ramps.interrupt(event.t)
        self._loads[event.deck] = load
        if deck.playhead.leads(event):
            moves += ramps.add(event, load.bpm_at(event.position_s) if load else None)
        return [self._declared(event.deck, move) for move in moves]

    def expect(self, estimates: list[TempoChange]) -> None:
        self._estimates += estimates

    def tick(self) -> list[TempoChanged]:
        """Call once a second."""
        booth = self._booth
        for tap, deck in booth.decks.items():
            event = deck.transport(booth.now_s)
            if presence := booth.presence(tap):
                audible = presence.audible and presence.until_s > booth.now_s - 1
            else:
                audible = bool(event and event.playing and booth.windows.on_air(tap, booth.now_s))
            if audible and event and event.playing:
                self._declared_s += 1
            elif audible:
                self._undeclared_s[tap] += 1
        return self.decide(booth.now_s)

    def decide(self, until_s: float) -> list[TempoChanged]:
        changes = [
            self._declared(deck, move)
            for deck, ramps in self._ramps.items()
            if ramps.due_s is not None and ramps.due_s < until_s
            for move in ramps.settle()
        ]
        due = [change for change in self._estimates if change.decided_s <= until_s]
        self._estimates = self._estimates[len(due) :]
        return changes + [self._estimated(change) for change in due if self._stands(change)]

    def tally(self) -> list[DeckTime]:
        """Call when the estimator has been fed exactly until now."""
        for deck, before_s in self._tracked_s.items():
            self._tracked_s[deck] = max(before_s, self._booth.ear.tracked_s(deck))
            audible_s = self._undeclared_s.pop(deck, 0)
            tracked_s = min(audible_s, self._tracked_s[deck] - before_s)
            self._estimated_s += tracked_s
            self._unwatched_s += audible_s - tracked_s
        totals = self._declared_s, round(self._estimated_s, 1), round(self._unwatched_s, 1)
        if totals == self._stated:
            return []
        self._stated = declared_s, estimated_s, unwatched_s = totals
        return [
            DeckTime(
                t=self._booth.now_s,
                declared_s=declared_s,
                estimated_s=estimated_s,
                unwatched_s=unwatched_s,
            )
        ]

    def reconsider(self) -> list[TempoChanged]:
        """Call when a window is declared: a deck with no tap may turn out to have been cued."""
        booth = self._booth
        settled = [change for change in self._presumed if booth.windows.naming(change.deck)]
        for change in settled:
            self._presumed.remove(change)
        return [
            replace(change, t=booth.now_s, audible=False)
            for change in settled
            if not booth.audible(change.deck, change.start_s, change.end_s - EDGE_S)
        ]

    def _stands(self, change: TempoChange) -> bool:
        """An estimate counts only where nothing was declared: no rate, and no other track."""
        deck = self._booth.decks[change.deck]
        reloaded = deck.tracks.at(change.start_s - 1) is not deck.tracks.at(change.end_s + 1)
        event = deck.transport(change.end_s)
        return not reloaded and not (event and event.playing)

    def _declared(self, deck: Tap, move: Move) -> TempoChanged:
        span_s, rates = (move.first.t, move.last.t), (move.rate_from, move.rate_to)
        fact = self._fact(deck, span_s, rates, move.rate_per_s, move.track_bpm, Evidence.DECLARED)
        if deck not in self._booth.layout.columns and not self._booth.windows.naming(deck):
            self._presumed.append(fact)
        return fact

    def _estimated(self, change: TempoChange) -> TempoChanged:
        span_s, bpms = (change.start_s, change.end_s), (change.bpm_from, change.bpm_to)
        seconds = change.end_s - change.start_s
        per_s = (change.bpm_to - change.bpm_from) / seconds if seconds > 0 else None
        load = self._booth.decks[change.deck].tracks.at(change.end_s)
        # The estimate is good up to a factor of two, which a declared tempo settles.
        octave = 2 ** round(math.log2(load.bpm / change.bpm_from)) if load and load.bpm else 1
        return self._fact(change.deck, span_s, bpms, per_s, octave, Evidence.ESTIMATED)

    def _fact(
        self,
        deck: Tap,
        span_s: tuple[float, float],
        rates: tuple[float, float],
        rate_per_s: float | None,
        bpm_at_rate_one: float | None,
        evidence: Evidence,
    ) -> TempoChanged:
        def bpm(rate: float | None) -> float | None:
            if rate is None or bpm_at_rate_one is None:
                return None
            return round(float(rate * bpm_at_rate_one), 3)

        return TempoChanged(
            t=self._booth.now_s,
            deck=deck,
            start_s=float(span_s[0]),
            end_s=float(span_s[1]),
            change_percent=round(float(100 * (rates[1] / rates[0] - 1)), 3),
            bpm_from=bpm(rates[0]),
            bpm_to=bpm(rates[1]),
            change_bpm=bpm(rates[1] - rates[0]),
            bpm_per_s=bpm(rate_per_s),
            evidence=evidence,
            audible=self._booth.audible(deck, span_s[0], span_s[1] - EDGE_S),
        )

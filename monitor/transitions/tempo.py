"""Tempo changes on audible decks: declared where a deck has transport events, else estimated."""

from collections import Counter, deque

from msgspec.structs import replace

from monitor.decks.declared.ramps import Move, Ramps
from monitor.decks.declared.tracks import Load
from monitor.decks.estimated.estimator import Estimator
from monitor.decks.estimated.results import TempoChange
from monitor.model.events import Transport
from monitor.model.metric import Evidence
from monitor.model.mix import NO_TIME, DeckTime, TempoChanged
from monitor.model.taps import Tap
from monitor.transitions.booth import Booth

PRESUMED_KEPT = 64
EDGE_S = 0.2
"""A rate that is set just as a deck comes in was never heard to change."""


class TempoWatch:
    def __init__(self, booth: Booth) -> None:
        self._booth = booth
        self._ramps = {deck: Ramps(booth.rules) for deck in booth.decks}
        self._loads: dict[Tap, Load | None] = {}
        self.estimates: list[TempoChange] = []
        """From the estimator, which is fed ahead of the readings."""
        self._presumed: deque[TempoChanged] = deque(maxlen=PRESUMED_KEPT)
        self._declared_s = self._estimated_s = self._unwatched_s = 0.0
        self._undeclared_s: Counter[Tap] = Counter()
        self._tracked_s = dict.fromkeys(booth.layout.decks, 0.0)
        self._stated = NO_TIME

    def transport(self, event: Transport) -> None:
        deck, ramps = self._booth.decks[event.deck], self._ramps[event.deck]
        ramps.rules = self._booth.rules
        load, moves = deck.tracks.at(event.t), []
        if load and load.replaces and load is not self._loads.get(event.deck):
            moves = ramps.interrupt(event.t)
        self._loads[event.deck] = load
        if deck.playhead.leads(event):
            moves += ramps.add(event, load.bpm_at(event.position_s) if load else None)
        for move in moves:
            self._declared(event.deck, move)

    def tick(self) -> None:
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
        self.decide(booth.now_s)

    def decide(self, until_s: float) -> None:
        for deck, ramps in self._ramps.items():
            if ramps.due_s < until_s:
                for move in ramps.settle():
                    self._declared(deck, move)
        while self.estimates and self.estimates[0].decided_s <= until_s:
            self._estimated(self.estimates.pop(0))

    def tally(self) -> None:
        """Call when the estimator has been fed exactly until now."""
        for deck, before_s in self._tracked_s.items():
            total_s = self._booth.ear.tell(Estimator.tracked_s, deck)
            self._tracked_s[deck] = max(before_s, total_s or 0.0)
            audible_s = self._undeclared_s.pop(deck, 0)
            tracked_s = min(audible_s, self._tracked_s[deck] - before_s)
            self._estimated_s += tracked_s
            self._unwatched_s += audible_s - tracked_s
        time = DeckTime(
            t=0,
            declared_s=self._declared_s,
            estimated_s=round(self._estimated_s, 1),
            unwatched_s=round(self._unwatched_s, 1),
        )
        if time != self._stated:
            self._stated = time
            self._booth.facts.append(replace(time, t=self._booth.now_s))

    def reconsider(self) -> None:
        """Call when a window is declared: a deck with no tap may turn out to have been cued."""
        booth = self._booth
        for change in [change for change in self._presumed if booth.windows.naming(change.deck)]:
            self._presumed.remove(change)
            if not booth.audible(change.deck, change.start_s, change.end_s - EDGE_S):
                booth.facts.append(replace(change, t=booth.now_s, audible=False))

    def _declared(self, deck: Tap, move: Move) -> None:
        span_s, rates = (move.first.t, move.last.t), (move.rate_from, move.rate_to)
        fact = self._fact(deck, span_s, rates, move.rate_per_s, move.track_bpm, Evidence.DECLARED)
        self._booth.facts.append(fact)
        if deck not in self._booth.layout.columns and not self._booth.windows.naming(deck):
            self._presumed.append(fact)

    def _estimated(self, change: TempoChange) -> None:
        """An estimate counts only where nothing was declared: no rate, and no other track."""
        deck = self._booth.decks[change.deck]
        load, event = deck.tracks.at(change.start_s - 1), deck.transport(change.end_s)
        if load is not deck.tracks.at(change.end_s + 1) or (event and event.playing):
            return
        span_s, bpms = (change.start_s, change.end_s), (change.bpm_from, change.bpm_to)
        seconds = change.end_s - change.start_s
        per_s = (change.bpm_to - change.bpm_from) / seconds if seconds > 0 else None
        octave = load.octave_of(change.bpm_from) if load else 1
        fact = self._fact(change.deck, span_s, bpms, per_s, octave, Evidence.ESTIMATED)
        self._booth.facts.append(fact)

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

"""The mix as it is now, for the live state. Nothing here affects a fact."""

from collections import Counter
from contextlib import suppress

import numpy as np
from msgspec.structs import replace

from monitor.metric import Evidence
from monitor.mix.booth import Booth
from monitor.mix.declared.deck import AHEAD_S
from monitor.mix.declared.phase import pair_over
from monitor.mix.facts import (
    DeckState,
    MetricFailed,
    MixFact,
    MixState,
    MixTotals,
    Part,
    Rejected,
    Status,
    TempoChanged,
    Transition,
    Why,
)
from monitor.mix.transition.measure import statement
from monitor.mix.transition.timing import ESTIMATE_ERROR_MS
from monitor.taps import Tap

DECLARED_EVERY, ESTIMATED_EVERY = 2, 10
"""In readings."""
JITTER_WINDOW_S = 4.0
LOOSE_MS = 2 * ESTIMATE_ERROR_MS
"""A live estimate hears only a few beats, so it is less tight than a transition's."""

Offset = tuple[float | None, Evidence | None]


class Live:
    def __init__(self, booth: Booth) -> None:
        self._booth = booth
        self._totals = MixTotals()
        self._last: Transition | None = None
        self._counted: set[int] = set()
        self._state = MixState()
        self._state_at = -1
        self._declared: tuple[object, tuple[float, float] | None] = None, None
        self._estimated: tuple[object, float | None] = None, None

    def note(self, facts: list[MixFact]) -> None:
        self._state_at = -1
        for fact in facts:
            self._totals = self._counting(fact, self._totals)

    def snapshot(self) -> MixState:
        if self._state_at != self._booth.readings:
            self._state_at = self._booth.readings
            self._state = MixState(last_transition=self._last, totals=self._totals)
            # A fact must not depend on who is watching, so a bug here only blanks the display.
            # The same code reports it when the transition is measured.
            with suppress(Exception):
                self._state = replace(self._state, decks=self._decks())
            with suppress(Exception):
                self._add_transition()
        return self._state

    def _counting(self, fact: MixFact, totals: MixTotals) -> MixTotals:
        match fact:
            case Transition(status=Status.MEASURED):
                self._last = fact
                if fact.id in self._counted:
                    return totals
                self._counted = {id for id in self._counted if id > fact.id - 256} | {fact.id}
                over = (fact.beat_error_ms or 0) > self._booth.rules.beat_error_ms
                return replace(
                    totals,
                    transitions=totals.transitions + 1,
                    beat_errors_over_threshold=totals.beat_errors_over_threshold + over,
                    key_clashes=totals.key_clashes + (fact.harmonic_compatible is False),
                    bass_overlap_s=round(totals.bass_overlap_s + (fact.bass_overlap_s or 0), 3),
                )
            case Transition(status=Status.ABANDONED):
                return replace(totals, abandoned=totals.abandoned + 1)
            case TempoChanged(audible=True):
                return replace(totals, tempo_changes=totals.tempo_changes + 1)
            case Rejected():
                return replace(totals, rejected=totals.rejected + 1)
            case MetricFailed():
                failures = Counter(totals.failures) + Counter([fact.metric])
                return replace(totals, failures=dict(failures))
        return totals

    def _decks(self) -> dict[Tap, DeckState]:
        booth, states = self._booth, {}
        now_s = booth.now_s + AHEAD_S
        for tap, deck in booth.decks.items():
            load, event = deck.tracks.at(now_s), deck.transport(now_s)
            presence = booth.presence(tap)
            if not (load or event or presence):
                continue
            bpm, key = deck.bpm(now_s), deck.key(now_s)
            if bpm is None and presence and booth.ear.estimator:
                bpm = booth.ear.estimator.current_tempo(tap)
            bpm = bpm or (load.bpm if load else None)
            states[tap] = DeckState(
                title=load.title if load else None,
                bpm=round(float(bpm), 2) if bpm else None,
                key=str(key) if key else None,
                playing=event.playing if event else None,
                audible=presence.audible if presence else None,
            )
        return states

    def _add_transition(self) -> None:
        booth = self._booth
        window = booth.windows.in_progress(booth.now_s)
        if window is None or Part.WINDOWS in booth.guard.down:
            return
        self._state = replace(self._state, transition=statement(booth, window, Status.STARTED))
        offset_ms, evidence = self._offset(window.decks)
        if offset_ms is not None:
            self._state = replace(
                self._state, beat_offset_ms=round(offset_ms, 2), beat_offset_evidence=evidence
            )

    def _offset(self, decks: tuple[Tap, Tap]) -> Offset:
        booth = self._booth
        stamp = decks, booth.readings // DECLARED_EVERY
        if self._declared[0] != stamp:
            self._declared = stamp, self._declared_offset(decks)
        declared = self._declared[1]
        estimator = booth.ear.estimator
        tapped = all(deck in booth.layout.columns for deck in decks)
        if estimator and tapped and (declared is None or declared[1] > LOOSE_MS):
            stamp = decks, booth.readings // ESTIMATED_EVERY
            if self._estimated[0] != stamp:
                self._estimated = stamp, estimator.live_offset(*decks, booth.now_s)
            if self._estimated[1] is not None:
                return float(self._estimated[1]), Evidence.ESTIMATED
        return (declared[0], Evidence.DECLARED) if declared else (None, None)

    def _declared_offset(self, taps: tuple[Tap, Tap]) -> tuple[float, float] | None:
        """The offset now, and its standard error."""
        booth, now_s = self._booth, self._booth.now_s
        decks = [(booth.decks[tap], booth.decks[tap].tracks.at(now_s)) for tap in taps]
        jitter_s = booth.rules.arrival_jitter_ms / 1000
        pair = pair_over(decks, now_s - JITTER_WINDOW_S, now_s, jitter_s)
        if isinstance(pair, Why):
            return None
        now = np.array([now_s])
        offsets_ms, error_ms = pair.offsets_ms(now), pair.error_ms(now)
        if not len(offsets_ms) or error_ms > booth.rules.max_uncertainty_ms:
            return None
        return float(offsets_ms[0]), error_ms

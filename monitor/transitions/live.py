"""The mix as it is now, for the live state.

A fact must not depend on who is watching, so a bug here blanks the display and is counted
there. The same code states it as a fact when the transition is measured.
"""

from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np
from msgspec.structs import replace

from monitor.decks.declared.deck import AHEAD_S, Deck, Pair, pair_over
from monitor.decks.declared.tracks import Load
from monitor.model.guard import Guard
from monitor.model.metric import Evidence
from monitor.model.mix import (
    DeckState,
    MetricFailed,
    MissingReason,
    MixFact,
    MixState,
    MixTotals,
    Part,
    Rejected,
    TempoChanged,
    Transition,
    TransitionStatus,
)
from monitor.model.taps import READINGS_PER_S, Tap
from monitor.transitions.booth import Booth
from monitor.transitions.measure import statement
from monitor.transitions.timing import ESTIMATE_ERROR_MS
from monitor.transitions.windows import Window

DECLARED_EVERY = 2
"""In readings. Outside a transition, what only drifts with time is renewed once a second."""
JITTER_WINDOW_S = 4.0
LOOSE_MS = 2 * ESTIMATE_ERROR_MS
"""A live estimate hears only a few beats, so it is less tight than a transition's."""
IDS_KEPT = 256
DISPLAY = "live_state"

Decks = tuple[Tap, Tap]
Kept = TypeVar("Kept")


def _with_failure(totals: MixTotals, name: str) -> MixTotals:
    return replace(totals, failures=totals.failures | {name: totals.failures.get(name, 0) + 1})


class Live:
    def __init__(self, booth: Booth) -> None:
        self._booth = booth
        self._totals = MixTotals()
        self._last: Transition | None = None
        self._guard = Guard(self._failed)
        self._counted: set[int] = set()
        self._kept: dict[str, tuple[object, Any]] = {}

    def note(self, facts: list[MixFact]) -> None:
        """Call after each declaration too, whatever facts it gave."""
        self._kept.pop("state", None)
        for fact in facts:
            self._totals = self._counting(fact, self._totals)

    def snapshot(self) -> MixState:
        booth, window = self._booth, None
        if booth.windows.pending and Part.WINDOWS not in booth.guard.down:
            window = self._guard.attempt(DISPLAY, booth.windows.in_progress, booth.now_s)
        step = booth.readings // (DECLARED_EVERY if window else READINGS_PER_S)
        return self._keep("state", (step, window, *booth.blends.audible), self._state, window)

    def _keep(self, name: str, stamp: object, make: Callable[[Any], Kept], of: object) -> Kept:
        """Make a thing again only when its stamp has changed."""
        kept = self._kept.get(name)
        if kept is None or kept[0] != stamp:
            kept = self._kept[name] = stamp, make(of)
        thing: Kept = kept[1]
        return thing

    def _counting(self, fact: MixFact, totals: MixTotals) -> MixTotals:
        match fact:
            case Transition(status=TransitionStatus.MEASURED):
                self._last = fact
                if fact.id in self._counted:
                    return totals
                self._counted = {id for id in self._counted if id > fact.id - IDS_KEPT} | {fact.id}
                over = (fact.beat_error_ms or 0) > self._booth.rules.beat_error_ms
                return replace(
                    totals,
                    transitions=totals.transitions + 1,
                    beat_errors_over_threshold=totals.beat_errors_over_threshold + over,
                    key_clashes=totals.key_clashes + (fact.harmonic_compatible is False),
                    bass_overlap_s=round(totals.bass_overlap_s + (fact.bass_overlap_s or 0), 3),
                )
            case Transition(status=TransitionStatus.ABANDONED):
                return replace(totals, abandoned=totals.abandoned + 1)
            case TempoChanged(audible=True):
                return replace(totals, tempo_changes=totals.tempo_changes + 1)
            case Rejected():
                return replace(totals, rejected=totals.rejected + 1)
            case MetricFailed(metric=name):
                return _with_failure(totals, name)
        return totals

    def _failed(self, name: str, _: str) -> None:
        self._totals = _with_failure(self._totals, name)

    def _state(self, window: Window | None) -> MixState:
        attempt, transition, offset = self._guard.attempt, None, None
        decks = {t: deck for t in self._booth.decks if (deck := attempt(DISPLAY, self._deck, t))}
        if window:
            transition = attempt(DISPLAY, statement, self._booth, window, TransitionStatus.STARTED)
            offset = attempt(DISPLAY, self._offset, window.decks)
        return MixState(
            beat_offset_ms=round(offset[0], 2) if offset else None,
            beat_offset_evidence=offset[1] if offset else None,
            transition=transition,
            last_transition=self._last,
            decks=decks,
            totals=self._totals,
        )

    def _deck(self, tap: Tap) -> DeckState | None:
        booth = self._booth
        deck, presence, now_s = booth.decks[tap], booth.presence(tap), booth.now_s + AHEAD_S
        load, event = deck.tracks.at(now_s), deck.transport(now_s)
        if not (load or event or presence):
            return None
        bpm, key = (deck.bpm(now_s), deck.key(now_s)) if load else (None, None)
        if bpm is None and presence and booth.ear.estimator:
            bpm = booth.ear.estimator.current_tempo(tap)
        bpm = bpm or (load.bpm if load else None)
        return DeckState(
            title=load.title if load else None,
            bpm=round(float(bpm), 2) if bpm else None,
            key=str(key) if key else None,
            playing=event.playing if event else None,
            audible=presence.audible if presence else None,
        )

    def _offset(self, decks: Decks) -> tuple[float, Evidence] | None:
        step, second = (self._booth.readings // every for every in (DECLARED_EVERY, READINGS_PER_S))
        declared = self._keep("declared", (decks, step), self._declared, decks)
        if declared is None or declared[1] > LOOSE_MS:
            estimated = self._keep("estimated", (decks, second), self._estimated, decks)
            if estimated is not None:
                return float(estimated), Evidence.ESTIMATED
        return (declared[0], Evidence.DECLARED) if declared else None

    def _estimated(self, decks: Decks) -> float | None:
        booth, estimator = self._booth, self._booth.ear.estimator
        tapped = all(deck in booth.layout.columns for deck in decks)
        return estimator.live_offset(*decks, booth.now_s) if estimator and tapped else None

    def _declared(self, taps: Decks) -> tuple[float, float] | None:
        """The offset now, and its standard error."""
        booth, now_s = self._booth, self._booth.now_s
        decks = [(booth.decks[tap], booth.decks[tap].tracks.at(now_s)) for tap in taps]
        stamp = int(now_s), decks, [deck.playhead.last(now_s) for deck, _ in decks]
        found = self._keep("pair", stamp, self._pair, decks)
        offsets_ms = found[0].offsets_ms(np.array([now_s])).tolist() if found else []
        return (offsets_ms[0], found[1]) if found and offsets_ms else None

    def _pair(self, decks: list[tuple[Deck, Load | None]]) -> tuple[Pair, float] | None:
        now_s, rules = self._booth.now_s, self._booth.rules
        pair = pair_over(decks, now_s - JITTER_WINDOW_S, now_s, rules.arrival_jitter_s)
        if isinstance(pair, MissingReason):
            return None
        error_ms = pair.error_ms(np.array([now_s]))
        return (pair, error_ms) if error_ms <= rules.max_uncertainty_ms else None

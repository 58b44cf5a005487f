"""The mix as it is now, for the live state.

A fact must not depend on who is watching, so a bug here blanks the display and is counted
there. The same code states it as a fact when the transition is measured.
"""

from msgspec.structs import replace

from monitor.decks.declared.source import AHEAD_S
from monitor.decks.evidence import DECKS, Answer, BeatOffset
from monitor.decks.playheads import Memo
from monitor.model.guard import Guard
from monitor.model.mix import (
    DeckState,
    MetricFailed,
    MixFact,
    MixState,
    MixTotals,
    Part,
    Rejected,
    TempoChanged,
    Titled,
    Transition,
    TransitionStatus,
)
from monitor.model.taps import READINGS_PER_S, Tap
from monitor.transitions.context import MixContext
from monitor.transitions.measure import statement
from monitor.transitions.windows import Window

OFFSET_EVERY = 2
"""In readings. Outside a transition, what only drifts with time is renewed once a second."""
IDS_KEPT = 256
DISPLAY = "live_state"


def _with_failure(totals: MixTotals, name: str) -> MixTotals:
    return replace(totals, failures=totals.failures | {name: totals.failures.get(name, 0) + 1})


class LiveState:
    def __init__(self, context: MixContext) -> None:
        self._context = context
        self._totals = MixTotals()
        self._last: Transition | None = None
        self._stream_title: str | None = None
        self._error: str | None = None
        self._guard = Guard(self._failed)
        self._counted: set[int] = set()
        self._latest_state, self._latest_offset = Memo(), Memo()

    def note(self, facts: list[MixFact]) -> None:
        """Call after each declaration too, whatever facts it gave."""
        self._latest_state.clear()
        for fact in facts:
            self._totals = self._counting(fact, self._totals)

    def snapshot(self, audible: list[Tap]) -> MixState:
        context, window = self._context, None
        if context.windows.pending and Part.WINDOWS not in context.guard.down:
            window = self._guard.attempt(DISPLAY, context.windows.in_progress, context.now_s)
        step = context.readings // (OFFSET_EVERY if window else READINGS_PER_S)
        return self._latest_state.get((step, window, *audible), lambda: self._state(window))

    def _counting(self, fact: MixFact, totals: MixTotals) -> MixTotals:
        match fact:
            case Transition(status=TransitionStatus.MEASURED):
                self._last = fact
                if fact.id in self._counted:
                    return totals
                self._counted = {id for id in self._counted if id > fact.id - IDS_KEPT} | {fact.id}
                over = (fact.beat_error_ms or 0) > self._context.decks.rules.beat_error_ms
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
            case Titled():
                self._stream_title = fact.title
            case Rejected():
                return replace(totals, rejected=totals.rejected + 1)
            case MetricFailed(metric=name):
                return _with_failure(totals, name)
        return totals

    def _failed(self, name: str, error: str) -> None:
        self._error = self._error or error
        self._totals = _with_failure(self._totals, name)

    def _state(self, window: Window | None) -> MixState:
        attempt, transition, offset = self._guard.attempt, None, None
        decks = {t: deck for t in DECKS if (deck := attempt(DISPLAY, self._deck, t))}
        if window:
            transition = attempt(
                DISPLAY, statement, self._context, window, TransitionStatus.STARTED
            )
            offset = attempt(DISPLAY, self._offset, window.decks)
        return MixState(
            stream_title=self._stream_title,
            beat_offset_ms=round(offset.value.offset_ms, 2) if offset else None,
            beat_offset_evidence=offset.evidence if offset else None,
            transition=transition,
            last_transition=self._last,
            decks=decks,
            totals=self._totals,
            error=self._error,
        )

    def _deck(self, deck: Tap) -> DeckState | None:
        decks, now_s = self._context.decks, self._context.now_s + AHEAD_S
        moment, playing = decks.moment(deck, now_s), decks.playing(deck, now_s)
        audible = decks.audible(deck)
        if not (moment.tracks or playing) and audible is None:
            return None
        bpm, key = decks.tempo(moment), decks.key(moment)
        return DeckState(
            title=moment.title,
            bpm=bpm and round(bpm, 2),
            key=str(key.value.key) if isinstance(key, Answer) else None,
            playing=playing.value if playing else None,
            audible=audible,
        )

    def _offset(self, decks: tuple[Tap, Tap]) -> Answer[BeatOffset] | None:
        context = self._context
        stamp = decks, context.readings // OFFSET_EVERY
        return self._latest_offset.get(
            stamp, lambda: context.decks.live_offset(decks, context.now_s)
        )

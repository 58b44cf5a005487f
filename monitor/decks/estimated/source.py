"""The estimator as a source of evidence. When it fails, the other sources still answer."""

from collections.abc import Callable, Collection

from monitor.decks.estimated.changes import TempoChange
from monitor.decks.estimated.estimator import Estimator
from monitor.decks.estimated.key import KEY_MODEL
from monitor.decks.evidence import (
    Answer,
    BeatOffset,
    EvidenceSource,
    Passage,
    PlayedKey,
    Reply,
    TempoMove,
)
from monitor.decks.keys import Key
from monitor.decks.playheads import Memo
from monitor.model.config import Config
from monitor.model.guard import Arguments, Guard, Result
from monitor.model.metric import Evidence
from monitor.model.mix import MissingReason, Part
from monitor.model.taps import Block, Layout, Tap

OFFSET_ERROR_MS = 3.0
LIVE_OFFSET_ERROR_MS = 2 * OFFSET_ERROR_MS
"""A live estimate hears only a few beats."""
TEMPO_ERROR = 0.001
KEY_CONTEXT_S = 60.0
"""How much of a track before a passage goes into its key."""


class Estimated(EvidenceSource):
    evidence = Evidence.ESTIMATED

    def __init__(self, layout: Layout, config: Config, guard: Guard) -> None:
        self._decks = layout.decks
        self._guard = guard
        self._made = guard.run(Part.ESTIMATOR, Estimator, layout, config)
        self._changes: list[TempoChange] = []
        self._live_offset = Memo()

    def configure(self, config: Config) -> None:
        self._tell(Estimator.configure, config)

    def feed(self, audio: Block, silent: Collection[Tap]) -> None:
        if self._decks:
            self._changes += self._tell(Estimator.feed, audio, silent) or ()

    def finish(self) -> None:
        self._changes += self._tell(Estimator.finish) or ()

    def keep_piece(self, decks: tuple[Tap, Tap], since_s: float) -> None:
        if all(deck in self._decks for deck in decks):
            self._ask(Estimator.keep_piece, *decks, since_s)

    def tempo(self, passage: Passage) -> Reply[float]:
        deck, (since_s, until_s) = passage.deck, passage.context_s
        if deck not in self._decks or not self._estimator:
            return None
        if passage.live:
            bpm = self._estimator.current_tempo(deck)
        else:
            span_s = max(passage.start_s, since_s), min(passage.end_s, until_s)
            bpm = self._ask(Estimator.tempo, deck, *span_s)
        if not bpm:
            return None
        octave = next((track.octave_of(bpm) for track in passage.tracks.values() if track.bpm), 1)
        return Answer(bpm * octave, self.evidence, TEMPO_ERROR)

    def tempo_moves(self, until_s: float) -> list[TempoMove]:
        """The estimator is fed ahead of the readings, so its changes wait for their time."""
        moves = []
        while self._changes and self._changes[0].decided_s <= until_s:
            change = self._changes.pop(0)
            span_s, bpms = (change.start_s, change.end_s), (change.bpm_from, change.bpm_to)
            per_s = (bpms[1] - bpms[0]) / (span_s[1] - span_s[0]) if span_s[1] > span_s[0] else None
            moves.append(TempoMove(change.deck, *span_s, *bpms, per_s, 1.0, from_audio=True))
        return moves

    def tracked_s(self, deck: Tap) -> float:
        return self._tell(Estimator.tracked_s, deck) or 0.0 if deck in self._decks else 0.0

    def key(self, passage: Passage) -> Reply[PlayedKey]:
        if passage.live or passage.deck not in self._decks:
            return None
        since_s, until_s = passage.context_s
        since_s = max(since_s, passage.start_s - KEY_CONTEXT_S)
        found = self._ask(Estimator.key, passage.deck, since_s, until_s)
        if found is None:
            return None if self._estimator else MissingReason.FAILED
        confidence = round(found.confidence, 2)
        key = PlayedKey(Key(found.tonic, found.minor), confidence=confidence, model=KEY_MODEL)
        return Answer(key, self.evidence, 1 - confidence)

    def beat_offset(self, outgoing: Passage, incoming: Passage) -> Reply[BeatOffset]:
        decks, now_s, estimator = (outgoing.deck, incoming.deck), outgoing.t, self._estimator
        if not all(deck in self._decks for deck in decks):
            return None
        if estimator is None:
            return MissingReason.FAILED
        if outgoing.live:
            # Outside the guard, whose facts must not depend on who is watching.
            stamp = decks, int(now_s)
            ms = self._live_offset.get(stamp, lambda: estimator.live_offset(*decks, now_s))
            offset, error_ms = (
                None if ms is None else BeatOffset(abs(ms), ms, 1, from_audio=True, beat_parts=4),
                LIVE_OFFSET_ERROR_MS,
            )
        else:
            span_s = outgoing.start_s, outgoing.end_s
            context_s = outgoing.context_s[0], incoming.context_s[1]
            offset = self._ask(Estimator.beat_offset, *decks, *span_s, context_s)
            error_ms = OFFSET_ERROR_MS
        return Answer(offset, self.evidence, error_ms) if offset else MissingReason.NOT_CONFIDENT

    @property
    def _estimator(self) -> Estimator | None:
        """None once it has failed."""
        return None if Part.ESTIMATOR in self._guard.down else self._made

    def _tell(
        self, method: Callable[[Estimator, *Arguments], Result], *args: *Arguments
    ) -> Result | None:
        """For what changes the estimator, so that a bug in it ends its work."""
        estimator = self._estimator
        return self._guard.run(Part.ESTIMATOR, method, estimator, *args) if estimator else None

    def _ask(
        self, method: Callable[[Estimator, *Arguments], Result], *args: *Arguments
    ) -> Result | None:
        estimator = self._estimator
        return self._guard.attempt(Part.ESTIMATOR, method, estimator, *args) if estimator else None

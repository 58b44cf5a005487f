"""Chooses among the sources' answers about a deck. The metrics see nothing else.

The tightest answer wins, and of equals the earlier source's. A claim that its own positions or the
audio confidently contradict is set aside and counted, for every question alike.
"""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from monitor.decks.evidence import (
    Answer,
    BandLevels,
    BeatOffset,
    EvidenceSource,
    Passage,
    PlayedKey,
    Position,
    Reply,
    Span,
    TempoMove,
    Value,
)
from monitor.decks.playheads import PlayheadSource
from monitor.decks.track import USUAL_BPM, tempo_distance
from monitor.model.config import Config
from monitor.model.levels import from_lufs
from monitor.model.mix import MissingReason, RejectionReason
from monitor.model.taps import READINGS_PER_S, Tap

JUST_BEFORE_S = 1e-3
LOOK_BACK_S = np.array([0.0, 0.001, 0.05, 0.1, 0.2, 0.3])
"""A deck that is cut has stopped by the time the transition starts."""
POSITION_CONTEXT_S = 4.0
LIVE_CONTEXT_S = 4.0
LIVE_ENOUGH_MS = 6.0
"""No live estimate is tighter than this, so none is made for an offset that is."""
MIN_STOPPED_S = 1.0
TEMPO_TOLERANCE = 0.02
METRICAL_RATIOS = (1, 3 / 2, 4 / 3, 5 / 4, 4 / 5)
"""An estimate may settle on another pulse of the same music, which contradicts nothing."""
MAX_DISAGREEMENT_MS = 50.0
"""No grid sits this far from its track's onsets."""
MP3_FRAME_MS = 26.0
"""Decoders disagree by one frame on where a file starts: 26 ms at 44.1 kHz, and 24 at 48."""
FRAME_MATCH_MS = 4.0
SAME_ONSET_MS = 10.0
AROUND_MOVE_S = 8.0
MOVE_MARGIN_S = 2.0
"""The edges of a move that was heard are this uncertain."""
SAME_MOVE = 1 / 3
"""Two sizes of one tempo change are within this share of each other."""
NOT_GIVEN = (MissingReason.NO_GRID, MissingReason.NO_POSITION)
"""These say less than the reason of a source that had something to go on."""


class Resolver:
    def __init__(
        self,
        sources: Sequence[EvidenceSource],
        config: Config,
        reject: Callable[[Tap, RejectionReason], None],
    ) -> None:
        self.rules = config.mix
        self._sources = sources
        self._listeners = [source for source in sources if source.listens]
        self._claims = [s for s in sources if isinstance(s, PlayheadSource) and not s.listens]
        self._reject = reject

    def configure(self, config: Config) -> None:
        self.rules = config.mix
        for source in self._sources:
            source.configure(config)

    def passage(self, deck: Tap, t: float, span_s: Span, context_s: Span | None = None) -> Passage:
        """A track may be named late, so with none at `t`, that at the span's end counts."""
        tracks = {
            source.evidence: track
            for source in self._sources
            if (track := source.track(deck, t) or source.track(deck, span_s[1] - JUST_BEFORE_S))
        }
        return Passage(deck, t, *span_s, context_s or span_s, tracks=tracks)

    def moment(self, deck: Tap, t: float) -> Passage:
        tracks = {s.evidence: track for s in self._sources if (track := s.track(deck, t))}
        return Passage(deck, t, t, t, (t, t), live=True, tracks=tracks)

    def check(self, passage: Passage) -> None:
        """Sets aside each claimed playhead that firm evidence speaks against."""
        for claim in self._claims:
            if reason := self._contradiction(claim, passage):
                passage.set_aside.add(claim.evidence)
                self._reject(passage.deck, reason)

    def playing(self, deck: Tap, t: float) -> Answer[bool] | None:
        for source in self._sources:
            if (playing := source.playing(deck, t)) is not None:
                return Answer(playing, source.evidence)
        return None

    def position(self, passage: Passage) -> Answer[Position] | MissingReason:
        """Where the deck was as the passage started. The error is in seconds."""
        return _tightest(self._positions(passage), MissingReason.NO_POSITION)

    def tempo(self, passage: Passage) -> float | None:
        sources = (source for source in self._sources if source.evidence not in passage.set_aside)
        best = _tightest((source.tempo(passage) for source in sources), MissingReason.NOT_CONFIDENT)
        return float(best.value) if isinstance(best, Answer) else None

    def tempo_moves(self, until_s: float, now_s: float) -> Iterator[Answer[TempoMove]]:
        """Each is taken from the first source that was truly following its deck."""
        for rank, source in enumerate(self._sources):
            for found in source.tempo_moves(until_s):
                move = self._on_track(found) if found.from_audio else found
                if move and all(self._missed(s, move, now_s) for s in self._sources[:rank]):
                    yield Answer(move, source.evidence)

    def inconsistency(self, deck: Tap, span_s: Span) -> RejectionReason | None:
        """What is wrong with a claimed playhead, where no audio can be asked."""
        passage = self.passage(deck, span_s[1], span_s)
        return next(filter(None, (claim.inconsistency(passage) for claim in self._claims)), None)

    def tracked_s(self, deck: Tap) -> float:
        return max(source.tracked_s(deck) for source in self._sources)

    def key(self, passage: Passage) -> Answer[PlayedKey] | MissingReason:
        best = _tightest(self._keys(passage, self._sources), MissingReason.UNKNOWN_KEY)
        if isinstance(best, Answer) and best.value.shift_assumed:
            # Key lock is taken as off, unless the audio shows it.
            heard = (r.value for r in self._keys(passage, self._listeners) if isinstance(r, Answer))
            if any(each.key == best.value.original for each in heard):
                return replace(best, value=best.value._replace(shift=0))
        return best

    def beat_offset(
        self, outgoing: Passage, incoming: Passage, bpm: float | None
    ) -> tuple[Answer[BeatOffset] | MissingReason, BeatOffset | None]:
        """The best answer, and beside it what the audio shows."""
        set_aside = outgoing.set_aside | incoming.set_aside
        replies = {
            source: MissingReason.POSITIONS_DISAGREE
            if source.evidence in set_aside
            else source.beat_offset(outgoing, incoming)
            for source in self._sources
        }
        period_ms = 60_000 / (bpm or USUAL_BPM)
        heard = _best_offset([replies[source] for source in self._listeners], period_ms)
        for claim in self._claims:
            if _phases_differ(replies[claim], heard, period_ms):
                # Either deck may be wrong, so neither's playhead is set aside.
                self._reject(incoming.deck, RejectionReason.PHASE_DISAGREES_WITH_AUDIO)
                replies[claim] = MissingReason.POSITIONS_DISAGREE
        best = _best_offset([*replies.values()], period_ms)
        return best, heard.value if isinstance(heard, Answer) else None

    def live_offset(self, decks: tuple[Tap, Tap], now_s: float) -> Answer[BeatOffset] | None:
        outgoing, incoming = (self.moment(deck, now_s) for deck in decks)
        outgoing.start_s = incoming.start_s = now_s - LIVE_CONTEXT_S
        replies = []
        for source in self._sources:
            replies.append(reply := source.beat_offset(outgoing, incoming))
            if isinstance(reply, Answer) and _with_frame_doubt(reply, None).error <= LIVE_ENOUGH_MS:
                break
        answers = sum(isinstance(reply, Answer) for reply in replies)
        bpm = self.tempo(outgoing) if answers > 1 else None
        best = _best_offset(replies, 60_000 / (bpm or USUAL_BPM))
        return best if isinstance(best, Answer) else None

    def levels(self, tap: Tap, start_s: float, end_s: float) -> Answer[BandLevels] | MissingReason:
        replies = (source.levels(tap, start_s, end_s) for source in self._sources)
        return _tightest(replies, MissingReason.NO_DECK_AUDIO)

    def own_levels(self, deck: Tap, start_s: float, end_s: float) -> BandLevels | None:
        replies = (source.own_levels(deck, start_s, end_s) for source in self._sources)
        return next((reply for reply in replies if reply is not None), None)

    def audible(self, deck: Tap) -> bool | None:
        """None if nothing can hear the deck."""
        replies = (source.audible(deck) for source in self._listeners)
        return next((reply for reply in replies if reply is not None), None)

    def audible_spans(self, deck: Tap) -> list[Span] | None:
        replies = (source.audible_spans(deck) for source in self._listeners)
        return next((reply for reply in replies if reply is not None), None)

    def _positions(self, passage: Passage) -> Iterator[Reply[Position]]:
        times_s = passage.start_s - LOOK_BACK_S
        end_s = min(passage.end_s, passage.start_s + POSITION_CONTEXT_S)
        around = replace(passage, start_s=float(times_s[-1]), end_s=end_s)
        for source in self._sources:
            if source.evidence in passage.set_aside:
                yield MissingReason.POSITIONS_DISAGREE
            elif playhead := source.playhead(around):
                positions_s, speeds = playhead.at(times_s)
                for last in np.flatnonzero(speeds > 0)[:1]:
                    position_s = float(positions_s[last] + LOOK_BACK_S[last] * speeds[last])
                    error_s = playhead.error_s(times_s[last : last + 1])
                    yield Answer(
                        Position(position_s, float(speeds[last])), source.evidence, error_s
                    )

    def _keys(
        self, passage: Passage, sources: Sequence[EvidenceSource]
    ) -> Iterator[Reply[PlayedKey]]:
        for source in sources:
            reply = source.key(passage)
            if isinstance(reply, Answer):
                confidence = reply.value.confidence
                unsure = confidence is not None and confidence < self.rules.key_confidence
                if unsure or (reply.value.shift and source.evidence in passage.set_aside):
                    continue
            yield reply

    def _missed(self, source: EvidenceSource, move: TempoMove, now_s: float) -> bool:
        """Whether a move that a later source heard is not this one's to tell."""
        deck, ratio = move.deck, move.rate_to / move.rate_from
        if not source.playing(deck, move.end_s):
            return True
        if not isinstance(source, PlayheadSource) or source.listens:
            return False
        began_s, ended_s = move.start_s - MOVE_MARGIN_S, move.end_s + MOVE_MARGIN_S
        first, last = source.transport(deck, began_s), source.transport(deck, ended_s)
        if first and last and abs(last.rate - first.rate) > SAME_MOVE * abs(ratio - 1):
            return False
        until_s = min(now_s, move.end_s + AROUND_MOVE_S)
        before, after = (
            self.passage(deck, end_s, (end_s - AROUND_MOVE_S, end_s))
            for end_s in (move.start_s, until_s)
        )
        reason = self._contradiction(source, after) or self._contradiction(source, before)
        # Too small a move to contradict anything is still shown, if the positions made it too.
        expected = _mean_speed(source, before) * ratio
        if abs(_mean_speed(source, after) - expected) < SAME_MOVE * abs(ratio - 1):
            reason = reason or RejectionReason.PLAYHEAD_DISAGREES_WITH_RATE
        if reason:
            self._reject(deck, reason)
        return reason is not None

    def _on_track(self, move: TempoMove) -> TempoMove | None:
        """In the octave of its track's tempo. None if the track may have changed."""
        spans = self.audible_spans(move.deck) or []
        for (_, left_s), (back_s, _) in pairwise(spans):
            if move.start_s - MOVE_MARGIN_S < left_s and back_s < move.end_s + MOVE_MARGIN_S:
                return None
        for source in self._sources:
            track = source.track(move.deck, move.start_s - 1)
            if track is not source.track(move.deck, move.end_s + 1):
                return None
            if track and track.bpm:
                return move._replace(bpm_at_rate_one=track.octave_of(move.rate_from))
        return move

    def _contradiction(self, claim: PlayheadSource, passage: Passage) -> RejectionReason | None:
        playhead = claim.playhead(passage)
        if playhead is None:
            return None
        levels = self.levels(passage.deck, passage.start_s, passage.end_s)
        if isinstance(levels, Answer):
            audible = levels.value.power > from_lufs(self.rules.audible_lufs)
            _, speeds = playhead.at(passage.start_s + np.arange(len(audible)) / READINGS_PER_S)
            stopped = np.count_nonzero(audible & (speeds == 0))
            if stopped > max(audible.sum() / 2, MIN_STOPPED_S * READINGS_PER_S):
                return RejectionReason.STOPPED_WHILE_AUDIBLE
        if reason := claim.inconsistency(passage):
            return reason
        times_s = np.linspace(passage.start_s, passage.end_s, 9).tolist()
        if not (claimed := [bpm for t in times_s if (bpm := claim.played_bpm(passage.deck, t))]):
            return None
        heard = self.tempo(replace(passage, set_aside={claim.evidence}))
        differs = heard is not None and all(
            tempo_distance(heard * ratio, bpm) > TEMPO_TOLERANCE
            for bpm in claimed
            for ratio in METRICAL_RATIOS
        )
        return RejectionReason.TEMPO_DISAGREES_WITH_AUDIO if differs else None


def _tightest(
    replies: Iterable[Reply[Value]], otherwise: MissingReason
) -> Answer[Value] | MissingReason:
    """Later sources are not asked once an answer is exact."""
    best, reasons = None, []
    for reply in replies:
        if isinstance(reply, MissingReason):
            reasons.append(reply)
        elif reply and (best is None or reply.error < best.error):
            best = reply
            if not best.error:
                break
    return best or min(reasons, key=NOT_GIVEN.__contains__, default=otherwise)


def _best_offset(
    replies: list[Reply[BeatOffset]], period_ms: float
) -> Answer[BeatOffset] | MissingReason:
    """Grids know which beat is which, and the audio shows just where it sounds."""
    answers = [reply for reply in replies if isinstance(reply, Answer)]
    heard = next((answer for answer in answers if answer.value.from_audio), None)
    grids = [answer for answer in answers if not answer.value.from_audio]
    if not grids:
        return _tightest(replies, MissingReason.NO_GRID)
    heard = heard and _on_same_beat(heard, min(grids, key=lambda answer: answer.error), period_ms)
    grids = [_with_frame_doubt(answer, heard) for answer in grids]
    best = min(grids, key=lambda answer: answer.error)
    if heard and heard.error < best.error and not _far_apart(best, heard.value, period_ms):
        best = heard
    bars = next((each for each in [best, *grids] if each.value.bar_beats is not None), best).value
    value = best.value._replace(bar_beats=bars.bar_beats, bar_model=bars.bar_model)
    return replace(best, value=value)


def _on_same_beat(
    heard: Answer[BeatOffset], grid: Answer[BeatOffset], period_ms: float
) -> Answer[BeatOffset]:
    """The audio's answer, moved by whole off-beats if that brings it onto the grids'. On dance
    music it often takes a sixteenth for the beat, and is sure of it."""
    offset = heard.value
    apart_ms = grid.value.offset_ms - offset.offset_ms
    left_ms = math.remainder(apart_ms, period_ms / offset.beat_parts)
    reach_ms = SAME_ONSET_MS + 2 * grid.error + MP3_FRAME_MS * grid.value.foreign_grid
    if abs(left_ms) > reach_ms or left_ms == apart_ms:
        return heard
    moved_ms = apart_ms - left_ms
    ms = math.remainder(offset.offset_ms + moved_ms, period_ms)
    by_beat = tuple((t, math.remainder(each + moved_ms, period_ms)) for t, each in offset.by_beat)
    return replace(heard, value=offset._replace(error_ms=abs(ms), offset_ms=ms, by_beat=by_beat))


def _with_frame_doubt(
    grid: Answer[BeatOffset], heard: Answer[BeatOffset] | None
) -> Answer[BeatOffset]:
    """A library's grid may be a frame out until the audio confirms it. A sender may have taken
    its own from a library, which shows when the audio is just one frame away."""
    apart_ms = abs(grid.value.offset_ms - heard.value.offset_ms) if heard else math.inf
    unconfirmed = grid.value.foreign_grid and apart_ms > MP3_FRAME_MS / 2
    if unconfirmed or abs(apart_ms - MP3_FRAME_MS) <= FRAME_MATCH_MS:
        return replace(grid, error=math.hypot(grid.error, MP3_FRAME_MS))
    return grid


def _phases_differ(claimed: Reply[BeatOffset], heard: Reply[BeatOffset], period_ms: float) -> bool:
    """Off-beats can put an estimate half a beat out, so that much apart is no contradiction. Decks
    that drift through each other have no one offset to compare."""
    if not (isinstance(claimed, Answer) and isinstance(heard, Answer)):
        return False
    offsets = claimed.value, heard.value
    steady = all(each.error_ms - abs(each.offset_ms) < MAX_DISAGREEMENT_MS / 2 for each in offsets)
    heard = _on_same_beat(heard, claimed, period_ms)
    return steady and _far_apart(claimed, heard.value, period_ms / (1 + heard.value.from_audio))


def _far_apart(answer: Answer[BeatOffset], other: BeatOffset, period_ms: float) -> bool:
    apart_ms = math.remainder(other.offset_ms - answer.value.offset_ms, period_ms)
    return abs(apart_ms) > MAX_DISAGREEMENT_MS + 2 * answer.error


def _mean_speed(source: EvidenceSource, passage: Passage) -> float:
    """By its positions, whatever its rate. NaN if they are unknown."""
    playhead = source.playhead(passage)
    if playhead is None:
        return math.nan
    (first_s, last_s), _ = playhead.at(np.array([passage.start_s, passage.end_s]))
    return float(last_s - first_s) / (passage.end_s - passage.start_s)

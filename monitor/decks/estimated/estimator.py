"""Tempo, beat offset and key from deck audio alone.

Audio is reduced as it arrives, and the rest is worked out when asked for. An answer depends only
on the audio in its window, never on how that was fed.
"""

import math
from collections import deque
from collections.abc import Collection

import numpy as np

from monitor.decks.estimated.beats import Beats, beat_offsets, find_beats
from monitor.decks.estimated.changes import LARGEST_SHARE, ChangeFinder, TempoChange
from monitor.decks.estimated.history import HISTORY_S, History
from monitor.decks.estimated.key import KeyEstimate, estimate_key
from monitor.decks.estimated.onsets import Times
from monitor.decks.estimated.tempo import (
    LOCAL_DELAY_S,
    LOCAL_S,
    LONG_COMB,
    SHORT_COMB,
    Pulse,
    Repetition,
    TempoPath,
    in_octave_of,
    note_repetition,
    pulse_near,
    strongest_pulse,
)
from monitor.decks.evidence import BeatOffset, Span
from monitor.decks.playheads import Memo
from monitor.model.config import Config, EstimateConfig
from monitor.model.taps import READINGS_PER_S, Block, Layout, Tap

_MIN_TEMPO_S = 3
_LONG_S = 9
_WANDER_SHARE = 0.002  # a steady deck's tempo reads within this from second to second


class TapAnalysis:
    def __init__(self, tap: Tap, layout: Layout, gates: EstimateConfig) -> None:
        self.history = History(layout.rate, layout.columns[tap])
        self.gates = gates
        self.bpm: float | None = None
        self.tracked_s = 0.0
        self._repetition = Repetition(self.history)
        self._changes = ChangeFinder(tap, self._repetition)
        self._bpms = np.full(HISTORY_S, np.nan)  # at the end of each second
        self._played = np.zeros(HISTORY_S, bool)  # through each second
        self._playing_s = 0
        self._beats, self._notes = Memo(), Memo()

    def load_kernels(self) -> None:
        """Compile everything now, on silence, so that no block of a live run has to wait."""
        self.history.add(np.zeros((0, 1), np.float32), 0, 0)
        self._repetition.add(0)
        TempoPath().add(self._repetition.row(0))
        self.tempo(0, _MIN_TEMPO_S)
        estimate_key(self.history, 0, 4)
        find_beats(self.history, 0, 6000, [np.arange(0.0, 6000, 500)])

    def follow_tempo(self, now_s: int) -> list[TempoChange]:
        """Take the second that has just ended."""
        self.bpm = None
        self._bpms[now_s % HISTORY_S] = np.nan
        played = self._played[(now_s - 1) % HISTORY_S] = self._repetition.add(now_s - 1)
        if not played:
            return self.stop(now_s)
        self._playing_s += 1
        if self._playing_s >= LOCAL_S:
            pulse = strongest_pulse(self._repetition.over(now_s - LOCAL_S, now_s), SHORT_COMB)
            if pulse.strength >= self.gates.min_pulse:
                self.bpm = self._bpms[now_s % HISTORY_S] = pulse.bpm
                self.tracked_s += 1
        return self._changes.add(now_s, self.gates)

    def stop(self, now_s: float) -> list[TempoChange]:
        self._playing_s = 0
        return self._changes.stop(float(now_s), self.gates)

    def tempo(self, start_s: float, end_s: float) -> float | None:
        """The tempo that fits the window, or the middle one if the deck moved through several."""
        first, end = math.ceil(start_s), math.floor(end_s)
        if end - first < _MIN_TEMPO_S:
            return None
        long = end - first >= _LONG_S
        comb = LONG_COMB if long else SHORT_COMB
        pulse = strongest_pulse(self._repetition.over(first, end), comb)
        if pulse.strength >= self.gates.min_pulse:
            return pulse.bpm
        bpms = self._bpms.take(range(first + LOCAL_S, end + 1), mode="wrap")
        known = np.sort(bpms[~np.isnan(bpms)])
        if len(known) > max(LOCAL_S, len(bpms) / 2):
            return float(known[len(known) // 2])
        if long:
            notes = self._notes.get((first, end), lambda: note_repetition(self.history, first, end))
            pulse = strongest_pulse(notes, comb)
        return pulse.bpm if pulse.strength >= self.gates.min_pulse else None

    def pulse_at(self, bpm: float, span: Span) -> Pulse:
        """How well the deck keeps a given tempo, whether or not another fits it better."""
        correlation = self._repetition.over(math.ceil(span[0]), math.floor(span[1]))
        return pulse_near(correlation, LONG_COMB, bpm)

    def beats(self, bpm: float, overlap: Span, context: Span) -> Beats | None:
        """The beats of the overlap, learnt from as much of the context as shares its tempo."""
        query = bpm, overlap, context
        return self._beats.get(query, lambda: self._find_beats(*query))

    def _find_beats(self, bpm: float, overlap: Span, context: Span) -> Beats | None:
        context = self._sounding(context)
        times, bpms = self._tempo_curve(bpm, context)
        inside = bpms[(times >= overlap[0]) & (times <= overlap[1])]
        slowest, fastest = inside.min(initial=bpm), inside.max(initial=bpm)
        other = times[
            (bpms < slowest * (1 - _WANDER_SHARE)) | (bpms > fastest * (1 + _WANDER_SHARE))
        ]
        start_s = max(context[0], min(overlap[0], other[other < overlap[0]].max(initial=-1) + 1))
        end_s = min(context[1], max(overlap[1], other[other > overlap[1]].min(initial=np.inf) - 1))
        start_ms, end_ms = math.ceil(start_s * 1000), math.floor(end_s * 1000)
        guesses = [np.arange(0.0, end_ms - start_ms, 60_000 / bpm)]
        if fastest - slowest > 2 * _WANDER_SHARE * bpm:
            guesses.append(_ticks_along(times * 1000 - start_ms, bpms, end_ms - start_ms))
        return find_beats(self.history, start_ms, end_ms, guesses)

    def _sounding(self, span: Span) -> Span:
        """Less any silence at its ends, whose edges would pass for the strongest of onsets."""
        seconds = np.arange(math.floor(span[0]), math.floor(span[1]))
        played = seconds[self._played.take(seconds, mode="wrap")]
        if not len(played):
            return span[0], span[0]
        return max(span[0], played[0]), span[1] if played[-1] == seconds[-1] else played[-1]

    def _tempo_curve(self, bpm: float, span: Span) -> tuple[Times, Times]:
        """The readings that were near `bpm`, dated to when they were true, less lone strays."""
        seconds = np.arange(math.ceil(span[0]) + LOCAL_S, math.floor(span[1]) + 1)
        bpms = self._bpms.take(seconds, mode="wrap")
        bpms *= 2 ** np.round(np.log2(bpm / bpms))
        near = np.abs(bpms / bpm - 1) < LARGEST_SHARE
        seconds, bpms = seconds[near], bpms[near]
        middles = np.sort([bpms[:-2], bpms[1:-1], bpms[2:]], axis=0)[1]
        return seconds[1:-1] - LOCAL_DELAY_S, middles


def _ticks_along(times_ms: Times, bpms: Times, length_ms: int) -> Times:
    moments = np.arange(0, length_ms, 100)
    beats = np.cumsum(np.interp(moments, times_ms, bpms)) * 100 / 60_000
    return np.interp(np.arange(beats[0], beats[-1]), beats, moments)


SETTLE_S = 6.0
"""How long after an overlap to wait, so that the incoming deck has been heard alone."""

Side = tuple[Tap, Span, Span]
"""A deck, the overlap, and the context around it."""

LONGEST_WINDOW_S = 180
"""A longer window is cut down to its end."""
PIECE_S = LONGEST_WINDOW_S // 2
"""The beats of a longer overlap are timed in pieces, before the history loses them."""
_PIECES_KEPT = 64

_CONTEXT_S = 30  # on either side of an overlap
_ENOUGH_S = 70  # a long overlap needs less context, or none
_MIN_ANCHORS = 2
_DOTTED_SHARE = 0.005
_FAINT_PULSE_SHARE = 1 / 3  # noise has far less pulse at one given tempo than at its best
_LIVE_BEATS_S, _LIVE_TEMPO_S, _LIVE_OFFSET_S = 16, 8, 2


class Estimator:
    def __init__(self, layout: Layout, config: Config) -> None:
        self._layout = layout
        self._gates = config.estimate
        self._decks = {tap: TapAnalysis(tap, layout, config.estimate) for tap in layout.decks}
        self._readings = 0
        self._pieces: deque[tuple[tuple[Tap, Tap], BeatOffset]] = deque(maxlen=_PIECES_KEPT)
        for deck in self._decks.values():
            deck.load_kernels()

    def configure(self, config: Config) -> None:
        self._gates = config.estimate
        for deck in self._decks.values():
            deck.gates = config.estimate

    def feed(self, audio: Block, silent: Collection[Tap] = ()) -> list[TempoChange]:
        """Take a whole number of readings, and return the tempo changes that they settle.

        The audio of decks that are known to be `silent` is not read.
        """
        changes = []
        frame = self._layout.reading_frame
        left = round(len(audio) * READINGS_PER_S / self._layout.rate)
        while left:
            count = min(left, READINGS_PER_S - self._readings % READINGS_PER_S)
            for tap, deck in self._decks.items():
                deck.history.add(audio[:0] if tap in silent else audio, self._readings, count)
            audio = audio[frame(self._readings + count) - frame(self._readings) :]
            self._readings += count
            left -= count
            if self._readings % READINGS_PER_S == 0:
                for deck in self._decks.values():
                    changes += deck.follow_tempo(self._readings // READINGS_PER_S)
        return changes

    def finish(self) -> list[TempoChange]:
        now_s = self._readings / READINGS_PER_S
        return [change for deck in self._decks.values() for change in deck.stop(now_s)]

    def tracked_s(self, deck: Tap) -> float:
        """For how long the deck has had a confident tempo."""
        return self._decks[deck].tracked_s

    def current_tempo(self, deck: Tap) -> float | None:
        return self._decks[deck].bpm

    def tempo(self, deck: Tap, start_s: float, end_s: float) -> float | None:
        return self._decks[deck].tempo(*self._kept(start_s, end_s))

    def key(self, deck: Tap, start_s: float, end_s: float) -> KeyEstimate | None:
        return estimate_key(self._decks[deck].history, *self._kept(start_s, end_s))

    def keep_piece(self, outgoing: Tap, incoming: Tap, since_s: float) -> None:
        """Call it every PIECE_S, for each overlap that is yet to be measured."""
        end_s = self._readings / READINGS_PER_S - PIECE_S
        span = max(since_s, end_s - PIECE_S), end_s
        if since_s < end_s and (piece := self._recent_offset(outgoing, incoming, *span, span)):
            self._pieces.append(((outgoing, incoming), piece))

    def beat_offset(
        self, outgoing: Tap, incoming: Tap, start_s: float, end_s: float, context_s: Span
    ) -> BeatOffset | None:
        """`context_s` is since when the outgoing deck has played, and until when the other does."""
        recent = self._recent_offset(outgoing, incoming, start_s, end_s, context_s)
        pieces = [piece for decks, piece in self._pieces if decks == (outgoing, incoming)]
        lost_s = self._kept(start_s, end_s)[0]
        earlier = [
            beat for piece in pieces for beat in piece.by_beat if start_s <= beat[0] < lost_s
        ]
        if len(earlier) < _MIN_ANCHORS:
            return recent
        by_beat = (*earlier, *(recent.by_beat if recent else ()))
        return _typical((recent or pieces[-1])._replace(by_beat=by_beat))

    def _recent_offset(
        self, outgoing: Tap, incoming: Tap, start_s: float, end_s: float, context_s: Span
    ) -> BeatOffset | None:
        overlap = start_s, end_s = self._kept(start_s, end_s)
        extra_s = max(0.0, min(_CONTEXT_S, _ENOUGH_S - (end_s - start_s)))
        before = self._kept(min(start_s, max(context_s[0], start_s - extra_s)), end_s)
        after = self._kept(start_s, max(end_s, min(context_s[1], end_s + extra_s)))
        return self._offset(overlap, (outgoing, overlap, before), (incoming, overlap, after))

    def live_offset(self, outgoing: Tap, incoming: Tap, now_s: float) -> float | None:
        """How late the incoming deck has been over the last few beats, in ms.

        The decks take turns to be heard afresh, one each second, which halves the work.
        """
        _, now_s = self._kept(now_s, now_s)
        ends_s = (outgoing, now_s // 2 * 2), (incoming, (now_s - 1) // 2 * 2 + 1)
        sides = [
            (tap, self._kept(end - _LIVE_TEMPO_S, end), self._kept(end - _LIVE_BEATS_S, end))
            for tap, end in ends_s
        ]
        offset = self._offset((now_s - _LIVE_OFFSET_S, now_s), *sides)
        return offset.offset_ms if offset else None

    def _offset(self, span: Span, *sides: Side) -> BeatOffset | None:
        pairs = (self._beats(sides, bpms) for bpms in self._tempos(sides))
        readings = [beat_offsets(*pair, span[0] * 1000, span[1] * 1000) for pair in pairs if pair]
        if not readings:
            return None
        offsets, confidence, anchors_ms, beside = max(
            readings, key=lambda reading: reading.confidence
        )
        if len(offsets) < _MIN_ANCHORS or confidence < self._gates.min_beat_confidence:
            return None
        by_beat = tuple(zip((anchors_ms / 1000).tolist(), offsets.tolist(), strict=True))
        parts = 4 if beside >= self._gates.min_attack else 2
        return _typical(BeatOffset(0, 0, 0, confidence, by_beat, from_audio=True, beat_parts=parts))

    def _tempos(self, sides: tuple[Side, ...]) -> list[list[float]]:
        """The pairs of tempos worth trying, each in one octave.

        A dotted or shuffled rhythm can read as 4/3 or 3/4 of its tempo, and a faint one as none.
        Such a deck is tried at its partner's tempo.
        """
        decks = [(self._decks[tap], overlap, context) for tap, overlap, context in sides]
        tempos = (deck.tempo(*overlap) or deck.tempo(*context) for deck, overlap, context in decks)
        known = [bpm for bpm in tempos if bpm]
        if len(known) == len(sides):
            own = [in_octave_of(bpm, known[0]) for bpm in known]
            if not math.isclose(max(own) / min(own), 4 / 3, rel_tol=_DOTTED_SHARE):
                return [own] if abs(own[1] / own[0] - 1) <= LARGEST_SHARE else []
        least = self._gates.min_pulse * _FAINT_PULSE_SHARE
        trials = ([deck.pulse_at(bpm, context) for deck, _, context in decks] for bpm in known)
        return [[a.bpm, b.bpm] for a, b in trials if min(a.strength, b.strength) >= least]

    def _beats(self, sides: tuple[Side, ...], bpms: list[float]) -> tuple[Beats, Beats] | None:
        found: list[Beats] = []
        for (tap, overlap, context), bpm in zip(sides, bpms, strict=True):
            beats = self._decks[tap].beats(bpm, overlap, context)
            if beats is None or beats.attack < self._gates.min_attack:
                return None
            found.append(beats)
        return found[0], found[1]

    def _kept(self, start_s: float, end_s: float) -> Span:
        """The part of a window that has been fed and is still in the history."""
        fed_s = self._readings / READINGS_PER_S
        end_s = max(0.0, min(end_s, fed_s))
        return min(end_s, max(start_s, end_s - LONGEST_WINDOW_S, fed_s - HISTORY_S + 1, 0.0)), end_s


def _typical(offset: BeatOffset) -> BeatOffset:
    """With the values of its middle beat."""
    # Around half a beat the sign flips from beat to beat, so a plain median could be near 0.
    ms = sorted((ms for _, ms in offset.by_beat), key=abs)[len(offset.by_beat) // 2]
    return offset._replace(error_ms=abs(ms), offset_ms=ms, anchors=len(offset.by_beat))

"""Tempo, beat offset and key from deck audio alone.

Audio is reduced as it arrives, and the rest is worked out when asked for. An answer depends only
on the audio in its window, never on how that was fed.
"""

import math

import numpy as np

from monitor.config import Config
from monitor.estimate.beats import Beats, beat_offsets
from monitor.estimate.changes import LARGEST_SHARE
from monitor.estimate.deck import Deck, Span
from monitor.estimate.history import HISTORY_S
from monitor.estimate.key import estimate_key
from monitor.estimate.results import KEY_MODEL, SETTLE_S, BeatOffset, KeyEstimate, TempoChange
from monitor.estimate.tempo import in_octave_of
from monitor.taps import READINGS_PER_S, Block, Layout, Tap

__all__ = ["KEY_MODEL", "SETTLE_S", "Estimator"]

Side = tuple[Tap, Span, Span]
"""A deck, the overlap, and the context around it."""

LONGEST_WINDOW_S = 180
"""A longer window is cut down to its end."""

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
        self._decks = {tap: Deck(tap, layout, config.estimate) for tap in layout.decks}
        self._readings = 0
        for deck in self._decks.values():
            deck.load_kernels()

    def configure(self, config: Config) -> None:
        self._gates = config.estimate
        for deck in self._decks.values():
            deck.gates = config.estimate

    def feed(self, audio: Block) -> list[TempoChange]:
        """Take a whole number of readings, and return the tempo changes that they settle."""
        changes = []
        frame = self._layout.reading_frame
        left = round(len(audio) * READINGS_PER_S / self._layout.rate)
        while left:
            count = min(left, READINGS_PER_S - self._readings % READINGS_PER_S)
            for deck in self._decks.values():
                deck.history.add(audio, self._readings, count)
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

    def beat_offset(
        self, outgoing: Tap, incoming: Tap, start_s: float, end_s: float, context_s: Span
    ) -> BeatOffset | None:
        """`context_s` is since when the outgoing deck has played, and until when the other does."""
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
        offsets, confidence = max(readings, key=lambda reading: reading.confidence)
        if len(offsets) < _MIN_ANCHORS or confidence < self._gates.min_beat_confidence:
            return None
        # Around half a beat the sign flips from beat to beat, so a plain median could be near 0.
        typical = offsets[np.argsort(np.abs(offsets), kind="stable")[len(offsets) // 2]]
        return BeatOffset(abs(float(typical)), float(typical), len(offsets), confidence)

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

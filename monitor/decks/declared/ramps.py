"""Finds tempo changes in the rates that a deck declares."""

import math
from collections import deque
from dataclasses import dataclass
from itertools import pairwise
from statistics import median
from typing import NamedTuple

from monitor.decks.track import USUAL_BPM
from monitor.model.config import MixConfig
from monitor.model.events import Transport

MIN_RATE, MAX_RATE = 0.4, 2.5
"""Outside these, the deck is being scratched or braked."""
SPIN_UP_S = 0.5
NUDGE_S = 3.0
"""A move that turns back sooner than this bends the pitch to shift the phase."""
RATES_KEPT = 32
NOISE_MARGIN = 3.0


class Sample(NamedTuple):
    t: float
    rate: float


@dataclass
class Move:
    """From one steady rate to another."""

    rate_from: float
    first: Sample
    last: Sample
    """The furthest that it has got."""
    track_bpm: float | None
    rate_to: float = 0.0

    @property
    def direction(self) -> int:
        return 1 if self.last.rate >= self.rate_from else -1

    @property
    def rate_per_s(self) -> float | None:
        seconds = self.last.t - self.first.t
        return (self.last.rate - self.first.rate) / seconds if seconds else None


class Ramps:
    """A move begins when the rate leaves its dead band, and lasts while it keeps going. The dead
    band widens with the rate's own jitter."""

    def __init__(self, rules: MixConfig) -> None:
        self.rules = rules
        self._recent: deque[Sample] = deque(maxlen=RATES_KEPT)
        self._steady: float | None = None
        self._started_s = 0.0
        self._move: Move | None = None

    @property
    def due_s(self) -> float:
        """When the move under way is over, unless the rate moves on."""
        return self._move.last.t + self.rules.tempo_settle_s if self._move else math.inf

    def add(self, event: Transport, track_bpm: float | None) -> list[Move]:
        if self._recent and event.t < self._recent[-1].t:
            return []
        moves = self.settle() if self.due_s < event.t else []
        if not (event.playing and MIN_RATE <= event.rate <= MAX_RATE):
            return moves + self.interrupt(event.t)
        sample = Sample(event.t, event.rate)
        if self._steady is None:
            self._started_s = event.t
        if self._steady is None or event.t - self._started_s < SPIN_UP_S:
            self._steady = event.rate
        elif self._move:
            moves += self._follow(self._move, sample)
        elif (away := abs(event.rate - self._steady)) and away >= self._dead_band(track_bpm):
            self._move = Move(self._steady, self._run_up(sample), sample, track_bpm)
        self._recent.append(sample)
        return moves

    def settle(self, turned: bool = False) -> list[Move]:
        """End the move under way, at the rate that has held since, or where it turned back."""
        move, self._move = self._move, None
        if move is None:
            return []
        held = [sample.rate for sample in self._recent if sample.t >= move.last.t]
        if not held or (turned and not self._noise()):
            held = [move.last.rate]
        self._steady = move.rate_to = median(held[len(held) // 2 :])
        moved = abs(move.rate_to - move.rate_from) >= self._dead_band(move.track_bpm)
        return [move] if moved else []

    def interrupt(self, t: float) -> list[Move]:
        """The deck stopped or took another track. A brief move just before that was its brake."""
        if self._move and t - self._move.first.t < NUDGE_S and t - self._move.last.t < SPIN_UP_S:
            self._move = None
        moves = self.settle()
        self._steady = None
        self._recent.clear()
        return moves

    def _follow(self, move: Move, sample: Sample) -> list[Move]:
        further = (sample.rate - move.last.rate) * move.direction
        if further > self._noise():
            move.last = sample
        elif -further >= self._dead_band(move.track_bpm):
            if sample.t - move.first.t < NUDGE_S:
                move.last = sample
                return []
            moves = self.settle(turned=True)
            self._move = Move(move.rate_to, self._run_up(sample), sample, move.track_bpm)
            return moves
        return []

    def _run_up(self, sample: Sample) -> Sample:
        """Where a ramp that has only now left the dead band began."""
        assert self._steady is not None
        direction = 1 if sample.rate > self._steady else -1
        first = sample
        for earlier in reversed(self._recent):
            on_the_way = (earlier.rate - self._steady) * direction > self._noise()
            if not on_the_way or first.t - earlier.t > self.rules.tempo_settle_s:
                break
            first = earlier if (first.rate - earlier.rate) * direction > 0 else first
        return first

    def _dead_band(self, track_bpm: float | None) -> float:
        least = self.rules.min_tempo_change_bpm / (track_bpm or USUAL_BPM)
        return max(least - 1e-9, NOISE_MARGIN * self._noise())

    def _noise(self) -> float:
        """The size of the rate's zigzags, if at least a third of its steps are such."""
        steps = [later.rate - earlier.rate for earlier, later in pairwise(self._recent)]
        zigzags = [min(abs(a), abs(b)) for a, b in pairwise(steps) if a * b < 0]
        return median(zigzags) if len(zigzags) >= max(4, len(steps) / 3) else 0.0

"""Finds tempo changes in the rates that a deck declares."""

import math
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean, median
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
NOISE_MARGIN = 5.0
SLOW_BPM = 100.0
"""Under this, a rate must hold for longer in proportion, as it may be stepped once a bar."""
MAX_WOBBLE, WOBBLE_S = 0.02, 16.0
"""Bars that are each stretched onto another track's make the rate wobble by up to this. It is
remembered for so long."""
REST_SETTLES = 2
TURN_STEPS = 3
OVERSHOOT = 0.25
"""A move that falls back by less than this share of itself is only finding its end."""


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
    retreated_s: float = -math.inf
    """When it last moved, while well short of that."""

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
        self._steps: deque[Sample] = deque(maxlen=RATES_KEPT)
        """The samples at which the rate changed."""
        self._steady: float | None = None
        self._started_s = 0.0
        self._wobble = 0.0
        """After a change, and until the rate has come to rest, smaller moves are part of it."""
        self._move: Move | None = None

    @property
    def due_s(self) -> float:
        """When the move under way is over, unless the rate moves on."""
        if (move := self._move) is None:
            return math.inf
        return max(move.last.t, move.retreated_s) + self._settle_s(move.track_bpm)

    def add(self, event: Transport, track_bpm: float | None) -> list[Move]:
        if self._recent and event.t < self._recent[-1].t:
            return []
        moves = self.settle() if self.due_s < event.t else []
        if not (event.playing and MIN_RATE <= event.rate <= MAX_RATE):
            return moves + self.interrupt(event.t)
        sample = Sample(event.t, event.rate)
        if self._wobble and event.t > self._steps[-1].t + REST_SETTLES * self._settle_s(track_bpm):
            self._wobble = 0.0
            self._steady = self._steady if self._move else self._steps[-1].rate
        if not self._steps or self._steps[-1].rate != sample.rate:
            self._steps.append(sample)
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

    def settle(self) -> list[Move]:
        """End the move under way, at the rate that has held since. A step back is one more."""
        move, self._move = self._move, None
        if move is None:
            return []
        since_s = move.last.t if self._noise() else max(move.last.t, move.retreated_s)
        held = [sample.rate for sample in self._recent if sample.t >= since_s] or [move.last.rate]
        self._steady = move.rate_to = median(held[len(held) // 2 :])
        moves = [move]
        if move.retreated_s > move.last.t and self._is_turn(move, move.rate_to):
            first = next(step for step in self._steps if step.t > move.last.t)
            last = Sample(move.retreated_s, move.rate_to)
            moves.append(Move(move.last.rate, first, last, move.track_bpm, move.rate_to))
            move.rate_to = move.last.rate
        if moves := [each for each in moves if self._is_change(each)]:
            self._wobble = min(MAX_WOBBLE, abs(move.rate_to - move.rate_from) / 2)
        return moves

    def interrupt(self, t: float) -> list[Move]:
        """The deck stopped or took another track. A brief move just before that was its brake."""
        if self._move and t - self._move.first.t < NUDGE_S and t - self._move.last.t < SPIN_UP_S:
            self._move = None
        moves = self.settle()
        self._steady = None
        self._recent.clear()
        self._steps.clear()
        self._wobble = 0.0
        return moves

    def _follow(self, move: Move, sample: Sample) -> list[Move]:
        further = (sample.rate - move.last.rate) * move.direction
        if further > self._noise():
            move.last = sample
        elif -further >= self._dead_band(move.track_bpm):
            if sample.t - move.first.t < NUDGE_S:
                move.last = sample
                return []
            move.retreated_s = self._steps[-1].t
            back = [step for step in self._steps if step.t > move.last.t][-TURN_STEPS:]
            onward = all((a.rate - b.rate) * move.direction > 0 for a, b in pairwise(back))
            if len(back) == TURN_STEPS and onward and self._is_turn(move, sample.rate):
                self._steady = move.rate_to = move.last.rate
                self._move = Move(move.rate_to, self._run_up(sample), sample, move.track_bpm)
                return [move] if self._is_change(move) else []
        return []

    def _is_turn(self, move: Move, rate: float) -> bool:
        least = OVERSHOOT * abs(move.last.rate - move.rate_from)
        return abs(rate - move.last.rate) >= max(least, self._dead_band(move.track_bpm))

    def _is_change(self, move: Move) -> bool:
        return abs(move.rate_to - move.rate_from) >= self._dead_band(move.track_bpm)

    def _settle_s(self, track_bpm: float | None) -> float:
        bpm = (track_bpm or USUAL_BPM) * (self._steady or 1)
        return self.rules.tempo_settle_s * max(1, SLOW_BPM / bpm)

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
        return max(least - 1e-9, self._wobble, NOISE_MARGIN * self._noise())

    def _noise(self) -> float:
        """The size of the rate's zigzags: many of any size, or a few small and recent ones."""
        zigzags = _zigzags(self._recent)
        if len(zigzags) >= max(4, (len(self._recent) - 1) / 3):
            return fmean(zigzags)
        steps = [step for step in self._steps if step.t > self._recent[-1].t - WOBBLE_S]
        wobbles = [size for size in _zigzags(steps) if size <= MAX_WOBBLE]
        # So few count for half, lest they hide a small change.
        return median(wobbles) / 2 if len(wobbles) >= max(2, len(steps) / 5) else 0.0


def _zigzags(samples: Iterable[Sample]) -> list[float]:
    steps = [later.rate - earlier.rate for earlier, later in pairwise(samples)]
    return [min(abs(a), abs(b)) for a, b in pairwise(steps) if a * b < 0]

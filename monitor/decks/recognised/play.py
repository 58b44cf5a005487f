"""One play of a track, as the engine knows it from what recognition observed."""

import math
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise, zip_longest
from operator import attrgetter, itemgetter
from statistics import mode

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from monitor.decks.evidence import BandLevels, TempoMove
from monitor.decks.track import USUAL_BPM, LoadedTrack, Series
from monitor.model.config import MixConfig
from monitor.model.recognition import TRACED_S, Edge, Observation, PlayLevels, Stretch, stretch_at
from monitor.model.taps import READINGS_PER_S, Tap

LEVELS_KEPT = 1800 * READINGS_PER_S
STRETCHES_KEPT = 2048
MARGIN_S = 1.0
"""The playhead holds this far beyond a play's edges, which are less exact than it is."""
STEADY_S, SETTLED_S = 4.0, 15.0
"""A rate that holds for the first is a tempo. After the second, it will not be revised."""
EDGE_S = 3.0
"""At a play's edge, a rate that holds this long is a tempo, as it may have held for longer."""
STAIR_S = 10.0
"""A gentle ramp can be drawn as stairs, so a shorter one on the way is no tempo."""
RATE_ERRORS = 8.0
"""A rate is in doubt by this many of its playhead's errors, over the time for which it held."""
WANDER_S = 0.003
"""The least such error under key lock. A stretcher can run early for seconds, then skip back."""
LEAST_JUMP_S, JUMP_ERROR_S = 0.2, 0.008
"""In a loop, the error in each jump's length cannot be told from a rate that differs a little."""

_start_of = attrgetter("start_s")


@dataclass
class _Steady:
    start_s: float
    end_s: float
    rate: float
    error_s: float
    jump_doubt: float

    @property
    def doubt(self) -> float:
        held_s = max(self.end_s - self.start_s, STEADY_S)
        return RATE_ERRORS * self.error_s / held_s + self.jump_doubt


class Play:
    def __init__(self, first: Observation, deck: Tap) -> None:
        assert first.start
        self.number, self.deck = first.play, deck
        self.track: LoadedTrack | None = None
        """None for music that is not in the pool."""
        self.other_paths: tuple[str, ...] = ()
        self.start: Edge = first.start
        self.end: Edge | None = None
        self.key_lock: bool | None = None
        self.withdrawn = False
        self.stretches: list[Stretch] = []
        self._key_shifts: list[tuple[int, int]] = []
        self._table: Series | None = None
        self._first_reading = 0
        self._levels = [array("h") for _ in range(4)]
        self._steady: _Steady | None = None
        """The last tempo that a change was reported to, or the first."""

    @property
    def start_s(self) -> float:
        return self.start.t

    @property
    def end_s(self) -> float:
        return max(self.end.t, self.start_s) if self.end else math.inf

    @property
    def latest_db(self) -> int | None:
        """Its loudest in the last second that was listened to."""
        return max(self._levels[0][-READINGS_PER_S:], default=None)

    def update(self, news: Observation) -> None:
        self.track = LoadedTrack(news.track) if news.track else self.track
        self.start = news.start or self.start
        self.end = news.end or (None if news.resumed else self.end)
        self.withdrawn = news.withdrawn
        if news.other_paths is not None:
            self.other_paths = news.other_paths
        if news.key_lock is not None:
            self.key_lock = news.key_lock
        if news.key_shifts:
            kept = bisect_left(self._key_shifts, news.key_shifts[0][0], key=itemgetter(0))
            self._key_shifts[kept:] = news.key_shifts
        if news.playhead:
            kept = bisect_left(self.stretches, news.playhead[0].start_s, key=_start_of)
            if news.track and kept:
                # Another version of a track may have the same music at other positions.
                t, position_s = news.playhead[0].start_s, news.playhead[0].position_s
                by_s = position_s - stretch_at(self.stretches, t).position_at(t)
                self.stretches = [
                    replace(s, position_s=s.position_s + by_s) for s in self.stretches
                ]
            self.stretches[kept:] = news.playhead
            del self.stretches[1:-STRETCHES_KEPT]
            self._table = None
        if news.levels:
            self._add_levels(news.levels)

    def at(self, times_s: Series) -> tuple[Series, Series]:
        start_s, position_s, rate, slope, _ = self._rows(times_s)
        since_s = times_s - start_s
        inside = (times_s > self.start_s - MARGIN_S) & (times_s < self.end_s + MARGIN_S)
        speeds = np.where(inside, rate + slope * since_s, np.nan)
        return position_s + since_s * (rate + speeds) / 2, speeds

    def key_shift(self, start_s: float, end_s: float) -> int | None:
        """In semitones, for most of a span. None if its key has only ever followed its rate."""
        if not self._key_shifts:
            return None
        seconds, shifts = zip(*self._key_shifts, strict=True)
        times_s = np.linspace(start_s, end_s, 11)
        return int(mode(shifts[bisect_right(seconds, t, 1) - 1] for t in times_s))

    def error_s(self, times_s: Series) -> float:
        return float(np.median(self._rows(times_s)[-1]))

    def levels(self, start_s: float, end_s: float) -> BandLevels:
        """Nothing outside the play's edges, and unknown where it has not been listened to yet."""
        readings = _readings(start_s, end_s)
        times_s, index = readings / READINGS_PER_S, readings - self._first_reading
        outside = (times_s < self.start_s) | (times_s >= self.end_s)
        # A slow fade is traced beyond the levels, to where it was too quiet to be followed.
        outside |= (index < 0) & (times_s < self.start_s + TRACED_S)
        outside |= (index >= len(self._levels[0])) & (times_s >= self.end_s - TRACED_S)
        return BandLevels(*(np.where(outside, 0.0, _at(kept, index)) for kept in self._levels[:2]))

    def own_levels(self, start_s: float, end_s: float) -> BandLevels | None:
        """None in a run that was stored without them."""
        index = _readings(start_s, end_s) - self._first_reading
        power, low = self._levels[2:]
        return BandLevels(_at(power, index), _at(low, index)) if power else None

    def tempo_moves(self, heard_s: float, rules: MixConfig) -> Iterator[TempoMove]:
        """Each once. Whatever lies between two steady rates is one move."""
        if not (self.track and self.stretches):
            return
        end_s = min(self.end_s, heard_s)
        least = rules.min_tempo_change_bpm / (self.track.bpm or USUAL_BPM)
        rates = self._steady_rates(end_s, least, max(STEADY_S, rules.tempo_settle_s))
        for steady, after in zip_longest(rates, rates[1:]):
            before = self._steady
            if not self.end and steady.start_s > heard_s - SETTLED_S:
                return
            if (
                before
                and steady.start_s != before.start_s
                and steady.end_s - steady.start_s < STAIR_S
            ):
                onward = after and (after.rate - steady.rate) * (steady.rate - before.rate) > 0
                if onward or not (after or self.end):
                    continue
            self._steady = steady
            if before is None or steady.start_s == before.start_s:
                continue  # it is the same stretch, drawn again
            if abs(steady.rate - before.rate) > max(least, steady.doubt + before.doubt):
                yield self._move(before, steady)

    def _steady_rates(self, end_s: float, least: float, shortest_s: float) -> list[_Steady]:
        """A ramp that an edge of the play cuts short ends in a steady rate of no length."""
        since_s = self._steady.start_s if self._steady else self.start_s
        starts_s = [since_s, *(s.start_s for s in self.stretches if since_s < s.start_s < end_s)]
        # Beside a ramp, a far gentler slope is a stretcher's wander.
        steepest = max(abs(stretch_at(self.stretches, t).slope) for t in starts_s)
        gentle = max(least / 4 / shortest_s, steepest / 6)
        wander_s = 0.0 if self.key_lock is False else WANDER_S
        found: list[_Steady] = []
        for first_s, last_s in pairwise([*starts_s, end_s]):
            on = stretch_at(self.stretches, first_s)
            rate = on.rate_at((first_s + last_s) / 2)
            jump_doubt = self._jump_doubt(first_s, last_s)
            same = jump_doubt + (least / 2 if last_s - first_s >= shortest_s else 4 * least)
            if abs(on.slope) > gentle:
                long = last_s - first_s >= STEADY_S
                edges_s = (t for t in (first_s, last_s) if long and self._is_at_edge(t))
                found += [_Steady(t, t, on.rate_at(t), 2 * on.error_s, jump_doubt) for t in edges_s]
            elif found and found[-1].end_s == first_s and abs(found[-1].rate - rate) < same:
                found[-1].end_s = last_s
            else:
                found.append(_Steady(first_s, last_s, rate, max(on.error_s, wander_s), jump_doubt))
        return [each for each in found if self._holds(each, shortest_s)]

    def _jump_doubt(self, first_s: float, last_s: float) -> float:
        """What the jumps in and around a span could add to its rate."""
        first_s, last_s = max(first_s - STEADY_S, self.start_s), min(last_s + STEADY_S, self.end_s)
        first, last = (bisect_left(self.stretches, t, key=_start_of) for t in (first_s, last_s))
        jumps = sum(
            abs(after.position_s - before.position_at(after.start_s)) > LEAST_JUMP_S
            for before, after in pairwise(self.stretches[max(first - 1, 0) : last])
        )
        return JUMP_ERROR_S * jumps / max(last_s - first_s, STEADY_S)

    def _holds(self, steady: _Steady, shortest_s: float) -> bool:
        at_edge = self._is_at_edge(steady.start_s) or self._is_at_edge(steady.end_s)
        return not 0 < steady.end_s - steady.start_s < (EDGE_S if at_edge else shortest_s)

    def _is_at_edge(self, t: float) -> bool:
        return min(t - self.start_s, self.end_s - t) < EDGE_S

    def _move(self, before: _Steady, after: _Steady) -> TempoMove:
        """A ramp's first and last moments pass for steady, so its slope gives its length."""
        assert self.track
        start_s, end_s = sorted((before.end_s, after.start_s))
        times_s = np.linspace(start_s, end_s, 11)[1:-1]
        change, slope = after.rate - before.rate, float(self._rows(times_s)[3].mean())
        if slope * change > 0:
            spare_s = min(max((change / slope - (end_s - start_s)) / 2, 0), STEADY_S / 2)
            start_s, end_s = max(start_s - spare_s, self.start_s), min(end_s + spare_s, self.end_s)
        bpm = self.track.bpm_at(stretch_at(self.stretches, start_s).position_at(start_s))
        per_s = change / (end_s - start_s) if end_s > start_s else None
        edges_s = round(start_s, 2), round(end_s, 2)
        return TempoMove(self.deck, *edges_s, before.rate, after.rate, per_s, bpm)

    def _rows(self, times_s: Series) -> Series:
        if self._table is None:
            rows = [(s.start_s, s.position_s, s.rate, s.slope, s.error_s) for s in self.stretches]
            self._table = np.array(rows).T
        return np.asarray(self._table[:, self._table[0, 1:].searchsorted(times_s, "right")])

    def _add_levels(self, levels: PlayLevels) -> None:
        kept = levels.first - self._first_reading
        if not 0 < kept <= len(self._levels[0]):
            kept, self._first_reading = 0, levels.first
        surplus = kept - LEVELS_KEPT if kept > 2 * LEVELS_KEPT else 0
        self._first_reading += surplus
        news = levels.power_db, levels.low_db, levels.own_power_db, levels.own_low_db
        for series, new in zip(self._levels, news, strict=True):
            series[kept:] = array("h", new)
            del series[:surplus]


def _readings(start_s: float, end_s: float) -> NDArray[np.int64]:
    return np.arange(round(start_s * READINGS_PER_S), round(end_s * READINGS_PER_S))


def _at(decibels: Sequence[int], index: NDArray[np.int64]) -> Series:
    """As powers, and NaN where there is none."""
    index = np.where((index >= 0) & (index < len(decibels)), index, -1)
    return np.asarray(10 ** (np.append(np.array(decibels, float), np.nan)[index] / 10))

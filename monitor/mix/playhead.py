"""Where a deck's playhead was, from its transport events."""

import math
from bisect import bisect_right, insort
from itertools import pairwise
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from monitor.events import Transport
from monitor.mix.history import HISTORY_S, Series
from monitor.mix.jitter import steady_positions

EVENTS_KEPT = 16_384
SAME_SNAPSHOT_S = 1.0
"""Snapshot numbers wrap round, so only those that arrive together are the same."""
TELEMETRY_LAPSE_S = 2.0
MAX_RAMP_STEP_S = 4.0
RAMP_FIT = 0.2

_time = attrgetter("t")


class Playhead:
    def __init__(self) -> None:
        self._events: list[Transport] = []
        self._telemetry_s = -math.inf

    def add(self, event: Transport) -> None:
        if event.snapshot is not None:
            self._telemetry_s = event.t
        if event.keylock is None and (earlier := self.last(event.t)):
            event = replace(event, keylock=earlier.keylock)
        insort(self._events, event, key=_time)
        outdated = len(self._events) > 1 and self._events[1].t < event.t - HISTORY_S
        if outdated or len(self._events) > EVENTS_KEPT:
            del self._events[0]

    def last(self, t: float) -> Transport | None:
        index = bisect_right(self._events, t, key=_time)
        return self._events[index - 1] if index else None

    def leads(self, event: Transport) -> bool:
        """False for another sender's event while telemetry is reporting."""
        return event.snapshot is not None or event.t - self._telemetry_s > TELEMETRY_LAPSE_S

    def between(self, start_s: float, end_s: float) -> list[Transport]:
        """The events in force at any time in a span. Telemetry, where there is any, stands
        alone: it reports what was executed, and another sender's clock would only blur it."""
        first = max(0, bisect_right(self._events, start_s, key=_time) - 1)
        events = self._events[first : bisect_right(self._events, end_s, key=_time)]
        reported = [event for event in events if event.snapshot is not None]
        return reported if reported and end_s - reported[-1].t <= TELEMETRY_LAPSE_S else events


def paired(
    first: list[Transport], second: list[Transport]
) -> tuple[list[Transport], list[Transport]] | None:
    """The events of two decks that were read at the same instants, given the same times, so that
    arrival jitter cancels between them. None unless most of the events pair up."""
    by_number: dict[tuple[str | None, int | None], list[Transport]] = {}
    for event in second:
        by_number.setdefault((event.source, event.snapshot), []).append(event)
    pairs = [
        (replace(event, on_arrival=False), replace(other, t=event.t, on_arrival=False))
        for event in first
        if event.snapshot is not None
        for other in by_number.get((event.source, event.snapshot), ())
        if abs(other.t - event.t) <= SAME_SNAPSHOT_S
    ]
    if not pairs or 2 * len(pairs) < min(len(first), len(second)):
        return None
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


class Motion:
    """A playhead over a span of time, with arrival jitter filtered out."""

    def __init__(self, events: list[Transport], assumed_jitter_s: float) -> None:
        events = [event for event, after in pairwise(events) if after.t > event.t] + events[-1:]
        self.times_s = np.array([event.t for event in events])
        self.speeds = np.array([event.rate * event.playing for event in events], float)
        self.reported_s = np.array([event.position_s for event in events], float)
        self.on_arrival = np.array([event.on_arrival for event in events])
        self._positions_s, self._errors_s = self.reported_s, np.zeros(len(events))
        if self.on_arrival.any():
            steady_s, errors_s = steady_positions(
                self.times_s, self.reported_s, self.speeds, assumed_jitter_s
            )
            self._positions_s = np.where(self.on_arrival, steady_s, self.reported_s)
            self._errors_s = errors_s * self.on_arrival
        self._accelerations = np.append(self._ramps(), 0.0)

    def at(self, times_s: Series) -> tuple[Series, Series]:
        """Positions and speeds. NaN before the first event."""
        index = self._in_force(times_s)
        elapsed_s = np.where(index < 0, np.nan, times_s - self.times_s[index])
        gained = self._accelerations[index] * elapsed_s
        positions_s = self._positions_s[index] + (self.speeds[index] + gained / 2) * elapsed_s
        return positions_s, self.speeds[index] + gained

    def error_s(self, times_s: Series) -> float:
        """The standard error of the timing at these times."""
        return float(np.median(self._errors_s[self._in_force(times_s)]))

    def _in_force(self, times_s: Series) -> np.ndarray:
        return np.searchsorted(self.times_s, times_s, side="right") - 1

    def _ramps(self) -> Series:
        """Where the next position shows that the rate moved smoothly between two events."""
        steps_s, changes = np.diff(self.times_s), np.diff(self.speeds)
        ahead_s = np.diff(self._positions_s) - self.speeds[:-1] * steps_s
        expected_s = changes * steps_s / 2
        smooth = np.abs(ahead_s - expected_s) <= RAMP_FIT * np.abs(expected_s)
        running = (self.speeds[:-1] > 0) & (self.speeds[1:] > 0)
        return np.where(smooth & running & (steps_s <= MAX_RAMP_STEP_S), changes / steps_s, 0.0)

"""Where a deck's playhead was, from its transport events."""

import math
import statistics
from bisect import bisect_right, insort
from itertools import pairwise
from operator import attrgetter

import numpy as np
from msgspec.structs import replace

from monitor.decks.levels import HISTORY_S
from monitor.decks.track import LoadedTrack, Series
from monitor.model.events import Producer, Transport

# A deck's recent transport events.

EVENTS_KEPT = 16_384
SAME_SNAPSHOT_S = 1.0
"""Snapshot numbers wrap round, so only those that arrive together are the same."""
TELEMETRY_LAPSE_S = 2.0

_time = attrgetter("t")
_snapshot = attrgetter("producer", "source", "snapshot")


def holds_s(event: Transport) -> float:
    """How long an event stays in force. Telemetry reports a playing deck several times a second,
    so when it falls silent, the playhead is unknown."""
    reported = event.playing and event.producer is Producer.TELEMETRY
    return TELEMETRY_LAPSE_S if reported else math.inf


class TransportLog:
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
        event = self._events[index - 1] if index else None
        return event if event and t - event.t <= holds_s(event) else None

    def leads(self, event: Transport) -> bool:
        """False for another sender's event while telemetry is reporting."""
        return event.snapshot is not None or event.t - self._telemetry_s > TELEMETRY_LAPSE_S

    def between(self, start_s: float, end_s: float) -> list[Transport]:
        """The events in force at any time in a span. Telemetry, where there is any, stands
        alone: it reports what was executed, and another sender's clock would only blur it."""
        first = bisect_right(self._events, start_s, key=_time) - bool(self.last(start_s))
        events = self._events[first : bisect_right(self._events, end_s, key=_time)]
        reported = [event for event in events if event.snapshot is not None]
        return reported if reported and end_s - reported[-1].t <= TELEMETRY_LAPSE_S else events


def paired(
    first: list[Transport], second: list[Transport]
) -> tuple[list[Transport], list[Transport]] | None:
    """The events of two decks that were read at the same instants, given the same times, so that
    arrival jitter cancels between them. None unless most of the events pair up."""
    by_number: dict[object, list[Transport]] = {}
    for event in second:
        by_number.setdefault(_snapshot(event), []).append(event)
    pairs = [
        (event, replace(other, t=event.t))
        for event in first
        if event.snapshot is not None
        for other in by_number.get(_snapshot(event), ())
        if abs(other.t - event.t) <= SAME_SNAPSHOT_S
    ]
    if not pairs or 2 * len(pairs) < min(len(first), len(second)):
        return None
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]


# Takes the sender's jitter out of positions whose stamps are not exact.

MIN_EVENTS = 5
"""Fewer do not show their own jitter."""
JUMP_SIGMAS = 4.0
PROMPT_SHARE = 0.2
MIN_JUMP_S = 0.003
MAX_JUMP_S = 0.1
STRETCH_S = 15.0
"""The most that is averaged, so that a rate that is slightly off cannot build up."""
MAD_TO_SIGMA = 1.4826


def median(values: Series) -> float:
    """On a few values, many times quicker than numpy's."""
    return float(statistics.median(values.tolist()))


def measured_jitter_s(times_s: Series, positions_s: Series, speeds: Series) -> float | None:
    """How much the stamps scatter about a smooth playhead. None if there are too few to tell."""
    steps_s = np.diff(times_s)
    strays_s = np.diff(positions_s) - speeds[:-1] * steps_s
    usable = (speeds[:-1] != 0) & (np.abs(strays_s) < 2 * MAX_JUMP_S)
    if np.count_nonzero(usable) < MIN_EVENTS:
        return None
    # A ramp, or a rate that is a little off, strays by the same each time.
    jitter_s = MAD_TO_SIGMA * median(np.abs(np.diff(strays_s[usable]))) / math.sqrt(6)
    by_rate_s = median((np.abs(np.diff(speeds)) * steps_s)[usable])
    return jitter_s if jitter_s > by_rate_s else 0.0


def steady_positions(
    times_s: Series, positions_s: Series, speeds: Series, jitter_s: float
) -> tuple[Series, Series]:
    """Positions as a prompt sender would have given them, and the standard error of each.

    Between seeks, a position less the distance travelled is constant but for the delay of its
    event. Delays have a floor and a long tail, so the promptest events decide.
    """
    travelled_s = np.append(0.0, np.cumsum(speeds[:-1] * np.diff(times_s)))
    origins_s = positions_s - travelled_s
    steady_s, errors_s = positions_s.copy(), np.zeros(len(times_s))
    for run in np.split(np.arange(len(times_s)), _breaks(origins_s, speeds, jitter_s)):
        if not speeds[run[0]]:
            continue
        stretches = math.ceil((times_s[run[-1]] - times_s[run[0]]) / STRETCH_S)
        for stretch in np.array_split(run, max(1, min(stretches, len(run) // MIN_EVENTS))):
            steady_s[stretch] = travelled_s[stretch] + _prompt_s(origins_s[stretch], jitter_s)
            errors_s[stretch] = jitter_s / math.sqrt(len(stretch))
    return steady_s, errors_s


def _prompt_s(origins_s: Series, jitter_s: float) -> float:
    # Events that overtook each other at a seek belong to the other side of it.
    usual_s = np.sort(origins_s[origins_s <= median(origins_s) + JUMP_SIGMAS * jitter_s])
    return float(usual_s[-math.ceil(PROMPT_SHARE * len(usual_s)) :].mean())


def _breaks(origins_s: Series, speeds: Series, jitter_s: float) -> np.ndarray:
    """The events that follow a seek, a nudge, a start or a stop."""
    if len(origins_s) >= 2 * MIN_EVENTS:
        # A running median keeps a step, and drops events that were held up.
        reach, last = MIN_EVENTS // 2, len(origins_s) - 1
        around = np.arange(last + 1)[:, None] + np.arange(-reach, reach + 1)
        origins_s = np.sort(origins_s[last - abs(last - abs(around))])[:, reach]  # mirrored at ends
    limit_s = min(max(JUMP_SIGMAS * jitter_s, MIN_JUMP_S), MAX_JUMP_S)
    jumps = np.abs(np.diff(origins_s)) > limit_s
    return np.flatnonzero(jumps | np.diff(speeds != 0)) + 1


# The line through the positions.

INSTANT_S = 1e-9
EXACT_S = 0.001
"""Senders' own stamps are filtered too, if they scatter by more than this,"""
STREAM_STEP_S = 0.75
"""and come closer together than this. In sparser events, what looks like scatter is seeks."""
MAX_STEP_S = 4.0
"""Between events that are further apart, the rate is taken just as it was given."""
RAMP_FIT = 0.2
MAX_RATE_NOISE = 0.005
STRIDE_S = 2.0
MIN_STRIDES = 4
MAX_BAD_STRIDES = 0.75
RATE_TOLERANCE = 0.01
STAMP_TOLERANCE_S = 0.02
JITTER_SIGMAS, MAX_TOLERANCE_S = 5, 0.15
SEEK_S = 0.1
LOOP_TOLERANCE_S = 0.005


class DeclaredPlayhead:
    """A playhead over a span of time. With no `assumed_jitter_s`, stamps are taken as they are."""

    def __init__(self, events: list[Transport], assumed_jitter_s: float | None) -> None:
        lasting = [event for event, after in pairwise(events) if after.t - event.t > INSTANT_S]
        events = lasting + events[-1:]
        self.times_s = np.array([event.t for event in events], float)
        self.speeds = np.array([event.rate * event.playing for event in events], float)
        self.reported_s = np.array([event.position_s for event in events], float)
        self._holds_s = np.array([holds_s(event) for event in events])
        self.jitter_s = 0.0
        on_arrival = any(event.on_arrival for event in events)
        streamed = len(events) > 1 and median(np.diff(self.times_s)) < STREAM_STEP_S
        if assumed_jitter_s is not None and (on_arrival or streamed):
            measured_s = measured_jitter_s(self.times_s, self.reported_s, self.speeds)
            if measured_s is None:
                self.jitter_s = assumed_jitter_s * on_arrival
            elif measured_s > EXACT_S:
                self.jitter_s = measured_s
        self._positions_s, self._errors_s = self.reported_s, np.zeros(len(events))
        if self.jitter_s:
            self._positions_s, self._errors_s = steady_positions(
                self.times_s, self.reported_s, self.speeds, self.jitter_s
            )
        self._accelerations, self._corrections = self._between_events()

    def at(self, times_s: Series) -> tuple[Series, Series]:
        """Positions and speeds. NaN while no event is in force."""
        index = self._in_force(times_s)
        elapsed_s = times_s - self.times_s[index]
        elapsed_s[(index < 0) | (elapsed_s > self._holds_s[index])] = np.nan
        speeds = self.speeds[index] + self._corrections[index]
        gained = self._accelerations[index] * elapsed_s
        return self._positions_s[index] + (speeds + gained / 2) * elapsed_s, speeds + gained

    def error_s(self, times_s: Series) -> float:
        """The standard error of the timing at these times."""
        return median(self._errors_s[self._in_force(times_s)])

    def strays_from_rate(self, track: LoadedTrack | None) -> bool:
        """Whether, seeks and loops apart, the playhead keeps gaining or losing against its rate."""
        steps_s, playing = np.diff(self.times_s), self.speeds[:-1] != 0
        strays_s = np.diff(self.reported_s) - self.speeds[:-1] * steps_s
        tolerance_s = min(STAMP_TOLERANCE_S + JITTER_SIGMAS * self.jitter_s, MAX_TOLERANCE_S)
        jumps = np.abs(strays_s) > SEEK_S
        if 2 * np.count_nonzero(jumps) > len(jumps) and track:
            # So many jumps are believable only as a loop, which moves by half beats.
            _, lengths_s = track.locate(self.times_s[:-1], self.reported_s[:-1])
            off_loop_s = np.abs((strays_s + lengths_s / 4) % (lengths_s / 2) - lengths_s / 4)
            jumps &= off_loop_s <= (tolerance_s if self.jitter_s else LOOP_TOLERANCE_S)
        strays_s[jumps | ~playing] = 0
        allowed_s = (RATE_TOLERANCE + np.abs(np.diff(self.speeds))) * steps_s
        strides = ((self.times_s[:-1] - self.times_s[0]) // STRIDE_S).astype(int)
        bad = np.abs(np.bincount(strides, strays_s)) > np.bincount(strides, allowed_s) + tolerance_s
        count = len(np.unique(strides))
        return bool(count >= MIN_STRIDES and bad.sum() >= MAX_BAD_STRIDES * count)

    def _in_force(self, times_s: Series) -> np.ndarray:
        return self.times_s.searchsorted(times_s, "right") - 1

    def _between_events(self) -> tuple[Series, Series]:
        """What the next position shows of the rate since each event: that it ramped smoothly, or
        that it was reported with some noise. Returns accelerations and corrections to the rate."""
        accelerations, corrections = np.zeros((2, len(self.times_s)))
        if len(self.times_s) > 1:
            steps_s, changes = np.diff(self.times_s), np.diff(self.speeds)
            faster = np.diff(self._positions_s) / steps_s - self.speeds[:-1]
            close = (self.speeds[:-1] > 0) & (self.speeds[1:] > 0) & (steps_s <= MAX_STEP_S)
            ramped = close & (np.abs(2 * faster - changes) <= RAMP_FIT * np.abs(changes))
            noise = min(3 * median(np.abs(changes)), MAX_RATE_NOISE)
            accelerations[:-1] = np.where(ramped, changes / steps_s, 0)
            corrections[:-1] = np.where(close & ~ramped & (np.abs(faster) <= noise), faster, 0)
        return accelerations, corrections

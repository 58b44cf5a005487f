"""A deck's recent transport events."""

import math
from bisect import bisect_right, insort
from operator import attrgetter

from msgspec.structs import replace

from monitor.events import Transport
from monitor.mix.declared.tracks import TELEMETRY
from monitor.mix.heard.history import HISTORY_S

EVENTS_KEPT = 16_384
SAME_SNAPSHOT_S = 1.0
"""Snapshot numbers wrap round, so only those that arrive together are the same."""
TELEMETRY_LAPSE_S = 2.0

_time = attrgetter("t")


def holds_s(event: Transport) -> float:
    """How long an event stays in force. Telemetry reports a playing deck several times a second,
    so when it falls silent, the playhead is unknown."""
    reported = event.playing and event.on_arrival and event.source == TELEMETRY
    return TELEMETRY_LAPSE_S if reported else math.inf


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
    by_number: dict[tuple[str | None, int | None], list[Transport]] = {}
    for event in second:
        by_number.setdefault((event.source, event.snapshot), []).append(event)
    pairs = [
        (event, replace(other, t=event.t))
        for event in first
        if event.snapshot is not None
        for other in by_number.get((event.source, event.snapshot), ())
        if abs(other.t - event.t) <= SAME_SNAPSHOT_S
    ]
    if not pairs or 2 * len(pairs) < min(len(first), len(second)):
        return None
    return [pair[0] for pair in pairs], [pair[1] for pair in pairs]

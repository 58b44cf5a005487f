"""Opening hours, as planned silence. Reads no clock."""

import math
from datetime import datetime, time, timedelta, tzinfo
from typing import NamedTuple

from monitor.model.config import HoursConfig
from monitor.model.events import PlannedSilence, Producer

LOOK_DAYS = 9
LEAD_S = 60  # a closure is declared ahead, so that no frame falls before it
TOLERANCE_S = 1.0  # between the wall clock and the run's, before a closure is dated again


class Closure(NamedTuple):
    start: float
    """Minus infinity if it has begun."""
    end: float


def next_closure(hours: HoursConfig, unix: float, zone: tzinfo | None = None) -> Closure | None:
    """The one under way or the next, in Unix time. With no zone, hours are in local time."""
    if hours == HoursConfig():
        return None
    today = datetime.combine(datetime.fromtimestamp(unix, zone).date(), time(), zone)
    days = [today + timedelta(days=offset) for offset in range(-1, LOOK_DAYS)]
    spans = [span for day in days for span in hours.on(day)]
    open_until = unix
    for opens, closes in sorted(spans):
        if opens > open_until:
            return Closure(open_until if open_until > unix else -math.inf, opens)
        open_until = max(open_until, closes)
    return None if spans else Closure(-math.inf, days[-1].timestamp())


class OpeningHours:
    """Keeps the engine's planned silence in step with the wall clock, whatever that does."""

    def __init__(self, hours: HoursConfig, zone: tzinfo | None = None) -> None:
        self.hours = hours
        self.opens_at: float | None = None
        """In Unix time. None while the venue is open."""
        self._zone = zone
        self._run_id: str | None = None
        self._declared: Closure | None = None  # on the run's clock
        self._known: tuple[tuple[HoursConfig, int], Closure | None] | None = None

    def look(self, unix: float) -> Closure | None:
        """Brings `opens_at` up to date, and gives the closure under way or the next."""
        closure = self._closure(unix)
        self.opens_at = closure.end if closure and closure.start <= unix else None
        return closure

    def is_closing(self, unix: float) -> bool:
        """Closed, or so nearly that the run's clock may have got there first."""
        closure = self._closure(unix)
        return closure is not None and closure.start <= unix + TOLERANCE_S

    def follow(self, run_id: str, t: float, unix: float) -> list[PlannedSilence]:
        """`t` and `unix` are the same moment. The events are dated on the run's clock."""
        closure = self.look(unix)
        closed = self.opens_at is not None
        wanted = None
        if closure and closure.start <= unix + LEAD_S:
            wanted = Closure(max(closure.start - unix, 0) + t, closure.end - unix + t)

        declared, same_run = self._declared, run_id == self._run_id
        if declared and same_run:
            declared = Closure(max(declared.start, t), max(declared.end, t))
        self._run_id = run_id
        if same_run and wanted and declared and _agree(wanted, declared):
            return []
        self._declared = wanted
        if wanted is None:
            return [_silence(t, 0)] if declared else []
        # A wrong window is cut back only after the right one is in place, which leaves no hole.
        before = [_silence(t, 0)] if declared and not closed else []
        after = [_silence(wanted.end, 0)] if declared else []
        return [*before, _silence(wanted.start, wanted.end - wanted.start), *after]

    def _closure(self, unix: float) -> Closure | None:
        key = self.hours, int(unix // 60)  # hours change on whole minutes only
        if self._known is None or self._known[0] != key:
            self._known = key, next_closure(self.hours, unix, self._zone)
        return self._known[1]


def _agree(one: Closure, other: Closure) -> bool:
    return max(abs(one.start - other.start), abs(one.end - other.end)) <= TOLERANCE_S


def _silence(t: float, duration_s: float) -> PlannedSilence:
    return PlannedSilence(duration_s, t=t, source="hours", producer=Producer.HOURS)

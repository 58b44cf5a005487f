"""From a run's own time to what the booth's clock showed."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta, timezone

from monitor import words
from monitor.schema import Record
from monitor.store.format import Anchor

TOLERANCE = timedelta(seconds=0.5)


class ClockReading(Record, frozen=True):
    t: float
    local: datetime


def clock_readings(anchors: Iterable[Anchor]) -> list[ClockReading]:
    """Only the anchors that the ones before do not predict."""
    readings: list[ClockReading] = []
    for anchor in anchors:
        zone = timezone(timedelta(minutes=round(anchor.utc_offset_s / 60)))  # as RFC 3339 allows
        local = datetime.fromtimestamp(anchor.unix, zone)
        expected = local_time(readings, anchor.t)
        if not expected or abs(local - expected) > TOLERANCE or expected.tzinfo != zone:
            readings.append(ClockReading(anchor.t, local))
    return readings


def local_time(clock: Sequence[ClockReading], t: float) -> datetime | None:
    if not clock:
        return None
    reading = clock[max(0, bisect_right(clock, t, key=lambda each: each.t) - 1)]
    return reading.local + timedelta(seconds=t - reading.t)


def when(clock: Sequence[ClockReading], t: float) -> str:
    """The time of day or, for a file, the time into it."""
    local = local_time(clock, t)
    return f"{local:%H:%M:%S}" if local else words.clock(t)

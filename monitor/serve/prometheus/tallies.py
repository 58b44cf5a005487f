"""What the exporter remembers between scrapes, and from one run to the next."""

import threading
from collections import Counter, deque
from collections.abc import Iterable, Mapping
from typing import Generic, TypeVar

from monitor.alerts.facts import Alert, AlertKind
from monitor.taps import Tap

Key = TypeVar("Key")
Place = tuple[AlertKind, Tap | None]


class Totals(Generic[Key]):
    """Adds up counts that start again with each run. No total ever goes down."""

    def __init__(self) -> None:
        self.now: Mapping[Key, float] = {}
        self._earlier: Mapping[Key, float] = {}

    def next_run(self) -> None:
        self._earlier = self.now

    def update(self, counts: Mapping[Key, float]) -> None:
        totals = dict(self.now)
        for key, count in counts.items():
            # Prometheus would take the smallest dip for a restart, and count everything again.
            totals[key] = max(totals.get(key, 0), self._earlier.get(key, 0) + count)
        self.now = totals


class AlertTally:
    """Counts an alert when it becomes active, however often it is stated after that."""

    def __init__(self, places: Iterable[Place]) -> None:
        self._raised = Counter(dict.fromkeys(places, 0))
        self._active: set[tuple[AlertKind, Tap | None, str | None]] = set()
        self._lock = threading.Lock()

    def hear(self, alert: Alert) -> None:
        with self._lock:
            if not alert.active:
                self._active.discard(alert.subject)
            elif alert.subject not in self._active:
                self._active.add(alert.subject)
                self._raised[alert.kind, alert.tap] += 1

    def see(self, active: list[Alert]) -> None:
        """A state has the last word, in case an announcement was dropped."""
        for alert in active:
            self.hear(alert)
        with self._lock:
            self._active = {alert.subject for alert in active}

    def read(self) -> list[tuple[Place, bool, int]]:
        """For each place, whether an alert is active and how many were raised."""
        with self._lock:
            active = {(kind, tap) for kind, tap, _ in self._active}
            return [(place, place in active, count) for place, count in self._raised.items()]


class PeakHold:
    """The highest level of the last so many seconds. Reading it resets nothing."""

    def __init__(self, seconds: float) -> None:
        self.level: float | None = None
        self._seconds = seconds
        self._falling: deque[tuple[float, float]] = deque()

    def update(self, level: float | None, now: float) -> None:
        falling = self._falling
        if level is not None:
            while falling and falling[-1][1] <= level:
                falling.pop()
            falling.append((now, level))
        while falling and falling[0][0] < now - self._seconds:
            falling.popleft()
        self.level = falling[0][1] if falling else None

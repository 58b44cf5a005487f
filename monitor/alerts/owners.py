"""Who had the set when a fault began."""

import math
from bisect import bisect_left
from collections import deque
from collections.abc import Iterable

from msgspec.structs import replace

from monitor.model.alerts import Alert, urgency
from monitor.model.events import Owner
from monitor.model.facts import Fact
from monitor.model.ownership import Cause, OwnerChange

KEPT_CHANGES = 256  # far more than can come between a fault's start and its alert


class Owners:
    def __init__(self, facts: Iterable[object] = (), kept: int | None = None) -> None:
        self._changes: deque[OwnerChange] = deque(maxlen=kept)
        for fact in facts:
            if isinstance(fact, OwnerChange):
                self._add(fact)

    def name(self, alert: Alert, known_by_s: float = math.inf) -> Alert:
        """A change at the fault's own start came of it, as when the AI is lost, so is left out."""
        if alert.owner and alert.start_s < 0:  # it began in an earlier run
            return alert
        changes = self._changes
        index = max(bisect_left(changes, alert.start_s, key=lambda change: change.t) - 1, 0)
        while index + 1 < len(changes) and changes[index + 1].t <= 0:
            index += 1  # whoever acts as the run starts has had it from the start
        while index and changes[index].decided_s >= known_by_s:
            index -= 1
        return replace(alert, owner=changes[index].owner if changes else Owner.NONE)

    def _add(self, change: OwnerChange) -> None:
        if change.cause is not Cause.WITHDRAWN:
            self._changes.append(change)
        elif len(self._changes) > 1:
            self._changes.pop()


class ActiveAlerts(Owners):
    """The alerts that are on. Each keeps the owner that was known when it was raised."""

    def __init__(self) -> None:
        super().__init__(kept=KEPT_CHANGES)
        self._active: dict[object, Alert] = {}
        self._carried: dict[object, Owner | None] = {}

    def carry(self, t: float) -> tuple[Alert, ...]:
        return tuple(alert.carried(t) for alert in self._active.values())

    def resume(self, alerts: Iterable[Alert]) -> None:
        """Their own parts state them again, if they go on."""
        self._carried = {alert.subject: alert.owner for alert in alerts}

    def most_urgent_first(self) -> list[Alert]:
        return sorted(self._active.values(), key=urgency)

    def follow(self, facts: list[Fact]) -> list[Fact]:
        """The same facts, with each alert's owner. How they were batched changes nothing."""
        changes = deque(fact for fact in facts if isinstance(fact, OwnerChange))
        for index, fact in enumerate(facts):
            if isinstance(fact, Alert):
                while changes and (changes[0].decided_s < fact.t or not self._changes):
                    self._add(changes.popleft())
                facts[index] = self._note(fact)
        for change in changes:
            self._add(change)
        return facts

    def _note(self, alert: Alert) -> Alert:
        before = self._active.get(alert.subject)
        alert = replace(alert, owner=before.owner if before else self._carried.get(alert.subject))
        if not before:
            alert = self.name(alert, alert.raised_s)
        if alert.active:
            self._active[alert.subject] = alert
        else:
            self._active.pop(alert.subject, None)
        return alert

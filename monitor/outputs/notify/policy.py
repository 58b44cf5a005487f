"""Decides what a receiver is told, and when. Reads no clock: `now` is any steady one."""

import socket
from collections.abc import Collection, Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from enum import StrEnum, auto
from typing import NamedTuple

from monitor.model.alerts import ALERTS, DEAD_AIR, SWITCHED_OFF, Alert, AlertKind
from monitor.model.config import NotifyConfig
from monitor.model.events import Owner
from monitor.model.words import duration, printable

FLAP_COUNT = 3  # so many within as many settling times is flapping
LASTING_SHARE = 0.2  # of the settling time: a return that lasts this long is news after all
DEAD_AIR_SPACING_S = 10  # each return of it is news, but no sooner after the last message
OWNERS = {Owner.AI: "The AI", Owner.HUMAN: "A human", Owner.NONE: "Nobody"}


def is_minor_for_now(alert: Alert) -> bool:
    """Minor, of a kind that can be severe. No setting makes it call anyone."""
    return ALERTS[alert.kind].notifies and not alert.severe


class NoticeKind(StrEnum):
    ALERT = auto()
    REMINDER = auto()
    RECOVERY = auto()
    DIGEST = auto()
    TEST = auto()


class Notice(NamedTuple):
    event: NoticeKind
    alert: Alert
    duration_s: float
    """So far, or in all. Added up, if it came several times."""
    times: int = 1
    flapping: bool = False


class PolicySettings(NamedTuple):
    kinds: Collection[AlertKind]
    remind_s: float
    settle_s: float


@dataclass
class AlertHistory:
    """One subject: from the first alert that is told until the recovery that is."""

    alert: Alert
    number: int = 0
    """Names the present episode."""
    began: float = 0.0
    changed: float = 0.0
    run_id: str | None = None
    age_s: float = 0.0
    """At that run's latest state."""
    earlier_runs_s: float = 0.0
    """What `alert.start_s` leaves out: a new run may date a fault from its own start."""
    raises: tuple[float, ...] = ()
    flapping: bool = False
    told: bool = False
    """The receiver's last word is that it is on."""
    episode_told: bool = False
    told_at: float = 0.0
    remind_at: float = 0.0
    acknowledged: bool = False
    """Somebody has seen the present episode."""
    times: int = 0
    ended_s: float = 0.0
    """The length of the episodes that are over."""

    def shifted(self, seconds: float) -> "AlertHistory":
        """On a clock that reads so much more."""
        return replace(
            self,
            began=self.began + seconds,
            changed=self.changed + seconds,
            raises=tuple(each + seconds for each in self.raises),
            told_at=self.told_at + seconds,
            remind_at=self.remind_at + seconds,
        )


class PolicyCarry(NamedTuple):
    """Its clock stands at 0."""

    histories: list[AlertHistory]
    episodes: int
    closed: bool


class Policy:
    """Damping holds back recoveries. An alert is never late for one who thinks all is well."""

    def __init__(self, rules: PolicySettings) -> None:
        self.rules = rules
        self.histories: dict[object, AlertHistory] = {}
        self._episodes = 0
        self._closed = False

    def carry(self, now: float) -> PolicyCarry:
        histories = [history.shifted(-now) for history in self.histories.values()]
        return PolicyCarry(histories, self._episodes, self._closed)

    def resume(self, carry: PolicyCarry, down_s: float, now: float) -> None:
        """The next run begins `now`."""
        self._episodes, self._closed = carry.episodes, carry.closed
        for earlier in carry.histories:
            history = self.histories[earlier.alert.subject] = earlier.shifted(now - down_s)
            history.alert = history.alert.carried(history.alert.start_s + now - history.began)
            history.run_id, history.earlier_runs_s = None, 0.0

    def remind_at_once(self, now: float) -> None:
        for history in self.histories.values():
            history.remind_at, history.acknowledged = now, False

    def hear(self, alert: Alert, now: float) -> None:
        if is_minor_for_now(alert):
            return
        history = self.histories.get(alert.subject)
        if history and history.alert.active:
            self._go_on(history, alert, now)
        elif alert.active:
            self._begin(self.histories.setdefault(alert.subject, AlertHistory(alert)), alert, now)

    def follow(self, run_id: str, t: float, active: Collection[Alert], now: float) -> None:
        """Take in a state, which also makes up for any statement that was missed."""
        active = [alert for alert in active if not is_minor_for_now(alert)]
        subjects = {alert.subject for alert in active}
        for history in self.histories.values():
            if history.alert.active and history.alert.subject not in subjects:
                self._go_on(history, history.alert.recovered(t), now)
        for alert in active:
            self.hear(alert, now)
            history = self.histories[alert.subject]
            if history.run_id not in (None, run_id):
                history.earlier_runs_s = history.age_s + alert.start_s
            history.run_id, history.age_s = run_id, history.earlier_runs_s + t - alert.start_s

    def acknowledge(self, numbers: Iterable[int]) -> None:
        wanted = set(numbers)
        for history in self.histories.values():
            history.acknowledged |= history.number in wanted

    def due(self, now: float, *, muted: bool = False, closed: bool = False) -> list[Notice]:
        opening, self._closed = self._closed and not closed, closed
        notices = []
        for history in self.histories.values():
            switched_off = history.alert.active and history.alert.kind in SWITCHED_OFF
            if opening and switched_off:
                history.acknowledged = False  # last night's word does not cover tonight
            if muted or (closed and switched_off):
                history.remind_at = now
            elif event := self._next(history, now):
                notices.append(self._tell(history, event, now))
        return notices

    def held_recoveries(self, now: float) -> list[Notice]:
        """The recoveries that are still held back."""
        held = [
            history
            for history in self.histories.values()
            if history.told and not history.alert.active
        ]
        return [self._tell(history, NoticeKind.RECOVERY, now) for history in held]

    def _begin(self, history: AlertHistory, alert: Alert, now: float) -> None:
        self._episodes += 1
        history.alert, history.number, history.episode_told = alert, self._episodes, False
        history.began, history.changed = now - (alert.t - alert.start_s), now
        history.run_id, history.earlier_runs_s = None, 0.0
        history.raises = (*history.raises, now)[-FLAP_COUNT:]
        often = now - history.raises[0] <= FLAP_COUNT * self.rules.settle_s
        history.flapping = often and len(history.raises) == FLAP_COUNT
        history.acknowledged = False
        if not history.told:
            history.times, history.ended_s = 0, 0.0
        history.times += 1

    def _go_on(self, history: AlertHistory, alert: Alert, now: float) -> None:
        if alert.end_s is not None:
            history.ended_s += history.earlier_runs_s + alert.end_s - alert.start_s
            history.changed = now
        history.alert = alert

    def _next(self, history: AlertHistory, now: float) -> NoticeKind | None:
        steady_s = now - history.changed
        if not history.alert.active:
            settled = not history.flapping or steady_s >= self.rules.settle_s
            return NoticeKind.RECOVERY if history.told and settled else None
        if history.alert.kind not in self.rules.kinds:
            return None
        lasting = steady_s >= LASTING_SHARE * self.rules.settle_s
        urgent = history.alert.kind in DEAD_AIR and now - history.told_at >= DEAD_AIR_SPACING_S
        if not history.told or ((lasting or urgent) and not history.episode_told):
            return NoticeKind.ALERT
        return (
            NoticeKind.REMINDER if now >= history.remind_at and not history.acknowledged else None
        )

    def _tell(self, history: AlertHistory, event: NoticeKind, now: float) -> Notice:
        history.told, history.told_at = history.alert.active, now
        history.episode_told |= event is NoticeKind.ALERT
        history.remind_at = now + self.rules.remind_s
        duration_s = now - history.began if history.alert.active else history.ended_s
        return Notice(event, history.alert, duration_s, history.times, history.flapping)


class Notification(NamedTuple):
    event: NoticeKind
    title: str
    body: str
    notice: Notice | None = None


def booth_name(settings: NotifyConfig) -> str:
    return printable(settings.name or socket.gethostname())


def compose(notice: Notice, settings: NotifyConfig, at: datetime) -> Notification:
    alert, length = notice.alert, duration(notice.duration_s)
    text, place = ALERTS[alert.kind], alert.tap or alert.port
    fault = f"{text.title} on {place}" if place else text.title
    if notice.event is NoticeKind.RECOVERY:
        headline = f"{fault} is over"
        often = f"It came {notice.times} times, for {length} in all."
        lines = [often if notice.times > 1 else f"It lasted {length}."]
    else:
        headline = fault if notice.event is NoticeKind.ALERT else f"{fault}, still"
        cause = f": {alert.detail}" if alert.detail else ""
        so_far = "" if length == duration(0) else f", for {length} so far"
        lines = [f"{fault}{so_far}{cause}.", text.remedy]
        if alert.owner:
            lines.append(f"{OWNERS[alert.owner]} had the set.")
        if notice.flapping:
            settle = duration(settings.settle_s)
            lines.append(f"It keeps coming back, so it is over once it stays away for {settle}.")
    lines.append(f"As of {at:%H:%M:%S}.")  # a retry can make a message late
    title = f"{booth_name(settings)}: {printable(headline)}"
    return Notification(notice.event, title, "\n".join(map(printable, lines)), notice)

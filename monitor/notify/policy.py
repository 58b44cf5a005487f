"""Decides what a receiver is told, and when. Reads no clock: `now` is any steady one."""

from collections import deque
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from enum import StrEnum, auto
from typing import NamedTuple

from monitor.alerts.facts import Alert, AlertKind

FLAP_COUNT = 3  # so many within as many settling times is flapping
LASTING_SHARE = 0.2  # of the settling time: a return that lasts this long is news after all
SWITCHED_OFF = {
    AlertKind.SILENCE,
    AlertKind.AUDIO_LOST,
    AlertKind.MIDI_LOST,
    AlertKind.AI_LOST,
    AlertKind.DEAD_CHANNEL,
}
"""What a booth shows when it is off for the night."""


class Event(StrEnum):
    ALERT = auto()
    REMINDER = auto()
    RECOVERY = auto()
    TEST = auto()


class Notice(NamedTuple):
    event: Event
    alert: Alert
    duration_s: float
    """So far, or in all. Added up, if it came several times."""
    times: int = 1
    flapping: bool = False


class Rules(NamedTuple):
    kinds: Collection[AlertKind]
    remind_s: float
    settle_s: float


@dataclass
class Story:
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
    raises: deque[float] = field(default_factory=lambda: deque(maxlen=FLAP_COUNT))
    flapping: bool = False
    told: bool = False
    """The receiver's last word is that it is on."""
    episode_told: bool = False
    remind_at: float = 0.0
    acknowledged: bool = False
    times: int = 0
    ended_s: float = 0.0
    """The length of the episodes that are over."""


class Policy:
    """Damping holds back recoveries. An alert is never late for one who thinks all is well."""

    def __init__(self, rules: Rules) -> None:
        self.rules = rules
        self.stories: dict[object, Story] = {}
        self._episodes = 0
        self._closed = False

    def hear(self, alert: Alert, now: float) -> None:
        story = self.stories.get(alert.subject)
        if story and story.alert.active:
            self._go_on(story, alert, now)
        elif alert.active:
            self._begin(self.stories.setdefault(alert.subject, Story(alert)), alert, now)

    def follow(self, run_id: str, t: float, active: Collection[Alert], now: float) -> None:
        """Take in a state, which also makes up for any statement that was missed."""
        subjects = {alert.subject for alert in active}
        for story in self.stories.values():
            if story.alert.active and story.alert.subject not in subjects:
                self._go_on(story, story.alert.recovered(t), now)
        for alert in active:
            self.hear(alert, now)
            story = self.stories[alert.subject]
            if story.run_id not in (None, run_id):
                story.earlier_runs_s = story.age_s + alert.start_s
            story.run_id, story.age_s = run_id, story.earlier_runs_s + t - alert.start_s

    def acknowledge(self, numbers: Iterable[int]) -> None:
        wanted = set(numbers)
        for story in self.stories.values():
            story.acknowledged |= story.number in wanted

    def due(self, now: float, *, muted: bool = False, closed: bool = False) -> list[Notice]:
        opening, self._closed = self._closed and not closed, closed
        notices = []
        for story in self.stories.values():
            switched_off = story.alert.active and story.alert.kind in SWITCHED_OFF
            if opening and switched_off:
                story.acknowledged = False  # last night's word does not cover tonight
            if muted or (closed and switched_off):
                story.remind_at = now
            elif event := self._next(story, now):
                notices.append(self._tell(story, event, now))
        return notices

    def last_words(self, now: float) -> list[Notice]:
        """The recoveries that are still held back."""
        held = [story for story in self.stories.values() if story.told and not story.alert.active]
        return [self._tell(story, Event.RECOVERY, now) for story in held]

    def _begin(self, story: Story, alert: Alert, now: float) -> None:
        self._episodes += 1
        story.alert, story.number, story.episode_told = alert, self._episodes, False
        story.began, story.changed = now - (alert.raised_s - alert.start_s), now
        story.run_id, story.earlier_runs_s = None, 0.0
        story.raises.append(now)
        often = now - story.raises[0] <= FLAP_COUNT * self.rules.settle_s
        story.flapping = often and len(story.raises) == FLAP_COUNT
        if not (story.told and story.flapping):
            story.acknowledged = False
        if not story.told:
            story.times, story.ended_s = 0, 0.0
        story.times += 1

    def _go_on(self, story: Story, alert: Alert, now: float) -> None:
        if alert.end_s is not None:
            story.ended_s += story.earlier_runs_s + alert.end_s - alert.start_s
            story.changed = now
        story.alert = alert

    def _next(self, story: Story, now: float) -> Event | None:
        steady_s = now - story.changed
        if not story.alert.active:
            settled = not story.flapping or steady_s >= self.rules.settle_s
            return Event.RECOVERY if story.told and settled else None
        if story.alert.kind not in self.rules.kinds:
            return None
        lasting = not story.episode_told and steady_s >= LASTING_SHARE * self.rules.settle_s
        if not story.told or lasting:
            return Event.ALERT
        return Event.REMINDER if now >= story.remind_at and not story.acknowledged else None

    def _tell(self, story: Story, event: Event, now: float) -> Notice:
        if event is Event.ALERT and story.told:
            story.acknowledged = False
        story.told = story.alert.active
        story.episode_told |= event is Event.ALERT
        story.remind_at = now + self.rules.remind_s
        duration_s = now - story.began if story.alert.active else story.ended_s
        return Notice(event, story.alert, duration_s, story.times, story.flapping)

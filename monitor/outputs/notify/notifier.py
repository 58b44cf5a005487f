"""Follows a live run, and hands what the policies decide to the couriers."""

import math
import threading
import time
from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

import structlog

from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config, NotifyConfig
from monitor.model.facts import Fact
from monitor.outputs.notify.delivery import (
    ON_ALERT,
    ON_RECOVERY,
    Counts,
    DeliveryQueue,
    Receiver,
    commands_of,
    services_of,
)
from monitor.outputs.notify.policy import (
    Message,
    Notice,
    NoticeKind,
    Policy,
    PolicySettings,
    compose,
)
from monitor.outputs.state import State
from monitor.sources.hours import OpeningHours

log = structlog.get_logger()

COMMAND_SETTLE_S = 10  # fallback music cannot wait as long as a phone can
FLUSH_S = 2.0


class ActiveAlert(NamedTuple):
    """An active alert, as people deal with it."""

    alert: Alert
    number: int
    duration_s: float
    acknowledged: bool


class Notifier:
    """Any thread may call it, and none waits for a receiver."""

    def __init__(self, config: Config) -> None:
        self.counts = Counts()
        self.opening_hours = OpeningHours(config.hours)
        self._lock = threading.Lock()
        self._muted_until = -math.inf
        self._people, self._programs = map(Policy, _rules(config.notify))
        self._services: dict[str, DeliveryQueue] = {}
        self._commands: dict[str, DeliveryQueue] = {}
        self.configure(config)

    @property
    def deliveries(self) -> list[DeliveryQueue]:
        return [*self._services.values(), *self._commands.values()]

    @property
    def muted_s(self) -> float:
        return max(0, self._muted_until - time.monotonic())

    def configure(self, config: Config) -> None:
        with self._lock:
            self._settings = settings = config.notify
            self.opening_hours.hours = config.hours
            self._people.rules, self._programs.rules = _rules(settings)
            services = {service.url: service for service in services_of(settings.urls)}
            self._services = self._staff(self._services, services.items())
            commands = ((command.label, command) for command in commands_of(settings))
            self._commands = self._staff(self._commands, commands)

    def on_fact(self, fact: Fact) -> None:
        if isinstance(fact, Alert):
            with self._lock:
                now = time.monotonic()
                for policy in self._people, self._programs:
                    policy.hear(fact, now)
                self._send_what_is_due(now)

    def on_state(self, state: State) -> None:
        with self._lock:
            self.opening_hours.look(state.unix)
            now = time.monotonic()
            for policy in self._people, self._programs:
                policy.follow(state.run_id, state.t, state.alerts, now)
            self._send_what_is_due(now)

    def standing(self) -> list[ActiveAlert]:
        with self._lock:
            now = time.monotonic()
            return [
                ActiveAlert(
                    history.alert, history.number, now - history.began, history.acknowledged
                )
                for history in self._people.histories.values()
                if history.alert.active
            ]

    def acknowledge(self, numbers: Iterable[int] | None) -> None:
        """None stands for every alert so far."""
        with self._lock:
            for policy in self._people, self._programs:
                everything = [history.number for history in policy.histories.values()]
                policy.acknowledge(everything if numbers is None else numbers)

    def mute(self, seconds: float) -> None:
        self._muted_until = time.monotonic() + seconds

    def close(self) -> None:
        deadline = time.monotonic() + FLUSH_S
        with self._lock:
            if not self.muted_s:
                self._tell_people(self._people.last_words(time.monotonic()))
                self._tell_programs(self._programs.last_words(time.monotonic()))
        for delivery in self.deliveries:
            delivery.close()
        for delivery in self.deliveries:
            delivery.join(deadline - time.monotonic())
        if unsent := [each.receiver.label for each in self._services.values() if each.busy]:
            log.error("stopping with notifications unsent", receivers=unsent)

    def _staff(
        self, old: dict[str, DeliveryQueue], receivers: Iterable[tuple[str, Receiver]]
    ) -> dict[str, DeliveryQueue]:
        """A receiver that stays keeps its courier, with its queue and any running program."""
        new = {}
        for key, receiver in receivers:
            if key in old:
                new[key] = old[key]
            elif key == ON_ALERT:
                new[key] = DeliveryQueue(receiver, self.counts, wanted=self._is_still_on)
            else:
                new[key] = DeliveryQueue(receiver, self.counts)
            new[key].receiver, new[key].retries = receiver, self._settings.retries
            for counter in self.counts.sent, self.counts.retried, self.counts.failed:
                counter[receiver.label] += 0
        for key in old.keys() - new.keys():
            old[key].close()
        return new

    def _send_what_is_due(self, now: float) -> None:
        muted, closed = self.muted_s > 0, self.opening_hours.opens_at is not None
        self._tell_people(self._people.due(now, muted=muted, closed=closed))
        self._tell_programs(self._programs.due(now, muted=muted, closed=closed))

    def _tell_people(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            silence_over = (
                notice.event is NoticeKind.RECOVERY and notice.alert.kind is AlertKind.SILENCE
            )
            if silence_over and self.opening_hours.is_closing(time.time()):
                continue  # closing time ended the alert, and the music is not back
            message = compose(notice, self._settings, datetime.now())
            for delivery in self._services.values():
                delivery.send(message)

    def _tell_programs(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            over = notice.event is NoticeKind.RECOVERY
            delivery = self._commands.get(ON_RECOVERY if over else ON_ALERT)
            if delivery is not None and not (delivery.busy and notice.event is NoticeKind.REMINDER):
                delivery.send(compose(notice, self._settings, datetime.now()))

    def _is_still_on(self, message: Message) -> bool:
        """A command that had to wait its turn must not start music over a set that is back."""
        subject = message.notice and message.notice.alert.subject
        return not self.muted_s and any(each.alert.subject == subject for each in self.standing())


def _rules(settings: NotifyConfig) -> tuple[PolicySettings, PolicySettings]:
    return (
        PolicySettings(settings.kinds, settings.remind_s, settings.settle_s),
        PolicySettings(
            settings.command_kinds, settings.remind_s, min(settings.settle_s, COMMAND_SETTLE_S)
        ),
    )

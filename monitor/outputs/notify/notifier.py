"""Follows a live run, and hands what the policies decide to the delivery queues."""

import math
import threading
import time
from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import NamedTuple

import structlog

from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config, NotifyConfig
from monitor.model.facts import Fact
from monitor.model.schema import Record
from monitor.outputs.notify.delivery import (
    ON_ALERT,
    ON_RECOVERY,
    Counts,
    DeliveryQueue,
    Receiver,
    RunningProgram,
    commands_of,
    services_of,
)
from monitor.outputs.notify.policy import (
    Notice,
    NoticeKind,
    Notification,
    Policy,
    PolicyCarry,
    PolicySettings,
    booth_name,
    compose,
)
from monitor.outputs.state import State
from monitor.sources.hours import OpeningHours

log = structlog.get_logger()

COMMAND_SETTLE_S = 10  # fallback music cannot wait as long as a phone can
FLUSH_S = 2.0
FIRST_LOOK_S = 2.0  # after a restart, to hear whether a carried fault is still there
# How long a message, and the answer to a button, may wait for the checkpoint.
SAVE_S, BUTTON_SAVE_S = 0.1, 1.0


class ActiveAlert(NamedTuple):
    """An active alert, as people deal with it."""

    alert: Alert
    number: int
    duration_s: float
    acknowledged: bool


class NotifierCarry(Record, frozen=True, kw_only=True):
    """What one daemon hands to the next. Receivers are named by their labels, not their secrets."""

    unix: float
    muted_s: float
    people: PolicyCarry
    programs: PolicyCarry
    unsent: dict[str, list[Notification]]
    running: dict[str, RunningProgram]
    digest_unix: float


class Notifier:
    """Any thread may call it, and none waits for a receiver."""

    settings: NotifyConfig

    def __init__(self, config: Config, save: Callable[[float], None] = lambda _: None) -> None:
        """`save` has `carry` stored, and waits so many seconds for that at most."""
        self.counts = Counts()
        self.digest_unix = time.time()
        """No digest is owed for any time before this."""
        self._save = save
        self._running: dict[str, RunningProgram] = {}
        self._unsent: dict[str, list[Notification]] = {}
        self._held_until = -math.inf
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
            self.settings = settings = config.notify
            self.opening_hours.hours = config.hours
            self._people.rules, self._programs.rules = _rules(settings)
            services = {service.url: service for service in services_of(settings.urls)}
            self._services = self._queues_for(self._services, services.items())
            commands = {command.label: command for command in commands_of(settings)}
            for command in commands.values():
                command.on_program = self._note_program
            self._commands = self._queues_for(self._commands, commands.items())

    def carry(self) -> NotifierCarry:
        with self._lock:
            now = time.monotonic()
            unsent = {each.receiver.label: each.unsent for each in self.deliveries}
            return NotifierCarry(
                unix=time.time(),
                muted_s=self.muted_s,
                people=self._people.carry(now),
                programs=self._programs.carry(now),
                unsent={label: self._unsent.get(label, []) + own for label, own in unsent.items()},
                running=dict(self._running),
                digest_unix=self.digest_unix,
            )

    def resume(self, carry: NotifierCarry, *, whole: bool) -> None:
        """Before the first fact. Running programs and the digest hold however old it is."""
        with self._lock:
            now, down_s = time.monotonic(), max(time.time() - carry.unix, 0)
            self.digest_unix = carry.digest_unix
            self._running = {name: it for name, one in carry.running.items() if (it := one.find())}
            for label in self._running.keys() & self._commands.keys():
                self._commands[label].wait_for(self._running[label])
            if not whole:
                return
            self._muted_until = now + carry.muted_s - down_s
            self._people.resume(carry.people, down_s, now)
            self._programs.resume(carry.programs, down_s, now)
            self._unsent = carry.unsent
            if any(history.alert.active for history in carry.people.histories):
                self._held_until = now + FIRST_LOOK_S
            fallback = carry.running.get(ON_ALERT)
            if fallback and ON_ALERT not in self._running and fallback.ended_with_daemon():
                self._programs.remind_at_once(now)

    def on_fact(self, fact: Fact) -> None:
        if isinstance(fact, Alert):
            with self._lock:
                now = time.monotonic()
                for policy in self._people, self._programs:
                    policy.hear(fact, now)
                self._send_what_is_due(now)
            self._save(0)

    def on_state(self, state: State) -> None:
        with self._lock:
            self.opening_hours.look(state.unix)
            now = time.monotonic()
            for policy in self._people, self._programs:
                policy.follow(state.run_id, state.t, state.alerts, now)
            self._send_what_is_due(now)

    def active_alerts(self) -> list[ActiveAlert]:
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
        self._save(BUTTON_SAVE_S)

    def mute(self, seconds: float) -> None:
        self._muted_until = time.monotonic() + seconds
        self._save(BUTTON_SAVE_S)

    def send_digest(self, verdict: str) -> None:
        with self._lock:
            self.digest_unix = time.time()
            title = f"{booth_name(self.settings)}: last night"
            for delivery in self._services.values():
                delivery.send(Notification(NoticeKind.DIGEST, title, verdict))

    def close(self) -> None:
        deadline = time.monotonic() + FLUSH_S
        with self._lock:
            self._send_unsent()
            if not self.muted_s:
                self._tell_people(self._people.held_recoveries(time.monotonic()))
                self._tell_programs(self._programs.held_recoveries(time.monotonic()))
        for delivery in self.deliveries:
            delivery.close()
        for delivery in self.deliveries:
            delivery.join(deadline - time.monotonic())
        if unsent := [each.receiver.label for each in self._services.values() if each.busy]:
            log.error("stopping with notifications unsent", receivers=unsent)

    def _queues_for(
        self, old: dict[str, DeliveryQueue], receivers: Iterable[tuple[str, Receiver]]
    ) -> dict[str, DeliveryQueue]:
        """A receiver that stays keeps its queue, and any running program."""
        new, save = {}, partial(self._save, SAVE_S)
        for key, receiver in receivers:
            if key in old:
                new[key] = old[key]
            elif key == ON_ALERT:  # it waits for the checkpoint that says it is about to start
                at_once = partial(self._save, 0)
                new[key] = DeliveryQueue(receiver, self.counts, self._is_still_on, at_once)
            else:
                new[key] = DeliveryQueue(receiver, self.counts, save=save)
            new[key].receiver, new[key].retries = receiver, self.settings.retries
            for counter in self.counts.sent, self.counts.retried, self.counts.failed:
                counter[receiver.label] += 0
        for key in old.keys() - new.keys():
            old[key].close()
        return new

    def _note_program(self, label: str, program: RunningProgram | None) -> None:
        with self._lock:
            self._running.pop(label, None)
            if program:
                self._running[label] = program
        self._save(SAVE_S)

    def _send_unsent(self) -> None:
        unsent, self._unsent = self._unsent, {}
        for delivery in self.deliveries if unsent else ():
            for message in unsent.get(delivery.receiver.label, ()):
                delivery.send(message)

    def _send_what_is_due(self, now: float) -> None:
        if now < self._held_until:
            return
        self._send_unsent()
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
            message = compose(notice, self.settings, datetime.now())
            for delivery in self._services.values():
                delivery.send(message)

    def _tell_programs(self, notices: Iterable[Notice]) -> None:
        for notice in notices:
            over = notice.event is NoticeKind.RECOVERY
            delivery = self._commands.get(ON_RECOVERY if over else ON_ALERT)
            if delivery is not None and not (delivery.busy and notice.event is NoticeKind.REMINDER):
                delivery.send(compose(notice, self.settings, datetime.now()))

    def _is_still_on(self, message: Notification) -> bool:
        """A command that had to wait its turn must not start music over a set that is back."""
        subject = message.notice and message.notice.alert.subject
        return not self.muted_s and any(
            each.alert.subject == subject for each in self.active_alerts()
        )


def _rules(settings: NotifyConfig) -> tuple[PolicySettings, PolicySettings]:
    return (
        PolicySettings(settings.kinds, settings.remind_s, settings.settle_s),
        PolicySettings(
            settings.command_kinds, settings.remind_s, min(settings.settle_s, COMMAND_SETTLE_S)
        ),
    )

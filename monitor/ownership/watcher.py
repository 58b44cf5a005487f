"""Where the engine enters this part: port messages and declarations in, ownership facts out."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import inf

from monitor.decks.telemetry import Change, ChangeReport, MixxxStatus, read_changes, read_status
from monitor.model import midi
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config, ControlRole, Role
from monitor.model.events import Autopilot, Heartbeat, Midi, Osc, Owner, OwnerDeclared, Port
from monitor.model.midi import Address
from monitor.model.ownership import (
    ControlMap,
    Kind,
    OwnershipCarry,
    OwnershipState,
    Statements,
    Touch,
)
from monitor.model.taps import Tap
from monitor.ownership.commands import LEAD_S
from monitor.ownership.gestures import WAIT_S, ControlSurface, ControlTracker, Received
from monitor.ownership.liveness import REPORTS_LAPSE_S, Liveness
from monitor.ownership.mixxx_changes import MixxxChanges
from monitor.ownership.ports import WatchedPort, is_valid_osc, match_port, read_osc_control
from monitor.ownership.rules import OwnershipRules, Scheduler, Timer, Totals

ECHO_S = 0.1
"""Room for a trip through the DJ software. No hand repeats a value this soon."""
MOTOR_START_S = 0.5
"""A motor has begun to turn this soon after play is pressed."""
GENERATION_S = 1.0
MAX_GENERATION = 20_000


class Echoes:
    """Remembers what the AI has just sent, to know it when it comes back on a human's port.

    There are two generations of messages: dropping the older one whole keeps memory flat.
    """

    def __init__(self) -> None:
        self._new: dict[Hashable, float] = {}
        self._old: dict[Hashable, float] = {}
        self._new_since_s = self._pressed_s = -inf

    def sent(self, t: float, message: Hashable, press: bool) -> None:
        if press:
            self._pressed_s = t
        if t - self._new_since_s > GENERATION_S or len(self._new) >= MAX_GENERATION:
            self._old, self._new, self._new_since_s = self._new, {}, t
        self._new[message] = t

    def explain(self, t: float, message: Hashable) -> bool:
        sent = self._new.get(message)
        return t - (self._old.get(message, -inf) if sent is None else sent) <= ECHO_S

    def after_ai_press(self, t: float) -> bool:
        """Whether the AI may just have started a deck, and with it a motorised platter."""
        return t - self._pressed_s <= MOTOR_START_S


NUDGE_S = 10.0
"""What may be a machine's doing was a hand's if it stops within this time."""


@dataclass(slots=True)
class PendingGesture:
    touch: Touch
    received_s: float
    pause_s: float

    @property
    def due_s(self) -> float:
        return self.received_s + self.pause_s


class PendingGestures:
    """Turning that could be a hand's or a machine's. A hand soon stops, and a machine goes on.

    There is at most one for each control, and none for longer than `NUDGE_S` and its pause.
    """

    def __init__(self, confirm: Callable[[Touch, float, ControlTracker], None]) -> None:
        self._confirm = confirm
        self._open: dict[ControlTracker, PendingGesture] = {}

    def hold(self, tracker: ControlTracker, touch: Touch, t: float, pause_s: float) -> None:
        """The touch will count once the control has been quiet for `pause_s`."""
        if t - touch.t <= NUDGE_S:
            self._open.setdefault(tracker, PendingGesture(touch, t, pause_s))

    def receive(self, tracker: ControlTracker, t: float) -> None:
        if pending := self._open.get(tracker):
            pending.received_s = t
            if t - pending.touch.t > NUDGE_S or tracker.is_pot:
                del self._open[tracker]

    def forget(self, port: str) -> None:
        """A port that goes away stops its machines too."""
        self._open = {
            key: pending for key, pending in self._open.items() if pending.touch.port != port
        }

    @property
    def due_s(self) -> float:
        return min(pending.due_s for pending in self._open.values()) if self._open else inf

    def settle(self) -> None:
        tracker = min(self._open, key=lambda one: self._open[one].due_s)
        pending = self._open.pop(tracker)
        self._confirm(pending.touch, pending.received_s, tracker)


PortEvent = Midi | Osc | Port
OwnershipEvent = OwnerDeclared | Autopilot | Heartbeat | PortEvent

MAX_PORT_NAMES = 256
REOPEN_S = 2.0
"""An AI that restarts can send for this long before its port has been opened again."""


class OwnershipWatcher:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._out: Statements = []
        self._ports = {port.port: WatchedPort(port) for port in config.ports}
        self._named: dict[str, WatchedPort | None] = {}
        self._mixxx = {
            port: MixxxChanges(name)
            for name, port in self._ports.items()
            if port.config.role is Role.TELEMETRY
        }
        self._auto_dj_alone = False
        self._totals = Totals()
        self._rules = OwnershipRules(config.ownership, self._totals, self._out)
        self._liveness = Liveness(self._rules, self._out)
        self._echoes = Echoes()
        self._pending = PendingGestures(self._rules.gesture)
        self._scheduler = Scheduler(self._timers, self._rules.reach)
        self._ai_seconds = 0.0
        self._alert_s = self._changes_until_s = inf
        self._unknown_port_events = 0

    @property
    def due(self) -> float:
        """`advance` decides nothing before this time."""
        return self._scheduler.due

    @property
    def takeover_in_doubt(self) -> bool:
        """A run that ended now would keep a takeover that may be about to be withdrawn."""
        return self._rules.may_withdraw(self._scheduler.present)

    def start(self) -> Statements:
        self._update_watch(0.0)
        self._rules.open()
        return self._flush()

    def resume(self, carry: OwnershipCarry) -> Statements:
        """In place of `start`, for a run that follows on from another."""
        for name, port in self._ports.items():
            if name in carry.ports:
                self._out += port.resume(carry.ports[name])
        self._auto_dj_alone = carry.auto_dj_alone
        self._update_watch(0.0)
        self._rules.resume(carry.ownership, ai_missing=bool(carry.liveness.losses))
        self._liveness.resume(carry.liveness)
        self._scheduler.set_timer()
        return self._flush()

    def use_mapping(self, port: str, controls: ControlMap) -> None:
        if found := self._port(port):
            found.use(controls)
            if found.connected:  # a profile can make it a human's port
                self._update_watch_now()

    def configure(self, config: Config) -> None:
        """Takes the new `[ownership]` settings. Facts that follow come with the next call."""
        self._rules.settings = config.ownership
        self._update_watch_now()

    def apply(self, event: OwnershipEvent) -> Statements:
        t = max(event.t, 0.0)
        self._scheduler.advance(t)
        if isinstance(event, PortEvent):
            self._from_port(t, event)
        elif isinstance(event, OwnerDeclared):
            self._scheduler.enter(t, self._declare, t, event)
        elif isinstance(event, Autopilot):
            self._scheduler.enter(t, self._rules.switch_autopilot, t, event.on)
        else:
            self._scheduler.enter(t, self._heartbeat, t)
        return self._flush()

    def hear(self, alert: Alert) -> Statements:
        silence = alert.kind is AlertKind.SILENCE and alert.tap in (Tap.MASTER, None)
        if silence or alert.kind is AlertKind.AUDIO_LOST:
            self._scheduler.enter(alert.t, self._liveness.follow, alert)
        return self._flush()

    def advance(self, t: float) -> Statements:
        self._scheduler.advance(t)
        return self._flush()

    def finish(self, t: float) -> Statements:
        self._scheduler.finish(t)
        self._rules.report_contest()
        return self._flush()

    def carry(self, t: float) -> OwnershipCarry:
        """Call it after `finish(t)`, which judges the messages that were still waiting."""
        return OwnershipCarry(
            ownership=self._rules.carry(t),
            liveness=self._liveness.carry(t),
            ports={name: port.carry(t) for name, port in self._ports.items()},
            auto_dj_alone=self._auto_dj_alone,
        )

    def snapshot(self, t: float) -> OwnershipState:
        span, totals = self._rules.span, self._totals
        ai_seconds = totals.ai_seconds(t)
        self._ai_seconds = max(self._ai_seconds, ai_seconds)
        declared, humans = self._rules.settings.self_reported, self._ports_of(ControlRole.HUMAN)
        countable = declared or humans or totals.ever_watched
        watching = {
            "controllers": humans and totals.watch.by_ports,
            "mixxx": totals.watch.by_mixxx,
            "declarations": declared,
        }
        return OwnershipState(
            owner=span.owner,
            cause=span.cause,
            since_s=span.t,
            takeovers=totals.takeovers if countable else None,
            handovers=totals.handovers,
            ai_seconds=self._ai_seconds,
            per_ai_minute=60 * totals.watched_takeovers / ai_seconds if ai_seconds else None,
            watched=totals.watch.watched,
            watching=tuple(name for name, on in watching.items() if on),
            autopilot=self._rules.autopilot,
            ports={name: port.state() for name, port in self._ports.items()},
            malformed=sum(port.malformed for port in self._ports.values()),
            unknown_port_events=self._unknown_port_events,
            withdrawn=totals.withdrawn,
            hurried=self._scheduler.hurried,
        )

    def _flush(self) -> Statements:
        statements = self._out.copy()
        self._out.clear()
        return statements

    def _port(self, name: str) -> WatchedPort | None:
        if name not in self._named:
            if len(self._named) >= MAX_PORT_NAMES:
                self._named.clear()
            found = match_port(self._config, name)
            self._named[name] = self._ports[found.port] if found else None
        return self._named[name]

    def _ports_of(self, role: ControlRole) -> list[WatchedPort]:
        return [port for port in self._ports.values() if role in port.roles]

    def _from_port(self, t: float, event: PortEvent) -> None:
        port = self._port(event.port)
        if port is None:
            self._unknown_port_events += 1
            return
        t = port.received_s = max(t, port.received_s)
        if isinstance(event, Port):
            if event.connected != port.present:
                port.present = event.connected
                port.forget_positions(t)
            self._scheduler.enter(t, self._set_connected, t, port, event.connected, event.reason)
            return
        if not port.present:
            port.present = True
            self._scheduler.enter(t, self._set_connected, t, port, True, None)
        port.messages += 1
        if isinstance(event, Midi):
            if port in self._mixxx:
                self._from_mixxx(t, port, event.data)
            messages, valid = midi.decode(event.data)
            for message in messages:
                self._route(t, port, port.role_of(message[0]), message, message)
        elif valid := is_valid_osc(event):
            role = port.role_of(event.address)
            self._route(t, port, role, (event.address, event.args), read_osc_control(event))
        port.malformed += not valid

    def _route(
        self,
        t: float,
        port: WatchedPort,
        role: ControlRole,
        message: Hashable,
        control: tuple[Address | str, int],
    ) -> None:
        if role is ControlRole.AI:
            self._echoes.sent(t, message, midi.is_press(*control))
            for mixxx in self._mixxx.values():
                mixxx.commands.sent(t, (port.name, control[0]), message, control[1])
            self._scheduler.enter(t, self._rules.action, t)
        elif role is not ControlRole.HUMAN:
            return
        elif self._echoes.explain(t, message):
            port.surface.receive_echo(*control)
        elif received := port.surface.receive(t, *control, self._echoes.after_ai_press(t)):
            # What it does in Mixxx is put down to it, so one move is judged once.
            for mixxx in self._mixxx.values():
                address = port.name, received.tracker.address
                mixxx.commands.sent(t, address, message, control[1])
            self._scheduler.defer(
                t, WAIT_S, self._judge, port.name, port.surface, received, message
            )

    def _judge(
        self, port: str, surface: ControlSurface, received: Received, message: Hashable
    ) -> None:
        self._pending.receive(received.tracker, received.t)
        # Two ports are read in turn, so an echo can be stamped before its original.
        if self._echoes.explain(received.t, message):
            return
        if not (gesture := surface.judge(received)):
            if received.tracker.machine_s is not None:
                self._rules.withdraw(
                    received.tracker, received.tracker.machine_s, received.t + WAIT_S
                )
            return
        start, tracker = gesture
        spec = tracker.spec
        known = spec.name is not None
        touch = Touch(t=start, port=port, control=tracker.label, deck=spec.deck, known=known)
        self._rules.reach(received.t + WAIT_S)
        if self._totals.watch.by_mixxx and tracker.is_fader:
            addresses = tuple((port, one.address) for one in (tracker, tracker.partner) if one)
            for mixxx in self._mixxx.values():
                mixxx.watch_move(received.t, addresses, touch)
        if spec.kind is Kind.HANDBACK:
            self._rules.hand_back(touch)
        elif self._rules.owner is Owner.HUMAN:
            # A human who has the set gets the benefit of the doubt, or one spell could count twice.
            self._rules.gesture(touch, received.t, received.tracker)
        elif received.tracker.pause_s:
            self._pending.hold(received.tracker, touch, received.t, received.tracker.pause_s)
        else:
            received.tracker.take_over(start)
            self._rules.gesture(touch, received.t, received.tracker)

    def _from_mixxx(self, t: float, port: WatchedPort, data: tuple[int, ...]) -> None:
        mixxx = self._mixxx[port]
        try:
            status, report = read_status(data), read_changes(data)
        except ValueError:
            port.malformed += 1
            return
        if status:
            mixxx.keep_time(t)
            mixxx.auto_dj.on = status.auto_dj
            self._scheduler.enter(t, self._follow_mixxx, t, port, status)
        elif report:
            mixxx.keep_time(t)
            if changes := mixxx.screen(t, report):
                away = [ai for ai in self._ports_of(ControlRole.AI) if not ai.present]
                wait_s = REOPEN_S if away and self._totals.watch.by_mixxx else LEAD_S
                arguments = t, t + wait_s, mixxx, changes, report, away
                self._scheduler.defer(t, wait_s, self._judge_changes, *arguments)

    def _follow_mixxx(self, t: float, port: WatchedPort, status: MixxxStatus) -> None:
        self._liveness.mixxx_reports(t, status.auto_dj)
        self._auto_dj_alone |= status.auto_dj and not self._liveness.sends_heartbeats
        port.changes_until_s = t + REPORTS_LAPSE_S if status.reports_changes else inf
        self._update_watch(t)
        mixxx = self._mixxx[port]
        if (touch := mixxx.overdue(t)) and self._totals.watch.by_mixxx:
            self._rules.gesture(touch, touch.t, touch.control)
        self._out += mixxx.moves_without_effect(t)

    def _judge_changes(
        self,
        t: float,
        now: float,
        mixxx: MixxxChanges,
        changes: list[Change],
        report: ChangeReport,
        away: list[WatchedPort],
    ) -> None:
        touches = list(mixxx.judge(t, changes, report))
        if touches and self._totals.watch.by_mixxx and not any(port.present for port in away):
            self._rules.reach(now)
            for touch in touches:
                self._rules.gesture(touch, t, touch.control)

    def _declare(self, t: float, event: OwnerDeclared) -> None:
        self._rules.declare(t, event.owner, event.planned, event.reason)
        if self._auto_dj_alone and event.owner is Owner.AI and not self._rules.autopilot:
            self._auto_dj_alone = False
            self._update_watch(t)

    def _heartbeat(self, t: float) -> None:
        self._liveness.heartbeat(t)
        if self._auto_dj_alone:
            self._auto_dj_alone = False
            self._update_watch(t)

    def _set_connected(
        self, t: float, port: WatchedPort, connected: bool, reason: str | None
    ) -> None:
        if connected:
            self._out += port.connect(t)
        else:
            port.disconnect(t, reason)
            self._pending.forget(port.name)
            if port.alert_s <= t:
                self._out.append(port.raise_alert())
        self._update_watch(t)
        ai_ports = self._ports_of(ControlRole.AI)
        if not ai_ports and (connected or self._rules.autopilot):
            # An autopilot has no port of its own: it lives in the software that reports it.
            ai_ports = [one for one in self._ports.values() if one.config.role is Role.TELEMETRY]
        if port in ai_ports and port.appeared:
            self._liveness.ports_gone(t, not any(one.connected for one in ai_ports))

    def _update_watch(self, t: float) -> None:
        self._find_next_port_alert()
        humans = self._ports_of(ControlRole.HUMAN)
        by_mixxx = self._judges_mixxx() and all(port.changes_until_s < inf for port in self._mixxx)
        by_ports = all(port.connected for port in humans) if humans else by_mixxx
        watched = by_ports or self._rules.settings.self_reported
        self._out += self._totals.set_watch(t, watched, by_ports, by_mixxx)
        self._changes_until_s = min((port.changes_until_s for port in self._mixxx), default=inf)

    def _judges_mixxx(self) -> bool:
        """Unless the config says, only if the AI's own commands can be seen."""
        chosen, ai_ports = self._rules.settings.watch_mixxx, self._ports_of(ControlRole.AI)
        seen = all(port.appeared for port in ai_ports) if ai_ports else self._auto_dj_alone
        return bool(self._mixxx) and (seen if chosen is None else chosen)

    def _miss_changes(self) -> None:
        port = min(self._mixxx, key=lambda port: port.changes_until_s)
        reported_s, port.changes_until_s = port.changes_until_s - REPORTS_LAPSE_S, inf
        self._update_watch(reported_s)

    def _update_watch_now(self) -> None:
        self._scheduler.enter(self._scheduler.present, self._update_watch, self._scheduler.present)

    def _timers(self) -> list[Timer]:
        return [
            (self._pending.due_s, self._pending.settle),
            (self._changes_until_s, self._miss_changes),
            (self._liveness.reports_lapse_s, self._liveness.reports_lapse),
            (self._liveness.lapse_s, self._liveness.lapse),
            (self._liveness.dead_air_s, self._liveness.dead_air),
            (self._rules.handback_s, self._rules.hand_back_idle),
            (self._rules.contest_report_s, self._rules.report_contest),
            (self._alert_s, self._raise_port_alert),
        ]

    def _raise_port_alert(self) -> None:
        self._out.append(min(self._ports.values(), key=lambda port: port.alert_s).raise_alert())
        self._find_next_port_alert()

    def _find_next_port_alert(self) -> None:
        """Kept, since the timers are read after every message."""
        self._alert_s = min((port.alert_s for port in self._ports.values()), default=inf)

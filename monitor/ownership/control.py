"""The engine's view of control: port messages and declarations in, ownership facts out."""

from collections.abc import Callable, Hashable
from dataclasses import dataclass
from math import inf

from monitor.model import midi
from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config, ControlRole, Role
from monitor.model.events import Autopilot, Heartbeat, Midi, Osc, Owner, OwnerDeclared, Port
from monitor.model.midi import Address
from monitor.model.ownership import ControlCarry, ControlMap, ControlState, Kind, Statements, Touch
from monitor.model.taps import Tap
from monitor.ownership.gestures import WAIT_S, Heard, Surface, Tracker
from monitor.ownership.liveness import Liveness
from monitor.ownership.ports import ControlPort, is_sound, match_port, read_control
from monitor.ownership.rules import OwnershipRules, Scheduler, Tally, Timer

# Remembers what the AI has just sent, to know it when it comes back on a human's port.

ECHO_S = 0.1
"""Room for a trip through the DJ software. No hand repeats a value this soon."""
CUE_S = 0.5
"""A motor has begun to turn this soon after play is pressed."""
GENERATION_S = 1.0
MAX_GENERATION = 20_000


class Echoes:
    """Two generations of messages: dropping the older one whole keeps memory flat at no cost."""

    def __init__(self) -> None:
        self._young: dict[Hashable, float] = {}
        self._old: dict[Hashable, float] = {}
        self._born = self._pressed_s = -inf

    def sent(self, t: float, message: Hashable, press: bool) -> None:
        if press:
            self._pressed_s = t
        if t - self._born > GENERATION_S or len(self._young) >= MAX_GENERATION:
            self._old, self._young, self._born = self._young, {}, t
        self._young[message] = t

    def explain(self, t: float, message: Hashable) -> bool:
        sent = self._young.get(message)
        return t - (self._old.get(message, -inf) if sent is None else sent) <= ECHO_S

    def cued(self, t: float) -> bool:
        """Whether the AI may just have started a deck, and with it a motorised platter."""
        return t - self._pressed_s <= CUE_S


# Turning that could be a hand's or a machine's. A hand soon stops, and a machine goes on.

NUDGE_S = 10.0
"""What may be a machine's doing was a hand's if it stops within this time."""


@dataclass(slots=True)
class Doubt:
    touch: Touch
    heard_s: float
    pause_s: float

    @property
    def due_s(self) -> float:
        return self.heard_s + self.pause_s


class Doubts:
    """At most one for each control, and none for longer than `NUDGE_S` and its pause."""

    def __init__(self, confirm: Callable[[Touch, float, Tracker], None]) -> None:
        self._confirm = confirm
        self._open: dict[Tracker, Doubt] = {}

    def hold(self, tracker: Tracker, touch: Touch, t: float, pause_s: float) -> None:
        """The touch will count once the control has been quiet for `pause_s`."""
        if t - touch.t <= NUDGE_S:
            self._open.setdefault(tracker, Doubt(touch, t, pause_s))

    def hear(self, tracker: Tracker, t: float) -> None:
        if doubt := self._open.get(tracker):
            doubt.heard_s = t
            if t - doubt.touch.t > NUDGE_S or tracker.is_pot:
                del self._open[tracker]

    def forget(self, port: str) -> None:
        """A port that goes away stops its machines too."""
        self._open = {key: doubt for key, doubt in self._open.items() if doubt.touch.port != port}

    @property
    def due_s(self) -> float:
        return min(doubt.due_s for doubt in self._open.values()) if self._open else inf

    def settle(self) -> None:
        tracker = min(self._open, key=lambda one: self._open[one].due_s)
        doubt = self._open.pop(tracker)
        self._confirm(doubt.touch, doubt.heard_s, tracker)


# The part as the engine sees it.

__all__ = ["Control", "ControlEvent", "match_port"]

PortEvent = Midi | Osc | Port
ControlEvent = OwnerDeclared | Autopilot | Heartbeat | PortEvent

MAX_PORT_NAMES = 256


class Control:
    def __init__(self, config: Config) -> None:
        self._config = config
        self._out: Statements = []
        self._ports = {port.port: ControlPort(port) for port in config.ports}
        self._named: dict[str, ControlPort | None] = {}
        self._tally = Tally()
        self._rules = OwnershipRules(config.ownership, self._tally, self._out)
        self._liveness = Liveness(self._rules, self._out)
        self._echoes = Echoes()
        self._doubts = Doubts(self._rules.gesture)
        self._timeline = Scheduler(self._timers, self._rules.reach)
        self._ai_seconds = 0.0
        self._alarm_s = inf
        self._unknown_port_events = 0

    @property
    def due(self) -> float:
        """`advance` decides nothing before this time."""
        return self._timeline.due

    def start(self) -> Statements:
        self._look(0.0)
        self._rules.open()
        return self._flush()

    def resume(self, carry: ControlCarry) -> Statements:
        """In place of `start`, for a run that follows on from another."""
        for name, port in self._ports.items():
            if name in carry.ports:
                self._out += port.resume(carry.ports[name])
        self._look(0.0)
        self._rules.resume(carry.ownership, ai_missing=bool(carry.liveness.losses))
        self._liveness.resume(carry.liveness)
        self._timeline.set_timer()
        return self._flush()

    def use_mapping(self, port: str, controls: ControlMap) -> None:
        if found := self._port(port):
            found.use(controls)
            if found.connected:  # a profile can make it a human's port
                self._look_again()

    def configure(self, config: Config) -> None:
        """Takes the new `[ownership]` settings. Facts that follow come with the next call."""
        self._rules.settings = config.ownership
        self._look_again()

    def apply(self, event: ControlEvent) -> Statements:
        t = max(event.t, 0.0)
        self._timeline.advance(t)
        if isinstance(event, PortEvent):
            self._from_port(t, event)
        elif isinstance(event, OwnerDeclared):
            self._timeline.enter(
                t, self._rules.declare, t, event.owner, event.planned, event.reason
            )
        elif isinstance(event, Autopilot):
            self._timeline.enter(t, self._rules.switch_autopilot, t, event.on)
        else:
            self._timeline.enter(t, self._liveness.heartbeat, t)
        return self._flush()

    def hear(self, alert: Alert) -> Statements:
        silence = alert.kind is AlertKind.SILENCE and alert.tap in (Tap.MASTER, None)
        if silence or alert.kind is AlertKind.AUDIO_LOST:
            self._timeline.enter(alert.t, self._liveness.hear, alert)
        return self._flush()

    def advance(self, t: float) -> Statements:
        self._timeline.advance(t)
        return self._flush()

    def finish(self, t: float) -> Statements:
        self._timeline.finish(t)
        self._rules.report_contest()
        return self._flush()

    def carry(self, t: float) -> ControlCarry:
        """Call it after `finish(t)`, which judges the messages that were still waiting."""
        return ControlCarry(
            ownership=self._rules.carry(t),
            liveness=self._liveness.carry(t),
            ports={name: port.carry(t) for name, port in self._ports.items()},
        )

    def snapshot(self, t: float) -> ControlState:
        span, tally = self._rules.span, self._tally
        ai_seconds = tally.ai_seconds(t)
        self._ai_seconds = max(self._ai_seconds, ai_seconds)
        countable = self._rules.settings.self_reported or self._speaking_for(ControlRole.HUMAN)
        return ControlState(
            owner=span.owner,
            cause=span.cause,
            since_s=span.t,
            takeovers=tally.takeovers if countable else None,
            handovers=tally.handovers,
            ai_seconds=self._ai_seconds,
            per_ai_minute=60 * tally.watched_takeovers / ai_seconds if ai_seconds else None,
            watched=tally.watch.watched,
            autopilot=self._rules.autopilot,
            ports={name: port.state() for name, port in self._ports.items()},
            malformed=sum(port.malformed for port in self._ports.values()),
            unknown_port_events=self._unknown_port_events,
            withdrawn=tally.withdrawn,
            hurried=self._timeline.hurried,
        )

    def _flush(self) -> Statements:
        statements = self._out.copy()
        self._out.clear()
        return statements

    def _port(self, name: str) -> ControlPort | None:
        if name not in self._named:
            if len(self._named) >= MAX_PORT_NAMES:
                self._named.clear()
            wiring = match_port(self._config, name)
            self._named[name] = self._ports[wiring.port] if wiring else None
        return self._named[name]

    def _speaking_for(self, role: ControlRole) -> list[ControlPort]:
        return [port for port in self._ports.values() if role in port.speaks_for]

    def _from_port(self, t: float, event: PortEvent) -> None:
        port = self._port(event.port)
        if port is None:
            self._unknown_port_events += 1
            return
        t = port.heard_s = max(t, port.heard_s)
        if isinstance(event, Port):
            if event.connected != port.speaking:
                port.speaking = event.connected
                port.forget_positions(t)
            self._timeline.enter(t, self._plug, t, port, event.connected, event.reason)
            return
        if not port.speaking:
            port.speaking = True
            self._timeline.enter(t, self._plug, t, port, True, None)
        port.messages += 1
        if isinstance(event, Midi):
            messages, sound = midi.decode(event.data)
            for message in messages:
                self._route(t, port, port.role_of(message[0]), message, message)
        elif sound := is_sound(event):
            role = port.role_of(event.address)
            self._route(t, port, role, (event.address, event.args), read_control(event))
        port.malformed += not sound

    def _route(
        self,
        t: float,
        port: ControlPort,
        role: ControlRole,
        message: Hashable,
        control: tuple[Address | str, int],
    ) -> None:
        if role is ControlRole.AI:
            self._echoes.sent(t, message, midi.is_press(*control))
            self._timeline.enter(t, self._rules.action, t)
        elif role is not ControlRole.HUMAN:
            return
        elif self._echoes.explain(t, message):
            port.surface.hear_echo(*control)
        elif heard := port.surface.hear(t, *control, self._echoes.cued(t)):
            self._timeline.defer(t, WAIT_S, self._judge, port.name, port.surface, heard, message)

    def _judge(self, port: str, surface: Surface, heard: Heard, message: Hashable) -> None:
        self._doubts.hear(heard.tracker, heard.t)
        # Two ports are read in turn, so an echo can be stamped before its original.
        if self._echoes.explain(heard.t, message):
            return
        if not (gesture := surface.judge(heard)):
            if heard.tracker.machine_s is not None:
                self._rules.withdraw(heard.tracker, heard.tracker.machine_s, heard.t + WAIT_S)
            return
        start, tracker = gesture
        spec = tracker.spec
        known = spec.name is not None
        touch = Touch(t=start, port=port, control=tracker.label, deck=spec.deck, known=known)
        self._rules.reach(heard.t + WAIT_S)
        if spec.kind is Kind.HANDBACK:
            self._rules.hand_back(touch)
        elif self._rules.owner is Owner.HUMAN:
            # A human who has the set gets the benefit of the doubt, or one spell could count twice.
            self._rules.gesture(touch, heard.t, heard.tracker)
        elif heard.tracker.pause_s:
            self._doubts.hold(heard.tracker, touch, heard.t, heard.tracker.pause_s)
        else:
            heard.tracker.take_over(start)
            self._rules.gesture(touch, heard.t, heard.tracker)

    def _plug(self, t: float, port: ControlPort, connected: bool, reason: str | None) -> None:
        if connected:
            self._out += port.connect(t)
        else:
            port.disconnect(t, reason)
            self._doubts.forget(port.name)
            if port.alarm_s <= t:
                self._out.append(port.raise_alarm())
        self._look(t)
        homes = self._speaking_for(ControlRole.AI)
        if not homes and (connected or self._rules.autopilot):
            # An autopilot has no port of its own: it lives in the software that reports it.
            homes = [home for home in self._ports.values() if home.wiring.role is Role.TELEMETRY]
        if port in homes and port.appeared:
            self._liveness.ports_gone(t, not any(home.connected for home in homes))

    def _look(self, t: float) -> None:
        self._set_alarm()
        humans = self._speaking_for(ControlRole.HUMAN)
        by_ports = bool(humans) and all(port.connected for port in humans)
        watched = by_ports or self._rules.settings.self_reported
        self._out += self._tally.set_watch(t, watched, by_ports)

    def _look_again(self) -> None:
        self._timeline.enter(self._timeline.present, self._look, self._timeline.present)

    def _timers(self) -> list[Timer]:
        return [
            (self._doubts.due_s, self._doubts.settle),
            (self._liveness.lapse_s, self._liveness.lapse),
            (self._liveness.dead_air_s, self._liveness.dead_air),
            (self._rules.handback_s, self._rules.hand_back_idle),
            (self._rules.contest_report_s, self._rules.report_contest),
            (self._alarm_s, self._miss_port),
        ]

    def _miss_port(self) -> None:
        self._out.append(min(self._ports.values(), key=lambda port: port.alarm_s).raise_alarm())
        self._set_alarm()

    def _set_alarm(self) -> None:
        """Kept, since the timers are read after every message."""
        self._alarm_s = min((port.alarm_s for port in self._ports.values()), default=inf)

"""A MIDI or OSC port: whether it is there, and whose each of its messages is."""

from fnmatch import fnmatchcase
from math import inf, isfinite

from monitor.model.alerts import Alert, AlertKind
from monitor.model.config import Config, ControlRole, MidiPort, OscPort, Role
from monitor.model.events import Osc
from monitor.model.midi import SYSEX, TOP, Address, describe, kind_of, parse_selector
from monitor.model.ownership import UNKNOWN, ControlMap, PortCarry, PortStatus
from monitor.ownership.gestures import ControlSurface
from monitor.ownership.liveness import REPORTS_LAPSE_S

KEEP_ALIVES = frozenset({"/ping", "/pong", "/heartbeat", "/keepalive"})
UNIT_RANGE = 2.0
"""Values up to this are taken to run from 0 to 1, with room for a gain or a rate above unity."""
MAX_LABEL = 128


def is_valid_osc(event: Osc) -> bool:
    finite = all(isfinite(arg) for arg in event.args if isinstance(arg, float))
    return finite and event.address.startswith("/")


def read_osc_control(event: Osc) -> tuple[str, int]:
    """The last argument is the value. Words and whole numbers before it choose the control, as in
    `/eq 2 "low" 0.4`. A message that ends in no number is a command, and so a press."""
    *choices, value = event.args or (None,)
    words = [
        arg if isinstance(arg, str) else str(int(arg))
        for arg in choices
        if isinstance(arg, str) or (arg is not None and arg == int(arg))
    ]
    label = " ".join([event.address, *words])[:MAX_LABEL]
    if value is None or isinstance(value, str):
        return label, TOP
    return label, round(max(-1e6, min(1e6, value * TOP if abs(value) <= UNIT_RANGE else value)))


AI_PORT_GRACE_S = 60.0
"""An AI often opens its virtual port well after it starts."""
TRANSPORT_COMMANDS = frozenset({0xF2, 0xF3, 0xFA, 0xFB, 0xFC})
"""Song position and select, start, continue and stop."""
MAX_CACHED_ROLES = 16_384

_CONTROL_ROLES = {
    Role.HUMAN: ControlRole.HUMAN,
    Role.AI: ControlRole.AI,
    Role.TELEMETRY: ControlRole.IGNORE,
}


def match_port(config: Config, name: str) -> MidiPort | OscPort | None:
    """The port of that name, or else the MIDI port whose name is the longest part of it."""
    folded = name.casefold()
    parts: list[MidiPort | OscPort] = [p for p in config.osc if p.port.casefold() == folded]
    parts += [port for port in config.midi if port.port.casefold() in folded]
    return max(parts, key=lambda port: len(port.port), default=None)


class WatchedPort:
    def __init__(self, config: MidiPort | OscPort) -> None:
        self.name = config.port
        self.config = config
        self.messages = self.malformed = 0
        self.received_s = -inf
        self.present = False
        """Like `connected`, but as of the last event to arrive, judged yet or not."""
        self.connected = self.appeared = False
        self.changes_until_s = inf
        """Unless it is infinite, Mixxx reports its controls here, and must say so again by then."""
        self._missing_s: float | None = None
        self._reason: str | None = None
        self._alert: Alert | None = None
        self.surface = ControlSurface(ControlMap(), opened_s=0.0)
        self.use(ControlMap())

    def use(self, controls: ControlMap) -> None:
        self._controls = controls
        self._role_cache: dict[Address | str, ControlRole] = {}
        self.surface = ControlSurface(controls, self.surface.remember(), self.surface.opened_s)
        self.roles = {
            _CONTROL_ROLES[self.config.role],
            *self.config.exceptions.roles.values(),
            *(spec.role for spec in controls.controls.values()),
        }

    def forget_positions(self, t: float) -> None:
        """Controls may be moved while the port is away, and that is no gesture."""
        self.surface = ControlSurface(self._controls, opened_s=t)

    def role_of(self, address: Address | str) -> ControlRole:
        role = self._role_cache.get(address)
        if role is None:
            if len(self._role_cache) >= MAX_CACHED_ROLES:
                self._role_cache.clear()
            role = self._role_cache[address] = (
                self._osc_role(address) if isinstance(address, str) else self._midi_role(address)
            )
        return role

    def _midi_role(self, address: Address) -> ControlRole:
        roles = self.config.exceptions.roles if isinstance(self.config, MidiPort) else {}
        selectors = [(parse_selector(text), role) for text, role in roles.items()]
        matches = [
            (selector.size, role) for selector, role in selectors if selector.matches(address)
        ]
        stated = self._controls.controls.get(describe(address), UNKNOWN).role
        stated = min(matches)[1] if matches else stated
        role = stated or _CONTROL_ROLES[self.config.role]
        if kind_of(address) != SYSEX:
            return role
        acts = role is ControlRole.AI and (stated or address >> 8 in TRANSPORT_COMMANDS)
        return role if acts else ControlRole.IGNORE

    def _osc_role(self, address: str) -> ControlRole:
        roles = self.config.exceptions.roles
        matches = [pattern for pattern in roles if fnmatchcase(address, pattern)]
        if matches:
            return roles[max(matches, key=lambda pattern: len(pattern.replace("*", "")))]
        return ControlRole.IGNORE if address in KEEP_ALIVES else _CONTROL_ROLES[self.config.role]

    def connect(self, t: float) -> list[Alert]:
        self.connected = self.appeared = True
        alert, self._alert, self._missing_s = self._alert, None, None
        return [alert.recovered(t)] if alert else []

    def disconnect(self, t: float, reason: str | None) -> None:
        self.connected, self.changes_until_s = False, inf
        if self._missing_s is None:
            self._missing_s, self._reason = t, reason

    @property
    def alert_s(self) -> float:
        """When `midi_lost` is to be raised."""
        if self._missing_s is None or self._alert:
            return inf
        patient = self.config.role is Role.AI and not self.appeared
        return self._missing_s + (AI_PORT_GRACE_S if patient else 0.0)

    def raise_alert(self) -> Alert:
        self._alert = Alert(
            kind=AlertKind.MIDI_LOST,
            port=self.name,
            start_s=self._missing_s or 0.0,
            raised_s=self.alert_s,
            detail=self._reason,
        )
        return self._alert

    def state(self) -> PortStatus:
        return PortStatus(
            role=self.config.role,
            connected=self.connected,
            messages=self.messages,
            malformed=self.malformed,
        )

    def carry(self, t: float) -> PortCarry:
        return PortCarry(
            connected=self.connected,
            appeared=self.appeared,
            missing_s=None if self._missing_s is None else self._missing_s - t,
            reason=self._reason,
            alert=self._alert and self._alert.carried(t),
            controls=self.surface.remember(),
            reports_changes=self.changes_until_s < inf,
        )

    def resume(self, carry: PortCarry) -> list[Alert]:
        self.connected = self.present = carry.connected
        self.appeared, self._missing_s, self._reason = carry.appeared, carry.missing_s, carry.reason
        self.surface = ControlSurface(self._controls, carry.controls, opened_s=0.0)
        self._alert = carry.alert
        self.changes_until_s = REPORTS_LAPSE_S if carry.reports_changes else inf
        return [self._alert] if self._alert else []

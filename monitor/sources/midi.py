"""Live MIDI: the ports' messages and states, as events on the frame clock."""

from drivers.midi import MidiInputs, MidiMessage, PortState
from monitor.model.config import Config, Role
from monitor.model.events import Midi, Port
from monitor.model.schema import MAX_TEXT
from monitor.sources.audio import NO_ANSWER
from monitor.sources.clock import FrameClock

MidiReport = MidiMessage | PortState


class MidiSource:
    def __init__(self, config: Config) -> None:
        self._ports = [port.port for port in config.midi]
        human = [port.port for port in config.midi if port.role is Role.HUMAN]
        # A mapping or an exception can give a control on the AI's port to a human.
        only_ai = [
            port.port
            for port in config.midi
            if port.role is Role.AI and not (port.mapping or port.exceptions.human)
        ]
        self.driver = MidiInputs(self._ports, urgent=human, routine=only_ai)
        self.waiting: list[MidiReport] = []
        """Read from the driver, and not yet delivered."""
        self._latest_s = 0.0

    def has_answered(self) -> bool:
        """At start-up: whether the driver has told of every port."""
        self.waiting += self.driver.read()
        return len(self.driver.states) == len(self._ports)

    def stop_waiting(self, now: float) -> None:
        """The ports that the driver has not told of count as missing."""
        silent = [port for port in self._ports if port not in self.driver.states]
        self.waiting += [PortState(now, port, False, NO_ANSWER) for port in silent]

    def read(self) -> list[MidiReport]:
        reports, self.waiting = [*self.waiting, *self.driver.read()], []
        return reports

    def deliver(self, report: MidiReport, clock: FrameClock) -> Midi | Port:
        t = self._latest_s = max(self._latest_s, clock.time_at(report.stamp))
        if isinstance(report, MidiMessage):
            return Midi(t=t, on_arrival=True, port=report.port, data=tuple(report.data))
        reason = report.reason and report.reason[:MAX_TEXT]
        return Port(t=t, port=report.port, connected=report.connected, reason=reason)

    def restate(self, clock: FrameClock) -> list[Midi | Port]:
        """Each port's state, for a new run whose clock starts again."""
        self._latest_s = 0.0
        return [self.deliver(state, clock) for state in self.driver.states.values()]

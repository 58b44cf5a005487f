"""MIDI input, from ports that are found by name. RtMidi itself runs in `drivers.midi_reader`."""

from collections.abc import Sequence

import msgspec

from drivers.child import Child, Ended, Message, ask

READER = "drivers.midi_reader"


class MidiPortInfo(msgspec.Struct, frozen=True):
    name: str
    api: str


class Ports(Message, frozen=True):
    ports: list[MidiPortInfo]
    notes: list[str]
    """Why some ports cannot be seen."""


class MidiMessage(msgspec.Struct, frozen=True, array_like=True):
    stamp: float
    """When it arrived, as a reading of `time.monotonic()`."""
    port: str
    """The name that was asked for, here and in PortState."""
    data: bytes


class PortState(Message, frozen=True):
    stamp: float
    port: str
    connected: bool
    reason: str | None = None


class MidiBatch(Message, frozen=True):
    messages: list[MidiMessage]
    dropped: int
    more: bool
    """Another report follows within one short tick, even if it is empty."""


class MidiRequest(msgspec.Struct, frozen=True):
    ports: Sequence[str]
    urgent: Sequence[str]
    routine: Sequence[str]


def list_ports() -> Ports:
    """The ports that can be listened to, on every API. Raises DriverError if the search hangs."""
    return ask(READER, Ports, "MIDI ports")


class MidiInputs:
    """Listens to the port whose name holds each of `ports`, whenever it is there.

    For a moment after a message on an `urgent` port, all the ports are read more often. A few
    messages on `routine` ports do not wake a parent that lets them wait.
    Call `read` after each `wait_for([inputs.child], seconds)`.
    """

    def __init__(
        self, ports: Sequence[str], urgent: Sequence[str] = (), routine: Sequence[str] = ()
    ) -> None:
        self.dropped = 0
        self.expecting = False
        """The child is about to report, so a wait for it alone will be short."""
        self.states: dict[str, PortState] = {}
        """Each port's latest state, once it has been looked for."""
        self.child = Child[PortState | MidiBatch](
            READER, MidiRequest(ports, urgent, routine), PortState | MidiBatch
        )
        self._ports = ports

    def read(self) -> list[MidiMessage | PortState]:
        """Messages, and each port's first state and its changes, in order. Never waits."""
        news: list[MidiMessage | PortState] = []
        for report in self.child.receive():
            if isinstance(report, MidiBatch):
                self.dropped += report.dropped
                self.expecting = report.more
                news += report.messages
            elif isinstance(report, PortState):
                self.child.trust()
                news += self._changes([report])
            # A first child can hang while it joins JACK. Its successor answers for it, once.
            elif self.states or self.child.restarts:
                self.expecting = False
                news += self._changes(self._all_lost(report))
        return news

    def close(self) -> None:
        self.child.close()

    def _all_lost(self, ended: Ended) -> list[PortState]:
        reason = f"the MIDI process {ended.reason}; starting it again"
        return [PortState(self.child.heard_at, port, False, reason) for port in self._ports]

    def _changes(self, states: list[PortState]) -> list[PortState]:
        changes = [
            state
            for state in states
            if state.port not in self.states or self.states[state.port].connected != state.connected
        ]
        self.states |= {state.port: state for state in states}
        return changes

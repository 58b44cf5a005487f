"""The MIDI child: keeps each wanted port open, and empties RtMidi's queues into the pipe."""

import itertools
import os
import re
import shlex
import sys
import time
from collections.abc import Sequence
from operator import attrgetter
from pathlib import Path
from typing import Any

from drivers.child import IDLE_TICK_S, START_S, TICK_S, Parent, leave, serve
from drivers.jackgraph import (
    JackGraph,
    abandoned,
    await_shown,
    client_name,
    library_outdated,
    load_jack,
)
from drivers.midi import MidiBatch, MidiMessage, MidiPortInfo, MidiRequest, Ports, PortState
from drivers.names import ALSA_ADDRESS, best_matches, listed

QUEUE_MESSAGES = 8192
OPEN_S = 1.5
SEQUENCER = Path("/dev/snd/seq")
ALSA_CLIENTS = Path("/proc/asound/seq/clients")
FAST_TICK_S = TICK_S / 5
FAST_FOR_S = 0.03
RETRY_REFUSED_S = 1.0
MAX_MESSAGE_BYTES = 65_536
MAX_ROUTINE_BYTES = 200  # so few that the parent's work on them keeps no alert waiting
# PipeWire's copies of the sequencer's ports.
BRIDGE = "Midi-Bridge:"
BUILD_PACKAGES = "g++ pkgconf python3-dev libasound2-dev libjack-jackd2-dev"

_serials = itertools.count(1)


class PortRefused(Exception):
    """The port is there, but would not open."""


class Connection:
    def __init__(self, api: "Api", source: str) -> None:
        self.api, self.source = api, source
        self.client = client_name(f"midi{next(_serials)}")
        self.midi: Any = None
        self.inputs: list[str] = []
        """Our own ports, on JACK."""


class Api:
    """The system's own MIDI: the ALSA sequencer, or CoreMIDI."""

    def __init__(self, parent: Parent, rtmidi: Any, code: int) -> None:
        self.name: str = rtmidi.get_api_display_name(code)
        self._parent, self._rtmidi, self._code = parent, rtmidi, code
        self._lister: Any = None

    def sources(self) -> list[str]:
        try:
            self._lister = self._lister or self._rtmidi.MidiIn(self._code, client_name("midi"))
            return list(self._lister.get_ports("utf-8"))  # On macOS it would assume MacRoman.
        except self._rtmidi.RtMidiError:  # No sequencer, or a port went while it was being listed.
            return []

    def open(self, source: str) -> Connection:
        connection = Connection(self, source)
        with self._parent.allow(OPEN_S):
            try:
                midi = connection.midi = self._rtmidi.MidiIn(
                    self._code, connection.client, QUEUE_MESSAGES
                )
                midi.ignore_types(sysex=False, timing=True, active_sense=True)
                midi.open_port(midi.get_ports("utf-8").index(source), "in")
                self._settle(connection)
                if not self.holds(connection):
                    raise ValueError("no connection was made")
            except (self._rtmidi.RtMidiError, ValueError) as error:
                self.close(connection)
                raise PortRefused(
                    f'"{source}" would not open ({error}); {self._advice()}'
                ) from error
        return connection

    def holds(self, connection: Connection) -> bool:
        """Whether it is still connected. RtMidi would always say yes."""
        # Twice, because a listing can skip a port when another one goes.
        if not any(connection.source in self.sources() for _ in range(2)):
            return False
        address = ALSA_ADDRESS.search(connection.source)
        try:
            clients = ALSA_CLIENTS.read_text(errors="replace")
        except OSError:
            return True
        return not address or not alsa_dropped(clients, connection.client, address[1])

    def trouble(self) -> str | None:
        """Why open ports cannot be heard just now."""
        return None

    def close(self, connection: Connection) -> None:
        if connection.midi is not None:
            with self._parent.allow(OPEN_S):
                connection.midi.delete()

    def leave(self) -> None:
        """The child is about to exit."""

    def _settle(self, connection: Connection) -> None:
        """Wait until a new connection shows."""

    def _advice(self) -> str:
        return (
            "another program probably holds it for itself: "
            "have that program use the shared sequencer port, or listen to a copy"
        )


class JackApi(Api):
    def __init__(self, parent: Parent, rtmidi: Any) -> None:
        super().__init__(parent, rtmidi, rtmidi.API_UNIX_JACK)
        self._graph: JackGraph | None = None

    @property
    def server_died(self) -> bool:
        return self._graph is not None and self._graph.gone

    def sources(self) -> list[str]:
        if self.server_died:
            self.leave()
        self._graph = self._graph or JackGraph.connect(self._parent)
        return self._graph.midi_sources() if self._graph else []

    def holds(self, connection: Connection) -> bool:
        if (graph := self._graph) is None or graph.gone:
            return False
        connection.inputs = connection.inputs or graph.inputs_of(connection.client)
        return any(map(graph.feeds, connection.inputs))

    def trouble(self) -> str | None:
        return "the JACK server is stuck" if self._graph and self._graph.stuck() else None

    def close(self, connection: Connection) -> None:
        if self._graph is None or self._graph.gone:
            abandoned.append(connection)
        else:
            super().close(connection)

    def leave(self) -> None:
        if self._graph:
            self._graph.close()
        self._graph = None

    def _settle(self, connection: Connection) -> None:
        # jackd's refusal is final, and the other ports are not read meanwhile.
        if self._graph and self._graph.is_pipewire:
            await_shown(lambda: self.holds(connection))

    def _advice(self) -> str:
        return "the JACK server refused the connection"


def available_apis(parent: Parent) -> list[Api]:
    """The system's own comes first: JACK often shows bridged copies of its ports."""
    load_jack()
    try:
        import rtmidi
    except ImportError:
        return []
    codes = [code for code in rtmidi.get_compiled_api() if code != rtmidi.API_RTMIDI_DUMMY]
    native = [Api(parent, rtmidi, code) for code in codes if code != rtmidi.API_UNIX_JACK]
    return [*native, JackApi(parent, rtmidi)] if rtmidi.API_UNIX_JACK in codes else native


def system_advice(apis: list[Api]) -> list[str]:
    """Why the system's own MIDI ports cannot be seen, if they cannot."""
    if all(isinstance(api, JackApi) for api in apis):
        state = "was built without ALSA" if "rtmidi" in sys.modules else "is not installed"
        line = f"{shlex.quote(sys.executable)} -m pip install --force-reinstall --no-cache-dir"
        packages = f"sudo apt install {BUILD_PACKAGES} && " if sys.platform == "linux" else ""
        return [f"MIDI needs python-rtmidi, which {state}; run `{packages}{line} python-rtmidi`"]
    if sys.platform != "linux":
        return []
    if not SEQUENCER.exists():
        return [f"the ALSA sequencer ({SEQUENCER}) is missing; run `sudo modprobe snd-seq`"]
    try:
        os.close(os.open(SEQUENCER, os.O_RDWR))
    except PermissionError:
        return [
            f"this user may not open the ALSA sequencer ({SEQUENCER}); "
            "add it to the group `audio`, and log in again"
        ]
    except OSError as error:
        return [
            f"the ALSA sequencer would not open ({error.strerror}); run `sudo modprobe snd-seq`"
        ]
    return []


def alsa_dropped(clients: str, client: str, address: str) -> bool:
    """Whether the kernel's table shows a client of ours that nothing at `address` feeds.

    A port that closes and reopens between two looks keeps its name, but not its listeners.
    """
    ours = [entry for entry in re.split(r"(?m)^Client ", clients) if f'"{client}"' in entry]
    return bool(ours) and not re.search(rf"Connected From:.*\b{address}\b", ours[0])


class WantedPort:
    """One wanted port, connected or not."""

    def __init__(self, parent: Parent, wanted: str, rivals: Sequence[str]) -> None:
        self.connection: Connection | None = None
        self._parent, self._wanted, self._rivals = parent, wanted, rivals
        self._reported: tuple[bool, str | None] | None = None
        self._retry_at = 0.0
        self._opened_at = self._stamp = 0.0

    def stamp(self, queued: list[tuple[list[int], float]], since: float) -> list[MidiMessage]:
        """RtMidi's messages, whose queue was empty at the time `since`."""
        earliest, latest = max(since, self._opened_at), time.monotonic()
        if not self._stamp:
            self._stamp = (earliest + latest) / 2
        messages = []
        for data, delta in queued:
            # RtMidi times only the intervals. They place a message between this look and the last.
            self._stamp = min(max(self._stamp + delta, earliest), latest)
            messages.append(MidiMessage(self._stamp, self._wanted, bytes(data)))
        return messages

    def connect(self, sources: dict[Api, list[str]]) -> None:
        if time.monotonic() < self._retry_at:
            return
        for api, names in sources.items():
            if matches := best_matches(self._wanted, names, self._rivals):
                self._open(api, matches)
                return
        seen = listed([name for names in sources.values() for name in names])
        reason = f'no MIDI port has "{self._wanted}" in its name'
        self._report(False, "; ".join([reason, *system_advice([*sources]), f"ports seen: {seen}"]))

    def report_trouble(self, trouble: str | None) -> None:
        self._report(trouble is None, trouble)

    def disconnect(self) -> None:
        if connection := self.connection:
            self.connection = None
            self._report(False, f'"{connection.source}" has gone from {connection.api.name}')
            connection.api.close(connection)

    def _open(self, api: Api, matches: list[str]) -> None:
        if len(matches) > 1:
            several = f'"{self._wanted}" fits several MIDI ports: {listed(matches)}'
            self._report(False, f"{several}; give more of the name")
            return
        try:
            self.connection = api.open(matches[0])
        except PortRefused as refusal:
            self._retry_at = time.monotonic() + RETRY_REFUSED_S
            self._report(False, str(refusal))
        else:
            self._opened_at, self._stamp = time.monotonic(), 0.0
            self._report(True, None)

    def _report(self, connected: bool, reason: str | None) -> None:
        if self._reported != (connected, reason):
            self._reported = connected, reason
            self._parent.send(PortState(time.monotonic(), self._wanted, connected, reason))
            self._parent.wake()


class MidiReader:
    def __init__(self, parent: Parent, apis: list[Api], request: MidiRequest) -> None:
        self._parent, self._apis = parent, apis
        self._ports = [WantedPort(parent, name, request.ports) for name in request.ports]
        self._urgent, self._routine = request.urgent, request.routine
        self._routine_bytes = 0
        self._fast, self._fast_until = False, 0.0
        self._dropped = 0
        self._read_at = 0.0

    def run(self) -> None:
        check_at, period_s = 0.0, TICK_S
        try:
            while True:
                self._forward()
                if self._read_at >= check_at:
                    self._check_ports()
                    check_at = time.monotonic() + IDLE_TICK_S
                    period_s = TICK_S if self._connections() else IDLE_TICK_S
                self._parent.tick(FAST_TICK_S if self._fast else period_s)
        finally:
            for connection in self._connections():
                connection.api.close(connection)

    def _connections(self) -> list[Connection]:
        return [port.connection for port in self._ports if port.connection]

    def _forward(self) -> None:
        since, self._read_at = self._read_at, time.monotonic()
        messages: list[MidiMessage] = []
        for port in self._ports:
            if (connection := port.connection) and (first := connection.midi.get_message()):
                queued = [first, *iter(connection.midi.get_message, None)]
                # RtMidi does not count what its full queue refuses, so this is the least it can be.
                self._dropped += len(queued) >= QUEUE_MESSAGES - 1
                messages += port.stamp(queued, since)
        if not messages and not self._fast:
            return
        if self._parent.congested:
            self._dropped += len(messages)
            return
        kept = [message for message in messages if len(message.data) <= MAX_MESSAGE_BYTES]
        kept.sort(key=attrgetter("stamp"))
        routine = not self._fast
        for message in kept:
            routine &= message.port in self._routine
            self._routine_bytes += len(message.data)
            if message.port in self._urgent:
                self._fast_until = message.stamp + FAST_FOR_S
        self._fast = time.monotonic() < self._fast_until
        self._parent.send(MidiBatch(kept, self._dropped + len(messages) - len(kept), self._fast))
        self._dropped = 0
        if not routine or self._routine_bytes > MAX_ROUTINE_BYTES:
            self._routine_bytes = 0
            self._parent.wake()

    def _check_ports(self) -> None:
        for port in self._ports:
            if (connection := port.connection) is None:
                continue
            if connection.api.holds(connection):
                port.report_trouble(connection.api.trouble())
            else:
                self._forward()
                port.disconnect()
        server_died = any(isinstance(api, JackApi) and api.server_died for api in self._apis)
        if not self._connections() and (server_died or library_outdated()):
            leave()  # A fresh process is the cleanest way back, when it interrupts no other port.
        if waiting := [port for port in self._ports if not port.connection]:
            sources = {api: api.sources() for api in self._apis}
            for port in waiting:
                port.connect(sources)


def _list_ports(apis: list[Api]) -> Ports:
    ports = [MidiPortInfo(name, api.name) for api in apis for name in api.sources()]
    notes = system_advice(apis)
    return Ports([port for port in ports if notes or not port.name.startswith(BRIDGE)], notes)


def _work(parent: Parent, request: MidiRequest | None) -> None:
    with parent.allow(START_S):
        apis = available_apis(parent)
    try:
        if request is None:
            parent.send(_list_ports(apis))
        else:
            MidiReader(parent, apis, request).run()
    finally:
        for api in apis:
            api.leave()


if __name__ == "__main__":
    serve(_work, MidiRequest | None)

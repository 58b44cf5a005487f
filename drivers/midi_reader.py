"""The MIDI child: keeps each wanted port open, and empties RtMidi's queues into the pipe."""

import time
from operator import attrgetter

from drivers.link import HEARTBEAT_S, Link, leave, serve
from drivers.midi import MidiMessage, MidiPortInfo, Ports, PortState, Received
from drivers.midi_apis import QUEUE_MESSAGES, Api, Connection, JackApi, Refused, available_apis
from drivers.names import best_matches, listed

TICK_S = 0.01
LOOK_S = 0.25
RETRY_REFUSED_S = 1.0
MAX_MESSAGE_BYTES = 65_536


class Listener:
    """One wanted port, connected or not."""

    def __init__(self, link: Link, wanted: str, rivals: list[str]) -> None:
        self.connection: Connection | None = None
        self._link, self._wanted, self._rivals = link, wanted, rivals
        self._reported: tuple[bool, str | None] | None = None
        self._retry_at = 0.0
        self._drained_at = 0.0
        self._stamp = 0.0

    def drain(self) -> list[MidiMessage]:
        if self.connection is None:
            return []
        earliest, self._drained_at = self._drained_at, time.monotonic()
        queued = list(iter(self.connection.midi.get_message, None))
        latest = time.monotonic()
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
        self._report(False, f'no MIDI port has "{self._wanted}" in its name; ports seen: {seen}')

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
        except Refused as refusal:
            self._retry_at = time.monotonic() + RETRY_REFUSED_S
            self._report(False, str(refusal))
        else:
            self._drained_at = time.monotonic()
            self._report(True, None)

    def _report(self, connected: bool, reason: str | None) -> None:
        if self._reported != (connected, reason):
            self._reported = connected, reason
            self._link.send(PortState(time.monotonic(), self._wanted, connected, reason))


class Reader:
    def __init__(self, link: Link, apis: list[Api], wanted: list[str]) -> None:
        self._link, self._apis = link, apis
        self._listeners = [Listener(link, name, wanted) for name in wanted]
        self._dropped = 0

    def run(self) -> None:
        look_at = 0.0
        try:
            while True:
                self._forward()
                if time.monotonic() >= look_at:
                    self._look()
                    look_at = time.monotonic() + LOOK_S
                self._link.sleep(TICK_S if self._connections() else HEARTBEAT_S)
        finally:
            for connection in self._connections():
                connection.api.close(connection)

    def _connections(self) -> list[Connection]:
        return [listener.connection for listener in self._listeners if listener.connection]

    def _forward(self) -> None:
        messages: list[MidiMessage] = []
        for listener in self._listeners:
            queued = listener.drain()
            # RtMidi does not count what its full queue refuses, so this is the least it can be.
            self._dropped += len(queued) >= QUEUE_MESSAGES - 1
            messages += queued
        if not messages:
            return
        kept = [message for message in messages if len(message.data) <= MAX_MESSAGE_BYTES]
        if self._link.congested:
            self._dropped += len(messages)
            return
        kept.sort(key=attrgetter("stamp"))
        self._link.send(Received(kept, self._dropped + len(messages) - len(kept)))
        self._dropped = 0

    def _look(self) -> None:
        for listener in self._listeners:
            if listener.connection and not listener.connection.api.holds(listener.connection):
                self._forward()
                listener.disconnect()
        server_died = any(isinstance(api, JackApi) and api.server_died for api in self._apis)
        if server_died and not self._connections():
            leave()  # A fresh process is the cleanest way back, when it interrupts no other port.
        if waiting := [listener for listener in self._listeners if not listener.connection]:
            sources = {api: api.sources() for api in self._apis}
            for listener in waiting:
                listener.connect(sources)


def _work(link: Link, wanted: list[str] | None) -> None:
    apis = available_apis(link)
    try:
        if wanted is None:
            link.send(Ports([MidiPortInfo(n, api.name) for api in apis for n in api.sources()]))
        else:
            Reader(link, apis, wanted).run()
    finally:
        for api in apis:
            api.leave()


if __name__ == "__main__":
    serve(_work, list[str] | None)

"""The capture child: waits for the device, then copies its audio into the shared ring."""

import time
from contextlib import suppress
from pathlib import Path
from typing import Any

from drivers.jackgraph import JackGraph, client_name
from drivers.link import CLOSE_S, HEARTBEAT_S, Link, leave, serve
from drivers.portaudio import JACK, Absent, Misconfigured, PortAudio, Unavailable
from drivers.ring import Ring
from drivers.soundcard import SAMPLE_BYTES, Device, Devices, Missing, Opened, Request, Written

TICK_S = 0.01
WIRING_CHECK_S = 0.2
STALL_S = 1.0
SLOW_CALL_S = 10.0
JACK_START_S = 1.2
RING_S = 8
MAX_RING_BYTES = 32 << 20
CALLBACK_RING_S = 1.25
RETRY_S = 0.5
RESCAN_S = 2.0
WATCHED_RESCAN_S = 30.0
# A fresh process now and then, in case a host API leaks a little at each scan.
MAX_SCANS = 500


class Skips:
    """Counts the frames of JACK cycles that ran without us, from the server's own frame count."""

    def __init__(self, graph: JackGraph) -> None:
        self._graph = graph
        self._frame: int | None = None
        self._behind = 0

    def count(self, frame: int, received: int) -> int:
        """`frame` was read just before the `received` frames were counted."""
        if self._frame is None:
            # The count is a starting point only if no cycle began since it was read.
            self._frame = frame if frame == self._graph.frame else None
            return 0
        self._behind += _signed_32(frame - self._frame) - received
        self._frame = frame
        # The latest cycle may not have reached us yet.
        skipped = max(0, self._behind - self._graph.period)
        self._behind -= skipped
        return skipped


class Pump:
    """Moves one stream's audio from its callback's ring to the parent's."""

    def __init__(
        self, link: Link, request: Request, device: Device, stream: Any, graph: JackGraph | None
    ) -> None:
        import rtmixer

        self._link, self._request, self._device, self._graph = link, request, device, graph
        self._rate = round(stream.samplerate)
        self._frame_bytes = SAMPLE_BYTES * len(request.channels)
        frames = 1 << int(CALLBACK_RING_S * self._rate).bit_length()
        self._incoming = rtmixer.RingBuffer(self._frame_bytes, frames)
        self._recording = stream.record_ringbuffer(self._incoming, request.channels)
        size = min(RING_S * self._rate * self._frame_bytes, MAX_RING_BYTES)
        self._ring = Ring(request.memory, size)
        self._skips = Skips(graph) if graph else None
        self._lost = 0
        self._overflows = 0

    def run(self) -> str:
        """Returns why the stream is of no more use."""
        name, graph = self._device.name, self._graph
        self._link.send(Opened(self._device, self._rate, self._ring.size, graph is not None))
        heard_at = checked_at = time.monotonic()
        while True:
            self._link.sleep(TICK_S)
            now = time.monotonic()
            if graph and graph.gone:
                return "the JACK server has stopped"
            if self._copy():
                heard_at = now
            elif now - heard_at > STALL_S:
                return f'"{name}" stopped delivering audio'
            if graph and now - checked_at > WIRING_CHECK_S:
                checked_at = now
                if not self._wired(graph):
                    return f'"{name}" has quit, or was disconnected'

    def _wired(self, graph: JackGraph) -> bool:
        """JACK feeds zeros to a port with no source. This tells them from a real silence."""
        fed = graph.fed_inputs(client_name("audio"))
        return all(fed[channel - 1] for channel in self._request.channels if channel <= len(fed))

    def _copy(self) -> bool:
        server_frame = self._graph.frame if self._graph else 0
        frames = self._incoming.read_available
        stamp = time.monotonic()
        if not frames:
            return False
        if self._skips:
            self._lost += self._skips.count(server_frame, frames)
        samples = memoryview(self._incoming.read(frames))
        position = self._ring.write(samples)
        if position is None:
            self._lost += frames
            return True
        stats = self._recording.stats
        overflows = stats.input_overflows + stats.input_underflows
        flagged, self._overflows = overflows - self._overflows, overflows
        self._link.send(Written(stamp, position, len(samples), self._lost, flagged))
        self._lost = 0
        return True


class Capture:
    def __init__(self, link: Link, request: Request) -> None:
        self._link, self._request = link, request
        self._graph: JackGraph | None = None

    def run(self) -> None:
        try:
            for _ in range(MAX_SCANS):
                before = self._surroundings()
                try:
                    self._record()
                except Unavailable as problem:
                    self._link.send(Missing(str(problem), isinstance(problem, Misconfigured)))
                    self._wait(before, self._rescan_s(problem))
        finally:
            if self._graph:
                self._graph.close()

    def _record(self) -> None:
        with self._link.allow(SLOW_CALL_S):
            portaudio = PortAudio()
        try:
            index = portaudio.find(self._request.device)
            device = portaudio.devices[index]
            on_jack = device.host_api == JACK
            if on_jack and not self._graph:
                self._graph = JackGraph.connect(self._link)
            with self._link.allow(JACK_START_S if on_jack else SLOW_CALL_S):
                stream = portaudio.open(index, self._request)
                graph = self._graph if on_jack else None
                pump = Pump(self._link, self._request, device, stream, graph)
                portaudio.start(stream)
            self._link.send(Missing(pump.run()))
        finally:
            self._leave_if_server_died()
            with self._link.allow(CLOSE_S):
                portaudio.close()

    def _rescan_s(self, problem: Unavailable) -> float:
        """A scan opens every card and joins the JACK graph, so it is rare where changes show."""
        if not isinstance(problem, Absent | Misconfigured):
            return RETRY_S
        return WATCHED_RESCAN_S if self._graph else RESCAN_S

    def _wait(self, before: list[str], seconds: float) -> None:
        until = time.monotonic() + seconds
        while time.monotonic() < until:
            self._link.sleep(HEARTBEAT_S)
            if self._surroundings() != before:
                return

    def _surroundings(self) -> list[str]:
        """Cheap to read, and changes when a card or a JACK source comes or goes."""
        self._leave_if_server_died()
        self._graph = self._graph or JackGraph.connect(self._link)
        names = self._graph.audio_sources() if self._graph else []
        with suppress(OSError):
            names += [node.name for node in Path("/dev/snd").iterdir()]
        return names

    def _leave_if_server_died(self) -> None:
        if self._graph and self._graph.gone:
            leave()


def _signed_32(difference: int) -> int:
    return (difference + 2**31) % 2**32 - 2**31


def _list_devices(link: Link) -> None:
    with link.allow(SLOW_CALL_S):
        try:
            portaudio = PortAudio()
        except Misconfigured as problem:
            link.send(Devices([], str(problem)))
        else:
            link.send(Devices(list(portaudio.devices.values())))
            portaudio.close()


def _work(link: Link, request: Request | None) -> None:
    if request is None:
        _list_devices(link)
    else:
        Capture(link, request).run()


if __name__ == "__main__":
    serve(_work, Request | None)

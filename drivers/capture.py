"""The capture child: waits for the device, then copies its audio into the shared ring."""

import time
from array import array
from contextlib import suppress
from pathlib import Path
from typing import Any

from drivers.child import CLOSE_S, HEARTBEAT_S, Ended, Parent, leave, serve
from drivers.jackgraph import JackGraph, client_name
from drivers.portaudio import JACK, Absent, Misconfigured, PortAudio, Refused, Unavailable
from drivers.ring import Ring, copy_around
from drivers.soundcard import SAMPLE_BYTES, Device, Devices, Missing, Opened, Request, Written

SLOW_CALL_S = 10.0
JACK_START_S = 1.2
FIRST_RESCAN_S = 0.5
RESCAN_S = 2.0
WATCHED_RESCAN_S = 30.0
# A fresh process now and then, in case a host API leaks a little at each scan.
MAX_SCANS = 500
RETRIES = 2
WIRING_CHECK_S = 0.2
STALL_S = 1.0
FIRST_AUDIO_S = 3.0  # An idle PulseAudio sink takes up to two seconds to wake.
MAX_RING_BYTES = 32 << 20
# Longer than the parent waits for a silent child, so this ring does not fill while the child lives.
CALLBACK_RING_S = 1.25


class MissedCycles:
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
        advance = (frame - self._frame + 2**31) % 2**32 - 2**31
        self._frame = frame
        self._behind += advance - received
        # One cycle behind is no proof: the latest may not have reached us yet.
        if self._behind <= 0 or self._behind <= self._graph.period:
            return 0
        skipped, self._behind = self._behind, 0
        return skipped


class InputStream:
    """Moves an open device's audio from its callback to the parent, and notices when it ends."""

    def __init__(
        self, parent: Parent, request: Request, device: Device, stream: Any, graph: JackGraph | None
    ) -> None:
        """`graph` is for a device on JACK."""
        import rtmixer

        self._parent, self._request, self._device, self._graph = parent, request, device, graph
        self._rate = round(stream.samplerate)
        self._frame_bytes = SAMPLE_BYTES * len(request.channels)
        frames = 1 << int(CALLBACK_RING_S * self._rate).bit_length()
        self._samples = memoryview(bytearray(frames * self._frame_bytes))
        self._incoming = rtmixer.RingBuffer(self._frame_bytes, buffer=self._samples)
        self._stats = stream.record_ringbuffer(self._incoming, request.channels).stats
        size = min(int(request.ring_s * self._rate) * self._frame_bytes, MAX_RING_BYTES)
        self._ring = Ring(request.memory, size)
        self._missed = MissedCycles(graph) if graph and graph.counts_frames else None
        self._inputs: list[str] = []
        self._taken_bytes = self._lost = self._overflows = 0

    def run(self) -> None:
        """Returns when the stream is of no more use, and the parent has all its audio."""
        self._parent.send(Missing(self._copy_until_fault()))
        while not self._ring.drained:
            self._parent.tick()

    def _copy_until_fault(self) -> str:
        name, graph = self._device.name, self._graph
        self._parent.send(
            Opened(self._device, self._rate, self._ring.size, self._missed is not None)
        )
        checked_at = time.monotonic()
        deadline = checked_at + FIRST_AUDIO_S
        while True:
            self._parent.tick()
            now = time.monotonic()
            if self._copy():
                deadline = now + STALL_S
            elif graph and graph.gone:
                return "the JACK server has stopped"
            elif graph and graph.stuck():
                # Reopening cannot help, and clients that it loses meanwhile slow its recovery.
                deadline = now + STALL_S
            elif now > deadline:
                return f'"{name}" stopped delivering audio'
            if graph and now - checked_at > WIRING_CHECK_S:
                checked_at = now
                if self._unplugged(graph):
                    return f'"{name}" has quit, or was disconnected'

    def _unplugged(self, graph: JackGraph) -> bool:
        """JACK feeds zeros to a port with no source. The graph tells them from a real silence."""
        frame = copy_around(self._samples, self._taken_bytes - self._frame_bytes, self._frame_bytes)
        if len(self._inputs) < max(self._request.channels):
            self._inputs = graph.inputs_of(client_name("audio"))
        return any(
            sample == 0
            and number <= len(self._inputs)
            and not graph.feeds(self._inputs[number - 1])
            for number, sample in zip(self._request.channels, array("f", frame), strict=True)
        )

    def _copy(self) -> bool:
        server_frame = self._graph.frame if self._graph else 0
        frames = self._incoming.read_available
        stamp = time.monotonic()
        if not frames:
            return False
        if self._missed:
            self._lost += self._missed.count(server_frame, frames)
        samples = copy_around(self._samples, self._taken_bytes, frames * self._frame_bytes)
        self._incoming.advance_read_index(frames)
        self._taken_bytes += len(samples)
        position = self._ring.write(samples)
        if position is None:
            self._lost += frames
            return True
        overflows = self._stats.input_overflows + self._stats.input_underflows
        flagged, self._overflows = overflows - self._overflows, overflows
        self._parent.send(Written(stamp, position, len(samples), self._lost, flagged))
        self._lost = 0
        return True


class Capture:
    def __init__(self, parent: Parent, request: Request) -> None:
        self._parent, self._request = parent, request
        self._graph: JackGraph | None = None
        self._pause_s = FIRST_RESCAN_S
        self._seen_off_jack = False

    def run(self) -> None:
        try:
            for _ in range(MAX_SCANS):
                before = self._surroundings()
                try:
                    self._record_with_retries()
                except Unavailable as problem:
                    self._parent.send(Missing(str(problem), isinstance(problem, Misconfigured)))
                    self._wait(before, problem)
        finally:
            if self._graph:
                self._graph.close()

    def _record_with_retries(self) -> None:
        """PipeWire now and then refuses a port that it grants a moment later. That is no outage."""
        for _ in range(RETRIES):
            with suppress(Refused):
                return self._record()
        return self._record()

    def _record(self) -> None:
        with self._parent.allow(SLOW_CALL_S):
            portaudio = PortAudio()
        try:
            stream = self._open(portaudio)
            self._pause_s = FIRST_RESCAN_S
            stream.run()
        finally:
            self._leave_if_server_died()
            with self._parent.allow(CLOSE_S):
                portaudio.close()

    def _open(self, portaudio: PortAudio) -> InputStream:
        index = portaudio.find(self._request.device)
        device, graph = portaudio.devices[index], None
        self._seen_off_jack = device.host_api != JACK
        if device.host_api == JACK:
            graph = self._graph = self._graph or JackGraph.connect(self._parent)
        channels = len(graph.sources_of(device.name)) if graph else device.input_channels
        if (highest := max(self._request.channels)) > channels:
            raise Misconfigured(
                f'"{device.name}" has no channel {highest}; choose channels from 1 to {channels}'
            )
        with self._parent.allow(JACK_START_S if graph else SLOW_CALL_S):
            stream = portaudio.record(index, highest, self._request.rate)
            if graph:
                graph.wire(graph.sources_of(device.name)[:highest], client_name("audio"))
            return InputStream(self._parent, self._request, device, stream, graph)

    def _wait(self, before: list[str], problem: Unavailable) -> None:
        """A scan opens every card and joins the JACK graph, so it gets rare where changes show."""
        settled = isinstance(problem, Absent | Misconfigured)
        watched = self._graph and settled and not self._seen_off_jack
        self._pause_s = min(self._pause_s, WATCHED_RESCAN_S if watched else RESCAN_S)
        until = time.monotonic() + self._pause_s
        self._pause_s *= 2
        while time.monotonic() < until:
            self._parent.tick(HEARTBEAT_S)
            if self._surroundings() != before:
                self._pause_s = FIRST_RESCAN_S  # A new card takes a moment to become usable.
                return

    def _surroundings(self) -> list[str]:
        """Cheap to read, and changes when a card or a JACK source comes or goes."""
        self._leave_if_server_died()
        self._graph = self._graph or JackGraph.connect(self._parent)
        names = self._graph.audio_sources() if self._graph else []
        with suppress(OSError):
            names += [node.name for node in Path("/dev/snd").iterdir()]
        return names

    def _leave_if_server_died(self) -> None:
        if self._graph and self._graph.gone:
            self._parent.send(Ended("lost its JACK server"))
            leave()


def _list_devices(parent: Parent) -> None:
    with parent.allow(SLOW_CALL_S):
        try:
            portaudio = PortAudio()
        except Misconfigured as problem:
            parent.send(Devices([], str(problem)))
        else:
            parent.send(Devices(list(portaudio.devices.values())))
            portaudio.close()


def _work(parent: Parent, request: Request | None) -> None:
    if request is None:
        _list_devices(parent)
    else:
        Capture(parent, request).run()


if __name__ == "__main__":
    serve(_work, Request | None)

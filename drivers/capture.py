"""The capture child: waits for the device, then copies its audio into the shared ring."""

import time
from array import array
from contextlib import closing, suppress
from pathlib import Path
from typing import NoReturn

from drivers import alsa, portaudio
from drivers.child import (
    BATCH_S,
    CLOSE_S,
    IDLE_TICK_S,
    START_S,
    TICK_S,
    Ended,
    Parent,
    leave,
    serve,
)
from drivers.jackgraph import JackGraph, client_name, library_outdated, load_jack, pipewire_advice
from drivers.names import best_matches, listed
from drivers.portaudio import JACK, PortAudio, Refused
from drivers.ring import Ring
from drivers.soundcard import (
    SAMPLE_BYTES,
    CaptureRequest,
    Device,
    Devices,
    Misconfigured,
    Missing,
    Opened,
    Unavailable,
    Written,
    labels,
)

SLOW_CALL_S = 10.0
JACK_START_S = 1.2
FIRST_RESCAN_S = 0.5
RESCAN_S = 2.0
WATCHED_RESCAN_S = 30.0
# A fresh process now and then, in case a library leaks a little at each scan.
MAX_SCANS = 500
RETRIES = 2
STALL_S = 1.0
FIRST_AUDIO_S = 3.0  # An idle PulseAudio sink takes up to two seconds to wake.
MAX_RING_BYTES = 32 << 20
DESKTOP_PLUGINS = ("default", "pipewire", "pulse")


class Absent(Unavailable):
    """No device has that name."""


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


class Sender:
    """Passes the audio of one opening of a device to the parent."""

    def __init__(
        self,
        parent: Parent,
        request: CaptureRequest,
        recorder: alsa.AlsaRecorder | portaudio.Recorder,
        graph: JackGraph | None = None,
        callback_bytes: int = 0,
    ) -> None:
        self._parent, self._recorder = parent, recorder
        self._frame_bytes = SAMPLE_BYTES * len(request.channels)
        size = min(int(request.ring_s * recorder.rate) * self._frame_bytes, MAX_RING_BYTES)
        self._ring = Ring(request.memory, size)
        self._clock = graph if graph and graph.counts_frames else None
        self._missed = MissedCycles(self._clock) if self._clock else None
        self._frames = self._lost = self._overflows = 0
        self.deadline = time.monotonic() + FIRST_AUDIO_S
        """With no audio by then, the device has stalled."""
        counted = self._missed is not None
        parent.send(Opened(recorder.device, recorder.rate, size, counted, callback_bytes))

    def copy(self) -> bool:
        """Whether there was any audio."""
        server_frame = self._clock.frame if self._clock else 0
        samples = self._recorder.read()
        stamp = time.monotonic()
        if not samples:
            return False
        self.deadline = stamp + STALL_S
        frames = len(samples) // self._frame_bytes
        self._frames += frames
        if self._missed:
            self._lost += self._missed.count(server_frame, frames)
        position = self._ring.write(samples)
        if position is None:
            self._lost += frames
            return True
        overflows = self._recorder.overflows
        flagged, self._overflows = overflows - self._overflows, overflows
        self._parent.send(Written(stamp, position, len(samples), self._lost, flagged, self._frames))
        self._lost = 0
        return True

    def end(self, reason: str) -> None:
        """Returns when the parent has all the audio, so that another may use the ring."""
        self._parent.send(Missing(reason))
        while not self._ring.drained:
            self._parent.tick()


class Capture:
    def __init__(self, parent: Parent, request: CaptureRequest) -> None:
        self._parent, self._request = parent, request
        self._graph: JackGraph | None = None
        self._pause_s = FIRST_RESCAN_S

    def run(self) -> None:
        try:
            for _ in range(MAX_SCANS):
                before = self._surroundings()
                try:
                    self._record()
                except Unavailable as problem:
                    self._parent.send(Missing(str(problem), isinstance(problem, Misconfigured)))
                    self._wait(before, problem)
        finally:
            if self._graph:
                self._graph.close()

    def _record(self) -> None:
        """Returns when the device is of no more use. Raises Unavailable if it would not open."""
        with self._parent.allow(SLOW_CALL_S):
            inputs = {source.name: source for source in alsa.inputs()}
        clients = self._graph.audio_clients() if self._graph else {}
        name, _, host_api = self._request.device.rpartition(", ")
        on_alsa = host_api == alsa.HOST_API
        matches = best_matches(name if on_alsa else self._request.device, inputs | clients)
        # A card that a server offers too is heard through the server, and not taken from it.
        if inputs.keys() & matches and (on_alsa or not clients.keys() & matches):
            source = inputs[self._only([name for name in matches if name in inputs])]
            if source.loopback_subdevices:
                self._follow_loopback(source)
            return self._record_alsa(source)
        # PipeWire now and then refuses a port that it grants a moment later. That is no outage.
        for _ in range(RETRIES):
            with suppress(Refused):
                return self._record_portaudio(inputs)
        return self._record_portaudio(inputs)

    def _only(self, matches: list[str]) -> str:
        if len(matches) > 1:
            raise Misconfigured(
                f'"{self._request.device}" fits several audio inputs: {listed(matches)}; '
                "give more of the name"
            )
        return matches[0]

    def _follow_loopback(self, source: alsa.Input) -> NoReturn:
        """Records while a player plays. Raises Unavailable when the card goes."""
        with alsa.explained(source), closing(alsa.Loopback(source)) as loopback:
            others: set[int] = set()  # Another player must not stand in for one that has stopped.
            reported = None
            while True:
                playing = loopback.playing()
                others &= playing
                try:
                    if (subdevice := min(playing - others, default=None)) is None:
                        raise Unavailable(loopback.idle)
                    self._record_alsa(source, loopback, subdevice)
                    others = (playing & loopback.playing()) - {subdevice}
                    reported = None
                except Unavailable as problem:
                    if reported != (reported := str(problem)):
                        self._parent.send(Missing(reported))
                    self._parent.tick(IDLE_TICK_S, [loopback.changes])

    def _record_alsa(
        self, source: alsa.Input, loopback: alsa.Loopback | None = None, subdevice: int = 0
    ) -> None:
        request = self._request
        with self._parent.allow(SLOW_CALL_S):
            recorder = alsa.AlsaRecorder(source, request.channels, request.rate, subdevice)
        self._pause_s = FIRST_RESCAN_S
        with closing(recorder):
            sender = Sender(self._parent, request, recorder)
            reason = f'"{source.name}" stopped delivering audio'
            try:
                while sender.copy() or time.monotonic() < sender.deadline:
                    self._parent.tick(watched=[loopback.changes] if loopback else [])
                    if loopback and loopback.stopped(subdevice):
                        reason = loopback.idle
                        break
            except OSError as error:
                reason = f'"{source.name}" has gone: {error.strerror}'
        sender.end(reason)

    def _record_portaudio(self, inputs: dict[str, alsa.Input]) -> None:
        cards = [name for name, source in inputs.items() if source.card is not None]
        try:
            with self._parent.allow(SLOW_CALL_S):
                library = PortAudio(self._graph)
        except Unavailable as problem:
            if self._graph or not Path("/dev/snd").exists():
                raise
            # What is wanted may be a card that is still to come, which needs no PortAudio.
            raise Absent(self._absence(cards, str(problem))) from problem
        try:
            devices = [*library.devices.values(), *(Device(n, alsa.HOST_API, 0, 0) for n in inputs)]
            names = dict(zip(labels(devices), library.devices, strict=False))
            if not (matches := best_matches(self._request.device, names)):
                raise Absent(self._absence([*cards, *names]))
            self._stream(library, names[self._only(matches)])
        finally:
            self._leave_if_server_changed()
            with self._parent.allow(CLOSE_S):
                library.close()

    def _absence(self, seen: list[str], *advice: str) -> str:
        name = self._request.device
        reason = f'no audio input has "{name}" in its name; inputs seen: {listed(seen)}'
        return "; ".join([reason, *advice, *alsa.access_advice(), *pipewire_advice(self._graph)])

    def _stream(self, library: PortAudio, index: int) -> None:
        request, device = self._request, library.devices[index]
        graph = self._graph if device.host_api == JACK else None
        with self._parent.allow(JACK_START_S if graph and not graph.is_pipewire else SLOW_CALL_S):
            recorder = library.record(index, request)
            if graph:
                outputs = [f"{device.name}:{port}" for port in device.ports]
                graph.wire(outputs[: max(request.channels)], client_name("audio"))
            recorder.start()
        self._pause_s = FIRST_RESCAN_S
        sender = Sender(self._parent, request, recorder, graph, recorder.shared_bytes)
        sender.end(self._copy_until_fault(sender, recorder, graph))

    def _copy_until_fault(
        self, sender: Sender, recorder: portaudio.Recorder, graph: JackGraph | None
    ) -> str:
        name, channels = recorder.device.name, self._request.channels
        inputs: list[str] = []
        silent: list[int] = []
        batch_s = BATCH_S
        while True:
            # Only a look soon after a period's end dates it well, so a long one needs more looks.
            long_period = graph and graph.period > 2 * TICK_S * recorder.rate
            self._parent.tick(batch_s if recorder.shared_bytes and not long_period else TICK_S)
            now = time.monotonic()
            if sender.copy():
                pass
            elif graph and graph.gone:
                return "the JACK server has stopped"
            elif graph and graph.stuck():
                # Reopening cannot help, and clients that it loses meanwhile slow its recovery.
                sender.deadline = now + STALL_S
            elif now > sender.deadline:
                return f'"{name}" stopped delivering audio'
            if graph:
                if recorder.rate_changed:
                    return f'"{name}" has changed its sample rate'
                if len(inputs) < max(channels):
                    inputs = graph.inputs_of(client_name("audio"))
                # JACK feeds zeros to a port with no source. The graph tells them from a silence.
                frame = zip(channels, array("f", recorder.last_frame), strict=True)
                before, silent = silent, [number for number, sample in frame if not sample]
                if any(n <= len(inputs) and not graph.feeds(inputs[n - 1]) for n in silent):
                    return f'"{name}" has quit, or was disconnected'
                # PipeWire's graph can be later than the zeros, and a silent source quits unheard.
                in_doubt = len(silent) > len(before) or len(silent) == len(channels)
                batch_s = IDLE_TICK_S if in_doubt else BATCH_S

    def _wait(self, before: list[str], problem: Unavailable) -> None:
        """A scan joins the JACK graph, so it gets rare where a change would show without one."""
        watched = self._graph and isinstance(problem, Absent | Misconfigured)
        self._pause_s = min(self._pause_s, WATCHED_RESCAN_S if watched else RESCAN_S)
        until = time.monotonic() + self._pause_s
        self._pause_s *= 2
        while time.monotonic() < until:
            self._parent.tick(IDLE_TICK_S)
            if self._surroundings() != before:
                self._pause_s = FIRST_RESCAN_S  # A new card takes a moment to become usable.
                return

    def _surroundings(self) -> list[str]:
        """Cheap to read, and changes when a card or a JACK source comes or goes."""
        self._leave_if_server_changed()
        self._graph = self._graph or JackGraph.connect(self._parent)
        names = self._graph.audio_sources() if self._graph else []
        with suppress(OSError):
            names += [node.name for node in Path("/dev/snd").iterdir()]
        return names

    def _leave_if_server_changed(self) -> None:
        if self._graph and self._graph.gone:
            self._parent.send(Ended("lost its JACK server"))
            leave()
        if library_outdated():
            self._parent.send(Ended("found another audio server"))
            leave()


def _list_devices(parent: Parent) -> Devices:
    devices: list[Device] = []
    problem, notes = None, alsa.access_advice()
    graph = JackGraph.connect(parent)
    with parent.allow(SLOW_CALL_S):
        try:
            with closing(PortAudio(graph)) as library:
                devices += library.devices.values()
        except Unavailable as error:
            problem = str(error)
        inputs = alsa.inputs()
    for source in inputs:
        with parent.allow(SLOW_CALL_S):
            try:
                devices.append(alsa.describe(source))
            except Unavailable as error:  # Most plug-ins need what this machine does not have.
                notes += [str(error)] if source.card is not None else []
    plugins = [device.name for device in devices if device.name in DESKTOP_PLUGINS]
    if plugins:
        notes.append(f"the default input ({listed(plugins)}) is usually a microphone")
    notes += pipewire_advice(graph)
    if graph:
        graph.close()
    return Devices(devices, problem, notes)


def _work(parent: Parent, request: CaptureRequest | None) -> None:
    with parent.allow(START_S):
        load_jack()
    if request is None:
        parent.send(_list_devices(parent))
    else:
        Capture(parent, request).run()


if __name__ == "__main__":
    serve(_work, CaptureRequest | None)

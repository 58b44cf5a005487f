"""Listens to the machine's inputs and ports for a moment, and keeps and serves nothing."""

import re
import socket
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing, suppress

import numpy as np
from msgspec.structs import replace
from numpy.typing import NDArray

from drivers.child import DriverError, wait_for
from drivers.midi import MidiInputs, MidiMessage, list_ports
from drivers.names import best_matches
from drivers.soundcard import Audio, Device, Missing, SoundCard, labels, list_devices
from monitor.model.config import Config, OscPort
from monitor.model.errors import InputError
from monitor.model.events import Midi, Osc, Port
from monitor.model.inputs import Gap
from monitor.outputs.sockets import AddressInUse, bind_osc
from monitor.setup.checkup import BoothSample
from monitor.setup.ports import OscSample
from monitor.sources.live import LiveSource
from monitor.sources.receivers import MAX_DATAGRAM_BYTES, Senders, osc_events
from monitor.sources.source import NewRate

POLL_S = 0.02
START_S = 8.0
MAX_PACKETS_PER_POLL = 100  # so that a flood cannot keep the audio waiting
PLUG_NUMBERS = re.compile(r" (\(hw:\d+,\d+\)|\d+:\d+)$")


def stable_names(names: Sequence[str]) -> list[str]:
    """Each without the numbers that change at every plugging, unless only they tell it apart."""
    short = [PLUG_NUMBERS.sub("", name) for name in names]
    return [
        brief if best_matches(brief, names) == [name] else name
        for name, brief in zip(names, short, strict=True)
    ]


def audio_inputs() -> tuple[dict[str, Device], list[str]]:
    """By the name that a config should give, with notes on what may be missing."""
    try:
        found = list_devices()
    except DriverError as error:
        return {}, [str(error)]
    inputs = dict(zip(stable_names(labels(found.devices)), found.devices, strict=True))
    return inputs, [*filter(None, [found.problem]), *found.notes]


def midi_ports() -> tuple[list[str], list[str]]:
    """The names that a config should give, with notes on what may be missing."""
    try:
        found = list_ports()
    except DriverError as error:
        return [], [str(error)]
    return stable_names(list(dict.fromkeys(port.name for port in found.ports))), found.notes


class LevelProbe:
    """The peak on every channel of one device."""

    def __init__(self, device: str, channels: int) -> None:
        self.trouble: str | None = None
        self._channels = channels
        self._card = SoundCard(device, list(range(1, channels + 1)))

    def poll(self) -> NDArray[np.float32] | None:
        """The peaks since the last call, if any audio came."""
        self._card.child.wake()  # its own batches are too far apart for a meter
        wait_for([self._card.child], POLL_S)
        samples = bytearray()
        for news in self._card.read():
            self.trouble = news.reason if isinstance(news, Missing) else None
            if isinstance(news, Audio):
                samples += news.samples
        frames = np.frombuffer(samples, np.float32).reshape(-1, self._channels)
        return np.nan_to_num(np.abs(frames)).max(axis=0) if samples else None

    def close(self) -> None:
        self._card.close()


class PortProbe:
    """The messages on some MIDI ports, dated from when it was made."""

    def __init__(self, ports: Sequence[str]) -> None:
        self._ports = ports
        self._inputs = MidiInputs(ports)
        self._start = time.monotonic()

    @property
    def now(self) -> float:
        return time.monotonic() - self._start

    def trouble(self, port: str) -> str | None:
        state = self._inputs.states.get(port)
        if state is None:
            return "the MIDI driver has not answered"
        return None if state.connected else state.reason

    def wait_until_open(self) -> None:
        while len(self._inputs.states) < len(self._ports) and self.now < START_S:
            self.poll()

    def poll(self) -> list[Midi]:
        wait_for([self._inputs.child], POLL_S)
        return [
            Midi(t=news.stamp - self._start, port=news.port, data=tuple(news.data))
            for news in self._inputs.read()
            if isinstance(news, MidiMessage)
        ]

    def listen(self, seconds: float) -> list[Midi]:
        until, messages = self.now + seconds, []
        while self.now < until:
            messages += self.poll()
        return messages

    def close(self) -> None:
        self._inputs.close()


class OscProbe:
    """What comes to an OSC port's address. It gives the address back when `held` closes."""

    def __init__(self, port: OscPort, config: Config, held: ExitStack) -> None:
        self.sample = OscSample(port)
        self._senders = Senders(config.access.osc_senders)
        self._link: socket.socket | None = None
        try:
            self._link = bind_osc(port, self._senders, held)
            self._link.setblocking(False)
        except AddressInUse:
            self.sample.in_use = True
        except InputError as error:
            self.sample.trouble = str(error)

    def poll(self, t: float) -> list[Osc]:
        events: list[Osc] = []
        if not self._link:
            return events
        with suppress(BlockingIOError):
            for _ in range(MAX_PACKETS_PER_POLL):
                events += osc_events(self.sample.port.port, self._link.recv(MAX_DATAGRAM_BYTES))
        self.sample.refused = self._senders.refused
        return [replace(event, t=t) for event in events]


SECOND_TRY_S = 1.0


def sample_booth(config: Config, seconds: float) -> BoothSample:
    with closing(LiveSource(config)) as source, ExitStack() as held:
        osc = [OscProbe(port, config, held) for port in config.osc]
        sample = BoothSample(source.rate, seconds, osc=[probe.sample for probe in osc])
        start = time.monotonic()
        while (now := time.monotonic()) < start + seconds + _late_s(sample):
            for probe in osc:
                sample.events += probe.poll(source.time_at(now))
            for delivery in source.poll():
                match delivery:
                    case np.ndarray():
                        if not sample.blocks:
                            sample.lost_frames, sample.trouble = 0, None
                            sample.waited_s = time.monotonic() - start
                        sample.blocks.append(delivery)
                    case Gap():
                        sample.lost_frames += delivery.frames
                        sample.trouble = delivery.reason
                    case NewRate():
                        sample.rate, sample.blocks = delivery.rate, []
                    case Midi() | Port():
                        sample.events.append(delivery)
    return sample


def _late_s(sample: BoothSample) -> float:
    """A device that opens at the second try has lost nothing, and still gets its full time."""
    return sample.waited_s if sample.blocks else SECOND_TRY_S

"""Audio from a sound card or an audio server. The libraries themselves run in `drivers.capture`."""

import os
import sys
import time
from dataclasses import dataclass

import msgspec

from drivers.child import Child, Ended, Message, ask
from drivers.ring import CallbackRing, Ring, shared_memory

CAPTURE = "drivers.capture"
SAMPLE_BYTES = 4
RING_S = 8.0
MAX_PORTS_SHOWN = 6
# Elsewhere its indices have another size, or the memory is a file, for which a callback could wait.
SHARES_CALLBACK_RING = sys.platform == "linux" and sys.maxsize > 2**32


class Device(msgspec.Struct, frozen=True):
    name: str
    host_api: str
    input_channels: int
    default_rate: int
    ports: tuple[str, ...] = ()
    """The channels' names, on JACK and PipeWire."""


class CaptureRequest(msgspec.Struct, frozen=True):
    device: str
    channels: list[int]
    rate: int | None
    memory: int
    ring_s: float
    callback_memory: int
    """For the callback's ring, or -1 if that is not to be shared."""


class Devices(Message, frozen=True):
    devices: list[Device]
    problem: str | None
    """Why the list is incomplete."""
    notes: list[str]
    """What may explain an input that is missing or misleading."""


class Opened(Message, frozen=True):
    """A stream has started. The audio that follows is its own."""

    device: Device
    rate: int
    ring_bytes: int
    counts_losses: bool
    """Whether `Audio.lost` covers overflows. If not, an overflow lost an unknown amount."""
    callback_bytes: int = 0
    """The size of the callback's ring, if it is shared. The audio then comes in batches."""
    stamp: float = msgspec.field(default_factory=time.monotonic)


class Missing(Message, frozen=True):
    """There is no stream. The driver keeps trying."""

    reason: str
    misconfigured: bool = False
    """Waiting is unlikely to help: the request or the installation has to change."""
    stamp: float = msgspec.field(default_factory=time.monotonic)


class Written(Message, frozen=True):
    """`Audio`, while its samples are still in the ring."""

    stamp: float
    position: int
    length: int
    lost: int
    overflows: int
    end: int


@dataclass(slots=True)
class Audio:
    stamp: float
    """A reading of `time.monotonic()`, soon after the last frame came in."""
    samples: bytearray
    """Interleaved float32, with the channels in the order asked for."""
    lost: int
    """Frames known to be missing just before these."""
    overflows: int
    """Overflows that the driver flagged since the previous audio."""
    end: int = 0
    """How many frames the callback's ring had taken in, by the last of these."""


class Unavailable(Exception):
    """The device cannot be opened now."""


class Misconfigured(Unavailable):
    """The device cannot do what was asked, or a library is not installed."""


def other_rate(name: str, actual: int, wanted: int) -> Unavailable:
    """No misconfiguration: the server or the player that sets the rate may change it."""
    return Unavailable(
        f'"{name}" is at {actual} Hz, and not at {wanted}; leave sample_rate out to follow it'
    )


def labels(devices: list[Device]) -> list[str]:
    """What to call each. The host API is needed only to tell apart devices of one name."""
    names = [device.name for device in devices]
    return [
        device.name + (f", {device.host_api}" if names.count(device.name) > 1 else "")
        for device in devices
    ]


def port_names(device: Device) -> str:
    """On PipeWire they tell a card's microphone (`capture`) from what it plays (`monitor`)."""
    return " ".join(device.ports[:MAX_PORTS_SHOWN]) + " ..." * (len(device.ports) > MAX_PORTS_SHOWN)


def list_devices() -> Devices:
    """The inputs that a fresh process sees. Raises DriverError if the search hangs."""
    return ask(CAPTURE, Devices, "audio devices")


class SoundCard:
    """Captures from the device whose name holds `device`, whenever it is there.

    `channels` count from 1, and no `rate` means the device's own. Call `read` after each
    `wait_for([card.child], seconds)`.
    """

    def __init__(self, device: str, channels: list[int], rate: int | None = None) -> None:
        self._memory = shared_memory()
        self._callback_memory = shared_memory() if SHARES_CALLBACK_RING else -1
        self._memories = [each for each in (self._memory, self._callback_memory) if each >= 0]
        self._ring: Ring | None = None
        self.callback_ring: CallbackRing | None = None
        """While audio comes in batches, this shows what the next one holds so far."""
        request = CaptureRequest(
            device, channels, rate, self._memory, RING_S, self._callback_memory
        )
        self.child = Child[Opened | Missing | Written](
            CAPTURE, request, Opened | Missing | Written, self._memories
        )

    def read(self) -> list[Opened | Missing | Audio]:
        """What has arrived, in order. Never waits."""
        return [self._take(report) for report in self.child.receive()]

    def close(self) -> None:
        self.child.close()
        self._ring = self.callback_ring = None
        while self._memories:
            os.close(self._memories.pop())

    def _take(self, report: Opened | Missing | Written | Ended) -> Opened | Missing | Audio:
        if not isinstance(report, Written):
            self.callback_ring = None
        if isinstance(report, Ended):
            return Missing(f"the capture process {report.reason}; starting it again")
        self.child.trust()
        if isinstance(report, Written):
            assert self._ring, "a stream is announced before its audio"
            samples = self._ring.read(report.position, report.length)
            return Audio(report.stamp, samples, report.lost, report.overflows, report.end)
        if isinstance(report, Opened):
            self._ring = Ring(self._memory, report.ring_bytes)
            if size := report.callback_bytes:
                self.callback_ring = CallbackRing(self._callback_memory, size)
        return report

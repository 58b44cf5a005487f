"""PortAudio's inputs: those of JACK, PipeWire and macOS.

Any call here may hang, so only the capture child makes them.
"""

import ctypes
import ctypes.util
import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from drivers.jackgraph import JackGraph, client_name, set_pipewire_properties
from drivers.ring import CallbackRing, copy_around
from drivers.soundcard import (
    SAMPLE_BYTES,
    CaptureRequest,
    Device,
    Misconfigured,
    Unavailable,
    other_rate,
)

JACK = "JACK Audio Connection Kit"
# JACK has one rate. Core Audio would resample to any other, which hides clipped samples.
ONE_RATE = (JACK, "Core Audio")
# Longer than the parent waits for a silent child, so this ring does not fill while the child lives.
CALLBACK_RING_S = 1.25
# PortAudio keeps the pointer, and not a copy.
CLIENT_NAME = ctypes.create_string_buffer(client_name("audio").encode())
# PortAudio takes a client's name as a pattern, and so finds no ports for "Stereo (HDMI)". PipeWire
# can show it such characters as dots.
SHOW_AS_DOTS = 'jack.filter-name=true jack.filter-char="."'


class Refused(Unavailable):
    """The device is there, but would not open."""


class PortAudio:
    """One look at the machine's devices. PortAudio lists them only as it starts."""

    def __init__(self, graph: JackGraph | None) -> None:
        """Raises Unavailable."""
        with _settings():
            self._sounddevice = _start()
        self._recorder: Recorder | None = None  # Its callback writes to it until this is closed.
        hosts = self._sounddevice.query_hostapis()
        clients = graph.audio_clients() if graph else {}
        self.devices: dict[int, Device] = {}
        for info in self._sounddevice.query_devices():
            name, host_api = info["name"], hosts[info["hostapi"]]["name"]
            channels, ports = info["max_input_channels"], []
            if host_api == JACK:
                pattern = ".".join(map(re.escape, name.split(".")))
                fits = [client for client in clients if re.fullmatch(pattern, client)]
                name = name if name in clients or not fits else fits[0]
                ports = clients.get(name, [])
                channels = channels and len(ports)
            if channels:
                rate = round(info["default_samplerate"])
                self.devices[info["index"]] = Device(name, host_api, channels, rate, tuple(ports))

    def record(self, index: int, request: CaptureRequest) -> "Recorder":
        """Raises Unavailable."""
        import rtmixer

        device, rate = self.devices[index], request.rate
        if (highest := max(request.channels)) > device.input_channels:
            raise Misconfigured(
                f'"{device.name}" has no channel {highest}; '
                f"choose channels from 1 to {device.input_channels}"
            )
        if rate and rate != device.default_rate and device.host_api in ONE_RATE:
            raise other_rate(device.name, device.default_rate, rate)
        try:
            stream = rtmixer.Recorder(
                device=index,
                channels=highest,
                samplerate=rate or device.default_rate,
                latency="high",  # The callback's thread may not be real-time.
            )
            self._recorder = Recorder(device, stream, request.channels, request.callback_memory)
            stream.start()
        except self._sounddevice.PortAudioError as error:
            raise Refused(f'"{device.name}" would not open: {error.args[0]}') from error
        return self._recorder

    def close(self) -> None:
        """Also closes the stream, and leaves the JACK graph."""
        self._sounddevice._terminate()


class Recorder:
    """A stream whose callback, in C, keeps the audio until `read`."""

    def __init__(self, device: Device, stream: Any, channels: list[int], memory: int) -> None:
        import rtmixer

        self.device, self.rate = device, round(stream.samplerate)
        self._stream, self._channels = stream, channels
        self._frame_bytes = SAMPLE_BYTES * len(channels)
        frames = 1 << int(CALLBACK_RING_S * self.rate).bit_length()
        ring = CallbackRing(memory, frames * self._frame_bytes)
        self.shared_bytes = len(ring.samples) if memory >= 0 else 0
        self._samples = ring.samples
        self._samples[:] = bytes(len(ring.samples))  # Now, and not page by page in the callback.
        self._incoming = rtmixer.RingBuffer(self._frame_bytes, buffer=self._samples)
        # Its indices move into the ring's memory too, where the parent can read them.
        indices = rtmixer._ffi.from_buffer("PaUtilRingBuffer *", ring.header)
        indices[0], self._incoming._ptr = self._incoming._ptr[0], indices
        self._taken_bytes = 0
        self._stats: Any = None

    def start(self) -> None:
        """Audio is kept from here on."""
        self._stats = self._stream.record_ringbuffer(self._incoming, self._channels).stats

    @property
    def overflows(self) -> int:
        return int(self._stats.input_overflows + self._stats.input_underflows)

    @property
    def rate_changed(self) -> bool:
        """PipeWire can be set to follow the rate of whatever plays."""
        info = sys.modules["sounddevice"]._lib.Pa_GetStreamInfo(self._stream._ptr)
        return bool(round(info.sampleRate) != self.rate)

    @property
    def last_frame(self) -> bytearray:
        return copy_around(self._samples, self._taken_bytes - self._frame_bytes, self._frame_bytes)

    def read(self) -> bytearray:
        frames = self._incoming.read_available
        samples = copy_around(self._samples, self._taken_bytes, frames * self._frame_bytes)
        self._incoming.advance_read_index(frames)
        self._taken_bytes += len(samples)
        return samples


@contextmanager
def _settings() -> Iterator[None]:
    """Keeps PortAudio away from the cards, which `drivers.alsa` has."""
    before = os.environ.copy()
    os.environ["ALSA_CONFIG_PATH"] = str(Path(__file__).with_name("no_cards.conf"))
    set_pipewire_properties(SHOW_AS_DOTS)
    try:
        yield
    finally:
        del os.environ["ALSA_CONFIG_PATH"]
        os.environ.update(before)


def _start() -> Any:
    if library := "sounddevice" not in sys.modules and ctypes.util.find_library("portaudio"):
        with suppress(AttributeError):  # A build without JACK.
            ctypes.CDLL(library).PaJack_SetClientName(CLIENT_NAME)
    try:
        if sounddevice := sys.modules.get("sounddevice"):
            sounddevice._initialize()
        sounddevice = __import__("sounddevice")  # Importing starts PortAudio.
        __import__("rtmixer")  # Now, since opening a stream has a short deadline.
        return sounddevice
    except OSError as error:
        raise Misconfigured(
            f"PortAudio could not be loaded ({error}); "
            "install it, on Debian or Ubuntu with `apt install libportaudio2`"
        ) from error
    except Exception as error:  # Its PortAudioError, which a failed import leaves no way to name.
        raise Unavailable(
            f"PortAudio would not start ({error}); one that is built for PulseAudio "
            "needs `pulseaudio` or `pipewire-pulse` to be running"
        ) from error

"""PortAudio's devices and streams. Any call here may hang, so only the capture child makes them."""

import ctypes
import ctypes.util
import sys
from contextlib import suppress
from typing import Any

from drivers.jackgraph import client_name
from drivers.names import best_matches, listed
from drivers.soundcard import Device, Request

JACK = "JACK Audio Connection Kit"
INVALID_SAMPLE_RATE = -9997
# PortAudio keeps the pointer, and not a copy.
CLIENT_NAME = ctypes.create_string_buffer(client_name("audio").encode())


class Unavailable(Exception):
    """The device cannot be opened now."""


class Absent(Unavailable):
    """No device has that name."""


class Misconfigured(Unavailable):
    """The device cannot do what was asked, or PortAudio is not installed."""


class PortAudio:
    """One look at the machine's devices. PortAudio lists them only as it starts."""

    def __init__(self) -> None:
        self._sounddevice = _start()
        hosts = self._sounddevice.query_hostapis()
        self.devices = {
            info["index"]: Device(
                info["name"],
                hosts[info["hostapi"]]["name"],
                info["max_input_channels"],
                round(info["default_samplerate"]),
            )
            for info in self._sounddevice.query_devices()
            if info["max_input_channels"] > 0
        }

    def find(self, wanted: str) -> int:
        """The index of the one device that fits."""
        names = [device.name for device in self.devices.values()]
        # The host API is needed only to tell apart devices of one name.
        labels = {
            device.name + (f", {device.host_api}" if names.count(device.name) > 1 else ""): index
            for index, device in self.devices.items()
        }
        matches = best_matches(wanted, labels)
        if not matches:
            raise Absent(_absence(wanted, list(labels)))
        if len(matches) > 1:
            raise Misconfigured(
                f'"{wanted}" fits several audio inputs: {listed(matches)}; give more of the name'
            )
        return labels[matches[0]]

    def open(self, index: int, request: Request) -> Any:
        """An rtmixer stream, whose callback is in C. It is not started yet."""
        import rtmixer

        device, highest = self.devices[index], max(request.channels)
        rate = request.rate or device.default_rate
        if highest > device.input_channels:
            raise Misconfigured(
                f'"{device.name}" has no channel {highest}; '
                f"choose channels from 1 to {device.input_channels}"
            )
        try:
            # A roomy buffer, since this thread may not be real-time. Blocks still come as made.
            return rtmixer.Recorder(device=index, channels=highest, samplerate=rate, latency="high")
        except self._sounddevice.PortAudioError as error:
            if INVALID_SAMPLE_RATE in error.args:
                raise Misconfigured(
                    f'"{device.name}" refuses a sample rate of {rate} Hz; '
                    f"leave sample_rate out, or use its own {device.default_rate}"
                ) from error
            raise Unavailable(
                f'"{device.name}" would not open, perhaps because another program holds it: '
                f"{error.args[0]}"
            ) from error

    def start(self, stream: Any) -> None:
        try:
            stream.start()
        except self._sounddevice.PortAudioError as error:
            raise Unavailable(f"the audio input would not start: {error.args[0]}") from error

    def close(self) -> None:
        """Also closes the stream, and leaves the JACK graph."""
        self._sounddevice._terminate()


def _start() -> Any:
    if sounddevice := sys.modules.get("sounddevice"):
        sounddevice._initialize()
        return sounddevice
    if library := ctypes.util.find_library("portaudio"):
        with suppress(AttributeError):  # A build without JACK.
            ctypes.CDLL(library).PaJack_SetClientName(CLIENT_NAME)
    try:
        return __import__("sounddevice")  # Importing starts PortAudio.
    except OSError as error:
        raise Misconfigured(
            f"PortAudio could not be loaded ({error}); "
            "install it, on Debian or Ubuntu with `apt install libportaudio2`"
        ) from error


def _absence(wanted: str, names: list[str]) -> str:
    reason = f'no audio input has "{wanted}" in its name; inputs seen: {listed(names)}'
    if any("(hw:" in name for name in names):
        return f"{reason} (ALSA hides a card that another program holds)"
    return reason

"""ALSA's inputs, through libasound. Calls here may hang, so only the capture child makes them.

PortAudio will not do for these. It finds cards by opening each in both directions, which can take
one from under the DJ's player, and it cannot wait for the far end of a loopback.
"""

import ctypes
import errno
import functools
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from ctypes import byref, c_char_p, c_int, c_uint, c_ulong, c_void_p
from dataclasses import dataclass
from itertools import takewhile
from pathlib import Path
from typing import Any

from drivers.soundcard import SAMPLE_BYTES, Device, Misconfigured, Unavailable, other_rate

HOST_API = "ALSA"
USUAL_RATE = 44_100
PERIOD_US = 10_000
BUFFER_US = 1_250_000  # Longer than the parent waits for a silent child.
MAX_PLUGIN_CHANNELS = 32
MAX_LOOPBACK_CHANNELS = 32
# These are no inputs by themselves: they need arguments, or stand for whichever card is first.
TEMPLATES = {"cards", "dmix", "dsnoop", "file", "hw", "null", "plug", "plughw", "shm", "tee"}

# From asoundlib.h.
CAPTURE = NONBLOCK = 1
NO_AUTO_RESAMPLE, NO_AUTO_CHANNELS = 0x10000, 0x20000
RW_INTERLEAVED, FLOAT_LE, IFACE_PCM = 3, 14, 3


@dataclass(frozen=True)
class Input:
    name: str
    pcm: str
    card: int | None = None
    """None for a plug-in, such as `pulse`."""
    device: int = 0
    loopback_subdevices: int = 0


def inputs() -> list[Input]:
    """Every card and plug-in that might record, busy or not. It opens none of them."""
    if _library() is None:
        return []
    found: list[Input] = []
    card = c_int(-1)
    while _library().snd_card_next(byref(card)) == 0 and card.value >= 0:
        with suppress(OSError):  # It has just been unplugged.
            found += _card_inputs(card.value)
    with suppress(OSError):  # ALSA's configuration is missing or broken.
        found += [Input(name, name) for name in _plugins() if name not in TEMPLATES]
    return found


def describe(source: Input) -> Device:
    """Raises Unavailable if it cannot be asked now."""
    if source.loopback_subdevices:
        with explained(source), closing(Loopback(source)) as loopback:
            playing = loopback.playing()
            number = min(playing, default=0)
            channels = loopback.player("Channels", number) if playing else MAX_LOOPBACK_CHANNELS
            return Device(source.name, HOST_API, channels, loopback.player("Rate", number))
    with explained(source), _opened(source.pcm) as (pcm, params):
        channels = _channel_limit(params)
        if source.card is None:
            channels = min(channels, MAX_PLUGIN_CHANNELS)
        return Device(source.name, HOST_API, channels, _nearest_rate(pcm, params, USUAL_RATE))


def access_advice() -> list[str]:
    if all(os.access(node, os.R_OK | os.W_OK) for node in Path("/dev/snd").glob("controlC*")):
        return []
    return ["this user may not open the sound cards; add it to the group `audio`, and log in again"]


class Loopback:
    """Watches the playing end of an `snd-aloop` device, without opening either end.

    While an end is open the format of both is fixed. So the recording end is opened only after the
    player has started, and closed the moment that it stops.
    """

    def __init__(self, source: Input) -> None:
        self._source = source
        far_end = f"hw:{source.card},{source.device ^ 1}"
        self.idle = f'nothing is playing into {far_end}, the other end of "{source.name}"'
        with ExitStack() as held:
            self._control = held.enter_context(_control(source.card))
            self._value = held.enter_context(_allocated("snd_ctl_elem_value"))
            _call("snd_ctl_subscribe_events", self._control, 1)
            descriptor = (c_int * 2)()
            _call("snd_ctl_poll_descriptors", self._control, descriptor, 1)
            self.changes: int = descriptor[0]
            """Readable when a player has started or stopped."""
            self.close = held.pop_all().close

    def playing(self) -> set[int]:
        """The subdevices that are being played into."""
        self._changed()
        return {n for n in range(self._source.loopback_subdevices) if self.player("Active", n)}

    def stopped(self, subdevice: int) -> bool:
        return self._changed() and not self.player("Active", subdevice)

    def player(self, setting: str, subdevice: int) -> int:
        library, value = _library(), self._value
        library.snd_ctl_elem_value_clear(value)
        library.snd_ctl_elem_value_set_interface(value, IFACE_PCM)
        library.snd_ctl_elem_value_set_device(value, self._source.device)
        library.snd_ctl_elem_value_set_subdevice(value, subdevice)
        library.snd_ctl_elem_value_set_name(value, f"PCM Slave {setting}".encode())
        _call("snd_ctl_elem_read", self._control, value)
        return int(library.snd_ctl_elem_value_get_integer(value, 0))

    def _changed(self) -> bool:
        try:
            return bool(os.read(self.changes, 1 << 16))
        except BlockingIOError:
            return False


class AlsaRecorder:
    """A running capture. The kernel keeps the audio until `read`, so it needs no thread."""

    def __init__(
        self, source: Input, channels: list[int], rate: int | None, subdevice: int
    ) -> None:
        """`subdevice` is for a loopback. Raises Unavailable."""
        self._channels = channels
        name = f"{source.pcm},{subdevice}" if source.loopback_subdevices else source.pcm
        with explained(source), ExitStack() as held:
            self._pcm, params = held.enter_context(_opened(name))
            self._width = self._choose_width(source, params)
            self.rate = _nearest_rate(self._pcm, params, rate or USUAL_RATE)
            if rate and rate != self.rate:
                raise other_rate(source.name, self.rate, rate)
            for setting, microseconds in (("period", PERIOD_US), ("buffer", BUFFER_US)):
                function = f"snd_pcm_hw_params_set_{setting}_time_near"
                _call(function, self._pcm, params, byref(c_uint(microseconds)), None)
            _call("snd_pcm_hw_params", self._pcm, params)
            _call("snd_pcm_start", self._pcm)
            self.close = held.pop_all().close
        self.device = Device(source.name, HOST_API, self._width, self.rate)
        self.overflows = 0

    def read(self) -> bytearray:
        """The wanted channels of all that has come. Raises OSError if the device has gone."""
        try:
            if not (frames := _call("snd_pcm_avail", self._pcm)):
                return bytearray()
            samples = bytearray(frames * self._width * SAMPLE_BYTES)
            address = byref(ctypes.c_char.from_buffer(samples))
            frames = _call("snd_pcm_readi", self._pcm, address, c_ulong(frames))
        except BlockingIOError:
            return bytearray()
        except OSError as error:
            _call("snd_pcm_recover", self._pcm, -(error.errno or 0), 1)
            _library().snd_pcm_start(self._pcm)  # After a suspend it may be running already.
            self.overflows += 1
            return bytearray()
        return select_channels(
            samples[: frames * self._width * SAMPLE_BYTES], self._width, self._channels
        )

    def _choose_width(self, source: Input, params: c_void_p) -> int:
        """The fewest channels that will do: a card that offers 2 or 12 refuses 6."""
        highest, limit = max(self._channels), _channel_limit(params)
        if highest > limit and source.loopback_subdevices:
            raise Unavailable(
                f'the player sends "{source.name}" no channel {highest}, only {limit}'
            )
        if highest > limit:
            raise Misconfigured(
                f'"{source.name}" has no channel {highest}; choose channels from 1 to {limit}'
            )
        test = _library().snd_pcm_hw_params_test_channels
        width = next((n for n in range(highest, limit) if test(self._pcm, params, n) == 0), limit)
        _call("snd_pcm_hw_params_set_channels", self._pcm, params, width)
        return width


def select_channels(samples: bytearray, width: int, channels: list[int]) -> bytearray:
    """Without numpy, which would double the child's memory."""
    if channels == list(range(1, width + 1)):
        return samples
    chosen = bytearray(len(samples) // width * len(channels))
    source, target = memoryview(samples).cast("I"), memoryview(chosen).cast("I")
    for column, channel in enumerate(channels):
        target[column :: len(channels)] = source[channel - 1 :: width]
    return chosen


def input_name(card: str, pcm: str) -> str:
    """As PortAudio and the DJ software name it: less what the two names have in common."""
    words = pcm.split(" ")
    for start in range(len(card_words := card.split(" "))):
        pairs = zip(card_words[start:], words, strict=False)
        if shared := len(list(takewhile(lambda pair: pair[0] == pair[1], pairs))):
            words = words[shared:]
            break
    return f"{card}: {' '.join(words).strip().removeprefix('- ').removeprefix(': ') or '-'}"


def _card_inputs(card: int) -> Iterator[Input]:
    library = _library()
    with (
        _control(card) as control,
        _allocated("snd_ctl_card_info") as about,
        _allocated("snd_pcm_info") as pcm,
    ):
        _call("snd_ctl_card_info", control, about)
        is_loopback = _text("snd_ctl_card_info_get_driver", about) == "Loopback"
        device = c_int(-1)
        while _call("snd_ctl_pcm_next_device", control, byref(device)) == 0 and device.value >= 0:
            library.snd_pcm_info_set_device(pcm, device)
            library.snd_pcm_info_set_subdevice(pcm, 0)
            library.snd_pcm_info_set_stream(pcm, CAPTURE)
            if library.snd_ctl_pcm_info(control, pcm) == 0:
                address = f"hw:{card},{device.value}"
                name = input_name(
                    _text("snd_ctl_card_info_get_name", about), _text("snd_pcm_info_get_name", pcm)
                )
                subdevices = library.snd_pcm_info_get_subdevices_count(pcm) if is_loopback else 0
                yield Input(f"{name} ({address})", address, card, device.value, subdevices)


def _plugins() -> Iterator[str]:
    library, table, name = _library(), c_void_p(), c_char_p()
    _call("snd_config_update")
    _call("snd_config_search", c_void_p.in_dll(library, "snd_config"), b"pcm", byref(table))
    entry, end = (_pointer(f"snd_config_iterator_{which}", table) for which in ("first", "end"))
    while entry.value != end.value:
        _call("snd_config_get_id", _pointer("snd_config_iterator_entry", entry), byref(name))
        yield (name.value or b"").decode(errors="replace")
        entry = _pointer("snd_config_iterator_next", entry)


@contextmanager
def _opened(name: str) -> Iterator[tuple[c_void_p, c_void_p]]:
    """A device and its choices, as interleaved floats. ALSA may convert that, and nothing else."""
    converted = f'plug:{{SLAVE="{name}"}}', NO_AUTO_RESAMPLE | NO_AUTO_CHANNELS
    for spelling, mode in ((name, 0), converted):
        with ExitStack() as held:
            pcm, params = c_void_p(), held.enter_context(_allocated("snd_pcm_hw_params"))
            _call("snd_pcm_open", byref(pcm), spelling.encode(), CAPTURE, NONBLOCK | mode)
            held.callback(_library().snd_pcm_close, pcm)
            _call("snd_pcm_hw_params_any", pcm, params)
            if not (
                _library().snd_pcm_hw_params_set_access(pcm, params, RW_INTERLEAVED)
                or _library().snd_pcm_hw_params_set_format(pcm, params, FLOAT_LE)
            ):
                yield pcm, params
                return
    raise OSError(errno.EINVAL, "its samples cannot be converted")


@contextmanager
def explained(source: Input) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno in (errno.EBUSY, errno.EAGAIN):
            raise Unavailable(f'"{source.name}" is held by another program') from error
        raise Unavailable(f'"{source.name}" would not open: {error.strerror}') from error


def _channel_limit(params: c_void_p) -> int:
    channels = c_uint()
    _call("snd_pcm_hw_params_get_channels_max", params, byref(channels))
    return channels.value


def _nearest_rate(pcm: c_void_p, params: c_void_p, wanted: int) -> int:
    rate = c_uint(wanted)
    _call("snd_pcm_hw_params_set_rate_near", pcm, params, byref(rate), None)
    return rate.value


@contextmanager
def _control(card: int | None) -> Iterator[c_void_p]:
    control = c_void_p()
    _call("snd_ctl_open", byref(control), f"hw:{card}".encode(), NONBLOCK)
    try:
        yield control
    finally:
        _library().snd_ctl_close(control)


@contextmanager
def _allocated(kind: str) -> Iterator[c_void_p]:
    pointer = c_void_p()
    _call(f"{kind}_malloc", byref(pointer))
    try:
        yield pointer
    finally:
        getattr(_library(), f"{kind}_free")(pointer)


def _call(function: str, *arguments: object) -> int:
    if (result := int(getattr(_library(), function)(*arguments))) < 0:
        raise OSError(-result, os.strerror(-result))
    return result


def _pointer(function: str, argument: c_void_p) -> c_void_p:
    call = getattr(_library(), function)
    call.restype = c_void_p
    return c_void_p(call(argument))


def _text(function: str, argument: c_void_p) -> str:
    return ctypes.string_at(_pointer(function, argument)).decode(errors="replace")


@functools.cache
def _library() -> Any:
    """None on a system with no ALSA."""
    try:
        return ctypes.CDLL("libasound.so.2")
    except OSError:
        return None

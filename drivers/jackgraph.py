"""A view of a JACK server's graph, for what PortAudio and RtMidi do not tell.

Neither notices when its source or its server has gone. This client is never activated, so it is no
part of the audio graph, and looking only reads the server's shared memory.
"""

import ctypes
import functools
import os
import resource
import sys
import time
from typing import Any

from drivers.link import CLOSE_S, Link

CONNECT_S = 1.5
STUCK_S = 0.5
MAX_LOCKED_BYTES = 8 << 20  # Not 0: a client must lock a page for each of its peers.
CAPABILITIES_V3 = 0x20080522
CAP_IPC_LOCK = 14

# libjack frees a dead server's clients itself, so Python must never finalise them.
abandoned: list[object] = []


def client_name(job: str) -> str:
    """A name that no other client has, so that JACK does not alter it."""
    return f"setwatch-{job}-{os.getpid()}"


class JackGraph:
    def __init__(self, link: Link, client: Any) -> None:
        self.gone = False
        self._link = link
        self._client = client
        self._last_cycle = (-1, 0.0)
        client.set_shutdown_callback(self._on_shutdown)

    @classmethod
    def connect(cls, link: Link) -> "JackGraph | None":
        """None if no server is running. It never starts one."""
        if (jack := _library()) is None:
            return None
        try:
            with link.allow(CONNECT_S):
                return cls(link, jack.Client(client_name("watch"), no_start_server=True))
        except jack.JackError:
            return None

    @property
    def frame(self) -> int:
        """The server's 32-bit frame count at the start of its latest cycle."""
        return int(self._client.last_frame_time)

    @property
    def period(self) -> int:
        return int(self._client.blocksize)

    def stuck(self) -> bool:
        """Whether the server has run no cycle over the recent calls to this."""
        frame, now = self.frame, time.monotonic()
        if frame != self._last_cycle[0]:
            self._last_cycle = frame, now
        # PipeWire shows no frame count to a client that is not active.
        return frame != 0 and now - self._last_cycle[1] > STUCK_S

    def audio_sources(self) -> list[str]:
        return [port.name for port in self._client.get_ports(is_audio=True, is_output=True)]

    def midi_sources(self) -> list[str]:
        return [port.name for port in self._client.get_ports(is_midi=True, is_output=True)]

    def fed_inputs(self, client: str) -> list[bool]:
        """For each of a client's input ports, whether anything is connected to it."""
        ports = self._client.get_ports(f"^{client}:", is_input=True)
        return [bool(self._client.get_all_connections(port)) for port in ports]

    def sources_of(self, client: str) -> list[str]:
        return [port for port in self.audio_sources() if port.startswith(f"{client}:")]

    def rewire(self, source: str, client: str) -> None:
        """Feed our own client's inputs from the source's outputs, in order, and from nothing else.

        PortAudio takes a device's name as a pattern, so "deck" may get the ports of "my-deck".
        """
        inputs = self._client.get_ports(f"^{client}:", is_input=True)
        for output, port in zip(self.sources_of(source), inputs, strict=False):
            feeds = [feed.name for feed in self._client.get_all_connections(port)]
            for wrong in set(feeds) - {output}:
                self._client.disconnect(wrong, port)
            if output not in feeds:
                self._client.connect(output, port)

    def close(self) -> None:
        if self.gone:
            abandoned.append(self)
        else:
            with self._link.allow(CLOSE_S):
                self._client.close()

    def _on_shutdown(self, *_: object) -> None:
        self.gone = True


@functools.cache
def _library() -> Any:
    try:
        import jack
    except OSError:  # This machine has no JACK.
        return None
    _limit_memory_locks()
    return jack


def _limit_memory_locks() -> None:
    """Or libjack makes all of the server's memory, 100 MB or so, resident in this process too."""
    soft, hard = resource.getrlimit(resource.RLIMIT_MEMLOCK)
    if soft == resource.RLIM_INFINITY or soft > MAX_LOCKED_BYTES:
        resource.setrlimit(resource.RLIMIT_MEMLOCK, (MAX_LOCKED_BYTES, hard))
    if sys.platform == "linux":  # The limit does not bind root.
        libc = ctypes.CDLL(None)
        header, sets = (ctypes.c_uint32 * 2)(CAPABILITIES_V3, 0), (ctypes.c_uint32 * 6)()
        if libc.capget(header, sets) == 0:
            sets[0] &= ~(1 << CAP_IPC_LOCK)
            libc.capset(header, sets)

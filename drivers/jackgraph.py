"""A view of a JACK server's graph, for what PortAudio and RtMidi do not tell.

Neither notices when its source or its server has gone. This client is never activated, so it is no
part of the audio graph, and looking only reads the server's shared memory.
"""

import functools
import os
from types import ModuleType
from typing import Any

from drivers.link import CLOSE_S, Link

CONNECT_S = 1.5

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

    def audio_sources(self) -> list[str]:
        return [port.name for port in self._client.get_ports(is_audio=True, is_output=True)]

    def midi_sources(self) -> list[str]:
        return [port.name for port in self._client.get_ports(is_midi=True, is_output=True)]

    def fed_inputs(self, client: str) -> list[bool]:
        """For each of a client's input ports, whether anything is connected to it."""
        ports = self._client.get_ports(f"^{client}:", is_input=True)
        return [bool(self._client.get_all_connections(port)) for port in ports]

    def close(self) -> None:
        if self.gone:
            abandoned.append(self)
        else:
            with self._link.allow(CLOSE_S):
                self._client.close()

    def _on_shutdown(self, *_: object) -> None:
        self.gone = True


@functools.cache
def _library() -> ModuleType | None:
    try:
        import jack
    except OSError:  # This machine has no JACK.
        return None
    return jack

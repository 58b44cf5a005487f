"""A view of the graph of jackd or PipeWire, for what PortAudio and RtMidi do not tell.

Neither notices when its source or its server has gone. This client is never activated, so it is no
part of the audio graph, and looking only reads the server's shared memory.
"""

import ctypes
import ctypes.util
import functools
import os
import re
import resource
import select
import sys
import sysconfig
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from drivers.child import CLOSE_S, Parent

CONNECT_S = 1.5  # Short, since a call can hang for good while jackd comes up.
PIPEWIRE_CONNECT_S = 10.0  # The call may have to start the server.
LISTING_TRIES = 5
STUCK_S = 0.5
SHOW_S = 0.7
MAX_LOCKED_BYTES = 8 << 20  # Not 0: a client must lock a page for each of its peers.
CAPABILITIES_V3 = 0x20080522
CAP_IPC_LOCK = 14

# libjack frees a dead server's clients itself, so Python must never finalise them.
abandoned: list[object] = []


def client_name(job: str) -> str:
    """A name that no other client has, so that JACK does not alter it."""
    return f"setwatch-{job}-{os.getpid()}"


def await_shown(shows: Callable[[], bool]) -> None:
    """PipeWire shows a port or a connection only some time after it was made."""
    deadline = time.monotonic() + SHOW_S
    while not shows() and time.monotonic() < deadline:
        time.sleep(SHOW_S / 100)


class JackGraph:
    def __init__(self, parent: Parent, jack: Any) -> None:
        """Raises JackError if no server is running."""
        self._parent, self._error = parent, jack.JackError
        before = _open_sockets()
        self._client = jack.Client(client_name("watch"), no_start_server=True)
        # PipeWire calls no shutdown callback, but every server's sockets hang up when it dies.
        self._sockets = [os.dup(descriptor) for descriptor in _open_sockets() - before]
        self._hangups = select.poll()
        for descriptor in self._sockets:
            self._hangups.register(descriptor, select.POLLHUP)
        self.is_pipewire = "PipeWire" in jack.version_string()
        self._last_cycle = (-1, 0.0)

    @classmethod
    def connect(cls, parent: Parent) -> "JackGraph | None":
        """None if no server is running. It never starts one."""
        if (jack := load_jack()) is None:
            return None
        try:
            with parent.allow(PIPEWIRE_CONNECT_S if _loaded_library() else CONNECT_S):
                return cls(parent, jack)
        except jack.JackError:
            return None

    @property
    def gone(self) -> bool:
        return bool(self._hangups.poll(0))

    @property
    def counts_frames(self) -> bool:
        """PipeWire has a clock for each device, and this client may not be on the source's."""
        return not self.is_pipewire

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
        return self.counts_frames and now - self._last_cycle[1] > STUCK_S

    def audio_sources(self) -> list[str]:
        return self._names(lambda: self._client.get_ports(is_audio=True, is_output=True))

    def midi_sources(self) -> list[str]:
        return self._names(lambda: self._client.get_ports(is_midi=True, is_output=True))

    def inputs_of(self, client: str) -> list[str]:
        """This reads every port of the server, so keep the answer."""
        return self._names(lambda: self._client.get_ports(f"^{client}:", is_input=True))

    def feeds(self, port: str) -> list[str]:
        """The outputs that are connected to an input."""
        return self._names(lambda: self._client.get_all_connections(port))

    def audio_clients(self) -> dict[str, list[str]]:
        """The short names of the outputs of each program, card or sink."""
        clients: dict[str, list[str]] = {}
        for source in self.audio_sources():
            client, port = source.rsplit(":", 1) if self.is_pipewire else source.split(":", 1)
            clients.setdefault(client, []).append(port)
        return clients

    def wire(self, outputs: list[str], client: str) -> None:
        """Feed our own client's inputs from these outputs, in order, and from nothing else.

        PortAudio takes a device's name as a pattern, so "deck" may get the ports of "my-deck".
        """

        def is_wired() -> bool:
            """If not, it mends what is wrong."""
            feeds = {port: self.feeds(port) for port in self.inputs_of(client)}
            for output, port in zip(outputs, feeds, strict=False):
                with suppress(self._error):  # It was done already, and did not show yet.
                    for wrong in set(feeds[port]) - {output}:
                        self._client.disconnect(wrong, port)
                    if output not in feeds[port]:
                        self._client.connect(output, port)
            return list(feeds.values()) == [[output] for output in outputs]

        await_shown(is_wired)

    def close(self) -> None:
        if self.gone:
            abandoned.append(self)
        else:
            with self._parent.allow(CLOSE_S):
                self._client.close()
        for descriptor in self._sockets:
            os.close(descriptor)

    def _names(self, list_ports: Callable[[], list[Any]]) -> list[str]:
        for _ in range(LISTING_TRIES):
            with suppress(self._error):  # A port went while it was being listed.
                return [port.name for port in list_ports()]
        return []


def _open_sockets() -> set[int]:
    return {int(entry.name) for entry in Path("/dev/fd").iterdir() if entry.is_socket()}


def pipewire_advice(graph: JackGraph | None) -> list[str]:
    if not _pipewire_runs() or (graph and graph.is_pipewire):
        return []
    if _jackd_runs():
        return ["PipeWire's programs and sinks are left out while jackd is running"]
    return [
        "PipeWire is running, but its programs and sinks cannot be reached without its JACK "
        "library; on Debian or Ubuntu, run `apt install pipewire-jack`"
    ]


def library_outdated() -> bool:
    """Whether another server has come, which only a fresh process can load the library for."""
    return _server_library() != _loaded_library()


@functools.cache
def load_jack() -> Any:
    """The `jack` module, or None. Call it before loading anything else that uses JACK.

    They all get the library that is loaded first. That does what `pw-jack` would, and sets aside
    the copy in RtMidi's wheel, which cannot talk to PipeWire.
    """
    if not (path := _loaded_library() or ctypes.util.find_library("jack")):
        return None
    _limit_memory_locks()
    ctypes.CDLL(path, ctypes.RTLD_GLOBAL)
    set_pipewire_properties()
    try:
        return __import__("jack")
    except OSError:
        return None


def set_pipewire_properties(properties: str = "") -> None:
    """For the clients that are made from now on. By default each would fix the players' latency."""
    os.environ["PIPEWIRE_PROPS"] = f"{{ node.lock-quantum=false {properties} }}"


@functools.cache
def _loaded_library() -> str | None:
    return _server_library()


def _server_library() -> str | None:
    """PipeWire's, if that is the server to use. None is for the system's own."""
    return _pipewire_library() if _pipewire_runs() and not _jackd_runs() else None


def _pipewire_library() -> str | None:
    folders = (f"lib/{sysconfig.get_config_var('MULTIARCH')}", "lib64", "lib")
    paths = (Path("/usr", folder, "pipewire-0.3/jack/libjack.so.0") for folder in folders)
    return next((str(path) for path in paths if path.exists()), None)


def _pipewire_runs() -> bool:
    folder = os.environ.get("PIPEWIRE_RUNTIME_DIR") or os.environ.get("XDG_RUNTIME_DIR")
    name = os.environ.get("PIPEWIRE_REMOTE", "pipewire-0")
    return folder is not None and os.access(Path(folder, name), os.W_OK)


def _jackd_runs() -> bool:
    """From the kernel's list of sockets, since a killed server leaves its file behind."""
    name, user = re.escape(os.environ.get("JACK_DEFAULT_SERVER", "default")), os.getuid()
    try:
        sockets = Path("/proc/net/unix").read_text(errors="replace")
    except OSError:
        return False
    return bool(re.search(rf"(?m)/jack(_{name}_{user}|-{user}/{name}/jack)_0$", sockets))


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

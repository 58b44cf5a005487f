"""Events in, over ZeroMQ and OSC."""

import asyncio
import contextlib
import math
import socket
import time
from collections.abc import Iterable, Iterator
from ipaddress import ip_address, ip_network
from typing import Any

import zmq
import zmq.asyncio
from pythonosc.osc_bundle import OscBundle
from pythonosc.osc_message import OscMessage

from monitor.model.events import MAX_OSC_ARGS, Osc, Port
from monitor.model.schema import MAX_TEXT
from monitor.sources.inbox import EventRefused, Inbox


class Senders:
    def __init__(self, allowed: Iterable[str]) -> None:
        self.refused = 0
        self.allow(allowed)

    def allow(self, allowed: Iterable[str]) -> None:
        self._networks = [ip_network(sender, strict=False) for sender in allowed]

    def admit(self, host: str) -> bool:
        address = ip_address(host)
        address = getattr(address, "ipv4_mapped", None) or address
        listed = any(address in network for network in self._networks)
        self.refused += not listed
        return listed


class GuardedSocket(socket.socket):
    """To its reader, a stranger's datagram never came."""

    def __init__(self, bound: socket.socket, senders: Senders) -> None:
        super().__init__(fileno=bound.detach())
        self._senders = senders

    def recv(self, size: int, flags: int = 0, /) -> bytes:
        packet, (host, *_) = self.recvfrom(size, flags)
        if not self._senders.admit(host):
            raise BlockingIOError
        return packet


MAX_DATAGRAM_BYTES = 65_536
BUNDLE_HEAD_BYTES, SIZE_BYTES = 16, 4
# A flood waits in its sender's queue, and does not take the interpreter from the loop.
BUSY_S, REST_S = 0.002, 0.004


class Pacer:
    def __init__(self) -> None:
        self._busy_s = 0.0

    async def spend(self, seconds: float) -> None:
        self._busy_s += seconds
        if self._busy_s >= BUSY_S:
            await asyncio.sleep(self._busy_s * REST_S / BUSY_S)
            self._busy_s = 0.0


async def receive_events(puller: "zmq.Socket[bytes]", inbox: Inbox) -> None:
    link, pacer = zmq.asyncio.Socket.from_socket(puller), Pacer()
    while True:
        frames = await link.recv_multipart()
        started = time.thread_time()
        if len(frames) == 1:
            with contextlib.suppress(EventRefused):
                inbox.submit(frames[0])
        else:
            inbox.refuse("send each event as one frame")
        await pacer.spend(time.thread_time() - started)


async def receive_osc(link: socket.socket, port: str, inbox: Inbox) -> None:
    link.setblocking(False)
    inbox.put(Port(port, connected=True))
    loop, pacer = asyncio.get_running_loop(), Pacer()
    while True:
        packet = await loop.sock_recv(link, MAX_DATAGRAM_BYTES)
        started = time.thread_time()
        events = osc_events(port, packet)
        with contextlib.suppress(EventRefused):
            for event in events:
                inbox.submit_osc(event, len(packet) // len(events))
        await pacer.spend(time.thread_time() - started)


def osc_events(port: str, packet: bytes) -> list[Osc]:
    try:
        messages = list(_messages(packet))
    except Exception:  # python-osc lets decoding, index and recursion errors through as well
        return [Osc(port, "")]
    return [
        Osc(port, message.address[:MAX_TEXT], tuple(map(_plain, message.params[:MAX_OSC_ARGS])))
        for message in messages
    ]


def _messages(packet: bytes) -> Iterator[OscMessage]:
    """python-osc's own reader of bundles never returns if an element's size is negative."""
    if OscMessage.dgram_is_message(packet):
        yield OscMessage(packet)
        return
    if not OscBundle.dgram_is_bundle(packet):
        raise ValueError("neither a message nor a bundle")
    end = BUNDLE_HEAD_BYTES
    while end < len(packet):
        start = end + SIZE_BYTES
        end = start + int.from_bytes(packet[end:start])
        yield from _messages(packet[start:end])
    if end > len(packet):
        raise ValueError("the bundle is cut short")


def _plain(argument: Any) -> float | str | bool | None:
    """The argument as JSON can hold it."""
    if isinstance(argument, bool):
        return argument
    if isinstance(argument, int | float):
        return float(argument) if math.isfinite(argument) else None
    return argument[:MAX_TEXT] if isinstance(argument, str) else None

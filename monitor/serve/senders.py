"""Limits an OSC port that is beyond loopback to the senders that the config lists."""

import socket
from collections.abc import Iterable
from ipaddress import ip_address, ip_network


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

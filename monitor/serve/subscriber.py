"""The reading end of the daemon's ZeroMQ stream."""

import re
from collections.abc import Iterator
from typing import Any

import msgspec
import zmq

from monitor.config.serve import Zmq
from monitor.errors import InputError
from monitor.serve.curve import present_key

QUIET_MS = 1000

Message = tuple[str, dict[str, Any]]


def subscribe(address: str, settings: Zmq) -> Iterator[Message | None]:
    """Each topic and body, and None for every second that brings nothing."""
    context: zmq.Context[zmq.Socket[bytes]] = zmq.Context()
    with context, context.socket(zmq.SUB) as link:
        link.linger = 0
        link.subscribe(b"")
        link.ipv6 = "[" in address
        present_key(link, address, settings)
        try:
            link.connect(
                re.sub(r"//(\*|0\.0\.0\.0):", "//127.0.0.1:", address).replace("[::]", "[::1]")
            )
        except zmq.ZMQError as error:
            raise InputError(
                f"cannot connect to {address}: {error.strerror}; give it as tcp://HOST:PORT"
            ) from error
        while True:
            if not link.poll(QUIET_MS):
                yield None
                continue
            try:
                topic, body = link.recv_multipart()
                yield topic.decode(), msgspec.json.decode(body, type=dict[str, Any])
            except ValueError as error:
                raise InputError(f"{address} is not setwatch's zmq.publish address") from error

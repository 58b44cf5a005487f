"""Claims the daemon's addresses, before anything else starts."""

import errno
import fcntl
import os
import socket
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import zmq

from monitor.config.serve import Zmq
from monitor.errors import InputError
from monitor.event_json import MAX_EVENT_BYTES
from monitor.serve.addresses import split_address, zmq_is_local
from monitor.serve.curve import DOMAIN, demand_key

LINGER_MS = 200
PUBLISH_QUEUE = 1000  # per subscriber; ZeroMQ drops for one that falls further behind
EVENT_QUEUE = 32  # per sender, whose own queue then fills


def bind_zmq(
    context: "zmq.Context[Any]", kind: int, name: str, settings: Zmq, held: ExitStack
) -> "zmq.Socket[bytes]":
    """`name` is the key of [zmq] that holds the address."""
    key, address = f"zmq.{name}", getattr(settings, name)
    link: zmq.Socket[bytes] = context.socket(kind)
    # With a domain, ZeroMQ refuses its oldest protocol, which a web page's POST can pass for.
    link.zap_domain = DOMAIN.encode()
    if not zmq_is_local(address):
        demand_key(link, settings)
    link.ipv6 = "[" in address
    link.linger = LINGER_MS
    link.sndhwm = PUBLISH_QUEUE
    link.rcvhwm = EVENT_QUEUE
    # ZeroMQ hangs up on a larger frame. Up to here, an oversized event is refused and counted.
    link.maxmsgsize = 2 * MAX_EVENT_BYTES
    try:
        if address.startswith("ipc://"):
            # A second bind to an ipc path would succeed, and take it from the first daemon.
            path = Path(address.removeprefix("ipc://") + ".lock")
            lock = held.enter_context(path.open("w"))
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        link.bind(address)
    except (OSError, zmq.ZMQError) as error:
        link.close()
        raise _cannot_listen(key, address, error.errno, "tcp://127.0.0.1:PORT") from error
    return link


def bind_inet(kind: socket.SocketKind, key: str, address: str, held: ExitStack) -> socket.socket:
    host, port = split_address(key, address)
    host = "0.0.0.0" if host == "*" else host
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        if kind is socket.SOCK_STREAM:
            server = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
            return held.enter_context(server)
        link = held.enter_context(socket.socket(family, kind))
        link.bind((host, port))
    except OSError as error:
        raise _cannot_listen(key, address, error.errno, "127.0.0.1:PORT") from error
    return link


def _cannot_listen(key: str, address: str, code: int | None, form: str) -> InputError:
    if code in (errno.EADDRINUSE, errno.EWOULDBLOCK):
        return InputError(
            f"{address} is in use. Is setwatch running already? Stop that, or change {key}."
        )
    cause = os.strerror(code) if code and code > 0 else "no such host"
    return InputError(f"cannot listen on {address}: {cause}. Set {key} to {form}.")

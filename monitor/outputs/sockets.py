"""Claims the daemon's addresses, and refuses to listen on the network unguarded."""

import errno
import fcntl
import os
import re
import socket
from contextlib import ExitStack
from ipaddress import ip_address
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import zmq
from zmq.auth.thread import ThreadAuthenticator

from monitor.model.config import Config, OscPort, ZmqConfig
from monitor.model.errors import InputError
from monitor.model.event_json import MAX_EVENT_BYTES
from monitor.sources.receivers import GuardedSocket, Senders


def check_exposure(config: Config) -> None:
    """Raises InputError if anyone on the network could read the state or post events."""
    if not inet_is_local("http.listen", config.http.listen) and not config.http.token:
        raise InputError(
            f"http.listen is {config.http.listen}, which is beyond loopback, so it needs `token` "
            "under [http]; `setwatch keys` makes one. Or listen on 127.0.0.1."
        )
    zmq = config.zmq
    for key, address in ("zmq.publish", zmq.publish), ("zmq.events", zmq.events):
        if not zmq_is_local(address) and not (zmq.secret_key and zmq.clients):
            raise InputError(
                f"{key} is {address}, which is beyond loopback, so it needs CURVE: `secret_key` "
                "and the allowed `clients` under [zmq]; `setwatch keys` makes them. "
                "Or use tcp://127.0.0.1:PORT."
            )
    for osc in config.osc:
        if not inet_is_local("osc.listen", osc.listen) and not config.access.osc_senders:
            raise InputError(
                f"osc.listen is {osc.listen}, which is beyond loopback, and OSC has no passwords: "
                "list the senders' IP addresses in `osc_senders` under [access]. "
                "Or listen on 127.0.0.1."
            )


def is_loopback(host: str) -> bool:
    """Names are not looked up: what they stand for can change."""
    try:
        return ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


def inet_is_local(key: str, address: str) -> bool:
    return is_loopback(split_address(key, address)[0])


def zmq_is_local(address: str) -> bool:
    if tcp := re.fullmatch(r"tcp://\[?([^;\]]*)]?:[^:;]*", address):
        return is_loopback(tcp[1])
    # With no scheme or no port nothing can listen on it, and binding says so.
    return bool(re.fullmatch(r"ipc://.*|tcp://[^:]*", address)) or "://" not in address


def split_address(key: str, address: str) -> tuple[str, int]:
    try:
        parts = urlsplit(f"//{address}")
        if parts.hostname and parts.port is not None:
            return parts.hostname, parts.port
    except ValueError:
        pass
    shown = address.partition("?")[0]  # a pasted link holds the token
    raise InputError(f'{key} is "{shown}"; give a host and a port, such as 127.0.0.1:9470')


# CURVE, which guards the ZeroMQ addresses that are beyond loopback.

DOMAIN = "setwatch"


class _AllowList:
    def __init__(self, keys: set[bytes]) -> None:
        self._keys = keys

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


def admit_listed_clients(context: "zmq.Context[Any]", settings: ZmqConfig, held: ExitStack) -> None:
    """Call this before binding: with nobody to ask, CURVE lets every key in."""
    if not settings.secret_key:
        return
    own = zmq.curve_public(settings.secret_key.encode())  # for `tail` with the same config
    allowed = _AllowList({own, *(key.encode() for key in settings.clients)})
    authenticator = ThreadAuthenticator(context)
    authenticator.configure_curve_callback(DOMAIN, allowed)
    authenticator.start()
    held.callback(authenticator.stop)


def demand_key(link: "zmq.Socket[bytes]", settings: ZmqConfig) -> None:
    assert settings.secret_key, "check_exposure comes first"
    link.curve_server = True
    link.curve_secretkey = settings.secret_key.encode()


def present_key(link: "zmq.Socket[bytes]", address: str, settings: ZmqConfig) -> None:
    """For a subscriber, with a client's config or with the daemon's own."""
    guarded = settings.server_key or not (zmq_is_local(settings.publish) and zmq_is_local(address))
    if settings.secret_key and guarded:
        secret = settings.secret_key.encode()
        public = zmq.curve_public(secret)
        link.curve_secretkey, link.curve_publickey = secret, public
        link.curve_serverkey = settings.server_key.encode() if settings.server_key else public


# Binding.

LINGER_MS = 200
PUBLISH_QUEUE = 1000  # per subscriber; ZeroMQ drops for one that falls further behind
EVENT_QUEUE = 32  # per sender, whose own queue then fills


def bind_zmq(
    context: "zmq.Context[Any]", kind: int, name: str, settings: ZmqConfig, held: ExitStack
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


def bind_osc(osc: OscPort, senders: Senders, held: ExitStack) -> socket.socket:
    link = bind_inet(socket.SOCK_DGRAM, "osc.listen", osc.listen, held)
    if inet_is_local("osc.listen", osc.listen):
        return link
    return held.enter_context(GuardedSocket(link, senders))


class AddressInUse(InputError):
    """Another program listens there."""


def _cannot_listen(key: str, address: str, code: int | None, form: str) -> InputError:
    if code in (errno.EADDRINUSE, errno.EWOULDBLOCK):
        return AddressInUse(
            f"{address} is in use. Is setwatch running already? Stop that, or change {key}."
        )
    cause = os.strerror(code) if code and code > 0 else "no such host"
    return InputError(f"cannot listen on {address}: {cause}. Set {key} to {form}.")

"""CURVE, which guards the ZeroMQ addresses that are beyond loopback."""

from contextlib import ExitStack
from typing import Any

import zmq
from zmq.auth.thread import ThreadAuthenticator

from monitor.config.serve import Zmq
from monitor.serve.addresses import zmq_is_local

DOMAIN = "setwatch"


class _AllowList:
    def __init__(self, keys: set[bytes]) -> None:
        self._keys = keys

    def callback(self, domain: str, key: bytes) -> bool:
        return key in self._keys


def admit_listed_clients(context: "zmq.Context[Any]", settings: Zmq, held: ExitStack) -> None:
    """Call this before binding: with nobody to ask, CURVE lets every key in."""
    if not settings.secret_key:
        return
    own = zmq.curve_public(settings.secret_key.encode())  # for `tail` with the same config
    allowed = _AllowList({own, *(key.encode() for key in settings.clients)})
    authenticator = ThreadAuthenticator(context)
    authenticator.configure_curve_callback(DOMAIN, allowed)
    authenticator.start()
    held.callback(authenticator.stop)


def demand_key(link: "zmq.Socket[bytes]", settings: Zmq) -> None:
    assert settings.secret_key, "check_exposure comes first"
    link.curve_server = True
    link.curve_secretkey = settings.secret_key.encode()


def present_key(link: "zmq.Socket[bytes]", address: str, settings: Zmq) -> None:
    """For a subscriber, with a client's config or with the daemon's own."""
    guarded = settings.server_key or not (zmq_is_local(settings.publish) and zmq_is_local(address))
    if settings.secret_key and guarded:
        secret = settings.secret_key.encode()
        public = zmq.curve_public(secret)
        link.curve_secretkey, link.curve_publickey = secret, public
        link.curve_serverkey = settings.server_key.encode() if settings.server_key else public

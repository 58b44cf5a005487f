"""Tells loopback from the network, and refuses to listen on the network unguarded."""

import re
from ipaddress import ip_address
from urllib.parse import urlsplit

from monitor.config import Config
from monitor.errors import InputError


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

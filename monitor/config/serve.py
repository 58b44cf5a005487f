"""Where a live run listens and publishes, and who may reach it."""

import re
import string
from ipaddress import ip_network
from typing import Annotated

from msgspec import Meta

from monitor.schema import Name, Section

TOKEN = re.compile(r"[A-Za-z0-9._~+/=-]{16,}")
CURVE_KEY_DIGITS = 40
Z85_DIGITS = "0123456789" + string.ascii_letters + ".-:+=^!/*?&<>()[]{}@%$#"
Z85_LARGEST = [82, 23, 54, 12, 0]  # 2**32 - 1

Names = Annotated[tuple[Name, ...], Meta(max_length=256)]


class Zmq(Section, frozen=True):
    publish: Name = "tcp://127.0.0.1:9471"
    events: Name = "tcp://127.0.0.1:9472"
    secret_key: Name | None = None
    """This machine's CURVE key, for the addresses that are beyond loopback."""
    clients: Names = ()
    """The public keys that may connect to them."""
    server_key: Name | None = None
    """For `tail` on another machine: the daemon's public key."""

    def __post_init__(self) -> None:
        keys = {"`secret_key`": self.secret_key, "`server_key`": self.server_key}
        keys |= {f"key {number} of `clients`": key for number, key in enumerate(self.clients, 1)}
        for name, key in keys.items():
            if key is not None and not _is_curve_key(key):
                raise ValueError(f"{name} is not a CURVE key; `setwatch keys` makes them")
        if self.server_key and not self.secret_key:
            raise ValueError("`server_key` needs this machine's `secret_key` beside it")


class Http(Section, frozen=True):
    listen: Name = "127.0.0.1:9470"
    token: Name | None = None

    def __post_init__(self) -> None:
        if self.token is not None and not TOKEN.fullmatch(self.token):
            raise ValueError(
                "`token` needs 16 or more letters, digits or ._~+/=-; `setwatch keys` makes one"
            )


class Access(Section, frozen=True):
    osc_senders: Names = ()
    """The addresses or networks that may send to an OSC port that is beyond loopback."""

    def __post_init__(self) -> None:
        for sender in self.osc_senders:
            try:
                ip_network(sender, strict=False)
            except ValueError:
                raise ValueError(
                    f'`osc_senders` has {sender!r}; give an IP address, such as "192.168.1.20"'
                ) from None


def _is_curve_key(key: str) -> bool:
    """In Z85, each five digits stand for 32 bits."""
    if len(key) != CURVE_KEY_DIGITS or not set(key) <= set(Z85_DIGITS):
        return False
    digits = [Z85_DIGITS.index(digit) for digit in key]
    return all(digits[at : at + 5] <= Z85_LARGEST for at in range(0, len(digits), 5))

"""Tells systemd that the service is ready, alive, reloading or stopping."""

import contextlib
import os
import socket
import time


class Notifier:
    """Does nothing outside a `Type=notify` unit."""

    def __init__(self) -> None:
        address = os.environ.get("NOTIFY_SOCKET", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval_s = int(os.environ.get("WATCHDOG_USEC") or 0) / 2e6
        self._fed_at = float("-inf")

    def notify(self, message: str) -> None:
        if not self._address:
            return
        with (
            socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link,
            contextlib.suppress(OSError),  # a busy manager must not hold up the caller
        ):
            link.setblocking(False)
            link.sendto(message.encode(), self._address)

    def feed_watchdog(self) -> None:
        now = time.monotonic()
        if self._interval_s and now - self._fed_at >= self._interval_s:
            self._fed_at = now
            self.notify("WATCHDOG=1")

"""Tells systemd that the service is ready, alive, reloading or stopping."""

import os
import socket
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

FEEDS_PER_TIMEOUT = 4
MAX_STATUS = 500
PATIENCE_S = 5.0  # at boot the manager's queue can be full, and a lost READY fails the start


class SystemdNotifier:
    """Does nothing outside a `Type=notify` unit.

    Takes systemd's variables out of the environment, so that no child can speak for the service.
    """

    def __init__(self) -> None:
        address = os.environ.pop("NOTIFY_SOCKET", "")
        timeout_s = int(os.environ.pop("WATCHDOG_USEC", "") or 0) / 1e6
        watched_pid = int(os.environ.pop("WATCHDOG_PID", "") or os.getpid())
        self._reload_file = os.environ.pop("SETWATCH_RELOAD_FILE", None)
        self._address = "\0" + address[1:] if address.startswith("@") else address
        self._interval_s = timeout_s / FEEDS_PER_TIMEOUT if watched_pid == os.getpid() else 0
        self._fed_at = float("-inf")
        self._running = False
        self._lock = threading.Lock()

    def ready(self) -> None:
        with self._lock:
            self._running = True
            self._send("READY=1", PATIENCE_S)

    def stopping(self) -> None:
        with self._lock:
            self._running = False
            self._send("STOPPING=1", PATIENCE_S)

    @contextmanager
    def reloading(self) -> Iterator[None]:
        """For any thread. Silent during start-up, which its READY would cut short."""
        self._while_running(f"RELOADING=1\nMONOTONIC_USEC={time.monotonic_ns() // 1000}")
        refusal = ""
        try:
            yield
        except Exception as error:
            cause = " ".join(str(error).split())
            refusal = f"The last reload was refused, and the old config is in force: {cause}"
            raise
        finally:
            self._while_running(f"READY=1\nSTATUS={refusal[:MAX_STATUS]}")
            self._answer_reload(refusal)

    def feed_watchdog(self) -> None:
        """Never waits. If the manager is busy, the next call tries again."""
        now = time.monotonic()
        due = self._interval_s and now - self._fed_at >= self._interval_s
        if due and self._send("WATCHDOG=1", 0):
            self._fed_at = now

    def _answer_reload(self, refusal: str) -> None:
        """No message can fail a reload. The units' ExecReload waits for this file, and reads it."""
        if self._reload_file:
            with suppress(OSError):
                draft = Path(f"{self._reload_file}.new")
                draft.write_text(refusal, errors="replace")
                draft.replace(self._reload_file)

    def _while_running(self, message: str) -> None:
        with self._lock:
            if self._running:
                self._send(message, PATIENCE_S)

    def _send(self, message: str, patience_s: float) -> bool:
        if not self._address:
            return False
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link:
                link.settimeout(patience_s)
                link.connect(self._address)  # only a connected socket can wait for room
                link.send(message.encode(errors="replace"))
        except OSError:
            return False
        return True

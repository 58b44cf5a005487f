"""Delivery through a program of the user's, which may play fallback music for hours."""

import os
import signal
import subprocess
import time
from collections.abc import Sequence

from monitor.config.notify import Notify
from monitor.notify.courier import NotDelivered
from monitor.notify.message import Message
from monitor.notify.policy import Event
from monitor.words import printable

ON_ALERT, ON_RECOVERY = "command", "recovery_command"
STARTED_S = 2.0  # a program that lasts this long has started well
SYSTEMD_VARIABLES = ("NOTIFY_SOCKET", "WATCHDOG_", "LISTEN_", "JOURNAL_STREAM")


class Command:
    """Runs one at a time: `deliver` returns when the program ends."""

    def __init__(self, label: str, argv: Sequence[str], folder: str | None) -> None:
        self.label = label
        self.argv = argv
        self.folder = folder

    def deliver(self, message: Message) -> None:
        started = time.monotonic()
        process = self._start(message)
        status = _sample(process) if message.event is Event.TEST else process.wait()
        # A signal is someone stopping the music, and music that has played is not played again.
        if status > 0:
            at_once = time.monotonic() - started < STARTED_S
            raise NotDelivered(f"it exited with status {status}", retry=at_once)

    def _start(self, message: Message) -> "subprocess.Popen[bytes]":
        try:
            return subprocess.Popen(
                self.argv,
                cwd=self.folder,
                env=_environment(message),
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,  # what it prints may hold its secrets
                stderr=subprocess.DEVNULL,
                start_new_session=True,  # Ctrl-C on the monitor must not stop the music
            )
        except OSError as error:
            raise NotDelivered(f"it could not be started: {error.strerror}") from error


def commands_of(settings: Notify) -> list[Command]:
    given = [name for name in (ON_ALERT, ON_RECOVERY) if getattr(settings, name)]
    return [Command(name, getattr(settings, name), settings.command_dir) for name in given]


def _sample(process: "subprocess.Popen[bytes]") -> int:
    try:
        return process.wait(STARTED_S)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL)
        return process.wait()


def _environment(message: Message) -> dict[str, str]:
    details = {"EVENT": message.event.value, "TITLE": message.title, "MESSAGE": message.body}
    details |= dict.fromkeys(("KIND", "TAP", "PORT", "DETAIL", "DURATION_S"), "")
    if notice := message.notice:
        for name in ("kind", "tap", "port", "detail"):
            details[name.upper()] = printable(getattr(notice.alert, name) or "")
        details["DURATION_S"] = f"{notice.duration_s:.1f}"
    inherited = {k: v for k, v in os.environ.items() if not k.startswith(SYSTEMD_VARIABLES)}
    return inherited | {f"SETWATCH_{name}": value for name, value in details.items()}

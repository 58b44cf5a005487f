"""Tries the receivers out, before a night depends on them."""

import shutil
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from monitor.config import Config
from monitor.config.notify import Notify
from monitor.notify.command import commands_of
from monitor.notify.courier import Receiver, attempt_delivery
from monitor.notify.message import Message, booth_name
from monitor.notify.policy import Event
from monitor.notify.services import services_of


def check_receivers(settings: Notify) -> None:
    """Sends nothing. Raises ValueError, naming a receiver by its place and never by its text."""
    for service in services_of(settings.urls):
        if not service.usable:
            raise ValueError(
                f"notify.urls: {service.label} is not one that Apprise can use; write it like "
                "ntfys://ntfy.sh/TOPIC, or json://HOST:PORT/PATH for a webhook"
            )
    for command in commands_of(settings):
        program, folder = command.argv[0], Path(command.folder or ".")
        if not folder.is_dir():
            raise ValueError(f"notify.command_dir: {folder} is not a folder")
        if not shutil.which(folder.absolute() / program if "/" in program else program):
            raise ValueError(
                f"notify.{command.label}: its first word is not a program that can be run; "
                'there is no shell, so give each word apart, as in ["mpv", "fallback.flac"]'
            )


def send_test(config: Config) -> list[tuple[str, bool]]:
    """Each receiver's label, and whether it took the test. A command is stopped after 2 s."""
    settings = config.notify
    title = f"{booth_name(settings)}: a test from setwatch"
    message = Message(Event.TEST, title, "Alerts from this booth will arrive here.")

    def attempt(receiver: Receiver) -> tuple[str, bool]:
        return receiver.label, attempt_delivery(receiver, message) is None

    with ThreadPoolExecutor(max(1, len(settings.urls))) as pool:
        sent = pool.map(attempt, services_of(settings.urls))
        ran = list(map(attempt, commands_of(settings)))  # in turn, as the second undoes the first
        return [*sent, *ran]

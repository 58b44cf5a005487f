"""A notice in words."""

import socket
from datetime import datetime
from typing import NamedTuple

from monitor.alerts.table import ALERTS
from monitor.config.notify import Notify
from monitor.notify.policy import Event, Notice
from monitor.words import duration, printable


class Message(NamedTuple):
    event: Event
    title: str
    body: str
    notice: Notice | None = None


def booth_name(settings: Notify) -> str:
    return printable(settings.name or socket.gethostname())


def compose(notice: Notice, settings: Notify, at: datetime) -> Message:
    alert, length = notice.alert, duration(notice.duration_s)
    text, place = ALERTS[alert.kind], alert.tap or alert.port
    fault = f"{text.title} on {place}" if place else text.title
    if notice.event is Event.RECOVERY:
        headline = f"{fault} is over"
        often = f"It came {notice.times} times, for {length} in all."
        lines = [often if notice.times > 1 else f"It lasted {length}."]
    else:
        headline = fault if notice.event is Event.ALERT else f"{fault}, still"
        cause = f": {alert.detail}" if alert.detail else ""
        so_far = "" if length == duration(0) else f", for {length} so far"
        lines = [f"{fault}{so_far}{cause}.", text.remedy]
        if notice.flapping:
            settle = duration(settings.settle_s)
            lines.append(f"It keeps coming back, so it is over once it stays away for {settle}.")
    lines.append(f"As of {at:%H:%M:%S}.")  # a retry can make a message late
    title = f"{booth_name(settings)}: {printable(headline)}"
    return Message(notice.event, title, "\n".join(map(printable, lines)), notice)

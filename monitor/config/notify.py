"""Who is told of alerts, and when the venue is open."""

import re
from typing import Annotated

from msgspec import Meta

from monitor.alerts.facts import AlertKind
from monitor.alerts.table import ALERTS
from monitor.schema import Name, Section, Text

DAY_MINUTES = 24 * 60
WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
SPAN = re.compile(r"(\d\d?):([0-5]\d)\s*[-\u2013]\s*(\d\d?):([0-5]\d)")

Url = Annotated[str, Meta(min_length=1, max_length=8192)]
Argv = Annotated[tuple[Text, ...], Meta(max_length=256)]


class Notify(Section, frozen=True):
    name: Name | None = None
    """The booth's, in messages and on the page. Unset: the machine's."""
    urls: Annotated[tuple[Url, ...], Meta(max_length=32)] = ()
    kinds: tuple[AlertKind, ...] = tuple(kind for kind in AlertKind if ALERTS[kind].notifies)
    remind_s: Annotated[float, Meta(ge=1, le=86_400)] = 300.0
    settle_s: Annotated[float, Meta(ge=1, le=86_400)] = 300.0
    """A fault that keeps returning is over once it has stayed away this long."""
    retries: Annotated[int, Meta(ge=0, le=20)] = 4
    command: Argv = ()
    recovery_command: Argv = ()
    command_kinds: tuple[AlertKind, ...] = (AlertKind.SILENCE,)
    command_dir: Name | None = None
    """Where the commands run. Unset: the config's folder."""

    def __post_init__(self) -> None:
        if any("\0" in word for word in self.command + self.recovery_command):
            raise ValueError("a command cannot hold a NUL character")


class Hours(Section, frozen=True):
    """Each is "closed", or spans such as "12:00-15:00, 21:00-04:00". None at all: always open."""

    daily: Name | None = None
    """For the days that are not given."""
    monday: Name | None = None
    tuesday: Name | None = None
    wednesday: Name | None = None
    thursday: Name | None = None
    friday: Name | None = None
    saturday: Name | None = None
    sunday: Name | None = None

    def __post_init__(self) -> None:
        for day in ("daily", *WEEKDAYS):
            _spans(day, getattr(self, day))

    def on(self, weekday: int) -> list[tuple[int, int]]:
        """When it opens and closes, in minutes from that day's midnight. Monday is 0."""
        day = WEEKDAYS[weekday]
        return _spans(day, getattr(self, day) or self.daily)


def _spans(day: str, text: str | None) -> list[tuple[int, int]]:
    if text is None or text.strip().lower() == "closed":
        return []
    spans = []
    for part in text.split(","):
        if found := SPAN.fullmatch(part.strip()):
            opens, closes = (int(found[hour]) * 60 + int(found[hour + 1]) for hour in (1, 3))
        if not found or opens >= DAY_MINUTES or closes > DAY_MINUTES:
            raise ValueError(f'`{day}` is {text!r}; write it like "21:00-04:00", or "closed"')
        spans.append((opens, closes if closes > opens else closes + DAY_MINUTES))
    return spans

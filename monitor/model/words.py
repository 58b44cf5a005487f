"""Numbers and names as people read them."""

import re
import textwrap
from collections.abc import Sequence

UNKNOWN = "n/a"
MIN_TEXT_WIDTH = 30
# Control codes, line breaks, changes of direction and lone surrogates. Wide spaces and the joiners
# that some scripts need are left alone.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")


def number(value: float | None, digits: int = 1, unit: str = "", *, signed: bool = False) -> str:
    if value is None:
        return UNKNOWN
    return f"{value:{'+' if signed else ''}z.{digits}f} {unit}".strip()


def clock(seconds: float) -> str:
    """A time into the run, such as 1:02:03."""
    minutes, rest = divmod(int(abs(seconds)), 60)
    return f"{'-' * (seconds <= -1)}{minutes // 60}:{minutes % 60:02d}:{rest:02d}"


def printable(text: str) -> str:
    """Users' text with nothing left in it that a terminal would obey."""
    return CONTROLS.sub("\ufffd", text)


def duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.1f} s"
    minutes, rest = divmod(round(seconds), 60)
    return f"{minutes} min {rest} s" if minutes < 60 else f"{minutes // 60} h {minutes % 60} min"


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def times(count: int) -> str:
    return {1: "once", 2: "twice"}.get(count, f"{count} times")


def wrapped(text: str, width: int, lead: str = "") -> str:
    """A paragraph. `lead` opens its first line, and the others are indented as far."""
    width, indent = max(width, len(lead) + MIN_TEXT_WIDTH), " " * len(lead)
    lines = textwrap.fill(printable(text), width, initial_indent=lead, subsequent_indent=indent)
    return lines or lead.rstrip()


def columns(rows: Sequence[Sequence[str]]) -> str:
    """A plain table. rich's takes a second over a thousand rows."""
    cells = [[printable(cell) for cell in row] for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)

"""Numbers and names as people read them."""

UNKNOWN = "n/a"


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
    return "".join(character if character.isprintable() else "\ufffd" for character in text)

"""Finds a device or a port from a part of its name."""

import re
from collections.abc import Iterable, Sequence

# What ALSA numbers afresh at each plugging: "(hw:1,0)" has the card, and "24:0" the client.
PLUG_NUMBER = re.compile(r"(?<=\(hw:)\d+(?=,\d+\))|(?<= )\d+(?=:\d+$)")
ALSA_ADDRESS = re.compile(r" (\d+:\d+)$")
BARE_ADDRESS = re.compile(r"\(hw:\d+,\d+\)")  # Without its number, it would fit any card.
MAX_LISTED = 12


def fit(wanted: str, name: str) -> int:
    """How well a name fits, in any letter case: 0 is not at all, and an exact name is highest."""
    if wanted == name:
        return 6
    wanted, name = wanted.casefold().strip(), name.casefold().strip()
    stable_wanted, stable_name = PLUG_NUMBER.sub("", wanted), PLUG_NUMBER.sub("", name)
    bare = ALSA_ADDRESS.sub("", name)
    from_worst_to_best = (
        stable_wanted in stable_name and not BARE_ADDRESS.fullmatch(wanted),
        wanted in name,
        wanted in bare.split(":", 1),
        stable_wanted == stable_name or wanted == bare,
        wanted == name,
    )
    return max((rank for rank, fits in enumerate(from_worst_to_best, 1) if fits), default=0)


def best_matches(wanted: str, names: Iterable[str], rivals: Sequence[str] = ()) -> list[str]:
    """The names that fit best. Those that one of the `rivals` asks for more closely are its own."""

    def claim(asked: str, name: str) -> tuple[int, int]:
        return fit(asked, name), len(asked)

    fits = [
        (fit(wanted, name), name)
        for name in names
        if all(claim(rival, name) <= claim(wanted, name) for rival in rivals)
    ]
    best = max((rank for rank, _ in fits), default=0)
    return [name for rank, name in fits if rank == best > 0]


def listed(names: Sequence[str]) -> str:
    """Names as they appear in a message."""
    shown = ", ".join(f'"{name}"' for name in names[:MAX_LISTED]) or "none"
    return shown if len(names) <= MAX_LISTED else f"{shown} and {len(names) - MAX_LISTED} more"

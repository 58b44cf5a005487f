"""Remembers what the AI has just sent, to know it when it comes back on a human's port."""

from collections.abc import Hashable
from math import inf

ECHO_S = 0.1
"""Room for a trip through the DJ software. No hand repeats a value this soon."""
CUE_S = 0.5
"""A motor has begun to turn this soon after play is pressed."""
GENERATION_S = 1.0
MAX_GENERATION = 20_000


class Echoes:
    """Two generations of messages: dropping the older one whole keeps memory flat at no cost."""

    def __init__(self) -> None:
        self._young: dict[Hashable, float] = {}
        self._old: dict[Hashable, float] = {}
        self._born = self._pressed_s = -inf

    def sent(self, t: float, message: Hashable, press: bool) -> None:
        if press:
            self._pressed_s = t
        if t - self._born > GENERATION_S or len(self._young) >= MAX_GENERATION:
            self._old, self._young, self._born = self._young, {}, t
        self._young[message] = t

    def explain(self, t: float, message: Hashable) -> bool:
        sent = self._young.get(message)
        return t - (self._old.get(message, -inf) if sent is None else sent) <= ECHO_S

    def cued(self, t: float) -> bool:
        """Whether the AI may just have started a deck, and with it a motorised platter."""
        return t - self._pressed_s <= CUE_S

"""Buttons. Each method returns when the gesture began, or None if there is none."""

from math import inf

TAP_S = 1.0
"""A button that is down in a dump and up this soon was being pressed."""
HOLD_S = 10.0
"""A finger seldom stays on a button for longer."""
STEADY = 0.1
"""Gaps that differ by less than this share come from a timer."""


class Button:
    """A press counts and a release does not. A press in doubt is settled by a prompt release."""

    __slots__ = ("_dumped", "_gap", "_release_by", "_t", "down")

    def __init__(self) -> None:
        self._t = self._release_by = -inf
        self._gap = inf
        self._dumped = True
        self.down = False

    def press(self, t: float) -> float | None:
        gap = t - self._t if self.down else inf
        keep_alive = gap <= HOLD_S and abs(gap - self._gap) <= STEADY * gap
        self._t, self._gap, self._release_by = t, gap, -inf
        self.down, self._dumped = True, False
        return None if keep_alive else t

    def suspect(self, t: float, dumped: bool) -> None:
        """It reads as down, which may be a report of its state and no press."""
        if not self.down:
            self._t, self._release_by = t, t + (TAP_S if dumped else HOLD_S)
            self.down, self._dumped = True, dumped

    def release(self, t: float, may_latch: bool) -> float | None:
        tapped = t <= self._release_by
        # Down for longer than a finger stays: this is a latch going off, or a fader cut.
        unlatched = may_latch and self.down and not self._dumped and t - self._t > HOLD_S
        self._release_by, self.down = -inf, False
        if tapped:
            return self._t
        return t if unlatched else None

"""Jog wheels and endless knobs, which report how far they turned, and the motors that turn some.

Each `turn` takes a stamped value. It returns when the gesture began, or None if there is none.
"""

from math import inf

from monitor.control.gestures.motion import JITTER_STEPS
from monitor.control.midi import TOP

ONE_TICK = frozenset({1, 63, 65, 127})
"""A single tick either way: two's complement (1, 127), offset (65, 63) or sign bit (1, 65)."""
AT_REST = frozenset({0, 64})
"""No encoder reports that it has not turned, so these come from a pot."""
TICKS = frozenset([*range(1, 16), *range(49, 80), *range(113, 128)]) - AT_REST
SPIN_GAP_S, CLICK_GAP_S = 0.04, 2.0
"""The longest gaps within a wheel's spin, and between a knob's clicks."""
BRISK_GAP_S = 0.45
"""Keep-alives seldom come faster."""
SPIN_REPEATS, CLICK_REPEATS = 3, 4
"""More than a noisy pot is likely to repeat before it gives itself away."""
SURE_REPEATS = 20
"""Enough to outweigh a value that no encoder sends, as in a dump."""
UNEVEN = 0.2
"""Gaps that differ by more than this share come from no timer."""
MACHINE_S = 15.0
"""No hand clicks a knob one way for this long without a break."""


def side_of(value: int) -> int:
    """In every encoding, the two directions fall in different quarters of the range."""
    return value // 32


class Ticks:
    """A control that may be a relative encoder. Those repeat a value; a pot that reports only
    changes cannot, and a keep-alive does so slowly, evenly and for ever."""

    def __init__(self) -> None:
        self._t = self._spin_start = self._click_start = self._same_since = -inf
        self._gap = inf
        self._value = -TOP
        self._spins = self._clicks = self._same = self._handlike = 0
        self.wobbles = self._proven = False
        self.absolute = False
        self.pause_s = 0.0
        """Above 0, the last gesture may be a keep-alive, and only such a pause confirms it."""

    def turn(self, t: float, value: int) -> float | None:
        gap, before = t - self._t, self._value
        self._t, self._value = t, value
        if value != before or gap > CLICK_GAP_S:
            self._same, self._same_since = 0, t
        if value not in TICKS:
            self.absolute = not self._proven
            self._t = -inf
            return None
        single = value in ONE_TICK and before in ONE_TICK
        if gap > SPIN_GAP_S and not single and 0 < abs(value - before) <= JITTER_STEPS:
            self.wobbles = True  # a wheel that turns this slowly sends single ticks
        self._count_spin(t, gap, value == before)
        self._count_click(t, gap if single else inf, abs(value - before))
        return None if self.absolute else self._verdict(t)

    def _count_spin(self, t: float, gap: float, repeat: bool) -> None:
        if gap > SPIN_GAP_S:
            self._spin_start, self._spins, self._same = t, 0, 0
        elif repeat:
            self._spins += 1
            self._same += 1
        if self._same >= SURE_REPEATS:
            self._proven, self.absolute = True, False

    def _count_click(self, t: float, gap: float, step: int) -> None:
        if gap > CLICK_GAP_S:
            self._click_start, self._clicks, self._handlike, self._gap = t, 0, 0, inf
            return
        # Between 63 and 65 it may be a pot that skipped 64, so the count starts again.
        self._clicks = 0 if step == 2 else self._clicks + (step == 0)
        even = self._gap == inf or abs(gap - self._gap) <= UNEVEN * gap
        self._handlike += gap < BRISK_GAP_S or not even
        self._gap = gap

    def _verdict(self, t: float) -> float | None:
        if self._spins >= SPIN_REPEATS:
            self.wobbles, self.pause_s = False, 0.0
            return self._spin_start
        if self._clicks < CLICK_REPEATS or self.wobbles or t - self._same_since > MACHINE_S:
            return None
        # Faders rest at the top of their travel, and some repeat that value at any pace.
        sure = self._handlike > 1 and self._value != TOP
        self.pause_s = 0.0 if sure else max(2 * self._gap, BRISK_GAP_S)
        return self._click_start


JITTER_TICKS = 2


class Encoder:
    """A control that is known to be relative. Bass shakes a jog wheel to and fro; a hand turns it
    one way."""

    __slots__ = ("_jitter", "_side", "_start", "_t", "ticks")

    def __init__(self, jitter: int | None) -> None:
        self._jitter = JITTER_TICKS if jitter is None else jitter
        self._t = self._start = -inf
        self._side = self.ticks = 0

    def turn(self, t: float, value: int) -> float | None:
        if value in AT_REST:
            return None
        side = side_of(value)
        if side != self._side or t - self._t > CLICK_GAP_S:
            self._side, self._start, self.ticks = side, t, 0
        self._t = t
        self.ticks += 1
        return self._start if self.ticks > self._jitter else None


UNBROKEN_S = 0.1
"""A turning platter is never quiet for longer."""
LATE = 1.5
"""A timer's message is never later than this many of its periods."""
NUDGE_S = 10.0
"""Turning that may be a machine's was a hand's if it stops within this time."""
MOTOR_S = 60.0
"""No hand spins a wheel one way for this long without a break."""


class Motor:
    """Whether a stream of ticks comes from a machine: a platter's motor, or a keep-alive."""

    __slots__ = ("_longest_gap", "_side", "_since", "_t", "cued", "forward")

    def __init__(self, opened_s: float) -> None:
        self._t = self._since = opened_s
        self._longest_gap = 0.0
        self._side: int | None = None
        self.forward: int | None = None
        """The side on which a motor has been seen to turn it. A hand can still turn it back."""
        self.cued = False
        """This spin began just after the AI pressed something, which may have been play."""

    def drives(self, t: float, value: int, cued: bool) -> bool:
        gap, self._t, side = t - self._t, t, side_of(value)
        if gap > UNBROKEN_S or side != self._side:
            self._since, self._side, self.cued = t, side, cued and gap > UNBROKEN_S
        if t - self._since > (NUDGE_S if self.cued else MOTOR_S):
            self.forward = side
        # What has kept its pace ever since the port opened was running before that.
        self._longest_gap = max(self._longest_gap, gap)
        always = self._longest_gap <= max(UNBROKEN_S, LATE * min(gap, BRISK_GAP_S))
        return always or side == self.forward

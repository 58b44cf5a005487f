"""The ways in which a hand moves one control, each told from the noise that resembles it.

Every detector takes a stamped value. It returns when the gesture began, or None if there is none.
"""

from collections import deque
from math import inf

from monitor.control.midi import TOP

JITTER_STEPS = 4
"""Peak to peak, so two steps either way."""
CHATTER_STEPS = 2
"""Added for a pot that has been heard wobbling, since the middle of its wobble drifts too."""
TRAVEL_WINDOW_S = 10.0
"""Travel that takes longer than this is drift."""
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.15, 2.5
PAUSE_GAPS = 3
"""A move has paused when its next step is this many times later than its pace predicts."""


class Fader:
    """An absolute control: a hand takes it further than it wobbles."""

    __slots__ = ("_direction", "_jitter", "_left", "_moving", "_steps", "position", "reversals")

    def __init__(self, jitter: int | None) -> None:
        self._jitter = JITTER_STEPS if jitter is None else jitter
        self._left: dict[int, float] = {}  # when it last left each recent position
        self._steps: deque[float] = deque(maxlen=16)  # when it stepped, since it last turned
        self._direction = 0
        self._moving = False
        self.position: int | None = None
        self.reversals = 0

    def place(self, t: float, position: int) -> None:
        """Take a position as a report, not as travel."""
        self.position, self._direction, self._moving = position, 0, False
        self._left.clear()
        self._steps.clear()
        self._steps.append(t)

    def move(self, t: float, position: int) -> float | None:
        before = self.position
        if before is None:
            self.place(t, position)
            return None
        if position == before:
            return None
        self.position = position
        self._step(t, 1 if position > before else -1, abs(position - before) > self._jitter)
        if self._moving:
            return t
        self._left = {at: left for at, left in self._left.items() if t - left <= TRAVEL_WINDOW_S}
        self._left[before] = t
        travel = max(position - min(self._left), max(self._left) - position)
        if travel <= self._jitter + (CHATTER_STEPS if self.reversals > 1 else 0):
            return None
        self._moving, self.reversals = True, 0
        self._left.clear()
        return self._start()

    def _step(self, t: float, direction: int, jumped: bool) -> None:
        steps = self._steps
        if direction == -self._direction:
            self.reversals += 1
            self._moving = False
            steps.clear()
        elif jumped and t - steps[-1] > 2 * SHORTEST_PAUSE_S:
            steps.clear()
        elif self._moving:
            pace = steps[-1] - steps[-2] if len(steps) > 1 else 0.0
            self._moving = t - steps[-1] <= _pause(pace)
        self._direction = direction
        steps.append(t)

    def _start(self) -> float:
        """Walks back over the steps that keep the move's pace, so earlier wobble is left out."""
        end = start = self._steps[-1]
        for gaps, earlier in enumerate(list(self._steps)[-2::-1]):
            if start - earlier > (_pause((end - start) / gaps) if gaps else LONGEST_PAUSE_S):
                break
            start = earlier
        return start


def _pause(pace: float) -> float:
    return min(LONGEST_PAUSE_S, max(SHORTEST_PAUSE_S, PAUSE_GAPS * pace))


GLIDE_STEPS, LONG_GLIDE_STEPS, QUIET_GLIDE_STEPS = 12, 30, 5
"""Steps one way: that carry it right round, that need not, and from a control with no wobble."""
GLIDE_STRIDE = 24
CUT_STEPS, CUT_TRAVEL, CUT_STRIDE, CUT_S = 2, 48, 112, 0.25


class LowByte:
    """The low seven bits of a 14-bit control. Noise throws them anywhere, but not in one direction
    for long."""

    __slots__ = ("_direction", "_start", "_steps", "_t", "_travel", "_turned", "_value")

    def __init__(self) -> None:
        self._value: int | None = None
        self._t = self._start = -inf
        self._direction = self._steps = self._travel = 0
        self._turned = False

    def move(self, t: float, value: int, certain: bool) -> float | None:
        """If it is not `certain` to be a low byte it may be a fader, and less will convince."""
        before = self._value
        if value == before:
            return None
        gap, self._t, self._value = t - self._t, t, value
        step = value - (value if before is None else before)
        if certain:
            step = (step + 64) % 128 - 64
        direction = (step > 0) - (step < 0)
        turned = direction * self._direction < 0
        self._turned |= turned and gap <= TRAVEL_WINDOW_S
        leapt = abs(step) > (GLIDE_STRIDE if certain else CUT_STRIDE)
        if turned or leapt or gap > LONGEST_PAUSE_S:
            self._start, self._steps, self._travel = t, 0, 0
            self._direction = 0 if gap > TRAVEL_WINDOW_S else direction
            return None
        self._direction = direction
        self._steps += 1
        self._travel += abs(step)
        if certain:
            needed = GLIDE_STEPS if self._travel > TOP else LONG_GLIDE_STEPS
        elif self._turned:
            needed = GLIDE_STEPS
        else:
            cut = self._travel >= CUT_TRAVEL and t - self._start <= CUT_S
            needed = CUT_STEPS if cut else QUIET_GLIDE_STEPS
        return self._start if self._steps >= needed else None


ONE_TICK = frozenset({1, 63, 65, 127})
"""A single tick either way: two's complement (1, 127), offset (65, 63) or sign bit (1, 65)."""
AT_REST = frozenset({0, 64})
TICKS = frozenset([*range(1, 16), *range(49, 80), *range(113, 128)]) - AT_REST
SPIN_GAP_S, BRISK_GAP_S, CLICK_GAP_S = 0.04, 0.45, 2.0
SPIN_REPEATS, CLICK_REPEATS, SURE_REPEATS = 3, 4, 20
UNEVEN = 0.2
MACHINE_S = 15.0
"""No hand spins a wheel, or sends one value, for this long without a break."""


class Ticks:
    """A control that may be a relative encoder. Those repeat a value; a pot that reports only
    changes cannot, and a keep-alive does so slowly and evenly."""

    __slots__ = (
        "_click_start", "_clicks", "_gap", "_proven", "_same", "_same_since", "_spin_start",
        "_spins", "_t", "_uneven", "_value", "_wobbles", "absolute",
    )  # fmt: skip

    def __init__(self) -> None:
        self._t = self._spin_start = self._click_start = self._same_since = -inf
        self._gap = inf
        self._value = -TOP
        self._spins = self._clicks = self._same = self._uneven = 0
        self._wobbles = self._proven = False
        self.absolute = False

    def turn(self, t: float, value: int) -> float | None:
        gap, before = t - self._t, self._value
        self._t, self._value = t, value
        repeat = value == before and gap <= CLICK_GAP_S
        if not repeat:
            self._same, self._same_since = 0, t
        if value not in TICKS:
            self.absolute = not self._proven
            self._t = -inf
            return None
        clicks = value in ONE_TICK and before in ONE_TICK
        if gap > SPIN_GAP_S:
            self._spin_start, self._spins, self._same = t, 0, 0
            self._wobbles |= 0 < abs(value - before) <= JITTER_STEPS and not clicks
        elif repeat:
            self._spins += 1
            self._same += 1
        if gap > CLICK_GAP_S or not clicks:
            self._click_start, self._clicks, self._uneven, self._gap = t, 0, 0, inf
        else:
            # Between 63 and 65 it may be a pot that skipped 64, so the count starts again.
            self._clicks = 0 if abs(value - before) == 2 else self._clicks + repeat
            even = self._gap == inf or abs(gap - self._gap) <= UNEVEN * gap
            self._uneven += gap < BRISK_GAP_S or not even
            self._gap = gap
        machine = t - min(self._same_since, self._spin_start) > MACHINE_S
        return None if machine else self._verdict()

    def _verdict(self) -> float | None:
        if self._same >= SURE_REPEATS:
            self._proven, self.absolute = True, False
        if self.absolute:
            return None
        if self._spins >= SPIN_REPEATS:
            self._wobbles = False
            return self._spin_start
        clicked = self._clicks >= CLICK_REPEATS and self._uneven > 1
        return self._click_start if clicked and not self._wobbles else None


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
        side = value // 32  # in every encoding, the two directions fall in different quarters
        if side != self._side or t - self._t > CLICK_GAP_S:
            self._side, self._start, self.ticks = side, t, 0
        self._t = t
        self.ticks += 1
        return self._start if self.ticks > self._jitter else None


TAP_S, HOLD_S = 0.4, 10.0
STEADY = 0.1


class Button:
    """A press counts and a release does not. A press in doubt is settled by a prompt release."""

    __slots__ = ("_gap", "_release_by", "_t", "down")

    def __init__(self) -> None:
        self._t = self._release_by = -inf
        self._gap = inf
        self.down = False

    def press(self, t: float) -> float | None:
        gap = t - self._t if self.down else inf
        keep_alive = gap <= HOLD_S and abs(gap - self._gap) <= STEADY * gap
        self._t, self._gap, self._release_by, self.down = t, gap, -inf, True
        return None if keep_alive else t

    def suspect(self, t: float, wait_s: float) -> None:
        """It reads as down, which may be a report of its state and no press."""
        if not self.down:
            self._t, self._release_by, self.down = t, t + wait_s, True

    def release(self, t: float) -> float | None:
        tapped = t <= self._release_by
        self._release_by, self.down = -inf, False
        return self._t if tapped else None

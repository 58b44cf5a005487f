"""The kinds of control, and how a hand on each is told from noise and from a machine."""

from collections import deque
from math import inf

from monitor.model.midi import TOP

# Buttons. A method that judges returns when the gesture began, or None if there is none.

SHORTEST_TAP_S, LONGEST_TAP_S = 0.04, 0.4
TAP_S = 1.0
"""A button that is down in a dump and up this soon was being pressed."""
HOLD_S = 10.0
"""A finger seldom stays on a button for longer."""


def lasts_a_tap(seconds: float) -> bool:
    return SHORTEST_TAP_S <= seconds <= LONGEST_TAP_S


class Button:
    """A press counts and a release does not. A press in doubt is settled by a prompt release."""

    __slots__ = ("_dumped", "_release_by", "_t", "down", "springs")

    def __init__(self) -> None:
        self._t = self._release_by = -inf
        self._dumped = True
        self.down = self.springs = False

    def press(self, t: float) -> None:
        self._t, self._release_by = t, -inf
        self.down, self._dumped = True, False

    def is_tapped(self, t: float) -> bool:
        """Whether a release at this time is like a finger's."""
        return self.down and lasts_a_tap(t - self._t)

    def suspect(self, t: float, dumped: bool) -> None:
        """It reads as down, which may be a report of its state and no press."""
        if not self.down:
            self._t, self._release_by = t, t + (TAP_S if dumped else HOLD_S)
            self.down, self._dumped = True, dumped

    def release(self, t: float, may_latch: bool) -> float | None:
        tapped = t <= self._release_by
        # Down for longer than a finger stays: this is a latch going off, or a fader cut.
        unlatched = may_latch and self.down and not self._dumped and t - self._t > HOLD_S
        self._release_by, self.down, self.springs = -inf, False, True
        if tapped:
            return self._t
        return t if unlatched else None


TAP_GAP_S = 2.0
TAP_PROOF = 5
"""Taps and controls together: four taps on one control, three on two, or one each on three."""


class BinaryButtons:
    """A port's CC buttons that send 1 and 0. So does a closed fader that flickers, but seldom for
    just as long as a tap, several times running."""

    def __init__(self) -> None:
        self._t = self._start = -inf
        self._taps = 0
        self._controls: set[object] = set()
        self._flickers = False

    def blip(self, control: object, raised_s: float, like_a_tap: bool) -> float | None:
        self._flickers |= not like_a_tap
        if raised_s - self._t > TAP_GAP_S:
            self._start, self._taps, self._controls = raised_s, 0, set()
        self._t = raised_s
        self._taps += 1
        self._controls.add(control)
        proven = not self._flickers and self._taps + len(self._controls) >= TAP_PROOF
        return self._start if proven else None


# Faders and pots, which report where they are: a hand told from the wobble that resembles it.
# Every detector takes a stamped value. It returns when the gesture began, or None if there is none.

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
        if self._moving:  # a move that keeps its pace need not prove itself again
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
        elif jumped and t - steps[-1] > 2 * SHORTEST_PAUSE_S:  # it leapt from rest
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


GLIDE_STEPS = 12
"""Noise next to never takes this many steps one way."""
LONG_GLIDE_STEPS = 30
"""Asked of a glide that stays within one step of the high byte, as drift may."""
QUIET_GLIDE_STEPS = 5
"""Enough from a control that has never turned back, and so is not noisy."""
GLIDE_STRIDE = 24
"""A longer step of a low byte is noise, or a fast move that the high byte will show."""
CUT_STEPS, CUT_TRAVEL, CUT_S = 2, 48, 0.25
"""A fast cut is over in three messages, but goes further than noise does."""
CUT_STRIDE = 112
"""A longer step is a low byte that wraps round."""


def short_way(step: int) -> int:
    """The step of a value that wraps round."""
    return (step + 64) % 128 - 64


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
            step = short_way(step)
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
        return self._start if self._steps >= self._steps_needed(t, certain) else None

    def _steps_needed(self, t: float, certain: bool) -> int:
        if certain:
            return GLIDE_STEPS if self._travel > TOP else LONG_GLIDE_STEPS
        if self._turned:
            return GLIDE_STEPS
        cut = self._travel >= CUT_TRAVEL and t - self._start <= CUT_S
        return CUT_STEPS if cut else QUIET_GLIDE_STEPS


# Tells a machine from a hand by its pace: a platter's motor, a keep-alive, a counter.

UNBROKEN_S = 0.1
"""A turning platter is never quiet for longer."""
BRISK_GAP_S = 0.45
"""Keep-alives seldom come faster."""
LONGEST_GAP_S = 11.0
"""Any slower, and the AI has the set back before the next beat."""
LATE = 1.5
"""A timer's message is never later than this many of its periods."""
BREAK_GAPS = 3
LAP_S = 0.9
"""Speed is measured from one message to the first that is this much later."""
UNEVEN = 0.2
"""Speeds or gaps that differ by more than this share come from no timer."""
EXACT_S = 0.01
"""Most of a machine's laps repeat the last one so closely, and under half of a drummer's."""
PROOF, SUSPECT_PROOF = 30, 10
"""By how many the exact laps must outnumber the others. Fewer will do for what has run since the
port opened, or began when the AI pressed something."""
LONG_RUN_LAPS, LONG_RUN_TRAVEL = 60, 600
"""No hand keeps even a rough pace for so long and so far."""


class MachinePace:
    """Follows a run of messages with one heading. A machine's heading is remembered."""

    def __init__(self, opened_s: float, least_travel: int = 0) -> None:
        self._least_travel = least_travel
        self._t = self._lap_s = opened_s
        self._gap = inf
        self._longest_gap = self._speed = 0.0
        self._lap_travel = self._even_laps = self._lead = 0
        self.since = -inf
        self.heading: int | None = None
        self.travel = 0
        self.forward: int | None = None
        """The heading on which a machine has driven it. A hand can still turn it back."""
        self.after_ai_press = False
        """This spin began just after the AI pressed something, which may have been play."""

    def receive(self, t: float, heading: int, travel: int, after_ai_press: bool) -> None:
        gap, self._t = t - self._t, t
        if gap > self._longest_gap:
            self._longest_gap = gap
        broken = heading != self.heading
        if broken or gap > UNBROKEN_S:
            self.after_ai_press = after_ai_press and gap > UNBROKEN_S
            broken = broken or gap > min(LONGEST_GAP_S, max(BRISK_GAP_S, BREAK_GAPS * self._gap))
        if broken:
            self.heading, self._gap = heading, inf
            self.restart(t)
            return
        self._gap = gap
        self.travel += travel
        if t - self._lap_s >= LAP_S:
            self._end_lap(t)

    def restart(self, t: float) -> None:
        self.since = self._lap_s = t
        self.travel = self._lap_travel = self._even_laps = self._lead = 0

    @property
    def driven(self) -> bool:
        return self.heading == self.forward

    @property
    def was_running(self) -> bool:
        """What has kept a brisk pace ever since the port opened was running before that."""
        return self._longest_gap <= max(UNBROKEN_S, LATE * min(self._gap, BRISK_GAP_S))

    def _end_lap(self, t: float) -> None:
        lap_s, gap = t - self._lap_s, self._gap
        speed = (self.travel - self._lap_travel) / lap_s
        change = abs(self._speed / speed - 1)
        self._speed, self._lap_s, self._lap_travel = speed, t, self.travel
        if change > UNEVEN:
            self._even_laps = self._lead = 0
            return
        # A stream's travel is rounded to whole ticks.
        exact = change * lap_s <= EXACT_S + (1 / speed if gap <= UNBROKEN_S else 0.0)
        self._lead = max(0, self._lead + (1 if exact else -1))
        self._even_laps += 1
        suspect = self.after_ai_press or self._longest_gap <= max(UNBROKEN_S, LATE * gap)
        timed = self._lead >= (SUSPECT_PROOF if suspect else PROOF)
        long_run = self._even_laps >= LONG_RUN_LAPS and (suspect or self.travel > LONG_RUN_TRAVEL)
        if (timed or long_run) and self.travel > self._least_travel:
            self.forward = self.heading


# Jog wheels and endless knobs, which report how far they turned.
# Each `turn` takes a stamped value. It returns when the gesture began, or None if there is none.

ONE_TICK = frozenset({1, 63, 65, 127})
"""A single tick either way: two's complement (1, 127), offset (65, 63) or sign bit (1, 65)."""
AT_REST = frozenset({0, 64})
"""No encoder reports that it has not turned, so these come from a pot."""
TICKS = frozenset([*range(1, 16), *range(49, 80), *range(113, 128)]) - AT_REST
SPIN_GAP_S, CLICK_GAP_S = 0.04, 2.0
"""The longest gaps within a wheel's spin, and between a knob's clicks."""
SPIN_REPEATS, CLICK_REPEATS = 3, 4
"""More than a noisy pot is likely to repeat before it gives itself away."""
SURE_REPEATS = 20
"""Enough to outweigh a value that no encoder sends, as in a dump."""
MACHINE_S, HAND_S = 15.0, 60.0
"""No hand clicks a knob one way for this long without a break: evenly, and at any pace."""


def side_of(value: int) -> int:
    """In every encoding, the two directions fall in different quarters of the range."""
    return value // 32


def ticks_in(value: int) -> int:
    """In every encoding, they are counted from 0, 64 or 128."""
    return abs((value + 32) % 64 - 32) or 1


class PossibleEncoder:
    """A control that may be a relative encoder. Those repeat a value; a pot that reports only
    changes cannot, and a keep-alive does so slowly, evenly and for ever."""

    def __init__(self) -> None:
        self._t = self._spin_start = self._click_start = self._same_since = -inf
        self._gap = inf
        self._value = -TOP
        self._spins = self._clicks = self._same = self._handlike = 0
        self.wobbles = self._proven = False
        self.absolute = self.spun = False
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
            self.spun, self.wobbles, self.pause_s = True, False, 0.0
            return self._spin_start
        if self._clicks < CLICK_REPEATS or self.wobbles:
            return None
        # Faders rest at the top of their travel, and some repeat that value at any pace.
        sure = self._handlike > 1 and self._value != TOP
        if t - self._same_since > (HAND_S if sure else MACHINE_S):
            return None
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
